"""From a caller's table, of any common sort, to Arrow columns of the kinds that we store."""

import re
from collections.abc import Set
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from cosfiredb.columns.cells import stored_values, with_one_unit
from cosfiredb.columns.schema import STANDARD_UNITS, Column, converted, converted_by_survey, widen
from cosfiredb.columns.units import MIXED, UNKNOWN, parsed
from cosfiredb.errors import InputError, LimitError
from cosfiredb.names import unique_names

MAX_COLUMNS = 4096
MAX_KEY_BYTES = 4096
DEFAULT_SURVEY = "default"

# What results and record blocks call their own columns.
_RESERVED = {"query", "rank", "dissimilarity", "distance", "score", "#row", "#code", "#vector"}
_OURS = ("id", "survey", *STANDARD_UNITS)
OWN_NAMES = {*_RESERVED, *_OURS}


@dataclass(frozen=True)
class Given:
    """One column of a caller's table."""

    values: pa.Array
    unit: str = ""
    description: str | None = None


def is_table(value: Any) -> bool:
    """Tell a table, or one of its rows, from a list of values."""
    if isinstance(value, list):
        return any(hasattr(row, "keys") for row in value[:1])
    names = getattr(getattr(value, "dtype", None), "names", None)
    has_columns = hasattr(value, "keys") and getattr(value, "ndim", 2) != 1  # not a pandas Series
    return bool(names) or has_columns or isinstance(value, pa.Table | pa.RecordBatch)


def _named_columns(table: Any) -> list[tuple[Any, Any]]:
    if hasattr(table, "table") and hasattr(table, "index"):  # one row of an astropy table
        table = table.table[[table.index]]
    if hasattr(table, "formats") and hasattr(table, "columns"):  # as astropy.io.fits reads one
        from astropy.io.fits import BinTableHDU
        from astropy.table import Table

        table = Table.read(BinTableHDU(table), unit_parse_strict="silent")
    if isinstance(table, list) and all(hasattr(row, "keys") for row in table):
        rows = [dict(row) for row in table]
        names = dict.fromkeys(name for row in rows for name in row) or {"id": None}
        return [(name, [row.get(name) for row in rows]) for name in names]
    if isinstance(table, np.ndarray) and table.dtype.names:
        return [(name, table[name]) for name in table.dtype.names]
    if not hasattr(table, "items"):
        raise InputError(
            f"A {type(table).__name__} is not a table. "
            "Give an astropy, Arrow or pandas table, or a dict of columns."
        )
    if hasattr(table, "reset_index") and any(table.index.names):  # pandas, indexed by a column
        table = table.reset_index(drop=table.index.name in table)
    return list(table.items())


def _source_columns(table: Any) -> list[tuple[str, Any, str, str | None]]:
    if isinstance(table, pa.Table | pa.RecordBatch):
        notes = [field.metadata or {} for field in table.schema]
        return [
            (name, values, note.get(b"unit", b"").decode(), note.get(b"description", b"").decode())
            for name, values, note in zip(table.column_names, table.columns, notes, strict=True)
        ]
    columns: list[tuple[str, Any]] = []
    named = _named_columns(table)
    has_position = any(str(name).casefold() in ("ra", "dec") for name, _ in named)
    for name, values in named:
        if hasattr(values, "icrs"):  # The first SkyCoord is the position, if there is no other.
            prefix, has_position = f"{name}_" if has_position else "", True
            columns += [(f"{prefix}ra", values.icrs.ra), (f"{prefix}dec", values.icrs.dec)]
        else:
            columns.append((str(name), with_one_unit(values)))
    return [
        (name, data, str(getattr(data, "unit", None) or ""), getattr(data, "description", None))
        for name, data in columns
    ]


def _column(name: str, values: Any) -> pa.Array:
    try:
        name.encode()
        return stored_values(values)
    except (pa.ArrowException, TypeError, ValueError) as error:
        raise InputError(
            f"The column {name!r} cannot be stored: {error!s:.100}. "
            "Give a list of numbers or Unicode text, under 2 GB in one call."
        ) from error


def key_texts(values: Any, what: str) -> pa.Array:
    """Return ids or survey names, given as one or as many, as a string array."""
    if isinstance(values, str | bytes | int | np.integer):
        values = [values]
    elif is_table(values):
        raise InputError(f"A table stands where each {what} should. Give its {what!r} column.")
    elif isinstance(values, Set) or not hasattr(values, "__len__"):
        values = list(values) if np.iterable(values) else [values]
    texts = widen(_column(what, values), "text")
    if len(texts):
        lengths = pc.min_max(pc.binary_length(texts)).as_py()
        if texts.null_count or not lengths["min"]:
            row = next(row for row, text in enumerate(texts.to_pylist()) if not text)
            raise InputError(f"Row {row + 1} has no {what}. Give every source one.")
        if lengths["max"] > MAX_KEY_BYTES:
            raise LimitError(f"One {what} is over {MAX_KEY_BYTES} bytes long. Shorten it.")
    return texts


def survey_texts(survey: Any, count: int) -> pa.Array:
    """Return one survey name for each of ``count`` ids."""
    names = key_texts(survey, "survey")
    if len(names) not in (1, count):
        raise InputError(f"There are {len(names)} surveys for {count} ids. Give one, or one each.")
    return names if len(names) == count else pa.repeat(names[0], count)


