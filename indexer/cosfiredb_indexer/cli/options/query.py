"""The options that select sources, for every verb that queries a database."""

import functools
import re
from collections.abc import Callable
from typing import Any

import click

from cosfiredb.errors import QueryError
from cosfiredb_indexer import catalogues

Command = Callable[..., Any]

_COORDINATE = re.compile(r"""[+\-−]?\.?\d[\d.:hmsd°'",]*""")


class Angle(click.ParamType):  # type: ignore[type-arg, unused-ignore]
    """A small angle, as arcseconds. A bare 30 would mean degrees by mistake, so it is refused."""

    name = "angle"

    def convert(
        self, value: Any, param: click.Parameter | None, ctx: click.Context | None
    ) -> float:
        from cosfiredb.sky import parse_angle

        try:
            arcsec = parse_angle(value) * 3600
        except QueryError as error:
            self.fail(str(error), param, ctx)
        if arcsec < 0:
            self.fail(f"{value} is negative. Give an angle of 0 or more.", param, ctx)
        if arcsec >= 3600 and str(value).strip(" .")[-1].isdigit():
            self.fail(f"{value} would be degrees. Write {value}arcsec or {value}deg.", param, ctx)
        return arcsec


class PositionCommand(click.Command):
    """A command whose ``--position RA DEC`` also works without quotes."""

    def parse_args(self, ctx: click.Context, args: list[str]) -> list[str]:
        words: list[str] = []
        for word in args:
            is_open = words[-2:-1] == ["--position"] and _is_incomplete(words[-1], word)
            if is_open:
                words[-1] += f" {word}"
            else:
                words.append(word)
        return super().parse_args(ctx, words)


def _is_incomplete(position: str, next_word: str) -> bool:
    parts = [*position.split(), next_word]
    return len(parts) <= 6 and all(map(_COORDINATE.fullmatch, parts))


def with_options(command: Command, *options: Callable[[Command], Command]) -> Command:
    """Apply option decorators so that help lists them in this order."""
    return functools.reduce(lambda inner, option: option(inner), reversed(options), command)


def filter_options(command: Command) -> Command:
    """Add the filters. They arrive as one argument, ``filters``, for ``db.search(**filters)``."""

    @functools.wraps(command)
    def gathered(*arguments: Any, **given: Any) -> Any:
        conditions = given.pop("where")
        low, high = given.pop("min_galactic_latitude"), given.pop("max_galactic_latitude")
        filters = {name: _once(name, given.pop(name)) for name in ("cone", "box", "moc")}
        if conditions:
            joined = " and ".join(f"({condition})" for condition in conditions)
            filters["where"] = joined if conditions[1:] else conditions[0]
        if low or high:
            filters["galactic_latitude"] = (low or 0, high or 90)
        filters["survey"] = list(given.pop("survey")) or None
        if paths := given.pop("exclude"):
            filters["exclude"] = catalogues.read_known_objects(paths)
        filters["exclude_radius_arcsec"] = given.pop("exclude_radius")
        chosen = {name: value for name, value in filters.items() if value is not None}
        return command(*arguments, filters=chosen, **given)

    return with_options(
        gathered,
        click.option(
            "--where",
            metavar="EXPR",
            multiple=True,
            help="A SQL-like condition, such as \"flux_mjy > 10 and label in ('FRI', 'Bent')\".",
        ),
        click.option(
            "--cone",
            nargs=3,
            multiple=True,
            metavar="RA DEC RADIUS",
            help="Only sources in this circle. Bare angles are degrees; 12:30:00 and 2arcmin work.",
        ),
        click.option(
            "--box",
            nargs=4,
            multiple=True,
            metavar="RA_MIN RA_MAX DEC_MIN DEC_MAX",
            help="Only sources in this box, which may cross RA 0.",
        ),
        click.option("--moc", metavar="FILE", multiple=True, help="Only sources in this MOC."),
        click.option(
            "--min-galactic-latitude", metavar="ANGLE", help="Only sources with at least this |b|."
        ),
        click.option(
            "--max-galactic-latitude", metavar="ANGLE", help="Only sources with at most this |b|."
        ),
        click.option("--survey", metavar="NAME", multiple=True, help="Only these surveys."),
        click.option(
            "--exclude",
            metavar="FILE",
            multiple=True,
            help="Leave out the objects in this table of ids or positions.",
        ),
        click.option(
            "--exclude-radius",
            type=Angle(),
            help="How near to such a position is the same object.  [default: 10arcsec]",
        ),
    )


match_radius_option = click.option(
    "--match-radius",
    "match_radius_arcsec",
    type=Angle(),
    default="30arcsec",
    show_default=True,
    help="How near to --position the source must be.",
)
repeats_option = functools.partial(
    click.option,
    "--distinct",
    "distinct_arcsec",
    type=Angle(),
)
components_option = click.option(
    "--components", is_flag=True, help="List every row of a galaxy, and not just one."
)


def _once(name: str, values: tuple[Any, ...]) -> Any:
    """Click would keep only the last, and so answer another question than the one asked."""
    if len(values) > 1:
        raise click.UsageError(f"Give --{name} once. A MOC can hold several regions.")
    return values[0] if values else None


def describe_filters(filters: dict[str, Any]) -> list[str]:
    """Return the filters as a line for a gallery, or no line if there are none."""
    parts = []
    for name, value in filters.items():
        if name == "exclude":
            parts.append(f"excluding {len(value):,} known objects")
        elif name != "exclude_radius_arcsec":
            text = value if isinstance(value, str) else " ".join(map(str, value))
            parts.append(f"{name.replace('_', ' ')} {text}")
    return [f"Filters: {'; '.join(parts)}"] if parts else []
