"""FITS tables. astropy gives each column's type, and NumPy reads the rows a block at a time.

astropy's own reader maps the file or holds it whole, and a catalogue may be huge or be rewritten.
"""

import functools
import re
from collections.abc import Iterator
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from cosfiredb.errors import InputError
from cosfiredb.images.files import InputFile
from cosfiredb.images.hdus import Hdu, Header, scan_hdus
from cosfiredb_indexer.catalogues.cells import matches, plain_type, to_numbers, to_text
from cosfiredb_indexer.catalogues.frames import column_frame, table_frame
from cosfiredb_indexer.catalogues.readers import raw
from cosfiredb_indexer.catalogues.readers.astropy_header import describe_columns
from cosfiredb_indexer.catalogues.readers.raw import Batch, RawField, RawTable, from_numpy

# Tables that imaging software attaches to images, and that list no sources.
_ATTACHMENTS = ("BEAMS", "AIPS CC", "AIPS HI", "HISTORY", "WCS-TAB", "LDAC_IMHEAD")
_CARDS = ("TTYPE", "TUNIT", "TCOMM", "TUCD")


def is_source_table(hdu: Hdu) -> bool:
    return hdu.is_table and hdu.header.text("EXTNAME").upper() not in _ATTACHMENTS


def read_fits(file: InputFile) -> list[RawTable]:
    """Every table in the file."""
    hdus = list(scan_hdus(file))
    file.check_checksum()
    tables = [_table(file, hdu, hdus[0].header) for hdu in hdus if is_source_table(hdu)]
    if not tables:
        raise InputError(f"{file.name} holds no table. If it is an image, pass it as one.")
    return tables


@functools.lru_cache(maxsize=1024)
def _cell_type(form: str, is_text: bool = False) -> np.dtype[Any]:
    from astropy.io.fits import Column

    column = Column("cell", form, ascii=is_text)
    return np.dtype(f"S{column.format.width}" if is_text else column.dtype).newbyteorder(">")


def _row_type(file: InputFile, hdu: Hdu, is_text: bool) -> Any:
    """A record whose fields are named by their column numbers."""
    from astropy.io.fits import VerifyError

    header, cells, end = hdu.header, {}, 0
    try:
        for number in range(1, min(header.integer("TFIELDS") or 0, 999) + 1):
            if not (form := header.text(f"TFORM{number}").upper()).startswith("0"):
                start = (header.integer(f"TBCOL{number}") or 0) - 1 if is_text else end
                cells[str(number)] = (_cell_type(form, is_text), start)
                end = start + _cell_type(form, is_text).itemsize
        formats, offsets = zip(*cells.values(), strict=True)
        width, _ = hdu.axes
        return np.dtype(
            {"names": [*cells], "formats": formats, "offsets": offsets, "itemsize": width}
        )
    except (VerifyError, ValueError, TypeError, OverflowError) as error:
        raise InputError(f"{file.name} has a damaged table header. Write it again.") from error


