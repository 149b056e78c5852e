"""The sample of a database against which every source is scored.

A source's neighbours in a sample of fixed size are a fixed share of the database. So a score means
the same at any size, costs the same, and a rare kind stays rare however many of it there are.
"""

import io
import json
from dataclasses import dataclass
from functools import lru_cache
from typing import Literal, Self, get_args

import numpy as np

from cosfiredb.discovery.flags import Flags, stored_flags
from cosfiredb.discovery.space import Floats, Points, Space
from cosfiredb.ranges import Indices
from cosfiredb.storage.lazy import lazy
from cosfiredb.storage.view import View, places_in

Method = Literal["balanced", "knn", "lof"]
METHODS: tuple[str, ...] = get_args(Method)

SAMPLE_SIZE = 4096
NEIGHBOURS = 32

_ALWAYS_RENEWED_UNDER = 1024
# Spacings are raised by a share of the widest, or a slight flaw in a point source would stand out.
_FLOOR_SHARE, _FLOOR_PERCENTILE = 0.5, 99


def sampled_places(view: View, count: int) -> Indices:
    """Return the sources with the least key hashes: a fair sample, in whatever order they came."""
    found = [np.empty(0, np.int64)]
    for index, segment in enumerate(view.segments):
        live = segment.alive(np.arange(len(segment)))
        if len(live) > count:
            live = live[segment.hashes[live].argpartition(count)[:count]]
        found.append(places_in(index, live))
    places = np.concatenate(found)
    return places[view.split(places).hashes().argsort()[:count]]


@dataclass(frozen=True, eq=False)
class Reference:
    """A sample, and what the database held when it was drawn.

    Attributes
    ----------
    spacing
        Each point's mean distance to its own neighbours.
    median
        The median score of the points that have no flag.
    """

    space: Space
    points: Points
    flags: Flags
    spacing: Floats
    median: float
    surveys: dict[str, int]
    next_row: int

    @classmethod
    def draw(cls, view: View) -> Self:
        space, picked = Space(view.layout), view.split(sampled_places(view, SAMPLE_SIZE))
        points, flags = np.ascontiguousarray(space.points_of(picked)), stored_flags(picked)
        apart, rows = _neighbours(space, points, points)
        spacing = _mean(apart)
        median = _median(_balanced(apart, rows, spacing), flags)
        surveys, next_row = dict(view.manifest.surveys), view.manifest.next_row
        return cls(space, points, flags, spacing, median, surveys, next_row)

    def to_bytes(self) -> bytes:
        notes = {"median": self.median, "surveys": self.surveys, "next_row": self.next_row}
        buffer = io.BytesIO()
        arrays = {"points": self.points, "flags": self.flags, "spacing": self.spacing}
        np.savez(buffer, notes=json.dumps(notes), allow_pickle=False, **arrays)
        return buffer.getvalue()

    def is_outgrown(self, view: View) -> bool:
        """Say whether the database has changed too much for this to be a fair sample of it."""
        then, now = self.surveys, view.manifest.surveys
        size, added = sum(then.values()), view.manifest.next_row - self.next_row
        removed = size + added - view.count
        if max(added, removed) > (0 if size < _ALWAYS_RENEWED_UNDER else size // 2):
            return True
        return any(
            abs(now.get(name, 0) - then.get(name, 0)) > max(then.get(name, 0) / 2, size / 20)
            for name in {*then, *now}
        )

    def scores(self, points: Points, flags: Flags | None, method: Method = "balanced") -> Floats:
        """Score points. One that has a flag scores under the median, however odd it looks."""
        scores = self._unflagged(*_neighbours(self.space, points, self.points), method)
        if flags is None or not flags.any():
            return scores
        return lowered(scores, flags, self.median_by(method))

    def median_by(self, method: Method) -> float:
        if method == "balanced":
            return self.median
        return _median(self._unflagged(*self._own_neighbours, method), self.flags)

    def _unflagged(self, apart: Floats, rows: Indices, method: Method) -> Floats:
        if method == "balanced":
            return _balanced(apart, rows, self.spacing)
        if method == "knn" or not apart.shape[1]:
            return _mean(apart)
        return self._reach(apart, rows) * _mean(self._densities[rows])

    @lazy
    def _own_neighbours(self) -> tuple[Floats, Indices]:
        return _neighbours(self.space, self.points, self.points)

    def _reach(self, apart: Floats, rows: Indices) -> Floats:
        """The mean reachability distance of Breunig et al.'s local outlier factor.

        It is at least 1, the least that two points can differ by, so duplicates stay finite.
        """
        farthest = self._own_neighbours[0][:, -1]
        return np.maximum(_mean(np.maximum(apart, farthest[rows])), 1)

    @lazy
    def _densities(self) -> Floats:
        return 1 / self._reach(*self._own_neighbours)


@lru_cache(4)
def read_reference(content: bytes, space: Space) -> Reference:
    with np.load(io.BytesIO(content), allow_pickle=False) as file:
        arrays = {name: file[name] for name in ("points", "flags", "spacing")}
        return Reference(space, **arrays, **json.loads(file["notes"].item()))


def lowered(scores: Floats, flags: Flags, median: float) -> Floats:
    """Bring the scores of flagged sources under the median, and keep their order."""
    under = median * scores / np.maximum(scores + median, np.finfo(np.float32).tiny)
    return np.where(flags > 0, under, scores).astype(np.float32)


def _neighbours(space: Space, queries: Points, points: Points) -> tuple[Floats, Indices]:
    """One exact match is taken for the query itself, so an image scores as its stored copy does."""
    k = min(NEIGHBOURS, len(points) // 2)
    apart, rows = space.nearest(queries, points, k + 1)
    is_own = apart[:, :1] == 0
    return np.where(is_own, apart[:, 1:], apart[:, :k]), np.where(is_own, rows[:, 1:], rows[:, :k])


def _balanced(apart: Floats, rows: Indices, spacing: Floats) -> Floats:
    """Divide the distance by the root of the neighbours' own. That is half way from distance,
    which favours the tails of known classes, to a ratio, which favours flaws in common shapes."""
    if not rows.shape[1]:
        return _mean(apart)
    floor = max(_FLOOR_SHARE * float(np.percentile(spacing, _FLOOR_PERCENTILE)), 1.0)
    # By the median, a few neighbours of its own rare kind do not make a source ordinary.
    usual: Floats = np.median(spacing[rows], axis=1)
    return _mean(apart) / np.sqrt(usual + np.float32(floor))


def _mean(rows: Floats) -> Floats:
    return (rows.sum(axis=1, dtype=np.float64) / max(rows.shape[1], 1)).astype(np.float32)


def _median(scores: Floats, flags: Flags) -> float:
    trusted = scores[flags == 0]
    return float(np.median(trusted if len(trusted) else scores)) if len(scores) else 0.0
