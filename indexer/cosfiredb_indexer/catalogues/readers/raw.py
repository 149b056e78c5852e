"""What every format's reader gives: typed fields, and the cells in batches."""

import re
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from cosfiredb.errors import LimitError
from cosfiredb.images.files import InputFile
from cosfiredb.sky.frames import Frame
from cosfiredb_indexer.catalogues.cells import to_text
from cosfiredb_indexer.catalogues.units import bare_unit

MAX_COLUMNS = 2000
MAX_ROW_BYTES = 2**20
MAX_HEADER_BYTES = 4 * 2**20
BATCH_BYTES = 8 * 2**20
BATCH_CELLS = 2**20

Span = tuple[int, int]  # the offsets at which a part of a file starts and stops


@dataclass(frozen=True)
class RawField:
    """A column as its file describes it. `kind` is one of the plain types."""

    name: str
    kind: pa.DataType = field(default_factory=pa.null)
    unit: str = ""
    description: str = ""
    ucd: str = ""
    frame: Frame | None = None
    role: str = ""  # ra, dec, flux or size, where the format itself defines the column

    def to_arrow(self, name: str) -> pa.Field:
        notes = {"unit": bare_unit(self.unit), "description": self.description}
        return pa.field(name, self.kind, metadata={k: v for k, v in notes.items() if v} or None)


@dataclass(frozen=True)
class Batch:
    """Some rows, a column at a time. Text formats give tidy text, so that ids stay as typed.

    A row that could not be split into cells is all null, with its reason in `faults`.
    """

    columns: list[pa.Array]
    faults: dict[int, str] = field(default_factory=dict)
    unfinished: bool = False  # the last row ends the file, and has no line end

    def __len__(self) -> int:
        return len(self.columns[0])


@dataclass(frozen=True)
class RawTable:
    """A table. `batches(n)` starts from the top each time; n is the number of rows wanted."""

    format: str
    fields: list[RawField]
    batches: Callable[[int], Iterator[Batch]]
    rows: int | None = None
    name: str = ""
    preamble: str = ""
    frame: Frame | None = None  # of the columns that state none
    decimal: str = "."
    messages: tuple[str, ...] = ()
    is_partial: bool = False  # the service that made it left rows out


def check_column_count(name: str, count: int) -> None:
    if count > MAX_COLUMNS:
        raise LimitError(f"{name} has over {MAX_COLUMNS:,} columns. Keep those you need.")


def row_too_long(file: InputFile) -> LimitError:
    return LimitError(
        f"{file.name} has a row of over {MAX_ROW_BYTES:,} bytes. Remove its longest columns."
    )


def blocks(file: InputFile, span: Span, size: int) -> Iterator[bytes]:
    """Part of a file, read by offset, so that two passes over it cannot disturb each other."""
    for start in range(*span, size):
        if not (block := file.read(start, min(size, span[1] - start))):
            break
        yield block
    file.check_unshrunk()


def find(file: InputFile, pattern: bytes, start: int) -> Span | None:
    """The next match of a pattern that is at most a kilobyte long."""
    while block := file.read(start, 2**16 + 2**10):
        if (found := re.search(pattern, block)) and found.start() < 2**16:
            return start + found.start(), start + found.end()
        start += 2**16
    return None


def from_numpy(values: NDArray[Any], mask: NDArray[np.bool_] | None = None) -> pa.Array:
    """An array with one entry a row. Bytes end at a NUL, and an array in a cell becomes JSON."""
    if values.ndim > 1:
        width, flat = int(np.prod(values.shape[1:])), values.ravel()
        mask = flat != flat if mask is None else mask.ravel() | (flat != flat)
        cells = from_numpy(flat, mask)
        return cells if width == 1 else to_text(pa.FixedSizeListArray.from_arrays(cells, width))
    values = values.astype(str if values.dtype.kind == "c" else values.dtype.newbyteorder("="))
    cells = pa.array(values, mask=mask)
    return to_text(cells) if values.dtype.kind in "SU" else cells


def from_lists(rows: Sequence[Sequence[str | None]], count: int) -> list[pa.Array]:
    """Rows of so many cells of text, as columns."""
    columns = zip(*rows, strict=True) if rows else [()] * count
    return [to_text(pa.array(cells, pa.large_string())) for cells in columns]
