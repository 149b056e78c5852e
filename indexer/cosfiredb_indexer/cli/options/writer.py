"""What the verbs that change a database share."""

from pathlib import Path

import click

import cosfiredb
from cosfiredb.errors import LockedError

_WAIT_S = 60

wait_option = click.option(
    "--wait",
    "wait_s",
    type=click.FloatRange(min=0),
    metavar="SECONDS",
    help=f"How long to wait for another writer. [default: {_WAIT_S}]",
)


def open_for_writing(path: Path, wait_s: float | None) -> "cosfiredb.Database":
    """Open a database. A long writer gives way between commits, so it is worth waiting for."""
    wait_s = _WAIT_S if wait_s is None else wait_s
    try:
        return cosfiredb.open(path, "w", wait_s=0)
    except LockedError:
        if not wait_s:
            raise
    click.echo(f"Waiting up to {wait_s:g} s for another writer to give way.", err=True)
    return cosfiredb.open(path, "w", wait_s=wait_s)
