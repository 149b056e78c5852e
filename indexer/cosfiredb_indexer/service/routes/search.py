"""Searching, and encoding an image to search with."""

from collections import Counter
from dataclasses import replace
from typing import Any

import numpy as np
from starlette.responses import Response

from cosfiredb.errors import QueryError
from cosfiredb.query.examples import encode_images
from cosfiredb.results.table import Results
from cosfiredb_indexer.service.arguments import Arguments, Reading, Search, Upload
from cosfiredb_indexer.service.endpoints import Route
from cosfiredb_indexer.service.openapi import json_object, table_of
from cosfiredb_indexer.service.replies import data_url, json_reply, table_reply
from cosfiredb_indexer.service.served import Served, with_plus

_DEFAULT_HITS = 10
_AS_GIVEN = (
    *("code", "vector", "offset", "max_distance", "rerank", "approximate", "nprobe"),
    *("distinct_arcsec", "match_radius_arcsec", "id_survey", "components", "kind"),
)


def _count(value: Any) -> int:
    """Count examples. A list of numbers is one position or one code."""
    if not isinstance(value, list):
        return value is not None
    return 1 if value and isinstance(value[0], int | float) else len(value)


def _bounded_k(served: Served, arguments: Search) -> int | None:
    limits, a = served.limits, arguments
    queries = sum(map(_count, (a.image, a.id, a.position, a.code)))
    served.at_most("examples", queries + _count(a.like) + _count(a.unlike), limits.examples)
    queries = 1 if a.like or a.unlike or a.kind else max(queries, 1)
    if a.version is None:  # A pinned list is downloaded whole, however far it was paged.
        served.at_most("hits a query", a.k or 0, limits.k)
    elif queries > 1:
        raise QueryError("A pinned list has one query. Give one, or leave out version.")
    served.at_most("rows", queries * (a.offset + (a.k or 0)), limits.rows)
    if a.k is None and a.max_distance is not None:
        # One more than may be returned shows whether there are too many.
        return min(limits.k, limits.rows // queries) + 1
    return a.k


def _name_queries(hits: Results, uploads: list[Upload]) -> None:
    """Call each query after its file, as the command line does."""
    names, seen = {}, Counter[str]()
    for number, upload in enumerate(uploads, 1):
        seen[upload.stem] += 1
        own = upload.stem if seen[upload.stem] == 1 else f"{upload.stem}~{seen[upload.stem]}"
        names["image" if number == 1 else f"image~{number}"] = own
    hits["query"] = np.array([names.get(name, name) for name in hits["query"].tolist()], str)
    for note in hits.meta["queries"][: len(uploads) - len(hits.meta["skipped"])]:
        note["query"] = names[note["query"]]
    hits.meta["skipped"] = {names[name]: why for name, why in hits.meta["skipped"].items()}


def _rename_query(hits: Results, name: str) -> None:
    first = hits.meta["queries"][0]
    hits["query"] = np.array([name if own == first["query"] else own for own in hits["query"]], str)
    first["query"] = name


def _pinned_hits(served: Served, arguments: Search, given: dict[str, Any]) -> Results:
    moment = served.db.frozen()
    from_top: dict[str, Any] = given | {"offset": 0}

    def find(depth: int) -> Results:
        return moment.search(k=depth, **from_top)

    rows = range(arguments.offset, arguments.offset + (arguments.k or _DEFAULT_HITS))
    return served.page(arguments, find, rows, latest=moment.version, depth=rows.stop, count="k")


def search(served: Served, arguments: Search) -> Response:
    """Find the sources that look like a given one

    Give one of image, id, position, code, like or kind. Filters apply before ranking.
    """
    k = _bounded_k(served, arguments)
    given = served.filters(arguments) | {name: getattr(arguments, name) for name in _AS_GIVEN}
    given["position"] = with_plus(arguments.position)
    examples = {name: getattr(arguments, name) or [] for name in ("image", "id", "like", "unlike")}
    uploads = sum(isinstance(one, Upload) for values in examples.values() for one in values)
    for name, values in examples.items():
        if values:
            given[name] = [
                served.cutout(one, arguments, one_of=uploads) if isinstance(one, Upload) else one
                for one in served.ids(values, arguments.id_survey)
            ]
    given["columns"] = served.columns(arguments.columns)
    if arguments.version is None:
        hits = served.db.search(k=k, **given)
    else:
        hits = _pinned_hits(served, arguments, given)
    if k and arguments.k is None and len(hits):
        served.at_most("hits a query", hits["rank"].max() - arguments.offset, k - 1)
    if arguments.image:
        _name_queries(hits, arguments.image)
    if arguments.name:
        _rename_query(hits, arguments.name)
    return table_reply(served, hits, arguments, "hits")


def kinds(served: Served, arguments: Arguments) -> Response:
    """List the kinds that a search can start from

    These are the built-in kinds, whose examples are simulated, and the projects with examples.
    """
    return json_reply({"kinds": served.db.kinds()})


def encode(served: Served, arguments: Reading) -> Response:
    """Turn one image into its code

    Searching by this code and vector gives the hits of the image, without sending it again.
    """
    upload = arguments.only_image()
    reader = served.reader(arguments)
    cutout = reader.whole(upload.content, name=upload.name)
    without_crop = replace(reader, crop=None)  # It shares the notes, and must not crop again.
    _, encoded, _ = encode_images(served.db.model, cutout, without_crop, thumbnails=True)
    reader.check_options()
    return json_reply(
        {
            "name": upload.stem,
            "code": encoded.codes[0].tobytes().hex(),
            "vector": encoded.vectors[0].tobytes().hex(),
            "thumbnail": data_url(next(iter(encoded.thumbnails or ()), None)),
            "notes": reader.notes,
            "measured": {name: values.tolist()[0] for name, values in encoded.columns.items()},
        }
    )


_ENCODED = json_object(
    **{name: {"type": "string"} for name in ("name", "code", "vector")},
    thumbnail={"type": ["string", "null"]},
    notes={"type": "array"},
    measured={"type": "object"},
)
ROUTES = [
    Route("POST", "/v1/search", search, table_of("hits")),
    Route("GET", "/v1/search", search, table_of("hits")),
    Route("GET", "/v1/kinds", kinds, json_object(kinds={"type": "array"}), is_slow=True),
    Route("POST", "/v1/encode", encode, _ENCODED, is_slow=True),
]
