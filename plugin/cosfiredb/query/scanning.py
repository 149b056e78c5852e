"""Reading codes in order: the runs of all segments, bounds on them, and the scan itself."""

from functools import reduce
from itertools import pairwise
from typing import NamedTuple

import numpy as np

from cosfiredb.codes import Codes
from cosfiredb.query.best import Best
from cosfiredb.query.evaluation import VAGUE, Sieve
from cosfiredb.query.target import Target
from cosfiredb.ranges import Indices, expand, joined
from cosfiredb.storage import hamming
from cosfiredb.storage.building import probe_bytes
from cosfiredb.storage.grouping import class_part
from cosfiredb.storage.hamming import Distances
from cosfiredb.storage.view import View

TASK_ROWS = 1 << 17  # their distances fit in a core's cache

_PROBE_TRIAL_ROWS = 2048
_PROBE_PASSES = 0.02  # past this share, picking out the full codes is slower than reading them


class Bounds(NamedTuple):
    """For each run: the least distance of its rows, the least in class bits alone, and a guess."""

    least: Distances
    in_class: Distances
    likely: Distances


class Task(NamedTuple):
    """Ranges of one segment, with the lowest of their `Bounds`."""

    least: int
    in_class: int
    segment: int
    starts: Indices
    stops: Indices


class AllRuns:
    """The runs of every segment of a view, end to end. ``lists`` is -1 outside the IVF index."""

    def __init__(self, view: View) -> None:
        runs, lists = [segment.runs for segment in view.segments], view.manifest.lists
        self.segments = np.repeat(np.arange(len(runs)), [len(one.cells) for one in runs])
        self.starts = np.concatenate([one.starts[:-1] for one in runs])
        self.stops = np.concatenate([one.starts[1:] for one in runs])
        self.sizes = self.stops - self.starts
        self._class_bits = view.layout.class_bits
        self._centres = np.concatenate([one.centres for one in runs])
        self._class_centres = class_part(self._centres, self._class_bits)
        self._class_radii = np.concatenate([one.class_radii for one in runs])
        self._shape_radii = np.concatenate([one.shape_radii for one in runs])
        self._first_centres = np.cumsum([0] + [len(one.centres) for one in runs[:-1]])
        cells = np.concatenate([one.cells for one in runs])
        self._cells = cells + self._first_centres[self.segments]
        is_listed = [bool(lists and one.entry.lists_id == lists.id) for one in view.segments]
        self.lists = np.where(np.array(is_listed)[self.segments], cells, -1).astype(np.int64)

    @classmethod
    def of(cls, view: View) -> "AllRuns":
        if "runs" not in view.derived:
            view.derived["runs"] = cls(view)
        runs: AllRuns = view.derived["runs"]
        return runs

    def bounds(self, target: Target) -> Bounds:
        each = map(self._bounds_from, target.codes[: target.liked, None])
        return reduce(lambda one, other: Bounds(*map(np.minimum, one, other)), each)

    def _bounds_from(self, code: Codes) -> Bounds:
        """Bound each run twice over by the triangle inequality.

        A row is within the run's radii of its centre, in the class bits and in the shape bits.
        It is also no nearer to any other centre, so its distance is at least half of how much
        farther its centre is than the query's nearest.
        """
        to_centres = hamming.distances(code, self._centres)[0]
        to_classes = hamming.distances(class_part(code, self._class_bits), self._class_centres)[0]
        apart, apart_in_class = to_centres.take(self._cells), to_classes.take(self._cells)
        in_class = np.maximum(apart_in_class - self._class_radii, 0)
        in_shape = np.maximum(apart - apart_in_class - self._shape_radii, 0)
        nearest = np.minimum.reduceat(to_centres, self._first_centres).take(self.segments)
        return Bounds(np.maximum(in_class + in_shape, (apart - nearest + 1) >> 1), in_class, apart)

    def tasks(self, numbers: Indices, bounds: Bounds, rows: int) -> list[Task]:
        """Cut some runs, given in order, into tasks of about ``rows``, the most promising first."""
        sizes, segments = self.sizes[numbers], self.segments[numbers]
        # Lay the runs end to end, each segment starting a new task, and cut at every multiple.
        totals = np.bincount(segments, sizes).astype(np.int64)
        slack = -totals % rows
        ends = sizes.cumsum() + (slack.cumsum() - slack)[segments]
        begins = ends - sizes
        firsts, lasts = begins // rows, (ends - 1) // rows + 1
        task_of = expand(firsts, lasts)
        run_of = np.repeat(np.arange(len(numbers)), lasts - firsts)
        shift = (self.starts[numbers] - begins)[run_of]
        starts = np.maximum(begins[run_of], task_of * rows) + shift
        stops = np.minimum(ends[run_of], (task_of + 1) * rows) + shift
        cuts = task_of.searchsorted(np.arange(task_of[-1] + 2))
        least, in_class = (
            np.minimum.reduceat(bound[numbers[run_of]], cuts[:-1]).tolist() for bound in bounds[:2]
        )
        owners = segments[run_of[cuts[:-1]]].tolist()
        tasks = [
            Task(least[number], in_class[number], owners[number], starts[at:to], stops[at:to])
            for number, (at, to) in enumerate(pairwise(cuts.tolist()))
        ]
        return sorted(tasks, key=lambda task: task.least)


def scan(view: View, task: Task, target: Target, best: Best, sieve: Sieve | None) -> None:
    if task.least > best.limit:
        return
    segment = view.segments[task.segment]
    starts, stops = joined(task.starts, task.stops)
    ranges = starts.tolist(), stops.tolist()

    def locate(found: Indices) -> Indices:
        if len(starts) == 1:
            return found + int(starts[0])
        ends = (stops - starts).cumsum()
        counts = found.searchsorted(ends)
        counts[1:] -= counts[:-1]
        return found + np.repeat(stops - ends, counts).astype(np.int64, copy=False)

    if sieve is not None:
        masks = [sieve(slice(start, stop)) for start, stop in zip(*ranges, strict=True)]
        passing = np.flatnonzero(np.concatenate(masks) if masks[1:] else masks[0])
        if len(passing) <= VAGUE * sum(map(len, masks)):
            gather(view, task.segment, locate(passing), target, best)
            return
    if not target.is_single:
        pieces = [segment.codes[start:stop] for start, stop in zip(*ranges, strict=True)]
        codes = np.concatenate(pieces) if pieces[1:] else pieces[0]
        best.offer(task.segment, target.scores(codes), locate)
        return
    if segment.probe is not None and best.limit < view.layout.bits // 2:
        # Half of a code, with the bound on its class bits, rules most rows out at half the cost.
        half = np.ascontiguousarray(target.codes[0, probe_bytes(view.layout)])
        first = ranges[0][0]
        trial = hamming.span_distances(half, segment.probe, [first], [first + _PROBE_TRIAL_ROWS])
        if np.count_nonzero(trial <= best.limit - task.in_class) <= _PROBE_PASSES * len(trial):
            partial = hamming.span_distances(half, segment.probe, *ranges)
            positions = locate(np.flatnonzero(partial <= best.limit - task.in_class))
            if len(positions) <= 4 * _PROBE_PASSES * len(partial):
                gather(view, task.segment, positions, target, best)
                return
    best.offer(
        task.segment, hamming.span_distances(target.codes[0], segment.codes, *ranges), locate
    )


def gather(view: View, index: int, positions: Indices, target: Target, best: Best) -> None:
    if len(positions):
        codes = view.segments[index].codes.take(positions, axis=0)
        best.offer(index, target.scores(codes), positions.take)
