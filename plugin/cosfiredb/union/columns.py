"""One set of columns for several shards."""

from collections.abc import Iterable, Mapping
from dataclasses import replace

from cosfiredb.columns.schema import Column, Kind
from cosfiredb.columns.units import MIXED, UNKNOWN, parsed, shown_units


def _one_unit(first: str, other: str) -> str:
    if first == other:
        return first
    are_known = first not in UNKNOWN and other not in UNKNOWN
    return first if are_known and parsed(first).is_equivalent(parsed(other)) else MIXED


def shown_by_survey(column: Column) -> dict[str, str]:
    """Return the unit in which queries show each survey's values."""
    shown = shown_units(tuple(dict.fromkeys(column.units.values())))
    return {survey: shown[unit] for survey, unit in column.units.items()}


def conversions(own: Column, column: Column) -> dict[str, tuple[str, str]]:
    """Like `Column.conversions`, from a shard's own column to that of its union."""
    if own.units.items() <= column.units.items():
        return column.conversions
    shown = shown_by_survey(column)
    return {
        survey: (unit, shown[survey])
        for survey, unit in own.units.items()
        if shown.get(survey, MIXED) not in UNKNOWN and parsed(unit) != parsed(shown[survey])
    }


def _joined(first: Column, other: Column) -> Column:
    units = dict(first.units)
    for survey, unit in other.units.items():
        units[survey] = _one_unit(units.get(survey, unit), unit)
    is_long = first.has_long_integers or other.has_long_integers
    kinds: set[Kind] = {first.kind, other.kind} - {"empty"} or {"empty"}
    if len(kinds) > 1:
        kinds.discard("bool")
    wider: Kind = "text" if "text" in kinds or is_long else "float"
    column = Column(
        first.name,
        kinds.pop() if len(kinds) == 1 else wider,
        first.description or other.description,
        units,
        first.has_numbers or other.has_numbers,
        is_long,
    )
    needs_fractions = column.kind in ("bool", "int") and conversions(other, column)
    return replace(column, kind=wider) if needs_fractions else column


def joined_columns(each: Iterable[Iterable[Column]]) -> Mapping[str, Column]:
    """Return every shard's columns, each in its first spelling and unit and its widest type."""
    found: dict[str, Column] = {}
    for columns in each:
        for column in columns:
            first = found.setdefault(column.name.casefold(), column)
            if first != column:
                found[column.name.casefold()] = _joined(first, column)
    return {column.name: column for column in found.values()}
