"""The options and the progress report that `ingest`, `watch` and `merge` share."""

import sys
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import click

from cosfiredb.progress import Report
from cosfiredb_indexer.cli.options.catalogue import catalogue_options, image_options

_LOG_EVERY_SECONDS = 30

ingest_wait_option = click.option(
    "--wait",
    "wait_s",
    type=click.FloatRange(0),
    default=10,
    show_default=True,
    metavar="SECONDS",
    help="How long to wait for another writer.",
)
_OPTIONS = (
    click.option(
        "--sync",
        is_flag=True,
        help="Also remove the sources that their catalogue no longer lists on these images, and "
        "let a new release take over from an earlier one.",
    ),
    click.option(
        "--find-sources", is_flag=True, help="Find the sources of mosaics that have no catalogue."
    ),
    click.option(
        "--group/--no-group",
        default=True,
        help="Group the rows of a catalogue of components into galaxies.",
    ),
    click.option(
        "--object-column", metavar="NAME", help="Group the rows that share a value of this column."
    ),
    click.option("--survey", metavar="NAME", help="File the sources under this name."),
    click.option(
        "--model",
        type=click.Path(path_type=Path),
        metavar="FILE",
        help="The model for a new database. An existing one keeps its own.",
    ),
    click.option(
        "--workers",
        type=click.IntRange(1, 1024),
        metavar="N",
        help="Processes that encode.  [default: one a core]",
    ),
    click.option("--scheduler", metavar="ADDRESS", help="Encode on this Dask cluster instead."),
    click.option(
        "--thumbnails/--no-thumbnails",
        default=True,
        help="Store about 1 KB a source, so that galleries work once the images are gone.",
    ),
)


def ingest_options(command: Callable[..., Any]) -> Callable[..., Any]:
    """Add the options. They arrive under the names that the library gives them."""
    command = image_options(catalogue_options(command))
    for option in reversed(_OPTIONS):
        command = option(command)
    return command


def check_one_executor(settings: dict[str, Any]) -> None:
    if settings["workers"] and settings["scheduler"]:
        raise click.UsageError("Give --workers or --scheduler, not both.")


@contextmanager
def progress() -> Iterator[Report]:
    """Show bars on a terminal, and in a batch job's log a line now and then."""
    if sys.stderr.isatty():
        from cosfiredb_indexer.cli.progress import progress_bars

        with progress_bars() as bars:
            yield bars
        return
    said_at = time.monotonic()

    def report(stage: str, done: int, total: int) -> None:
        nonlocal said_at
        if time.monotonic() - said_at > _LOG_EVERY_SECONDS:
            said_at = time.monotonic()
            click.echo(f"{stage}: {done:,} of {total:,}", err=True)

    yield report
