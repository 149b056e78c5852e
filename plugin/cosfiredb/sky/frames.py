"""Conversion between ICRS and the other frames that images and catalogues use."""

import functools
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

Degrees = NDArray[np.float64]


@dataclass(frozen=True)
class Frame:
    """A celestial frame, by its name in astropy.

    FK5 at J2000 is taken as ICRS. They differ by 0.03 arcsec, and surveys use the names freely.
    """

    name: str = "icrs"
    equinox: float | None = None

    def __str__(self) -> str:
        """The frame in words, such as "ICRS", "FK4 B1950" or "galactic"."""
        words = self.name.upper() if self.name.startswith(("fk", "icrs")) else self.name
        words = words.replace("NOETERMS", "-NO-E").replace("barycentricmean", "")
        return f"{words} {self.epoch}" if self.equinox else words

    @property
    def epoch(self) -> str:
        """The equinox with its letter: B for FK4, and for an ecliptic of FK4's time."""
        is_old = "ecliptic" in self.name and (self.equinox or 2000) < 1984
        return f"{'B' if is_old or self.name.startswith('fk4') else 'J'}{self.equinox:.10g}"

    @property
    def is_icrs(self) -> bool:
        return self.name == "icrs" or (self.name == "fk5" and self.equinox in (None, 2000))

    def to_icrs(self, lon_deg: Degrees, lat_deg: Degrees) -> tuple[Degrees, Degrees]:
        """NaN stays NaN."""
        return (lon_deg, lat_deg) if self.is_icrs else _convert(self, Frame(), lon_deg, lat_deg)

    def from_icrs(self, ra_deg: Degrees, dec_deg: Degrees) -> tuple[Degrees, Degrees]:
        """NaN stays NaN."""
        return (ra_deg, dec_deg) if self.is_icrs else _convert(Frame(), self, ra_deg, dec_deg)


GALACTIC = Frame("galactic")
B1950 = Frame("fk4", 1950.0)


@functools.lru_cache(maxsize=32)
def _in_astropy(frame: Frame) -> Any:
    from astropy.coordinates import frame_transform_graph

    kind = frame_transform_graph.lookup_name(frame.name)
    return kind(equinox=frame.epoch) if frame.equinox else kind()


def _convert(old: Frame, new: Frame, lon: Degrees, lat: Degrees) -> tuple[Degrees, Degrees]:
    from astropy import units
    from astropy.coordinates import UnitSphericalRepresentation

    valid = np.isfinite(lon) & (np.abs(lat) <= 90)
    points = UnitSphericalRepresentation(
        np.where(valid, lon, 0) * units.deg, np.where(valid, lat, 0) * units.deg
    )
    moved = _in_astropy(old).realize_frame(points).transform_to(_in_astropy(new)).spherical
    return np.where(valid, moved.lon.deg, np.nan), np.where(valid, moved.lat.deg, np.nan)
