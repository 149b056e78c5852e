"""The options of ``train --encoder surf-freak``."""

import functools
from collections.abc import Callable
from dataclasses import fields
from typing import Any

import click

from cosfiredb.errors import InputError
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
    """Add the options, and pass them on as ``surf_freak``: None if the user gave none of them."""

    @functools.wraps(command)
    def gathered(*arguments: Any, **options: Any) -> Any:
        values = {field.name: options.pop(field.name) for field in fields(SurfFreakOptions)}
        given = {name: value for name, value in values.items() if value is not None}
        try:
            surf = SurfFreakOptions(**given) if given else None
        except InputError as error:
            raise click.UsageError(str(error)) from error
        return command(*arguments, surf_freak=surf, **options)

    for option in reversed(_OPTIONS):
        option(gathered)
    return gathered
