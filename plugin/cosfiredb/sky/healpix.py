"""NESTED HEALPix cells (Górski et al. 2005), which index positions and cover regions.

cdshealpix imports astropy.coordinates, so it is loaded only when a cell is wanted.
"""

import math
from collections.abc import Callable
from typing import Any

import numpy as np
from numpy.typing import NDArray

from cosfiredb.ranges import Indices, joined
from cosfiredb.sky.geometry import Degrees

INDEX_ORDER = 14  # cells of 13 arcseconds: the deepest order whose numbers fit in 32 bits
MOC_ORDER = 29
NO_POSITION = 2**32 - 1

_CELL_DEG = 58.6  # the side of a cell of order 0
_REACH_DEG = 62.5  # times 2**-order, just more than any cell's radius
_CELLS_ACROSS = 12
# Stored indexes give a position on a cell's border to the cell east of it.
_EAST_DEG = 1e-12


def _angles(ra_deg: Any, dec_deg: Any) -> tuple[Any, Any]:
    from astropy.coordinates import Latitude, Longitude
    from astropy.units import deg

    return Longitude(ra_deg, deg), Latitude(np.clip(dec_deg, -90, 90), deg)


def cells(ra_deg: Degrees, dec_deg: Degrees, order: int) -> Indices:
    """Return the cell that holds each position. Positions must be finite."""
    from cdshealpix import lonlat_to_healpix

    found = lonlat_to_healpix(*_angles(ra_deg + _EAST_DEG, dec_deg), order, num_threads=1)
    return np.asarray(found, np.int64)


def index_cells(ra_deg: Degrees, dec_deg: Degrees) -> NDArray[np.uint32]:
    """Return cells of ``INDEX_ORDER``, and ``NO_POSITION`` where a coordinate is NaN."""
    known = np.isfinite(ra_deg + dec_deg)
    found = np.full(len(known), NO_POSITION, np.uint32)
    if known.any():
        found[known] = cells(ra_deg[known], dec_deg[known], INDEX_ORDER)
    return found


def cover(
    ra_deg: float,
    dec_deg: float,
    radius_deg: float,
    is_near: Callable[[Degrees, Degrees, float], NDArray[np.bool_]] | None = None,
) -> tuple[Indices, Indices]:
    """Return sorted, separate ranges of index cells that hold a cone, or a region inside it.

    ``is_near(ra, dec, margin_deg)`` must pass every position within that margin of the region.
    """
    from astropy.units import deg
    from cdshealpix import cone_search, healpix_to_lonlat

    order = math.ceil(math.log2(_CELL_DEG * _CELLS_ACROSS / (2 * min(radius_deg, 180) + 1e-6)))
    order = min(max(order, 4), INDEX_ORDER)
    reach_deg, shift = _REACH_DEG / 2**order, 2 * (INDEX_ORDER - order)
    # cdshealpix can lose a cell at the rim of a cone near a pole, and many of a very wide cone.
    wider = (radius_deg + reach_deg if radius_deg < 80 else 180) * deg
    found = np.sort(cone_search(*_angles(ra_deg, dec_deg), wider, order, flat=True)[0])
    if is_near is not None:
        ra, dec = healpix_to_lonlat(found, order, num_threads=1)
        found = found[is_near(ra.deg, dec.deg, reach_deg)]
    starts = found.astype(np.int64) << shift
    return joined(starts, starts + (1 << shift))
