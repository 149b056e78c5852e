"""What the close look shows: a source's pixels, and why it matches a query."""

import base64
import io
import logging
from typing import Any

from starlette.responses import Response

from cosfiredb.database import Database
from cosfiredb.errors import InputError, NotFoundError, QueryError
from cosfiredb.originals.cutouts import Cutouts
from cosfiredb.originals.finding import Folders
from cosfiredb.query.filters import quote
from cosfiredb.results.pictures import pictures_of
from cosfiredb_indexer.service.arguments import Arguments, Name, Reading, about
from cosfiredb_indexer.service.endpoints import Route
from cosfiredb_indexer.service.openapi import json_object
from cosfiredb_indexer.service.pictures import from_original, from_thumbnail
from cosfiredb_indexer.service.replies import json_reply, rows_of
from cosfiredb_indexer.service.routes.cutouts import naming_no_file
from cosfiredb_indexer.service.served import Served

_log = logging.getLogger("cosfiredb.serve")
_COLUMNS = ("id", "survey", "ra", "dec", "flux_mjy", "size_arcsec", "object_id", "n_components")


class Looking(Arguments):
    id: Name = about("The source's id.", ...)
    survey: Name | None = about("Its survey, if several use the id.")


class Comparing(Reading, Looking):
    query_id: Name | None = about("The stored source to compare it with, in place of an image.")
    query_survey: Name | None = about("That source's survey.")


def _record(served: Served, id_: str, survey: str | None) -> dict[str, Any]:
    columns = [name for name in _COLUMNS if name in served.visible()]
    return rows_of(served.db.get(served.ids([id_], survey), survey=survey, columns=columns))[0]


def _components(db: Database, record: dict[str, Any]) -> list[dict[str, Any]]:
    if not (record.get("object_id") and (record.get("n_components") or 0) > 1):
        return [record]
    where = f"object_id = {quote(record['object_id'])}"
    return rows_of(db.select(where=where, survey=record["survey"], columns=list(record)))


def close_look_routes(images: Folders, *, originals: bool) -> list[Route]:
    """Return the routes. Without ``originals``, none of them reads an original image."""

    def original(db: Database, key: dict[str, Any], parts: Any) -> dict[str, Any] | None:
        try:
            found = Cutouts(db, **key, images=images, missing_ok=True)
            positions = [(part["ra"], part["dec"]) for part in parts]
            return from_original(found, positions) if len(found) else None
        except InputError as error:  # It names a path, and so goes only to the log.
            _log.error("%s", error)
            return None

    def picture(served: Served, arguments: Looking) -> Response:
        """Return a source's pixels to draw, with their scale and its galaxy's components

        They come from the original image if the server may read it, or else from the thumbnail.
        """
        db, record = served.db, _record(served, arguments.id, arguments.survey)
        key, parts = {"ids": [record["id"]], "survey": record["survey"]}, _components(db, record)
        ids = [row["id"] for row in (record, *parts)]
        own, *others = pictures_of(db, ids, survey=record["survey"], columns=served.visible())
        if not (shown := originals and original(db, key, parts)):
            if not (thumbnail := db.thumbnails(**key)[0]):
                raise NotFoundError("The server has no picture of this source.")
            shown = from_thumbnail(thumbnail, own, others)
        placed = zip(parts, shown.pop("positions"), strict=True)
        components = [part | {"position": position} for part, position in placed]
        return json_reply(shown | {"components": components, "links": own.links})

    def explanation(served: Served, arguments: Comparing) -> Response:
        """Draw the filters that a source shares with a query

        Give query_id or an image. The figure is a PNG, as a data URL.
        """
        from cosfiredb_indexer.explanation import explain  # Matplotlib is slow to import.

        if (arguments.query_id is None) == (arguments.image is None):
            raise QueryError("Give either query_id or an image.")
        hit = _record(served, arguments.id, arguments.survey)
        if arguments.query_id is None:
            first: Any = served.cutout(arguments.only_image(), arguments)
            surveys = [hit["survey"]]
        else:
            query = _record(served, arguments.query_id, arguments.query_survey)
            first, surveys = query["id"], [query["survey"], hit["survey"]]
        with naming_no_file():
            found = explain(served.db, first, hit["id"], survey=surveys, images=images, files=False)
        content = io.BytesIO()
        found.figure.savefig(content, format="png", dpi=100)
        figure = f"data:image/png;base64,{base64.b64encode(content.getvalue()).decode()}"
        return json_reply({"distance": found.distance, "title": found.title, "figure": figure})

    text = {"type": "string"}
    drawn = json_object(side={"type": "integer"}, pixels=text, components={"type": "array"})
    answers: list[Any] = [("/v1/pictures", picture, drawn)]
    if originals:
        answers.append(("/v1/explanation", explanation, json_object(title=text, figure=text)))
    return [
        Route(verb, path, answer, returns, is_slow=True)
        for path, answer, returns in answers
        for verb in ("GET", "POST")
    ]
