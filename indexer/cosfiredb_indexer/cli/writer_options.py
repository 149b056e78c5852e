"""What the verbs that change a database share."""

from pathlib import Path

import click

import cosfiredb
from cosfiredb.errors import LockedError

wait_option = click.option(
    "--wait",
    "wait_s",
    type=click.FloatRange(min=0),
    metavar="SECONDS",
    help="How long to wait for another writer. [default: 60 under a daemon, otherwise 0]",
)
_DAEMON_WAIT_S = 60


def open_for_writing(path: Path, wait_s: float | None) -> "cosfiredb.Database":
    """Open a database. A daemon lets a writer in between files, so it is worth waiting for."""
    try:
        return cosfiredb.open(path, "w")
    except LockedError:
        from cosfiredb_indexer.ingest.status import read_status

        if wait_s is None:
            wait_s = _DAEMON_WAIT_S if (read_status(path) or {}).get("running") else 0
        if not wait_s:
            raise
    click.echo(f"Waiting up to {wait_s:g} s for another writer to finish.", err=True)
    return cosfiredb.open(path, "w", wait_s=wait_s)
