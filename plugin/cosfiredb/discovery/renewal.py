"""Renew the stored anomaly scores a slice at a time, so that other work goes on in between."""

from contextlib import AbstractContextManager
from typing import Protocol

import numpy as np

from cosfiredb.discovery.elsewhere import AnomalyScorer, Spread
from cosfiredb.discovery.flags import stored_flags
from cosfiredb.discovery.reference import Reference
from cosfiredb.discovery.scores import REFERENCE_BLOB, SCORE_COLUMN
from cosfiredb.discovery.space import Floats
from cosfiredb.errors import StorageError
from cosfiredb.progress import Report, report_nothing
from cosfiredb.ranges import Indices
from cosfiredb.storage import MISSING, ReadSnapshot, Store, Transaction

ROWS_A_STEP = 1 << 14  # under two seconds, even on one busy core


class WritableDatabase(Protocol):
    """A `Database` that is open for writing."""

    def batch(self) -> AbstractContextManager[Transaction]: ...


class ScoreRenewal:
    """New scores for every source, from `Database.renew_scores`. They stay in memory until `store`.

    It goes up the row numbers. A source that is added or replaced meanwhile gets a higher number
    than any before it, and so is still to come.
    """

    def __init__(
        self, store: Store, view: ReadSnapshot, report: Report | None, spread: Spread
    ) -> None:
        self._store, self._report, self._spread = store, report or report_nothing, spread
        self._reference = Reference.draw(view)
        self._scorer = AnomalyScorer(self._reference.to_bytes(), self._reference.space)
        self._next_row, self._end_row = 0, view.manifest.next_row
        self._rows: list[Indices] = []
        self._scores: list[Floats] = []

    def step(self) -> bool:
        """Score the next sources, without the writer's lock. Say whether none is left."""
        view = self._store.view()
        # Each step also makes up for what has arrived, so that no writer can outrun the steps.
        arrived = max(view.manifest.next_row - self._end_row, 0)
        self._end_row = view.manifest.next_row
        self._score(view, min(self._next_row + ROWS_A_STEP + arrived, self._end_row))
        return self._next_row >= self._end_row

    def store(self, writer: WritableDatabase) -> None:
        """Score whatever is left, and store all the scores in one commit.

        Parameters
        ----------
        writer
            The same database, open for writing.

        Raises
        ------
        StorageError
            If ``writer`` is another database, as it is after the folder has been swapped.
        """
        with writer.batch() as batch:
            if batch.draft.store.environment is not self._store.environment:
                raise StorageError(
                    f"These scores are not those of {batch.draft.store.folder}. Renew its own."
                )
            view = batch.draft.view()
            self._score(view, view.manifest.next_row)
            if self._rows:
                rows, scores = np.concatenate(self._rows), np.concatenate(self._scores)
                batch.set_scores(SCORE_COLUMN, rows, scores)
                batch.put_blob(REFERENCE_BLOB, self._scorer.content)

    def _score(self, view: ReadSnapshot, end_row: int) -> None:
        reference = self._reference
        while self._next_row < end_row:
            stop = min(self._next_row + ROWS_A_STEP, end_row)
            addresses = view.addresses_of(np.arange(self._next_row, stop))
            if len(row_set := view.split(addresses[addresses != MISSING])):
                scores = self._spread(self._scorer, reference.space.points_of(row_set))
                self._scores.append(reference.with_flags(scores, stored_flags(row_set)))
                self._rows.append(row_set.numbers())
            self._next_row = stop
            self._report("Scoring", stop, view.manifest.next_row)
