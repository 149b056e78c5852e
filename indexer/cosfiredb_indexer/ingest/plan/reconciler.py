"""Bring a survey into agreement with one input: add, update, keep and, in a sync, remove."""

from collections.abc import Iterable, Iterator
from dataclasses import replace
from functools import partial

import numpy as np

from cosfiredb.ranges import Indices, slices
from cosfiredb.results.text import counted
from cosfiredb.sky.crossmatch import Sightings
from cosfiredb_indexer.ingest.encode.batch import BatchResult, encode_batch, rehearse_batch
from cosfiredb_indexer.ingest.encode.cutting import Task
from cosfiredb_indexer.ingest.inputs.files import Failure
from cosfiredb_indexer.ingest.inputs.sources import NO_IMAGE, Input, Sources
from cosfiredb_indexer.ingest.plan import patches
from cosfiredb_indexer.ingest.plan.changes import write_changes
from cosfiredb_indexer.ingest.plan.leavers import Leaving, Roll
from cosfiredb_indexer.ingest.plan.overlay import Overlay
from cosfiredb_indexer.ingest.plan.recorder import COMMIT_ROWS, Recorder
from cosfiredb_indexer.ingest.plan.records import Record
from cosfiredb_indexer.ingest.plan.session import Session
from cosfiredb_indexer.ingest.plan.steps import Planner
from cosfiredb_indexer.ingest.plan.values import unlisting
from cosfiredb_indexer.ingest.stopping import StoppedError
from cosfiredb_indexer.ingest.summary import Summary

BATCH_ROWS = 256

_Batch = tuple[Sources, Task]


def reconcile(session: Session, given: Input) -> None:
    """Plan an input's sources and, unless it is a dry run, carry the plan out.

    Each commit leaves every source whole, as it was or as it will be. So this can be stopped at any
    point, and a second run does what is left.
    """
    _Reconciliation(session, given).run()