def _measurement(name: str, given: Given) -> Given:
    values, unit = given.values, STANDARD_UNITS[name]
    try:
        if values.type != pa.float32() or name in ("ra", "dec"):
            values = stored_values(values.cast(pa.float64()))
        if given.unit not in ("", unit):
            own = re.sub(r"/ ?beam| beam-1", "", given.unit).strip()
            values = stored_values(converted(widen(values, "float"), own, unit))
    except ValueError as error:
        raise InputError(
            f"The column {name!r} does not hold {unit}: {error!s:.100}. Convert or rename it."
        ) from error
    if name in ("ra", "dec"):
        degrees = values.to_numpy(zero_copy_only=False)
        limit = 360 if name == "ra" else 90
        if (beyond := np.abs(degrees) > limit).any():
            raise InputError(
                f"Row {beyond.argmax() + 1} has {name} = {degrees[beyond][0]:g}, "
                "which is not on the sky. Give ICRS degrees, or null."
            )
        if name == "ra" and ((degrees < 0) | (degrees == 360)).any():
            values = stored_values(degrees % 360 % 360)
    return Given(values, unit, given.description)


def in_stored_units(
    column: Column,
    values: pa.Array,
    given: Given | None,
    surveys: pa.DictionaryArray,
    *,
    is_update: bool,
) -> tuple[Column, pa.Array]:
    """Convert each survey's values to the first unit that it gave the column, and note that.

    Values that were not ``given`` have been read from the database, and are in the unit that it
    shows. So are bare numbers that update sources. Those of new sources may be in any unit.
    """
    units, conversions = dict(column.units), {}
    if given is None or (is_update and not given.unit):
        conversions = {name: (shown, own) for name, (own, shown) in column.conversions.items()}
    if given is not None:
        present = surveys.dictionary
        if len(present) > 1:
            present = present.take(pc.unique(surveys.indices.filter(values.is_valid())))
        for name in present.to_pylist():
            unit, first = given.unit, units.setdefault(name, given.unit)
            if unit == first:
                continue
            if not (first and unit):
                units[name] = first or unit if is_update else MIXED
            elif first in UNKNOWN or not parsed(unit).is_equivalent(parsed(first)):
                units[name] = MIXED
            elif parsed(unit) != parsed(first):
                conversions[name] = unit, first
        column = replace(column, units=units, description=column.description or given.description)
    return column, converted_by_survey(values, surveys, conversions)


def read_columns(table: Any) -> dict[str, Given]:
    """Return a table's columns under names that differ in more than letter case."""
    source = _source_columns(table)
    if len(source) > MAX_COLUMNS:
        raise LimitError(f"The table has over {MAX_COLUMNS} columns. Keep those that you need.")
    names = [name for name, *_ in source]
    folded = [name.casefold() for name in names]
    # Of several spellings of one of our own names, such as RA and ra, the lower-case one wins.
    ours = {
        (names if name in names else folded).index(name): name for name in _OURS if name in folded
    }
    others = [name for index, name in enumerate(names) if index not in ours]
    renamed = iter(unique_names(others, [*OWN_NAMES, "anomaly_score", ""]))
    columns: dict[str, Given] = {}
    for index, (name, values, unit, description) in enumerate(source):
        given = Given(_column(name, values), unit, description or None)
        name = ours.get(index) or next(renamed)
        columns[name] = _measurement(name, given) if name in STANDARD_UNITS else given
    if len({len(given.values) for given in columns.values()}) > 1:
        raise InputError("The table's columns differ in length. Give each one value a source.")
    return columns


def keyed_columns(table: Any, survey: str | None) -> dict[str, Given]:
    """Like `read_columns`, with ``id`` checked and ``survey`` filled in if it is given."""
    columns = read_columns(table)
    if "id" not in columns:
        raise InputError("The table has no 'id' column. Give every source an id.")
    ids = key_texts(columns["id"].values, "id")
    columns["id"] = Given(ids)
    own = columns.pop("survey", None)
    if survey is not None:
        columns["survey"] = Given(survey_texts(survey, len(ids)))
        if own is not None and not own.values.equals(columns["survey"].values):
            columns[unique_names(["survey"], columns)[0]] = own
    elif own is not None:
        columns["survey"] = Given(key_texts(own.values, "survey"))
    return columns


def byte_rows(values: Any, what: str, count: int | None, width: int, dtype: Any) -> Any:
    """Return codes or vectors as a (count, width) array, refusing what would not fit exactly."""
    name = np.dtype(dtype).name
    if isinstance(values, list | tuple):
        values = [np.frombuffer(row, dtype) if isinstance(row, bytes) else row for row in values]
    try:
        rows = np.asarray(values)
    except ValueError:
        rows = np.asarray(None)
    if rows.size == 0 and (count == 0 or width == 0):
        return np.empty((count or 0, width), dtype)
    if rows.ndim != 2 or rows.shape[1] != width or count not in (None, len(rows)):
        raise InputError(
            f"The {what} have shape {rows.shape}, but this database needs "
            f"({'n' if count is None else count}, {width}) {name}. "
            "Give one row a source, made as the stored ones were."
        )
    if rows.dtype != dtype and (rows.dtype.kind not in "iu" or (rows.astype(dtype) != rows).any()):
        raise InputError(f"The {what} are {rows.dtype.name}. Give them as {name}.")
    return np.ascontiguousarray(rows, dtype)
