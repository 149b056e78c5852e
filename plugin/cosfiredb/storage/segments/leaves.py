"""Boxes around small groups of vectors, by which an exact search skips most of a segment.

Each run of a segment is cut into *leaves* of a few hundred rows whose vectors lie close together.
Neighbouring runs share a *basis*: their mean vector and their widest principal axes. A vector's
*coordinates* are its projections on those axes, and its distance from the space that they span.
Two vectors are never nearer than their coordinates are, so a query's distance from the box around
a leaf's coordinates is a lower bound for every row of the leaf.
"""

from itertools import pairwise
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from cosfiredb.codes import Vectors
from cosfiredb.parallel import share
from cosfiredb.ranges import Indices, slices

Floats = NDArray[np.float32]

LEAF_ROWS = 256
BASIS_ROWS = 8192  # runs share a basis until it has this many rows
AXES = 7
ROUNDING = 0.1  # float32 moves the coordinates of int8 vectors by far less than this

_SAMPLE_ROWS = 1024
_PIECE_ROWS = 512  # BLAS starts no threads of its own for so few


class Leaves(NamedTuple):
    """The leaves of one segment.

    Attributes
    ----------
    starts
        Each leaf's first row, and then the number of rows.
    lows, highs
        The corners of the boxes, as (coordinate, leaf).
    counts
        How many leaves each basis has.
    means, axes
        The bases, as (basis, element) and (basis, axis, element).
    """

    starts: Indices
    lows: Floats
    highs: Floats
    counts: Indices
    means: Floats
    axes: Floats


def coordinates(centred: Floats, axes: Floats) -> Floats:
    """Map (..., vector, element) to (..., coordinate, vector). The mean is already subtracted."""
    along = centred @ axes.swapaxes(-1, -2)
    across = centred - along @ axes
    lengths = np.sqrt(np.einsum("...i,...i->...", across, across))
    return np.concatenate([along.swapaxes(-1, -2), lengths[..., None, :]], axis=-2)


def coordinates_of(vectors: Vectors, mean: Floats, axes: Floats) -> Floats:
    """Return the (coordinate, vector) array of any number of vectors in one basis."""
    points = np.empty((AXES + 1, len(vectors)), np.float32)
    for piece in slices(len(vectors), _PIECE_ROWS):
        points[:, piece] = coordinates(vectors[piece] - mean, axes)
    return points


def unbounded(run_starts: Indices, width: int) -> Leaves:
    """Return leaves whose boxes rule nothing out, for a segment that has none of its own."""
    starts = np.union1d(run_starts, np.arange(0, run_starts[-1], LEAF_ROWS))
    edge = np.full((AXES + 1, len(starts) - 1), np.inf, np.float32)
    basis = np.zeros((1, AXES + 1, width), np.float32)
    return Leaves(starts, -edge, edge, np.array([len(starts) - 1]), basis[:, 0], basis[:, 1:])


def _basis(sample: Vectors) -> tuple[Floats, Floats]:
    mean = sample.mean(axis=0)
    centred = sample - mean
    widest = np.linalg.eigh(centred.T @ centred)[1].T[::-1][:AXES]
    axes = np.pad(widest, ((0, AXES - len(widest)), (0, 0)))
    return mean.astype(np.float32), axes.astype(np.float32)


def _split(points: Floats, rows: Indices) -> list[Indices]:
    """Halve rows along their widest coordinate, again and again, as a k-d tree does."""
    if len(rows) <= LEAF_ROWS:
        return [rows]
    sample = points.take(rows[:: len(rows) // 64 + 1], axis=1)
    widest = (sample.max(axis=1) - sample.min(axis=1)).argmax()
    half = -(-len(rows) // LEAF_ROWS) // 2 * LEAF_ROWS
    rows = rows.take(points[widest].take(rows).argpartition(half))
    return _split(points, rows[:half]) + _split(points, rows[half:])


def _arrange_runs(vectors: Vectors, first: int, order: Indices, starts: list[int]) -> Leaves:
    """Find the leaves of the runs that share one basis, and reorder their part of ``order``."""
    rows = order[starts[0] : starts[-1]]
    own = vectors.take(rows, axis=0)[:, first:]
    mean, axes = _basis(own[:: len(rows) // _SAMPLE_ROWS + 1])
    points = coordinates_of(own, mean, axes)
    runs = (np.arange(start, stop) - starts[0] for start, stop in pairwise(starts))
    leaves = [leaf for run in runs for leaf in _split(points, run)]
    within, firsts = np.concatenate(leaves), np.cumsum([0, *map(len, leaves[:-1])])
    rows[:], points = rows.take(within), points.take(within, axis=1)
    lows, highs = (end.reduceat(points, firsts, axis=1) for end in (np.minimum, np.maximum))
    return Leaves(firsts + starts[0], lows, highs, np.array([len(leaves)]), mean[None], axes[None])


def joined(parts: list[Leaves]) -> Leaves:
    """Put leaves end to end. Their ``starts`` are kept as they are."""
    starts, lows, highs, *bases = zip(*parts, strict=True)
    return Leaves(np.hstack(starts), np.hstack(lows), np.hstack(highs), *map(np.concatenate, bases))


def arrange(vectors: Vectors, first: int, order: Indices, run_starts: Indices) -> Leaves:
    """Reorder the rows of each run in ``order``, in place, and return the leaves that result.

    Only the elements from ``first`` on count: those before may weigh nothing in a distance.
    """
    groups = [[0]]
    for stop in run_starts[1:].tolist():
        if groups[-1][-1] - groups[-1][0] >= BASIS_ROWS:
            groups.append(groups[-1][-1:])
        groups[-1].append(stop)
    leaves = joined(share(lambda starts: _arrange_runs(vectors, first, order, starts), groups))
    return leaves._replace(starts=np.append(leaves.starts, len(order)))
