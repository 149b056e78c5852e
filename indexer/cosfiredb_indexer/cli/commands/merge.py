"""cosfiredb merge"""

from pathlib import Path

import click

from cosfiredb.results.text import printable
from cosfiredb_indexer import ingest as library
from cosfiredb_indexer.cli.options.ingest import ingest_wait_option, progress


@click.command("merge")
@click.argument("db", type=click.Path(path_type=Path))
@click.argument("others", nargs=-1, required=True, type=click.Path(), metavar="OTHER...")
@ingest_wait_option
def command(db: Path, others: tuple[str, ...], wait_s: float) -> None:
    """Add the sources, labels and columns of OTHER databases to DB, creating it if needed.

    A source that both hold stays one source. The others are left as they are, and merging them
    again adds nothing.

    \b
    Example:
      cosfiredb merge lotss.db jobs/*.db
    """
    with progress() as report:
        summary = library.merge(db, others, wait_s=wait_s, report=report)
    click.echo(printable(f"{db}: {summary}"))
    for note in summary.notes:
        click.echo(printable(note), err=True)
