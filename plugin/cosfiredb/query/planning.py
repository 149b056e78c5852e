"""Choose for each segment between scanning it, gathering the rows that pass, and probing lists."""

import math
from typing import NamedTuple

import numpy as np

from cosfiredb.query import scanning
from cosfiredb.query.best import Best
from cosfiredb.query.scanning import AllRuns, Task
from cosfiredb.query.selection import SPARSE, Selection
from cosfiredb.query.target import Target
from cosfiredb.ranges import Indices, Mask, slices
from cosfiredb.storage.hamming import Distances
from cosfiredb.storage.parallel import share

SMALL_ROWS = 1 << 13  # testing this many rows costs no more than estimating how many pass
SEED_ROWS = 1 << 15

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

    def __init__(self, selection: Selection, *, nprobe: int | None = None) -> None:
        self._selection, self._view, self._nprobe = selection, selection.view, nprobe
        self._gathered: list[tuple[int, Indices]] = []
        self._scanned = np.ones(len(self._view.segments), bool)
        for index in range(len(self._scanned)) if selection.narrows else ():
            positions = self._few_rows(index)
            if positions is not None:
                self._scanned[index] = False
                pieces = slices(len(positions), _GATHER_ROWS)
                self._gathered += [(index, positions[piece]) for piece in pieces]
        self.name = "scan" if self._scanned.any() else "gather"

    def _few_rows(self, index: int) -> Indices | None:
        selection, count = self._selection, len(self._view.segments[index])
        positions = selection.from_sky_index(index, at_most=SPARSE)
        if positions is None and (
            count <= SMALL_ROWS or self._passing(index, _spread(count)) < SPARSE
        ):
            return selection.candidates(index)
        return positions

    def _passing(self, index: int, positions: Indices) -> float:
        passes = self._selection.accepted(index, positions)
        return 1.0 if passes is None else float(passes.mean())

    def rank(self, target: Target, need: int) -> Ranking:
        """Return the best ``need`` rows that pass, or all of them if there are fewer."""
        if self._nprobe is not None and self._scanned.any():
            best = self._start(target, need)
            if self._probe(target, best, self._nprobe) and best.is_full:
                return Ranking(*best.result(), exact=False)
        best = self._start(target, need)
        if self._scanned.any():
            self._scan(target, best)
        return Ranking(*best.result(), exact=True)

    def _start(self, target: Target, need: int) -> Best:
        best = Best(self._selection, need, target.worst_score)
        share(
            lambda piece: scanning.gather(self._view, *piece, target, best),
            self._gathered,
            worthwhile=sum(len(positions) for _, positions in self._gathered) > 2 * _GATHER_ROWS,
        )
        return best

    def _run(self, tasks: list[Task], rows: int, target: Target, best: Best) -> None:
        share(
            lambda task: scanning.scan(self._view, task, target, best),
            tasks,
            worthwhile=rows > _PARALLEL_ROWS,
        )

    def _scan(self, target: Target, best: Best) -> None:
        if self._view.count <= SEED_ROWS:
            for index in np.flatnonzero(self._scanned).tolist():
                best.offer(index, target.scores(self._view.segments[index].codes), np.asarray)
            return
        runs = AllRuns.of(self._view)
        bounds, farthest = runs.bounds(target)
        left = self._scanned[runs.segments]
        # Begin with the runs most like the query. The limit that they set rules out whole others.
        order = np.flatnonzero(left)[np.argsort(farthest[left].astype(np.int16), kind="stable")]
        first = np.zeros_like(left)
        first[order[: runs.sizes[order].cumsum().searchsorted(SEED_ROWS) + 1]] = True
        self._scan_runs(first, bounds, target, best)
        self._scan_runs(left & ~first & (bounds <= best.limit), bounds, target, best)

    def _scan_runs(self, chosen: Mask, bounds: Distances, target: Target, best: Best) -> None:
        runs = AllRuns.of(self._view)
        tasks = runs.tasks(chosen, bounds, max(scanning.TASK_ROWS // len(target.codes), 1024))
        self._run(tasks, int(runs.sizes[chosen].sum()) * len(target.codes), target, best)

    def _probe(self, target: Target, best: Best, nprobe: int) -> bool:
        """Scan the nearest inverted lists. Return False if an exact search is the better plan."""
        runs, centroids = AllRuns.of(self._view), self._view.centroids
        scanned = self._scanned[runs.segments]
        if centroids is None or not target.is_single or (runs.lists[scanned] < 0).all():
            return False
        nearest = np.argsort(target.scores(centroids).astype(np.int16), kind="stable")

        def runs_of(count: int) -> Mask:
            probed = np.zeros(len(centroids) + 1, bool)
            probed[nearest[:count]] = probed[-1] = True  # the last stands for rows in no list
            return scanned & probed[runs.lists]

        if self._selection.narrows:
            # Probe as many more lists as the filter thins these out.
            passing = self._passing_in(runs_of(nprobe) & (runs.lists >= 0))
            if passing < _LEAST_PASSING_FOR_IVF:
                return False
            nprobe = math.ceil(nprobe / passing)
        if nprobe >= len(centroids):
            return False
        self._scan_runs(runs_of(nprobe), np.zeros(len(scanned), np.int32), target, best)
        return True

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
