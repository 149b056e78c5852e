"""Anomalies, and the labels that their ranking learns from."""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import numpy as np
from pydantic import Field
from starlette.responses import Response

import cosfiredb
from cosfiredb.database import Database
from cosfiredb.discovery.labels import DEFAULT_PROJECT, HIGHEST, LOWEST
from cosfiredb.discovery.reference import Method
from cosfiredb.errors import QueryError
from cosfiredb.results.table import Results
from cosfiredb_indexer.service.arguments import (
    Arcsec,
    Arguments,
    Filtering,
    Name,
    Names,
    Pinning,
    Positive,
    Reading,
    Showing,
    Vector,
    Whole,
    about,
    one_or_many,
)
from cosfiredb_indexer.service.conditions import GIVEN, Given, among
from cosfiredb_indexer.service.endpoints import Route
from cosfiredb_indexer.service.failures import busy
from cosfiredb_indexer.service.lanes import Lane
from cosfiredb_indexer.service.lists import Find
from cosfiredb_indexer.service.openapi import json_object, table_of
from cosfiredb_indexer.service.replies import json_reply, rows_of, table_reply
from cosfiredb_indexer.service.served import Served, with_plus

# A long writer gives way between its commits. Most are seconds apart, but a merge takes longer.
WRITER_WAIT_S = 30.0
# Suggestions are dear, and are outdated by the scores that are given to them.
_PINNED_SUGGESTIONS = 240


class Listing(Showing):
    components: bool = about("List every row of a galaxy, and not just one.", False)


class InProject(Arguments):
    project: str = about("The set of labels.", DEFAULT_PROJECT, max_length=200)


class Choosing(Listing, Filtering, Pinning):
    top: Positive = about("How many sources to return.", 20)
    keep_flagged: bool = about("Keep sources whose score is not to be trusted.", False)
    distinct_arcsec: Arcsec | None = about("Drop each source this close to a better one.")
    offset: Whole = about("Sources to skip.", 0)


class RankingArguments(Choosing):
    method: Method | None = about("How to measure it. By default, the stored score: knn.")
    for_size: bool = about("Rank by how odd a source is for its size.", False)
    project: str | None = about("Rank by what is learnt from these labels.", max_length=200)


class Suggesting(Choosing, InProject):
    pass


class Judging(Reading):
    id: Name | None = about("A stored source.")
    id_survey: Name | None = about("The survey that holds the id or position.")
    position: str | None = about("Degrees, sexagesimal or an IAU name.")
    code: str | None = about("A binary code, in hexadecimal.")
    vector: Vector | None = about("The code's vector, in hexadecimal or as a list.")
    k: Positive = about("How many neighbours to return.", 10)
    components: bool = about("List every row of a galaxy, and not just one.", False)


class Comparing(Listing):
    id: Name = about("A stored source.", ...)
    survey: Name | None = about("Its survey, if several use the id.")
    k: Positive = about("How many to return.", 5)


class LabelListing(Listing, InProject):
    id: Names | None = about("Only the labels of these sources.")


class LabelArguments(Arguments):
    id: Name
    score: int = Field(ge=LOWEST, le=HIGHEST)
    survey: Name | None = None


_Labels: Any = one_or_many(LabelArguments, 50_000)


class Labelling(InProject):
    labels: _Labels = about("Objects with an id, a score from 1 to 5 and perhaps a survey.", ...)


class Unlabelling(InProject):
    id: Names = about("The sources whose labels to take back.", ...)
    survey: Name | None = about("Their survey, if several use the ids.")


def _options(served: Served, arguments: Choosing) -> dict[str, Any]:
    names = {"keep_flagged", "distinct_arcsec", "project", "components"}
    given = arguments.model_dump(include=names, exclude_none=True)
    return given | served.filters(arguments) | {"columns": served.columns(arguments.columns)}


def _page(served: Served, arguments: Choosing, find: Find, depth: int) -> Response:
    """The library ranks only its latest commit, so a pinned list starts ``depth`` rows deep."""
    rows = range(arguments.offset, arguments.offset + arguments.top)
    if arguments.version is None:
        served.at_most("hits a query", arguments.top, served.limits.k)
        served.at_most("rows", rows.stop, served.limits.rows)
        table = find(rows.stop)[rows.start :]
    else:
        table = served.page(arguments, find, rows, latest=served.db.version, depth=depth)
        if project := table.meta.get("project"):
            _set_given(table, served.given(project))
    return table_reply(served, table, arguments, "anomalies")


def _set_given(table: Results, given: Given) -> None:
    scores = [given.get(key, 0) for key in table.iterrows("survey", "id")]
    table[GIVEN] = np.ma.masked_equal(np.array(scores, np.int64), 0)


def anomalies(served: Served, arguments: RankingArguments) -> Response:
    """Rank sources by how unusual they are, or by what labels have taught"""
    options = _options(served, arguments) | arguments.model_dump(include={"method", "for_size"})
    return _page(
        served, arguments, lambda top: served.db.anomalies(top=top, **options), served.limits.k
    )


def suggestions(served: Served, arguments: Suggesting) -> Response:
    """Choose the unlabelled sources to look at next"""
    options = _options(served, arguments)
    return _page(
        served, arguments, lambda top: served.db.suggest(top=top, **options), _PINNED_SUGGESTIONS
    )


