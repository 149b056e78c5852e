"""The records themselves: blocks of rows in LMDB, from which every segment can be rebuilt."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from cosfiredb.codes import Codes, Vectors
from cosfiredb.columns.schema import Column, widen
from cosfiredb.columns.sparse import SparseValues
from cosfiredb.lazy import lazy
from cosfiredb.ranges import Indices
from cosfiredb.storage.records.environment import Reader
from cosfiredb.storage.records.identity import Hashes, key_hashes
from cosfiredb.storage.records.manifest import (
    BLOCK,
    REMOVED,
    SCORES,
    SegmentEntry,
    name_key,
    row_key,
)

BLOCK_ROWS = 4096
PAGE_ROWS = 4096
UNSET = 0xFFFFFFFF  # in a page of scores, a NaN that means "keep the block's value"

Get = Callable[[bytes], bytes]


@dataclass(frozen=True, eq=False)
class Rows:
    """Sources in memory, in the order of their row numbers."""

    numbers: Indices
    codes: Codes
    vectors: Vectors
    columns: Mapping[str, pa.Array]

    def __len__(self) -> int:
        return len(self.numbers)

    def __getitem__(self, which: slice | Indices) -> "Rows":
        columns = {
            name: values[which] if isinstance(which, slice) else values.take(which)
            for name, values in self.columns.items()
        }
        return Rows(self.numbers[which], self.codes[which], self.vectors[which], columns)

    @lazy
    def hashes(self) -> Hashes:
        return key_hashes(self.columns["survey"], self.columns["id"])

    def column(self, name: str) -> pa.Array | None:
        return self.columns.get(name)

    def sparse_values(self, name: str) -> SparseValues | None:
        return SparseValues(self.columns[name]) if name in self.columns else None

    def numbered(self, first_row: int, columns: Mapping[str, pa.Array]) -> "Rows":
        """Return the same sources with their row numbers and their columns as stored."""
        rows = Rows(np.arange(first_row, first_row + len(self)), self.codes, self.vectors, columns)
        vars(rows)["hashes"] = self.hashes  # the keys are the same, so the cache carries over
        return rows

    def without(self, numbers: Indices) -> "Rows":
        """Return these rows less some, given by sorted row numbers."""
        gone = numbers.searchsorted(self.numbers, "right") > numbers.searchsorted(self.numbers)
        return self[np.flatnonzero(~gone)] if gone.any() else self

    def to_bytes(self) -> bytes:
        """Return a compressed Arrow IPC stream, without the columns that are null throughout."""
        own = {"#row": self.numbers, "#code": _binary(self.codes)}
        if self.vectors.size:
            own["#vector"] = _binary(self.vectors)
        held = {name: data for name, data in self.columns.items() if data.null_count < len(self)}
        batch = pa.record_batch(own | held)
        options = pa.ipc.IpcWriteOptions(compression=pa.Codec("zstd", 1), use_threads=False)
        sink = pa.BufferOutputStream()
        with pa.ipc.new_stream(sink, batch.schema, options=options) as stream:
            stream.write_batch(batch)
        content: bytes = sink.getvalue().to_pybytes()
        return content

    @classmethod
    def from_bytes(cls, content: bytes) -> "Rows":
        options = pa.ipc.IpcReadOptions(use_threads=False)
        batch = pa.ipc.open_stream(content, options=options).read_next_batch()
        columns = dict(zip(batch.column_names, batch.columns, strict=True))
        numbers = columns.pop("#row").to_numpy()
        codes = _matrix(columns.pop("#code"), np.uint8)
        vectors = np.empty((len(numbers), 0), np.int8)
        if "#vector" in columns:
            vectors = _matrix(columns.pop("#vector"), np.int8)
        return cls(numbers, codes, vectors, columns)

    @property
    def types(self) -> dict[str, pa.DataType]:
        return {name: values.type for name, values in self.columns.items()}

    @classmethod
    def joined(cls, parts: Sequence["Rows"]) -> "Rows":
        """Concatenate rows that have the same columns and types."""
        return cls(
            np.concatenate([part.numbers for part in parts]),
            np.concatenate([part.codes for part in parts]),
            np.concatenate([part.vectors for part in parts]),
            {
                name: pa.concat_arrays([part.columns[name] for part in parts])
                for name in parts[0].columns
            },
        )


def _binary(matrix: NDArray[Any]) -> pa.Array:
    content = pa.py_buffer(np.ascontiguousarray(matrix))
    return pa.Array.from_buffers(pa.binary(matrix.shape[1]), len(matrix), [None, content])


def _matrix(values: pa.Array, dtype: Any) -> NDArray[Any]:
    width = values.type.byte_width
    return np.frombuffer(values.buffers()[1], dtype, len(values) * width).reshape(-1, width)


def removals(
    get: Get, entry: SegmentEntry, known: int = 0
) -> Iterator[tuple[bytes, NDArray[np.uint32]]]:
    """Yield a segment's tombstones after the first ``known``: keys, and (offset, row) pairs."""
    while known < entry.removed:
        key = row_key(REMOVED, entry.first_row, known)
        pairs = np.frombuffer(get(key), "<u4").reshape(-1, 2)
        yield key, pairs
        known += len(pairs)


