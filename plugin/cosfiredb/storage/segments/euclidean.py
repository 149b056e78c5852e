"""Exact Euclidean neighbours among stored vectors, by FAISS."""

import faiss
import numpy as np
from numpy.typing import NDArray

from cosfiredb.codes import Vectors
from cosfiredb.parallel import share
from cosfiredb.ranges import Indices, slices
from cosfiredb.storage.segments.hamming import openmp_threads

_QUERIES_AT_ONCE = 512

# By default FAISS uses a matrix product only for thousands of queries, and a heap for up to 100
# neighbours, which doubles the time of an anomaly ranking. These settings hold for the whole
# process, and choose only among its exact algorithms.
faiss.cvar.distance_compute_blas_threshold = 1024
faiss.cvar.distance_compute_min_k_reservoir = 20


def knn(queries: Vectors, vectors: Vectors, k: int) -> tuple[NDArray[np.float32], Indices]:
    """Return each query's ``min(k, len(vectors))`` nearest vectors, as distances and row numbers.

    Sums of int8 products are exact in float32, so no batch size or BLAS changes a distance.
    """
    stored, k = vectors.astype(np.float32), min(k, len(vectors))
    squares, rows = np.empty((len(queries), k), np.float32), np.empty((len(queries), k), np.int64)

    def work(part: slice) -> None:
        with openmp_threads(1):
            squares[part], rows[part] = faiss.knn(queries[part], stored, k)

    if k:
        share(work, slices(len(queries), _QUERIES_AT_ONCE))
    return np.sqrt(squares), rows
