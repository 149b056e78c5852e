"""Leaving hits out by position: known objects, and repeats of one galaxy."""

import os
from typing import Any

import numpy as np

from cosfiredb.columns.tables import Given, is_table, key_texts, read_columns
from cosfiredb.errors import QueryError
from cosfiredb.query.galaxies import members
from cosfiredb.query.matching import TableRows, equal_ids, match_rows
from cosfiredb.ranges import Indices, Mask
from cosfiredb.sky.crossmatch import chord
from cosfiredb.sky.geometry import Degrees, unit_vectors
from cosfiredb.storage import ReadSnapshot, RowSet


def _tree(ra_deg: Degrees, dec_deg: Degrees) -> Any:
    from scipy.spatial import KDTree

    return KDTree(unit_vectors(ra_deg, dec_deg))


def _columns_of(known: Any) -> dict[str, Given]:
    if hasattr(known, "icrs"):
        ra, dec = np.atleast_1d(known.icrs.ra.deg, known.icrs.dec.deg)
        return read_columns({"ra": ra, "dec": dec})
    if is_table(known):
        return read_columns(known)
    is_pairs = isinstance(known, list | tuple | np.ndarray) and any(map(np.ndim, known[:1]))
    if is_pairs or isinstance(known, os.PathLike):
        raise QueryError("exclude is not ids or a table. Give ids, or columns of ra and dec.")
    return {"id": Given(key_texts(known, "id"))}


class KnownObjects:
    """The sources that some rows mean or lie near, and the rest of their galaxies."""

    def __init__(self, view: ReadSnapshot, known: Any, radius_arcsec: float) -> None:
        rows = TableRows.of(view, _columns_of(known))
        ra, dec = rows.sightings.ra_deg, rows.sightings.dec_deg
        on_sky = np.isfinite(ra)
        self._tree = _tree(ra[on_sky], dec[on_sky]) if on_sky.any() else None
        self._chord = chord(radius_arcsec / 3600)
        named, addresses, apart_arcsec = equal_ids(view, rows)
        # Only a row that lies far from the source with its id needs the slower cross-match.
        is_far = apart_arcsec > radius_arcsec
        doubtful = rows.take(np.setdiff1d(named[is_far], named[~is_far]))
        meant = np.union1d(addresses[~is_far], match_rows(view, doubtful, radius_arcsec)[1])
        self._by_id = np.unique(members(view.split(meant))[1])

    def matches(self, row_set: RowSet) -> Mask:
        rows = row_set.addresses
        known: Mask = self._by_id.searchsorted(rows, "right") > self._by_id.searchsorted(rows)
        if self._tree is not None:
            which, addresses = members(row_set)
            ra, dec = row_set.view.split(addresses).coordinates()
            on_sky = np.isfinite(ra + dec)
            points = unit_vectors(ra[on_sky], dec[on_sky])
            chords = self._tree.query(points, distance_upper_bound=self._chord)[0]
            known[which[on_sky][np.isfinite(chords)]] = True
        return known


def distinct(ra_deg: Degrees, dec_deg: Degrees, radius_arcsec: float, limit: int) -> Indices:
    """Go down a ranking, and keep up to ``limit`` rows that are not near one already kept."""
    on_sky = np.flatnonzero(np.isfinite(ra_deg + dec_deg))
    tree, reach = _tree(ra_deg[on_sky], dec_deg[on_sky]), chord(radius_arcsec / 3600)
    point_of = np.full(len(ra_deg), -1)
    point_of[on_sky] = np.arange(len(on_sky))
    dropped = np.zeros(len(ra_deg), bool)
    kept: list[int] = []
    for row, point in enumerate(point_of.tolist()):
        if len(kept) == limit:
            break
        if not dropped[row]:
            kept.append(row)
            if point >= 0:
                dropped[on_sky[tree.query_ball_point(tree.data[point], reach)]] = True
    return np.array(kept, np.int64)
