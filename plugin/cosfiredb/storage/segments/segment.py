"""One immutable segment, with the tombstones that it had at one moment.

A *row offset* is a row's index in the segment's arrays. A *row number* is given to a source when it
is added, and survives compaction.
"""

from collections.abc import Mapping
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from cosfiredb.codes import Codes, Vectors
from cosfiredb.columns.schema import ARROW_TYPES, ID, SURVEY, Column, converted_by_survey, widen
from cosfiredb.columns.sparse import SparseValues, shared_nulls
from cosfiredb.lazy import lazy
from cosfiredb.ranges import Indices, Mask, expand
from cosfiredb.storage.records.blocks import Get, removals
from cosfiredb.storage.records.identity import Hashes
from cosfiredb.storage.records.manifest import SegmentEntry
from cosfiredb.storage.segments import indexes
from cosfiredb.storage.segments.arrays import ArrayFile
from cosfiredb.storage.segments.columns import StoredColumn, Which, arrow_indices
from cosfiredb.storage.segments.grouping import Runs
from cosfiredb.storage.segments.leaves import Leaves, unbounded
from cosfiredb.storage.segments.namesakes import Index, namesake_index
from cosfiredb.storage.segments.sparse import SparseColumn, open_column

ALL = slice(None)


class Segment:
    def __init__(
        self, folder: Path, entry: SegmentEntry, get: Get, earlier: "Segment | None"
    ) -> None:
        """Map a segment's files. ``earlier`` is an older state of it, whose work is reused."""
        mapped = earlier.files if earlier else {}
        self.entry = entry
        self.files: Mapping[str, ArrayFile] = {
            file.name: mapped.get(file.name) or ArrayFile(folder, file) for file in entry.files
        }
        self._arrays = arrays = self.files[entry.file.name]
        self.codes: Codes = arrays["codes"]
        self.probe: Codes | None = arrays.get("probe")
        self.vectors: Vectors = arrays["vectors"]
        self.hashes: Hashes = arrays["hashes"]
        self.offsets: NDArray[np.uint32] = arrays["rows"]
        self._columns: dict[str, StoredColumn | SparseColumn | None] = {}

        self.dead: Mask | None = earlier.dead if earlier else None
        known = earlier.entry.removed if earlier else 0
        if entry.removed > known:
            self.dead = np.zeros(entry.rows, bool) if self.dead is None else self.dead.copy()
            for _, pairs in removals(get, entry, known):
                self.dead[pairs[:, 0]] = True

    def __len__(self) -> int:
        return self.entry.rows

    @lazy
    def runs(self) -> Runs:
        return Runs(*(self._arrays[f"run_{name}"] for name in Runs._fields))

    @lazy
    def leaves(self) -> Leaves | None:
        """The boxes around its vectors. A small segment has none, nor has one of release 0.1.0."""
        if self._arrays.get("leaf_starts") is None:
            return None
        return Leaves(*(self._arrays[f"leaf_{name}"] for name in Leaves._fields))

    def boxes(self, first: int) -> Leaves:
        """Return `leaves` or else ones that rule nothing out, for elements from ``first`` on."""
        return self.leaves or unbounded(self.runs.starts, self.vectors.shape[1] - first)

    @lazy
    def flat_index(self) -> Any:
        """An IndexBinaryFlat with its own copy of the codes, so for small segments only."""
        return indexes.flat(self.codes)

    def verify(self) -> None:
        for file in self.files.values():
            file.verify()

    def is_dead(self, row_offsets: Indices) -> Mask:
        return np.zeros(len(row_offsets), bool) if self.dead is None else self.dead[row_offsets]

    def alive(self, row_offsets: Indices) -> Indices:
        return row_offsets if self.dead is None else row_offsets[~self.dead[row_offsets]]

    def row_numbers(self, which: Which) -> Indices:
        return self.offsets[which].astype(np.int64) + self.entry.first_row

    def stored(self, name: str) -> StoredColumn | SparseColumn | None:
        """Return a column, or None if it is null in every row here."""
        if name not in self._columns:
            file = self.files[self.entry.overlays.get(name, self.entry.file).name]
            self._columns[name] = open_column(file, name, len(self))
        return self._columns[name]

    def read(self, column: Column, which: Which) -> pa.Array:
        """Return some rows of a column in their stored units, and in its present type."""
        stored = self.stored(column.name)
        if stored is None:
            count = len(self.offsets[which] if isinstance(which, slice) else which)
            return shared_nulls(count, ARROW_TYPES[column.kind])
        values = stored.read(which)
        return values if stored.kind == column.kind else widen(values, column.kind)

    @lazy
    def _surveys(self) -> set[str]:
        return set(self._survey_column.encoded(ALL).dictionary.to_pylist())

    @property
    def _survey_column(self) -> StoredColumn:
        stored = self.stored("survey")
        assert isinstance(stored, StoredColumn)
        return stored

    def conversions(self, column: Column) -> dict[str, tuple[str, str]]:
        """Return those of a column's conversions that some row here needs."""
        return {name: pair for name, pair in column.conversions.items() if name in self._surveys}

    def shown(self, column: Column, which: Which) -> pa.Array:
        """Like `read`, in the unit that queries show."""
        values = self.read(column, which)
        if conversions := self.conversions(column):
            values = converted_by_survey(values, self._survey_column.encoded(which), conversions)
        return values

    @lazy
    def namesakes(self) -> Index:
        """The index of ids with a suffix. Release 0.1.0 stored none, so it may be made here."""
        if (hashes := self._arrays.get("stem_sorted")) is None:
            return namesake_index(self.read(SURVEY, ALL), self.read(ID, ALL))
        return hashes, self._arrays["stem_positions"]

    def coordinates(self, which: Which) -> tuple[NDArray[np.float64], NDArray[np.float64]]:
        ra, dec = self.stored("ra"), self.stored("dec")
        if not (isinstance(ra, StoredColumn) and isinstance(dec, StoredColumn)):
            unknown = np.full(len(self.offsets[which]), np.nan)
            return unknown, unknown
        return ra.values[which], dec.values[which]

    def sky_spans(self, cells: NDArray[np.uint32]) -> tuple[Indices, Indices]:
        """Return where (start, stop) ranges of HEALPix cells lie in the sky index."""
        spans = self._arrays["sky_sorted"].searchsorted(cells)
        return spans[:, 0], spans[:, 1]

    def sky_row_offsets(self, starts: Indices, stops: Indices) -> Indices:
        return self._arrays["sky_positions"].take(expand(starts, stops)).astype(np.int64)

    def holding(self, tops: NDArray[np.uint32]) -> tuple[Indices, Indices]:
        """Match sorted top halves of key hashes. Return indices in ``tops``, and row offsets."""
        known = self._arrays["key_sorted"]
        if 3 * len(tops) > len(known):
            # Sorting both together is several times quicker than a binary search for each.
            both = np.concatenate([known, tops])
            both.sort()
            twice = np.unique(both[1:][both[1:] == both[:-1]])
            which = expand(tops.searchsorted(twice), tops.searchsorted(twice, "right"))
        else:
            which = (known.take(known.searchsorted(tops), mode="clip") == tops).nonzero()[0]
        if not len(which):
            return which, which
        starts, stops = known.searchsorted(tops[which]), known.searchsorted(tops[which], "right")
        row_offsets = self._arrays["key_positions"].take(expand(starts, stops)).astype(np.int64)
        return np.repeat(which, stops - starts), row_offsets

    def has_keys(self, row_offsets: Indices, surveys: pa.Array, ids: pa.Array, at: Indices) -> Mask:
        """Say whether the rows at ``row_offsets`` really have the keys at ``at``."""
        same = np.ones(len(row_offsets), bool)
        for column, texts in ((SURVEY, surveys), (ID, ids)):
            own = self.read(column, row_offsets)
            same &= pc.equal(own, texts.take(arrow_indices(at))).to_numpy(zero_copy_only=False)
        return same


