"""Choose for each segment between scanning it, gathering the rows that pass, and probing lists."""

import math
from collections.abc import Sequence
from functools import partial

import numpy as np

from cosfiredb.parallel import share
from cosfiredb.query import batches, scanning
from cosfiredb.query.filters.evaluation import VAGUE, Sieve, nothing
from cosfiredb.query.merging import Best, Candidates, merge
from cosfiredb.query.scanning import AllRuns, ScanTask
from cosfiredb.query.scoring import Scorer
from cosfiredb.query.selection import SPARSE, Selection
from cosfiredb.query.vector_scanning import AllLeaves, VectorScanner
from cosfiredb.ranges import Indices, expand, slices
from cosfiredb.storage import addresses_in

SMALL_ROWS = 1 << 13  # testing this many rows costs no more than estimating how many pass
SEED_ROWS = 1 << 15
VECTOR_SEED_ROWS = 1 << 14
SHARING_QUERIES = 200  # fewer seldom need the same leaves
FLAT_ROWS = 1 << 16  # up to here, IndexBinaryFlat is quicker than skipping runs
IVF_ROWS_A_QUERY = 1 << 14  # IndexBinaryIVF copies this many in the time that it saves a query
AT_ONCE_ROWS = 1 << 18  # reading this many codes costs less than working out which to skip

_NONE = np.empty(0, np.int64)
_STAGE_GROWTH = 12
_SIEVED_SCALE = 4  # a sieve reads this many rows for the cost of one code
_SAMPLE_ROWS = 400
_SEED_STRIDE = 16
_GATHER_ROWS = 1 << 14
_RERANKED_ROWS = 1 << 14
_VECTOR_TASK_ROWS = 1 << 17
_ROWS_A_JUMP = 3  # this many vectors are read in the time that it takes to reach another range
_PARALLEL_ROWS = 1 << 18
_LEAVES_SKIP = 16  # a search reads about one vector in this many
_LEAST_PASSING_FOR_IVF = 0.1


def _spread(count: int) -> Indices:
    return np.arange(_SAMPLE_ROWS) * count // _SAMPLE_ROWS


