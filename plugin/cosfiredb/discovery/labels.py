"""A person's scores from 1 to 5, under named projects.

A label is stored under its source's survey and id, with the position, apart from the source's
record. So it outlives that record, and ingesting moves it to the id that its source has later.
It counts for every row of that row's galaxy.
"""

import json
import re
from collections import Counter
from collections.abc import Mapping, Sequence
from itertools import compress
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np
import pyarrow as pa

from cosfiredb.columns.tables import key_texts, read_columns, survey_texts
from cosfiredb.errors import InputError, NotFoundError, QueryError
from cosfiredb.query.galaxies import first_of_each, galaxy_keys, members
from cosfiredb.query.namesakes import locate_named
from cosfiredb.query.tables import provenance
from cosfiredb.ranges import Indices
from cosfiredb.storage import MISSING, ReadSnapshot, RowSet, Store, Transaction

if TYPE_CHECKING:
    from cosfiredb.results.table import Results

PREFIX = "label/"
DEFAULT_PROJECT = "default"
LOWEST, HIGHEST = 1, 5

_PROJECT_NAME = re.compile(r"\w([\w .+-]{0,62}[\w.+-])?")


class Label(NamedTuple):
    survey: str
    id: str
    score: int
    ra: float | None = None
    dec: float | None = None


def project_prefix(project: str) -> str:
    if not isinstance(project, str) or not _PROJECT_NAME.fullmatch(project):
        raise QueryError(
            f"{project!r:.80} is not a project's name. "
            "Use up to 64 letters, digits, spaces and the signs _ . + -"
        )
    return f"{PREFIX}{project}/"


def _name(prefix: str, survey: str, id_: str) -> str:
    return prefix + json.dumps([survey, id_])


def labels_in(states: Mapping[str, Any]) -> list[Label]:
    """Return the labels among stored states, ordered by survey and id."""
    return sorted(
        Label(*json.loads(name.split("/", 2)[2]), **value) for name, value in states.items()
    )


def labels_by_project(states: Mapping[str, Any]) -> dict[str, list[Label]]:
    """Return the labels among stored states, by the name of their project."""
    projects: dict[str, dict[str, Any]] = {}
    for name, value in states.items():
        projects.setdefault(name.split("/")[1], {})[name] = value
    return {project: labels_in(own) for project, own in projects.items()}


def put_label(batch: Transaction, project: str, label: Label) -> None:
    state = {"score": label.score, "ra": label.ra, "dec": label.dec}
    batch.put_state(_name(project_prefix(project), label.survey, label.id), state)


def drop_label(batch: Transaction, project: str, label: Label) -> None:
    batch.put_state(_name(project_prefix(project), label.survey, label.id), None)


def read_labels(store: Store, project: str) -> list[Label]:
    return labels_in(store.state(project_prefix(project)))


def count_projects(store: Store) -> dict[str, int]:
    return dict(sorted(Counter(name.split("/")[1] for name in store.state(PREFIX)).items()))


def label_addresses(view: ReadSnapshot, keys: Sequence[Sequence[Any]]) -> Indices:
    """Return the address of each label, or pair of survey and id, or ``MISSING``."""
    surveys, ids = (pa.array([key[part] for key in keys], pa.string()) for part in (0, 1))
    return view.find(surveys, ids)


def galaxy_scores(view: ReadSnapshot, labels: list[Label]) -> tuple[Indices, Indices]:
    """Return a row and the score of each labelled galaxy that is here.

    Where several rows of a galaxy are labelled, the main row's label counts, or else the highest.
    """
    addresses = label_addresses(view, labels)
    scores = np.array([label.score for label in labels], np.int64)[addresses != MISSING]
    row_set = view.split(addresses[addresses != MISSING])
    keys = galaxy_keys(row_set)
    order = np.lexsort((-scores, keys != row_set.hashes()))
    rows = np.sort(order[first_of_each(keys[order])])
    return row_set.addresses[rows], scores[rows]


def given_column(
    row_set: RowSet, labelled: Indices, scores: Indices
) -> "np.ma.MaskedArray[Any, Any]":
    """Return the score of each row's galaxy among `galaxy_scores`, masked where it has none."""
    keys = galaxy_keys(row_set.view.split(labelled)).tolist()
    by_key = dict(zip(keys, scores.tolist(), strict=True))
    own = np.array([by_key.get(key, 0) for key in galaxy_keys(row_set).tolist()], np.int64)
    return np.ma.masked_array(own, own == 0)


def labels_at(row_set: RowSet, scores: Indices | int = 0) -> list[Label]:
    """Return labels that name some rows as they are stored."""
    keys = (row_set.texts(row_set.view.columns[name]).tolist() for name in ("survey", "id"))
    ra, dec = ([None if x != x else x for x in axis.tolist()] for axis in row_set.coordinates())
    return list(map(Label, *keys, np.broadcast_to(scores, len(row_set)).tolist(), ra, dec))


def checked_score(value: Any, whose: str) -> int:
    """Return a whole score from a number or its text."""
    try:
        score = float(value)
    except (TypeError, ValueError, OverflowError):
        score = np.nan
    if isinstance(value, bool) or score not in range(LOWEST, HIGHEST + 1):
        raise InputError(
            f"The score of {whose} is {value!r:.40}. "
            f"Give a whole number from {LOWEST} (dull) to {HIGHEST} (most interesting)."
        )
    return int(score)


