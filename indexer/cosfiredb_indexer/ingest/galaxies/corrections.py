"""A user's own word on which rows make one galaxy. It outlasts every later ingest."""

import uuid
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa

import cosfiredb
from cosfiredb.errors import InputError, ModelError
from cosfiredb.sky import separation_deg
from cosfiredb.sky.crossmatch import Sightings
from cosfiredb_indexer.arguments import PathLike
from cosfiredb_indexer.ingest.columns import JOINED
from cosfiredb_indexer.ingest.executors.workers import Workers
from cosfiredb_indexer.ingest.galaxies.regrouping import regroup
from cosfiredb_indexer.ingest.inputs.images import ImageOptions
from cosfiredb_indexer.ingest.plan import patches
from cosfiredb_indexer.ingest.plan.changes import Change, write_changes
from cosfiredb_indexer.ingest.plan.overlay import Overlay
from cosfiredb_indexer.ingest.plan.records import Record
from cosfiredb_indexer.ingest.plan.session import Policy, Session
from cosfiredb_indexer.ingest.plan.writer import Writer

WIDEST_GALAXY_DEG = 3.0

# Given the ids that were named and all rows of their galaxies, this says what to group each by.
_Rule = Callable[[set[str], Sequence[Record]], list[object]]


class Correction(NamedTuple):
    """The ids of each galaxy's rows, by its ``object_id``, and what else the user should know."""

    galaxies: dict[str, list[str]]
    notes: list[str]


def join(
    db_path: PathLike, ids: Any, *, survey: str | None = None, wait_s: float = 10
) -> Correction:
    """Make one galaxy of the galaxies of some rows, and encode it from its mosaic.

    Parameters
    ----------
    ids, survey
        The rows, which must be of one survey and within 3 degrees of each other.
    wait_s
        How long to wait for another writer.

    Raises
    ------
    ModelError
        If the database's model does not group.
    """
    return _correct(db_path, ids, survey, wait_s, lambda _, rows: [0] * len(rows))


def split(
    db_path: PathLike,
    ids: Any,
    *,
    apart: bool = False,
    survey: str | None = None,
    wait_s: float = 10,
) -> Correction:
    """Take rows out of their galaxy, as a galaxy of their own. The arguments are those of `join`.

    With ``apart``, or if all its rows are named, every row of the galaxy stands alone.
    """

    def rule(named: set[str], rows: Sequence[Record]) -> list[object]:
        left = {row.galaxy for row in rows if row.id not in named}
        return [
            (row.galaxy, row.id in named) if row.galaxy in left and not apart else row.id
            for row in rows
        ]

    return _correct(db_path, ids, survey, wait_s, rule)


def reset_groups(
    db_path: PathLike, ids: Any, *, survey: str | None = None, wait_s: float = 10
) -> Correction:
    """Undo `join` and `split` for the galaxies of some rows. The arguments are those of `join`."""
    return _correct(db_path, ids, survey, wait_s, lambda _, rows: [None] * len(rows))


def _correct(
    db_path: PathLike, ids: Any, survey: str | None, wait_s: float, rule: _Rule
) -> Correction:
    with cosfiredb.open(db_path) as db:
        if db.model.encoder.grouper is None:
            raise ModelError(
                f"{db.path} has a model that takes each row for a galaxy. "
                "Make a database that groups with 'cosfiredb migrate'."
            )
        named = db.get(ids, survey=survey, columns=["id", "survey"])
        policy = Policy(thumbnails=bool(db.info()["thumbnails"]))
    if len(surveys := set(named["survey"])) != 1:
        raise InputError("A galaxy's rows are of one survey. Name at least one row, all in one.")
    with Writer(db_path, wait_s=wait_s) as writer, Workers(lambda: writer.model, count=1) as pool:
        session = Session(
            writer, pool, survey=surveys.pop(), policy=policy, image_options=ImageOptions()
        )
        with writer.transaction() as batch:
            rows = session.survey.with_fellows(list(dict.fromkeys(named["id"])))
            places = _places(rows)
            tokens = {None: None} | {
                key: uuid.uuid4().hex for key in rule(set(named["id"]), rows) if key is not None
            }
            cells = [tokens[key] for key in rule(set(named["id"]), rows)]
            change = Change(
                pa.table({JOINED: pa.array(cells, pa.string())}), rows, [None] * len(rows)
            )
            write_changes(batch, session.survey, [change], Overlay(frozenset))
            patches.mark(batch, session.survey.name, places, as_one=True)
        regroup(session)
        galaxies: dict[str, list[str]] = {}
        for row in session.survey.with_fellows([row.id for row in rows]):
            galaxies.setdefault(row.object_id or row.id, []).append(row.id)
    return Correction(galaxies, [*session.summary.notes, *session.summary.failed.values()])


def _places(rows: Sequence[Record]) -> Sightings:
    places = Sightings.of(*zip(*(row[:3] for row in rows), strict=True))
    apart = separation_deg(places.ra_deg[0], places.dec_deg[0], places.ra_deg, places.dec_deg)
    if not (apart <= WIDEST_GALAXY_DEG).all():
        far = rows[int(np.nan_to_num(apart, nan=np.inf).argmax())]
        raise InputError(
            f"{far.id!r} has no position, or is over {WIDEST_GALAXY_DEG:g} degrees from "
            f"{rows[0].id!r}. Name the rows of one galaxy."
        )
    return places
