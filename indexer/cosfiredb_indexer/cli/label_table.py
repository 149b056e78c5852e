"""A person's table of scores, matched to a database's sources."""

from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa

from cosfiredb.database import Database
from cosfiredb.discovery.labels import checked_score
from cosfiredb.errors import InputError, NotFoundError
from cosfiredb.images.reading import image_stem, is_image_name
from cosfiredb.results.text import counted
from cosfiredb.sky import separation_deg
from cosfiredb_indexer.catalogues import open_catalogue, read_table
from cosfiredb_indexer.catalogues.names import IDS, PATHS, name_key
from cosfiredb_indexer.cli.output import say

# Where a ranking has one of these for a person's scores, its `score` is the machine's.
_PERSONS_NAMES = ("given", "humanlabel")
_SCORE_NAMES = ("score", "interest", "rating", "label")
# Astronomaly's human_label runs from 0, and is -1 until one is given.
_ASTRONOMALY = {"-1": None, "0": 1}
# Catalogues often number their rows alike, so an equal id this far away is another object.
_SAME_ID_WITHIN_DEG = 600 / 3600

Position = tuple[float, float]


def _names(table: pa.Table, keys: tuple[str, ...]) -> list[str]:
    names = {name_key(name): name for name in reversed(table.column_names)}
    return [names[key] for key in keys if key in names]


def _cells(table: pa.Table, name: str) -> list[Any]:
    cells = table[name].to_pylist()
    return [cell.strip() or None if isinstance(cell, str) else cell for cell in cells]


def _column(table: pa.Table, keys: tuple[str, ...]) -> list[Any] | None:
    return next((_cells(table, name) for name in _names(table, keys)), None)


def _checked_scores(table: pa.Table, name: str, path: Path) -> list[int | None]:
    cells = _cells(table, name)
    if name_key(name) == "humanlabel":
        cells = [_ASTRONOMALY.get(str(cell).removesuffix(".0"), cell) for cell in cells]
    if all(cell is None for cell in cells):
        raise InputError(
            f"{path} has no score in any row of its column {name!r}. "
            "Fill it in, or name another with --score-column."
        )
    return [
        None if cell is None else checked_score(cell, f"row {row} of {path} (column {name!r})")
        for row, cell in enumerate(cells, 1)
    ]


def _scores(table: pa.Table, path: Path, chosen: str | None) -> list[int | None]:
    """Read the chosen column or, of those with a usual name, the one that holds a person's."""
    keys = (name_key(chosen),) if chosen else _PERSONS_NAMES + _SCORE_NAMES
    if not (names := _names(table, keys)):
        raise InputError(
            f"{path} has no column {chosen or 'score'!r}. "
            f"Name one of these with --score-column: {', '.join(table.column_names[:20])}."
        )
    if name_key(names[0]) in _PERSONS_NAMES:
        return _checked_scores(table, names[0], path)
    found, refusals = {}, []
    for name in names:
        try:
            found[name] = _checked_scores(table, name, path)
        except InputError as error:
            refusals.append(error)
    # A slip in the scores must not hand their place to a column of class numbers.
    if not found or (names[0] not in found and list(found) == _names(table, ("label",))):
        raise refusals[0]
    scores, *others = found.values()
    if any(other != scores for other in others):
        raise InputError(
            f"{path} has scores in {' and '.join(map(repr, found))}. "
            "Choose one with --score-column."
        )
    return scores


def _ids(table: pa.Table, db: Database) -> list[Any] | None:
    """Return the ids: by their column's name, or else from a column of cutouts' file names."""
    if ids := _column(table, IDS):
        return ids
    for name in table.column_names[:1] + _names(table, PATHS):
        texts = [None if cell is None else str(cell) for cell in _cells(table, name)]
        ids = [image_stem(text) if text and is_image_name(text) else text for text in texts]
        # Whole numbers may only count the rows.
        known = [one for one in ids if one and not one.replace(".", "").isdigit()]
        if any(len(db.lookup(known, survey=survey)) for survey in db.surveys):
            return ids
    return None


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
    scores = _scores(table, path, score_column)
    ids, positions = _ids(table, db), _positions(path, len(table))
    if ids is None and not any(positions):
        raise InputError(f"{path} has no ids and no positions. Name a column id, or ra and dec.")
    nothing = [None] * len(table)
    surveys = [id_survey] * len(table) if id_survey else _column(table, ("survey",)) or nothing

    labels: dict[tuple[str, str], tuple[int, int]] = {}
    waiting, lost, known = 0, [], db.surveys
    rows = zip(ids or nothing, surveys, positions, scores, strict=True)
    for row, (id_, named, at, score) in enumerate(rows, 1):
        if score is None:
            continue
        survey = str(named) if id_survey or str(named) in known else None
        source = _by_id(db, id_, survey, at) if id_ else None
        # The id of a source that has left its survey must not pass to a neighbour.
        can_wait = source is None and id_ and survey and not id_survey
        if can_wait and not len(db.lookup([id_], survey=survey)):
            source, waiting = {"survey": survey, "id": id_}, waiting + 1
        elif source is None and at:
            source = _by_position(db, at, survey, radius_arcsec)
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
