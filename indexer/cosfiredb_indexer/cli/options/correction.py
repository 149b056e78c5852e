"""What `join` and `split` share."""

from collections.abc import Callable
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from cosfiredb.results.text import printable
from cosfiredb_indexer.cli.options.ingest import ingest_wait_option

if TYPE_CHECKING:
    from cosfiredb_indexer.ingest import Correction


def correction_options(command: Callable[..., Any]) -> Callable[..., Any]:
    for option in (
        ingest_wait_option,
        click.option("--reset", is_flag=True, help="Undo earlier joins and splits of these rows."),
        click.argument("ids", nargs=-1, required=True, metavar="ID..."),
        click.argument("db", type=click.Path(path_type=Path)),
    ):
        command = option(command)
    return command


def show_correction(correction: "Correction") -> None:
    for galaxy, ids in correction.galaxies.items():
        click.echo(printable(f"Galaxy {galaxy}: {', '.join(ids)}"))
    for note in correction.notes:
        click.echo(printable(note), err=True)
