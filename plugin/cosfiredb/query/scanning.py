"""Scan codes in stored order.

A *run* is a range of rows whose codes lie near one centre. Its distance from a query has a lower
bound, so most runs need not be read.
"""

from collections.abc import Mapping, Sequence
from functools import reduce
from itertools import pairwise
from typing import NamedTuple

import numpy as np

from cosfiredb.codes import Codes
from cosfiredb.query.filters.evaluation import VAGUE, Sieve, everything
from cosfiredb.query.merging import Best
from cosfiredb.query.scoring import Scorer
from cosfiredb.ranges import Indices, expand, joined
from cosfiredb.storage import ReadSnapshot, unpack_addresses
from cosfiredb.storage.scan import Distances, Runs, class_part, hamming, probe_bytes

TASK_ROWS = 1 << 17  # their distances fit in a core's cache

_PROBE_TRIAL_ROWS = 2048
_PROBE_PASSES = 0.02  # past this share, picking out the full codes is slower than reading them


class Bounds(NamedTuple):
    """For each run: lower bounds on the distance in all bits and in class bits, and a guess."""

    least: Distances
    in_class: Distances
    likely: Distances


class ScanTask(NamedTuple):
    """Rising ranges of addresses, with the lowest of their `Bounds`."""

    least: int
    in_class: int
    starts: Indices
    stops: Indices


class AllRuns:
    """The runs of every segment of a view, as ranges of addresses. ``lists`` is -1 outside IVF."""

    def __init__(self, view: ReadSnapshot) -> None:
        runs, lists = [segment.runs for segment in view.segments], view.manifest.lists
        self.counts = np.array([len(own.cells) for own in runs])
        self.segments = np.arange(len(runs)).repeat(self.counts)
        first_addresses = view.first_addresses[self.segments]
        self.starts = np.concatenate([own.starts[:-1] for own in runs]) + first_addresses
        self.stops = np.concatenate([own.starts[1:] for own in runs]) + first_addresses
        self.sizes = self.stops - self.starts
        self._class_bits = view.layout.class_bits
        self._all = every = Runs(*map(np.concatenate, zip(*runs, strict=True)))
        self._class_centres = class_part(every.centres, self._class_bits)
        self._first_centres = np.cumsum([0] + [len(own.centres) for own in runs[:-1]])
        self._cells = every.cells + self._first_centres[self.segments]
        is_listed = np.array([bool(lists and s.entry.lists_id == lists.id) for s in view.segments])
        self.lists = np.where(is_listed[self.segments], every.cells, -1).astype(np.int64)

    @classmethod
    def of(cls, view: ReadSnapshot) -> "AllRuns":
        if "runs" not in view.derived:
            view.derived["runs"] = cls(view)
        runs: AllRuns = view.derived["runs"]
        return runs

    def bounds(self, scorer: Scorer) -> Bounds:
        each = map(self._bounds_from, scorer.codes[: scorer.liked, None])
        return reduce(lambda first, other: Bounds(*map(np.minimum, first, other)), each)

    def _bounds_from(self, code: Codes) -> Bounds:
        """Find two lower bounds on each run's distance by the triangle inequality, and use both.

        A row is within the run's radii of its centre, in the class bits and in the shape bits.
        It is also no nearer to any other centre, so its distance is at least half of how much
        farther its centre is than the query's nearest.
        """
        to_centres = hamming.distances(code, self._all.centres)[0]
        to_classes = hamming.distances(class_part(code, self._class_bits), self._class_centres)[0]
        apart, apart_in_class = to_centres.take(self._cells), to_classes.take(self._cells)
        in_class = np.maximum(apart_in_class - self._all.class_radii, 0)
        in_shape = np.maximum(apart - apart_in_class - self._all.shape_radii, 0)
        nearest = np.minimum.reduceat(to_centres, self._first_centres).take(self.segments)
        return Bounds(np.maximum(in_class + in_shape, (apart - nearest + 1) >> 1), in_class, apart)

    def tasks(self, numbers: Indices, bounds: Bounds, rows: int) -> list[ScanTask]:
        """Cut some runs, given in order, into tasks of about ``rows``, the most promising first."""
        sizes = self.sizes[numbers]
        ends = sizes.cumsum()
        if ends[-1] <= 2 * rows:
            return [ScanTask(0, 0, self.starts[numbers], self.stops[numbers])]
        # Count the rows through all the runs, and start a task at every multiple of `rows`.
        begins = ends - sizes
        firsts, lasts = begins // rows, (ends - 1) // rows + 1
        task_of = expand(firsts, lasts)
        run_of = np.arange(len(numbers)).repeat(lasts - firsts)
        shift = (self.starts[numbers] - begins)[run_of]
        starts = np.maximum(begins[run_of], task_of * rows) + shift
        stops = np.minimum(ends[run_of], (task_of + 1) * rows) + shift
        cuts = task_of.searchsorted(np.arange(task_of[-1] + 2))
        least, in_class = (
            np.minimum.reduceat(bound[numbers[run_of]], cuts[:-1]).tolist() for bound in bounds[:2]
        )
        tasks = [
            ScanTask(least[number], in_class[number], starts[at:to], stops[at:to])
            for number, (at, to) in enumerate(pairwise(cuts.tolist()))
        ]
        return sorted(tasks, key=lambda task: task.least)


