"""Spherical geometry, always in float64: in float32 the cosine of 50 arcseconds is 1."""

import numpy as np
from numpy.typing import ArrayLike, NDArray

Degrees = NDArray[np.float64]

# The north galactic pole in ICRS.
GALACTIC_POLE = (192.85947789477606, 27.128252414968028)


def unit_vectors(ra_deg: ArrayLike, dec_deg: ArrayLike) -> NDArray[np.float64]:
    """Return points on the unit sphere, with x, y and z along the last axis."""
    ra, dec = np.radians(ra_deg, dtype=np.float64), np.radians(dec_deg, dtype=np.float64)
    across = np.cos(dec)
    return np.stack([across * np.cos(ra), across * np.sin(ra), np.sin(dec)], axis=-1)


def separation_deg(ra1: ArrayLike, dec1: ArrayLike, ra2: ArrayLike, dec2: ArrayLike) -> Degrees:
    """Return the angle between positions, which broadcast. A NaN position gives NaN."""
    along = np.radians(np.subtract(ra1, ra2, dtype=np.float64))
    first, second = np.radians(dec1, dtype=np.float64), np.radians(dec2, dtype=np.float64)
    haversine = (
        np.sin((first - second) / 2) ** 2 + np.cos(first) * np.cos(second) * np.sin(along / 2) ** 2
    )
    angle: Degrees = np.degrees(2 * np.arcsin(np.sqrt(np.minimum(np.abs(haversine), 1))))
    return angle


def galactic_latitude_deg(ra_deg: ArrayLike, dec_deg: ArrayLike) -> Degrees:
    """Return the galactic latitude b of ICRS positions."""
    return 90.0 - separation_deg(ra_deg, dec_deg, *GALACTIC_POLE)


def offsets_arcsec(
    ra1: ArrayLike, dec1: ArrayLike, ra2: ArrayLike, dec2: ArrayLike
) -> tuple[Degrees, Degrees]:
    """Return how far east and north of the first position the second lies, on its tangent plane."""
    along = np.radians(np.subtract(ra2, ra1, dtype=np.float64))
    first, second = np.radians(dec1, dtype=np.float64), np.radians(dec2, dtype=np.float64)
    north = np.cos(first) * np.sin(second) - np.sin(first) * np.cos(second) * np.cos(along)
    return 3600 * np.degrees(np.cos(second) * np.sin(along)), 3600 * np.degrees(north)
