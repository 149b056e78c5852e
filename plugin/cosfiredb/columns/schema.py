"""Column types, and how they widen when batches disagree."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field, replace
from difflib import get_close_matches
from typing import Any, Literal

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from cosfiredb.columns.units import UNKNOWN, convert, parsed, shown_units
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
_NUMBER = r"(?:[0-9]+\.?[0-9]*|\.[0-9]+)(?:[eE][+-]?[0-9]+)?"


@dataclass(frozen=True)
class Column:
    """What a database knows of one column.

    Attributes
    ----------
    units
        The unit in which each survey's values are stored, or "" for none, or "?" if its batches
        disagreed. Queries show them in the first of these units that they convert to.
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

    def __post_init__(self) -> None:
        if self.kind in ("bool", "int") and self.conversions:  # 1500 mJy is 1.5 Jy
            object.__setattr__(self, "kind", "text" if self.has_long_integers else "float")

    @property
    def conversions(self) -> dict[str, tuple[str, str]]:
        """The stored and the shown unit of each survey in which they differ."""
        if len(self.units) < 2 or len(set(self.units.values())) < 2:
            return {}
        shown = shown_units(tuple(dict.fromkeys(self.units.values())))
        return {
            survey: (unit, shown[unit])
            for survey, unit in self.units.items()
            if unit != shown[unit] and parsed(unit) != parsed(shown[unit])
        }

    @property
    def unit(self) -> str | None:
        """The unit that queries show, if every survey's converts to it."""
        return self.unit_in(self.units)

    def units_in(self, surveys: Iterable[str]) -> dict[str, str]:
        """Return the units that queries show for some surveys, each with one of its surveys."""
        shown = shown_units(tuple(dict.fromkeys(self.units.values())))
        return {shown[self.units[survey]]: survey for survey in surveys if survey in self.units}

    def unit_in(self, surveys: Iterable[str]) -> str | None:
        if self.name in STANDARD_UNITS:
            return STANDARD_UNITS[self.name]
        if not any(self.units.values()):
            return None
        unit, *others = self.units_in(surveys) or [None]
        return None if others or unit in UNKNOWN else unit

    def admitting(self, values: pa.Array) -> "Column":
        """Return this column, widened so that it also holds ``values`` without loss."""
        if values.null_count == len(values):
            return self
        kind, is_long = kind_of(values), self.has_long_integers
        if kind == "int":
            is_long |= max(map(abs, pc.min_max(values).as_py().values())) > _EXACT_IN_FLOAT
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


ID, SURVEY = Column("id", "text", has_numbers=True), Column("survey", "text")
FIRST_COLUMNS = (
    ID,
    Column("ra", "float"),
    Column("dec", "float"),
    SURVEY,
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


def numbers_in(texts: pa.Array, pattern: str = _NUMBER, type_: Any = ARROW_TYPES["float"]) -> Any:
    """Return the number in each text that is a sign and ``pattern``, and null for the others."""
    matches = pc.extract_regex(texts, f"^(?P<number>[+-]?{pattern})$")
    return pc.utf8_ltrim(pc.struct_field(matches, "number"), "+").cast(type_)


def converted(values: pa.Array, unit: str, wanted: str) -> pa.Array:
    """Return values in another unit. Integers become floats; text that is no number stays."""
    if values.type == pa.string():
        return pc.coalesce(widen(converted(numbers_in(values), unit, wanted), "text"), values)
    numbers = convert(widen(values, "float").to_numpy(zero_copy_only=False), unit, wanted)
    doubles = pa.array(numbers, pa.float64(), from_pandas=True)
    return doubles.cast(values.type, safe=False) if values.type == pa.float32() else doubles


def converted_by_survey(
    values: pa.Array, surveys: pa.DictionaryArray, conversions: Mapping[str, tuple[str, str]]
) -> pa.Array:
    """Convert the rows of each survey in ``conversions`` from its first unit to its second."""
    for pair in set(conversions.values()):
        names = pa.array([name for name in conversions if conversions[name] == pair])
        other = converted(values, *pair)
        is_named = pc.is_in(surveys.dictionary, names).take(surveys.indices)
        values = pc.if_else(is_named, other, widen(values, kind_of(other)))
    return values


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
