"""FITS tables, binary or text. They are read, never mapped: a catalogue may be rewritten."""

from collections.abc import Iterator
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from cosfiredb.errors import InputError
from cosfiredb.images.files import InputFile
from cosfiredb.images.fits_columns import (
    ELEMENT_TYPES,
    FitsColumn,
    column_cells,
    read_rows,
    table_columns,
)
from cosfiredb.images.hdus import Hdu, Header, scan_hdus
from cosfiredb.images.projection import header_frame
from cosfiredb_indexer.catalogues.cells import matches, plain_type, to_numbers, to_text
from cosfiredb_indexer.catalogues.formats.ecsv import skycoord_frame
from cosfiredb_indexer.catalogues.formats.raw import (
    BATCH_BYTES,
    MAX_ROW_BYTES,
    Batch,
    Field,
    RawTable,
    row_too_long,
)

# Tables that imaging software attaches to images, and that list no sources.
_ATTACHMENTS = ("BEAMS", "AIPS CC", "AIPS HI", "HISTORY", "WCS-TAB", "LDAC_IMHEAD")


def is_source_table(hdu: Hdu) -> bool:
    return hdu.is_table and hdu.header.text("EXTNAME").upper() not in _ATTACHMENTS


def read_fits(file: InputFile) -> RawTable:
    """The first table in the file."""
    hdu = next((hdu for hdu in scan_hdus(file) if is_source_table(hdu)), None)
    if hdu is None:
        raise InputError(f"{file.name} holds no table. If it is an image, pass it as one.")
    hdu.check_whole(file)
    file.check_checksum()
    header = hdu.header
    if header.text("ZTABLE") == "T":
        raise InputError(f"{file.name} is a tile-compressed table. Unpack it first, with funpack.")
    columns = [column for column in table_columns(file, hdu) if column.width]
    if not columns:
        raise InputError(f"{file.name} holds a table with no columns. Write it again.")
    width, count = hdu.axes
    if width > MAX_ROW_BYTES:
        raise row_too_long(file)
    is_text = header.text("XTENSION").upper() == "TABLE"

    def read(first: int, rows: int) -> list[pa.Array]:
        block = read_rows(file, hdu, first, rows)
        return [
            _from_text(header, block, column) if is_text else _decode(file, hdu, block, column)
            for column in columns
        ]

    def batches(rows: int) -> Iterator[Batch]:
        # Cells in the heap count towards a row's size.
        step = max(1, min(rows, BATCH_BYTES * count // max(1, hdu.nbytes)))
        for first in range(0, count, step):
            yield Batch(read(first, min(step, count - first)))

    fields = [
        Field(
            column.name,
            pa.int64() if is_text and column.code == "I" else plain_type(empty.type),
            unit=header.text(f"TUNIT{column.number}"),
            description=header.text(f"TCOMM{column.number}"),
            ucd=header.text(f"TUCD{column.number}"),
            frame=skycoord_frame(header.history, column.name),
        )
        for column, empty in zip(columns, read(0, 0), strict=True)
    ]
    return RawTable("FITS", fields, batches, rows=count, frame=header_frame(header))


def _strings(characters: NDArray[Any]) -> pa.Array:
    """Rows of bytes as text, which ends at the first NUL."""
    packed = np.ascontiguousarray(characters).view(f"S{characters.shape[1]}")[:, 0]
    return to_text(pa.array(packed, pa.binary()))


def _scaling(header: Header, column: FitsColumn) -> tuple[float, float]:
    return header.number(f"TSCAL{column.number}", 1), header.number(f"TZERO{column.number}", 0)


def _from_text(header: Header, block: NDArray[np.uint8], column: FitsColumn) -> pa.Array:
    cells = _strings(block[:, column.start : column.start + column.width])
    cells = pc.if_else(pc.equal(cells, header.text(f"TNULL{column.number}")), None, cells)
    if column.code in "AI":
        return cells
    scale, zero = _scaling(header, column)
    point = np.where(matches(cells, r"\."), 1, 10.0 ** -min(column.decimals, 99))
    return pa.array(to_numbers(cells) * point * scale + zero)


def _decode(file: InputFile, hdu: Hdu, block: NDArray[np.uint8], column: FitsColumn) -> pa.Array:
    cells = column_cells(block, column)
    if column.heap_code:
        return _from_heap(file, hdu, cells, column)
    if column.code == "A":
        return _strings(cells)
    values = _values(hdu.header, cells.ravel(), column.code, column)
    if cells.shape[1] == 1:
        return values
    return to_text(pa.FixedSizeListArray.from_arrays(values, cells.shape[1]))


def _values(header: Header, stored: NDArray[Any], code: str, column: FitsColumn) -> pa.Array:
    if code == "L":
        return pa.array(stored == b"T", mask=(stored != b"T") & (stored != b"F"))
    if code in "CM":
        return pa.array([str(complex(value)) for value in stored], pa.string())
    values = stored.astype(stored.dtype.newbyteorder("="))
    null = header.integer(f"TNULL{column.number}") if code in "BIJK" else None
    mask = np.isnan(values) if null is None else values == null
    scale, zero = _scaling(header, column)
    if (scale, zero) == (1, 2**63) and code == "K":
        values = values.view(np.uint64) ^ np.uint64(2**63)
    elif scale == 1 and code in "BIJK" and zero == int(zero) and abs(zero) < 2**62:
        values = values.astype(np.int64) + int(zero)
    elif (scale, zero) != (1, 0):
        with np.errstate(all="ignore"):
            values = values.astype(np.float64) * scale + zero
    return pa.array(values, mask=mask)


def _from_heap(file: InputFile, hdu: Hdu, pointers: NDArray[Any], column: FitsColumn) -> pa.Array:
    """Cells of varying length, each given by a count and an offset."""
    heap = hdu.header.integer("THEAP") or hdu.axes[0] * hdu.axes[1]
    element = np.dtype(ELEMENT_TYPES[column.heap_code])
    cells, total = [], 0
    for count, offset in pointers[:, :2].tolist():
        nbytes = -(-count // 8) if column.heap_code == "X" else count * element.itemsize
        total += nbytes
        if heap < 0 or heap + offset + nbytes > hdu.nbytes:
            raise InputError(f"{file.name}: column {column.name!r} is damaged. Write it again.")
        if nbytes > MAX_ROW_BYTES or total > 16 * BATCH_BYTES:
            raise row_too_long(file)
        cells.append(file.read_exactly(hdu.offset + heap + offset, nbytes))
    if column.heap_code == "A":
        return to_text(pa.array(cells, pa.binary()))
    values = _values(hdu.header, np.frombuffer(b"".join(cells), element), column.heap_code, column)
    ends = np.cumsum([0] + [len(cell) // element.itemsize for cell in cells], dtype=np.int32)
    return to_text(pa.ListArray.from_arrays(ends, values))
