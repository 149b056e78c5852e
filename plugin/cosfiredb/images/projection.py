"""Where an image lies on the sky."""

import functools
import math
import re
import warnings
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

from cosfiredb.errors import InputError
from cosfiredb.images.frames import Degrees, Frame
from cosfiredb.images.hdus import Header
from cosfiredb.images.zenithal import Zenithal
from cosfiredb.sky import separation_deg

_LONGITUDE = re.compile(r"(RA|[GES]LON)(-.*)?")
_LATITUDE = re.compile(r"(DEC|[GES]LAT)(-.*)?")
_PARAMETER = re.compile(r"PV([0-9]+)_([0-9]+)")
_ZENITHAL = {
    (f"{lon}-{kind}", f"{lat}-{kind}"): kind
    for lon, lat in (("RA--", "DEC-"), ("GLON", "GLAT"))
    for kind in ("SIN", "TAN")
}
_OTHER_FRAMES = {"GLON": "galactic", "ELON": "barycentricmeanecliptic", "SLON": "supergalactic"}
_DEGREES_PER = {"arcsec": 1 / 3600, "arcmin": 1 / 60, "mas": 1 / 3.6e6, "rad": 180 / math.pi}


@dataclass(frozen=True)
class Footprint:
    """A cone that holds a whole image: the coarse test, before `to_pixels` gives the exact one."""

    ra_deg: float
    dec_deg: float
    radius_deg: float

    def contains(self, ra_deg: ArrayLike, dec_deg: ArrayLike) -> NDArray[np.bool_]:
        apart = separation_deg(self.ra_deg, self.dec_deg, np.asarray(ra_deg), np.asarray(dec_deg))
        return np.asarray(apart <= self.radius_deg)


def celestial_axes(header: Header, count: int) -> tuple[int, int] | None:
    """The data axes, counted from 0 and in the file's order, that run over the sky."""
    types = [header.text(f"CTYPE{axis + 1}").upper() for axis in range(count)]
    lon = [axis for axis, kind in enumerate(types) if _LONGITUDE.fullmatch(kind)]
    lat = [axis for axis, kind in enumerate(types) if _LATITUDE.fullmatch(kind)]
    return (min(lon[0], lat[0]), max(lon[0], lat[0])) if lon and lat else None


