"""Columns that most rows of a segment lack. Only the rows that have a value are stored."""

from typing import Any

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from cosfiredb.columns.sparse import SPARSE_SHARE, SparseValues
from cosfiredb.lazy import lazy
from cosfiredb.ranges import Indices
from cosfiredb.storage.segments.arrays import ArrayFile, ArrayWriter
from cosfiredb.storage.segments.columns import StoredColumn, Which, arrow_indices, write_column

_ALWAYS_DENSE = ("ra", "dec")


class ColumnWriter:
    """Writes the columns of ``count`` rows in ``order``, each in the smaller of the two layouts."""

    def __init__(self, writer: ArrayWriter, count: int, order: Indices | None = None) -> None:
        self._writer, self._count, self._order = writer, count, order
        writer.notes["columns"] = {}

    @lazy
    def _new_offsets(self) -> NDArray[np.uint32]:
        """Where each row given ends up."""
        offsets = np.arange(self._count, dtype=np.uint32)
        if self._order is not None:
            offsets[self._order] = offsets.copy()
        return offsets

    def write(self, name: str, sparse: SparseValues) -> None:
        if sparse.filled > SPARSE_SHARE * self._count or name in _ALWAYS_DENSE:
            write_column(self._writer, name, sparse.dense(self._count), self._order)
            return
        values, row_offsets = sparse.without_nulls()
        offsets = self._new_offsets[row_offsets]
        order = offsets.argsort()
        prefix = write_column(self._writer, name, values, order)
        self._writer.add_shared(f"{prefix}.rows", offsets[order])


class SparseColumn:
    """Reads one sparse column, as `StoredColumn` reads a dense one.

    Attributes
    ----------
    row_offsets
        The rows that have a value, in rising order.
    held
        Their values, as a dense column of their own.
    """

    def __init__(self, held: StoredColumn, row_offsets: NDArray[np.uint32], count: int) -> None:
        self.held, self.row_offsets, self.kind = held, row_offsets, held.kind
        self._count = count

    def within(self, rows: slice) -> tuple[Indices, slice]:
        """Return which of consecutive rows have values, from 0, and where those are in `held`."""
        start, stop, _ = rows.indices(self._count)
        held = slice(*self.row_offsets.searchsorted(np.array([start, stop], np.uint32)).tolist())
        return self.row_offsets[held].astype(np.int64) - start, held

    def _find(self, which: Which) -> tuple[int, Indices, Which]:
        """Return the number of rows asked for, which have values, and where those are in `held`."""
        if isinstance(which, slice):
            return len(range(self._count)[which]), *self.within(which)
        if not len(self.row_offsets):
            return len(which), which[:0], which[:0]
        wanted = which.astype(np.uint32)  # or NumPy would convert the whole of the other array
        indices = self.row_offsets.searchsorted(wanted)
        found = (self.row_offsets.take(indices, mode="clip") == wanted).nonzero()[0]
        return len(which), found, indices.take(found)

    def read(self, which: Which) -> pa.Array:
        count, found, held = self._find(which)
        return SparseValues(self.held.read(held), None if len(found) == count else found).dense(
            count
        )

    def floats(self, at: Indices) -> NDArray[Any]:
        count, found, held = self._find(at)
        floats = np.full(count, np.nan, self.held.values.dtype)
        floats[found] = self.held.values[held]
        return floats

    def objects(self, at: Indices) -> NDArray[np.object_]:
        count, found, held = self._find(at)
        objects = np.full(count, None, object)
        if len(found):
            objects[found] = self.held.objects(np.asarray(held))
        return objects

    def sparse_values(self, dead: Indices) -> SparseValues:
        """Return the column as it is without the rows at some sorted offsets."""
        offsets, values = self.row_offsets.astype(np.int64), self.held.read(slice(None))
        before = dead.searchsorted(offsets)
        live = np.flatnonzero(dead.searchsorted(offsets, "right") == before)
        return SparseValues(values.take(arrow_indices(live)), (offsets - before)[live])


def open_column(file: ArrayFile, name: str, count: int) -> StoredColumn | SparseColumn | None:
    """Return a column of a file of ``count`` rows, or None if the file does not have it."""
    if name not in file.column_numbers:
        return None
    stored, row_offsets = StoredColumn(file, name), file.get(f"{file.column_numbers[name]}.rows")
    return stored if row_offsets is None else SparseColumn(stored, row_offsets, count)
