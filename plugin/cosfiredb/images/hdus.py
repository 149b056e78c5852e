"""The header-data units of a FITS file.

astropy would read a header of any length and map data that are not there, and it takes longer over
a survey header than we take to encode a source. So this module finds the units and checks their
sizes, and astropy is left the hard parts: projections and tile compression.
"""

import math
import re
from collections.abc import Iterator
from dataclasses import dataclass

from cosfiredb.errors import InputError, LimitError
from cosfiredb.images.files import InputFile

MAX_HEADER_CARDS = 360_000  # AIPS histories reach tens of thousands
MAX_HDUS = 1000
FITS_MAGIC = b"SIMPLE  ="
DTYPES = {8: "u1", 16: ">i2", 32: ">i4", 64: ">i8", -32: ">f4", -64: ">f8"}
_BLOCK, _CARD = 2880, 80
_TEXT = re.compile(r"\s*'((?:[^']|'')*)'")


class Header(dict[str, str]):
    """Each keyword's value, parsed when asked for. A value that makes no sense is absent."""

    history: str = ""

    def text(self, key: str) -> str:
        raw = self.get(key, "")
        quoted = _TEXT.match(raw)
        return (quoted[1].replace("''", "'") if quoted else raw.partition("/")[0]).strip()

    def number(self, key: str, default: float = math.nan) -> float:
        if key not in self:
            return default
        try:
            value = float(self.text(key).upper().replace("D", "E"))
        except ValueError:
            return default
        return value if math.isfinite(value) else default

    def integer(self, key: str) -> int | None:
        text = self.text(key)
        return int(text) if re.fullmatch(r"[+-]?[0-9]+", text) else None

    def value(self, key: str) -> str | float | bool:
        """The value as text, a truth value or a number, whichever it was written as."""
        text = self.text(key)
        if _TEXT.match(self.get(key, "")):
            return text
        if text in ("T", "F"):
            return text == "T"
        number = self.number(key) if (whole := self.integer(key)) is None else whole
        return text if math.isnan(number) else number


@dataclass(frozen=True)
class Hdu:
    """One unit: its header, and where its data lie."""

    index: int
    header: Header
    offset: int
    nbytes: int
    axes: tuple[int, ...]  # NAXIS1 first; of the image inside, if it is tile-compressed

    @property
    def is_tiled(self) -> bool:
        return self.header.text("ZIMAGE") == "T"

    @property
    def is_table(self) -> bool:
        kind = self.header.text("XTENSION").upper()
        return kind in ("BINTABLE", "A3DTABLE", "TABLE") and not self.is_tiled

    @property
    def is_image(self) -> bool:
        holds_pixels = self.is_tiled or self.header.text("XTENSION").upper() in ("", "IMAGE")
        return holds_pixels and all(self.axes) and sum(length > 1 for length in self.axes) >= 2

    def check_whole(self, file: InputFile) -> None:
        """Raise unless all the data are in the file. Some writers leave off the last padding."""
        file.check_length(self.offset + self.nbytes)


def scan_hdus(file: InputFile) -> Iterator[Hdu]:
    """Each unit in turn. Its data are checked to be whole before the next is looked for."""
    offset = 0
    for index in range(MAX_HDUS):
        start = file.read(offset, 8)
        if index and not (start and b"XTENSION".startswith(start)):
            return
        header, offset = _read_header(file, offset)
        axes = _axes(file, header, "NAXIS")
        bitpix, extra = header.integer("BITPIX") or 0, header.integer("PCOUNT") or 0
        if bitpix not in DTYPES or extra < 0:
            raise _damaged(file, "BITPIX or PCOUNT")
        nbytes = abs(bitpix) // 8 * (math.prod(axes) + extra) if axes else 0
        if header.text("ZIMAGE") == "T":
            axes = _axes(file, header, "ZNAXIS")
        hdu = Hdu(index, header, offset, nbytes, axes)
        yield hdu
        hdu.check_whole(file)
        offset += nbytes + -nbytes % _BLOCK
    raise LimitError(f"{file.name} has over {MAX_HDUS} extensions. Save the one you need alone.")


def _axes(file: InputFile, header: Header, key: str) -> tuple[int, ...]:
    count = header.integer(key)
    if count is None or not 0 <= count <= 16:
        raise _damaged(file, key)
    lengths = [header.integer(f"{key}{axis + 1}") for axis in range(count)]
    valid = tuple(length for length in lengths if length is not None and length >= 0)
    if len(valid) < count:
        raise _damaged(file, f"{key}n")
    return valid


def _damaged(file: InputFile, key: str) -> InputError:
    return InputError(f"{file.name} has a damaged FITS header ({key} is wrong). Write it again.")


def _read_header(file: InputFile, offset: int) -> tuple[Header, int]:
    header, history = Header(), []
    for start in range(offset, offset + MAX_HEADER_CARDS * _CARD, _BLOCK):
        block = file.read(start, _BLOCK).decode("latin-1")
        for at in range(0, len(block), _CARD):
            key = block[at : at + 8].rstrip(" \0").upper()
            if key in ("HISTORY", "COMMENT"):
                history.append(block[at + 8 : at + _CARD])
            elif key == "END":
                header.history = "\n".join(history)
                return header, start + _BLOCK
            elif block[at + 8 : at + 9] == "=":
                header.setdefault(key, block[at + 9 : at + _CARD])
        if len(block) < _BLOCK:
            raise file.incomplete("its FITS header has no end")
    raise LimitError(
        f"{file.name} has a FITS header of over {MAX_HEADER_CARDS:,} cards. Remove its history."
    )