def removed_rows(get: Get, entry: SegmentEntry) -> Indices:
    offsets = [pairs[:, 1] for _, pairs in removals(get, entry)]
    in_order: Indices = np.sort(np.concatenate([np.empty(0, np.int64), *offsets]))
    return in_order + entry.first_row


def block_keys(reader: Reader, entry: SegmentEntry) -> list[tuple[bytes, int]]:
    return list(reader.keys(row_key(BLOCK, entry.first_row), row_key(BLOCK, entry.end_row)))


def score_key(name: str, page: int) -> bytes:
    return row_key(name_key(SCORES, name) + b"\0", page)


def pack_page(bits: NDArray[np.uint32]) -> bytes:
    """Return a page of scores whole or, if that is shorter, as pairs of index and score."""
    at = np.flatnonzero(bits != UNSET)
    stored = bits if 2 * len(at) >= PAGE_ROWS else np.stack([at, bits[at]], axis=1)
    return stored.astype("<u4").tobytes()


def unpack_page(content: bytes | None) -> NDArray[np.uint32]:
    stored = np.frombuffer(content or b"", "<u4")
    if len(stored) == PAGE_ROWS:
        return stored
    bits = np.full(PAGE_ROWS, UNSET, "<u4")
    bits[stored[::2]] = stored[1::2]
    return bits


def with_scores(values: pa.Array | None, bits: NDArray[np.uint32], column: Column) -> pa.Array:
    """Overwrite a column wherever ``bits``, which are float32 values, are not ``UNSET``."""
    scores = widen(pa.array(bits.view("<f4"), from_pandas=True), column.kind)
    if values is None:
        return scores
    return pc.if_else(pa.array(bits != UNSET), scores, widen(values, column.kind))


def live_rows(reader: Reader, entry: SegmentEntry, scores: Sequence[Column]) -> Iterator[Rows]:
    """Yield what LMDB says that a segment should hold, block by block."""
    removed = removed_rows(reader.need, entry)
    for key, _ in block_keys(reader, entry):
        rows = Rows.from_bytes(reader.need(key)).without(removed)
        if not len(rows):
            continue
        columns = dict(rows.columns)
        for column in scores:
            pages, page_of = np.unique(rows.numbers // PAGE_ROWS, return_inverse=True)
            stored = [unpack_page(reader.get(score_key(column.name, n))) for n in pages.tolist()]
            bits = np.stack(stored)[page_of, rows.numbers % PAGE_ROWS]
            columns[column.name] = with_scores(rows.column(column.name), bits, column)
        yield Rows(rows.numbers, rows.codes, rows.vectors, columns)
