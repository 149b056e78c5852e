"""Lay new values over stored records, and keep whatever is their user's."""

from collections import Counter
from collections.abc import Callable, Set
from contextlib import suppress
from dataclasses import dataclass, field

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from cosfiredb.columns.cells import stored_values
from cosfiredb.columns.edits import EDITED, differing, edited_cells, with_edits
from cosfiredb.columns.schema import STANDARD_UNITS, Column, converted, widen
from cosfiredb.ranges import Mask
from cosfiredb.storage import GIVEN

_Columns = dict[str, tuple[pa.Field, pa.Array]]  # by their names in lower case


@dataclass
class Overlay:
    """A column that the new values lack is kept, and so is each value that the user has set.

    Attributes
    ----------
    measured
        Returns the names of the columns that come from pixels.
    other_user
        For values from another database, what to call it. Their nulls then erase nothing, and a
        value that both users have set is kept in a second column with this suffix.
    clashes
        How many of the user's values were kept although the new ones differ, by column.
    """

    measured: Callable[[], Set[str]]
    other_user: str | None = None
    clashes: Counter[str] = field(default_factory=Counter)

    def apply(self, old: pa.Table, new: pa.Table, *, weak: Set[str] = frozenset()) -> pa.Table:
        """Return the records as they will be. The columns in ``weak`` only fill gaps."""
        ours, theirs = _Side(old), _Side(new)
        # Release 0.1.0 did not mark a user's values, so any that no row accounts for may be one.
        if (gets_marks := ours.is_unmarked & ~theirs.is_unmarked).any():
            for key in filter(self._may_be_edited, ours.columns):
                ours.mark(key, gets_marks & ours.has(key) & ~theirs.has(key))
        for key, (own_field, values) in theirs.columns.items():
            if key in ours.columns:
                values = self._combined(key, ours, theirs, is_weak=own_field.name in weak)
            ours.columns[key] = own_field, values
            ours.mark(key, theirs.is_edited(key))
        return ours.table()

    def _may_be_edited(self, key: str) -> bool:
        is_ours = key[0] in "_#" or key in ("id", "file", *STANDARD_UNITS)
        return not is_ours and key not in self.measured()

    def _combined(self, key: str, ours: "_Side", theirs: "_Side", *, is_weak: bool) -> pa.Array:
        own_field = theirs.columns[key][0]
        stored, values = _comparable(*ours.columns[key], *theirs.columns[key])
        keep = is_set = ours.is_edited(key) & ours.has(key)
        clash = is_set & differing(values, stored)
        if self.other_user:
            is_unknown = ours.is_unmarked & theirs.is_unmarked & self._may_be_edited(key)
            is_set = is_set | (is_unknown & ours.has(key))
            clash = is_set & (theirs.is_edited(key) | is_unknown) & differing(values, stored)
            keep = is_set | (
                ours.has(key) & (~theirs.has(key) | (is_weak & ~theirs.is_edited(key)))
            )
            if clash.any():
                self._set_aside(own_field, pc.if_else(clash, values, None), ours)
        self.clashes[own_field.name] += int(clash.sum())
        return pc.if_else(keep, stored, values)

    def _set_aside(self, own_field: pa.Field, values: pa.Array, ours: "_Side") -> None:
        aside = own_field.with_name(f"{own_field.name}_{self.other_user}")
        if (key := aside.name.lower()) in ours.columns:
            earlier, values = _comparable(*ours.columns[key], aside, values)
            values = pc.coalesce(values, earlier)
        ours.columns[key] = aside, values
        ours.mark(key, ours.has(key) & ~ours.is_unmarked)


class _Side:
    """The columns of some records, by their names in lower case, and which cells a user has set."""

    def __init__(self, table: pa.Table) -> None:
        self._none = np.zeros(len(table), bool)
        self.columns = _by_name(table)
        _, cells = self.columns.pop(EDITED, (None, pa.nulls(len(table))))
        # A value that its user has set to null is the catalogues' again.
        marks = edited_cells(cells).items()
        self._edits = {name.lower(): mask & self.has(name.lower()) for name, mask in marks}
        self.is_unmarked = ~self.has(GIVEN)

    def has(self, key: str) -> Mask:
        if key not in self.columns:
            return self._none
        return np.asarray(self.columns[key][1].is_valid().to_numpy(zero_copy_only=False))

    def is_edited(self, key: str) -> Mask:
        return self._edits.get(key, self._none)

    def mark(self, key: str, cells: Mask) -> None:
        self._edits[key] = self.is_edited(key) | cells

    def table(self) -> pa.Table:
        marks = {own.name: self.is_edited(key) for key, (own, _) in self.columns.items()}
        edited = with_edits(pa.nulls(len(self._none)), {n: m for n, m in marks.items() if m.any()})
        columns = list(self.columns.values())
        if edited.null_count < len(edited):
            columns.append((pa.field(EDITED, pa.string()), edited))
        schema = pa.schema(own.with_type(values.type) for own, values in columns)
        return pa.table([values for _, values in columns], schema)


def is_changed(old: pa.Table, new: pa.Table) -> Mask:
    """Say which records differ in any column."""
    before, changed = _by_name(old), np.zeros(len(old), bool)
    for key, (own_field, values) in _by_name(new).items():
        stored = pa.nulls(len(old), values.type)
        if key in before:
            stored, values = _comparable(*before[key], own_field, values)
        changed |= differing(values, stored) | differing(stored, values)
    return changed


def _by_name(table: pa.Table) -> _Columns:
    pairs = zip(table.schema, table.columns, strict=True)
    return {
        own.name.lower(): (
            own,
            values.combine_chunks() if own.name[0] == "#" else stored_values(values),
        )
        for own, values in pairs
    }


def _comparable(
    old_field: pa.Field, old: pa.Array, new_field: pa.Field, new: pa.Array
) -> tuple[pa.Array, pa.Array]:
    """Return stored values in the unit of the new ones, and both as one type."""
    unit, wanted = (
        (own.metadata or {}).get(b"unit", b"").decode() for own in (old_field, new_field)
    )
    if unit and wanted and unit != wanted:
        with suppress(ValueError):
            old = converted(old, unit, wanted)
    if old.type == new.type:
        return old, new
    if pa.binary() in (old.type, new.type):
        return old.cast(pa.binary()), new.cast(pa.binary())
    kind = Column("").admitting(old).admitting(new).kind
    return widen(old, kind), widen(new, kind)
