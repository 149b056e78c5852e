"""Leaving hits out by position: known objects, and repeats of one galaxy."""

import math
import os
from itertools import chain
from typing import Any

import numpy as np

from cosfiredb.columns.schema import widen
from cosfiredb.columns.tables import Given, is_table, key_texts, read_columns
from cosfiredb.errors import QueryError
from cosfiredb.query.galaxies import members
from cosfiredb.ranges import Indices, Mask
from cosfiredb.sky.geometry import Degrees, separation_deg, unit_vectors
from cosfiredb.storage import MISSING, ReadSnapshot, RowSet

# Catalogues often number their rows alike, so an equal id this far away is another object.
_SAME_ID_WITHIN_ARCSEC = 600


def _tree(ra_deg: Degrees, dec_deg: Degrees) -> Any:
    from scipy.spatial import KDTree

    return KDTree(unit_vectors(ra_deg, dec_deg))


def _chord(radius_arcsec: float) -> float:
    return 2 * math.sin(math.radians(min(radius_arcsec / 3600, 180)) / 2) + 1e-15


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
    """Sources that have one of some ids, or lie near one of some positions, and their galaxies."""

    def __init__(self, view: ReadSnapshot, known: Any, radius_arcsec: float) -> None:
        columns = _columns_of(known)
        has_positions = {"ra", "dec"} <= columns.keys()
        if not has_positions and "id" not in columns:
            raise QueryError("The table to exclude has no id and no ra and dec. Give it either.")
        ra = dec = np.full(len(next(iter(columns.values())).values), np.nan)
        if has_positions:
            ra, dec = (columns[name].values.to_numpy(False) for name in ("ra", "dec"))
        on_sky = np.isfinite(ra + dec)
        self._tree = _tree(ra[on_sky], dec[on_sky]) if on_sky.any() else None
        self._chord = _chord(radius_arcsec)

        found = [np.empty(0, np.int64)]
        if "id" in columns:
            ids = widen(columns["id"].values, "text").fill_null("")
            own = columns.get("survey")
            surveys = None if own is None else widen(own.values, "text").to_numpy(False)
            for survey, addresses in chain(view.find_everywhere(ids), view.find_prefixed(ids)):
                rows = np.flatnonzero(addresses != MISSING)
                if surveys is not None:  # only a survey of this database can rule a match out
                    others = view.manifest.surveys.keys() - {survey}
                    rows = rows[[name not in others for name in surveys[rows]]]
                same_id = view.split(addresses[rows])
                apart = separation_deg(ra[rows], dec[rows], *same_id.coordinates())
                found.append(same_id.addresses[~(apart * 3600 > _SAME_ID_WITHIN_ARCSEC)])
        self._by_id = np.unique(members(view.split(np.concatenate(found)))[1])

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
    tree, chord = _tree(ra_deg[on_sky], dec_deg[on_sky]), _chord(radius_arcsec)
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
                dropped[on_sky[tree.query_ball_point(tree.data[point], chord)]] = True
    return np.array(kept, np.int64)
