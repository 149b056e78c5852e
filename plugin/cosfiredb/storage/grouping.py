"""The order of rows in a segment: runs of rows whose class bits are alike.

A run records a centre and a radius in the class bits. By the triangle inequality, no row of it is
nearer to a query than the query's distance to the centre less the radius, so an exact search can
skip the run. Under an IVF index the runs are its inverted lists.
"""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from cosfiredb.codes import Codes
from cosfiredb.ranges import Indices
from cosfiredb.storage import hamming

_MOST_CENTRES = 24
_CENTRES_APART = 6
_RING_EDGES = np.array([1, 3, 6, 11, 19])  # a group is split by distance from its centre


class Runs(NamedTuple):
    """``starts`` has one more entry than there are runs. ``lists`` is -1 outside an IVF index."""

    starts: Indices
    centres: Codes
    radii: NDArray[np.int32]
    lists: NDArray[np.int32]


def class_part(codes: Codes, class_bits: int) -> Codes:
    return hamming.pad(codes[..., : class_bits // 8])


def single_run(count: int, class_bits: int) -> Runs:
    centre = class_part(np.zeros((1, class_bits // 8), np.uint8), class_bits)
    return Runs(np.array([0, count]), centre, np.array([class_bits], np.int32), np.int32([-1]))


def _common_codes(classes: Codes) -> Codes:
    """Pick the most frequent class codes of a sample that are not close to each other."""
    distinct, counts = np.unique(
        classes[:: max(len(classes) // 8192, 1)], axis=0, return_counts=True
    )
    candidates = distinct[np.argsort(-counts, kind="stable")]
    centres = []
    while len(candidates) and len(centres) < _MOST_CENTRES:
        centres.append(candidates[0])
        candidates = candidates[hamming.distances(candidates[:1], candidates)[0] >= _CENTRES_APART]
    return np.unique(centres, axis=0)


def arrange(codes: Codes, class_bits: int, centroids: Codes | None) -> tuple[Indices, Runs]:
    """Return an order for padded codes, and the runs that it makes."""
    classes = class_part(codes, class_bits)
    if centroids is None:
        centres = _common_codes(classes)
        nearest, apart = hamming.assign(classes, centres)
        ring_of = _RING_EDGES.searchsorted(np.arange(class_bits + 1), "right").astype(np.int32)
        labels = nearest * (len(_RING_EDGES) + 1) + ring_of[apart]
    else:
        centres = class_part(centroids, class_bits)
        labels = nearest = hamming.assign(codes, centroids)[0]
        differing = classes.view(np.uint64) ^ centres.view(np.uint64).take(nearest, axis=0)
        apart = np.bitwise_count(differing).sum(axis=1, dtype=np.int32)
    order = np.argsort(labels.astype(np.uint16), kind="stable")
    counts = np.bincount(labels)
    starts = np.concatenate([[0], counts[counts > 0].cumsum()])
    of_run = nearest[order[starts[:-1]]]
    radii = np.maximum.reduceat(apart[order], starts[:-1])
    lists = np.full_like(of_run, -1) if centroids is None else of_run
    return order, Runs(starts, centres[of_run], radii, lists)
