"""Tables as files or bytes, in a format chosen by name or by extension."""

import io
import os
import pkgutil
from collections.abc import Mapping
from dataclasses import replace
from pathlib import Path
from typing import Any, BinaryIO, NamedTuple

from cosfiredb.errors import InputError
from cosfiredb.results.files import check_writable, replacing

__all__ = ["table_bytes", "write_table"]


class _Format(NamedTuple):
    suffixes: tuple[str, ...]
    media_type: str
    writer: str


# A writer is imported when it is used, so that a name can be checked without loading Arrow.
_FORMATS = {
    "csv": _Format((".csv",), "text/csv; charset=utf-8", "delimited:write_csv"),
    "ecsv": _Format((".ecsv",), "text/plain; charset=utf-8", "delimited:write_ecsv"),
    "fits": _Format((".fits", ".fit"), "application/fits", "fits:write_fits"),
    "votable": _Format(
        (".vot", ".votable", ".xml"), "application/x-votable+xml", "votable:write_votable"
    ),
    "parquet": _Format(
        (".parquet", ".pq"), "application/vnd.apache.parquet", "parquet:write_parquet"
    ),
    "json": _Format((".json",), "application/json", "json:write_json"),
    "ds9": _Format((".reg",), "text/plain; charset=utf-8", "ds9:write_regions"),
}
MEDIA_TYPES = {name: form.media_type for name, form in _FORMATS.items()}
SUFFIXES = {name: form.suffixes[0] for name, form in _FORMATS.items()}
GALLERY_SUFFIXES = (".html", ".htm", ".png")


def is_gallery_path(path: str | os.PathLike[str]) -> bool:
    return Path(path).suffix.lower() in GALLERY_SUFFIXES


def format_of(path: str | os.PathLike[str], *, or_gallery: bool = False) -> str:
    """Return the format that a file's extension stands for."""
    if or_gallery and is_gallery_path(path):
        return "gallery"
    for name, form in _FORMATS.items():
        if Path(path).suffix.lower() in form.suffixes:
            return name
    known = [*SUFFIXES.values(), *((".html", ".png") if or_gallery else ())]
    raise InputError(
        f"Cannot tell a format from the name {path}. End it in {', '.join(known[:-1])} "
        f"or {known[-1]}."
    )


def check_table_path(path: str | os.PathLike[str]) -> None:
    """Raise ``InputError`` now for a path that ``write_table`` would refuse."""
    format_of(path)
    check_writable(path)


def write_table(
    table: Any, path: str | os.PathLike[str], *, meta: Mapping[str, Any] | None = None
) -> int:
    """Write a table in the format of its extension, and return the number of rows written.

    ``table`` is an astropy or Arrow table, a dict of columns, or the chunks of ``Database.scan``,
    which are written in bounded memory. ``meta`` adds to the table's own. An older file is
    replaced only once the new one is whole.
    """
    name = format_of(path)
    with replacing(path) as file:
        return write_stream(table, file, name, meta=meta, scratch=str(Path(path).parent))


def table_bytes(table: Any, format: str, **options: Any) -> bytes:
    """Return a table as a file's content. ``format`` is a key of ``MEDIA_TYPES``.

    The option ``meta`` adds to the table's own, and ``ucds`` replaces the UCDs of some columns.
    JSON also takes ``rows_key``.
    """
    buffer = io.BytesIO()
    write_stream(table, buffer, format, **options)
    return buffer.getvalue()


def write_stream(
    table: Any,
    file: BinaryIO,
    format: str,
    *,
    meta: Mapping[str, Any] | None = None,
    ucds: Mapping[str, str] | None = None,
    scratch: str | None = None,
    **options: Any,
) -> int:
    """Write a table to an open file. Some formats keep a copy in ``scratch`` meanwhile."""
    from cosfiredb.results.chunks import as_chunks

    if format not in _FORMATS:
        raise InputError(f"There is no format {format!r:.40}. Use one of {', '.join(_FORMATS)}.")
    writer = pkgutil.resolve_name(f"cosfiredb.results.formats.{_FORMATS[format].writer}")
    chunks = replace(as_chunks(table, meta=meta, ucds=ucds), scratch=scratch)
    return int(writer(chunks, file, **options))


def json_rows(table: Any) -> list[dict[str, Any]]:
    """Return a table's rows as plain values, with None for what JSON has no number for."""
    from cosfiredb.results.chunks import as_chunks
    from cosfiredb.results.formats.json import plain_rows

    return [row for batch in as_chunks(table).batches for row in plain_rows(batch)]
