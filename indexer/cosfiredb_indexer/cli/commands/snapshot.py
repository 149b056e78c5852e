"""cosfiredb snapshot"""

from pathlib import Path

import click

import cosfiredb
from cosfiredb.results.text import counted


@click.command("snapshot")
@click.argument("db", type=click.Path(path_type=Path))
@click.argument("copy", type=click.Path(path_type=Path))
def command(db: Path, copy: Path) -> None:
    """Copy DB to the new folder COPY, as of its latest commit, even while it is being filled.

    The copy is a whole database, with its model, and gives the same rankings.

    \b
    Example:
      cosfiredb snapshot lotss.db paper-2027.db
    """
    with cosfiredb.open(db) as database:
        version = database.snapshot(copy)
    with cosfiredb.open(copy) as made:
        model = f", model {made.fingerprint}" if made.fingerprint else ""
        click.echo(f"Wrote {copy}: {counted(len(made), 'source')}, version {version}{model}.")
