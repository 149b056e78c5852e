"""The options of ``train --encoder surf-freak``."""

from collections.abc import Callable
from typing import Any

import click

from cosfiredb_indexer.training.surf_freak.options import (
    PAPER_PERCENTS,
    PAPER_SURF_WEIGHT,
    PAPER_WORDS,
    VARIANTS,
    SurfFreakOptions,
)

_OPTIONS = (
    click.option(
        "--variant",
        type=click.Choice(VARIANTS, case_sensitive=False),
        help=f"surf-freak: how the descriptors are fused.  [default: {SurfFreakOptions.variant}]",
    ),
    click.option(
        "--words",
        type=int,
        help="surf-freak: words in each dictionary; the paper tries "
        f"{', '.join(map(str, PAPER_WORDS))}.  [default: {SurfFreakOptions.words}]",
    ),
    click.option(
        "--feature-percent",
        type=float,
        help="surf-freak: share of each picture's features to use; the paper tries "
        f"{', '.join(map(str, PAPER_PERCENTS))}.  [default: {SurfFreakOptions.feature_percent:g}]",
    ),
    click.option(
        "--surf-weight",
        type=float,
        help=f"surf-freak: SURF's weight in weighted-fusion.  [default: {PAPER_SURF_WEIGHT}]",
    ),
    click.option(
        "--upright/--no-upright",
        default=None,
        help="surf-freak: add a dictionary of upright FREAK patterns to words-fusion; the paper "
        "has none.  [default: upright]",
    ),
)


def surf_options(command: Callable[..., Any]) -> Callable[..., Any]:
    """Add the options. They arrive under the names of the fields of `SurfFreakOptions`."""
    for option in reversed(_OPTIONS):
        option(command)
    return command
