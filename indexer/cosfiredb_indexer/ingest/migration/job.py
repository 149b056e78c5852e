"""Migrate a database."""

import stat
from typing import Any

import cosfiredb
from cosfiredb.database import Database, resolved
from cosfiredb.discovery import labels
from cosfiredb.discovery.scores import REFERENCE_BLOB
from cosfiredb.errors import InputError, StorageError
from cosfiredb.originals.finding import Folders, Originals
from cosfiredb.progress import Report
from cosfiredb.ranges import slices
from cosfiredb_indexer.arguments import PathLike
from cosfiredb_indexer.ingest.executors.workers import Workers
from cosfiredb_indexer.ingest.galaxies.regrouping import regroup
from cosfiredb_indexer.ingest.inputs.images import ImageOptions
from cosfiredb_indexer.ingest.migration.sources import SurveyMigration
from cosfiredb_indexer.ingest.migration.summary import MigrationSummary
from cosfiredb_indexer.ingest.migration.values import Carrier
from cosfiredb_indexer.ingest.plan import patches
from cosfiredb_indexer.ingest.plan.records import Survey
from cosfiredb_indexer.ingest.plan.session import Policy, Session
from cosfiredb_indexer.ingest.plan.writer import ModelSource, Writer

# What a database was migrated from, and how far that has come.
_STATE = "migration"
_BEGUN, _COPIED, _DONE = range(3)
_STATES_A_COMMIT = 1 << 16


def migrate(
    db_path: PathLike,
    new_path: PathLike,
    *,
    model: ModelSource = None,
    images: Folders = None,
    group: bool = True,
    workers: int | None = None,
    scheduler: str | None = None,
    wait_s: float = 10.0,
    report: Report | None = None,
) -> MigrationSummary:
    """Encode a database's sources again, from their images, into a new database.

    Ids, labels, columns, removals, stored states and the ledger come along. Running this again
    resumes it, and fetches the sources whose images were missing.

    Parameters
    ----------
    db_path, new_path
        The database to read, which is left as it is, and the folder of the one to make.
    model
        By default the one that ships or, to resume, the new database's.
    images
        One folder or several, in which to look for images that have moved.
    group
        Whether the model groups the rows that were cut from mosaics, unless their columns show an
        associated catalogue. Joins, splits and a team's groups are kept either way.
    workers, scheduler, wait_s, report
        As for `ingest`.

    Returns
    -------
    MigrationSummary
        A source without pixels is in its `missing`. The new database keeps its labels and values.

    Raises
    ------
    CosfireError
        If a database or the model cannot be used, or ``new_path`` holds another database.

    Examples
    --------
    >>> migrate("survey.db", "again.db", workers=1).migrated
    24
    """
    if workers is not None and workers < 1:
        raise InputError(f"There must be at least one worker, not {workers}.")
    summary = MigrationSummary()
    with Writer(db_path) as reader:
        old = reader.db or cosfiredb.open(db_path)
        _ = old.model  # A database of its owner's codes has no images to go back to.
        if resolved(new_path).is_relative_to(old.path):
            raise InputError(f"{new_path} is the database, or inside it. Name a new folder.")
        originals, version, about = Originals(old, images), old.version, old.info()
        policy = Policy(thumbnails=bool(about["thumbnails"]), group=group)
        with (
            Writer(new_path, model, wait_s=wait_s) as writer,
            Workers(lambda: writer.model, count=workers, scheduler=scheduler) as pool,
        ):
            state = _begin(writer, old, group)
            if state["stage"] == _BEGUN:
                _copy_all_but_labels(writer, old)
                with writer.transaction() as batch:
                    batch.put_state(_STATE, state | {"stage": _COPIED})
            options: dict[str, Any] = {
                "policy": policy,
                "image_options": ImageOptions(),
                "report": report,
            }
            sessions = [Session(writer, pool, survey=name, **options) for name in old.surveys]
            for session in sessions:
                theirs = Survey(reader, session.survey.name)
                carrier = Carrier(old, theirs.name, writer.model, group=group)
                moving = SurveyMigration(session, theirs, version, carrier, originals, summary)
                moving.run(only_waiting=state["stage"] == _DONE)
                summary.notes += _notes(carrier)
            if state["stage"] != _DONE:
                # Labels come last, when every id has its source, so that none moves to a neighbour.
                with writer.transaction() as batch:
                    for name, label in old.state(labels.PREFIX).items():
                        batch.put_state(name, batch.get_state(name, label))
                    batch.put_state(_STATE, state | {"stage": _DONE})
            for session in sessions:
                regroup(session)
                summary.notes += session.summary.notes
                summary.failed |= session.summary.failed
            _finish(writer, about["index"], report)
    summary.notes = list(dict.fromkeys(summary.notes))
    return summary


def _begin(writer: Writer, old: Database, group: bool) -> dict[str, Any]:
    """Create the new database, or check that it is this migration's, and return its state."""
    wanted = {"from": str(old.path), "model": old.fingerprint, "group": group}
    state: dict[str, Any] | None = writer.db.get_state(_STATE) if writer.db else None
    if state is None and not (writer.db and (writer.db.version or writer.db.state())):
        state = wanted | {"version": old.version, "stage": _BEGUN}
        with writer.transaction() as batch:
            batch.put_state(_STATE, state)
        assert writer.db is not None
        # Those who may not read the old database may not read the new one.
        mode = stat.S_IMODE(writer.db.path.stat().st_mode)
        writer.db.path.chmod(mode & (old.path.stat().st_mode | ~0o077))
    if state is None or (state["from"], state["model"]) != (wanted["from"], wanted["model"]):
        raise StorageError(f"{writer.path} already holds another database. Name a new folder.")
    if state["group"] != group:
        raise InputError(
            f"{writer.path} was begun {'without' if state['group'] else 'with'} --no-group. "
            "Go on in the same way, or name a new folder."
        )
    if state["version"] != old.version and state["stage"] != _DONE:
        raise StorageError(
            f"{old.path} has changed since {writer.path} was begun. Name a new folder."
        )
    return state


def _copy_all_but_labels(writer: Writer, old: Database) -> None:
    """Copy the ledger, the removals and the user's own states and blobs."""
    left = (labels.PREFIX, *map(patches.prefix, old.surveys))
    states = [
        own for own in old.state().items() if own[0] != _STATE and not own[0].startswith(left)
    ]
    for part in slices(len(states), _STATES_A_COMMIT):
        with writer.transaction() as batch:
            for name, value in states[part]:
                batch.put_state(name, value)
    for name in set(old.blob_names()) - {REFERENCE_BLOB}:
        with writer.transaction() as batch:
            batch.put_blob(name, old.blob(name))


def _notes(carrier: Carrier) -> list[str]:
    notes = [
        f"The column {name!r} is now {new!r}, because the new model has one of that name."
        for name, new in carrier.renamed.items()
    ]
    if carrier.loses_groups:
        notes.append("The new model takes each row for a galaxy, so no group was kept.")
    return notes


def _finish(writer: Writer, index: str, report: Report | None) -> None:
    writer.renew_scores(report)
    if index == "ivf" and writer.db and len(writer.db) and writer.db.info()["index"] != index:
        with writer.locked() as db:
            db.reindex("ivf")
