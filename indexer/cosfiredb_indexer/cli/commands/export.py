"""cosfiredb export"""

import sys
from collections.abc import Iterator
from typing import TYPE_CHECKING, Any

import click

from cosfiredb.results.gallery import HTML_CARDS
from cosfiredb_indexer.cli.options.databases import Databases, databases_argument
from cosfiredb_indexer.cli.options.query import describe_filters, filter_options
from cosfiredb_indexer.cli.output import Output, output_options

if TYPE_CHECKING:
    import pyarrow as pa

    from cosfiredb.results.gallery import Gallery
    from cosfiredb.results.table import Results

_KEYS = ("id", "ra", "dec", "survey")
_CELLS_A_CHUNK = 2_000_000


@click.command("export")
@databases_argument
@filter_options
@output_options
def command(db: Databases, filters: dict[str, Any], output: Output) -> None:
    """Write the records that pass the filters, as they are at one commit.

    \b
    Examples:
      cosfiredb export lotss.db -o sources.parquet
      cosfiredb export lotss.db --where "likely_class = 'Bent'" -o bent.html
      cosfiredb export lotss.db --cone 205 55 10arcmin -o field.reg
    """
    if output.path is None and output.format is None and not output.samp:
        raise click.UsageError("Name a file with -o, or print with --format.")
    columns = None if output.columns is None or output.is_gallery else [*_KEYS, *output.columns]
    with db.open() as database:
        frozen = database.frozen()
        total = frozen.count(**filters)
        if output.is_gallery or output.samp or output.format == "table":
            limit = HTML_CARDS if output.is_gallery and not output.samp else None
            table = frozen.select(columns=columns, limit=limit, **filters)
            output.deliver(table, gallery=lambda: _gallery(table, total, filters), name=db.name)
            return
        chunk_rows = max(_CELLS_A_CHUNK // len(columns or frozen.columns), 1)
        chunks = frozen.scan(columns=columns, chunk_rows=chunk_rows, **filters)
        if output.path is not None and total > chunk_rows and sys.stderr.isatty():
            chunks = _with_progress(chunks, total)
        meta = {"model": database.fingerprint, "database_version": frozen.version}
        output.stream(chunks, total=total, meta=meta)


def _gallery(table: "Results", total: int, filters: dict[str, Any]) -> "Gallery":
    notes = describe_filters(filters)
    if total > len(table):
        notes.append(f"These are the first of {total:,} sources. Export a table for all of them.")
    return table.gallery(notes=notes)


def _with_progress(chunks: Iterator["pa.Table"], total: int) -> Iterator["pa.Table"]:
    from cosfiredb_indexer.cli.progress import progress_bars

    done = 0
    with progress_bars() as report:
        for chunk in chunks:
            done += len(chunk)
            report("Exporting", done, total)
            yield chunk
