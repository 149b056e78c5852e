"""A database at one commit. It never changes, so any number of threads can read it.

A `ReadSnapshot` is called a *view* for short. An *address* names a row of a view: its segment's
index in the top 32 bits, and its row offset in that segment below.
"""

import weakref
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any, Protocol

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import DTypeLike, NDArray

from cosfiredb.codes import Codes, Vectors
from cosfiredb.columns.schema import ARROW_TYPES, Column, find_column
from cosfiredb.columns.sparse import shared_nulls
from cosfiredb.columns.tables import key_texts, survey_texts
from cosfiredb.errors import CosfireError, NotFoundError, QueryError
from cosfiredb.lazy import lazy
from cosfiredb.parallel import share
from cosfiredb.ranges import Indices, Mask, slices
from cosfiredb.storage.records.blocks import Get
from cosfiredb.storage.records.identity import Hashes, key_hashes
from cosfiredb.storage.records.manifest import CENTROIDS_KEY, Lists, Manifest
from cosfiredb.storage.segments.columns import arrow_indices
from cosfiredb.storage.segments.segment import Segment

SEGMENTS = "segments"
MISSING = -1
_KEYS_AT_ONCE = 4096  # a few ids are looked up in many surveys in one step
_ROW_OFFSET_MASK = 0xFFFFFFFF

Read = Callable[[Segment, Indices], NDArray[Any]]


def addresses_in(index: int, row_offsets: Indices) -> Indices:
    return row_offsets + (index << 32)


def unpack_addresses(addresses: Indices) -> tuple[Indices, Indices]:
    """Return the segment index and the row offset of each address."""
    return addresses >> 32, addresses & _ROW_OFFSET_MASK


def read_centroids(get: Get, lists: Lists | None) -> Codes | None:
    if lists is None:
        return None
    return np.frombuffer(get(CENTROIDS_KEY), np.uint8).reshape(lists.count, -1)


class LateReader(Protocol):
    """Something that has yet to read from a view, after the call that made it has returned."""

    def finish(self) -> None:
        """Read the rest now, and let the view go."""


