"""Rows of a view as astropy and Arrow tables, with units."""

from collections.abc import Iterable, Mapping, Sequence
from functools import lru_cache
from typing import TYPE_CHECKING, Any

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from cosfiredb.storage.schema import ARROW_TYPES, Column, need_column
from cosfiredb.storage.view import Picked, View

if TYPE_CHECKING:
    from cosfiredb.results.table import Results

# NumPy pads text to its longest cell, so past this a few long cells would fill the memory.
_MOST_PADDED_CHARACTERS = 1 << 25


def chosen_columns(view: View, names: Iterable[str] | None, *always: str) -> list[Column]:
    """Return the named columns after ``always``; by default, all that are not hidden."""
    if names is None:
        return [column for name, column in view.columns.items() if not name.startswith("_")]
    names = [names] if isinstance(names, str) else names
    found = (need_column(view.columns, str(name)) for name in (*always, *names))
    return list({column.name: column for column in found}.values())


def provenance(view: View) -> dict[str, Any]:
    return {"model": view.manifest.fingerprint, "database_version": view.manifest.version}


@lru_cache(256)
def _unit(text: str) -> Any:
    from astropy.units import Unit

    return Unit(text, parse_strict="silent")


def _numpy(picked: Picked, column: Column) -> NDArray[Any]:
    if column.kind in ("float", "float32", "empty"):
        data = picked.floats(column)
        nulls = np.isnan(data)
        return np.ma.MaskedArray(data, nulls) if nulls.any() else data
    values = picked.read(column)
    nulls = values.is_null().to_numpy(False) if values.null_count else None
    if nulls is not None:
        values = values.fill_null({"text": "", "bool": False}.get(column.kind, 0))
    data = values.to_numpy(False, True)
    if column.kind == "text":
        longest = max(map(len, data.tolist()), default=1) or 1
        if longest * len(data) <= max(_MOST_PADDED_CHARACTERS, 4 * values.nbytes):
            data = data.astype(f"U{longest}")
    return data if nulls is None else np.ma.MaskedArray(data, nulls)


def to_astropy(
    picked: Picked,
    columns: Sequence[Column],
    *,
    extra: Mapping[int, tuple[str, NDArray[Any]]] | None = None,
    meta: Mapping[str, Any] | None = None,
) -> "Results":
    """Build a table. ``extra`` holds further (name, values), by the place that they are to have."""
    from cosfiredb.results.table import Results

    named = [(column.name, _numpy(picked, column)) for column in columns]
    for place, one in sorted((extra or {}).items()):
        named.insert(place, one)
    table = Results([data for _, data in named], names=[name for name, _ in named], copy=False)
    table.meta = provenance(picked.view) | dict(meta or {})
    surveys: Any = picked.view.manifest.surveys
    if len(surveys) > 1 and len(picked) and "survey" in table.columns:
        surveys = set(table["survey"].tolist())
    for column in columns:
        if unit := column.unit_in(surveys):
            table.columns[column.name].unit = _unit(unit)
        if column.description:
            table.columns[column.name].description = column.description
    return table


def arrow_schema(view: View, columns: Sequence[Column], surveys: Iterable[str]) -> pa.Schema:
    def field(column: Column) -> pa.Field:
        notes = {"unit": column.unit_in(surveys), "description": column.description}
        known = {name: text for name, text in notes.items() if text}
        return pa.field(column.name, ARROW_TYPES[column.kind], metadata=known or None)

    notes = {name: str(value) for name, value in provenance(view).items() if value is not None}
    return pa.schema(map(field, columns), notes)


def to_arrow(picked: Picked, columns: Sequence[Column], schema: pa.Schema) -> pa.Table:
    return pa.Table.from_arrays([picked.read(column) for column in columns], schema=schema)
