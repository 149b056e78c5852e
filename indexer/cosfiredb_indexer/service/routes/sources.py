"""Records, thumbnails, and the description of the database."""

from contextlib import suppress
from dataclasses import asdict

from starlette.responses import Response

from cosfiredb.errors import NotFoundError, QueryError
from cosfiredb.query.examples import MATCH_RADIUS_ARCSEC
from cosfiredb.results.text import printable
from cosfiredb.sky import parse_position
from cosfiredb_indexer.service.arguments import (
    Arcsec,
    Arguments,
    Filtering,
    Name,
    Names,
    Showing,
    Whole,
    about,
)
from cosfiredb_indexer.service.endpoints import Route
from cosfiredb_indexer.service.openapi import json_object, table_of
from cosfiredb_indexer.service.replies import coloured_jpeg, json_reply, rows_of, table_reply
from cosfiredb_indexer.service.served import Served, with_plus

_KEYS = ("id", "ra", "dec", "survey")


class Listing(Showing, Filtering):
    id: Names | None = about("The sources to return, in this order. Only survey goes with it.")
    limit: Whole = about("The most sources to return, where no ids are given.", 100)


class One(Arguments):
    id: Name = about("The source's id.", ...)
    survey: Name | None = about("Its survey, if several use the id.")


class Picture(One):
    colour: bool = about("Draw a grey thumbnail in false colour.", False)


class Typed(Arguments):
    text: str = about("An id, an IAU name or a position.", ..., max_length=4096)
    radius_arcsec: Arcsec = about("How near to a position it must be.", MATCH_RADIUS_ARCSEC)


def sources(served: Served, arguments: Listing) -> Response:
    """Return records, by id or by filter

    Those that pass a filter come in the order that they were added.
    """
    filters, columns = served.filters(arguments), [*_KEYS, *served.columns(arguments.columns)]
    if arguments.id is None:
        served.at_most("rows", arguments.limit, served.limits.rows)
        table = served.db.select(columns=columns, limit=arguments.limit, **filters)
    elif filters.keys() <= {"survey"}:
        served.at_most("rows", len(arguments.id), served.limits.rows)
        ids = served.ids(arguments.id, arguments.survey)
        table = served.db.get(ids, survey=arguments.survey, columns=columns)
    else:
        raise QueryError("Give ids or filters, not both.")
    return table_reply(served, table, arguments, "sources")


def source(served: Served, arguments: One) -> Response:
    """Return one record, with its code and vector"""
    key = {"ids": arguments.id, "survey": arguments.survey}
    record = rows_of(served.db.get(**key, columns=served.columns(None)))[0]
    code, vector = (rows[0].tobytes().hex() for rows in served.db.codes(**key))
    return json_reply({"source": record, "code": code, "vector": vector})


def thumbnail(served: Served, arguments: Picture) -> Response:
    """Return a source's thumbnail, with north up"""
    (stored,) = served.db.thumbnails([arguments.id], survey=arguments.survey)
    content = coloured_jpeg(stored) if arguments.colour else stored
    if not content:
        raise NotFoundError(f"There is no thumbnail of a source {arguments.id!r:.100}.")
    is_png = content.startswith(b"\x89PNG")
    return Response(content, media_type="image/png" if is_png else "image/jpeg")


def resolve(served: Served, arguments: Typed) -> Response:
    """Find the source that a person means

    The text is tried as an id, and then as a position. No name service is asked.
    """
    text = arguments.text.strip()
    for id_ in filter(None, dict.fromkeys((arguments.text, text))):
        with suppress(NotFoundError):
            return json_reply(rows_of(served.db.get(served.ids([id_]), columns=_KEYS))[0])
    try:
        position = parse_position(with_plus(text))
    except QueryError as error:
        raise QueryError(f"No source has that id, and {error}") from None
    nearest = served.db.nearest(position, radius_arcsec=arguments.radius_arcsec)
    return json_reply(rows_of(nearest[_KEYS])[0])


def info(served: Served, arguments: Arguments) -> Response:
    """Describe the database, its columns and this server's limits"""
    about, visible = served.db.info(), served.visible()
    del about["path"]
    about.pop("databases", None)  # It names the folders.
    about["columns"] = [column for column in about["columns"] if column["name"] in visible]
    name = printable(served.db.path.name)
    return json_reply({"name": name, **about, "limits": asdict(served.limits)})


_TEXT = {"type": "string"}
ROUTES = [
    Route("GET", "/v1/sources", sources, table_of("sources"), is_slow=True),
    Route("POST", "/v1/sources", sources, table_of("sources"), is_slow=True),
    Route(
        "GET",
        "/v1/sources/{id:path}",
        source,
        json_object(source={"type": "object"}, code=_TEXT, vector=_TEXT),
    ),
    Route("GET", "/v1/thumbnails/{id:path}", thumbnail, {"image/jpeg": {}, "image/png": {}}),
    Route("GET", "/v1/resolve", resolve, json_object(id=_TEXT, survey=_TEXT)),
    Route("GET", "/v1/info", info, json_object(name=_TEXT, sources={"type": "integer"})),
]
