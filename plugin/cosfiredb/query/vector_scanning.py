"""Scan stored vectors, leaf by leaf. The box around a leaf bounds its rows' dissimilarity."""

import numpy as np
from numpy.typing import NDArray

from cosfiredb.query.merging import Best
from cosfiredb.query.scanning import AllRuns
from cosfiredb.query.scoring import Scorer, Scores, combined
from cosfiredb.ranges import Indices, expand, slices
from cosfiredb.storage import ReadSnapshot, addresses_in, unpack_addresses
from cosfiredb.storage.scan import leaves

# Loading the compiled kernels takes as long as scoring this many rows without them.
LOADING_ROWS = 12_000_000
WARM_ROWS = 500_000  # a process that searches again after this many is likely to go on

_SCORED_ROWS = 4096  # their floats fit in a core's cache
_ROUNDING = 1 + 1e-9


class AllLeaves:
    """The leaves of every segment of a view, as ranges of addresses.

    Attributes
    ----------
    runs
        The number in `AllRuns` of each leaf's run.
    """

    def __init__(self, view: ReadSnapshot) -> None:
        self._first = view.layout.class_dims
        stored = [segment.boxes(self._first) for segment in view.segments]
        self.boxes = leaves.joined(stored)
        self.starts, self.stops = (
            np.concatenate([addresses_in(at, own.starts[ends]) for at, own in enumerate(stored)])
            for ends in (slice(None, -1), slice(1, None))
        )
        # Leaves that have no box can never be skipped, so they wait until the limit is low.
        self._lateness = np.where(np.isfinite(self.boxes.lows[0]), np.float32(0), np.float32(1e9))
        self.runs = AllRuns.of(view).starts.searchsorted(self.starts, "right") - 1

    @classmethod
    def of(cls, view: ReadSnapshot) -> "AllLeaves":
        if "leaves" not in view.derived:
            view.derived["leaves"] = cls(view)
        found: AllLeaves = view.derived["leaves"]
        return found

    def bounds(self, scorer: Scorer, *, compiled: bool) -> Scores:
        """Return a number for each leaf that no row of it scores below."""
        assert scorer.vectors is not None
        liked = scorer.vectors[: scorer.liked, self._first :]
        return combined(np.sqrt(self._squares(own, compiled)) for own in liked) - leaves.ROUNDING

    def nearest(
        self, left: Indices, bounds: NDArray[np.float32], rows: int
    ) -> tuple[Indices, Indices]:
        """Split rising numbers of leaves into the likeliest, with about ``rows``, and the rest."""
        count = -(-rows // leaves.LEAF_ROWS)
        if len(left) <= 3 * count:
            return left, left[:0]
        is_near = np.zeros(len(left), bool)
        is_near[(bounds.take(left) + self._lateness.take(left)).argpartition(count)[:count]] = True
        return left[is_near], left[~is_near]

    def _squares(self, vector: NDArray[np.float32], compiled: bool) -> NDArray[np.float32]:
        boxes = self.boxes
        points = leaves.coordinates((vector - boxes.means)[:, None], boxes.axes)[:, :, 0]
        if compiled:
            from cosfiredb.query.kernels import box_squares

            return box_squares(points, boxes.counts, boxes.lows, boxes.highs)
        points = points.T.repeat(boxes.counts, axis=1)
        points -= points.clip(boxes.lows, boxes.highs)
        return np.asarray(np.einsum("ij,ij->j", points, points))


class VectorScanner:
    """Offers rows to a `Best` by their vectors, for one search.

    NumPy scores every row that is offered. A compiled kernel first rules most of them out, many
    times more quickly, but only once this process has had enough work to pay for loading it.
    """

    rows_scanned = 0  # by this process

    def __init__(self, view: ReadSnapshot) -> None:
        self._view, self.is_compiled = view, self.rows_scanned >= WARM_ROWS

    def expect(self, rows: int) -> None:
        """Note that this many rows are about to be scanned."""
        VectorScanner.rows_scanned += rows
        self.is_compiled |= self.rows_scanned >= LOADING_ROWS

    def scan(self, spans: tuple[Indices, Indices], scorer: Scorer, best: Best) -> None:
        """Offer ranges of addresses, as starts and stops that are grouped by segment."""
        layout = self._view.layout
        if not self.is_compiled:
            self._offer(expand(*spans), scorer, best)
            return
        addresses, least = self._near(*spans, scorer, best.limit)
        if scorer.is_single and not layout.class_dims and scorer.max_distance == layout.bits:
            best.offer(least, addresses.take)  # The kernel has measured all that counts.
            return
        if len(addresses) > (count := 2 * best.need):
            is_first = least <= np.partition(least, count)[count]
            self._offer(addresses[is_first], scorer, best)
            addresses = addresses[~is_first & (least <= best.limit * _ROUNDING)]
        self._offer(addresses, scorer, best)

    def _offer(self, addresses: Indices, scorer: Scorer, best: Best) -> None:
        for rows in slices(len(addresses), _SCORED_ROWS):
            best.offer(scorer.measure(self._view.grouped(addresses[rows])), addresses[rows].take)

    def _near(
        self, starts: Indices, stops: Indices, scorer: Scorer, limit: float
    ) -> tuple[Indices, NDArray[np.float64]]:
        """Return the addresses that may be within the limit, and the least that each can score."""
        from cosfiredb.query.kernels import near

        assert scorer.vectors is not None
        view, liked = self._view, scorer.vectors[: scorer.liked].astype(np.int16)
        firsts = unpack_addresses(starts)[1]
        lasts, cuts = firsts + (stops - starts), starts.searchsorted(view.first_addresses).tolist()
        found, squares = [starts[:0]], [np.empty(0)]
        for index, segment in enumerate(view.segments):
            if (own := slice(cuts[index], cuts[index + 1])).stop > own.start:
                spans = segment.vectors, firsts[own], lasts[own]
                row_offsets, more = near(*spans, liked, view.layout.class_dims, limit * _ROUNDING)
                found.append(addresses_in(index, row_offsets))
                squares.append(more)
        return np.concatenate(found), np.sqrt(np.concatenate(squares))
