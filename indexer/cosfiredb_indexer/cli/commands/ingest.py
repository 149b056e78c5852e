"""cosfiredb ingest"""

import os
import sys
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from cosfiredb.errors import InputError
from cosfiredb.results.text import printable
from cosfiredb_indexer import ingest as library
from cosfiredb_indexer.cli.options.ingest import (
    check_one_executor,
    ingest_options,
    ingest_wait_option,
    progress,
)

if TYPE_CHECKING:
    from cosfiredb_indexer.ingest import Summary

_ERRORS_SHOWN = 20
_INTERRUPTED = 130


@click.command("ingest")
@click.argument("db", type=click.Path(path_type=Path))
@click.argument("images", nargs=-1, type=click.Path(readable=False), metavar="[IMAGE_OR_FOLDER]...")
@click.option(
    "--catalogue",
    "--catalog",
    "catalogues",
    multiple=True,
    metavar="FILE",
    help="The sources to cut from the images, or a table whose path column names cutouts. "
    "May be repeated.",
)
@click.option(
    "--dry-run", is_flag=True, help="Show what would be added, updated, kept and removed."
)
@click.option(
    "--rejected",
    type=click.Path(path_type=Path),
    metavar="FILE",
    help="Write the rejected rows and their reasons to this table.",
)
@click.option("--replace", is_flag=True, help="Cut and store again the sources already present.")
@click.option("--restore", is_flag=True, help="Bring back the sources that were removed.")
@ingest_wait_option
@ingest_options
def command(
    db: Path,
    images: tuple[str, ...],
    catalogues: tuple[str, ...],
    rejected: Path | None,
    **settings: Any,
) -> None:
    """Index images and catalogues, creating DB if needed. Running it again adds nothing twice.

    \b
    Examples:
      cosfiredb ingest lotss.db mosaics/ --catalogue sources.fits
      cosfiredb ingest first.db --catalogue cutouts.csv    # it has a path column
      cosfiredb ingest vlass.db cutouts/ --survey vlass    # each image is one source

    The exit status is 1 if a file could not be read, or if every row was outside or rejected.
    """
    check_one_executor(settings)
    if not images and not catalogues:
        raise click.UsageError("Name images, a --catalogue, or both.")
    if rejected:
        _check_output(rejected, db, [*images, *catalogues])
    named = {os.path.realpath(catalogue) for catalogue in catalogues}
    # A pattern such as *.fits takes the catalogues in too.
    images = tuple(path for path in images if os.path.realpath(path) not in named) or images
    summary = library.Summary()
    for catalogue in catalogues or [None]:
        try:
            summary.include(_ingest(db, images, catalogue, settings))
        except InputError as error:
            if catalogue is None or len(catalogues) == 1:
                raise
            summary.failed[catalogue] = " ".join(str(error).split())
    if rejected:
        from cosfiredb.results.writers import write_table

        write_table(summary.rejected_rows(), rejected)
    _exit(summary)


def _check_output(rejected: Path, db: Path, inputs: list[str]) -> None:
    """Refuse now what would otherwise fail, or do harm, after hours of work."""
    from cosfiredb.results.writers import check_table_path
    from cosfiredb_indexer.cli.output import check_harmless

    check_harmless(rejected, "--rejected", db, inputs)
    check_table_path(rejected)


def _ingest(
    db: Path, images: tuple[str, ...], catalogue: str | None, settings: dict[str, Any]
) -> "Summary":
    try:
        with progress() as report:
            summary = library.ingest(db, images, catalogue=catalogue, report=report, **settings)
    except KeyboardInterrupt:
        click.echo("Interrupted. Run it again to carry on from the last commit.", err=True)
        sys.exit(_INTERRUPTED)
    if settings["dry_run"]:
        _say(summary.recognised)
        _say([f"{rows:,} rows on {path}" for path, rows in summary.rows_by_mosaic.items()])
        _say([f"Dry run of {db}: {summary.plan()}", *summary.reason_lines()])
    elif not summary.failed or summary.accepted or summary.rejected:
        _say([f"{db}: {summary.lines()[0]}", *summary.reason_lines(), *summary.recognised])
    _say([note for note in summary.notes if note not in summary.recognised], err=True)
    return summary


def _exit(summary: "Summary") -> None:
    errors = list(dict.fromkeys(summary.failed.values()))
    if len(errors) > _ERRORS_SHOWN:
        errors[_ERRORS_SHOWN:] = [f"{len(errors) - _ERRORS_SHOWN:,} more files could not be read."]
    if not summary.ok and not errors and summary.outside:
        errors = ["No row lies on the images. See with --dry-run which positions were read."]
    elif not summary.ok and not errors:
        (first,) = summary.rejected_rows()[:1].to_pylist()
        place = first["file"] + (f", row {first['row']}" if first["row"] else "")
        errors = [
            f"Every source was rejected ({place}: {first['reason']}). "
            "See with --dry-run what was read, and list them with --rejected FILE."
        ]
    _say([f"Error: {error}" for error in errors], err=True)
    if errors:
        sys.exit(1)


def _say(lines: list[str], *, err: bool = False) -> None:
    for line in lines:
        click.echo(printable(line), err=err)
