"""Make a union hold each source once, under an id of its own.

A row that repeats another shard's is hidden. A source whose record is no longer any one row, since
it has the values of two or a new id, is hidden too, and put in one more small shard: the *patch*.
"""

import re
from collections.abc import Callable, Iterator, Set
from dataclasses import dataclass, field, replace
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from cosfiredb.columns.edits import EDITED, differing, edited_cells
from cosfiredb.columns.schema import ID, STANDARD_UNITS, SURVEY, Column
from cosfiredb.discovery.scores import SCORE_COLUMN
from cosfiredb.ranges import Indices, Mask
from cosfiredb.storage import (
    BY_USER,
    GIVEN,
    OBJECT_ID,
    Manifest,
    addresses_around,
    removals,
    scratch_view,
)
from cosfiredb.union.columns import shown_by_survey
from cosfiredb.union.shards import Shard
from cosfiredb.union.snapshot import UnionSnapshot
from cosfiredb.union.suspects import (
    rows_in_galaxies,
    rows_with_ids,
    rows_with_qualifiers,
    shared_surveys,
    suspects,
)
from cosfiredb.union.twins import Identities, Twins, same_sources

_OF_ITS_OWN_CUT = {"_fit", "_image", "_cut", "beam_arcsec", "beam_origin"}
_NONE = np.empty(0, np.int64)

Measured = Callable[[], Set[str]]  # returns the names of the columns that come with a code


@dataclass
class Overlaps:
    """How a union differs from its shards side by side.

    Attributes
    ----------
    hidden
        The addresses of the rows that are left out.
    patches
        A shard for each survey that needs one.
    pictured_by
        For each row of the patches, the address of the row whose code and thumbnail it has.
    new_ids
        The ids that have changed, by the shard's number, the survey and the stored id.
    """

    hidden: Indices = field(default_factory=_NONE.copy)
    patches: list[Shard] = field(default_factory=list)
    pictured_by: Indices = field(default_factory=_NONE.copy)
    new_ids: dict[tuple[int, str, str], str] = field(default_factory=dict)


def short_name(folder: Path) -> str:
    """Return what a database is called in the names of columns and projects that come from it."""
    return re.sub(r"\W+", "_", folder.stem).strip("_")[:24] or "other"


def _removed_by_user(shard: Shard) -> list[pa.Table]:
    contents = filter(None, map(shard.store.blob, shard.store.state(removals.PREFIX)))
    return [table.filter(table[BY_USER]) for table in map(removals.read, contents)]


def _barred(view: UnionSnapshot) -> Iterator[Indices]:
    """Yield the rows whose source a user has removed from an earlier shard."""
    for number, tables in enumerate(view.gather(range(len(view.shards) - 1), _removed_by_user)):
        later = {name for shard in view.shards[number + 1 :] for name in shard.manifest.surveys}
        for table in tables:
            for survey in later.intersection(pc.unique(table["survey"]).to_pylist()):
                own = table.filter(pc.equal(table["survey"], survey))
                gone = Identities.of(dict(zip(own.column_names, own.columns, strict=True)))
                seen = gone.sightings
                near = addresses_around(view, seen.ra_deg, seen.dec_deg, seen.reach_deg())
                near = near[view.split(near).texts(SURVEY) == survey]
                near = np.union1d(near, rows_with_ids(view, survey, own["id"].combine_chunks()))
                left = np.arange(len(own))
                for shard in np.unique(view.shard_of(near)).tolist():
                    rows = near[view.shard_of(near) == shard]
                    pairs = same_sources(Identities.read(view.split(rows)), gone.take(left))
                    if shard > number:
                        yield rows[pairs.first]
                    else:
                        left = np.delete(left, pairs.second)


def find_overlaps(view: UnionSnapshot, measured: Measured) -> Overlaps:
    """Compare the shards of a view that hides nothing yet. Only a survey's own rows can meet."""
    barred = np.unique(np.concatenate([_NONE, *_barred(view)]))
    found = Overlaps(barred)
    for survey in shared_surveys(view):
        if len(addresses := suspects(view, survey)):
            ids = view.split(addresses).read(ID)
            addresses = np.union1d(addresses, rows_in_galaxies(view, survey, ids))
            if len(addresses := np.setdiff1d(addresses, barred)):
                addresses = addresses[view.split(addresses).numbers().argsort()]
                _Combiner(view, survey, addresses, measured).add_to(found)
    return found


