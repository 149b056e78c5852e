"""cosfiredb join"""

from pathlib import Path

import click

from cosfiredb_indexer import ingest as library
from cosfiredb_indexer.cli.options.correction import correction_options, show_correction


@click.command("join")
@correction_options
def command(db: Path, ids: tuple[str, ...], reset: bool, wait_s: float) -> None:
    """Make one galaxy of the galaxies of these rows. Later ingests keep it so.

    \b
    Example:
      cosfiredb join lotss.db ILTJ134033.75+545434.4 ILTJ134036.10+545441.9
    """
    show_correction((library.reset_groups if reset else library.join)(db, ids, wait_s=wait_s))