class Projection:
    """The celestial part of a FITS header. It holds no pixels, and can be sent to a worker.

    Only the two sky axes are read, so nothing wrong with a spectral axis can spoil them. astropy is
    loaded only to convert positions in a projection other than plain SIN or TAN.
    """

    def __init__(self, header: Header, axes: tuple[int, int], *, name: str) -> None:
        self._name = name
        self._header = Header(header)
        self._axes = numbers = (axes[0] + 1, axes[1] + 1)
        types = [header.text(f"CTYPE{n}").upper() for n in numbers]
        # Old headers name no projection. Over a small field every one is the same.
        self._types = [t if t[5:8].strip("-") else f"{t[:4]:-<4}-SIN" for t in types]
        self._lon = 0 if _LONGITUDE.fullmatch(self._types[0]) else 1
        units = [header.text(f"CUNIT{n}").lower() for n in numbers]
        self._to_deg = np.array(
            [next((v for k, v in _DEGREES_PER.items() if u.startswith(k)), 1.0) for u in units]
        )
        self._matrix = self._to_deg[:, None] * _linear_part(header, numbers, self._lon)
        self._reference_deg = self._to_deg * [header.number(f"CRVAL{n}") for n in numbers]
        self._reference_px = [header.number(f"CRPIX{n}", 0) for n in numbers]
        self.frame = _frame(header, self._types[self._lon])

    @property
    def steps_deg(self) -> Degrees:
        """Degrees west (row 0) and north (row 1) for a step in x (column 0) and y (column 1)."""
        return np.array([-self._matrix[self._lon], self._matrix[1 - self._lon]])

    @functools.cached_property
    def wcs(self) -> Any:
        """The two-axis `astropy.wcs.WCS`, in the image's own frame."""
        with warnings.catch_warnings():
            warnings.simplefilter("ignore")
            try:
                return self._build_wcs()
            except (ValueError, RuntimeError, MemoryError) as error:
                lines = str(error).strip().splitlines() or ["it is not valid"]
                raise InputError(
                    f"{self._name} has an unusable WCS ({lines[-1].rstrip('.')}). Mend its header."
                ) from error

    def _build_wcs(self) -> Any:
        from astropy.wcs import WCS, Sip

        header = self._header
        wcs = WCS(naxis=2)
        core = wcs.wcs
        core.ctype = self._types
        if np.isnan(self._reference_deg).any():
            raise ValueError("CRVAL is missing")
        core.crval = self._reference_deg
        core.crpix = self._reference_px
        core.cunit = ["deg", "deg"]
        core.pc = self._matrix
        core.lonpole = header.number("LONPOLE")
        core.latpole = header.number("LATPOLE", 90)
        if self._types[self._lon].startswith("RA"):
            core.radesys = self.frame.name.upper().replace("NOETERMS", "-NO-E")
            core.equinox = self.frame.equinox or math.nan
        core.set_pv(self._parameters())
        if self._types[0].endswith("-SIP"):
            a, b = (
                [[header.number(f"{axis}_{i}_{j}", 0) for j in range(10)] for i in range(10)]
                for axis in "AB"
            )
            wcs.sip = Sip(np.array(a), np.array(b), None, None, core.crpix)
        core.set()
        return wcs

    def _parameters(self) -> list[tuple[int, int, float]]:
        if self._types[0][5:8] == "TAN":  # TAN has none; what is there is left over
            return []
        return [
            (self._axes.index(int(found[1])) + 1, int(found[2]), self._header.number(key, 0))
            for key in self._header
            if (found := _PARAMETER.fullmatch(key)) and int(found[1]) in self._axes
        ]

    @functools.cached_property
    def _zenithal(self) -> Zenithal | None:
        """The projection, if its header asks for nothing that needs astropy."""
        lon, lat = self._lon, 1 - self._lon
        kind = _ZENITHAL.get((self._types[lon], self._types[lat]))
        is_plain = (
            kind
            and math.isfinite(self._reference_deg[lon])
            and abs(self._reference_deg[lat]) < 90
            and self._header.number("LONPOLE", 180) == 180
            and all(axis == lat + 1 and not value for axis, _, value in self._parameters())
        )
        return Zenithal(kind == "TAN", *self._reference_deg[[lon, lat]]) if is_plain else None

    def _to_world(self, x: Degrees, y: Degrees) -> tuple[Degrees, Degrees]:
        """Longitude and latitude in the image's own frame."""
        if self._zenithal is None:
            world = self.wcs.all_pix2world(x, y, 0)
            return world[self._lon], world[1 - self._lon]
        x, y = x + 1 - self._reference_px[0], y + 1 - self._reference_px[1]
        west, north = (a * x + b * y for a, b in self.steps_deg)
        with np.errstate(all="ignore"):
            return self._zenithal.to_sky(-west, north)

    def to_sky(self, x: ArrayLike, y: ArrayLike) -> tuple[Degrees, Degrees]:
        """ICRS degrees of pixels counted from 0; NaN off the projection."""
        x, y = np.broadcast_arrays(np.asarray(x, float), np.asarray(y, float))
        ra, dec = self.frame.to_icrs(*self._to_world(x, y))
        return ra % 360 % 360, dec  # twice, since a hair under 0 first becomes 360

    def to_pixels(self, ra_deg: ArrayLike, dec_deg: ArrayLike) -> tuple[Degrees, Degrees]:
        """Pixels counted from 0 of ICRS positions; NaN where the projection does not reach."""
        ra, dec = np.broadcast_arrays(np.asarray(ra_deg, float), np.asarray(dec_deg, float))
        lon, lat = self.frame.from_icrs(ra, dec)
        if self._zenithal:
            east, north = self._zenithal.to_plane(lon, lat)
            x, y = (b * north - a * east for a, b in np.linalg.inv(self.steps_deg))
            return x + self._reference_px[0] - 1, y + self._reference_px[1] - 1
        world = (lon, lat) if self._lon == 0 else (lat, lon)
        with warnings.catch_warnings(action="ignore"):  # of the NaNs that we expect
            x, y = self.wcs.all_world2pix(*world, 0, quiet=True)
            # Some projections fold the far side of the sky onto the near one.
            apart = separation_deg(lon, lat, *self._to_world(x, y))
        true = apart < np.abs(self._matrix).max()
        return np.where(true, x, np.nan), np.where(true, y, np.nan)

    def footprint(self, shape: tuple[int, int]) -> Footprint:
        """A cone around an image of this (height, width)."""
        height, width = shape
        x, y = np.meshgrid(np.linspace(-0.5, width - 0.5, 17), np.linspace(-0.5, height - 0.5, 17))
        ra, dec = self.to_sky(x, y)
        if np.isnan(ra).any():
            return Footprint(0.0, 0.0, 180.0)
        radius = 1.01 * float(np.max(separation_deg(ra[8, 8], dec[8, 8], ra, dec)))
        # Past a hemisphere the farthest point may lie between the samples.
        return Footprint(float(ra[8, 8]), float(dec[8, 8]), radius if radius < 90 else 180.0)


