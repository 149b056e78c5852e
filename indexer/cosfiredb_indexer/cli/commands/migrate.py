"""cosfiredb migrate"""

from pathlib import Path
from typing import Any

import click

from cosfiredb.results.text import printable
from cosfiredb_indexer import ingest as library
from cosfiredb_indexer.cli.options.ingest import check_one_executor, ingest_wait_option, progress
from cosfiredb_indexer.cli.options.originals import images_option


@click.command("migrate")
@click.argument("db", type=click.Path(path_type=Path))
@click.argument("new", type=click.Path(path_type=Path))
@click.option(
    "--model",
    type=click.Path(path_type=Path),
    metavar="FILE",
    help="The model to encode with.  [default: the one that ships]",
)
@images_option
@click.option(
    "--group/--no-group",
    default=True,
    help="Group the rows that were cut from mosaics into galaxies.",
)
@click.option(
    "--workers",
    type=click.IntRange(1, 1024),
    metavar="N",
    help="Processes that encode.  [default: one a core]",
)
@click.option("--scheduler", metavar="ADDRESS", help="Encode on this Dask cluster instead.")
@ingest_wait_option
def command(db: Path, new: Path, **settings: Any) -> None:
    """Encode the sources of DB again, from their images, into the database NEW.

    Ids, labels, your columns and the ledger of files come along, and DB is left as it is. Run it
    again to resume, or to fetch the sources whose images were missing.

    \b
    Examples:
      cosfiredb migrate lotss.db lotss2.db
      cosfiredb migrate lotss.db lotss2.db --model mine.model --images /archive/mosaics
    """
    check_one_executor(settings)
    with progress() as report:
        summary = library.migrate(db, new, report=report, **settings)
    click.echo(printable(f"{new}: {summary}"))
    for line in summary.lines():
        click.echo(printable(line), err=True)
    if not summary.ok:
        raise SystemExit(1)
