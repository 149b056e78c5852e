"""cosfiredb reindex"""

from pathlib import Path
from typing import Literal

import click

from cosfiredb.results.text import counted
from cosfiredb_indexer.cli.options.writer import open_for_writing, wait_option
from cosfiredb_indexer.cli.progress import progress_bars


@click.command("reindex")
@click.argument("db", type=click.Path(path_type=Path))
@click.option(
    "--index",
    type=click.Choice(["flat", "ivf"], case_sensitive=False),
    help="The type of index to have afterwards. [default: the present one]",
)
@click.option(
    "--lists",
    type=click.IntRange(min=1),
    metavar="N",
    help="The number of IVF lists. [default: half the square root of the number of sources]",
)
@wait_option
def command(
    db: Path, index: Literal["flat", "ivf"] | None, lists: int | None, wait_s: float | None
) -> None:
    """Merge a database's index files and purge removed sources, or change its index type.

    An IVF index lets a search ask to be approximate. Searches stay exact by default, and can
    run meanwhile.

    \b
    Examples:
      cosfiredb reindex lotss.db
      cosfiredb reindex lotss.db --index ivf
    """
    if index == "flat" and lists:
        raise click.UsageError("--lists belongs to --index ivf.")
    with open_for_writing(db, wait_s) as database, progress_bars() as report:
        database.reindex(index, lists=lists, report=report)
        info = database.info()
    click.echo(f"{db} has {counted(info['sources'], 'source')}; index: {info['index']}.")
    if ivf := info["ivf"]:
        click.echo(
            f"An approximate search probes {ivf['nprobe']:,} of {ivf['lists']:,} lists; "
            f"its measured recall is {ivf['recall']:.3f}."
        )