def _given(scores: Any, survey: Any) -> tuple[pa.Array, list[Any], Any]:
    """Return the ids, scores and surveys of a mapping from id to score, or of a table."""
    if isinstance(scores, Mapping) and not np.ndim(scores.get("id", 0)):
        return key_texts(list(map(str, scores)), "id"), list(scores.values()), survey
    columns = {name.casefold(): given.values for name, given in read_columns(scores).items()}
    # read_columns renames `score` to `score_cat`, because results have a column of that name.
    if "id" not in columns or "score_cat" not in columns:
        raise InputError("A table of labels needs the columns id and score. Give it both.")
    survey = columns.get("survey") if survey is None else survey
    return key_texts(columns["id"], "id"), columns["score_cat"].to_pylist(), survey


def _resolved(
    view: ReadSnapshot, ids: pa.Array, survey: Any, *, missing_ok: bool
) -> list[Label | None]:
    """Name each id's source as it is stored. One that is not here has a name only with a survey."""
    addresses = locate_named(view, ids, survey, missing_ok=missing_ok)
    found = iter(labels_at(view.split(addresses[addresses != MISSING])))
    surveys = [None] * len(ids) if survey is None else survey_texts(survey, len(ids)).to_pylist()
    return [
        next(found) if address != MISSING else name and Label(name, id_, 0)
        for address, name, id_ in zip(addresses.tolist(), surveys, ids.to_pylist(), strict=True)
    ]


def put_labels(
    batch: Transaction, scores: Any, project: str, survey: Any, *, missing_ok: bool
) -> int:
    project_prefix(project)
    ids, values, survey = _given(scores, survey)
    pairs = zip(ids.to_pylist(), values, strict=True)
    numbers = [checked_score(value, f"{id_!r:.100}") for id_, value in pairs]
    sources = _resolved(view := batch.draft.view(), ids, survey, missing_ok=missing_ok)
    labels: dict[tuple[str, str], Label] = {}
    for source, score in zip(sources, numbers, strict=True):
        if source is not None:
            earlier = labels.setdefault(source[:2], source._replace(score=score)).score
            if earlier != score:
                raise InputError(
                    f"{source.id!r:.100} is scored both {earlier} and {score}. Keep one of them."
                )
    named = label_addresses(view, list(labels.values()))
    fellows = np.setdiff1d(members(view.split(named[named != MISSING]))[1], named)
    for label in labels_at(view.split(fellows)):
        drop_label(batch, project, label)
    for label in labels.values():
        put_label(batch, project, label)
    return len(labels)


def _matching(
    view: ReadSnapshot, labels: list[Label], ids: Any, survey: Any
) -> list[tuple[str, Label]]:
    """Pair some ids with the labels of their galaxies, and with those that wait under them."""
    wanted = key_texts(ids, "id")
    names = wanted.to_pylist()
    if survey is None:
        surveys = {label.survey for label in labels}
        asked = [(own, name, name) for own in surveys for name in names]
        asked += [
            (own, name.removeprefix(f"{own}:"), name)
            for own, name, _ in asked
            if name.startswith(f"{own}:")
        ]
    else:
        asked = list(zip(survey_texts(survey, len(names)).to_pylist(), names, names, strict=True))
    addresses = label_addresses(view, asked)
    here = np.flatnonzero(addresses != MISSING)
    which, fellows = members(view.split(addresses[here]))
    rows = zip(here[which].tolist(), labels_at(view.split(fellows)), strict=True)
    asked += [(row.survey, row.id, asked[at][2]) for at, row in rows]
    stored = {label[:2]: label for label in labels}
    return [(name, stored[own, id_]) for own, id_, name in set(asked) if (own, id_) in stored]


def chosen_labels(
    view: ReadSnapshot, labels: list[Label], ids: Any, survey: Any, components: bool
) -> list[Label]:
    """Return the labels that `Database.labels` lists."""
    if ids is None:
        labels = [label for label in labels if survey in (None, label.survey)]
    else:
        labels = sorted({label for _, label in _matching(view, labels, ids, survey)})
    if ids is None and not components:
        return labels
    addresses, (labelled, scores) = label_addresses(view, labels), galaxy_scores(view, labels)
    if not components:
        return list(compress(labels, (addresses == MISSING) | np.isin(addresses, labelled)))
    which, rows = members(view.split(labelled))
    waiting = compress(labels, addresses == MISSING)
    return sorted([*waiting, *labels_at(view.split(rows), scores[which])])


def drop_labels(batch: Transaction, ids: Any, project: str, survey: Any) -> int:
    stored = labels_in(batch.state(project_prefix(project)))
    pairs = _matching(batch.draft.view(), stored, ids, survey)
    counts = Counter(name for name, _ in {(name, label.survey) for name, label in pairs})
    if survey is None and (twice := [name for name, count in counts.items() if count > 1]):
        raise QueryError(
            f"The id {min(twice)!r:.100} is labelled in more than one survey. Name the survey."
        )
    for label in (labels := {label for _, label in pairs}):
        drop_label(batch, project, label)
    return len(labels)


def no_such_project(project: str, known: Mapping[str, int]) -> NotFoundError:
    advice = f"Choose from: {', '.join(map(repr, known))}." if known else "Label some sources."
    return NotFoundError(f"The project {project!r} has no labels. {advice}")


def labels_table(view: ReadSnapshot, labels: list[Label], project: str) -> "Results":
    from cosfiredb.results.table import Results

    table = Results(meta=provenance(view) | {"project": project})
    for name, kind in (("id", str), ("survey", str), ("score", np.int64)):
        table[name] = np.array([getattr(label, name) for label in labels], kind)
    for name in ("ra", "dec"):
        degrees = np.array([getattr(label, name) for label in labels], float)
        table[name] = table.MaskedColumn(degrees, mask=np.isnan(degrees), unit="deg")
    table["present"] = label_addresses(view, labels) != MISSING
    return table