class ReadSnapshot:
    def __init__(
        self, folder: Path, manifest: Manifest, get: Get, earlier: "ReadSnapshot | None"
    ) -> None:
        self.folder, self.manifest, self.layout = folder, manifest, manifest.layout
        self.columns: Mapping[str, Column] = {column.name: column for column in manifest.columns}
        mapped = {old.entry.file: old for old in earlier.segments} if earlier else {}
        self.segments: list[Segment] = []
        for entry in manifest.entries:
            segment = mapped.get(entry.file)
            if segment is None or segment.entry != entry:
                segment = Segment(folder / SEGMENTS, entry, get, segment)
            self.segments.append(segment)
        self.centroids = read_centroids(get, manifest.lists)
        self.first_addresses = np.arange(len(self.segments) + 1) << 32
        self.derived: dict[str, Any] = {}  # what queries work out once for each view
        self.late_readers: weakref.WeakSet[LateReader] = weakref.WeakSet()

    def retire(self) -> None:
        """Make late readers finish, so that none keeps the files of a closed or older database."""
        with suppress(KeyError):
            while True:
                reader = self.late_readers.pop()
                with suppress(CosfireError, MemoryError):  # Its owner meets the error on reading.
                    reader.finish()

    @contextmanager
    def diagnosing(self) -> Iterator["ReadSnapshot"]:
        """Report damage to a file in place of the odd errors that it causes.

        Large files are not checksummed on opening, so their damage first shows in a read.
        """
        try:
            yield self
        except (IndexError, ValueError, OverflowError, MemoryError, pa.ArrowException):
            for segment in self.segments:
                segment.verify()
            raise

    @lazy
    def count(self) -> int:
        return sum(self.manifest.surveys.values())

    def split(self, addresses: Indices) -> "RowSet":
        """Group rows that are given in any order."""
        return RowSet(self, addresses, addresses.argsort())

    def grouped(self, addresses: Indices) -> "RowSet":
        """Like `split`, and quicker, for rows that are already in the order of their segments."""
        return RowSet(self, addresses, None)

    def find(self, surveys: pa.Array, ids: pa.Array, hashes: Hashes | None = None) -> Indices:
        """Return the address of each key, or ``MISSING``."""
        addresses = np.full(len(ids), MISSING, np.int64)
        if not self.segments:
            return addresses
        wanted = key_hashes(surveys, ids) if hashes is None else hashes
        order = np.argsort(wanted)
        tops = (wanted[order] >> np.uint64(32)).astype(np.uint32)

        def look(index: int) -> None:
            segment = self.segments[index]
            which, row_offsets = segment.holding(tops)
            if not len(which):
                return
            at = order[which]
            same = (segment.hashes[row_offsets] == wanted[at]) & ~segment.is_dead(row_offsets)
            if same.any():
                at, row_offsets = at[same], row_offsets[same]
                same = segment.has_keys(row_offsets, surveys, ids, at)
                addresses[at[same]] = addresses_in(index, row_offsets[same])

        share(look, range(len(self.segments)), worthwhile=len(ids) > 10_000)
        return addresses

    def find_hashes(self, hashes: Hashes) -> Indices:
        """Like `find`, by the hashes of the keys alone."""
        order, addresses = hashes.argsort(), np.full(len(hashes), MISSING)
        tops = (hashes[order] >> np.uint64(32)).astype(np.uint32)
        for index, segment in enumerate(self.segments):
            which, row_offsets = segment.holding(tops)
            at = order[which]
            same = (segment.hashes[row_offsets] == hashes[at]) & ~segment.is_dead(row_offsets)
            addresses[at[same]] = addresses_in(index, row_offsets[same])
        return addresses

    def find_everywhere(self, ids: pa.Array) -> Iterator[tuple[str, Indices]]:
        """Yield the addresses of ids in each survey that has any of them."""
        surveys = list(self.manifest.surveys)
        for part in slices(len(surveys), max(_KEYS_AT_ONCE // max(len(ids), 1), 1)):
            names = surveys[part]
            which, at = np.indices((len(names), len(ids))).reshape(2, -1)
            keys = pa.array(names, pa.string()).take(arrow_indices(which))
            found = self.find(keys, ids.take(arrow_indices(at))).reshape(len(names), len(ids))
            for index in np.flatnonzero((found != MISSING).any(axis=1)).tolist():
                yield names[index], found[index]

    def find_prefixed(self, ids: pa.Array) -> Iterator[tuple[str, Indices]]:
        """Like `find_everywhere`, for ids that are written ``survey:id``."""
        for survey in self.manifest.surveys:
            at = np.flatnonzero(pc.starts_with(ids, f"{survey}:").to_numpy(False))
            if len(at):
                bare = pc.utf8_slice_codeunits(ids.take(arrow_indices(at)), len(survey) + 1)
                addresses = np.full(len(ids), MISSING, np.int64)
                addresses[at] = self.find(survey_texts(survey, len(at)), bare)
                yield survey, addresses

    def locate(self, ids: Any, survey: Any = None, *, missing_ok: bool = False) -> Indices:
        """Return addresses. Without a survey, an id must be in only one, or be ``survey:id``."""
        ids = key_texts(ids, "id")
        if survey is not None:
            addresses = self.find(survey_texts(survey, len(ids)), ids)
        else:
            addresses = np.full(len(ids), MISSING, np.int64)
            for name, found in self.find_everywhere(ids):
                if (twice := (found != MISSING) & (addresses != MISSING)).any():
                    id_ = ids[int(twice.argmax())].as_py()
                    raise QueryError(
                        f"The id {id_!r} is in more than one survey. "
                        f"Name the survey, or write it like {f'{name}:{id_}'!r}."
                    )
                addresses = np.maximum(addresses, found)
            if MISSING in addresses:
                for _, found in self.find_prefixed(ids):
                    addresses = np.where(addresses == MISSING, found, addresses)
        if not missing_ok and (lost := addresses == MISSING).any():
            others = f" (nor {lost.sum() - 1} more of those given)" if lost.sum() > 1 else ""
            among = f" of survey {survey!r}" if isinstance(survey, str) else ""
            raise NotFoundError(
                f"No source{among} has the id {ids[int(lost.argmax())].as_py()!r:.100}{others}. "
                "Ids are exact text; 'cosfiredb export' lists them."
            )
        return addresses

    def addresses_of(self, numbers: Indices) -> Indices:
        """Return the address of each row number, or ``MISSING``."""
        addresses = np.full(len(numbers), MISSING, np.int64)
        for index, segment in enumerate(self.segments):
            first, end = segment.entry.first_row, segment.entry.end_row
            own = np.flatnonzero((numbers >= first) & (numbers < end))
            if len(own):
                live = segment.alive(np.arange(len(segment)))
                by_row = np.full(end - first, MISSING, np.int64)
                by_row[segment.offsets[live]] = addresses_in(index, live)
                addresses[own] = by_row[numbers[own] - first]
        return addresses

    def lookup(self, ids: Any, survey: Any, names: Sequence[str]) -> pa.Table:
        """Return ``place`` (in ``ids``), ``id`` and some columns, for the ids that exist."""
        addresses = self.locate(ids, survey, missing_ok=True)
        at = np.flatnonzero(addresses != MISSING)
        row_set = self.split(addresses[at])
        return pa.table({"place": pa.array(at)} | row_set.read_named(["id", *names]))


class RowSet:
    """Some rows of a view, in a given order, grouped once so that each read is a few gathers."""

    def __init__(self, view: ReadSnapshot, addresses: Indices, order: Indices | None) -> None:
        self.view, self.addresses = view, addresses
        grouped = addresses if order is None else addresses.take(order)
        ends = grouped.searchsorted(view.first_addresses).tolist()
        row_offsets = grouped & _ROW_OFFSET_MASK
        self.groups = [
            (segment, row_offsets[start:stop])
            for segment, start, stop in zip(view.segments, ends, ends[1:], strict=False)
            if stop > start
        ]
        self._back = None if order is None else np.empty_like(order)
        if self._back is not None:
            self._back[order] = np.arange(len(addresses))

    def __len__(self) -> int:
        return len(self.addresses)

    def _gather(self, read: Read, dtype: DTypeLike, *width: int) -> NDArray[Any]:
        pieces = [read(*group) for group in self.groups] or [np.empty((0, *width), dtype)]
        found = np.concatenate(pieces, dtype=dtype)
        return found if self._back is None else found.take(self._back, axis=0)

    def expect(self, columns: Sequence[Column]) -> None:
        """Say which columns will be read, so that rows on other machines come in one trip."""

    def numbers(self) -> Indices:
        return self._gather(Segment.row_numbers, np.int64)

    def hashes(self) -> Hashes:
        return self._gather(lambda segment, at: segment.hashes.take(at), np.uint64)

    def dead(self) -> Mask | None:
        """Say which rows have been removed, or return None if none can have been."""
        if all(segment.dead is None for segment, _ in self.groups):
            return None
        return self._gather(Segment.is_dead, bool)

    def codes(self) -> Codes:
        width = self.view.layout.bits // 8
        return self._gather(lambda own, at: own.codes.take(at, axis=0)[:, :width], np.uint8, width)

    def vectors(self) -> Vectors:
        width = self.view.layout.vector_bytes
        return self._gather(lambda segment, at: segment.vectors.take(at, axis=0), np.int8, width)

    def floats(self, column: Column) -> NDArray[np.floating[Any]]:
        """Return a numeric column as floats, with NaN for null. This is quicker than `read`."""

        def read(segment: Segment, at: Indices) -> Any:
            stored = segment.stored(column.name)
            if stored is None:
                return np.full(len(at), np.nan)
            if stored.kind in ("float", "float32") and not segment.conversions(column):
                return stored.floats(at)
            return segment.shown(column, at).to_numpy(zero_copy_only=False)

        return self._gather(read, np.float32 if column.kind == "float32" else np.float64)

    def texts(self, column: Column) -> NDArray[np.object_]:
        """Return a text column as ``str`` and None."""

        def read(segment: Segment, at: Indices) -> Any:
            stored = segment.stored(column.name)
            if stored is not None and stored.kind == "text" and not segment.conversions(column):
                return stored.objects(at)
            return segment.shown(column, at).to_numpy(zero_copy_only=False)

        return self._gather(read, object)

    def coordinates(self) -> tuple[NDArray[Any], NDArray[Any]]:
        return self.floats(self.view.columns["ra"]), self.floats(self.view.columns["dec"])

    def read(self, column: Column) -> pa.Array:
        pieces = [segment.shown(column, row_offsets) for segment, row_offsets in self.groups]
        if all(piece.null_count == len(piece) for piece in pieces):
            return shared_nulls(len(self), ARROW_TYPES[column.kind])
        found = pieces[0] if len(pieces) == 1 else pa.concat_arrays(pieces)
        return found if self._back is None else found.take(arrow_indices(self._back))

    def read_named(self, names: Sequence[str]) -> dict[str, pa.Array]:
        """Read columns by name. One that does not exist is null."""
        columns = {name: find_column(self.view.columns, name) for name in names}
        self.expect([column for column in columns.values() if column])
        return {
            name: self.read(column) if column and column.kind != "empty" else pa.nulls(len(self))
            for name, column in columns.items()
        }
