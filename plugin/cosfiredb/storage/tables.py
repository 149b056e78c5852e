"""From a caller's table, of any common sort, to Arrow columns of the kinds that we store."""

import json
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from cosfiredb.errors import InputError, LimitError
from cosfiredb.storage.schema import STANDARD_UNITS, widen

MAX_COLUMNS = 4096
MAX_KEY_BYTES = 4096
DEFAULT_SURVEY = "default"

# What results and record blocks call their own columns.
_RESERVED = {"query", "rank", "distance", "score", "#row", "#code", "#vector"}
_OURS = ("id", "survey", *STANDARD_UNITS)
OWN_NAMES = {*_RESERVED, *_OURS}


@dataclass(frozen=True)
class Given:
    """One column of a caller's table."""

    values: pa.Array
    unit: str = ""
    description: str | None = None


def _source_columns(table: Any) -> list[tuple[str, Any, str, str | None]]:
    if isinstance(table, pa.Table | pa.RecordBatch):
        notes = [field.metadata or {} for field in table.schema]
        return [
            (name, values, note.get(b"unit", b"").decode(), note.get(b"description", b"").decode())
            for name, values, note in zip(table.column_names, table.columns, notes, strict=True)
        ]
    if isinstance(table, list) and all(isinstance(row, Mapping) for row in table):
        names = dict.fromkeys(name for row in table for name in row) or {"id": None}
        table = {name: [row.get(name) for row in table] for name in names}
    if isinstance(table, np.ndarray) and table.dtype.names:
        table = {name: table[name] for name in table.dtype.names}
    if not hasattr(table, "keys"):
        raise InputError(
            f"A {type(table).__name__} is not a table. "
            "Give an astropy, Arrow or pandas table, or a dict of columns."
        )
    columns = [(str(name), table[name]) for name in table.keys()]  # noqa: SIM118
    return [
        (name, one, str(getattr(one, "unit", None) or ""), getattr(one, "description", None))
        for name, one in columns
    ]


def _to_arrow(values: Any) -> pa.Array:
    if isinstance(values, pa.Array | pa.ChunkedArray):
        return values
    if isinstance(values, str | bytes) or not hasattr(values, "__len__"):
        raise TypeError("it is one value and not a column")
    mask = None
    if isinstance(values, np.ndarray):
        # Both numpy.ma and astropy's Masked keep theirs as .mask.
        mask = np.broadcast_to(getattr(values, "mask", False), values.shape)
        values = np.asarray(getattr(values, "unmasked", values))
        if values.ndim > 1:
            values, mask = np.ma.MaskedArray(values, mask).tolist(), None
        elif values.dtype.kind in "OcV":
            values = values.tolist()
        elif values.dtype.kind == "S":
            values = np.strings.decode(values, "utf-8", "replace")
        else:
            values = values.astype(values.dtype.newbyteorder("="), copy=False)
    mask = np.ascontiguousarray(mask) if mask is not None and mask.any() else None
    try:
        return pa.array(values, mask=mask, from_pandas=True)
    except (pa.ArrowInvalid, pa.ArrowTypeError, pa.ArrowNotImplementedError, OverflowError):
        # Mixed values lose nothing as text.
        texts = [
            None if one is None or one is np.ma.masked or one != one else str(one) for one in values
        ]
        return pa.array(texts, pa.string(), mask=mask)


def stored_values(values: Any) -> pa.Array:
    """Return a column as bool, int64, float32, float64 or string, with NaN made null."""
    values = _to_arrow(values)
    if isinstance(values, pa.ChunkedArray):
        values = values.chunk(0) if values.num_chunks == 1 else values.combine_chunks()
    if pa.types.is_dictionary(values.type):
        values = values.dictionary_decode()
    type_ = values.type
    if values.null_count == len(values):
        return pa.nulls(len(values), pa.float64())
    if pa.types.is_boolean(type_):
        return values
    if pa.types.is_integer(type_) and (type_ != pa.uint64() or pc.max(values).as_py() < 2**63):
        return values.cast(pa.int64())
    if pa.types.is_floating(type_) or pa.types.is_decimal(type_):
        values = values.cast(pa.float32() if type_.bit_width <= 32 else pa.float64())
        is_nan = pc.is_nan(values)
        return pc.if_else(is_nan, None, values) if is_nan.true_count else values
    if pa.types.is_nested(type_):
        rows = values.to_pylist()
        values = pa.array([None if row is None else json.dumps(row, default=str) for row in rows])
    return values.cast(pa.string())


def _column(name: str, values: Any) -> pa.Array:
    try:
        return stored_values(values)
    except (pa.ArrowException, TypeError, ValueError) as error:
        raise InputError(
            f"The column {name!r} cannot be stored: {error!s:.100}. "
            "Give numbers or UTF-8 text, under 2 GB of it in one call."
        ) from error


def key_texts(values: Any, what: str) -> pa.Array:
    """Return ids or survey names, given as one or as many, as a string array."""
    if isinstance(values, str | bytes | int | np.integer):
        values = [values]
    elif not hasattr(values, "__len__") or isinstance(values, set | frozenset):
        values = list(values) if np.iterable(values) else [values]
    texts = widen(_column(what, values), "text")
    if len(texts):
        lengths = pc.min_max(pc.binary_length(texts)).as_py()
        if texts.null_count or not lengths["min"]:
            place = next(place for place, text in enumerate(texts.to_pylist()) if not text)
            raise InputError(f"Row {place + 1} has no {what}. Give every source one.")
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
            from astropy.units import Unit

            given_unit = Unit(given.unit.lower() if given.unit.startswith("DEG") else given.unit)
            if "beam" in given.unit:
                given_unit = given_unit * Unit("beam")
            values = pc.multiply(values.cast(pa.float64()), given_unit.to(unit))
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


def read_columns(table: Any) -> dict[str, Given]:
    """Return a table's columns under names that differ in more than letter case."""
    source = _source_columns(table)
    if len(source) > MAX_COLUMNS:
        raise LimitError(f"The table has over {MAX_COLUMNS} columns. Keep those that you need.")
    spelled = {name for name, *_ in source}
    folded = {name.casefold() for name in spelled}
    columns: dict[str, Given] = {}
    taken = {*_RESERVED, "anomaly_score"}
    for name, values, unit, description in source:
        given = Given(_column(name, values), unit, description or None)
        lower = name.casefold()
        if lower in _OURS and lower not in spelled and lower not in taken:
            name = lower
        if lower in taken or (lower in _OURS and name != lower) or not name:
            name += "_cat"
            while name.casefold() in taken | folded:
                name += "_cat"
        taken.add(name.casefold())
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
            columns.setdefault("survey_cat", own)
    elif own is not None:
        columns["survey"] = Given(key_texts(own.values, "survey"))
    return columns


def byte_rows(values: Any, what: str, count: int | None, width: int, dtype: Any) -> Any:
    """Return codes or vectors as a (count, width) array, refusing what would not fit exactly."""
    name = np.dtype(dtype).name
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
