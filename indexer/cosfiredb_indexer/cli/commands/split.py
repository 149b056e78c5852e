"""cosfiredb split"""

from pathlib import Path

import click

from cosfiredb_indexer import ingest as library
from cosfiredb_indexer.cli.options.correction import correction_options, show_correction


@click.command("split")
@click.option("--apart", is_flag=True, help="Make every row of the galaxy stand alone.")
@correction_options
def command(db: Path, ids: tuple[str, ...], apart: bool, reset: bool, wait_s: float) -> None:
    """Take these rows out of their galaxy, as a galaxy of their own. Later ingests keep it so.

    \b
    Example:
      cosfiredb split lotss.db ILTJ134036.10+545441.9
    """
    if reset:
        show_correction(library.reset_groups(db, ids, wait_s=wait_s))
    else:
        show_correction(library.split(db, ids, apart=apart, wait_s=wait_s))
