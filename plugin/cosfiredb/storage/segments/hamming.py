"""Hamming distances, the flat index file and IVF training, all by FAISS.

Queries call FAISS with one thread, from threads of our own. Its OpenMP searches do not
split one query over cores, and hang in a forked child once the parent has used them.
"""

import mmap
import os
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager

import faiss
import numpy as np
from numpy.typing import NDArray

from cosfiredb.codes import Codes
from cosfiredb.parallel import share, thread_count
from cosfiredb.ranges import Indices, slices

Distances = NDArray[np.int32]

_PAIRS_IN_CACHE = 1 << 17
_FIRST_PID = os.getpid()


def padded_bytes(length: int) -> int:
    """Return the next length of code for which FAISS has a fast kernel."""
    return next((width for width in (8, 16, 32, 64) if width >= length), -(-length // 8) * 8)


def pad(codes: Codes) -> Codes:
    """Return contiguous codes, lengthened with zeros, which change no distance."""
    length = codes.shape[-1]
    if padded_bytes(length) == length:
        return np.ascontiguousarray(codes)
    longer = np.zeros((*codes.shape[:-1], padded_bytes(length)), np.uint8)
    longer[..., :length] = codes
    return longer


def distances(queries: Codes, codes: Codes) -> Distances:
    """Return the (queries, codes) matrix of distances between padded codes."""
    if queries.shape[1] != codes.shape[1]:
        raise ValueError("the codes differ in length")
    found = np.empty((len(queries), len(codes)), np.int32)
    if found.size:
        first, second, out = map(faiss.swig_ptr, (queries, codes, found))
        faiss.hammings(first, second, len(queries), len(codes), codes.shape[1], out)
    return found


def span_distances(query: Codes, pieces: Sequence[Codes]) -> Distances:
    """Return the distances from one padded code to some contiguous pieces, end to end."""
    found = np.empty(sum(map(len, pieces)), np.int32)
    pointer, kernel, first, at = faiss.swig_ptr, faiss.hammings, faiss.swig_ptr(query), 0
    for piece in pieces:
        kernel(first, pointer(piece), 1, len(piece), len(query), pointer(found[at:]))
        at += len(piece)
    return found


def assign(codes: Codes, centres: Codes) -> tuple[NDArray[np.int32], Distances]:
    """Return each padded code's nearest centre, and the distance to it."""
    nearest, apart = np.empty((2, len(codes)), np.int32)

    def work(rows: slice) -> None:
        matrix = distances(codes[rows], centres)
        nearest[rows] = best = matrix.argmin(axis=1)
        apart[rows] = matrix[np.arange(len(best)), best]

    share(work, slices(len(codes), max(2 * _PAIRS_IN_CACHE // len(centres), 1)))
    return nearest, apart


@contextmanager
def openmp_threads(count: int) -> Iterator[None]:
    before = faiss.omp_get_max_threads()
    faiss.omp_set_num_threads(count)
    try:
        yield
    finally:
        faiss.omp_set_num_threads(before)


def knn(queries: Codes, codes: Codes, k: int) -> tuple[Distances, Indices]:
    """Return each query's ``min(k, len(codes))`` nearest codes, as distances and row numbers.

    The codes may have any length. The search is exact, and equal distances keep row order.
    """
    queries, codes, k = pad(queries), pad(codes), min(k, len(codes))
    apart, rows = np.empty((len(queries), k), np.int32), np.empty((len(queries), k), np.int64)

    def work(part: slice) -> None:
        with openmp_threads(1):
            apart[part], rows[part] = faiss.knn_hamming(queries[part], codes, k)

    if k:
        share(work, slices(len(queries), 256))
    return apart, rows


def train_lists(sample: Codes, count: int) -> Codes:
    """Return the centroids of a FAISS IndexBinaryIVF with ``count`` lists."""
    bits = sample.shape[1] * 8
    quantiser = faiss.IndexBinaryFlat(bits)
    index = faiss.IndexBinaryIVF(quantiser, bits, count)
    index.cp.min_points_per_centroid = 1  # the caller chose the sample; FAISS would warn
    with openmp_threads(thread_count() if os.getpid() == _FIRST_PID else 1):
        index.train(sample)
    centroids: Codes = quantiser.reconstruct_n(0, count)
    return centroids


def write_flat_index(codes: Codes, write: Callable[[bytes], int]) -> None:
    """Serialise padded codes as a FAISS IndexBinaryFlat. The codes are its last bytes."""
    index = faiss.IndexBinaryFlat(codes.shape[1] * 8)
    index.add(codes)
    failures: list[BaseException] = []

    def forward(content: bytes) -> int:
        # FAISS would print an exception and turn it into a RuntimeError, losing the errno.
        try:
            if not failures:
                write(content)
        except BaseException as failure:
            failures.append(failure)
        return len(content)

    faiss.write_index_binary(index, faiss.PyCallbackIOWriter(forward))
    if failures:
        raise failures[0]


def read_flat_index(content: mmap.mmap) -> Codes:
    """Return the codes that FAISS itself finds at the start of a segment file."""
    raw = np.frombuffer(content, np.uint8)
    index = faiss.read_index_binary(faiss.ZeroCopyIOReader(faiss.swig_ptr(raw), len(raw)))
    codes: Codes = index.reconstruct_n(0, index.ntotal)
    return codes