class Plan:
    """How to answer any number of queries that share a selection."""

    def __new__(cls, selection: Selection, **_: object) -> "Plan":
        """A view whose rows are on other machines names its own kind of plan."""
        kind: type[Plan] = selection.view.derived.get("plan_type", cls)
        return super().__new__(kind)

    def __init__(
        self,
        selection: Selection,
        *,
        nprobe: int | None = None,
        queries: int = 1,
        by_vectors: bool = False,
    ) -> None:
        self._selection, self._view, self._nprobe = selection, selection.view, nprobe
        self._sieves: dict[int, Sieve] = {}
        self._scanned = np.ones(len(self._view.segments), bool)
        self._gathered = _NONE
        self._prefiltered: Indices | None = None
        self._vectors = VectorScanner(self._view)
        if selection.narrows:
            self._choose_all(may_sieve=queries == 1 and not by_vectors)
        self.name = "scan" if np.count_nonzero(self._scanned) > len(self._sieves) else "gather"

    def _choose_all(self, *, may_sieve: bool) -> None:
        """People search and page under one condition, so a view keeps the rows of the latest."""
        condition = None if may_sieve else self._selection.sole_condition
        latest, *chosen = self._view.derived.get("latest condition", (None,))
        if condition is not None and condition == latest:
            self._scanned, self._gathered = chosen
            return
        choose = partial(self._choose, may_sieve=may_sieve)
        self._gathered = np.concatenate([_NONE, *map(choose, range(len(self._scanned)))])
        if condition is not None:
            self._view.derived["latest condition"] = condition, self._scanned, self._gathered

    def _choose(self, index: int, *, may_sieve: bool) -> Indices:
        """Decide how to read a segment. Return the addresses to gather from it."""
        selection, count = self._selection, len(self._view.segments[index])
        row_offsets = selection.from_sky_index(index, at_most=SPARSE)
        if row_offsets is None:
            is_large = count > SMALL_ROWS
            if is_large and self._passing(addresses_in(index, _spread(count))) >= SPARSE:
                return _NONE
            # One query of codes skips most runs, so it filters only those that it reads.
            # Otherwise it is cheaper to filter the whole segment once.
            rough = selection.sieve(index) if is_large and may_sieve else None
            if rough is not None and rough is not nothing:
                self._sieves[index] = rough
                return _NONE
            row_offsets = selection.prefiltered(index)
        self._scanned[index] = False
        return addresses_in(index, row_offsets)

    def _passing(self, addresses: Indices) -> float:
        passes = self._selection.accepted(self._view.grouped(addresses))
        return 1.0 if passes is None else np.count_nonzero(passes) / len(passes)

    def candidates_of_each(
        self, scorers: Sequence[Scorer], need: int
    ) -> list[tuple[Candidates, bool]]:
        """Like `candidates` for several queries of one kind, which share a scan where that pays."""
        view, first = self._view, scorers[0]
        lists = view.manifest.lists
        nprobe = self._nprobe if lists and (self._nprobe or lists.count) < lists.count else None
        found: Sequence[Candidates | None] = [None] * len(scorers)
        if first.is_single and first.max_distance == view.layout.bits and need < view.count:
            if first.vectors is None and self._suits_faiss(len(scorers), nprobe):
                codes = np.vstack([scorer.codes for scorer in scorers])
                found = batches.by_faiss(view, codes, need, nprobe)
            elif first.vectors is not None and not nprobe and self._suits_sharing(len(scorers)):
                vectors = np.array([scorer.vectors for scorer in scorers], np.int8)[:, 0]
                found = batches.by_vectors(self._selection, vectors, need)
        return [
            self.candidates(scorer, need) if own is None else (own, nprobe is None)
            for scorer, own in zip(scorers, found, strict=True)
        ]

    def _suits_faiss(self, queries: int, nprobe: int | None) -> bool:
        """Say whether FAISS's indexes are at least as quick as a scan, and can skip the filter."""
        lists, flat, listed = self._view.manifest.lists, 0, 0
        for segment in self._view.segments:
            if nprobe and lists and segment.entry.lists_id == lists.id:
                listed += len(segment)
            else:
                flat += len(segment)
        is_quick = flat <= FLAT_ROWS and listed <= (queries - 1) * IVF_ROWS_A_QUERY
        return self._selection.is_everything and is_quick and bool(listed) == bool(nprobe)

    def _suits_sharing(self, queries: int) -> bool:
        if queries < SHARING_QUERIES:
            return False
        self._vectors.expect(queries * self._view.count // _LEAVES_SKIP)
        return self._vectors.is_compiled

    def candidates(self, scorer: Scorer, need: int) -> tuple[Candidates, bool]:
        """Return the best ``need`` rows that pass (or all), and whether the list is exact."""
        if scorer.vectors is not None and scorer.max_distance < self._view.layout.bits:
            # The vectors say nothing of that limit, so the codes find the rows if those are few.
            most = max(need, _RERANKED_ROWS)
            near, exact = self.candidates(scorer.by_codes(scorer.max_distance), most)
            if len(near.addresses) < most:
                scores = scorer.measure(self._view.split(near.addresses))
                return merge([near._replace(scores=scores)], need), exact
        scan = self._scan_codes if scorer.vectors is None else self._scan_vectors
        if (probed := self._probed_runs(scorer)) is not None:
            best = self._gather(scorer, need)
            scan(probed, scorer, best)
            if best.is_full:
                return merge(best.found, need), False
        best = self._gather(scorer, need)
        if self._scanned.any():
            scan(self._scanned[AllRuns.of(self._view).segments].nonzero()[0], scorer, best)
        return merge(best.found, need), True

    def _gather(self, scorer: Scorer, need: int) -> Best:
        best = Best(self._selection, need, scorer.worst_score)
        if scorer.vectors is None:
            work = partial(scanning.gather, self._view, scorer=scorer, best=best)
            tasks = [self._gathered[rows] for rows in slices(len(self._gathered), _GATHER_ROWS)]
            share(work, tasks, worthwhile=len(tasks) > 2)
        else:
            self._gather_vectors(self._gathered, scorer, best)
        return best

    def _gather_vectors(self, addresses: Indices, scorer: Scorer, best: Best) -> None:
        """A sample comes first, to set a limit that rules most of the others out."""
        parts = [addresses]
        if not best.is_full and len(addresses) > _SEED_STRIDE**2 * best.need // 4:
            parts = [addresses[::_SEED_STRIDE].copy(), np.delete(addresses, np.s_[::_SEED_STRIDE])]
        for part in filter(len, parts):
            self._read_vectors(part, part + 1, scorer, best)

    def _read_vectors(self, starts: Indices, stops: Indices, scorer: Scorer, best: Best) -> None:
        """Share some ranges of addresses, of about one length, among the cores."""
        rows = int((stops - starts).sum()) * len(scorer.codes)
        self._vectors.expect(rows)
        count = round((rows + _ROWS_A_JUMP * len(starts)) / _VECTOR_TASK_ROWS)
        parts = slices(len(starts), max(-(-len(starts) // max(count, 1)), 1))
        work = partial(self._vectors.scan, scorer=scorer, best=best)
        share(work, [(starts[part], stops[part]) for part in parts])

    def _scan_vectors(self, runs: Indices, scorer: Scorer, best: Best) -> None:
        """Scan the nearest leaves first, in growing stages, skipping those that cannot compete."""
        leaves, wanted = AllLeaves.of(self._view), np.zeros(len(AllRuns.of(self._view).sizes), bool)
        wanted[runs] = True
        left, rows = wanted.take(leaves.runs).nonzero()[0], max(VECTOR_SEED_ROWS, 2 * best.need)
        bounds = leaves.bounds(scorer, compiled=self._vectors.is_compiled)
        while len(left := left[bounds.take(left) <= best.limit]):
            chosen, left = leaves.nearest(left, bounds, rows)
            starts, stops = leaves.starts.take(chosen), leaves.stops.take(chosen)
            is_narrowed = self._selection.narrows and (stops - starts).sum() > _PARALLEL_ROWS
            if is_narrowed and self._passing_in(starts, stops) < VAGUE:
                # The filter rejects what is near the query, so it rules out more than the limit.
                passing = self._all_prefiltered()
                within = expand(passing.searchsorted(starts), passing.searchsorted(stops))
                self._gather_vectors(passing.take(within), scorer, best)
            else:
                self._read_vectors(starts, stops, scorer, best)
            rows *= _STAGE_GROWTH

    def _all_prefiltered(self) -> Indices:
        """Return in order every address of the scanned segments that passes, and a few others."""
        if self._prefiltered is None:
            scanned = np.flatnonzero(self._scanned).tolist()
            found = [addresses_in(index, self._selection.prefiltered(index)) for index in scanned]
            self._prefiltered = np.sort(np.concatenate(found), kind="stable")
        return self._prefiltered

    def _scan_codes(self, left: Indices, scorer: Scorer, best: Best) -> None:
        """Scan the likeliest runs first, in growing stages, skipping those that cannot compete."""
        runs, examples = AllRuns.of(self._view), len(scorer.codes)
        work = partial(scanning.scan, self._view, scorer=scorer, best=best, sieves=self._sieves)
        if runs.sizes[left].sum() * examples <= AT_ONCE_ROWS:
            if len(left):
                work(ScanTask(0, 0, runs.starts[left], runs.stops[left]))
            return
        bounds = runs.bounds(scorer)
        left = left[bounds.likely[left].astype(np.int16).argsort(kind="stable")]
        scale = _SIEVED_SCALE if self.name == "gather" else 1
        rows, task_rows = SEED_ROWS, max(scanning.TASK_ROWS * scale // examples, 1)
        while len(left := left[bounds.least[left] <= best.limit]):
            totals = runs.sizes[left].cumsum()
            count = totals.searchsorted(rows) + 1 if totals[-1] > 2 * rows else len(left)
            tasks = runs.tasks(np.sort(left[:count]), bounds, task_rows)
            share(work, tasks, worthwhile=totals[count - 1] * examples > _PARALLEL_ROWS)
            left, rows = left[count:], rows * _STAGE_GROWTH

    def _probed_runs(self, scorer: Scorer) -> Indices | None:
        """Return the runs of the nearest inverted lists, or None if the search is to be exact."""
        nprobe, centroids = self._nprobe, self._view.centroids
        if nprobe is None or centroids is None or not scorer.is_single or self.name != "scan":
            return None
        runs = AllRuns.of(self._view)
        nearest = scorer.scores(centroids).astype(np.int16).argsort(kind="stable")

        def runs_of(count: int) -> Indices:
            probed = np.zeros(len(nearest) + 1, bool)
            probed[nearest[:count]] = probed[-1] = True  # rows in no list have the number -1
            found = probed.take(runs.lists).nonzero()[0]
            return found[self._scanned[runs.segments[found]]]

        if self._selection.narrows:
            # If the filter keeps a third of the rows, probe three times as many lists.
            probed = runs_of(nprobe)
            listed = probed[runs.lists[probed] >= 0]
            passing = self._passing_in(runs.starts[listed], runs.stops[listed])
            if passing < _LEAST_PASSING_FOR_IVF:
                return None
            nprobe = math.ceil(nprobe / passing)
        probed = runs_of(nprobe)
        return None if len(probed) == runs.counts[self._scanned].sum() else probed

    def _passing_in(self, starts: Indices, stops: Indices) -> float:
        """Estimate the share of some rising ranges of addresses that passes."""
        ends = (stops - starts).cumsum()
        if not len(ends):
            return 0.0
        sample = _spread(int(ends[-1]))
        shifts = stops - ends
        return self._passing(sample + shifts[ends.searchsorted(sample, "right")])
