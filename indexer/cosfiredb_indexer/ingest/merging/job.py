"""Merge databases."""

import re
from collections.abc import Iterable
from contextlib import ExitStack
from dataclasses import asdict

import cosfiredb
from cosfiredb.database import Database
from cosfiredb.discovery import labels
from cosfiredb.discovery.scores import REFERENCE_BLOB
from cosfiredb.errors import InputError, ModelError
from cosfiredb.progress import Report, report_nothing
from cosfiredb.ranges import slices
from cosfiredb.results.text import counted
from cosfiredb.storage import removals
from cosfiredb_indexer.arguments import PathLike, as_list, as_path
from cosfiredb_indexer.ingest.executors.workers import Workers
from cosfiredb_indexer.ingest.galaxies.regrouping import regroup
from cosfiredb_indexer.ingest.inputs.images import ImageOptions
from cosfiredb_indexer.ingest.merging.labels import merge_labels
from cosfiredb_indexer.ingest.merging.sources import SourceMerger
from cosfiredb_indexer.ingest.merging.summary import MergeSummary
from cosfiredb_indexer.ingest.plan import ledger
from cosfiredb_indexer.ingest.plan.fields import adopt_mosaics
from cosfiredb_indexer.ingest.plan.session import Policy, Session
from cosfiredb_indexer.ingest.plan.writer import Writer

_STATES_A_COMMIT = 1 << 16


def merge(
    db_path: PathLike,
    others: PathLike | Iterable[PathLike],
    *,
    wait_s: float = 10.0,
    report: Report | None = None,
) -> MergeSummary:
    """Add the sources of other databases to one, with their thumbnails, labels and ledgers.

    A source that both hold, in one survey, stays one source. It has the better cut, the row that
    was given later, and the values and labels of both users. Merging twice adds nothing.

    Parameters
    ----------
    db_path
        The database to add to. It is created if need be.
    others
        The databases to read. They are left as they are.
    wait_s
        How long to wait for another writer.
    report
        Called with (stage, done, total).

    Raises
    ------
    ModelError
        If the databases' codes cannot be compared. Nothing is then written.

    Examples
    --------
    >>> merge("all.db", ["survey.db"]).added
    24
    """
    paths = [as_path("others", other) for other in as_list(others)]
    if not paths:
        raise InputError("There is nothing to merge. Name at least one other database.")
    summary = MergeSummary()
    with ExitStack() as stack:
        writer = stack.enter_context(Writer(db_path, wait_s=wait_s))
        readers = [stack.enter_context(Writer(path)) for path in paths]
        opened = [
            reader.db or cosfiredb.open(path) for reader, path in zip(readers, paths, strict=True)
        ]
        for other in opened:
            _require_alike(writer.db or opened[0], other, is_target=writer.db is not None)
        if writer.db is None:
            first = opened[0]
            made_as = {"model": first.model} if first.fingerprint else asdict(first.layout)
            cosfiredb.create(db_path, exist_ok=True, wait_s=wait_s, **made_as).close()
        for reader, other in zip(readers, opened, strict=True):
            _merge_one(writer, reader, other, summary, report or report_nothing)
        _regroup(writer, report, summary)
        writer.renew_scores(report)
    return summary


def _regroup(writer: Writer, report: Report | None, summary: MergeSummary) -> None:
    """Join the galaxies that lay across the edge between two databases."""
    assert writer.db is not None
    policy = Policy(thumbnails=bool(writer.db.info()["thumbnails"]))
    with Workers(lambda: writer.model) as pool:
        for survey in writer.db.surveys:
            session = Session(
                writer,
                pool,
                survey=survey,
                policy=policy,
                image_options=ImageOptions(),
                report=report,
            )
            regroup(session)
            summary.notes += [*session.summary.notes, *session.summary.failed.values()]


def _require_alike(db: Database, other: Database, *, is_target: bool) -> None:
    if is_target and db.path == other.path:
        raise InputError(f"{db.path} cannot be merged into itself. Name another database.")
    if (db.fingerprint, db.layout) != (other.fingerprint, other.layout):
        ours, theirs = (
            f"model {own.fingerprint}" if own.fingerprint else f"its owner's {own.layout.bits} bits"
            for own in (db, other)
        )
        raise ModelError(
            f"{other.path} holds the codes of {theirs}, which cannot be compared with those of "
            f"{ours} in {db.path}. Encode both with one model, by 'cosfiredb migrate'."
        )


def _merge_one(
    writer: Writer, reader: Writer, other: Database, summary: MergeSummary, report: Report
) -> None:
    version, name = other.version, re.sub(r"\W+", "_", other.path.stem).strip("_")[:24] or "other"
    theirs = labels.labels_by_project(other.state(labels.PREFIX))
    for survey in other.surveys:
        ours = ledger.Ledger(writer, survey)
        adopt_mosaics(ours, ledger.Ledger(reader, survey))
        while ours.has_changes:
            with writer.transaction() as batch:
                ours.write(batch)
    _copy_states(writer, other, ledger.PREFIX)
    merger = SourceMerger(writer, reader, name, summary, report)
    ids = merger.run({label[:2] for own in theirs.values() for label in own})
    merge_labels(writer, reader, theirs, ids, name, summary)
    _copy_states(writer, other, "")
    lacking = set(other.blob_names()) - {REFERENCE_BLOB, *(writer.db or other).blob_names()}
    for blob in (own for own in lacking if not own.startswith(removals.PREFIX)):
        with writer.transaction() as batch:
            batch.put_blob(blob, other.blob(blob))
    for column, count in (+merger.overlay.clashes).items():
        summary.notes.append(
            f"{other.path} differs in {counted(count, 'value')} of {column!r}. Those of "
            f"{writer.path} were kept, and the others are in '{column}_{name}'."
        )
    if other.version != version:
        summary.notes.append(f"{other.path} changed meanwhile. Merge it again to get the rest.")


def _copy_states(writer: Writer, other: Database, prefix: str) -> None:
    """Copy the states that the database lacks, but for labels and removals."""
    theirs = other.state(prefix)
    names = [name for name in theirs if not name.startswith((labels.PREFIX, removals.PREFIX))]
    for part in slices(len(names), _STATES_A_COMMIT):
        with writer.transaction() as batch:
            for name in set(names[part]) - batch.get_states(names[part]).keys():
                value = theirs[name]
                if name.startswith(ledger.PREFIX) and isinstance(value, dict):
                    value.pop("turn", None)  # Each database's daemon numbers its own files.
                batch.put_state(name, value)
