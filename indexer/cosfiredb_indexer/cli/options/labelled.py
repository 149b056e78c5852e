"""What train, evaluate, explain and demo share: inputs, errors and printing."""

import math
import re
import sys
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack, contextmanager
from functools import cache
from pathlib import Path
from typing import Any

import click
from rich import box
from rich.console import Console
from rich.table import Table
from rich.text import Text

from cosfiredb.progress import Report
from cosfiredb.results.terminal import printable
from cosfiredb_indexer.arguments import OptionError
from cosfiredb_indexer.cli.options.catalogue import catalogue_options, image_options
from cosfiredb_indexer.cli.progress import progress_bars

_WIDEST_TABLE = 1000


def labelled_inputs(command: Callable[..., Any]) -> Callable[..., Any]:
    """Add the images, the catalogue and the options that say how to read them."""
    path = click.Path(path_type=Path, readable=False)
    images = click.argument("images", nargs=-1, type=path, metavar="[IMAGE_OR_FOLDER]...")
    catalogue = click.option(
        "--catalogue",
        "--catalog",
        type=path,
        metavar="FILE",
        help="Sources on the images, or with a path column; and their label and split columns.",
    )
    return images(catalogue(catalogue_options(image_options(command))))


@contextmanager
def running() -> Iterator[Report]:
    """Yield a report that shows bars, and tell of a wrong argument as of a wrong option.

    So `preset="paper"` in a message becomes --preset paper.
    """

    def as_option(argument: re.Match[str]) -> str:
        name = argument[1].removesuffix("_arcsec").replace("settings", "set").replace("_", "-")
        return f"{'-' if name == 'k' else '--'}{name} {argument[2]}".rstrip()

    try:
        with ExitStack() as stack:
            # Bars that start only with the work leave no empty line above an early error.
            bars = cache(lambda: stack.enter_context(progress_bars()))
            yield lambda *progress: bars()(*progress)
    except OptionError as error:
        message = re.sub(r'`(\w+)[ ="]*([\w-]*)"?`', as_option, str(error))
        raise click.UsageError(printable(message)) from error


def say(line: str) -> None:
    """Print to stderr, above any progress bars. They do not see what click writes."""
    print(printable(line), file=sys.stderr)


def print_section(title: str, header: Sequence[str], rows: Sequence[Sequence[object]]) -> None:
    """Print a titled table to stdout, never narrower than its cells."""
    click.echo(f"\n{printable(title)}")
    table = Table(box=box.SIMPLE_HEAD, show_edge=False, pad_edge=False)
    for number, name in enumerate(header):
        table.add_column(Text(printable(name)), justify="right" if number else "left")
    for row in rows:
        table.add_row(*(Text(_cell(value)) for value in row))
    if rows:
        Console(width=_WIDEST_TABLE).print(table)


def _cell(value: object) -> str:
    if isinstance(value, float):
        return "" if math.isnan(value) else f"{value:.{3 if 0 < abs(value) < 1 else 2}f}"
    return f"{value:,}" if isinstance(value, int) else printable(str(value))
