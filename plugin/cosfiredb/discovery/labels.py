"""A person's scores from 1 to 5, under named projects.

A label is stored under its source's survey and id, with the position, apart from the source's
record. So it outlives that record, and ingesting moves it to the id that its source has later.
"""

import json
import re
from collections import Counter
from collections.abc import Mapping
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np
import pyarrow as pa

from cosfiredb.columns.tables import key_texts, read_columns, survey_texts
from cosfiredb.errors import InputError, NotFoundError, QueryError
from cosfiredb.query.namesakes import locate_named
from cosfiredb.query.tables import provenance
from cosfiredb.ranges import Indices
from cosfiredb.storage import MISSING, ReadSnapshot, Store, Transaction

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


def label_addresses(view: ReadSnapshot, labels: list[Label]) -> Indices:
    """Return where each label's source is, or ``MISSING``."""
    surveys, ids = ([getattr(label, part) for label in labels] for part in ("survey", "id"))
    return view.find(pa.array(surveys, pa.string()), pa.array(ids, pa.string()))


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
    row_set = view.split(addresses[addresses != MISSING])
    keys = (row_set.texts(view.columns[name]).tolist() for name in ("survey", "id"))
    ra, dec = ([None if x != x else x for x in axis.tolist()] for axis in row_set.coordinates())
    found = zip(*keys, [0] * len(row_set), ra, dec, strict=True)
    surveys = [None] * len(ids) if survey is None else survey_texts(survey, len(ids)).to_pylist()
    return [
        Label(*next(found)) if address != MISSING else name and Label(name, id_, 0)
        for address, name, id_ in zip(addresses.tolist(), surveys, ids.to_pylist(), strict=True)
    ]


def put_labels(
    batch: Transaction, scores: Any, project: str, survey: Any, *, missing_ok: bool
) -> int:
    project_prefix(project)
    ids, values, survey = _given(scores, survey)
    pairs = zip(ids.to_pylist(), values, strict=True)
    numbers = [checked_score(value, f"{id_!r:.100}") for id_, value in pairs]
    sources = _resolved(batch.draft.view(), ids, survey, missing_ok=missing_ok)
    labels: dict[tuple[str, str], Label] = {}
    for source, score in zip(sources, numbers, strict=True):
        if source is not None:
            earlier = labels.setdefault(source[:2], source._replace(score=score)).score
            if earlier != score:
                raise InputError(
                    f"{source.id!r:.100} is scored both {earlier} and {score}. Keep one of them."
                )
    for label in labels.values():
        put_label(batch, project, label)
    return len(labels)


def matching(labels: list[Label], ids: Any, survey: Any) -> list[Label]:
    """Return the labels of some ids, or of all, whether or not their sources are still here."""
    if ids is None:
        return [label for label in labels if survey in (None, label.survey)]
    wanted = key_texts(ids, "id")
    if survey is None:
        names = set(wanted.to_pylist())
        return [label for label in labels if {label.id, f"{label.survey}:{label.id}"} & names]
    keys = set(zip(survey_texts(survey, len(wanted)).to_pylist(), wanted.to_pylist(), strict=True))
    return [label for label in labels if label[:2] in keys]


def drop_labels(batch: Transaction, ids: Any, project: str, survey: Any) -> int:
    prefix = project_prefix(project)
    labels = matching(labels_in(batch.state(prefix)), key_texts(ids, "id"), survey)
    if survey is None:
        bare = set(key_texts(ids, "id").to_pylist())
        counts = Counter(label.id for label in labels if label.id in bare)
        if twice := [id_ for id_, count in counts.items() if count > 1]:
            raise QueryError(
                f"The id {twice[0]!r:.100} is labelled in more than one survey. Name the survey."
            )
    for label in labels:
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
