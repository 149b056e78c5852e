"""Merge candidates into the one order of results: by score, then by the hash of the key."""

import math
import threading
from collections.abc import Callable, Sequence
from typing import NamedTuple

import numpy as np

from cosfiredb.query.scoring import Scores
from cosfiredb.query.selection import Selection
from cosfiredb.ranges import Indices, Mask
from cosfiredb.storage.scan import Hashes

_SAMPLED = 48  # a score is guessed from a sample in which about this many rows fall below it


class Candidates(NamedTuple):
    """Rows that may be hits."""

    addresses: Indices
    scores: Scores
    hashes: Hashes

    def take(self, which: Indices | Mask | slice) -> "Candidates":
        return Candidates(self.addresses[which], self.scores[which], self.hashes[which])

    def up_to(self, score: float, key_hash: np.uint64) -> "Candidates":
        """Return the rows that come no later than one with this score and hash."""
        early = (self.scores < score) | (self.scores == score) & (self.hashes <= key_hash)
        return self.take(early.nonzero()[0])


_NONE = Candidates(np.empty(0, np.int64), np.empty(0, np.int32), np.empty(0, np.uint64))


def _joined(parts: Sequence[Candidates]) -> Candidates:
    return Candidates(*map(np.concatenate, zip(*parts, strict=True)))


def merge(parts: Sequence[Candidates], count: int) -> Candidates:
    """Return the best ``count`` rows of several lists, in order.

    The order does not depend on how the rows were divided among segments or threads.
    """
    joined = _joined(parts)
    return joined.take(np.lexsort((joined.hashes, joined.scores))[:count])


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

    def __init__(self, selection: Selection, need: int, limit: float) -> None:
        self._selection, self.need, self.limit = selection, need, limit
        self._last = limit, np.uint64(2**64 - 1)
        self._lock = threading.Lock()
        self.found = [_NONE]
        self._unsorted = 0
        self.is_full = False

    def offer(self, scores: Scores, locate: Callable[[Indices], Indices]) -> None:
        """Consider some rows. ``locate`` maps rising indices to addresses, grouped by segment."""
        # Take the lowest scores first. They usually fill the list, so the others need no test.
        done, want = -math.inf, self.need + self.need // 2
        while done < (upto := self.limit):
            band = scores <= upto
            if np.count_nonzero(band) > 2 * want:
                step = max(want // _SAMPLED, 1)
                guess = np.partition(scores[::step], want // step)[want // step].item()
                upto = max(min(guess, upto), done)
                band = scores <= upto
            if done >= 0:
                band &= scores > done
            if len(near := band.nonzero()[0]):
                self._consider(locate(near), scores.take(near))
            done, want = upto, 4 * want

    def _consider(self, addresses: Indices, scores: Scores) -> None:
        row_set = self._selection.view.grouped(addresses)
        rows = Candidates(addresses, scores, row_set.hashes())
        if self.is_full:
            rows = rows.up_to(*self._last)
            if not len(rows.addresses):
                return
            row_set = row_set.view.grouped(rows.addresses)
        if (passes := self._selection.accepted(row_set)) is not None:
            rows = rows.take(passes)
        with self._lock:
            self.found.append(rows)
            self._unsorted += len(rows.addresses)
            if self._unsorted >= (self.need // 4 if self.is_full else self.need):
                self._trim()

    def _trim(self) -> None:
        rows = _joined(self.found)
        score = np.partition(rows.scores, self.need - 1)[self.need - 1].item()
        rank = self.need - 1 - np.count_nonzero(rows.scores < score)
        self._last = score, np.partition(rows.hashes[rows.scores == score], rank)[rank]
        self.found, self._unsorted = [rows.up_to(*self._last)], 0
        self.limit, self.is_full = score, True
