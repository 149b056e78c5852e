"""cosfiredb explain"""

from pathlib import Path
from typing import Any

import click

from cosfiredb_indexer.cli.options.catalogue import query_image_options
from cosfiredb_indexer.cli.options.labelled import running, say
from cosfiredb_indexer.cli.options.originals import images_option
from cosfiredb_indexer.explanation import explain


@click.command("explain")
@click.argument("db", type=click.Path(path_type=Path))
@click.argument("sources", nargs=2, metavar="A B")
@click.option(
    "-o",
    "--output",
    type=click.Path(path_type=Path),
    default="explanation.png",
    show_default=True,
    help="The picture to write: .png, .pdf or .svg.",
)
@click.option(
    "--filters", type=click.IntRange(1, 10), default=4, show_default=True, help="How many to draw."
)
@click.option(
    "--id-survey",
    "survey",
    metavar="NAME",
    multiple=True,
    help="The survey that holds the ids. Give it twice for A's and then B's.",
)
@images_option
@query_image_options
def command(db: Path, sources: tuple[str, str], output: Path, **options: Any) -> None:
    """Draw the COSFIRE filters that two sources share, on both of them.

    A and B are ids in DB, or image files.

    \b
    Example:
      cosfiredb explain lotss.db ILTJ134033.75+545434.4 source.fits -o why.png
    """
    with running():
        explanation = explain(db, *sources, output=output, **options, log=say)
    click.echo(f"{explanation.title}. Wrote {output}.")
