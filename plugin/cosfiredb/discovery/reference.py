"""What every source is scored against: a sample of its database, drawn at one moment.

A source's neighbours are a fixed share of the database, and not a fixed number. So a score means
the same at any size, costs the same, and a rare kind stays rare however many of it there are.
"""

import io
import json
from dataclasses import dataclass
from functools import lru_cache
from typing import Literal, Self, get_args

import numpy as np

from cosfiredb.discovery.flags import Flags, stored_flags
from cosfiredb.discovery.sample import DRAWN, Neighbours, Sample, sampled_addresses, thinned
from cosfiredb.discovery.space import Floats, Points, Space
from cosfiredb.lazy import lazy
from cosfiredb.parallel import share
from cosfiredb.ranges import slices
from cosfiredb.storage import ReadSnapshot

Method = Literal["knn", "balanced", "lof"]
METHODS: tuple[str, ...] = get_args(Method)
DEFAULT_METHOD: Method = "knn"

# Spacings are raised by a share of the widest, or a slight flaw in a point source would stand out.
FLOOR_SHARE, FLOOR_PERCENTILE = 0.5, 99

_ALWAYS_RENEWED_UNDER = 1024
_ROWS_AT_ONCE = 1024
_USUALLY_ENOUGH = 48


@dataclass(frozen=True, eq=False)
class Reference:
    """A sample with its points' flags, and what the database held when it was drawn.

    ``method`` is that of the stored scores. The references of release 0.1.0 name none.
    """

    sample: Sample
    flags: Flags
    surveys: dict[str, int]
    next_row: int
    method: Method = "balanced"

    @classmethod
    def draw(cls, view: ReadSnapshot) -> Self:
        space, row_set = Space(view.layout), view.split(sampled_addresses(view, DRAWN))
        points = space.points_of(row_set)
        rows, weights = thinned(space, points)
        sample, manifest = Sample(space, points[rows], weights), view.manifest
        flags = stored_flags(row_set)[rows]
        return cls(sample, flags, dict(manifest.surveys), manifest.next_row, DEFAULT_METHOD)

    @property
    def space(self) -> Space:
        return self.sample.space

    def to_bytes(self) -> bytes:
        buffer = io.BytesIO()
        notes = {"surveys": self.surveys, "next_row": self.next_row, "method": self.method}
        np.savez(
            buffer,
            points=self.sample.points,
            weights=self.sample.weights,
            flags=self.flags,
            notes=json.dumps(notes),
        )
        return buffer.getvalue()

    def is_outgrown(self, view: ReadSnapshot) -> bool:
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

    def scores(self, points: Points, flags: Flags | None, method: Method | None = None) -> Floats:
        """Score points, by default as the stored ones are."""
        method = method or self.method

        def work(rows: slice) -> Floats:
            if method == "knn":
                return self.sample.distances(points[rows])
            return self._surroundings.scores(points[rows], method)

        scores = np.concatenate(share(work, slices(len(points), _ROWS_AT_ONCE)))
        return self.with_flags(scores, flags, method)

    def with_flags(
        self, scores: Floats, flags: Flags | None, method: Method | None = None
    ) -> Floats:
        """Put the scores of flagged sources under the median."""
        if flags is None or not flags.any():
            return scores
        method = method or self.method
        if method not in self._medians:
            trusted = self.sample.weights * ((self.flags == 0) | self.flags.all())
            own = self.scores(self.sample.points, None, method)
            self._medians[method] = _percentile(own, trusted, 50)
        return lowered(scores, flags, self._medians[method])

    @lazy
    def _medians(self) -> dict[Method, float]:
        """The median score of the sources that have no flag, by method."""
        return {}

    @lazy
    def _surroundings(self) -> "_Surroundings":
        return _Surroundings(self.sample)


class _Surroundings:
    """How the sample's own points lie among one another, for the methods that compare with that."""

    def __init__(self, sample: Sample) -> None:
        self._sample, near = sample, sample.neighbours(sample.points)
        self._spacing, self._farthest = near.mean(near.apart), near.farthest
        widest = _percentile(self._spacing, sample.weights, FLOOR_PERCENTILE)
        self._floor = np.float32(max(FLOOR_SHARE * widest, 1))
        self._densities: Floats = np.reciprocal(self._reach(near))

    def scores(self, points: Points, method: Method) -> Floats:
        # A common source's neighbours each stand for many, so a few of them are enough.
        near = self._sample.neighbours(points, _USUALLY_ENOUGH)
        scores, short = self._score(near, method), ~near.is_whole
        scores[short] = self._score(self._sample.neighbours(points[short]), method)
        return scores

    def _reach(self, near: Neighbours) -> Floats:
        """The mean reachability distance of Breunig et al.'s local outlier factor.

        It is at least 1, the least that two points can differ by, so duplicates stay finite.
        """
        return near.mean(np.maximum(near.apart, self._farthest[near.rows])).clip(1)

    def _score(self, near: Neighbours, method: Method) -> Floats:
        if method == "lof":
            return np.asarray(self._reach(near) * near.mean(self._densities[near.rows]))
        distance = near.mean(near.apart)
        # Distance alone favours the tails of known classes, and a ratio of distances favours flaws
        # in common shapes. The median passes over a few neighbours of the source's own rare kind.
        return np.asarray(distance / np.sqrt(near.median(self._spacing[near.rows]) + self._floor))


def _percentile(values: Floats, weights: Floats, percent: float) -> float:
    return float(np.percentile(values, percent, weights=weights, method="inverted_cdf"))


@lru_cache(4)
def read_reference(content: bytes, space: Space) -> Reference:
    with np.load(io.BytesIO(content), allow_pickle=False) as file:
        sample = Sample(space, file["points"], file["weights"])
        return Reference(sample, file["flags"], **json.loads(file["notes"].item()))


def lowered(scores: Floats, flags: Flags, median: float) -> Floats:
    """Bring the scores of flagged sources under the median, and keep their order."""
    under = median * scores / np.maximum(scores + median, np.finfo(np.float32).tiny)
    return np.where(flags > 0, under, scores).astype(np.float32)
