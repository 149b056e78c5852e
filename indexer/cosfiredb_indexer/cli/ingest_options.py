"""The options that `ingest` and `watch` share."""

from collections.abc import Callable
from pathlib import Path
from typing import Any

import click

from cosfiredb_indexer.cli.catalogue_options import catalogue_options, image_options

_OPTIONS = (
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