def scan(
    view: ReadSnapshot, task: ScanTask, scorer: Scorer, best: Best, sieves: Mapping[int, Sieve]
) -> None:
    if task.least > best.limit:
        return
    starts, stops = joined(task.starts, task.stops)
    (indices, firsts), lengths = unpack_addresses(starts), stops - starts
    spans = [
        (index, slice(first, first + count))
        for index, first, count in zip(
            indices.tolist(), firsts.tolist(), lengths.tolist(), strict=True
        )
    ]
    ends = lengths.cumsum()
    shifts = stops - ends

    def locate(found: Indices) -> Indices:
        counts = found.searchsorted(ends)
        counts[1:] -= counts[:-1]
        addresses: Indices = found + shifts.repeat(counts)
        return addresses

    if sieves:
        masks = [sieves.get(index, everything)(rows) for index, rows in spans]
        passing = (np.concatenate(masks) if masks[1:] else masks[0]).nonzero()[0]
        if len(passing) <= VAGUE * ends[-1]:
            gather(view, locate(passing), scorer, best)
            return
    if scorer.is_single and best.limit < view.layout.bits // 2:
        near = _near_by_half(view, spans, scorer, best.limit - task.in_class)
        if near is not None:
            gather(view, locate(near), scorer, best)
            return
    pieces = [view.segments[index].codes[rows] for index, rows in spans]
    if scorer.is_single:
        best.offer(hamming.span_distances(scorer.codes[0], pieces), locate)
    else:
        best.offer(scorer.scores(np.concatenate(pieces) if pieces[1:] else pieces[0]), locate)


def _near_by_half(
    view: ReadSnapshot, spans: Sequence[tuple[int, slice]], scorer: Scorer, limit: float
) -> Indices | None:
    """Return the rows whose half-length probe codes are within ``limit``, or None if many are."""
    pieces = []
    for index, rows in spans:
        if (probe := view.segments[index].probe) is None:
            return None
        pieces.append(probe[rows])
    half = scorer.codes[0, probe_bytes(view.layout)]
    trial = hamming.span_distances(half, [max(pieces, key=len)[:_PROBE_TRIAL_ROWS]])
    if np.count_nonzero(trial <= limit) > _PROBE_PASSES * len(trial):
        return None
    partial = hamming.span_distances(half, pieces)
    near = (partial <= limit).nonzero()[0]
    return near if len(near) <= 4 * _PROBE_PASSES * len(partial) else None


def gather(view: ReadSnapshot, addresses: Indices, scorer: Scorer, best: Best) -> None:
    """Offer rows that are grouped by segment."""
    if len(addresses):
        best.offer(scorer.measure(view.grouped(addresses)), addresses.take)
