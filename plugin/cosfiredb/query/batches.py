"""Find the candidates of many queries together, so that they share their reading of the rows.

Each query has one example. In Hamming order FAISS's own indexes answer, and in the order of
vectors each leaf is read once for all the queries that need it.
"""

from collections.abc import Sequence
from itertools import pairwise

import numpy as np

from cosfiredb.codes import MAX_VECTOR_BYTES, Codes, Vectors
from cosfiredb.parallel import share, thread_count
from cosfiredb.query.merging import Candidates
from cosfiredb.query.selection import Selection
from cosfiredb.ranges import Indices, Mask, slices
from cosfiredb.storage import MISSING, ReadSnapshot, addresses_in
from cosfiredb.storage.scan import hamming, indexes, leaves

_SPARE_FOR_TIES = 32
_MOST_POINTS = 1 << 21  # pairs of a query and a basis, whose coordinates one thread holds
_MEASURED_ROWS = 1 << 13
_LAST_HASH = np.iinfo(np.uint64).max
_NO_SCORE = 1e30
_SHARES_OF_THE_LIMIT = (0.6, np.inf)  # the nearer leaves go first, to lower it for the rest


def _in_order(found: Candidates, need: int) -> Candidates:
    """Sort (query, candidate) arrays along each query, and keep the best ``need``."""
    order = np.lexsort((found.hashes, found.scores))[:, :need]
    return Candidates._make(np.take_along_axis(array, order, 1) for array in found)


def _for_each_query(found: Candidates) -> list[Candidates]:
    counts = np.count_nonzero(found.addresses != MISSING, axis=1).tolist()
    return [
        Candidates(addresses[:count], scores[:count], hashes[:count])
        for addresses, scores, hashes, count in zip(*found, counts, strict=True)
    ]


def by_faiss(
    view: ReadSnapshot, codes: Codes, need: int, nprobe: int | None
) -> list[Candidates | None]:
    """Return the nearest rows to each padded code, among all or in ``nprobe`` inverted lists.

    FAISS cuts ties by position and knows nothing of removals, so it is asked for some more. A query
    gets None if even those do not settle its list.
    """
    asked, lists, probed = need + need // 2 + _SPARE_FOR_TIES, view.manifest.lists, None
    if nprobe and view.centroids is not None:
        probed = hamming.distances(codes, view.centroids).astype(np.int16).argsort(kind="stable")
    parts, settled_below = [], np.full(len(codes), indexes.NO_DISTANCE)
    for number, segment in enumerate(view.segments):
        k = min(asked, len(segment))
        if probed is not None and lists and segment.entry.lists_id == lists.id:
            apart, rows = indexes.probe(segment.codes, segment.runs, codes, probed[:, :nprobe], k)
        else:
            apart, rows = indexes.search(segment.flat_index, codes, k)
        if k < len(segment):
            settled_below = np.minimum(settled_below, apart[:, -1])
        is_gone = rows < 0 if segment.dead is None else (rows < 0) | segment.dead[rows]
        apart[is_gone] = indexes.NO_DISTANCE
        addresses = np.where(is_gone, MISSING, addresses_in(number, rows))
        parts.append(Candidates(addresses, apart, segment.hashes[rows]))
    found = _in_order(Candidates(*map(np.hstack, zip(*parts, strict=True))), need)
    is_settled = found.scores[:, -1] < settled_below
    if nprobe and found.scores.shape[1] < need:
        is_settled[:] = False
    return [own if ok else None for own, ok in zip(_for_each_query(found), is_settled, strict=True)]


def _allowed(selection: Selection, number: int) -> Mask:
    segment = selection.view.segments[number]
    if selection.is_everything:
        return np.ones(len(segment), bool) if segment.dead is None else ~segment.dead
    allowed = np.zeros(len(segment), bool)
    allowed[selection.matching(number)] = True
    return allowed


def by_vectors(selection: Selection, vectors: Vectors, need: int) -> list[Candidates]:
    """Return the best ``need`` rows that pass, or all, for each vector."""
    view, first = selection.view, selection.view.layout.class_dims
    allowed = [_allowed(selection, number) for number in range(len(view.segments))]
    bases = sum(len(segment.boxes(first).counts) for segment in view.segments)
    threads = thread_count()
    rounds = -(-len(vectors) * bases // (_MOST_POINTS * threads))

    def work(part: slice) -> list[Candidates]:
        # The kernel may round a first model's score otherwise than NumPy, so two more are kept.
        addresses = _scan(view, allowed, vectors[part], need + 2)
        return _for_each_query(_in_order(_measured(view, vectors[part], addresses), need))

    parts = slices(len(vectors), -(-len(vectors) // (rounds * threads)))
    return [own for found in share(work, parts) for own in found]


def _measured(view: ReadSnapshot, vectors: Vectors, addresses: Indices) -> Candidates:
    """Score (query, candidate) addresses as a single search would."""
    scores, hashes = np.full(addresses.shape, np.inf), np.zeros(addresses.shape, np.uint64)
    for part in slices(len(vectors), max(_MEASURED_ROWS // addresses.shape[1], 1)):
        at = np.nonzero(addresses[part] != MISSING)
        row_set = view.split(addresses[part][at])
        gaps = np.subtract(row_set.vectors(), vectors[part].take(at[0], axis=0), dtype=np.float32)
        scores[part][at] = np.sqrt(view.layout.squared_distances(gaps))
        hashes[part][at] = row_set.hashes()
    return Candidates(addresses, scores, hashes)


def _scan(view: ReadSnapshot, allowed: Sequence[Mask], vectors: Vectors, need: int) -> Indices:
    """Return each query's best addresses in no order, with ``MISSING`` if there are too few."""
    from cosfiredb.query import shared_kernels

    first, count = view.layout.class_dims, len(vectors)
    wide = np.zeros((count, MAX_VECTOR_BYTES), np.int16)
    wide[:, first : vectors.shape[1]] = shapes = vectors[:, first:]
    queries = (-2 * wide).view(np.int32), np.square(wide).sum(axis=1, dtype=np.int32), vectors
    heaps = (
        np.full((count, need), _NO_SCORE),
        np.full((count, need), _LAST_HASH),
        np.full((count, need), MISSING),
    )
    least, bases = np.full(count, _NO_SCORE, np.float32), []
    for number, segment in enumerate(view.segments):
        boxes, rows = segment.boxes(first), (segment.vectors, segment.hashes, allowed[number])
        starts = boxes.starts.copy()
        for basis, (at, to) in enumerate(pairwise([0, *boxes.counts.cumsum().tolist()])):
            points = leaves.coordinates_of(shapes, boxes.means[basis], boxes.axes[basis])
            corners = boxes.lows[:, at:to].T.copy(), boxes.highs[:, at:to].T.copy()
            if segment.leaves:
                shared_kernels.nearest_boxes(points, *corners, least)
            own = starts[at:to], starts[at + 1 : to + 1], *corners
            bases.append(((*rows, int(view.first_addresses[number])), own, points))

    metric = first, view.layout.shape_unit, leaves.ROUNDING
    band = np.full(count, -1, np.float32), 2 * least + 1
    for fraction in (*_SHARES_OF_THE_LIMIT, np.inf):
        for basis_arguments in bases:
            shared_kernels.scan_leaves(*basis_arguments, queries, band, metric, heaps)
        farther = fraction**2 * np.minimum(heaps[0][:, 0] + 1, _NO_SCORE)
        band = band[1], np.maximum(band[1], farther, dtype=np.float32)
    return heaps[2]
