"""Column types, and how they widen when batches disagree."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field, replace
from difflib import get_close_matches
from typing import Literal

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from cosfiredb.errors import QueryError

Kind = Literal["empty", "bool", "int", "float32", "float", "text"]

ARROW_TYPES: dict[Kind, pa.DataType] = {
    "empty": pa.float64(),  # only nulls so far
    "bool": pa.bool_(),
    "int": pa.int64(),
    "float32": pa.float32(),
    "float": pa.float64(),
    "text": pa.string(),
}
_KINDS: dict[pa.DataType, Kind] = {type_: kind for kind, type_ in ARROW_TYPES.items()}
STANDARD_UNITS = {
    "ra": "deg",
    "dec": "deg",
    "flux_mjy": "mJy",
    "peak_mjy": "mJy",
    "size_arcsec": "arcsec",
}
_EXACT_IN_FLOAT = 2**53


@dataclass(frozen=True)
class Column:
    """What a database knows of one column.

    Attributes
    ----------
    units
        The unit that each survey gave it, or "" for none, or "?" if its batches disagreed.
    has_numbers
        Whether any batch held numbers, so that a text column may be compared with one.
    has_long_integers
        Whether some integers are too long for a float to hold exactly.
    """

    name: str
    kind: Kind = "empty"
    description: str | None = None
    units: Mapping[str, str] = field(default_factory=dict)
    has_numbers: bool = False
    has_long_integers: bool = False

    @property
    def unit(self) -> str | None:
        """The unit, if all surveys agree on it."""
        return self.unit_in(self.units)

    def unit_in(self, surveys: Iterable[str]) -> str | None:
        if self.name in STANDARD_UNITS:
            return STANDARD_UNITS[self.name]
        units = {self.units[survey] for survey in surveys if survey in self.units}
        return units.pop() if len(units) == 1 and not units & {"", "?"} else None

    def admitting(self, values: pa.Array) -> "Column":
        """Return this column, widened so that it also holds ``values`` without loss."""
        if values.null_count == len(values):
            return self
        kind, is_long = kind_of(values), self.has_long_integers
        if kind == "int":
            is_long |= any(
                abs(end) > _EXACT_IN_FLOAT for end in pc.min_max(values).as_py().values()
            )
        kinds: set[Kind] = {self.kind, kind} - {"empty"}
        if len(kinds) > 1:
            kinds.discard("bool")
        wider: Kind = "text" if "text" in kinds or is_long else "float"
        return replace(
            self,
            kind=kinds.pop() if len(kinds) == 1 else wider,
            has_numbers=self.has_numbers or kind != "text",
            has_long_integers=is_long,
        )


FIRST_COLUMNS = (
    Column("id", "text", has_numbers=True),
    Column("ra", "float"),
    Column("dec", "float"),
    Column("survey", "text"),
    Column("flux_mjy"),
    Column("peak_mjy"),
    Column("size_arcsec"),
)


def kind_of(values: pa.Array) -> Kind:
    return _KINDS[values.type]


def widen(values: pa.Array, kind: Kind) -> pa.Array:
    """Cast values to a wider kind. Two steps give the same result as one."""
    wanted = ARROW_TYPES[kind]
    if values.type == wanted:
        return values
    if values.null_count == len(values):
        return pa.nulls(len(values), wanted)
    if kind != "text":
        return values.cast(wanted, safe=False)
    if not pa.types.is_floating(values.type):
        return values.cast(pa.int64()).cast(wanted)
    doubles = values.cast(pa.float64())
    singles = doubles.cast(pa.float32(), safe=False)
    is_single = pc.equal(singles.cast(pa.float64()), doubles)
    numbers = doubles.to_numpy(zero_copy_only=False)
    is_whole = (np.abs(numbers) <= _EXACT_IN_FLOAT) & (numbers == np.floor(numbers))
    integers = pa.array(np.where(is_whole, numbers, 0).astype(np.int64)).cast(wanted)
    fractions = pc.if_else(is_single, singles.cast(wanted), doubles.cast(wanted))
    return pc.if_else(pa.array(is_whole), integers, fractions)


def find_column(columns: Mapping[str, Column], name: str) -> Column | None:
    """Look a column up in any letter case."""
    if name in columns:
        return columns[name]
    folded = name.casefold()
    return next((known for known in columns.values() if known.name.casefold() == folded), None)


def need_column(columns: Mapping[str, Column], name: str, *, hint: str = "") -> Column:
    if column := find_column(columns, name):
        return column
    names = {known.casefold(): known for known in columns}
    folded = name[:100].casefold()
    similar = get_close_matches(folded, names, 1) or [n for n in names if n.startswith(folded)]
    advice = "'cosfiredb info' lists the columns."
    if similar:
        advice = f"Did you mean {names[similar[0]]!r}?"
    raise QueryError(f"There is no column {name[:100]!r}. {advice} {hint}".strip())
