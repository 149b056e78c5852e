"""The columns of a FITS table, read a block of rows at a time."""

import re
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from cosfiredb.errors import InputError
from cosfiredb.images.files import InputFile
from cosfiredb.images.hdus import Hdu

ELEMENT_TYPES = {
    "L": "S1", "X": "u1", "B": "u1", "I": ">i2", "J": ">i4", "K": ">i8", "A": "S1",
    "E": ">f4", "D": ">f8", "C": ">c8", "M": ">c16", "P": ">u4", "Q": ">u8",
}  # fmt: skip


@dataclass(frozen=True)
class FitsColumn:
    """Where a column lies in each row. `code` is its TFORM letter."""

    number: int
    name: str
    code: str
    start: int
    width: int
    heap_code: str = ""  # the elements' letter, where cells point into the heap
    decimals: int = 0  # in a text table, the digits behind a point that is left out


def table_columns(file: InputFile, hdu: Hdu) -> list[FitsColumn]:
    """The layout of a binary or text table, checked against its row length."""
    header, columns, start = hdu.header, [], 0
    is_text = header.text("XTENSION").upper() == "TABLE"
    damaged = InputError(f"{file.name} has a damaged table header (TFORM). Write it again.")
    for number in range(1, min(header.integer("TFIELDS") or 0, 999) + 1):
        name, form = header.text(f"TTYPE{number}"), header.text(f"TFORM{number}").upper()
        if is_text and (found := re.match(r"([AIFED])([0-9]+)(?:\.([0-9]+))?", form)):
            start = (header.integer(f"TBCOL{number}") or 0) - 1
            column = FitsColumn(
                number, name, found[1], start, int(found[2]), decimals=int(found[3] or 0)
            )
        elif found := re.match(r"([0-9]*)(?:([PQ])([LXBIJKAEDCM])|([LXBIJKAEDCM]))", form):
            code, count = found[2] or found[4], int(found[1] or 1)
            count = -(-count // 8) if code == "X" else 2 * count if found[2] else count
            width = count * np.dtype(ELEMENT_TYPES[code]).itemsize
            column = FitsColumn(number, name, code, start, width, heap_code=found[3] or "")
        else:
            raise damaged
        start += column.width
        if len(hdu.axes) != 2 or column.start < 0 or start > hdu.axes[0]:
            raise damaged
        columns.append(column)
    return columns


def read_rows(file: InputFile, hdu: Hdu, first: int, count: int) -> NDArray[np.uint8]:
    """The bytes of some rows, as (rows, bytes in a row)."""
    width = hdu.axes[0]
    data = file.read_exactly(hdu.offset + first * width, count * width)
    return np.frombuffer(data, np.uint8).reshape(count, width)


def column_cells(rows: NDArray[np.uint8], column: FitsColumn) -> NDArray[Any]:
    """A binary column's stored values, as (rows, elements in a cell)."""
    return rows[:, column.start : column.start + column.width].view(ELEMENT_TYPES[column.code])
