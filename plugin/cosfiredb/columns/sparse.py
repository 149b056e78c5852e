"""A column in memory without its nulls, so that it costs only the rows that have a value."""

from collections.abc import Sequence
from functools import cache
from typing import NamedTuple

import numpy as np
import pyarrow as pa

from cosfiredb.columns.schema import ARROW_TYPES, Kind, widen
from cosfiredb.ranges import Indices

# A row offset takes 4 bytes, so at this share even a float32 column is no larger sparse.
SPARSE_SHARE = 0.5


@cache
def _zeros(power: int) -> pa.Buffer:
    return pa.py_buffer(bytes(1 << power))


def shared_nulls(count: int, type_: pa.DataType) -> pa.Array:
    """Like ``pa.nulls``, but any number of these arrays take the memory of one."""
    zeros = _zeros((8 * count + 8).bit_length())
    # Each buffer is cut to its length, or Arrow would count and write the whole of it.
    lengths = [(count + 7) // 8]
    lengths += [4 * count + 4, 0] if type_ == pa.string() else [(count * type_.bit_width + 7) // 8]
    return pa.Array.from_buffers(type_, count, [zeros[:length] for length in lengths], count)


class SparseValues(NamedTuple):
    """The values of some rows of a column, and their row offsets. The other rows are null.

    ``row_offsets`` rise. They are None if ``values`` has a value or a null for every row.
    """

    values: pa.Array
    row_offsets: Indices | None = None

    @property
    def filled(self) -> int:
        """The number of values that are not null."""
        return int(len(self.values) - self.values.null_count)

    def without_nulls(self) -> tuple[pa.Array, Indices]:
        if self.row_offsets is not None:
            return self.values, self.row_offsets
        return self.values.drop_null(), np.flatnonzero(self.values.is_valid().to_numpy(False))

    @classmethod
    def joined(
        cls, parts: Sequence[tuple["SparseValues | None", int]], kind: Kind
    ) -> "SparseValues | None":
        """Concatenate parts, each given with its number of rows. Return None if all is null."""
        filled = sum(part.filled for part, _ in parts if part)
        if not filled:
            return None
        if filled > SPARSE_SHARE * sum(count for _, count in parts):
            pieces = [
                widen(part.dense(count), kind) if part else shared_nulls(count, ARROW_TYPES[kind])
                for part, count in parts
            ]
            return cls(pieces[0] if len(pieces) == 1 else pa.concat_arrays(pieces))
        pieces, row_offsets, start = [], [], 0
        for part, count in parts:
            if part:
                values, own_offsets = part.without_nulls()
                pieces.append(widen(values, kind))
                row_offsets.append(start + own_offsets)
            start += count
        return cls(pa.concat_arrays(pieces), np.concatenate(row_offsets))

    def dense(self, count: int) -> pa.Array:
        """Return a value or a null for each of ``count`` rows."""
        if self.row_offsets is None:
            return self.values
        if not len(self.values):
            return shared_nulls(count, self.values.type)
        indices = np.full(count, -1)
        indices[self.row_offsets] = np.arange(len(self.values))
        return self.values.take(pa.array(indices, mask=indices < 0))
