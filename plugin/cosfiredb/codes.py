"""What a source's binary code and stored vector are made of."""

from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

Codes = NDArray[np.uint8]
Vectors = NDArray[np.int8]

MAX_BITS, MAX_VECTOR_BYTES = 8192, 64


@dataclass(frozen=True)
class CodeLayout:
    """The parts of a code, and of the vector that re-ranks it.

    Both start with what says a source's class and go on with what says its shape. Codes are
    compared by Hamming distance, and vectors by Euclidean distance.

    Attributes
    ----------
    bits
        Length of a code, a multiple of 8.
    class_bits
        How many leading bits come from the class network, a multiple of 8.
    vector_bytes
        Length of the stored int8 vector; 0 where there is none.
    class_dims
        How many leading elements of the vector carry class, not shape.
    shape_unit
        If not 0, class counts only as shapes come to differ, and in full at this distance. Two
        views of a source then stay neighbours where they fall on two sides of a class boundary.
    detail_dims
        How many last elements of the vector hold, at a small scale, detail that the others leave
        out. A search takes them as they are. The anomaly score magnifies them.
    """

    bits: int
    class_bits: int = 0
    vector_bytes: int = 0
    class_dims: int = 0
    shape_unit: int = 0
    detail_dims: int = 0

    def squared_distances(self, gaps: NDArray[np.float32]) -> NDArray[np.floating[Any]]:
        """Measure rows of gaps between vectors. Sums of int8 squares are exact in float32."""
        of_class, of_shape = gaps[:, : self.class_dims], gaps[:, self.class_dims :]
        by_class = np.einsum("ij,ij->i", of_class, of_class).astype(float)
        by_shape = np.einsum("ij,ij->i", of_shape, of_shape).astype(float)
        weight = (by_shape / self.shape_unit**2) ** 3 if self.shape_unit else 1.0
        return np.asarray(by_shape + weight * by_class)


def hamming(queries: Codes, codes: Codes) -> NDArray[np.int32]:
    """Return every distance between two small sets of codes, as (queries, codes)."""
    differing = np.bitwise_count(queries[:, None, :] ^ codes[None, :, :])
    distances: NDArray[np.int32] = differing.sum(axis=2, dtype=np.int32)
    return distances
