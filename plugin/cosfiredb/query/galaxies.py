"""Which rows are components of one galaxy.

A row's ``object_id`` is the id of its galaxy's *main row*, in the same survey. A row is a galaxy
by itself if that is null, or if its ``n_components`` is 1. So is every row of a database that lacks
either column, since a catalogue's own ``object_id`` may mean anything.
"""

from collections.abc import Callable
from weakref import WeakKeyDictionary

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from cosfiredb.ranges import Indices, Mask, expand
from cosfiredb.storage import (
    MISSING,
    N_COMPONENTS,
    OBJECT_ID,
    ReadSnapshot,
    RowSet,
    Segment,
    addresses_in,
)
from cosfiredb.storage.scan import Hashes, key_hashes

_NONE = np.empty(0, np.int64)
_indexes: WeakKeyDictionary[Segment, tuple[Hashes, Indices]] = WeakKeyDictionary()


def has_galaxies(view: ReadSnapshot) -> bool:
    """Say whether any galaxy of a database may have several rows."""
    named, counted = view.columns.get(OBJECT_ID), view.columns.get(N_COMPONENTS)
    return bool(named and counted and named.kind == "text" and counted.kind != "text")


def _components(row_set: RowSet) -> tuple[Indices, pa.Array, pa.Array]:
    """Return which rows may share their galaxy, and the survey and id of each one's main row."""
    view = row_set.view
    if has_galaxies(view):
        which = np.flatnonzero(row_set.floats(view.columns[N_COMPONENTS]) != 1)
        if len(which):
            some = view.split(row_set.addresses[which])
            surveys, mains = some.read(view.columns["survey"]), some.read(view.columns[OBJECT_ID])
            named = pc.not_equal(mains, "").fill_null(False)
            return which[named.to_numpy(False)], surveys.filter(named), mains.filter(named)
    return _NONE, pa.nulls(0, pa.string()), pa.nulls(0, pa.string())


def galaxy_keys(row_set: RowSet) -> Hashes:
    """Return a number for each row's galaxy: the hash of its main row's key."""
    keys, (which, surveys, mains) = row_set.hashes(), _components(row_set)
    keys[which] = key_hashes(surveys, mains)
    return keys


def main_addresses(row_set: RowSet) -> Indices:
    """Return the address of each row's main row, or ``MISSING`` if that has been removed."""
    addresses, (which, surveys, mains) = row_set.addresses.copy(), _components(row_set)
    if len(which):
        addresses[which] = row_set.view.find(surveys, mains)
    return addresses


def _index(view: ReadSnapshot, number: int) -> tuple[Hashes, Indices]:
    """Return the sorted galaxy keys of a segment's components, and their row offsets."""
    segment = view.segments[number]
    if segment not in _indexes:
        row_offsets = segment.alive(np.arange(len(segment)))
        which, surveys, mains = _components(view.grouped(addresses_in(number, row_offsets)))
        keys = key_hashes(surveys, mains)
        order = keys.argsort()
        _indexes[segment] = keys[order], row_offsets[which[order]]
    return _indexes[segment]


def members(row_set: RowSet) -> tuple[Indices, Indices]:
    """Find every row of each row's galaxy, itself included.

    Returns
    -------
    which, addresses
        For each row found, the index in ``row_set`` that it belongs with, and its address.
        ``which`` never falls.
    """
    view, (shared, surveys, mains) = row_set.view, _components(row_set)
    alone = np.delete(np.arange(len(row_set)), shared)
    which, addresses, wanted = [alone], [row_set.addresses[alone]], key_hashes(surveys, mains)
    for number in range(len(view.segments) if len(shared) else 0):
        keys, row_offsets = _index(view, number)
        starts, stops = keys.searchsorted(wanted), keys.searchsorted(wanted, "right")
        which.append(shared.repeat(stops - starts))
        addresses.append(addresses_in(number, row_offsets[expand(starts, stops)]))
    order = np.concatenate(which).argsort(kind="stable")
    return np.concatenate(which)[order], np.concatenate(addresses)[order]


def has_main_row(
    view: ReadSnapshot, keys: Hashes, accepted: Callable[[RowSet], Mask | None]
) -> Mask:
    """Say which of some `galaxy_keys` have a main row that ``accepted`` passes."""
    addresses = view.find_hashes(keys)
    found: Mask = addresses != MISSING
    if found.any() and (passes := accepted(view.split(addresses[found]))) is not None:
        found[found] = passes
    return found


def first_of_each(keys: Hashes | Indices) -> Indices:
    """Return where each galaxy first appears among some `galaxy_keys`, in rising order."""
    return np.sort(np.unique(keys, return_index=True)[1])
