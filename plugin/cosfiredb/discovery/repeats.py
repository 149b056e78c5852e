"""Rows that show the same object: a galaxy's components and, if asked, close neighbours."""

import numpy as np

from cosfiredb.discovery.flags import stored_measure
from cosfiredb.query.galaxies import galaxy_keys, has_galaxies, main_addresses
from cosfiredb.ranges import Indices, Mask
from cosfiredb.sky.geometry import unit_vectors
from cosfiredb.storage import MISSING, ReadSnapshot, RowSet, addresses_in, unpack_addresses

_WIDEST_OBJECT_ARCSEC = 600.0


def _minor_rows(view: ReadSnapshot) -> tuple[Indices, Indices, Indices]:
    """Return the rows that are not their galaxy's main row, with its address and their galaxy's
    number. They come in the order of their key hashes."""
    if "minor rows" not in view.derived:
        found = [np.empty(0, np.int64)]
        for index, segment in enumerate(view.segments):
            row_set = view.grouped(addresses_in(index, segment.alive(np.arange(len(segment)))))
            found.append(row_set.addresses[galaxy_keys(row_set) != row_set.hashes()])
        addresses = np.concatenate(found)
        minor = view.split(addresses[view.grouped(addresses).hashes().argsort()])
        galaxies = np.unique(galaxy_keys(minor), return_inverse=True)[1]
        view.derived["minor rows"] = minor.addresses, main_addresses(minor), galaxies
    addresses, mains, galaxies = view.derived["minor rows"]
    return addresses, mains, galaxies


def one_row_each(view: ReadSnapshot, addresses: Indices) -> Mask | slice:
    """Pick one of these rows for each galaxy: its main row or, failing that, the least key hash."""
    if not has_galaxies(view):
        return slice(None)
    starts = np.cumsum([0, *map(len, view.segments)])

    def flat(some: Indices) -> Indices:
        segments, row_offsets = unpack_addresses(some)
        return np.asarray(starts[segments] + row_offsets)

    minor, mains, galaxies = _minor_rows(view)
    is_picked, given, minor = np.zeros(starts[-1], bool), flat(addresses), flat(minor)
    is_picked[given] = True
    has_main = (mains != MISSING) & is_picked[flat(mains.clip(0))]
    orphans = np.flatnonzero(is_picked[minor] & ~has_main)
    is_picked[minor] = False
    is_picked[minor[orphans[np.unique(galaxies[orphans], return_index=True)[1]]]] = True
    return np.asarray(is_picked[given])


def first_of_each_object(row_set: RowSet, radius_arcsec: float, seen: int) -> Indices:
    """Go down a ranking, and drop the repeats of rows that were kept or are among the first
    ``seen``: those nearby on the sky or, without a position, with the same code and vector."""
    from scipy.spatial import KDTree

    ra, dec = row_set.coordinates()
    is_placed = np.isfinite(ra + dec)
    placed = np.flatnonzero(is_placed)
    points = unit_vectors(np.nan_to_num(ra), np.nan_to_num(dec))
    tree = KDTree(points[placed])
    sizes = np.minimum(stored_measure(row_set, "size_arcsec"), _WIDEST_OBJECT_ARCSEC)
    chords = 2 * np.sin(np.radians(np.minimum(np.fmax(sizes, radius_arcsec) / 3600, 180)) / 2)
    contents = np.hstack([row_set.codes(), row_set.vectors().view(np.uint8)])
    dropped, known, kept = np.zeros(len(row_set), bool), set(), []
    for row in range(len(row_set)):
        content = contents[row].tobytes()
        if row >= seen and (dropped[row] or (content in known and not is_placed[row])):
            continue
        kept.append(row)
        known.add(content)
        if is_placed[row]:
            dropped[placed[tree.query_ball_point(points[row], chords[row])]] = True
    return np.array(kept[seen:], np.int64) - seen
