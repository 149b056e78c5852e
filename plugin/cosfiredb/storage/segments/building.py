"""Write a segment file, one array at a time, so that memory holds one column and not a table."""

from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import Any, Protocol

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from cosfiredb.codes import CodeLayout, Codes, Vectors
from cosfiredb.columns.schema import ID, SURVEY, Column
from cosfiredb.columns.sparse import SparseValues
from cosfiredb.ranges import Indices, slices
from cosfiredb.sky.healpix import index_cells
from cosfiredb.storage.records.identity import Hashes
from cosfiredb.storage.records.manifest import File
from cosfiredb.storage.segments import grouping, hamming, leaves
from cosfiredb.storage.segments.arrays import ArrayWriter
from cosfiredb.storage.segments.namesakes import namesake_index
from cosfiredb.storage.segments.sparse import ColumnWriter

LARGE_ROWS = 1 << 15  # a shorter segment is scanned whole, so it needs no runs and no probe
PROBE_BYTES = 16
_PIECE_ROWS = 1 << 15


class Part(Protocol):
    """Rows on their way into a segment."""

    def __len__(self) -> int: ...
    @property
    def numbers(self) -> Indices: ...
    @property
    def hashes(self) -> Hashes: ...
    @property
    def codes(self) -> Codes: ...
    @property
    def vectors(self) -> Vectors: ...
    def sparse_values(self, name: str) -> SparseValues | None: ...


def probe_bytes(layout: CodeLayout) -> slice | None:
    """Return the bytes of a code that are also stored on their own, to be scanned first."""
    length = layout.bits // 8
    if length < 1.5 * PROBE_BYTES or length - layout.class_bits // 8 < PROBE_BYTES:
        return None
    return slice(length - PROBE_BYTES, length)


def _joined(arrays: list[NDArray[Any]]) -> NDArray[Any]:
    return arrays[0] if len(arrays) == 1 else np.concatenate(arrays)


def _sparse_values(parts: Sequence[Part], column: Column) -> SparseValues | None:
    return SparseValues.joined(
        [(part.sparse_values(column.name), len(part)) for part in parts], column.kind
    )


def _whole_column(parts: Sequence[Part], column: Column) -> pa.Array | None:
    sparse = _sparse_values(parts, column)
    return None if sparse is None else sparse.dense(sum(map(len, parts)))


def _write_index(writer: ArrayWriter, name: str, keys: NDArray[Any]) -> None:
    """Write 32-bit keys in sorted order, beside the row offset that each came from."""
    pairs = keys.astype(np.uint64) << np.uint64(32)
    pairs |= np.arange(len(keys), dtype=np.uint64)
    pairs.sort()
    writer.add(f"{name}_sorted", (pairs >> np.uint64(32)).astype(np.uint32))
    writer.add(f"{name}_positions", pairs.astype(np.uint32))


def _write_namesakes(writer: ArrayWriter, parts: Sequence[Part], order: Indices | None) -> None:
    hashes, offsets = namesake_index(_whole_column(parts, SURVEY), _whole_column(parts, ID), order)
    writer.add("stem_sorted", hashes)
    writer.add("stem_positions", offsets)


def needs_leaves(rows: int, layout: CodeLayout) -> bool:
    return rows >= LARGE_ROWS and layout.vector_bytes > layout.class_dims


def _write_codes_and_vectors(
    writer: ArrayWriter, parts: Sequence[Part], layout: CodeLayout, centroids: Codes | None
) -> Indices | None:
    """Choose the order of the rows, write what a scan reads, and return that order."""
    vectors = _joined([part.vectors for part in parts])
    codes = _joined([hamming.pad(part.codes) for part in parts])
    is_large = len(codes) >= LARGE_ROWS
    order, runs, boxes = None, grouping.single_run(codes, layout), {}
    if centroids is not None or is_large:
        order, runs = grouping.arrange(codes, layout.class_bits, centroids)
        if needs_leaves(len(codes), layout):
            boxes = leaves.arrange(vectors, layout.class_dims, order, runs.starts)._asdict()
        codes = codes.take(order, axis=0)
    writer.add_flat_index("codes", codes)
    if is_large and (probe := probe_bytes(layout)):
        writer.add("probe", codes[:, probe])
    for name, array in runs._asdict().items():
        writer.add(f"run_{name}", array)
    for name, array in boxes.items():
        writer.add(f"leaf_{name}", array)
    pieces = slices(len(vectors), _PIECE_ROWS)
    in_order = (vectors[at] if order is None else vectors.take(order[at], axis=0) for at in pieces)
    writer.add_pieces("vectors", vectors.dtype, vectors.shape, in_order)
    return order


def write_segment(
    path: Path,
    parts: Sequence[Part],
    *,
    first_row: int,
    layout: CodeLayout,
    columns: Iterable[Column],
    centroids: Codes | None,
) -> tuple[File, int]:
    """Write parts as one segment. Return its file, and the size of its largest text column."""
    with path.open("wb") as file:
        writer = ArrayWriter(file, path.name)
        order = _write_codes_and_vectors(writer, parts, layout, centroids)

        def arranged(array: NDArray[Any]) -> NDArray[Any]:
            return array if order is None else array.take(order, axis=0)

        count = sum(map(len, parts))
        pieces = slices(count, _PIECE_ROWS)
        offsets = [(part.numbers - first_row).astype(np.uint32) for part in parts]
        writer.add("rows", arranged(_joined(offsets)))
        hashes = arranged(_joined([part.hashes for part in parts]))
        writer.add("hashes", hashes)
        _write_index(writer, "key", hashes >> np.uint64(32))

        _write_namesakes(writer, parts, order)

        text_bytes = 0
        position = dict.fromkeys(("ra", "dec"), np.broadcast_to(np.nan, count))
        column_writer = ColumnWriter(writer, count, order)
        for column in columns:
            if (sparse := _sparse_values(parts, column)) is not None:
                column_writer.write(column.name, sparse)
                if column.kind == "text":
                    text_bytes = max(text_bytes, sparse.values.nbytes)
                if column.name in position:
                    position[column.name] = sparse.dense(count).to_numpy(zero_copy_only=False)
        ra, dec = position.values()
        cells = np.concatenate([index_cells(ra[rows], dec[rows]) for rows in pieces])
        _write_index(writer, "sky", arranged(cells))
        return writer.finish(), text_bytes


def write_overlay(path: Path, name: str, values: pa.Array) -> File:
    """Write a file that replaces one column of a segment."""
    with path.open("wb") as file:
        writer = ArrayWriter(file, path.name)
        ColumnWriter(writer, len(values)).write(name, SparseValues(values))
        return writer.finish()
