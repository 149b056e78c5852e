"""The stored sources that their input no longer holds. Only a sync removes them."""

from collections import Counter
from collections.abc import Iterable, Iterator
from typing import NamedTuple

import numpy as np

from cosfiredb.ranges import Indices
from cosfiredb.sky.crossmatch import given_name
from cosfiredb_indexer.ingest.inputs.sources import Input
from cosfiredb_indexer.ingest.plan.records import Record, Survey, as_records
from cosfiredb_indexer.ingest.plan.steps import Step


class Leaving(NamedTuple):
    """The sources that an input does not hold, of those in its scope.

    Attributes
    ----------
    removed
        Those that no other catalogue lists.
    unlisted
        Those that it listed before, and that another catalogue still lists.
    supersedes
        The lineages of the earlier releases that it takes over.
    others
        How many belong to other catalogues alone, and stay.
    """

    removed: list[Record]
    unlisted: list[Record]
    supersedes: set[int]
    others: int


class Roll:
    """The stored sources that an input has shown itself to hold."""

    def __init__(self, survey: Survey, given: Input, *, sync: bool) -> None:
        self.is_kept = sync or bool(given.edition.void)
        self._survey, self._input, self._edition = survey, given, given.edition
        self._hashes: list[Indices] = [np.empty(0, np.int64)]
        self._taken_over: Counter[int] = Counter()

    @property
    def has_taken_over(self) -> bool:
        """Whether the input has taken any source from an earlier catalogue."""
        return bool(self._taken_over)

    def add(self, ids: Iterable[str]) -> None:
        if self.is_kept:
            self._hashes.append(np.fromiter(map(hash, ids), np.int64))

    def add_steps(self, steps: Iterable[Step]) -> None:
        if not self.is_kept:
            return
        records = [(step.record, step.takes_id) for step in steps if step.record and step.is_stored]
        self.add(record.id for record, _ in records)
        for record, takes_id in records:
            is_earlier = (record.given or 0) <= self._edition.given
            if is_earlier and (takes_id or self._edition.is_new):
                self._taken_over.update(record.lineages - {self._edition.lineage, 0})

    def absent(self) -> Iterator[Record]:
        """Yield the ingested sources in the input's scope that are not on the roll."""
        present = np.sort(np.concatenate(self._hashes))
        for table in self._survey.ingested(self._input.scope):
            hashes = np.fromiter(map(hash, table["id"].to_pylist()), np.int64)
            is_absent = present.searchsorted(hashes) == present.searchsorted(hashes, "right")
            for record in as_records(table.filter(is_absent)):
                if given_name(record.id) not in self._input.held_back:
                    yield record

    def void(self) -> list[Record]:
        """Return the sources that came only of a row that was cut short."""
        return [record for record in self.absent() if record.content in self._edition.void]

    def leaving(self) -> Leaving:
        """Say what a sync does. A new release takes over an earlier one if it holds most of it."""
        # A catalogue that has lain in an inbox says nothing of rows that were given after it.
        absent = [own for own in self.absent() if (own.given or 0) <= self._edition.given]
        lineage = self._edition.lineage
        missing = Counter(own for record in absent for own in record.lineages)
        supersedes = {own for own, count in self._taken_over.items() if count > missing[own]}
        ours = {lineage, *supersedes, *self._edition.supersedes}
        removed = [record for record in absent if record.lineages <= ours]
        shared = [own for own in absent if own.lineages & ours and own.lineages - ours]
        others = len(absent) - len(removed) - len(shared)
        return Leaving(removed, shared, ours - {lineage}, others)
