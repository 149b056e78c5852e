"""Import a person's table of scores as labels."""

from collections.abc import Iterable
from contextlib import suppress
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from cosfiredb.database import Database, PathLike
from cosfiredb.discovery.labels import DEFAULT_PROJECT, Label, checked_score
from cosfiredb.errors import InputError, NotFoundError
from cosfiredb.images.reading import image_stem, is_image_name
from cosfiredb.notices import warn
from cosfiredb.results.text import counted
from cosfiredb_indexer.arguments import as_list, as_path
from cosfiredb_indexer.catalogues import open_catalogue, read_table
from cosfiredb_indexer.catalogues.names import IDS, PATHS, name_key

__all__ = ["import_labels"]

# Where a ranking has one of these for a person's scores, its `score` is the machine's.
_PERSONS_NAMES = ("given", "humanlabel")
_SCORE_NAMES = ("score", "interest", "rating", "label")
# Astronomaly's human_label runs from 0, and is -1 until one is given.
_ASTRONOMALY = {"-1": None, "0": 1}


def _names(table: pa.Table, keys: tuple[str, ...]) -> list[str]:
    names = {name_key(name): name for name in reversed(table.column_names)}
    return [names[key] for key in keys if key in names]


def _cells(table: pa.Table, name: str) -> list[Any]:
    cells = table[name].to_pylist()
    return [cell.strip() or None if isinstance(cell, str) else cell for cell in cells]


def find_named(table: pa.Table, keys: tuple[str, ...]) -> list[Any] | None:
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
    # If the scores have a typing error, a `label` column of class numbers must not be used instead.
    if not found or (names[0] not in found and list(found) == _names(table, ("label",))):
        raise refusals[0]
    scores, *others = found.values()
    if any(other != scores for other in others):
        raise InputError(
            f"{path} has scores in {' and '.join(map(repr, found))}. "
            "Choose one with --score-column."
        )
    return scores


def read_ids(table: pa.Table, db: Database) -> list[Any] | None:
    """Return the ids: by their column's name, or else from a column of cutouts' file names."""
    if ids := find_named(table, IDS):
        return ids
    for name in table.column_names[:1] + _names(table, PATHS):
        texts = [None if cell is None else str(cell) for cell in _cells(table, name)]
        ids = [image_stem(text) if text and is_image_name(text) else text for text in texts]
        # Whole numbers may only count the rows.
        known = [id_ for id_ in ids if id_ and not id_.replace(".", "").isdigit()]
        if any(len(db.lookup(known, survey=survey)) for survey in db.surveys):
            return ids
    return None


def read_positions(path: Path, count: int) -> NDArray[np.float64]:
    """Return RA and Dec for each row, or NaN, from any notation that a catalogue may use."""
    found = np.full((2, count), np.nan)
    try:
        catalogue = open_catalogue(path)
    except InputError:
        return found
    with catalogue:
        rows = catalogue.read().rows.select(["_row", "ra", "dec"]).drop_null()
    found[:, rows["_row"].to_numpy() - 1] = rows["ra"].to_numpy(), rows["dec"].to_numpy()
    return found


def _read_labels(
    path: Path, db: Database, score_column: str | None, id_survey: str | None, radius_arcsec: float
) -> list[Label]:
    table = read_table(path)
    scores = _scores(table, path, score_column)
    ids, (ra, dec) = read_ids(table, db), read_positions(path, len(table))
    if ids is None and np.isnan(ra).all():
        raise InputError(f"{path} has no ids and no positions. Name a column id, or ra and dec.")
    nothing, known = [None] * len(table), db.surveys
    ids = [None if id_ is None else str(id_) for id_ in ids or nothing]
    surveys = [id_survey] * len(table) if id_survey else find_named(table, ("survey",)) or nothing
    surveys = [str(name) if id_survey or str(name) in known else None for name in surveys]
    rows = {"id": ids, "ra": ra, "dec": dec, "survey": surveys}
    sources: dict[int, list[tuple[str, str]]] = {}
    for found in db.match(rows, radius_arcsec=radius_arcsec).to_pylist():
        if surveys[found["place"]] in (None, found["survey"]):
            sources.setdefault(found["place"], []).append((found["survey"], found["id"]))

    labels: dict[tuple[str, str], tuple[int, int]] = {}
    waiting, lost = 0, []
    for index, (id_, survey, score) in enumerate(zip(ids, surveys, scores, strict=True)):
        if score is None:
            continue
        row, keys = index + 1, sources.get(index, [])
        if keys[1:]:
            raise InputError(
                f"{path}: the id of row {row} is in more than one survey. "
                "Add a survey column, or give --id-survey."
            )
        # If the row's source has left its survey, the label must not go to a neighbour.
        if not keys and id_ and survey and not id_survey and not db.lookup([id_], survey=survey):
            keys, waiting = [(survey, id_)], waiting + 1
        if not keys and np.isfinite(ra[index]):
            with suppress(NotFoundError):
                near = db.nearest(
                    (ra[index], dec[index]), radius_arcsec=radius_arcsec, survey=survey
                )
                keys = [(str(near["survey"][0]), str(near["id"][0]))]
        if not keys:
            lost.append(row)
            continue
        first, earlier = labels.setdefault(keys[0], (row, score))
        if earlier != score:
            raise InputError(
                f"{path}: rows {first} and {row} give {keys[0][1]!r} different scores. Keep one."
            )
    if lost and not labels:
        raise InputError(
            f"{path}: no row names a source of {db.path.name}. "
            "Check the ids, or widen --match-radius."
        )
    if lost:
        warn(f"{path}: no source for {counted(len(lost), 'row')}, the first being row {lost[0]}.")
    if unscored := scores.count(None):
        warn(f"{path}: skipped {counted(unscored, 'row')} with no score.")
    if waiting:
        warn(f"{path}: {counted(waiting, 'label')} will apply once their sources are ingested.")
    return [Label(*key, score) for key, (_, score) in labels.items()]


def import_labels(
    db: Database,
    paths: PathLike | Iterable[PathLike],
    *,
    project: str = DEFAULT_PROJECT,
    score_column: str | None = None,
    id_survey: str | None = None,
    match_radius_arcsec: float = 5.0,
) -> int:
    """Store the scores in some tables, over earlier ones: all of them in one commit, or none.

    A row's source is the one that `Database.match` finds, or else the nearest within the radius.
    Rows that have no score or no source are passed over, with a `CosfireWarning`.

    Parameters
    ----------
    db
        A database that is open for writing.
    paths
        One table or several, in any format, with scores from 1 to 5 and with ids or positions.
    project
        Whose labels they are.
    score_column
        The column of scores, if its name is not a usual one.
    id_survey
        The survey of the sources, in place of the tables' ``survey`` column.
    match_radius_arcsec
        How near to a row's position its source must be.

    Returns
    -------
    int
        The number of labels stored.

    Raises
    ------
    InputError
        If a table cannot be read, has a wrong score or two for one source, or matches no source.

    Examples
    --------
    >>> _ = Path("scores.csv").write_text(f"name,rating\\n{source_id},5\\n")
    >>> import_labels(db, "scores.csv", project="rings")
    1
    """
    labels = [
        label._asdict()
        for path in as_list(paths)
        for label in _read_labels(
            as_path("paths", path), db, score_column, id_survey, match_radius_arcsec
        )
    ]
    return db.label(labels, project=project, missing_ok=True) if labels else 0
