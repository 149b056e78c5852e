"""Reading codes in order: the runs of all segments, bounds on them, and the scan itself."""

from typing import NamedTuple

import numpy as np

from cosfiredb.query.best import Best
from cosfiredb.query.target import Target
from cosfiredb.ranges import Indices, Mask, expand, joined
from cosfiredb.storage import hamming
from cosfiredb.storage.building import probe_bytes
from cosfiredb.storage.grouping import class_part
from cosfiredb.storage.hamming import Distances
from cosfiredb.storage.view import View

TASK_ROWS = 1 << 17  # their distances fit in a core's cache

_PROBE_TRIAL_ROWS = 2048
_PROBE_PASSES = 0.04  # past this share, picking out the full codes is slower than reading them


class Task(NamedTuple):
    """Ranges of one segment, in which no row's class bits are nearer than ``bound``."""

    bound: int
    segment: int
    starts: Indices
    stops: Indices


class AllRuns:
    """The runs of every segment of a view, end to end."""

    def __init__(self, view: View) -> None:
        runs, lists = [segment.runs for segment in view.segments], view.manifest.lists
        self._class_bits = view.layout.class_bits
        self.segments = np.repeat(np.arange(len(runs)), [len(one.radii) for one in runs])
        self.starts = np.concatenate([one.starts[:-1] for one in runs])
        self.stops = np.concatenate([one.starts[1:] for one in runs])
        self.sizes = self.stops - self.starts
        self._centres = np.concatenate([one.centres for one in runs])
        self._radii = np.concatenate([one.radii for one in runs])
        is_listed = [bool(lists and one.entry.lists_id == lists.id) for one in view.segments]
        own_lists = np.concatenate([one.lists for one in runs])
        self.lists = np.where(np.array(is_listed)[self.segments], own_lists, -1)

    @classmethod
    def of(cls, view: View) -> "AllRuns":
        if "runs" not in view.derived:
            view.derived["runs"] = cls(view)
        runs: AllRuns = view.derived["runs"]
        return runs

    def bounds(self, target: Target) -> tuple[Distances, Distances]:
        """Return the least and the greatest distance in class bits that each run can hold."""
        liked = class_part(target.codes[: target.liked], self._class_bits)
        apart = hamming.distances(liked, self._centres).min(axis=0)
        return np.maximum(apart - self._radii, 0), apart + self._radii

    def tasks(self, chosen: Mask, bounds: Distances, rows: int = TASK_ROWS) -> list[Task]:
        """Cut the chosen runs into tasks of about ``rows`` rows, the most promising first."""
        numbers = np.flatnonzero(chosen)
        if not len(numbers):
            return []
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
        least = np.minimum.reduceat(bounds[numbers][run_of], cuts[:-1]).tolist()
        owners = segments[run_of[cuts[:-1]]].tolist()
        tasks = [
            Task(bound, owner, starts[first:last], stops[first:last])
            for bound, owner, first, last in zip(least, owners, cuts, cuts[1:], strict=False)
        ]
        return sorted(tasks, key=lambda task: task.bound)


def scan(view: View, task: Task, target: Target, best: Best) -> None:
    if task.bound > best.limit:
        return
    segment = view.segments[task.segment]
    starts, stops = joined(task.starts, task.stops) if len(task.starts) > 1 else task[2:]
    ranges = starts.tolist(), stops.tolist()

    def locate(found: Indices) -> Indices:
        if len(starts) == 1:
            return found + starts[0]  # type: ignore[no-any-return]
        ends = (stops - starts).cumsum()
        return found + (stops - ends)[ends.searchsorted(found, "right")]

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
        if np.count_nonzero(trial <= best.limit - task.bound) <= _PROBE_PASSES * len(trial):
            partial = hamming.span_distances(half, segment.probe, *ranges)
            positions = locate(np.flatnonzero(partial <= best.limit - task.bound))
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
