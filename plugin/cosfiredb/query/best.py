"""The best rows so far, in the one order of results: by score, then by the hash of the key."""

import threading
from collections.abc import Callable

import numpy as np
from numpy.typing import NDArray

from cosfiredb.query.selection import Selection
from cosfiredb.ranges import Indices
from cosfiredb.storage.hamming import Distances

_SCORE_SHIFT = np.uint64(48)
_HASH_SHIFT = np.uint64(16)
_SAMPLED = 48  # rows of a sample that fall below a guessed score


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

    def offer(self, scores: Distances, locate: Callable[[Indices], Indices]) -> None:
        """Consider some rows. ``locate`` turns rising indices into places, grouped by segment."""
        # Take the lowest scores first. They usually settle the list, and spare the rest.
        done, want = -1, self._need + self._need // 2
        while done < (upto := self.limit):
            band = scores <= upto
            if np.count_nonzero(band) > 2 * want:
                step = max(want // _SAMPLED, 1)
                guess = int(np.partition(scores[::step], want // step)[want // step])
                upto = max(min(guess, upto), done + 1)
                band = scores <= upto
            if done >= 0:
                band &= scores > done
            if len(near := band.nonzero()[0]):
                self._consider(locate(near), scores.take(near))
            done, want = upto, 4 * want

    def _consider(self, places: Indices, scores: Distances) -> None:
        view = self._selection.view
        picked = view.grouped(places)
        hashes = picked.hashes()
        keys = scores.astype(np.uint64) << _SCORE_SHIFT | hashes >> _HASH_SHIFT
        if self.is_full:
            keep = (keys <= self._cut).nonzero()[0]
            if not len(keep):
                return
            keys, hashes, places = keys[keep], hashes[keep], places[keep]
            picked = view.grouped(places)
        passes = self._selection.accepted(picked)
        if passes is not None:
            keys, hashes, places = keys[passes], hashes[passes], places[passes]
        with self._lock:
            self._found.append((keys, hashes, places))
            self._unsorted += len(keys)
            if self._unsorted >= (self._need // 4 if self.is_full else self._need):
                self._trim()

    def _trim(self) -> None:
        keys, hashes, places = map(np.concatenate, zip(*self._found, strict=True))
        self._cut = np.partition(keys, self._need - 1)[self._need - 1]
        keep = (keys <= self._cut).nonzero()[0]
        self._found, self._unsorted = [(keys[keep], hashes[keep], places[keep])], 0
        self.limit, self.is_full = int(self._cut >> _SCORE_SHIFT), True

    def result(self) -> tuple[Indices, Distances]:
        """Return places and scores, best first."""
        if not self._found:
            return np.empty(0, np.int64), np.empty(0, np.int32)
        keys, hashes, places = map(np.concatenate, zip(*self._found, strict=True))
        order = np.lexsort((hashes, keys))[: self._need]
        return places[order], (keys[order] >> _SCORE_SHIFT).astype(np.int32)
