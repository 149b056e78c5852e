"""One column of a segment, as arrays in its file."""

from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import ArrayLike, NDArray

from cosfiredb.columns.schema import ARROW_TYPES, Kind, kind_of
from cosfiredb.lazy import lazy
from cosfiredb.ranges import Indices, slices
from cosfiredb.storage.failures import damaged_segment
from cosfiredb.storage.records.identity import text_buffers
from cosfiredb.storage.segments.arrays import ArrayFile, ArrayWriter

Which = slice | Indices

SKETCH_ROWS = 1 << 15  # shorter columns are as quick to test directly
NULL_BUCKET = 0
_MOST_EDGES = 254
_MOST_WORDS = 2**16 - 1
_FEW = 256


def arrow_indices(indices: NDArray[Any]) -> pa.Array:
    """Wrap indices for Arrow's ``take``, at a fraction of the cost of ``pa.array``."""
    content = pa.py_buffer(np.ascontiguousarray(indices, np.int64))
    return pa.Array.from_buffers(ARROW_TYPES["int"], len(indices), [None, content])


def _bits(flags: NDArray[Any]) -> NDArray[np.uint8]:
    return np.packbits(flags, bitorder="little")


def _rough(values: ArrayLike) -> NDArray[np.uint16]:
    """Map numbers to 16 bits, keeping their order: the top of a float32, made monotonic."""
    with np.errstate(over="ignore"):
        bits = (np.asarray(values, np.float64).astype(np.float32) + np.float32(0)).view(np.int32)
    return ((bits ^ (bits >> 31 | np.int32(-(2**31)))) >> 16).astype(np.uint16)


def write_column(writer: ArrayWriter, name: str, values: pa.Array, order: Indices | None) -> int:
    """Write a value for each row, in ``order``. Return the column's number in the file."""
    kinds = writer.notes["columns"]
    prefix, kinds[name] = len(kinds), kind_of(values)
    is_text = kinds[name] == "text"
    if is_text and (encoded := _dictionary_encoded(values)) is not None:
        words = encoded.dictionary
        indices = encoded.indices.fill_null(len(words)).to_numpy()
        indices = indices.astype(np.min_scalar_type(len(words)))
        writer.add(f"{prefix}.indices", indices if order is None else indices[order])
        values = words
    elif order is not None:
        values = values.take(arrow_indices(order))
    is_float = pa.types.is_floating(values.type)
    valid = values.is_valid().to_numpy(zero_copy_only=False) if values.null_count else None
    if valid is not None and not is_float:
        writer.add(f"{prefix}.valid", valid)
    if is_text:
        offsets, text = text_buffers(values)
        writer.add(f"{prefix}.offsets", offsets)
        writer.add(f"{prefix}.text", text)
        return prefix
    if is_float:
        numbers = values.to_numpy(zero_copy_only=False)
    else:
        numbers = values.cast(pa.int64()).fill_null(0).to_numpy()
        reach = max(int(numbers.max(initial=0)) + 1, -int(numbers.min(initial=0)))
        numbers = numbers.astype(np.min_scalar_type(-reach))
    writer.add(f"{prefix}.values", numbers)
    if len(numbers) >= SKETCH_ROWS:
        _write_sketch(writer, prefix, numbers, valid)
    return prefix


def _dictionary_encoded(texts: pa.Array) -> pa.Array | None:
    head = texts[:2048]
    if 2 * pc.count_distinct(head).as_py() > len(head):
        return None
    encoded = texts.dictionary_encode()
    return encoded if len(encoded.dictionary) <= _MOST_WORDS else None


