"""Sources as points whose distances say how much their shapes differ."""

from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from cosfiredb.codes import CodeLayout, Codes, Vectors
from cosfiredb.errors import ModelError
from cosfiredb.ranges import Indices
from cosfiredb.storage import RowSet
from cosfiredb.storage.scan import euclidean, hamming

Points = NDArray[Any]
Floats = NDArray[np.float32]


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

    def points_of(self, row_set: RowSet) -> Points:
        if self.has_vectors:
            return row_set.vectors()[:, self.layout.class_dims :]
        return row_set.codes()[:, self.layout.class_bits // 8 :]

    def coordinates(self, codes: Codes, vectors: Vectors) -> Floats:
        """Return class and shape together as real numbers, for learning from."""
        return (vectors if self.has_vectors else np.unpackbits(codes, axis=1)).astype(np.float32)

    def nearest(self, queries: Points, points: Points, k: int) -> tuple[Floats, Indices]:
        """Return each query's ``min(k, len(points))`` nearest points: distances, and rows."""
        if self.has_vectors:
            return euclidean.knn(queries, points, k)
        apart, rows = hamming.knn(queries, points, k)
        return apart.astype(np.float32), rows
