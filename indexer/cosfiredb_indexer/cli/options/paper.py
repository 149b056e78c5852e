"""The options of ``train --preset paper``."""

from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any

import click

from cosfiredb_indexer.training.paper.options import DEFAULT_REPEATS, RANGES


def _parse(_: click.Context, __: click.Parameter, texts: Sequence[str]) -> dict[str, list[float]]:
    settings = {}
    for text in texts:
        name, _equals, listed = text.partition("=")
        name = name.strip().lower().replace("-", "_")
        kind = click.INT if name in RANGES and isinstance(RANGES[name].low, int) else click.FLOAT
        settings[name] = [kind(value) for value in listed.split(",")]
    return settings


def paper_options(command: Callable[..., Any]) -> Callable[..., Any]:
    """Add the options. They arrive as `bits`, `settings`, `grid_search` and `repeats`."""
    bits = click.option("--bits", type=int, help="paper: the length of the code.  [default: 72]")
    settings = click.option(
        "--set",
        "settings",
        multiple=True,
        callback=_parse,
        metavar="NAME=VALUE[,...]",
        help=f"paper: one of {', '.join(RANGES)}. With --grid-search, the values to try.",
    )
    grid_search = click.option(
        "--grid-search",
        type=click.Path(path_type=Path),
        metavar="JOURNAL",
        help="paper: search its Table 2 and keep the best. Trials go to this file, and the same "
        "command resumes from it.",
    )
    repeats = click.option(
        "--repeats",
        type=int,
        help=f"paper: seeds for each combination of the search.  [default: {DEFAULT_REPEATS}]",
    )
    return bits(settings(grid_search(repeats(command))))
