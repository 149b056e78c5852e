"""Rows that show the same object, such as its components or its entries in two catalogues."""

import numpy as np

from cosfiredb.discovery.flags import stored_measure
from cosfiredb.ranges import Indices
from cosfiredb.sky.geometry import unit_vectors
from cosfiredb.storage import RowSet

DISTINCT_ARCSEC = 60.0

_WIDEST_OBJECT_ARCSEC = 600.0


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
