"""The mean distance from a vector to its neighbours in a weighted sample, without sorting them."""

import numpy as np
from numba import uint64
from numpy.typing import NDArray

from cosfiredb.codes import Vectors
from cosfiredb.compiled import kernel
from cosfiredb.discovery.space import Floats
from cosfiredb.ranges import slices

# A block of products this long stays in the processor's cache.
_QUERIES_AT_ONCE = 64
# Weights are summed as whole numbers of this fraction, so that the order of a sum cannot matter.
_STEPS_A_WEIGHT = 1024


def mean_distances(queries: Vectors, points: Vectors, weights: Floats, wanted: float) -> Floats:
    """Return each query's mean distance to the nearest points whose weights add up to ``wanted``.

    This is the distance to a measure of Chazal, Cohen-Steiner and Mérigot (2011), with exponent 1.
    One exact match is taken for the query itself, and left out.
    """
    stored, found = points.astype(np.float32), np.empty(len(queries), np.float32)
    across, lengths = np.ascontiguousarray(-2 * stored.T), np.square(stored).sum(axis=1)
    steps = np.rint(weights * _STEPS_A_WEIGHT).astype(np.int32)
    for rows in slices(len(queries), _QUERIES_AT_ONCE):
        # Sums of int8 products are exact in float32.
        asked = queries[rows].astype(np.float32)
        own = np.square(asked).sum(axis=1)
        _means(asked @ across, own, lengths, steps, round(wanted * _STEPS_A_WEIGHT), found[rows])
    return found


@kernel
def _means(
    products: Floats,
    own: Floats,
    lengths: Floats,
    weights: NDArray[np.int32],
    wanted: int,
    out: Floats,
) -> None:
    count = uint64(len(lengths))
    squares, zero = np.empty(count, np.int32), np.int32(0)
    for query in range(len(out)):
        row, low, high = products[query], np.int32(2**30), zero
        for i in range(count):
            square = squares[i] = np.int32(row[i] + lengths[i] + own[query])
            low, high = min(low, square), max(high, square)
        needed = wanted + (weights[squares.argmin()] if low == 0 else 0)
        # Bisect for the squared distance of the farthest neighbour.
        while low < high:
            middle, within = np.int32((low + high) >> 1), zero
            for i in range(count):
                weight = weights[i]
                within = np.int32(within + (weight if squares[i] <= middle else zero))
            low, high = (low, middle) if within >= needed else (np.int32(middle + 1), high)
        total, within = np.float32(0), zero
        for i in range(count):
            weight = weights[i]
            weight = weight if squares[i] < low else zero
            total += np.float32(weight) * np.sqrt(np.float32(squares[i]))
            within = np.int32(within + weight)
        out[query] = (total + (needed - within) * np.sqrt(low)) / wanted
