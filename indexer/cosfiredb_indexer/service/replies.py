"""Tables and pictures as responses."""

import base64
import io
from functools import lru_cache
from typing import Any

import numpy as np
import orjson
from starlette.responses import Response

from cosfiredb.notices import caught_warnings
from cosfiredb.results.colours import coloured
from cosfiredb.results.table import Results
from cosfiredb.results.writers import MEDIA_TYPES, SUFFIXES, table_bytes
from cosfiredb_indexer.service.arguments import Showing
from cosfiredb_indexer.service.served import Served

_BY_MEDIA_TYPE = {
    MEDIA_TYPES[name].partition(";")[0]: name for name in ("csv", "votable", "fits", "parquet")
}
_unit_text = lru_cache(256)(str)


def json_reply(content: Any) -> Response:
    """NaN and infinity become null."""
    if (warnings := caught_warnings()) and isinstance(content, dict):
        content = content | {"warnings": warnings}
    body = orjson.dumps(content, option=orjson.OPT_SERIALIZE_NUMPY)
    return Response(body, media_type=MEDIA_TYPES["json"])


def _plain(column: Any) -> list[Any]:
    values = np.asarray(column)
    # Kept as float32, 0.1 is written as 0.1 and not as 0.10000000149011612.
    cells: list[Any] = list(values) if values.dtype == np.float32 else values.tolist()
    if isinstance(column, np.ma.MaskedArray):
        for row in np.flatnonzero(np.ma.getmask(column)).tolist():
            cells[row] = None
    return cells


def rows_of(table: Results) -> list[dict[str, Any]]:
    """Give what the JSON writer gives. Its Arrow calls would cost as much as a small search."""
    names = table.colnames
    cells = zip(*map(_plain, table.columns.values()), strict=True)
    return [dict(zip(names, row, strict=True)) for row in cells]


def coloured_jpeg(thumbnail: bytes | None) -> bytes | None:
    picture = coloured(thumbnail)
    if picture is None:
        return None
    content = io.BytesIO()
    picture.save(content, "JPEG", quality=92, subsampling=0)
    return content.getvalue()


def data_url(thumbnail: bytes | None) -> str | None:
    jpeg = coloured_jpeg(thumbnail)
    return None if jpeg is None else f"data:image/jpeg;base64,{base64.b64encode(jpeg).decode()}"


def thumbnails_of(served: Served, rows: list[dict[str, Any]]) -> list[str | None]:
    served.at_most("thumbnails", len(rows), served.limits.thumbnails)
    ids, surveys = ([row[name] for row in rows] for name in ("id", "survey"))
    return list(map(data_url, served.db.thumbnails(ids, survey=surveys))) if rows else []


def table_reply(served: Served, table: Results, showing: Showing, key: str) -> Response:
    """Answer in the format asked for. ``key`` names the rows in JSON, and the file otherwise."""
    format_ = showing.format or "json"
    if format_ != "json":
        saved_as = {"Content-Disposition": f'attachment; filename="{key}{SUFFIXES[format_]}"'}
        return Response(table_bytes(table, format_), 200, saved_as, MEDIA_TYPES[format_])
    rows = rows_of(table)
    columns = table.columns.items()
    units = {name: _unit_text(one.unit) for name, one in columns if one.unit is not None}
    content = {key: rows, "units": units, "meta": table.meta}
    if showing.thumbnails:
        content["thumbnails"] = thumbnails_of(served, rows)
    return json_reply(content)


def accepted_format(accept: str) -> str | None:
    """Return the format of the first media type in an Accept header, if it is a table's."""
    first = accept.partition(",")[0].partition(";")[0].strip().lower()
    return _BY_MEDIA_TYPE.get(first)