class _Combiner:
    """Combines the records of those suspects of one survey that meet or need new ids."""

    def __init__(
        self, view: UnionSnapshot, survey: str, addresses: Indices, measured: Measured
    ) -> None:
        self._view, self._survey, self._measured = view, survey, measured
        row_set, shards = view.split(addresses), view.shard_of(addresses)
        rows = Identities.read(row_set)
        reserved = set(view.split(rows_with_qualifiers(view, survey)).texts(ID).tolist())
        twins = Twins(rows, shards, reserved)
        is_renamed = twins.ids != rows.sightings.ids
        self._new_ids = {
            (int(shards[at]), survey, rows.sightings.ids[at]): twins.ids[at]
            for at in np.flatnonzero(is_renamed).tolist()
        }
        stored = row_set.read_named([OBJECT_ID])[OBJECT_ID].to_pylist()
        keys = zip(shards.tolist(), stored, strict=True)
        mains = np.array([self._new_ids.get((at, survey, own), own) for at, own in keys], object)
        is_renamed |= mains != np.array(stored, object)
        involved = np.flatnonzero(is_renamed | (np.bincount(twins.firsts)[twins.firsts] > 1))

        self._rows = view.split(addresses[involved])
        self._is_first, self._is_changed = twins.firsts[involved] == involved, is_renamed[involved]
        self._meetings = [
            own._replace(new=involved.searchsorted(own.new), held=involved.searchsorted(own.held))
            for own in twins.meetings
            if len(own.new)
        ]
        columns = [own for own in view.columns.values() if own.name not in view.rescored]
        self._rows.expect(columns)
        self._values = {own.name: self._rows.read(own) for own in columns}
        self._values["id"] = pa.array(twins.ids[involved], pa.string())
        if OBJECT_ID in self._values and self._values[OBJECT_ID].type == pa.string():
            self._values[OBJECT_ID] = pa.array(mains[involved], pa.string())
        nulls = pa.nulls(len(involved))
        self._edits = edited_cells(self._values.get(EDITED, nulls))
        self._is_unmarked = self._values.get(GIVEN, nulls).is_null().to_numpy(False)

    def _may_be_edited(self, name: str) -> bool:
        is_ours = name[0] == "_" or name in ("id", "survey", "file", SCORE_COLUMN, *STANDARD_UNITS)
        return not is_ours and name not in _OF_ITS_OWN_CUT and name not in self._measured()

    def _combined(self, column: Column) -> Iterator[tuple[Column, pa.Array]]:
        """Yield a column for the first row of each source, and any that keep a user's values."""
        name, values = column.name, self._values[column.name]
        has, source = values.is_valid().to_numpy(False), np.arange(len(values))
        is_edited = self._edits.get(name, np.zeros(len(values), bool)) & has
        asides = []
        for meeting in self._meetings:
            new, old = meeting.new, source[meeting.held]
            differs = differing(values.take(new), values.take(old))
            if not differs.any():
                continue
            wins = meeting.takes_cut if name in _OF_ITS_OWN_CUT else meeting.takes_row
            if name not in _OF_ITS_OWN_CUT and (wins != meeting.takes_code)[differs].any():
                wins = meeting.takes_code if name in self._measured() else wins
            # In a record that was added from Python, any value may be its user's.
            is_unknown = self._is_unmarked[new] & self._is_unmarked[old] & has[old]
            is_unknown &= (is_unknown & differs).any() and self._may_be_edited(name)
            is_set = is_edited[old] | is_unknown
            takes = differs & ~is_set & (wins | ~has[old] | is_edited[new])
            source[meeting.held[takes]] = new[takes]
            self._is_changed[meeting.held[takes]] = True
            if (clashes := differs & is_set & (is_edited[new] | is_unknown)).any():
                other = np.full(len(values), -1)
                other[meeting.held[clashes]] = new[clashes]
                self._is_changed[meeting.held[clashes]] = True
                suffix = short_name(self._view.shards[meeting.shard].folder)
                aside = values.take(pa.array(other, mask=other < 0))
                asides.append((replace(column, name=f"{name}_{suffix}"), aside))
        yield column, values.take(source)
        yield from asides

    def _code_sources(self) -> Indices:
        source = np.arange(len(self._rows))
        for meeting in self._meetings:
            source[meeting.held[meeting.takes_code]] = meeting.new[meeting.takes_code]
            self._is_changed[meeting.held[meeting.takes_code]] = True
        return source

    def add_to(self, found: Overlaps) -> None:
        view, addresses = self._view, self._rows.addresses
        combined = [pair for name in self._values for pair in self._combined(view.columns[name])]
        pictured_by = addresses[self._code_sources()]
        is_patched: Mask = self._is_first & self._is_changed
        found.hidden = np.concatenate([found.hidden, addresses[is_patched | ~self._is_first]])
        found.new_ids |= self._new_ids
        if not is_patched.any():
            return
        columns, values = dict[str, Column](), dict[str, pa.Array]()
        for column, cells in combined:
            unit = shown_by_survey(column).get(self._survey)
            units = {} if unit is None else {self._survey: unit}
            if (earlier := values.get(column.name)) is None:
                columns[column.name] = replace(column, units=units)
                values[column.name] = cells.filter(is_patched)
            elif earlier.type == cells.type:
                values[column.name] = pc.coalesce(earlier, cells.filter(is_patched))
        manifest = Manifest(view.layout, view.manifest.fingerprint, columns=(*columns.values(),))
        pictured = view.split(pictured_by[is_patched])
        patch = scratch_view(manifest, pictured.codes(), pictured.vectors(), values)
        patch.manifest = replace(patch.manifest, version=0, generation=0)
        found.patches.append(Shard(patch))
        found.pictured_by = np.concatenate([found.pictured_by, pictured.addresses])
