"""FAISS's binary indexes over stored codes: to search them here, and to hand them to a caller."""

from collections.abc import Callable, Iterable
from typing import Any

import faiss
import numpy as np

from cosfiredb.codes import Codes
from cosfiredb.parallel import share
from cosfiredb.ranges import Indices, slices
from cosfiredb.storage.segments.grouping import Runs
from cosfiredb.storage.segments.hamming import Distances, openmp_threads

NO_DISTANCE = np.iinfo(np.int32).max  # what FAISS gives where it has too few hits

_QUERIES_AT_ONCE = 256

Found = tuple[Distances, Indices]


def flat(codes: Codes) -> Any:
    """Return an IndexBinaryFlat with a copy of some codes."""
    index = faiss.IndexBinaryFlat(codes.shape[1] * 8)
    index.add(codes)
    return index


def _empty_ivf(centroids: Codes) -> Any:
    return faiss.IndexBinaryIVF(flat(centroids), centroids.shape[1] * 8, len(centroids))


def filled(pieces: Iterable[Codes], bits: int, centroids: Codes | None, nprobe: int) -> Any:
    """Return an index of unpadded codes: an IndexBinaryIVF if there are centroids, or else flat."""
    if centroids is None:
        index = faiss.IndexBinaryFlat(bits)
    else:
        index = _empty_ivf(centroids[:, : bits // 8])
        index.nprobe = nprobe
    with openmp_threads(1):
        for codes in pieces:
            index.add(codes)
    return index


def _shared(count: int, search_some: Callable[[slice], Found]) -> Found:
    def work(part: slice) -> Found:
        with openmp_threads(1):
            return search_some(part)

    apart, rows = zip(*share(work, slices(count, _QUERIES_AT_ONCE)), strict=True)
    return np.vstack(apart), np.vstack(rows)


def search(index: Any, queries: Codes, k: int) -> Found:
    """Return each query's ``k`` nearest codes in an index, as distances and row offsets."""
    return _shared(len(queries), lambda part: index.search(queries[part], k))


def probe(codes: Codes, runs: Runs, queries: Codes, lists: Indices, k: int) -> Found:
    """Like `search`, in each query's ``lists`` of a segment whose runs are inverted lists."""
    index, is_probed = _empty_ivf(runs.centres), np.isin(runs.cells, lists)
    index.nprobe = lists.shape[1]
    for run in np.flatnonzero(is_probed).tolist():
        rows = np.arange(runs.starts[run], runs.starts[run + 1])
        own = faiss.swig_ptr(codes[rows[0] : rows[-1] + 1])
        index.invlists.add_entries(int(runs.cells[run]), len(rows), faiss.swig_ptr(rows), own)
    return _shared(
        len(queries), lambda part: index.search_preassigned(queries[part], k, lists[part], None)
    )