class LivePart:
    """The rows of a segment that have not been removed, as input to a new segment."""

    def __init__(self, segment: Segment) -> None:
        self._segment = segment
        self._rows: Which = slice(None) if segment.dead is None else np.flatnonzero(~segment.dead)

    @property
    def _live(self) -> Which:
        """The rows to read next. A merge reads each array once, so the last is let go."""
        for file in self._segment.files.values():
            file.release()
        return self._rows

    def __len__(self) -> int:
        return self._segment.entry.live

    @property
    def numbers(self) -> Indices:
        return self._segment.row_numbers(self._live)

    @property
    def hashes(self) -> Hashes:
        return self._segment.hashes[self._live]

    @property
    def codes(self) -> Codes:
        return self._segment.codes[self._live]

    @property
    def vectors(self) -> Vectors:
        return self._segment.vectors[self._live]

    @lazy
    def _dead(self) -> Indices:
        dead = self._segment.dead
        return np.empty(0, np.int64) if dead is None else np.flatnonzero(dead)

    def sparse_values(self, name: str) -> SparseValues | None:
        stored = self._segment.stored(name)
        if stored is None:
            return None
        live = self._live
        if isinstance(stored, SparseColumn):
            return stored.sparse_values(self._dead)
        return SparseValues(stored.read(live))
