"""A column in memory without its nulls, so that it costs only the rows that have a value."""

from collections.abc import Sequence
from functools import cache
from typing import NamedTuple

import numpy as np
import pyarrow as pa

from cosfiredb.columns.schema import Kind, widen
from cosfiredb.ranges import Indices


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
    """The values of a column that are not null, and their row offsets in rising order.

    ``row_offsets`` is None if every row has a value.
    """

    values: pa.Array
    row_offsets: Indices | None = None

    @classmethod
    def of(cls, values: pa.Array) -> "SparseValues":
        if not values.null_count:
            return cls(values)
        return cls(values.drop_null(), np.flatnonzero(values.is_valid().to_numpy(False)))

    @classmethod
    def joined(
        cls, parts: Sequence[tuple["SparseValues | None", int]], kind: Kind
    ) -> "SparseValues | None":
        """Concatenate parts, each given with its number of rows. Return None if all is null."""
        held, start = [], 0
        for sparse, count in parts:
            if sparse is not None and len(sparse.values):
                held.append((widen(sparse.values, kind), sparse.row_offsets, start, count))
            start += count
        if not held:
            return None
        values = held[0][0] if len(held) == 1 else pa.concat_arrays([part[0] for part in held])
        if len(values) == start:
            return cls(values)
        offsets = [first + (np.arange(n) if own is None else own) for _, own, first, n in held]
        return cls(values, np.concatenate(offsets))

    def dense(self, count: int) -> pa.Array:
        """Return a value or a null for each of ``count`` rows."""
        if self.row_offsets is None:
            return self.values
        if not len(self.values):
            return shared_nulls(count, self.values.type)
        indices = np.full(count, -1)
        indices[self.row_offsets] = np.arange(len(self.values))
        return self.values.take(pa.array(indices, mask=indices < 0))
