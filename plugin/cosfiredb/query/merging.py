"""Merge candidates into the one order of results: by score, then by the hash of the key."""

import threading
from collections.abc import Callable, Sequence
from typing import NamedTuple

import numpy as np

from cosfiredb.query.selection import Selection
from cosfiredb.ranges import Indices, Mask
from cosfiredb.storage.scan import Distances, Hashes

_SCORE_SHIFT = np.uint64(48)
_HASH_SHIFT = np.uint64(16)
_SAMPLED = 48  # a score is guessed from a sample in which about this many rows fall below it


class Candidates(NamedTuple):
    """Rows that may be hits. A sort key holds a row's score above the top of its hash."""

    addresses: Indices
    sort_keys: Hashes
    hashes: Hashes

    @property
    def scores(self) -> Distances:
        return (self.sort_keys >> _SCORE_SHIFT).astype(np.int32)

    def take(self, which: Indices | Mask) -> "Candidates":
        return Candidates(self.addresses[which], self.sort_keys[which], self.hashes[which])


def _joined(parts: Sequence[Candidates]) -> Candidates:
    return Candidates(*map(np.concatenate, zip(*parts, strict=True)))


def merge(parts: Sequence[Candidates], count: int) -> Candidates:
    """Return the best ``count`` rows of several lists, in order.

    The order does not depend on how the rows were divided among segments or threads.
    """
    joined = _joined(parts)
    return joined.take(np.lexsort((joined.hashes, joined.sort_keys))[:count])


class Best:
    """Collects the best candidates that any number of threads offer.

    Filters are tested exactly only here, on the few rows that could make the list. So a plan
    need only offer every row that passes, and may offer others too.

    Attributes
    ----------
    limit
        No row with a higher score can make the list. It only ever falls.
    found
        Lists for `merge`, which hold the best rows and some others.
    """

    def __init__(self, selection: Selection, need: int, limit: int) -> None:
        self._selection, self._need, self.limit = selection, need, limit
        self._cut = np.uint64(2**64 - 1)
        self._lock = threading.Lock()
        self.found = [Candidates(np.empty(0, np.int64), *np.empty((2, 0), np.uint64))]
        self._unsorted = 0
        self.is_full = False

    def offer(self, scores: Distances, locate: Callable[[Indices], Indices]) -> None:
        """Consider some rows. ``locate`` maps rising indices to addresses, grouped by segment."""
        # Take the lowest scores first. They usually fill the list, so the others need no test.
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

    def _consider(self, addresses: Indices, scores: Distances) -> None:
        row_set = self._selection.view.grouped(addresses)
        hashes = row_set.hashes()
        keys = scores.astype(np.uint64) << _SCORE_SHIFT | hashes >> _HASH_SHIFT
        rows = Candidates(addresses, keys, hashes)
        if self.is_full:
            rows = rows.take((keys <= self._cut).nonzero()[0])
            if not len(rows.addresses):
                return
            row_set = row_set.view.grouped(rows.addresses)
        if (passes := self._selection.accepted(row_set)) is not None:
            rows = rows.take(passes)
        with self._lock:
            self.found.append(rows)
            self._unsorted += len(rows.addresses)
            if self._unsorted >= (self._need // 4 if self.is_full else self._need):
                self._trim()

    def _trim(self) -> None:
        rows = _joined(self.found)
        self._cut = np.partition(rows.sort_keys, self._need - 1)[self._need - 1]
        self.found, self._unsorted = [rows.take((rows.sort_keys <= self._cut).nonzero()[0])], 0
        self.limit, self.is_full = int(self._cut >> _SCORE_SHIFT), True
