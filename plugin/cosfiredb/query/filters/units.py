"""Keep values in units that do not convert from being taken for one quantity."""

from collections.abc import Iterable, Sequence
from itertools import compress

import pyarrow as pa

from cosfiredb.columns.schema import Column
from cosfiredb.columns.units import MIXED, UNKNOWN
from cosfiredb.errors import QueryError
from cosfiredb.notices import warn
from cosfiredb.query.filters.evaluation import passing
from cosfiredb.query.filters.expressions import Condition, Logic, Node, fields


def _conflict(column: Column, units: dict[str, str]) -> str | None:
    known = [f"{unit} in survey {name!r}" for unit, name in units.items() if unit not in UNKNOWN]
    if len(known) < 2:
        return None
    return f"The column {column.name!r} is in {known[0]} and {known[1]}, which do not convert."


def result_unit(column: Column, surveys: Iterable[str]) -> str | None:
    """Return a column's unit in the rows of some surveys. Warn if they have several."""
    unit = column.unit_in(surveys)
    may_conflict = unit is None and len(column.units) > 1 and any(column.units.values())
    if may_conflict and (conflict := _conflict(column, column.units_in(surveys))):
        warn(f"{conflict} Each survey's values are in its own unit.")
    return unit


def _passing_surveys(node: Node, surveys: Sequence[str]) -> list[str]:
    passes = passing(node, lambda _: pa.array(surveys, pa.string()), len(surveys))
    return list(compress(surveys, passes))


def check_units(node: Node, surveys: Sequence[str]) -> None:
    """Check that each comparison of a filter meets one unit in the surveys that it applies to.

    Units that do not convert raise `QueryError`. A missing unit may well be the same as the
    others, so it only gives a warning.
    """
    if isinstance(node, Logic):
        for operand in node.operands if node.operator == "and" else ():
            if {column.name for column in fields(operand)} == {"survey"}:
                surveys = _passing_surveys(operand, surveys)
        for operand in node.operands:
            check_units(operand, surveys)
    elif isinstance(node, Condition) and node.operator != "null":
        for column in fields(node):
            units = column.units_in(surveys)
            if conflict := _conflict(column, units):
                raise QueryError(f"{conflict} Filter one survey, as in: survey = 'NAME' and ...")
            if MIXED in units or len(units) > 1:
                name = next(units[unit] for unit in UNKNOWN if unit in units)
                warn(
                    f"The unit of the column {column.name!r} in survey {name!r} is not known, so "
                    "its numbers are compared as they are. Ingest it with its unit to be sure."
                )
