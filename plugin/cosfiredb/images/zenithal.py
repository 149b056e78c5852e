"""The plain SIN and TAN projections, which nearly every radio image has.

Importing astropy's WCS takes as long as encoding a thousand sources, so these two do without it.
Both look at the sky along the reference point's direction: SIN drops the depth, TAN divides by it.
"""

import math
from dataclasses import dataclass

import numpy as np

from cosfiredb.images.frames import Degrees
from cosfiredb.sky.geometry import unit_vectors


@dataclass(frozen=True)
class Zenithal:
    """Converts between the sky and degrees east and north on the projection's plane.

    Either way, a point that the projection does not reach gives NaN.
    """

    is_tan: bool
    lon_deg: float
    lat_deg: float

    @property
    def _axes(self) -> Degrees:
        """Unit vectors east, north and outward at the reference point, as rows."""
        lon, lat = self.lon_deg, self.lat_deg
        return unit_vectors([lon + 90, lon, lon], [0, lat + 90, lat])

    def to_plane(self, lon_deg: Degrees, lat_deg: Degrees) -> tuple[Degrees, Degrees]:
        # Term by term, since a matrix product rounds by how many points there are.
        x, y, z = np.moveaxis(unit_vectors(lon_deg, lat_deg), -1, 0)
        east, north, depth = (a * x + b * y + c * z for a, b, c in self._axes)
        is_seen = (depth > 0) & (np.abs(lat_deg) <= 90)
        depth = np.where(is_seen, depth if self.is_tan else 1, math.nan)
        return np.degrees(east / depth), np.degrees(north / depth)

    def to_sky(self, east_deg: Degrees, north_deg: Degrees) -> tuple[Degrees, Degrees]:
        east, north = np.radians(east_deg), np.radians(north_deg)
        depth = 1.0 if self.is_tan else np.sqrt(1 - east**2 - north**2)
        x, y, z = (a * east + b * north + c * depth for a, b, c in self._axes.T)
        return np.degrees(np.arctan2(y, x)), np.degrees(np.arctan2(z, np.hypot(x, y)))
