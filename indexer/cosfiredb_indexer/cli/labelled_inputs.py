"""What `train` and `evaluate` share: their inputs, and how they report."""

import functools
import math
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any

import click
from rich import box
from rich.console import Console
from rich.table import Table
from rich.text import Text

from cosfiredb.results.files import check_writable
from cosfiredb.results.terminal import printable
from cosfiredb_indexer.cli.catalogue_options import catalogue_options, image_options
from cosfiredb_indexer.datasets.inputs import LabelledInputs
from cosfiredb_indexer.ingest import Summary

_WIDEST_TABLE = 1000


def labelled_inputs(command: Callable[..., Any]) -> Callable[..., Any]:
    """Add the images, the catalogue and their options, and pass them on as one ``inputs``."""

    @functools.wraps(command)
    def gathered(*arguments: Any, **options: Any) -> Any:
        names = ("images", "catalogue", "options", "plane", "beam_arcsec")
        inputs = LabelledInputs(**{name: options.pop(name) for name in names})
        if not inputs.images and inputs.catalogue is None:
            raise click.UsageError("Name images or a folder, a --catalogue, or both.")
        return command(*arguments, inputs=inputs, **options)

    path = click.Path(path_type=Path, readable=False)
    images = click.argument("images", nargs=-1, type=path, metavar="[IMAGE_OR_FOLDER]...")
    catalogue = click.option(
        "--catalogue",
        "--catalog",
        type=path,
        metavar="FILE",
        help="Sources on the images, or with a path column; and their label and split columns.",
    )
    return images(catalogue(catalogue_options(image_options(gathered))))


def check_output(path: Path, inputs: LabelledInputs, *others: Path | None) -> None:
    """Refuse now an output that would fail, or destroy an input, after minutes of work."""
    given = [inputs.catalogue, *inputs.images, *others]
    if path.resolve() in {one.resolve() for one in given if one}:
        raise click.UsageError(f"{path} is named twice. Choose another file to write.")
    check_writable(path)


def say(*lines: str) -> None:
    for line in lines:
        click.echo(printable(line), err=True)


def say_left_out(summary: Summary) -> None:
    if summary.outside:
        say(f"  {summary.outside:,} rows are outside the images")
    say(*summary.reason_lines(), *summary.notes)


def print_section(title: str, header: Sequence[str], rows: Sequence[Sequence[object]]) -> None:
    """Print a titled table to stdout, never narrower than its cells."""
    click.echo(f"\n{printable(title)}")
    table = Table(box=box.SIMPLE_HEAD, show_edge=False, pad_edge=False)
    for place, name in enumerate(header):
        table.add_column(Text(printable(name)), justify="right" if place else "left")
    for row in rows:
        table.add_row(*(Text(_cell(value)) for value in row))
    if rows:
        Console(width=_WIDEST_TABLE).print(table)


def _cell(value: object) -> str:
    if isinstance(value, float):
        return "" if math.isnan(value) else f"{value:.{3 if 0 < abs(value) < 1 else 2}f}"
    return f"{value:,}" if isinstance(value, int) else printable(str(value))
