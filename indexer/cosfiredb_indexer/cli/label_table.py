"""A person's table of scores, matched to a database's sources."""

from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa

from cosfiredb.database import Database
from cosfiredb.discovery.labels import checked_score
from cosfiredb.errors import InputError, NotFoundError
from cosfiredb.results.text import counted
from cosfiredb.sky import separation_deg
from cosfiredb_indexer.catalogues import open_catalogue, read_table
from cosfiredb_indexer.catalogues.names import IDS, name_key
from cosfiredb_indexer.cli.output import say

# A ranking's own `score` is not a person's, so its `given` comes first.
_SCORE_NAMES = ("given", "score", "interest", "rating", "humanlabel", "label")
# Catalogues often number their rows alike, so an equal id this far away is another object.
_SAME_ID_WITHIN_DEG = 600 / 3600

Position = tuple[float, float]


def _column(table: pa.Table, keys: tuple[str, ...]) -> list[Any] | None:
    names = {name_key(name): name for name in reversed(table.column_names)}
    name = next((names[key] for key in keys if key in names), None)
    if name is None:
        return None
    cells = table[name].to_pylist()
    return [cell.strip() or None if isinstance(cell, str) else cell for cell in cells]


def _positions(path: Path, count: int) -> list[Position | None]:
    """Return each row's position, in any notation that a catalogue may use."""
    found: list[Position | None] = [None] * count
    try:
        catalogue = open_catalogue(path)
    except InputError:
        return found
    with catalogue:
        rows = catalogue.read().rows.select(["_row", "ra", "dec"]).drop_null()
    for row in rows.to_pylist():
        found[row["_row"] - 1] = (row["ra"], row["dec"])
    return found


def _by_id(db: Database, id_: str, survey: str | None, at: Position | None) -> Any:
    found = db.lookup([id_], survey=survey, columns=["survey", "ra", "dec"]).to_pylist()
    if not found or at is None or None in (found[0]["ra"], found[0]["dec"]):
        return found[0] if found else None
    apart = separation_deg(np.array(at[0]), np.array(at[1]), found[0]["ra"], found[0]["dec"])
    return found[0] if apart <= _SAME_ID_WITHIN_DEG else None


def _by_position(db: Database, at: Position, survey: str | None, radius_arcsec: float) -> Any:
    try:
        return db.nearest(at, radius_arcsec=radius_arcsec, survey=survey)[0]
    except NotFoundError:
        return None


def read_labels(
    path: Path, db: Database, score_column: str | None, id_survey: str | None, radius_arcsec: float
) -> dict[str, list[Any]]:
    """Return id, survey and score of the rows that have a score. A row's id finds its source or,
    failing that, its position does. A row that names a survey may also wait for its source."""
    table = read_table(path)
    scores = _column(table, (name_key(score_column),) if score_column else _SCORE_NAMES)
    if scores is None:
        raise InputError(
            f"{path} has no column {score_column or 'score'!r}. "
            f"Name one of these with --score-column: {', '.join(table.column_names[:20])}."
        )
    if all(value is None for value in scores):
        raise InputError(
            f"{path} has no score in any row. Fill in its column given or score, "
            "or name another with --score-column."
        )
    ids, positions = _column(table, IDS), _positions(path, len(table))
    if ids is None and not any(positions):
        raise InputError(f"{path} has no ids and no positions. Name a column id, or ra and dec.")
    nothing = [None] * len(table)
    surveys = [id_survey] * len(table) if id_survey else _column(table, ("survey",)) or nothing

    labels: dict[tuple[str, str], tuple[int, int]] = {}
    waiting, lost, known = 0, [], db.surveys
    rows = zip(ids or nothing, surveys, positions, scores, strict=True)
    for row, (id_, named, at, value) in enumerate(rows, 1):
        if value is None:
            continue
        score = checked_score(value, f"row {row} of {path}")
        survey = str(named) if id_survey or str(named) in known else None
        source = _by_id(db, id_, survey, at) if id_ else None
        is_taken = source is None and id_ and len(db.lookup([id_], survey=survey))
        # The id of a source that has left its survey must not pass to a neighbour.
        if source is None and at and not (id_ and survey and not id_survey and not is_taken):
            source = _by_position(db, at, survey, radius_arcsec)
        if source is None and id_ and survey and not id_survey and not is_taken:
            source, waiting = {"survey": survey, "id": id_}, waiting + 1
        if source is None:
            lost.append(row)
            continue
        key = (str(source["survey"]), str(source["id"]))
        first, earlier = labels.setdefault(key, (row, score))
        if earlier != score:
            raise InputError(
                f"{path}: rows {first} and {row} give {key[1]!r} different scores. Keep one."
            )
    if lost and not labels:
        raise InputError(
            f"{path}: no row names a source of {db.path.name}. "
            "Check the ids, or widen --match-radius."
        )
    if lost:
        say(f"{path}: no source for {counted(len(lost), 'row')}, the first being row {lost[0]}.")
    if unscored := scores.count(None):
        say(f"{path}: skipped {counted(unscored, 'row')} with no score.")
    if waiting:
        say(f"{path}: {counted(waiting, 'label')} will apply once their sources are ingested.")
    return {
        "survey": [survey for survey, _ in labels],
        "id": [id_ for _, id_ in labels],
        "score": [score for _, score in labels.values()],
    }
