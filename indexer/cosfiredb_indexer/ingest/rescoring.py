"""Renew the anomaly scores a slice at a time, so that the daemon can take files in between."""

import numpy as np

from cosfiredb.discovery.flags import stored_flags
from cosfiredb.discovery.reference import Reference
from cosfiredb.discovery.scores import REFERENCE_BLOB, SCORE_COLUMN
from cosfiredb.discovery.space import Floats
from cosfiredb.ranges import Indices
from cosfiredb.storage.batch import Batch
from cosfiredb.storage.view import MISSING

ROWS_A_STEP = 1 << 14  # under two seconds, even on one busy core


class Rescoring:
    """New scores for every source, which stay in memory until the last of them is known.

    It goes up the row numbers. A source that is added or replaced meanwhile gets a higher number
    than any before it, and so is still to come.
    """

    def __init__(self, batch: Batch) -> None:
        self._reference = Reference.draw(batch.draft.view())
        self._next_row = 0
        self._rows: list[Indices] = []
        self._scores: list[Floats] = []

    def step(self, batch: Batch) -> bool:
        """Score the next rows. If they are the last, write all the scores and return true."""
        view, reference = batch.draft.view(), self._reference
        stop = min(self._next_row + ROWS_A_STEP, view.manifest.next_row)
        places = view.places_of(np.arange(self._next_row, stop))
        if len(picked := view.split(places[places != MISSING])):
            points = reference.space.points_of(picked)
            self._scores.append(reference.scores(points, stored_flags(picked)))
            self._rows.append(picked.numbers())
        self._next_row = stop
        if stop < view.manifest.next_row:
            return False
        batch.set_scores(SCORE_COLUMN, np.concatenate(self._rows), np.concatenate(self._scores))
        batch.put_blob(REFERENCE_BLOB, reference.to_bytes())
        return True