def _write_sketch(
    writer: ArrayWriter, prefix: int, numbers: NDArray[Any], valid: NDArray[np.bool_] | None
) -> None:
    """Give each value one byte, its quantile, so that a filter first reads an eighth as much."""
    step = max(len(numbers) // 8192, 1)
    sample = np.sort(_rough(numbers[::step] if valid is None else numbers[::step][valid[::step]]))
    edges = np.unique(sample[:: len(sample) // _MOST_EDGES + 1])
    bucket_of = edges.searchsorted(np.arange(2**16, dtype=np.uint16), "right").astype(np.uint8) + 1
    pieces = slices(len(numbers), 1 << 15)
    sketch = np.concatenate([bucket_of.take(_rough(numbers[rows])) for rows in pieces])
    if valid is not None:
        sketch[~valid] = NULL_BUCKET
    writer.add(f"{prefix}.edges", edges)
    writer.add(f"{prefix}.sketch", sketch)


class StoredColumn:
    """Reads one column that has a value or a null for each row.

    Attributes
    ----------
    values
        The numbers. A null float is NaN.
    indices
        For repetitive text, each row's index in ``words``.
    sketch
        For numbers in a large segment, each row's bucket.
    """

    def __init__(self, file: ArrayFile, name: str) -> None:
        self.kind: Kind = file.notes["columns"][name]
        self._file, self._prefix = file, file.column_numbers[name]
        self.values, self.indices = self._part("values"), self._part("indices")
        self.sketch, self._valid = self._part("sketch"), self._part("valid")

    def _part(self, name: str) -> Any:
        return self._file.get(f"{self._prefix}.{name}")

    def buckets(self, low: float, high: float) -> tuple[int, int]:
        """Return the first and last buckets of the sketch that can hold numbers in a range."""
        first, last = self._part("edges").searchsorted(_rough([low, high]), "right")
        return int(first) + 1, int(last) + 1

    @lazy
    def _texts(self) -> pa.Array:
        offsets, text = self._part("offsets"), self._part("text")
        valid = None
        if self._valid is not None:
            valid = pa.py_buffer(_bits(self._valid))
        buffers = [valid, pa.py_buffer(offsets), pa.py_buffer(text)]
        return pa.Array.from_buffers(pa.string(), len(offsets) - 1, buffers)

    @lazy
    def words(self) -> pa.Array:
        """The distinct texts, and then a null."""
        self._texts.validate(full=True)
        return pa.concat_arrays([self._texts, pa.nulls(1, pa.string())])

    def read(self, which: Which) -> pa.Array:
        if self.indices is not None:
            return self.words.take(arrow_indices(self.indices[which]))
        if self.kind == "text":
            return self._read_texts(which)
        numbers = self.values[which]
        count = len(numbers)
        if self.kind in ("float", "float32"):
            valid = numbers == numbers
        else:
            valid = None if self._valid is None else self._valid[which]
            numbers = _bits(numbers) if self.kind == "bool" else numbers.astype(np.int64)
        buffers = [None if valid is None else _bits(valid), numbers]
        wrapped = [None if part is None else pa.py_buffer(part) for part in buffers]
        return pa.Array.from_buffers(ARROW_TYPES[self.kind], count, wrapped)

    def floats(self, at: Indices) -> NDArray[Any]:
        """Return some rows of a column of floats, with NaN for null."""
        floats: NDArray[Any] = self.values.take(at)
        return floats

    def encoded(self, which: Which) -> pa.DictionaryArray:
        """Return text as indices into a list of words, without making a string for each row."""
        if self.indices is None:
            return self.read(which).dictionary_encode()
        return pa.DictionaryArray.from_arrays(self.indices[which], self.words)

    @lazy
    def _word_objects(self) -> NDArray[np.object_]:
        objects: NDArray[np.object_] = self.words.to_numpy(zero_copy_only=False)
        return objects

    def objects(self, at: Indices) -> NDArray[np.object_]:
        """Return text as ``str`` and None. For a few rows this is quicker than `read`."""
        objects: NDArray[np.object_]
        if self.indices is not None and len(self.words) <= _FEW:
            objects = self._word_objects.take(self.indices.take(at))
        elif self.indices is None and self._valid is None and len(at) <= _FEW:
            offsets, text = self._part("offsets"), self._part("text").data
            spans = zip(offsets.take(at).tolist(), offsets[1:].take(at).tolist(), strict=True)
            objects = np.array([str(text[start:stop], "utf-8") for start, stop in spans], object)
        else:
            objects = self.read(at).to_numpy(zero_copy_only=False)
        return objects

    def _read_texts(self, which: Which) -> pa.Array:
        # Arrow trusts offsets, so damaged ones would make it read outside the file.
        offsets = self._part("offsets").view(np.uint32)
        stops = offsets[1:][which]
        if ((offsets[:-1][which] > stops) | (stops > len(self._part("text")))).any():
            raise damaged_segment(self._file.path, "its text is out of order")
        if isinstance(which, slice):
            return self._texts[which]
        return self._texts.take(arrow_indices(which))
