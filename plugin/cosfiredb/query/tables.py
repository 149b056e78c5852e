"""Rows of a view as astropy and Arrow tables, with units.

A table has every column that was asked for, whichever surveys its rows come from, so that all
pages have the same. With many surveys that is thousands of columns, of which a program reads few.
Those that only some surveys have are therefore read when they are first used.
"""

from collections.abc import Iterable, Mapping, Sequence
from functools import lru_cache
from typing import TYPE_CHECKING, Any

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from cosfiredb.columns.schema import ARROW_TYPES, Column, need_column
from cosfiredb.columns.tables import MAX_COLUMNS
from cosfiredb.lazy import lazy
from cosfiredb.query.filters.units import result_unit
from cosfiredb.ranges import Mask
from cosfiredb.storage import ReadSnapshot, RowSet

if TYPE_CHECKING:
    from cosfiredb.results.table import Results

Inserted = Mapping[str, Mapping[str, Any]]

# NumPy pads text to its longest cell. Past this size, very uneven text is kept as objects instead.
_MOST_PADDED_CHARACTERS = 1 << 25


def _public_columns(view: ReadSnapshot) -> tuple[Column, ...]:
    if "public_columns" not in view.derived:
        public = (column for name, column in view.columns.items() if not name.startswith("_"))
        view.derived["public_columns"] = tuple(public)
    columns: tuple[Column, ...] = view.derived["public_columns"]
    return columns


def chosen_columns(
    view: ReadSnapshot, names: Iterable[str] | None, *always: str
) -> Sequence[Column]:
    """Return the named columns after ``always``; by default, all that are not hidden."""
    if names is None:
        return _public_columns(view)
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


@lru_cache(256)
def _masked_attributes(dtype: np.dtype[Any]) -> dict[str, Any]:
    from astropy.table import MaskedColumn

    return dict(vars(MaskedColumn(np.zeros(1, dtype), mask=[True])))


def _filled(blank: Any, data: NDArray[Any], nulls: Mask | None = None) -> Any:
    """Return a column like ``blank`` that holds ``data``.

    This is several times quicker than astropy's constructors, which set each attribute twice.
    """
    from astropy.table import MaskedColumn

    type_ = type(blank) if nulls is None else MaskedColumn
    if data.dtype.hasobject:
        notes = {"name": blank.name, "unit": blank.unit, "description": blank.description}
        return type_(data, copy=False, **notes, **({} if nulls is None else {"mask": nulls}))
    column = np.ndarray.__new__(type_, data.shape, data.dtype, data.data)
    own = vars(blank) | {"_meta": {}, "indices": []}
    if nulls is not None:
        usual = _masked_attributes(data.dtype)
        inherited = {name: own.get(name, value) for name, value in usual["_optinfo"].items()}
        vars(column).update(usual, _mask=nulls, _fill_value=usual["_fill_value"].copy())
        vars(column).update(_optinfo=inherited, _basedict=dict(inherited))
    vars(column).update(own)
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


def hit_columns(query: Any, rank: Any, distance: Any, dissimilarity: Any = None) -> Inserted:
    """Say where a search's own columns stand among the stored ones."""
    ordering = {} if dissimilarity is None else {"dissimilarity": dissimilarity}
    return {"id": {"query": query, "rank": rank}, "survey": {"distance": distance, **ordering}}


def fits_beside_hits(name: str) -> bool:
    """Say whether hits can show a stored column. Release 0.1.0 let one take this name."""
    return name.lower() != "dissimilarity"


def _early_columns(view: ReadSnapshot, columns: Sequence[Column]) -> list[Column]:
    """Return the columns to read at once.

    The others are those that only some surveys have, in one unit, so that none needs a warning.
    """
    is_default = columns is _public_columns(view)
    early: list[Column] | None = view.derived.get("early_columns") if is_default else None
    if early is None:
        surveys = view.manifest.surveys.keys()
        early = [
            column
            for column in columns
            if len(set(column.units.values())) != 1 or column.units.keys() >= surveys
        ]
    if is_default:
        view.derived["early_columns"] = early
    return early


class LateColumns:
    """The columns of a table, of which those that only some surveys have are made on first use.

    Parameters
    ----------
    made
        The other columns, by name.
    """

    def __init__(
        self,
        row_set: RowSet,
        columns: Sequence[Column],
        before: Inserted,
        surveys: Iterable[str],
        made: dict[str, Any],
    ) -> None:
        self._columns, self._before, self._surveys, self._made = columns, before, surveys, made
        self._source: RowSet | dict[str, tuple[NDArray[Any], Mask | None]] = row_set
        self.rows = len(row_set)

    @lazy
    def _by_name(self) -> dict[str, Column]:
        return {column.name: column for column in self._columns}

    def names(self) -> list[str]:
        return [name for own in self._by_name for name in (*self._before.get(own, ()), own)]

    def _read(self, column: Column) -> tuple[NDArray[Any], Mask | None]:
        if isinstance(source := self._source, dict):
            return source[column.name]
        with source.view.diagnosing():
            return _numpy(source, column)

    def finish(self) -> None:
        unread = [column for column in self._columns if column.name not in self._made]
        self._source = {column.name: self._read(column) for column in unread}

    def __getitem__(self, name: str) -> Any:
        if name not in self._made:
            column = self._by_name[name]
            blank = _blank(name, column.unit_in(self._surveys), column.description)
            self._made.setdefault(name, _filled(blank, *self._read(column)))
        return self._made[name]


def to_astropy(
    row_set: RowSet,
    columns: Sequence[Column],
    *,
    before: Inserted | None = None,
    meta: Mapping[str, Any] | None = None,
) -> "Results":
    """Build a table. ``before`` maps a stored column's name to new columns that precede it."""
    from cosfiredb.results.table import Results  # Importing astropy.table is slow.

    view, table, before = row_set.view, Results(), before or {}
    row_set.expect(columns)
    made: dict[str, Any] = {}
    surveys: Iterable[str] = view.manifest.surveys
    if len(view.manifest.surveys) > 1 and len(row_set):
        surveys = set(row_set.texts(view.columns["survey"]).tolist())
    for inserted in before.values():
        made |= {name: _filled(_blank(name, None, None), data) for name, data in inserted.items()}
    early = _early_columns(view, columns)
    for column in early:
        blank = _blank(column.name, result_unit(column, surveys), column.description)
        made[column.name] = _filled(blank, *_numpy(row_set, column))
    late = LateColumns(row_set, columns, before, surveys, made)
    if len(early) < len(columns):
        view.late_readers.add(late)
        table.defer(late)
    else:
        table.adopt(made[name] for name in late.names())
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
    row_set.expect(columns)
    return pa.Table.from_arrays([row_set.read(column) for column in columns], schema=schema)