def _table(file: InputFile, hdu: Hdu, primary: Header) -> RawTable:
    header, is_text = hdu.header, hdu.header.text("XTENSION").upper() == "TABLE"
    if header.text("ZTABLE") == "T":
        raise InputError(f"{file.name} is a tile-compressed table. Unpack it first, with funpack.")
    record = _row_type(file, hdu, is_text)
    width, count = hdu.axes
    if width > raw.MAX_ROW_BYTES:
        raise raw.row_too_long(file)

    def read(first: int, rows: int) -> list[pa.Array]:
        block = np.frombuffer(file.read_exactly(hdu.offset + first * width, rows * width), record)
        if is_text:
            return [_from_text(header, number, block[number]) for number in record.names]
        return [_from_binary(file, hdu, number, block[number]) for number in record.names]

    def batches(rows: int) -> Iterator[Batch]:
        # Cells in the heap count towards a row's size.
        step = max(1, min(rows, raw.BATCH_BYTES * count // max(1, hdu.nbytes)))
        for first in range(0, count, step):
            yield Batch(read(first, min(step, count - first)))

    described = {}
    if yaml := re.search(r"(?s)BEGIN-ASTROPY-SERIALIZED-COLUMNS--(.*)--END-AS", header.history):
        text = re.sub(r"(?m)\\ *\n| +$", "", yaml[1])  # a backslash continues a line
        described = {field.name: field.frame for field in describe_columns(file.name, text)[0]}
    fields = []
    for number, empty in zip(record.names, read(0, 0), strict=True):
        name, unit, note, ucd = (header.text(key + number) for key in _CARDS)
        is_whole = is_text and header.text(f"TFORM{number}")[0] in "Ii"
        frame = described.get(name) or column_frame(header, number)
        kind = pa.int64() if is_whole else plain_type(empty.type)
        fields.append(RawField(name, kind, unit, note, ucd, frame))
    frame, messages = table_frame(header, primary)
    name = header.text("EXTNAME")
    return RawTable("FITS", fields, batches, count, name, frame=frame, messages=messages)


def _from_text(header: Header, number: str, stored: NDArray[Any]) -> pa.Array:
    cells, form = from_numpy(stored), header.text(f"TFORM{number}").upper()
    cells = pc.if_else(pc.equal(cells, header.text(f"TNULL{number}")), None, cells)
    if form[0] in "AI":
        return cells
    decimals = re.search(r"\.([0-9]{1,2})", form)  # behind a point that is left out
    point = np.where(matches(cells, r"\."), 1, 10.0 ** -int(decimals[1] if decimals else 0))
    scale, zero = header.number(f"TSCAL{number}", 1), header.number(f"TZERO{number}", 0)
    return pa.array(to_numbers(cells) * point * scale + zero)


def _from_binary(file: InputFile, hdu: Hdu, number: str, stored: NDArray[Any]) -> pa.Array:
    code = hdu.header.text(f"TFORM{number}").upper().lstrip("0123456789")
    if code[0] not in "PQ":
        return _values(hdu.header, number, code[0], stored)
    # Cells of varying length are each a count and an offset into the heap.
    heap = hdu.header.integer("THEAP") or hdu.axes[0] * hdu.axes[1]
    element, cells, total = _cell_type(code[1].replace("X", "B")), [], 0
    for count, offset in stored.tolist():
        nbytes = -(-count // 8) if code[1] == "X" else count * element.itemsize
        if min(heap, offset, count) < 0 or heap + offset + nbytes > hdu.nbytes:
            raise InputError(f"{file.name}: column {number} is damaged. Write it again.")
        if nbytes > raw.MAX_ROW_BYTES or (total := total + nbytes) > 16 * raw.BATCH_BYTES:
            raise raw.row_too_long(file)
        cells.append(file.read_exactly(hdu.offset + heap + offset, nbytes))
    if code[1] == "A":
        return to_text(pa.array(cells, pa.binary()))
    values = _values(hdu.header, number, code[1], np.frombuffer(b"".join(cells), element))
    ends = np.cumsum([0] + [len(cell) // element.itemsize for cell in cells], dtype=np.int32)
    return to_text(pa.ListArray.from_arrays(ends, values))


def _values(header: Header, number: str, code: str, values: NDArray[Any]) -> pa.Array:
    if code == "L":
        return from_numpy(values == ord("T"), (values != ord("T")) & (values != ord("F")))
    if code not in "BIJKED":
        return from_numpy(values)
    # The standard has TNULL for integers alone, but catalogues give it for floats too.
    null = (header.number if code in "ED" else header.integer)(f"TNULL{number}")
    scale, zero = header.number(f"TSCAL{number}", 1), header.number(f"TZERO{number}", 0)
    with np.errstate(all="ignore"):
        mask = values == null if f"TNULL{number}" in header else None
        if (scale, zero, code) == (1, 2**63, "K"):
            values = values.astype(np.uint64) ^ np.uint64(2**63)
        elif (scale, zero) != (1, 0):
            is_whole = scale == 1 and code in "BIJK" and zero == int(zero) and abs(zero) < 2**62
            values = (
                values.astype(int) + int(zero) if is_whole else values * np.float64(scale) + zero
            )
    return from_numpy(values, mask)
