"""The atlas: its groups, its map a viewport at a time, and what can start from a group."""

from typing import Any

import numpy as np
from starlette.responses import Response

from cosfiredb.discovery.atlas.chart import GROUPS, MAX_GROUPS, TYPICAL, WHOLE_MAP, Chart
from cosfiredb.discovery.atlas.picture import group_colour
from cosfiredb.discovery.atlas.table import group_kind, start_project
from cosfiredb.query.tables import provenance
from cosfiredb.results.table import Results
from cosfiredb_indexer.service.arguments import (
    Arguments,
    Filtering,
    Name,
    Pinning,
    Positive,
    Showing,
    Whole,
    about,
)
from cosfiredb_indexer.service.endpoints import Route
from cosfiredb_indexer.service.openapi import json_object, table_of
from cosfiredb_indexer.service.replies import json_reply, rows_of, table_reply, thumbnails_of
from cosfiredb_indexer.service.routes.anomalies import writing
from cosfiredb_indexer.service.served import Served

_MOST_BINS = 512


class Charting(Filtering):
    atlas: str | None = about("The name of an earlier atlas, whose map and groups to keep.")
    groups: Positive = about("How many groups to make.", GROUPS, le=MAX_GROUPS)
    seed: Whole = about("Which random draw to fit the map to.", 0)


class Describing(Charting):
    typical: Whole = about("How many typical members to give for each group.", TYPICAL, le=100)
    thumbnails: bool = about("Give each typical member a 'thumbnail', as a data URL.", False)


class Narrowing(Charting):
    group: Positive | None = about("Only this group.")
    region: str | list[float] | None = about("Only this part: x_min, x_max, y_min and y_max.")
    panel: Name | None = about("Only this survey, on the map of all that the filters pass.")


class Viewport(Narrowing):
    limit: Whole = about("The most points to return.", 5000)
    bins: Whole = about("Also count all sources in a grid of this side.", 0, le=_MOST_BINS)


class Listing(Showing, Narrowing, Pinning):
    top: Positive = about("How many sources to return.", 50)
    offset: Whole = about("Sources to skip.", 0)


class FromGroup(Arguments):
    atlas: str = about("The name of the atlas that shows the group.", ...)
    group: Positive = about("The group's number.", ...)


class GroupSearch(Showing, Filtering, FromGroup):
    k: Positive = about("How many hits to return.", 10)
    offset: Whole = about("Hits to skip.", 0)


class Starting(FromGroup):
    project: str = about("The project that gets the labels.", ..., max_length=200)


def _chart(served: Served, arguments: Charting) -> Chart:
    filters = served.filters(arguments)
    return served.atlases.chart(arguments.atlas, arguments.groups, arguments.seed, filters)


def _landmarks(served: Served, arguments: FromGroup) -> Chart:
    return Chart.of_landmarks(served.db._current(), served.atlases.layout(arguments.atlas))


def atlas(served: Served, arguments: Describing) -> Response:
    """Map the shapes, and describe their groups

    Send the answer's 'atlas' with later requests, so that group numbers keep their meaning.
    """
    if arguments.thumbnails:
        served.at_most("thumbnails", arguments.groups * arguments.typical, served.limits.thumbnails)
    chart = _chart(served, arguments)
    typical = [chart.typical(group["group"], arguments.typical) for group in chart.summary]
    members = rows_of(chart.table(np.concatenate(typical)))
    if arguments.thumbnails:
        for member, thumbnail in zip(members, thumbnails_of(served, members), strict=True):
            member["thumbnail"] = thumbnail
    groups = [
        group
        | {"colour": group_colour(group["group"])}
        | {"typical": [member for member in members if member["group"] == group["group"]]}
        for group in chart.summary
    ]
    whole = {"atlas": chart.layout.name, "count": len(chart.addresses), "surveys": chart.totals}
    return json_reply(whole | {"groups": groups, "meta": provenance(chart.view)})


def points(served: Served, arguments: Viewport) -> Response:
    """Return points to draw in a part of the map, and perhaps its density

    'count' is all the sources there. If they are over the limit, the groups get equal shares.
    """
    served.at_most("rows", arguments.limit, served.limits.rows)
    chart = _chart(served, arguments)
    rows = chart.rows(arguments.group, arguments.region, arguments.panel)
    table = chart.table(chart.scattered(rows, arguments.limit))
    shown: dict[str, Any] = {name: table[name].tolist() for name in ("id", "survey", "group")}
    shown |= {axis: np.asarray(table[axis]) for axis in "xy"}
    content = {"atlas": chart.layout.name, "count": len(rows), "points": shown}
    if arguments.bins:
        content["density"] = chart.density(rows, arguments.region or WHOLE_MAP, arguments.bins)
    return json_reply(content)


def members(served: Served, arguments: Listing) -> Response:
    """List the sources in a group or a part of the map, the most typical first"""
    served.at_most("rows", arguments.top, served.limits.rows)
    columns, chart = served.columns(arguments.columns), _chart(served, arguments)
    rows = chart.rows(arguments.group, arguments.region, arguments.panel)
    page = range(arguments.offset, arguments.offset + arguments.top)

    def find(depth: int, start: int = 0) -> Results:
        table = chart.table(chart.most_typical(rows, depth)[start:], columns)
        table.add_column(np.arange(len(table)) + start + 1, 0, "rank")
        table.meta |= {"count": len(rows), **provenance(chart.view)}
        return table

    if arguments.version is None:
        table = find(page.stop, page.start)
    else:
        table = served.page(arguments, find, page, latest=chart.view.manifest.version, depth=0)
    return table_reply(served, table, arguments, "members")


def search(served: Served, arguments: GroupSearch) -> Response:
    """Search from a group's typical members

    The filters choose the hits, and need not be those of the atlas.
    """
    served.at_most("hits a query", arguments.k, served.limits.k)
    served.at_most("rows", arguments.offset + arguments.k, served.limits.rows)
    hits = served.db.search(
        kind=group_kind(_landmarks(served, arguments), arguments.group),
        k=arguments.k,
        offset=arguments.offset,
        columns=served.columns(arguments.columns),
        **served.filters(arguments),
    )
    return table_reply(served, hits, arguments, "hits")


def project(served: Served, arguments: Starting) -> Response:
    """Start a project, by giving a group's typical members a score of 5

    It needs a writable server and the token. A score that the project already has is kept.
    """
    chart = _landmarks(served, arguments)
    with writing(served) as db:
        count = start_project(db, chart, arguments.group, arguments.project)
    return json_reply({"labelled": count})


_COUNT, _NAME = {"type": "integer"}, {"type": "string"}
_ATLAS = json_object(atlas=_NAME, count=_COUNT, groups={"type": "array"})
_POINTS = json_object(atlas=_NAME, count=_COUNT, points={"type": "object"})
ROUTES = [
    *(
        Route(method, path, answer, returns, lane=lambda _: "atlas")
        for path, answer, returns in (
            ("/v1/atlas", atlas, _ATLAS),
            ("/v1/atlas/points", points, _POINTS),
            ("/v1/atlas/members", members, table_of("members")),
            ("/v1/atlas/search", search, table_of("hits")),
        )
        for method in ("GET", "POST")
    ),
    Route(
        "POST",
        "/v1/atlas/project",
        project,
        json_object(labelled=_COUNT),
        writes=True,
    ),
]
