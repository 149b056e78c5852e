"""A few thousand weighted points that stand for all of a database's sources."""

import math
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from cosfiredb.discovery.repeats import one_row_each
from cosfiredb.discovery.space import Floats, Points, Space
from cosfiredb.ranges import Indices, Mask
from cosfiredb.storage import ReadSnapshot, addresses_in

DRAWN, KEPT = 32_768, 3072
NEIGHBOUR_SHARE = 1 / 128
FEWEST_NEIGHBOURS = 32
DETAIL_GAIN = 9.0
"""How many times a distance in a vector's detail counts, beside one in its leading elements."""

_PILOT, _PILOT_NEIGHBOURS = 1024, 8
_HEAVIEST = 32


def sampled_addresses(view: ReadSnapshot, count: int) -> Indices:
    """Return the galaxies with the least key hashes: a fair sample, in whatever order they came."""
    found = [np.empty(0, np.int64)]
    for index, segment in enumerate(view.segments):
        found.append(addresses_in(index, segment.alive(np.arange(len(segment)))))
    addresses = np.concatenate(found)
    return least_hashes(view, addresses[one_row_each(view, addresses)], count)


def least_hashes(view: ReadSnapshot, addresses: Indices, count: int) -> Indices:
    """Return so many of some addresses, which are grouped by segment, in order of key hash."""
    hashes, rows = view.grouped(addresses).hashes(), np.arange(len(addresses))
    if len(rows) > count:
        rows = hashes.argpartition(count)[:count]
    return addresses[rows[hashes[rows].argsort()]]


def thinned(space: Space, points: Points) -> tuple[Indices, Floats]:
    """Return about `KEPT` rows of a shuffled sample, and how many rows each stands for.

    Most sources are nearly the same point, so few of those are kept, and most of the rest.
    """
    if len(points) <= KEPT:
        return np.arange(len(points)), np.ones(len(points), np.float32)
    apart = space.nearest(points, points[:_PILOT], _PILOT_NEIGHBOURS + 1)[0]
    sparseness = (apart[:, 1:].mean(axis=1, dtype=np.float64) + 1) ** 2
    scale = KEPT / sparseness.sum()
    for _ in range(10):
        chances = np.clip(scale * sparseness, 1 / _HEAVIEST, 1)
        scale *= KEPT / chances.sum()
    order = sparseness.argsort(kind="stable")
    rows = np.sort(order[np.diff(np.floor(chances[order].cumsum()), prepend=0) > 0])
    return rows, (1 / chances[rows]).astype(np.float32)


class Neighbours(NamedTuple):
    """A row for each query, the nearest first. A row's ``shares`` add up to 1 if it is whole."""

    apart: Floats
    rows: Indices
    shares: Floats

    def mean(self, values: Floats) -> Floats:
        return np.asarray((values * self.shares).sum(axis=1, dtype=np.float64), np.float32)

    def median(self, values: Floats) -> Floats:
        order = values.argsort(axis=1)
        is_past = np.take_along_axis(self.shares, order, 1).cumsum(axis=1) >= 0.5
        queries = np.arange(len(values))
        return np.asarray(values[queries, order[queries, is_past.argmax(axis=1)]])

    @property
    def is_whole(self) -> Mask:
        return np.asarray(self.shares.sum(axis=1) > 0.9999)

    @property
    def farthest(self) -> Floats:
        return np.asarray((self.apart * (self.shares > 0)).max(axis=1))


@dataclass(frozen=True, eq=False)
class Sample:
    space: Space
    points: Points
    weights: Floats

    @property
    def _wanted(self) -> float:
        total = float(self.weights.sum(dtype=np.float64))
        return min(max(NEIGHBOUR_SHARE * total, FEWEST_NEIGHBOURS), max(total // 2, 1))

    def distances(self, queries: Points) -> Floats:
        """Return each query's mean distance to the nearest `NEIGHBOUR_SHARE` of the database.

        Where vectors have detail, it is the larger of the distances in shape and in detail. So
        a source is odd if its outline is rare, or if it has more structure than its like have.
        """
        from cosfiredb.discovery.remoteness import mean_distances  # It loads Numba.

        if not self.space.has_vectors:
            near = self.neighbours(queries)
            return near.mean(near.apart)

        def within(part: slice) -> Floats:
            points = self.points[:, part]
            return mean_distances(queries[:, part], points, self.weights, self._wanted)

        if not (detail := self.space.layout.detail_dims):
            return within(slice(None))
        in_shape, in_detail = within(slice(-detail)), within(slice(-detail, None))
        return np.asarray(np.maximum(in_shape, DETAIL_GAIN * in_detail), np.float32)

    def neighbours(self, queries: Points, at_most: int = DRAWN) -> Neighbours:
        """Find the points that stand for the nearest `NEIGHBOUR_SHARE` of the database.

        One exact match is taken for the query itself, so an image scores as its stored copy does.
        """
        wanted = self._wanted
        apart, rows = self.space.nearest(queries, self.points, min(math.ceil(wanted) + 1, at_most))
        weights = self.weights[rows]
        weights[apart[:, 0] == 0, 0] = 0
        left = np.float32(wanted) - (weights.cumsum(axis=1) - weights)
        return Neighbours(apart, rows, np.clip(left, 0, weights) / np.float32(wanted))
