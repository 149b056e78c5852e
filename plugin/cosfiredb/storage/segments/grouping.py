"""The order of rows in a segment: each row goes with the nearest of some centres.

The rows of one centre, its cell, lie together as two runs: those that share the centre's class,
and the rest. A run records how far its rows reach from the centre, in the class bits and in the
shape bits, which lets an exact search skip it. Under an IVF index the centres are the index's
centroids, and so the cells are its inverted lists.
"""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from cosfiredb.codes import CodeLayout, Codes
from cosfiredb.ranges import Indices
from cosfiredb.storage.segments import hamming

_ROWS_A_CELL = 8192
_LEAST_CELLS, _MOST_CELLS = 8, 128
_SAME_CLASS_BITS = 4


class Runs(NamedTuple):
    """``starts`` has one more entry than there are runs. ``cells`` index the ``centres``."""

    centres: Codes
    starts: Indices
    cells: NDArray[np.int32]
    class_radii: NDArray[np.int32]
    shape_radii: NDArray[np.int32]


def class_part(codes: Codes, class_bits: int) -> Codes:
    return hamming.pad(codes[..., : class_bits // 8])


def single_run(codes: Codes, layout: CodeLayout) -> Runs:
    """Return one run, whose radii rule nothing out."""
    reach = np.array([[0], [layout.class_bits], [layout.bits - layout.class_bits]], np.int32)
    return Runs(codes[:1], np.array([0, len(codes)]), *reach)


def arrange(codes: Codes, class_bits: int, centres: Codes | None) -> tuple[Indices, Runs]:
    """Return an order for padded codes, and the runs that it makes."""
    if centres is None:
        # Sampled rows skip nearly as much as k-means centres would, and cost nothing.
        count = min(max(len(codes) // _ROWS_A_CELL, _LEAST_CELLS), _MOST_CELLS)
        centres = np.unique(codes[np.arange(count) * len(codes) // count], axis=0)
    cells, apart = hamming.assign(codes, centres)
    own, central = (class_part(one, class_bits).view(np.uint64) for one in (codes, centres))
    in_class = np.bitwise_count(own ^ central.take(cells, axis=0)).sum(axis=1, dtype=np.int32)
    labels = (2 * cells + (in_class > _SAME_CLASS_BITS)).astype(np.uint16)
    order = np.argsort(labels, kind="stable")
    counts = np.bincount(labels)
    used = np.flatnonzero(counts)
    starts = np.concatenate([[0], counts[used].cumsum()])
    radii = (np.maximum.reduceat(one[order], starts[:-1]) for one in (in_class, apart - in_class))
    return order, Runs(centres, starts, (used // 2).astype(np.int32), *radii)
