"""Find the sources around many positions at once."""

import numpy as np

from cosfiredb.ranges import Indices, joined
from cosfiredb.sky.geometry import Degrees, unit_vectors
from cosfiredb.sky.healpix import INDEX_ORDER, index_cells
from cosfiredb.storage.reading import ReadSnapshot, addresses_in

_CELL_DEG = 58.6  # the side of a HEALPix cell of order 0
_CELL_RADII = 24  # how many search radii wide a cell is, at least
_RING_RADII, _RING_POINTS = 4, 12


def _cell_ranges(ra_deg: Degrees, dec_deg: Degrees, radius_deg: float) -> tuple[Indices, Indices]:
    """Return ranges of the sky index that hold every point within a radius of the positions.

    A cell that is much wider than a disc, and touches it, also holds one of a ring of points
    around the disc.
    """
    order = min(int(np.log2(_CELL_DEG / max(_CELL_RADII * radius_deg, 0.05))), INDEX_ORDER)
    if order < 1:
        return np.array([0]), np.array([12 << 2 * INDEX_ORDER])
    east, north = unit_vectors(ra_deg + 90, 0 * dec_deg), unit_vectors(ra_deg, dec_deg + 90)
    turns = np.linspace(0, 2 * np.pi, _RING_POINTS, endpoint=False)[:, None, None]
    ring = np.radians(_RING_RADII * radius_deg) * (np.cos(turns) * east + np.sin(turns) * north)
    x, y, z = (unit_vectors(ra_deg, dec_deg) + ring).reshape(-1, 3).T
    ra, dec = np.degrees([np.arctan2(y, x), np.arctan2(z, np.hypot(x, y))])
    shift = 2 * (INDEX_ORDER - order)
    cells = np.unique(index_cells(ra % 360, dec) >> shift).astype(np.int64)
    return joined(cells << shift, (cells + 1) << shift)


def addresses_around(
    view: ReadSnapshot, ra_deg: Degrees, dec_deg: Degrees, radius_deg: float
) -> Indices:
    """Return the sources within a radius of any of the positions, and some that lie farther."""
    known, found = np.isfinite(ra_deg + dec_deg), [np.empty(0, np.int64)]
    if view.segments and known.any():
        ranges = np.array(_cell_ranges(ra_deg[known], dec_deg[known], radius_deg), np.uint32).T
        for index, segment in enumerate(view.segments):
            row_offsets = segment.sky_row_offsets(*segment.sky_spans(ranges))
            found.append(addresses_in(index, segment.alive(row_offsets)))
    return np.concatenate(found)
