"""Sources as points whose distances say how much their shapes differ."""

from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from cosfiredb.codes import CodeLayout, Codes, Vectors
from cosfiredb.errors import ModelError
from cosfiredb.ranges import Indices, slices
from cosfiredb.storage import hamming
from cosfiredb.storage.parallel import share
from cosfiredb.storage.view import Picked

Points = NDArray[Any]
Floats = NDArray[np.float32]

_PAIRS_IN_CACHE = 1 << 18
_FEWEST_QUERIES = 32


@dataclass(frozen=True)
class Space:
    """The shape part of the stored vectors or, where there is none, the shape bits.

    The class part is left out: it says which known class is nearest, however far that is.
    """

    layout: CodeLayout

    @property
    def has_vectors(self) -> bool:
        return self.layout.vector_bytes > self.layout.class_dims

    @property
    def exists(self) -> bool:
        return self.has_vectors or self.layout.bits > self.layout.class_bits

    def require(self) -> None:
        if not self.exists:
            raise ModelError(
                "This database's codes hold only class bits, which cannot tell a new kind of "
                "source from a known one. Ingest into a new database with the default model."
            )

    def points(self, codes: Codes, vectors: Vectors) -> Points:
        if self.has_vectors:
            return vectors[:, self.layout.class_dims :]
        return codes[:, self.layout.class_bits // 8 :]

    def points_of(self, picked: Picked) -> Points:
        if self.has_vectors:
            return picked.vectors()[:, self.layout.class_dims :]
        return picked.codes()[:, self.layout.class_bits // 8 :]

    def coordinates(self, codes: Codes, vectors: Vectors) -> Floats:
        """Return class and shape together as real numbers, for learning from."""
        return (vectors if self.has_vectors else np.unpackbits(codes, axis=1)).astype(np.float32)

    def nearest(self, queries: Points, points: Points, k: int) -> tuple[Floats, Indices]:
        """Return each query's ``min(k, len(points))`` nearest points: distances, and rows."""
        if self.has_vectors:
            return _nearest_vectors(queries, points, min(k, len(points)))
        apart, rows = hamming.knn(queries, points, k)
        return apart.astype(np.float32), rows


def _nearest_vectors(queries: Points, points: Points, k: int) -> tuple[Floats, Indices]:
    """Sums of int8 products are exact in float32, so no batch size or BLAS changes a result."""
    apart, rows = np.empty((len(queries), k), np.float32), np.empty((len(queries), k), np.int64)
    stored = points.astype(np.float32)
    # With a 1 after each query, one product gives |p|² - 2 p·q.
    right = np.column_stack([-2 * stored, np.einsum("ij,ij->i", stored, stored)]).T

    def work(part: slice) -> None:
        left = np.ones((part.stop - part.start, len(right)), np.float32)
        left[:, :-1] = queries[part]
        partial = left @ right
        chosen = partial.argpartition(k - 1, axis=1)[:, :k]
        squares = np.take_along_axis(partial, chosen, 1)
        squares += np.einsum("ij,ij->i", left, left)[:, None] - 1
        order = squares.argsort(axis=1)
        apart[part] = np.sqrt(np.take_along_axis(squares, order, 1))
        rows[part] = np.take_along_axis(chosen, order, 1)

    if k:
        share(work, slices(len(queries), max(_PAIRS_IN_CACHE // len(points), _FEWEST_QUERIES)))
    return apart, rows