def scored(served: Served, arguments: Suggesting) -> Response:
    """List the sources that a project has scored, the highest first"""
    filters = served.filters(arguments)
    given = served.given(arguments.project, components=arguments.components)
    filters["where"] = f"{among(given)} and ({filters.get('where', 'true')})"
    columns = ["id", "ra", "dec", "survey", *served.columns(arguments.columns)]

    def find(top: int) -> Results:
        table = served.db.select(columns=columns, **filters)
        _set_given(table, given)
        ranked: Results = table[np.argsort(-table[GIVEN].filled(0), kind="stable")[:top]]
        ranked.add_column(np.arange(1, len(ranked) + 1), 0, "rank")
        ranked.meta["project"] = arguments.project
        return ranked

    return _page(served, arguments, find, served.limits.rows)


def _ranking_lane(values: dict[str, Any]) -> Lane:
    """Only the default scores are stored. Any others are worked out for the whole database."""
    is_stored = values.get("method", "balanced") == "balanced" and not values.get("keep_flagged")
    return "ranking" if is_stored else "rescoring"


def anomaly(served: Served, arguments: Judging) -> Response:
    """Say how unusual one image or source is

    Give one of image, id, position or code.
    """
    served.at_most("hits a query", arguments.k, served.limits.k)
    given = arguments.model_dump(include={"id", "id_survey", "code", "vector", "k", "components"})
    given["position"] = with_plus(arguments.position)
    if arguments.id:
        (given["id"],) = served.ids([arguments.id], arguments.id_survey)
    if arguments.image:
        given["image"] = served.cutout(arguments.only_image(), arguments)
    found = served.db.anomaly(**given, columns=served.columns(None))
    judged = {name: getattr(found, name) for name in ("name", "score", "percentile", "flag")}
    return json_reply(judged | {"neighbours": rows_of(found.neighbours)})


def ordinary(served: Served, arguments: Comparing) -> Response:
    """Find the ordinary sources that come closest to an unusual one"""
    served.at_most("hits a query", arguments.k, served.limits.k)
    ids = served.ids([arguments.id], arguments.survey)
    hits = served.db.ordinary_neighbours(
        ids, survey=arguments.survey, k=arguments.k, components=arguments.components
    )
    kept = {"query", "rank", "distance", "id", "ra", "dec", "survey"}
    kept.update(served.columns(arguments.columns))
    hits.keep_columns([name for name in hits.colnames if name in kept])
    return table_reply(served, hits, arguments, "hits")


def labels(served: Served, arguments: LabelListing) -> Response:
    """Return a project's labels"""
    ids = arguments.id and served.ids(arguments.id)
    table = served.db.labels(arguments.project, ids=ids, components=arguments.components)
    return table_reply(served, table, arguments, "labels")


def projects(served: Served, arguments: Arguments) -> Response:
    """Count the labels of each project"""
    return json_reply({"projects": served.db.projects()})


@contextmanager
def writing(served: Served) -> Iterator[Database]:
    """Hold the writer's lock for one commit, so that a daemon can run beside the server."""
    with cosfiredb.open(served.db.path, "w", wait_s=WRITER_WAIT_S) as db:
        if not served.db.is_at_path():
            raise busy("The database has just been replaced.")
        yield db


def label(served: Served, arguments: Labelling) -> Response:
    """Store scores, in one commit

    It needs a writable server and the token.
    """
    if len({one.survey is None for one in arguments.labels}) != 1:
        raise QueryError("Give at least one label, and a survey with all of them or with none.")
    scores = [one.model_dump(exclude_none=True) for one in arguments.labels]
    with writing(served) as db:
        return json_reply({"labelled": db.label(scores, project=arguments.project)})


def unlabel(served: Served, arguments: Unlabelling) -> Response:
    """Take scores back

    It needs a writable server and the token.
    """
    ids = served.ids(arguments.id, arguments.survey)
    with writing(served) as db:
        removed = db.unlabel(ids, project=arguments.project, survey=arguments.survey)
    return json_reply({"removed": removed})


_NUMBER, _COUNT = {"type": ["number", "null"]}, {"type": "integer"}
_JUDGED = json_object(score=_NUMBER, percentile=_NUMBER, neighbours={"type": "array"})
ROUTES = [
    *(
        Route(method, path, answer, returns, lane=_ranking_lane)
        for path, answer, returns in (
            ("/v1/anomalies", anomalies, table_of("anomalies")),
            ("/v1/anomalies/next", suggestions, table_of("anomalies")),
            ("/v1/anomalies/scored", scored, table_of("anomalies")),
            ("/v1/anomalies/score", anomaly, _JUDGED),
            ("/v1/anomalies/ordinary", ordinary, table_of("hits")),
        )
        for method in ("GET", "POST")
    ),
    Route("GET", "/v1/labels", labels, table_of("labels"), is_slow=True),
    Route("POST", "/v1/labels", label, json_object(labelled=_COUNT), writes=True),
    Route("DELETE", "/v1/labels", unlabel, json_object(removed=_COUNT), writes=True),
    Route("GET", "/v1/projects", projects, json_object(projects={"type": "object"})),
]
