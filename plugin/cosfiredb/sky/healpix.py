"""Just enough NESTED HEALPix (Górski et al. 2005) to index positions and to cover a region.

The HEALPix libraries import astropy.coordinates, which takes longer than a whole search.
"""

import math
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from cosfiredb.ranges import Indices, expand
from cosfiredb.sky.geometry import Degrees

INDEX_ORDER = 14  # cells of 13 arcseconds: the deepest order whose numbers fit in 32 bits
MOC_ORDER = 29
NO_POSITION = 2**32 - 1

_CELL_DEG = 58.6  # the side of a cell of order 0
_REACH_DEG = 62.5  # times 2**-order, just more than any cell's radius
_CELLS_ACROSS = 12


def _spread_bits() -> Indices:
    spread = np.zeros(1, np.int64)
    for bit in range(15):
        spread = np.concatenate([spread, spread | 1 << 2 * bit])
    return spread


_SPREAD = _spread_bits()


def cells(ra_deg: Degrees, dec_deg: Degrees, order: int) -> Indices:
    """Return the cell that holds each position. Positions must be finite."""
    side = 1 << order
    dec = np.radians(dec_deg)
    z = np.sin(dec)
    quarter = ra_deg % 360 / 90 % 4
    rising = (side * (0.5 + quarter - 0.75 * z)).astype(np.int64)
    falling = (side * (0.5 + quarter + 0.75 * z)).astype(np.int64)
    left, right = rising >> order, falling >> order
    face = np.where(left == right, left | 4, np.where(left < right, left, right + 8))
    x, y = falling & (side - 1), ~rising & (side - 1)

    polar = np.flatnonzero(np.abs(z) > 2 / 3)
    if len(polar):
        within, cap = np.modf(quarter[polar])
        north = z[polar] > 0
        scale = side * np.cos(dec[polar]) * np.sqrt(3 / (1 + np.abs(z[polar])))
        rising = np.minimum(within * scale, side - 1).astype(np.int64)
        falling = np.minimum((1 - within) * scale, side - 1).astype(np.int64)
        face[polar] = np.where(north, cap, cap + 8)
        x[polar] = np.where(north, side - 1 - falling, rising)
        y[polar] = np.where(north, side - 1 - rising, falling)

    number: Indices = face << 2 * order | _SPREAD[x & 0x7FFF] | _SPREAD[y & 0x7FFF] << 1
    if order > 15:
        number |= (_SPREAD[x >> 15] | _SPREAD[y >> 15] << 1) << 30
    return number


def index_cells(ra_deg: Degrees, dec_deg: Degrees) -> NDArray[np.uint32]:
    """Return cells of ``INDEX_ORDER``, and ``NO_POSITION`` where a coordinate is NaN."""
    known = np.isfinite(ra_deg + dec_deg)
    found = np.full(len(known), NO_POSITION, np.uint32)
    found[known] = cells(ra_deg[known], dec_deg[known], INDEX_ORDER)
    return found


class Grid(NamedTuple):
    """The centres of some cells. No point of a cell is over ``reach_deg`` from its centre."""

    ra_deg: Degrees
    dec_deg: Degrees
    order: int
    reach_deg: float

    def ranges(self, keep: NDArray[np.bool_] | slice = slice(None)) -> tuple[Indices, Indices]:
        """Return the kept cells as sorted [start, stop) ranges of ``INDEX_ORDER``."""
        kept = np.sort(cells(self.ra_deg[keep], self.dec_deg[keep], self.order))
        shift = 2 * (INDEX_ORDER - self.order)
        return kept << shift, (kept + 1) << shift


def grid_over(ra_deg: float, half_width_deg: float, dec_min: float, dec_max: float) -> Grid:
    """Return a few hundred cells, among them all that touch a box of RA and Dec."""
    widest = math.cos(math.radians(max(dec_min, -dec_max, 0)))
    extent = max(dec_max - dec_min, 2 * half_width_deg * widest, 1e-6)
    order = min(max(math.ceil(math.log2(_CELL_DEG * _CELLS_ACROSS / extent)), 4), INDEX_ORDER)
    side, reach = 1 << order, _REACH_DEG / (1 << order)

    farthest = max(-dec_min, dec_max)
    if farthest + reach < 90:
        ratio = math.sin(math.radians(reach)) / math.cos(math.radians(farthest))
        half_width_deg += math.degrees(math.asin(ratio))
    else:
        half_width_deg = 180

    first = max(math.floor(_ring(min(dec_max + reach, 90), side)), 1)
    last = min(math.ceil(_ring(max(dec_min - reach, -90), side)), 4 * side - 1)
    ring = np.arange(first, last + 1)
    from_pole = np.minimum(ring, 4 * side - ring)
    in_cap = from_pole < side
    z = np.where(in_cap, 1 - from_pole**2 / (3 * side**2), (4 - 2 * from_pole / side) / 3)
    dec = np.copysign(np.degrees(np.arcsin(z)), 2 * side - ring)
    per_ring = 4 * np.minimum(from_pole, side)
    step, shift = 360 / per_ring, np.where(in_cap | (ring % 2 == 0), 0.5, 0.0)
    starts = np.ceil((ra_deg - half_width_deg) / step - shift).astype(np.int64)
    stops = np.floor((ra_deg + half_width_deg) / step - shift).astype(np.int64) + 1
    stops = np.minimum(stops, starts + per_ring)
    which = np.repeat(np.arange(len(ring)), stops - starts)
    return Grid((expand(starts, stops) + shift[which]) * step[which], dec[which], order, reach)


def _ring(dec_deg: float, side: int) -> float:
    """Return the fractional number of the ring at a declination, counted from the north pole."""
    z = math.sin(math.radians(dec_deg))
    if abs(z) <= 2 / 3:
        return side * (2 - 1.5 * z)
    from_pole = side * math.sqrt(3 * (1 - abs(z)))
    return from_pole if z > 0 else 4 * side - from_pole
