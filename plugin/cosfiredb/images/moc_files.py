"""Read an IVOA multi-order coverage map (MOC) as ranges of HEALPix cells of order 29.

mocpy reads the text forms. Its FITS reader trusts the header, and a false one aborts the process.
"""

import os
import re
from typing import Any

import numpy as np

from cosfiredb.errors import InputError, LimitError, QueryError
from cosfiredb.images.files import InputFile
from cosfiredb.images.hdus import FITS_MAGIC, scan_hdus
from cosfiredb.ranges import Indices, joined
from cosfiredb.sky.healpix import MOC_ORDER
from cosfiredb.sky.regions import Moc

MAX_MOC_BYTES = 256 << 20

_DEEPEST_ORDER = {2: 5, 4: 13, 8: MOC_ORDER}  # that integers of so many bytes can hold


def read_moc(source: Any) -> Moc:
    """Read a ``mocpy.MOC``, or the path or the bytes of its FITS, JSON or ASCII form."""
    if hasattr(source, "contains_lonlat"):
        return Moc(*np.array(source.to_depth29_ranges, np.int64).reshape(-1, 2).T.copy())
    if not isinstance(source, bytes | str | os.PathLike):
        raise QueryError("moc is not a sky footprint. Give a MOC file or a mocpy.MOC.")
    name = "The MOC" if isinstance(source, bytes) else os.fspath(source)
    try:
        with InputFile(source, name=name, max_unpacked_bytes=MAX_MOC_BYTES) as file:
            if file.read(MAX_MOC_BYTES, 1):
                raise LimitError(f"{name} is over {MAX_MOC_BYTES >> 20} MB. Degrade its order.")
            is_fits = file.read(0, len(FITS_MAGIC)) == FITS_MAGIC
            ranges = _from_fits(file) if is_fits else _from_text(file.read(0, file.size()))
        starts, stops = ranges[ranges[:, 0].argsort()].T
        in_sky = (starts >= 0) & (starts < stops) & (stops <= 12 * 4**MOC_ORDER)
        if not len(ranges) or not in_sky.all():
            raise ValueError("it lists no cells, or some that are not on the sky")
    except LimitError:
        raise
    except (InputError, OSError, ValueError) as error:
        cause = " ".join(str(error).removeprefix(name).split()).partition(". ")[0].strip(": .")
        raise QueryError(
            f"{name} is not a sky MOC ({cause:.80}). Give one in FITS, JSON or ASCII form."
        ) from error
    return Moc(*joined(starts, np.maximum.accumulate(stops)))


def _from_text(content: bytes) -> Indices:
    from mocpy import MOC

    text = re.sub("#.*", "", content.decode("utf-8-sig")).strip()  # Aladin writes comments
    if text.startswith("{"):
        moc = MOC.from_string(text, format="json")
    else:  # MOC 1.0 parts cells with commas, and 2.0 may mark space with an s
        moc = MOC.from_string(re.sub("[,;]", " ", text.removeprefix("s")), format="ascii")
    return np.asarray(moc.to_depth29_ranges, np.int64).reshape(-1, 2)


def _from_fits(file: InputFile) -> Indices:
    table = next((hdu for hdu in scan_hdus(file) if hdu.is_table), None)
    if table is None or len(table.axes) != 2:
        raise ValueError("it has no table")
    header, (width, count) = table.header, table.axes
    ordering = header.text("ORDERING").upper()
    is_integer = header.text("TFORM1").upper().removeprefix("1") in ("I", "J", "K")
    if ordering not in ("NUNIQ", "RANGE") or not is_integer or width not in _DEEPEST_ORDER:
        raise ValueError("its table is not one column of NUNIQ or RANGE cells")
    if header.text("MOCDIM").upper() not in ("", "SPACE") or "TIME" in header.text("MOC").upper():
        raise ValueError("it covers time")
    if header.text("COORDSYS").upper() not in ("", "C", "ICRS"):
        raise ValueError("its cells are not in ICRS")
    table.check_whole(file)
    numbers = np.frombuffer(file.read(table.offset, width * count), f">i{width}").astype(np.int64)
    if ordering == "RANGE":
        return numbers.reshape(-1, 2) << 2 * (MOC_ORDER - _DEEPEST_ORDER[width])
    firsts = 4 << 2 * np.arange(MOC_ORDER + 1)  # a cell's NUNIQ is 4 * 4**order plus its number
    orders = firsts.searchsorted(numbers, "right") - 1
    if (orders < 0).any():
        raise ValueError("some of its cells are not on the sky")
    cells, shifts = numbers - firsts[orders], 2 * (MOC_ORDER - orders)
    return np.stack([cells << shifts, (cells + 1) << shifts], axis=1)