def read_projection(header: Header, axes: tuple[int, int], *, name: str) -> Projection | None:
    """None if the pixel scale is missing or absurd. The pixels can still serve as a cutout."""
    with np.errstate(all="ignore"):
        projection = Projection(header, axes, name=name)
    (a, b), (c, d) = projection.steps_deg.tolist()
    return projection if 1e-24 < abs(a * d - b * c) < 1e4 else None


def _linear_part(header: Header, numbers: tuple[int, int], lon: int) -> Degrees:
    """The CD matrix, from whichever of PC, CD and CROTA the header uses."""

    def matrix(prefix: str, diagonal: float) -> Degrees | None:
        cells, found = np.diag([diagonal, diagonal]), False
        for row, i in enumerate(numbers):
            for column, j in enumerate(numbers):
                for key in (f"{i}_{j}", f"{i:02}_{j:02}", f"{i:03}{j:03}"):
                    if prefix + key in header:
                        cells[row, column], found = header.number(prefix + key), True
        return cells if found else None

    pc, cd = matrix("PC", 1.0), matrix("CD", 0.0)
    steps = np.array([header.number(f"CDELT{n}") for n in numbers])
    if pc is not None and (cd is None or np.isfinite(steps).all()):
        return np.asarray(np.nan_to_num(steps, nan=1.0)[:, None] * pc)
    if cd is not None:
        return cd
    angle = math.radians(header.number(f"CROTA{numbers[1 - lon]}", 0)) * (-1 if lon else 1)
    cos, sin = math.cos(angle), math.sin(angle)
    return np.asarray(np.array([[cos, -sin], [sin, cos]]) * steps)


def header_frame(header: Header) -> Frame:
    """The equatorial frame that RADESYS and EQUINOX name, by the FITS standard's defaults."""
    system = (header.text("RADESYS") or header.text("RADECSYS")).upper()
    year = re.search(r"[12][0-9]{3}(\.[0-9]*)?", header.text("EQUINOX"))
    equinox = float(year[0]) if year else header.number("EQUINOX", header.number("EPOCH", 0))
    if not 1800 <= equinox <= 2200:
        equinox = 0
    if system.startswith("FK4") or (system not in ("ICRS", "FK5") and 0 < equinox < 1984):
        return Frame("fk4noeterms" if system == "FK4-NO-E" else "fk4", equinox or 1950.0)
    return Frame() if system == "ICRS" or not equinox else Frame("fk5", equinox)


def _frame(header: Header, longitude_type: str) -> Frame:
    other = _OTHER_FRAMES.get(longitude_type[:4])
    return Frame(other) if other else header_frame(header)
