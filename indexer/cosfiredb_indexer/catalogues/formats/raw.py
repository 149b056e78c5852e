"""What every format's reader gives: typed fields, and the cells in batches."""

import io
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from typing import Any

import pyarrow as pa

from cosfiredb.errors import LimitError
from cosfiredb.images.files import InputFile
from cosfiredb.images.frames import Frame
from cosfiredb_indexer.catalogues.units import bare_unit

MAX_COLUMNS = 2000
MAX_ROW_BYTES = 2**20
MAX_HEADER_BYTES = 4 * 2**20
BATCH_BYTES = 8 * 2**20
BATCH_CELLS = 2**19  # where each is a Python object


@dataclass(frozen=True)
class Field:
    """A column as its file describes it. `kind` is one of the plain types."""

    name: str
    kind: pa.DataType
    unit: str = ""
    description: str = ""
    ucd: str = ""
    frame: Frame | None = None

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

    def __len__(self) -> int:
        return len(self.columns[0])


@dataclass(frozen=True)
class RawTable:
    """A table. `batches(n)` starts from the top each time, and gives about n rows or fewer."""

    format: str
    fields: list[Field]
    batches: Callable[[int], Iterator[Batch]]
    rows: int | None = None
    preamble: str = ""
    frame: Frame | None = None
    decimal: str = "."


def check_column_count(name: str, count: int) -> None:
    if count > MAX_COLUMNS:
        raise LimitError(f"{name} has over {MAX_COLUMNS:,} columns. Keep those you need.")


def row_too_long(file: InputFile) -> LimitError:
    return LimitError(
        f"{file.name} has a row of over {MAX_ROW_BYTES:,} bytes. Remove its longest columns."
    )


class Cursor(io.RawIOBase):
    """A reading position of its own, so that two passes over one file cannot disturb each other."""

    def __init__(self, file: InputFile) -> None:
        self._file, self._offset = file, 0

    def readable(self) -> bool:
        return True

    def readinto(self, buffer: Any) -> int:
        data = self._file.read(self._offset, len(buffer))
        buffer[: len(data)] = data
        self._offset += len(data)
        return len(data)
