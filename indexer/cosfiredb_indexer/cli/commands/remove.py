"""cosfiredb remove"""

from contextlib import suppress
from pathlib import Path
from typing import Any

import click

from cosfiredb.results.text import counted
from cosfiredb_indexer.cli.options.query import filter_options
from cosfiredb_indexer.cli.options.writer import open_for_writing, wait_option


class _Rehearsed(Exception):
    """Abandons the batch of a dry run."""


@click.command("remove")
@click.argument("db", type=click.Path(path_type=Path))
@click.option(
    "--id", "ids", multiple=True, metavar="ID", help="A source to remove; may be repeated."
)
@filter_options
@click.option("--dry-run", is_flag=True, help="Count the sources, and remove nothing.")
@wait_option
def command(
    db: Path, ids: tuple[str, ...], dry_run: bool, wait_s: float | None, filters: dict[str, Any]
) -> None:
    """Delete sources, in one commit. A source must meet every option that is given.

    \b
    Examples:
      cosfiredb remove lotss.db --id ILTJ133512.34+543210.9
      cosfiredb remove lotss.db --where "blank_fraction > 0.5" --dry-run
    """
    if not ids and not filters:
        raise click.UsageError("Say what to remove with --id, or a filter such as --where.")
    if ids and len(filters.get("survey", ())) > 1:
        raise click.UsageError("--id goes with one --survey. Write other ids as SURVEY:ID.")
    with open_for_writing(db, wait_s) as database:
        before = len(database)
        with suppress(_Rehearsed), database.batch() as batch:
            removed = batch.remove(list(ids) or None, **filters)
            if dry_run:
                raise _Rehearsed
    click.echo(
        f"{'Would remove' if dry_run else 'Removed'} {removed:,} of {counted(before, 'source')}."
    )
