"""Rows of a view as astropy and Arrow tables, with units."""

from collections.abc import Iterable, Mapping, Sequence
from functools import lru_cache
from typing import TYPE_CHECKING, Any

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from cosfiredb.columns.schema import ARROW_TYPES, Column, need_column
from cosfiredb.columns.tables import MAX_COLUMNS
from cosfiredb.query.filters.units import result_unit
from cosfiredb.ranges import Mask
from cosfiredb.storage import ReadSnapshot, RowSet

if TYPE_CHECKING:
    from cosfiredb.results.table import Results

Inserted = Mapping[str, Mapping[str, Any]]

# NumPy pads text to its longest cell. Past this size, very uneven text is kept as objects instead.
_MOST_PADDED_CHARACTERS = 1 << 25


def chosen_columns(view: ReadSnapshot, names: Iterable[str] | None, *always: str) -> list[Column]:
    """Return the named columns after ``always``; by default, all that are not hidden."""
    if names is None:
        return [column for name, column in view.columns.items() if not name.startswith("_")]
    names = [names] if isinstance(names, str) or not np.iterable(names) else names
    found = (need_column(view.columns, str(name)) for name in (*always, *names))
    return list({column.name: column for column in found}.values())


def provenance(view: ReadSnapshot) -> dict[str, Any]:
    return {"model": view.manifest.fingerprint, "database_version": view.manifest.version}


@lru_cache(2 * MAX_COLUMNS)
def _blank(name: str, unit: str | None, description: str | None) -> Any:
    from astropy.table import Column as TableColumn
    from astropy.units import Unit

    parsed = Unit(unit, parse_strict="silent") if unit else None
    return TableColumn(name=name, unit=parsed, description=description)


def _filled(blank: Any, data: NDArray[Any], nulls: Mask | None = None) -> Any:
    """Return a column like ``blank`` that holds ``data``."""
    if nulls is not None or data.dtype.hasobject:
        from astropy.table import MaskedColumn

        notes = {"name": blank.name, "unit": blank.unit, "description": blank.description}
        if nulls is None:
            return type(blank)(data, copy=False, **notes)
        return MaskedColumn(data, mask=nulls, copy=False, **notes)
    # astropy's constructor sets each attribute twice in Python: a third of a whole IVF search.
    column = np.ndarray.__new__(type(blank), data.shape, data.dtype, data.data)
    vars(column).update(vars(blank), indices=[])
    column.meta = None
    return column


def _numpy(row_set: RowSet, column: Column) -> tuple[NDArray[Any], Mask | None]:
    """Return a column's values, and where they are null if any is."""
    if column.kind in ("float", "float32", "empty"):
        floats = row_set.floats(column)
        return floats, nulls if np.count_nonzero(nulls := np.isnan(floats)) else None
    if column.kind != "text":
        values = row_set.read(column)
        data = values.fill_null(False if column.kind == "bool" else 0).to_numpy(False, True)
        return data, values.is_null().to_numpy(False) if values.null_count else None
    texts, missing = row_set.texts(column), None
    if None in texts.tolist():
        missing = np.array([text is None for text in texts])
        texts[missing] = ""
    lengths = list(map(len, texts.tolist()))
    longest = max(lengths, default=1) or 1
    is_ragged = longest * len(texts) > max(_MOST_PADDED_CHARACTERS, 4 * sum(lengths))
    return texts if is_ragged else texts.astype(f"U{longest}"), missing


def hit_columns(query: Any, rank: Any, distance: Any) -> Inserted:
    """Say where a search's own columns stand among the stored ones."""
    return {"id": {"query": query, "rank": rank}, "survey": {"distance": distance}}


def to_astropy(
    row_set: RowSet,
    columns: Sequence[Column],
    *,
    before: Inserted | None = None,
    meta: Mapping[str, Any] | None = None,
) -> "Results":
    """Build a table. ``before`` maps a stored column's name to new columns that precede it."""
    from cosfiredb.results.table import Results  # Importing astropy.table is slow.

    view, table, made = row_set.view, Results(), []
    surveys: Iterable[str] = view.manifest.surveys
    if len(view.manifest.surveys) > 1 and len(row_set):
        surveys = set(row_set.texts(view.columns["survey"]).tolist())
    for column in columns:
        for name, data in (before or {}).get(column.name, {}).items():
            made.append(_filled(_blank(name, None, None), data))
        blank = _blank(column.name, result_unit(column, surveys), column.description)
        made.append(_filled(blank, *_numpy(row_set, column)))
    for filled in made:  # Table(made) would wrap every column a second time
        table.columns[filled.name] = filled
        filled.parent_table = table
    table.meta = provenance(view) | dict(meta or {})
    return table


def arrow_schema(
    view: ReadSnapshot, columns: Sequence[Column], surveys: Iterable[str]
) -> pa.Schema:
    def field(column: Column) -> pa.Field:
        notes = {"unit": result_unit(column, surveys), "description": column.description}
        known = {name: text for name, text in notes.items() if text}
        return pa.field(column.name, ARROW_TYPES[column.kind], metadata=known or None)

    notes = {name: str(value) for name, value in provenance(view).items() if value is not None}
    return pa.schema(map(field, columns), notes)


def to_arrow(row_set: RowSet, columns: Sequence[Column], schema: pa.Schema) -> pa.Table:
    return pa.Table.from_arrays([row_set.read(column) for column in columns], schema=schema)
