"""The best rows so far, in the one order of results: by score, then by the hash of the key."""

import threading
from collections.abc import Callable

import numpy as np
from numpy.typing import NDArray

from cosfiredb.query.selection import Selection
from cosfiredb.ranges import Indices
from cosfiredb.storage.hamming import Distances
from cosfiredb.storage.view import places_in

_SCORE_SHIFT = np.uint64(48)
_HASH_SHIFT = np.uint64(16)


class Best:
    """Collects from many threads.

    Filters are tested exactly only here, on the few rows that could make the list. So a plan
    need only offer every row that passes, and may offer others too.

    Attributes
    ----------
    limit
        No row with a higher score can make the list. It only ever falls.
    """

    def __init__(self, selection: Selection, need: int, limit: int) -> None:
        self._selection, self._need, self.limit = selection, need, limit
        self._cut = np.uint64(2**64 - 1)
        self._lock = threading.Lock()
        self._found: list[tuple[NDArray[np.uint64], NDArray[np.uint64], Indices]] = []
        self._unsorted = 0
        self.is_full = False

    def offer(self, index: int, scores: Distances, locate: Callable[[Indices], Indices]) -> None:
        """Consider rows of one segment. ``locate`` turns rising indices into positions."""
        near = np.flatnonzero(scores <= self.limit)
        if len(near) <= 3 * self._need:
            self._consider(index, locate(near), scores[near])
            return
        # Take the lowest scores first. They usually settle the list, and spare the rest.
        scores = scores if len(near) == len(scores) else scores[near]
        at_or_below = np.bincount(scores).cumsum()
        done, want = -1, self._need + self._need // 2
        while done < min(self.limit, len(at_or_below) - 1):
            upto = max(min(int(at_or_below.searchsorted(want)), self.limit), done + 1)
            band = np.flatnonzero((scores <= upto) & (scores > done))
            self._consider(index, locate(near[band]), scores[band])
            done, want = upto, 4 * want

    def _consider(self, index: int, positions: Indices, scores: Distances) -> None:
        if not len(positions):
            return
        hashes = self._selection.view.segments[index].hashes.take(positions)
        keys = scores.astype(np.uint64) << _SCORE_SHIFT | hashes >> _HASH_SHIFT
        if self.is_full:
            keep = np.flatnonzero(keys <= self._cut)
            if not len(keep):
                return
            keys, hashes, positions = keys[keep], hashes[keep], positions[keep]
        passes = self._selection.accepted(index, positions)
        if passes is not None:
            keys, hashes, positions = keys[passes], hashes[passes], positions[passes]
        with self._lock:
            self._found.append((keys, hashes, places_in(index, positions)))
            self._unsorted += len(keys)
            if self._unsorted >= (self._need // 4 if self.is_full else self._need):
                self._trim()

    def _trim(self) -> None:
        keys, hashes, places = map(np.concatenate, zip(*self._found, strict=True))
        self._cut = np.partition(keys, self._need - 1)[self._need - 1]
        keep = np.flatnonzero(keys <= self._cut)
        self._found, self._unsorted = [(keys[keep], hashes[keep], places[keep])], 0
        self.limit, self.is_full = int(self._cut >> _SCORE_SHIFT), True

    def result(self) -> tuple[Indices, Distances]:
        """Return places and scores, best first."""
        if not self._found:
            return np.empty(0, np.int64), np.empty(0, np.int32)
        keys, hashes, places = map(np.concatenate, zip(*self._found, strict=True))
        order = np.lexsort((hashes, keys))[: self._need]
        return places[order], (keys[order] >> _SCORE_SHIFT).astype(np.int32)
