"""Commit planned sources and their cuts, a few seconds' worth at a time, and keep the tally."""

import time
from collections.abc import Sequence
from contextlib import nullcontext

import pyarrow as pa

from cosfiredb.discovery.elsewhere import KnownScores, score_here
from cosfiredb.discovery.space import Floats, Points
from cosfiredb.results.text import counted
from cosfiredb.storage import OBJECT_COLUMNS, Transaction
from cosfiredb_indexer.ingest.columns import FIT, IMAGE, INDEX
from cosfiredb_indexer.ingest.encode.batch import BatchResult
from cosfiredb_indexer.ingest.encode.cutting import rank_of
from cosfiredb_indexer.ingest.encode.scoring import stored_scorer
from cosfiredb_indexer.ingest.inputs.sources import Input, Sources
from cosfiredb_indexer.ingest.inputs.spool import ROW_NUMBER
from cosfiredb_indexer.ingest.plan.changes import measured_columns, write_changes
from cosfiredb_indexer.ingest.plan.leavers import Roll
from cosfiredb_indexer.ingest.plan.overlay import Overlay
from cosfiredb_indexer.ingest.plan.session import Session
from cosfiredb_indexer.ingest.plan.steps import Planner, Step
from cosfiredb_indexer.ingest.plan.values import changes_for
from cosfiredb_indexer.ingest.summary import Summary

COMMIT_ROWS = 8192
COMMIT_SECONDS = 3.0

_NO_CUTS = pa.schema(dict.fromkeys((INDEX, FIT, IMAGE), pa.int64())).empty_table()


class Recorder:
    """The sources of one input on their way into the database.

    Their steps are worked out again under the lock: batches in flight cannot see one another, and
    another writer may have had a turn since they were planned.

    Attributes
    ----------
    scorer
        What the workers should score cuts with.
    qualified
        The numbers of the sources that are stored under another id than their row's.
    """

    def __init__(
        self, session: Session, given: Input, planner: Planner, roll: Roll, summary: Summary
    ) -> None:
        self._session, self._input, self._planner = session, given, planner
        self._roll, self._summary = roll, summary
        self._images = {image.digest: image for image in given.images}
        self._overlay = Overlay(lambda: measured_columns(session.writer.model))
        self._waiting: list[Sources] = []
        self._cuts: list[pa.Table] = []
        self._rejected: dict[int, str] = {}
        self.scorer = stored_scorer(session.writer.db)
        self._scored: list[tuple[Points, Floats]] = []
        self._count, self._committed_at = 0, time.monotonic()
        self._strangers = self._damaged = 0
        self.qualified: list[int] = []

    def add(self, sources: Sources, result: BatchResult) -> None:
        """Take some sources, with whatever cuts were made of them."""
        self._cuts += result.cuts_from(self._count)
        self._rejected |= {self._count + at: reason for at, reason in result.rejected.items()}
        self._scored += result.scored
        self._waiting.append(sources)
        self._count += len(sources.numbers)
        if self._count >= COMMIT_ROWS or time.monotonic() - self._committed_at > COMMIT_SECONDS:
            self.flush()

    def flush(self) -> None:
        if self._waiting:
            sources, writer = Sources.joined(self._waiting), self._session.writer
            cuts = pa.concat_tables(self._cuts or [_NO_CUTS])
            writes = not self._session.policy.dry_run and (len(cuts) or writer.db is not None)
            known = KnownScores(self.scorer, self._scored) if self.scorer else score_here
            with writer.transaction(known) if writes else nullcontext() as batch:
                steps, sources = self._settled(sources, cuts)
                if batch is not None and any(step.writes for step in steps):
                    self._write(batch, sources, steps, cuts)
            self.count(sources, steps, self._rejected)
        self._waiting, self._cuts, self._scored, self._rejected = [], [], [], {}
        self._count, self._committed_at = 0, time.monotonic()

    def _settled(self, sources: Sources, cuts: pa.Table) -> tuple[list[Step], Sources]:
        steps, sources = self._planner.steps(sources)
        found = zip(*(cuts[name].to_pylist() for name in (INDEX, FIT, IMAGE)), strict=True)
        ranks = {at: rank_of(fit, self._images[image]) for at, fit, image in found}
        follows = self._input.rows_follow_pixels
        settled = [
            step.given_cut(ranks.get(at), row_follows=follows) for at, step in enumerate(steps)
        ]
        return settled, sources

    def _write(
        self, batch: Transaction, sources: Sources, steps: Sequence[Step], cuts: pa.Table
    ) -> None:
        session, arriving = self._session, self._planner.arriving(sources)
        measured = cuts.column_names if len(cuts) else [*measured_columns(session.writer.model)]
        measured.extend(OBJECT_COLUMNS if session.writer.model.encoder.grouper else ())
        kinds = list(changes_for(self._input, sources, arriving, steps, cuts, measured))
        written = write_changes(batch, session.survey, [own for _, own in kinds], self._overlay)
        session.ledger.write(batch)
        for (indices, _), (ids, _) in zip(kinds, written, strict=True):
            self._roll.add(ids)
            is_new_id = [steps[at].takes_id for at in indices]
            is_qualified = is_new_id & (arriving.sightings.ids[indices] != ids)
            self.qualified += sources.numbers[indices[is_qualified]].tolist()

    def count(self, sources: Sources, steps: Sequence[Step], rejected: dict[int, str]) -> None:
        """Tally sources whose steps are done. ``rejected`` has the encoder's reasons, by index."""
        summary, ids = self._summary, sources.rows["id"].to_pylist()
        for at, step in enumerate(steps):
            if step.record and step.is_stored:
                summary.replaced += step.is_update
                summary.present += not step.is_update
                summary.renamed += step.takes_id
                self._strangers += step.is_stranger
                self._damaged += step.is_outdated and not step.takes_cut
                if step.record.id != ids[at] and not (step.is_stranger or step.takes_id):
                    self.qualified.append(int(sources.numbers[at]))
            elif step.takes_cut:
                summary.ingested += 1
            elif step.record and step.is_barred:
                summary.barred += 1
            elif step.is_barred:
                self._reject(sources, at, "it has no line end, and may have been cut short")
            elif at in rejected:
                self._reject(sources, at, rejected[at])
            else:
                summary.outside += 1

    def _reject(self, sources: Sources, at: int, reason: str) -> None:
        (row,) = sources.rows[at : at + 1].to_pylist()
        file = self._input.edition.path or self._input.images[sources.numbers[at]].path
        self._summary.reject(file, row.get(ROW_NUMBER), row["id"], reason)

    def finish(self) -> None:
        """Commit the rest, and say where the input and the database disagreed."""
        self.flush()
        note, name = self._summary.note, self._input.edition.path or "The cutouts"
        if self._strangers:
            note(
                f"{name}: {counted(self._strangers, 'source')} matched stored ones that have other "
                "ids, and those were kept. If this is a new release, --sync lets it take over "
                "their labels and columns. To keep both, give it its own --survey."
            )
        if self._damaged:
            note(
                f"{counted(self._damaged, 'source')} kept the pixels of an earlier image, as its "
                "new version has more blanks there. Pass --replace to take it all the same."
            )
        for column, count in (+self._overlay.clashes).items():
            note(
                f"{name} differs from {counted(count, 'value')} that you set in {column!r}. "
                "Yours were kept. Set one to null to let a later catalogue fill it."
            )
