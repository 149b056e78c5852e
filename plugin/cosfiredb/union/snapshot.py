"""The segments of several shards, as one view."""

import weakref
from collections import Counter
from collections.abc import Callable, Iterable, Sequence
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any, TypeVar

import numpy as np
import pyarrow as pa

from cosfiredb.discovery.flags import stored_flags
from cosfiredb.discovery.reference import Reference
from cosfiredb.discovery.scores import CHUNK_ROWS, SCORE_COLUMN
from cosfiredb.discovery.space import Floats
from cosfiredb.lazy import lazy
from cosfiredb.ranges import Indices, slices
from cosfiredb.storage import ReadSnapshot, addresses_in, unpack_addresses
from cosfiredb.union.columns import joined_columns
from cosfiredb.union.shards import FunctionColumn, Shard, ShardSegment, Which

Answer = TypeVar("Answer")


class UnionSnapshot(ReadSnapshot):
    """Several shards, each at one commit. Row numbers run on from one shard to the next.

    It has no IVF index, since each shard's has its own centroids. So every search is exact.

    Attributes
    ----------
    shifts, first_rows
        What turns each shard's addresses, and its row numbers, into the union's.
    rescored
        The names of the columns whose stored values are not used.
    """

    def __init__(self, shards: Sequence[Shard], folder: Path | None = None) -> None:
        manifests = [shard.manifest for shard in shards]
        self.shards, self.folder = shards, folder or shards[0].folder
        self.columns = joined_columns(own.columns for own in manifests)
        self.shifts = np.cumsum([0, *(len(own.entries) for own in manifests)]) << 32
        self._segments: list[ShardSegment] = []
        self.first_rows = np.cumsum([0, *(own.next_row for own in manifests)])
        surveys = Counter[str]()
        for number, shard in enumerate(shards):
            for index, entry in enumerate(shard.manifest.entries):
                self._segments.append(segment := shard.segment(index))
                segment.entry = replace(
                    entry,
                    file=replace(entry.file, name=f"{number}/{entry.file.name}"),
                    first_row=entry.first_row + int(self.first_rows[number]),
                    end_row=entry.end_row + int(self.first_rows[number]),
                    lists_id=None,
                )
            surveys.update(shard.manifest.surveys)
        self.manifest = replace(
            manifests[0],
            version=sum(own.version for own in manifests),
            generation=sum(own.generation for own in manifests),
            next_row=int(self.first_rows[-1]),
            thumbnails=sum(own.thumbnails for own in manifests),
            surveys=dict(surveys),
            columns=tuple(self.columns.values()),
            scores=tuple(dict.fromkeys(name for own in manifests for name in own.scores)),
            entries=tuple(segment.entry for segment in self._segments),
            lists=None,
            format=max(own.format for own in manifests),
        )
        self.layout, self.segments, self.centroids = self.manifest.layout, [*self._segments], None
        self.first_addresses = np.arange(len(self.segments) + 1) << 32
        self.derived, self.late_readers = {}, weakref.WeakSet()
        self.rescored = {SCORE_COLUMN}.intersection(self.manifest.scores)

    def shard_of(self, addresses: Indices) -> Indices:
        return np.asarray(self.shifts.searchsorted(addresses, "right") - 1)

    def each(self, work: Callable[[int], Answer], numbers: Iterable[int]) -> list[Answer]:
        """Do some work for each of some shards, given by their numbers."""
        return list(map(work, numbers))

    def gather(
        self, numbers: Sequence[int], function: Callable[..., Answer], *arguments: Any
    ) -> list[Answer]:
        """Return the answer of each of some shards to `Shard.ask`."""
        return self.each(lambda number: self.shards[number].ask(function, *arguments), numbers)

    def hide(self, addresses: Indices) -> None:
        """Treat some live rows as removed. This is for a view that no query has seen yet."""
        surveys = Counter(self.manifest.surveys)
        surveys.subtract(self.split(addresses).texts(self.columns["survey"]).tolist())
        indices, row_offsets = unpack_addresses(addresses)
        for index in np.unique(indices).tolist():
            segment = self.segments[index]
            dead = np.zeros(len(segment), bool) if segment.dead is None else segment.dead.copy()
            dead[row_offsets[indices == index]] = True
            segment.dead, segment.entry = dead, replace(segment.entry, removed=int(dead.sum()))
        entries = tuple(segment.entry for segment in self.segments)
        self.manifest = replace(self.manifest, surveys=dict(+surveys), entries=entries)

    def rescore(self) -> None:
        """Work out anomaly scores against the whole union, for those rows that are read.

        A stored score says how unusual a source is in its own shard, so two do not compare.
        """
        for index, segment in enumerate(self._segments if self.rescored else ()):
            read = partial(self._scores_in, index)
            segment.replaced[SCORE_COLUMN] = FunctionColumn("float32", read)

    def _scores_in(self, index: int, which: Which) -> pa.Array:
        count = len(self.segments[index])
        row_offsets = np.arange(*which.indices(count)) if isinstance(which, slice) else which
        return pa.array(self.scores_at(addresses_in(index, row_offsets)))

    @lazy
    def _reference(self) -> Reference:
        return Reference.draw(self)

    @lazy
    def _known_scores(self) -> Floats:
        """One for each row, or 0 until it is worked out. Zeroed memory is free until written."""
        return np.zeros(sum(map(len, self.segments)), np.float32)

    def scores_at(self, addresses: Indices) -> Floats:
        indices, row_offsets = unpack_addresses(addresses)
        rows = np.cumsum([0, *map(len, self.segments)])[indices] + row_offsets
        unknown = np.flatnonzero(self._known_scores[rows] == 0)
        for part in slices(len(unknown) if self.count else 0, CHUNK_ROWS):
            row_set, reference = self.split(addresses[unknown[part]]), self._reference
            points, flags = reference.space.points_of(row_set), stored_flags(row_set)
            self._known_scores[rows[unknown[part]]] = reference.scores(points, flags)
        return np.asarray(self._known_scores[rows])
