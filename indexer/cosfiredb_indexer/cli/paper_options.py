"""The options of ``train --preset paper``."""

import functools
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import click

_RANGES: dict[str, click.IntRange | click.FloatRange] = {
    "bits": click.IntRange(8, 512),
    "learning_rate": click.FloatRange(0, 1, min_open=True),
    "batch_size": click.IntRange(2, 4096),
    "l1": click.FloatRange(0, 1),
    "l2": click.FloatRange(0, 1),
    "margin": click.FloatRange(0, 2048, min_open=True),
    "alpha": click.FloatRange(0, 1),
    "steps": click.IntRange(1, 10_000_000),
}
DEFAULT_REPEATS = 5


@dataclass(frozen=True)
class PaperOptions:
    """The values given for each setting, and the journal if there is to be a search."""

    values: dict[str, list[float]]
    journal: Path | None = None
    repeats: int = DEFAULT_REPEATS


def _parse(texts: Sequence[str]) -> dict[str, list[float]]:
    values = {}
    for text in texts:
        name, _, listed = text.partition("=")
        name = name.strip().lower().replace("-", "_")
        if name not in _RANGES:
            raise click.UsageError(f"--set knows {', '.join(_RANGES)}; not {name!r}.")
        try:
            values[name] = [_RANGES[name](value) for value in listed.split(",")]
        except click.BadParameter as error:
            raise click.UsageError(f"--set {name}: {error.message}") from error
        if any(value != value for value in values[name]):
            raise click.UsageError(f"--set {name}: nan is not a number.")
    if any(bits % 8 for bits in values.get("bits", ())):
        raise click.UsageError("A code's bits must be a multiple of 8.")
    return values


def paper_options(command: Callable[..., Any]) -> Callable[..., Any]:
    """Add the options, and pass them on as ``paper``: None if the user gave none of them."""

    @click.option("--bits", type=int, help="paper: the length of the code.  [default: 72]")
    @click.option(
        "--set",
        "settings",
        multiple=True,
        metavar="NAME=VALUE[,...]",
        help=f"paper: one of {', '.join(_RANGES)}. With --grid-search, the values to try.",
    )
    @click.option(
        "--grid-search",
        "journal",
        type=click.Path(path_type=Path),
        metavar="JOURNAL",
        help="paper: search its Table 2 and keep the best. Trials go to this file, and the same "
        "command resumes from it.",
    )
    @click.option(
        "--repeats",
        type=click.IntRange(1, 1000),
        help=f"paper: seeds for each combination of the search.  [default: {DEFAULT_REPEATS}]",
    )
    @functools.wraps(command)
    def gathered(
        *arguments: Any,
        bits: int | None,
        settings: Sequence[str],
        journal: Path | None,
        repeats: int | None,
        **options: Any,
    ) -> Any:
        values = _parse([*settings, *([] if bits is None else [f"bits={bits}"])])
        if not journal and (repeats or any(len(own) > 1 for own in values.values())):
            raise click.UsageError("--repeats and lists of values need --grid-search JOURNAL.")
        paper = PaperOptions(values, journal, repeats or DEFAULT_REPEATS)
        return command(*arguments, paper=paper if values or journal else None, **options)

    return gathered
