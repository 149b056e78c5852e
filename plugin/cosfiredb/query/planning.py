"""Choose for each segment between scanning it, gathering the rows that pass, and probing lists."""

import math
from typing import NamedTuple

import numpy as np

from cosfiredb.query import scanning
from cosfiredb.query.best import Best
from cosfiredb.query.evaluation import Sieve, nothing
from cosfiredb.query.scanning import AllRuns, Task
from cosfiredb.query.selection import SPARSE, Selection
from cosfiredb.query.target import Target
from cosfiredb.ranges import Indices, Mask, slices
from cosfiredb.storage.hamming import Distances
from cosfiredb.storage.parallel import share

SMALL_ROWS = 1 << 13  # testing this many rows costs no more than estimating how many pass
SEED_ROWS = 1 << 15

_STAGE_GROWTH = 12
_SAMPLE_ROWS = 400
_GATHER_ROWS = 1 << 14
_PARALLEL_ROWS = 1 << 18
_LEAST_PASSING_FOR_IVF = 0.1


class Ranking(NamedTuple):
    places: Indices
    scores: Distances
    exact: bool


def _spread(count: int) -> Indices:
    return np.arange(_SAMPLE_ROWS) * count // _SAMPLE_ROWS


class Plan:
    """How to answer any number of queries that share a selection."""

    def __init__(
        self, selection: Selection, *, nprobe: int | None = None, queries: int = 1
    ) -> None:
        self._selection, self._view, self._nprobe = selection, selection.view, nprobe
        self._gathered: list[tuple[int, Indices]] = []
        self._sieves: dict[int, Sieve] = {}
        self._scanned = np.ones(len(self._view.segments), bool)
        for index in range(len(self._scanned)) if selection.narrows else ():
            self._choose(index, queries)
        self.name = "scan" if self._scanned.sum() > len(self._sieves) else "gather"

    def _choose(self, index: int, queries: int) -> None:
        selection, count = self._selection, len(self._view.segments[index])
        positions = selection.from_sky_index(index, at_most=SPARSE)
        if positions is None:
            is_large = count > SMALL_ROWS
            if is_large and self._passing(index, _spread(count)) >= SPARSE:
                return
            # One query sifts only the runs that it cannot skip. A batch shares one pass over all.
            rough = selection.sieve(index) if is_large and queries == 1 else None
            if rough is not None and rough is not nothing:
                self._sieves[index] = rough
                return
            positions = selection.candidates(index)
        self._scanned[index] = False
        self._gathered += [
            (index, positions[rows]) for rows in slices(len(positions), _GATHER_ROWS)
        ]

    def _passing(self, index: int, positions: Indices) -> float:
        passes = self._selection.accepted(index, positions)
        return 1.0 if passes is None else float(passes.mean())

    def rank(self, target: Target, need: int) -> Ranking:
        """Return the best ``need`` rows that pass, or all of them if there are fewer."""
        if (probed := self._probed_runs(target)) is not None:
            best = self._gather(target, need)
            self._scan(probed, target, best)
            if best.is_full:
                return Ranking(*best.result(), exact=False)
        best = self._gather(target, need)
        if self._view.count <= SEED_ROWS:
            for index in np.flatnonzero(self._scanned).tolist():
                best.offer(index, target.scores(self._view.segments[index].codes), np.asarray)
        elif self._scanned.any():
            self._scan(self._scanned[AllRuns.of(self._view).segments], target, best)
        return Ranking(*best.result(), exact=True)

    def _gather(self, target: Target, need: int) -> Best:
        best = Best(self._selection, need, target.worst_score)
        share(
            lambda piece: scanning.gather(self._view, *piece, target, best),
            self._gathered,
            worthwhile=sum(len(positions) for _, positions in self._gathered) > 2 * _GATHER_ROWS,
        )
        return best

    def _scan(self, chosen: Mask, target: Target, best: Best) -> None:
        """Scan in growing stages, the runs most like the query first. Each stage rules out more."""
        runs, examples = AllRuns.of(self._view), len(target.codes)
        bounds = runs.bounds(target)
        left = np.flatnonzero(chosen)
        left = left[np.argsort(bounds.likely[left].astype(np.int16), kind="stable")]
        rows = SEED_ROWS
        task_rows = scanning.TASK_ROWS * 4 if self.name == "gather" else scanning.TASK_ROWS

        def work(task: Task) -> None:
            scanning.scan(self._view, task, target, best, self._sieves.get(task.segment))

        while len(left := left[bounds.least[left] <= best.limit]):
            totals = runs.sizes[left].cumsum()
            count = totals.searchsorted(rows) + 1 if totals[-1] > 2 * rows else len(left)
            tasks = runs.tasks(np.sort(left[:count]), bounds, max(task_rows // examples, 1))
            share(work, tasks, worthwhile=totals[count - 1] * examples > _PARALLEL_ROWS)
            left, rows = left[count:], rows * _STAGE_GROWTH

    def _probed_runs(self, target: Target) -> Mask | None:
        """Return the runs of the nearest inverted lists, or None if the search is to be exact."""
        nprobe, centroids = self._nprobe, self._view.centroids
        if nprobe is None or centroids is None or not target.is_single or self.name != "scan":
            return None
        runs = AllRuns.of(self._view)
        scanned = self._scanned[runs.segments]
        nearest = np.argsort(target.scores(centroids).astype(np.int16), kind="stable")

        def runs_of(count: int) -> Mask:
            probed = np.zeros(len(nearest) + 1, bool)
            probed[nearest[:count]] = probed[-1] = True  # the last stands for rows in no list
            return scanned & probed[runs.lists]

        if self._selection.narrows:
            # Probe as many more lists as the filter thins these out.
            passing = self._passing_in(runs_of(nprobe) & (runs.lists >= 0))
            if passing < _LEAST_PASSING_FOR_IVF:
                return None
            nprobe = math.ceil(nprobe / passing)
        probed = runs_of(nprobe)
        return None if np.array_equal(probed, scanned) else probed

    def _passing_in(self, chosen: Mask) -> float:
        runs = AllRuns.of(self._view)
        ends = runs.sizes[chosen].cumsum()
        if not len(ends):
            return 0.0
        sample = _spread(int(ends[-1]))
        run = ends.searchsorted(sample, "right")
        positions, owners = sample + (runs.stops[chosen] - ends)[run], runs.segments[chosen][run]
        return sum(
            self._passing(index, positions[owners == index]) * float(np.mean(owners == index))
            for index in np.unique(owners).tolist()
        )