class _Reconciliation:
    def __init__(self, session: Session, given: Input) -> None:
        self._session, self._input, self._summary = session, given, session.summary
        self._planner = Planner(session, given)
        self._roll = Roll(session.survey, given, sync=session.policy.sync)
        self._recorder = Recorder(session, given, self._planner, self._roll, self._summary)
        self._done = 0

    def run(self) -> None:
        policy, summary = self._session.policy, self._summary
        renamed = summary.renamed
        try:
            self._cut(self._planned())
        except StoppedError:
            self._recorder.flush()
            raise
        self._recorder.finish()
        void = self._roll.void() if self._input.edition.void else []
        self._remove(void, remember=False)
        if policy.sync:
            self._sync()
        if not policy.dry_run and (policy.sync or void or summary.renamed > renamed):
            self._drop_qualifiers()

    def _advance(self, count: int) -> None:
        self._done += count
        self._session.report("Encoding sources", self._done, len(self._input))

    def _planned(self) -> Iterator[_Batch]:
        """Yield the sources that need a cut, and deal with the others."""
        for block in self._input.blocks():
            steps, to_cut = self._planner.steps(block)
            had_taken_over = self._roll.has_taken_over
            self._roll.add_steps(steps)
            if self._roll.has_taken_over and not had_taken_over:
                self._decide_takeover()
            has_cut = np.array([step.to_reach is not None for step in steps])
            writes = np.array([step.writes for step in steps])
            kept = np.flatnonzero(~has_cut & ~writes)
            self._recorder.count(block.take(kept), [steps[at] for at in kept], {})
            self._advance(int((~has_cut).sum()))
            for indices in _pieces(np.flatnonzero(~has_cut & writes), COMMIT_ROWS):
                self._recorder.add(block.take(indices), BatchResult())
            for indices in _pieces(np.flatnonzero(has_cut), BATCH_ROWS):
                ranks = [rank for at in indices if (rank := steps[at].to_reach)]
                yield block.take(indices), Task.of(self._input, to_cut.take(indices), ranks)

    def _decide_takeover(self) -> None:
        """Enter the releases that a sync takes over, before it changes any of their sources.

        A source that has been taken over no longer shows it, so a second run could not tell.
        """
        policy, given = self._session.policy, self._input
        is_whole = not given.is_partial and given.unfinished_row is None
        if policy.sync and is_whole and not policy.dry_run:
            roll = Roll(self._session.survey, given, sync=True)
            for block in given.blocks():
                roll.add_steps(self._planner.steps(block)[0])
            self._note_superseded(roll.leaving())

    def _note_superseded(self, leaving: Leaving) -> None:
        ledger, path = self._session.ledger, self._input.edition.path
        if path and (entry := ledger.catalogue(path)):
            ledger.put({path: replace(entry, supersedes=[*leaving.supersedes])})
            self._session.commit_ledger()

    def _cut(self, batches: Iterable[_Batch]) -> None:
        session = self._session
        function = partial(
            encode_batch, thumbnails=session.policy.thumbnails, scorer=self._recorder.scorer
        )
        tasks = (
            (batch, batch[1]) for batch in map(self._readable, batches) if len(batch[1].choices)
        )
        run = session.workers.map(rehearse_batch if session.policy.dry_run else function, tasks)
        for (sources, task), result in run:
            count = len(task.choices)
            if result is None and count > 1:  # Find the file that kills its worker.
                self._cut(_part(sources, task, np.array([at])) for at in range(count))
            elif result is None or result.failed:
                path = task.images[int(task.choices[task.choices != NO_IMAGE][0])].path
                failed = result.failed if result else {path: Failure.fatal(path)}
                for name, failure in failed.items():
                    session.fail(name, failure)
                self._cut([(sources, task)])
            else:
                self._recorder.add(sources, result)
                self._advance(count)

    def _readable(self, batch: _Batch) -> _Batch:
        """Take the unreadable images out of a batch, and the sources that have no other."""
        sources, task = batch
        failed = [at for at, image in task.images.items() if image.path in self._session.failures]
        if not failed:
            return batch
        is_failed = np.isin(task.choices, failed)
        choices = np.where(is_failed, NO_IMAGE, task.choices)
        is_unread = is_failed.any(axis=1) & (choices == NO_IMAGE).all(axis=1)
        self._summary.unread += int(is_unread.sum())
        self._advance(int(is_unread.sum()))
        return _part(sources, task._replace(choices=choices), np.flatnonzero(~is_unread))

    def _sync(self) -> None:
        name, leaving = self._input.edition.path or "The cutouts", self._roll.leaving()
        if self._input.is_partial:
            self._summary.note(f"{name} is only part of a table, so --sync removed nothing.")
            return
        if leaving.removed and self._input.unfinished_row is not None:
            self._summary.note(
                f"{name} has no final line end, and may have been cut short, so --sync removed "
                "nothing. If it is whole, add a line end."
            )
            return
        if leaving.others:
            self._summary.note(
                f"{name} does not list {counted(leaving.others, 'source')} of these images that "
                "other catalogues do, and those stay. 'cosfiredb remove' takes them away."
            )
        self._unlist(leaving)
        self._remove(leaving.removed, remember=True)

    def _unlist(self, leaving: Leaving) -> None:
        session, edition = self._session, self._input.edition
        if session.policy.dry_run:
            return
        self._note_superseded(leaving)
        for part in slices(len(leaving.unlisted), COMMIT_ROWS):
            with session.writer.transaction() as batch:
                if records := session.survey.unchanged(leaving.unlisted[part]):
                    change = unlisting(records, {edition.lineage, *leaving.supersedes})
                    write_changes(batch, session.survey, [change], Overlay(frozenset))

    def _remove(self, records: list[Record], *, remember: bool) -> None:
        survey = self._session.survey
        if self._session.policy.dry_run:
            self._summary.removed += len(records)
            return
        for part in slices(len(records), COMMIT_ROWS):
            with self._session.writer.transaction() as batch:
                ids = [record.id for record in survey.unchanged(records[part])]
                grouped = [record for record in records[part] if record.grouping]
                places = [(own.id, own.ra, own.dec) for own in grouped]
                if places:
                    patches.mark(batch, survey.name, Sightings.of(*zip(*places, strict=True)))
                self._summary.removed += batch.withdraw(ids, survey=survey.name, remember=remember)

    def _drop_qualifiers(self) -> None:
        """Give sources the ids of their rows, where the sources that had those have let them go."""
        self._planner.drops_qualifiers = True
        recorder = Recorder(self._session, self._input, self._planner, self._roll, Summary())
        for numbers in _pieces(np.unique(self._recorder.qualified), COMMIT_ROWS):
            sources = self._input.read(numbers)
            ids = sources.rows["id"].to_pylist()
            taken = self._session.survey.holds(ids)
            if len(free := np.flatnonzero([name not in taken for name in ids])):
                recorder.add(sources.take(free), BatchResult())
        recorder.flush()


def _pieces(indices: Indices, size: int) -> list[Indices]:
    return [indices[part] for part in slices(len(indices), size)]


def _part(sources: Sources, task: Task, which: Indices) -> _Batch:
    return sources.take(which), task.take(which)
