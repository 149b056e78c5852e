"""Where an image lies on the sky."""

import copy
import math
import re
import warnings
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

from cosfiredb.errors import InputError
from cosfiredb.images.hdus import Header
from cosfiredb.sky.frames import Degrees, Frame
from cosfiredb.sky.geometry import separation_deg, unit_vectors

_LONGITUDE = re.compile(r"(RA|[GES]LON)(-.*)?")
_LATITUDE = re.compile(r"(DEC|[GES]LAT)(-.*)?")
_WCS_CARD = re.compile(
    r"C(RVAL|RPIX|ROTA|DELT)[1-9]|(CD|PC)(0?[1-9]_0?[1-9]|00[1-9]00[1-9])|PV[1-9]_[1-3]?[0-9]"
    r"|PROJP[0-9]|LONPOLE|LATPOLE|[AB]_[0-9]_[0-9]"
)
_SIP_CARDS = ("A_", "B_")
_SCAMP_CARD = re.compile(r"PV[12]_([5-9]|[1-9][0-9])")
_OTHER_FRAMES = {"GLON": "galactic", "SLON": "supergalactic"}
_STANDARD_EQUINOXES = (1875, 1900, 1950, 1975, 2000)
# Within this angle of their reference point, SIN and TAN change the scale by under 2%.
_UNIFORM_DEG = 8.0
_STEP_PX = 0.05  # over which the local scale is measured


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
    """The celestial part of a FITS header, as wcslib reads it. It can be sent to a worker.

    Only the two sky axes are used, so nothing wrong with a spectral axis can spoil them. If wcslib
    refuses those, the pixel scale still serves a cutout, and converting a position is an error.

    Attributes
    ----------
    steps_deg
        Degrees west (row 0) and north (row 1) on the projection's plane, for a step in x
        (column 0) and y (column 1).
    """

    def __init__(self, header: Header, axes: tuple[int, int], name: str) -> None:
        self._arguments, self._name, self._fault = (header, axes, name), name, ""
        numbers = [axis + 1 for axis in axes]
        types = [header.text(f"CTYPE{n}").upper() for n in numbers]
        self._lon = 0 if _LONGITUDE.fullmatch(types[0]) else 1
        self.frame = _frame(header, types[self._lon])
        cards = _standard_cards(header, numbers, types)
        try:
            if types[0][5:8] in ("TAB", "TNX", "ZPX") or {"CPDIS1", "CQDIS1"} & header.keys():
                raise ValueError("its distortion is not given as SIP or PV cards")
            self._core = _parse(cards, numbers)
            if any(f"CRVAL{n}" not in cards for n in numbers):
                self._fault = "CRVAL is missing"
        except (ValueError, RuntimeError, MemoryError) as error:
            self._fault = str(error).strip().rpartition("\n")[2].rstrip(".")
            linear = {key: cards[key] for key in cards if key.startswith(("CD", "PC", "CROTA"))}
            self._core = _parse(linear, numbers)
        core = self._core
        matrix = core.get_cdelt()[:, None] * core.get_pc()
        self.steps_deg: Degrees = np.array([-matrix[self._lon], matrix[1 - self._lon]])
        self._reference_px = (core.crpix - 1).tolist()
        lat = 1 - self._lon
        self._is_imagers_plane = (
            core.ctype[0][4:] in ("-SIN", "-TAN")
            and (core.lonpole == 180 or abs(core.crval[lat]) == 90)
            and all(axis == lat + 1 or not value for axis, _, value in core.get_pv())
            and not any(key.startswith(_SIP_CARDS) for key in cards)
        )

    def __reduce__(self) -> tuple[Any, ...]:
        return Projection, self._arguments

    def _checked(self) -> Any:
        if self._fault:
            raise InputError(f"{self._name} has an unusable WCS ({self._fault}). Mend its header.")
        return self._core

    @property
    def wcs(self) -> Any:
        """The two-axis `astropy.wcs.WCS`, in the image's own frame."""
        from astropy.wcs import WCS

        wcs = WCS(naxis=2)
        wcs.wcs = copy.copy(self._checked())
        if wcs.wcs.ctype[self._lon].startswith("RA"):
            wcs.wcs.radesys = str(self.frame).split()[0]
            wcs.wcs.equinox = self.frame.equinox or math.nan
        return wcs

    def _convert(
        self, way: str, result: str, first: ArrayLike, second: ArrayLike
    ) -> tuple[Degrees, Degrees]:
        """Call wcslib's p2s or s2p on arrays of any shape. A point that it refuses gives NaN."""
        convert = getattr(self._checked(), way)
        points = np.empty((*np.broadcast(first, second).shape, 2))
        points[..., 0], points[..., 1] = first, second
        if points.size:
            unknown = ~np.isfinite(points[..., 0] + points[..., 1])
            points[unknown] = 0
            points = convert(points.reshape(-1, 2), 0)[result].reshape(points.shape)
            points[unknown] = np.nan
        return points[..., 0], points[..., 1]

    def _to_world(self, x: ArrayLike, y: ArrayLike) -> tuple[Degrees, Degrees]:
        """Longitude and latitude in the image's own frame."""
        world = self._convert("p2s", "world", x, y)
        return world[self._lon], world[1 - self._lon]

    def to_sky(self, x: ArrayLike, y: ArrayLike) -> tuple[Degrees, Degrees]:
        """ICRS degrees of pixels counted from 0; NaN off the projection."""
        ra, dec = self.frame.to_icrs(*self._to_world(x, y))
        return ra % 360 % 360, dec  # twice, since a hair under 0 first becomes 360

    def to_pixels(self, ra_deg: ArrayLike, dec_deg: ArrayLike) -> tuple[Degrees, Degrees]:
        """Pixels counted from 0 of ICRS positions; NaN where the projection does not reach."""
        ra, dec = np.broadcast_arrays(np.asarray(ra_deg, float), np.asarray(dec_deg, float))
        lon, lat = self.frame.from_icrs(ra, np.where(np.abs(dec) <= 90, dec, np.nan))
        if self._core.lng < 0 or not self._core.cel.prj.code.strip():  # linear axes do not wrap
            middle = self._core.crval[self._lon]
            lon = (lon - middle + 180) % 360 + middle - 180
        x, y = self._convert("s2p", "pixcrd", *((lat, lon) if self._lon else (lon, lat)))
        # Some projections fold the far side of the sky onto the near one.
        true = separation_deg(lon, lat, *self._to_world(x, y)) < np.abs(self.steps_deg).max()
        return np.where(true, x, np.nan), np.where(true, y, np.nan)

    def local_steps_deg(self, x: float, y: float) -> Degrees | None:
        """As `steps_deg`, but on the sky at one pixel, and by the west and north of that point.

        None means that `steps_deg` serves. So it does near the middle of a SIN, NCP or TAN field,
        throughout which an imager draws the beam with one shape and angle on the pixel grid.
        """
        (a, b), (c, d) = self.steps_deg.tolist()
        right, up = x - self._reference_px[0], y - self._reference_px[1]
        offset_deg = math.hypot(a * right + b * up, c * right + d * up)
        if self._fault or (self._is_imagers_plane and offset_deg < _UNIFORM_DEG):
            return None
        lon, lat = self._to_world([x, x + _STEP_PX, x], [y, y, y + _STEP_PX])
        here, *beside = unit_vectors(lon, lat)
        west_and_north = unit_vectors([lon[0] - 90, lon[0]], [0, lat[0] + 90])
        steps = np.degrees(west_and_north @ (beside - here).T) / _STEP_PX
        return steps if abs(steps[0, 0] * steps[1, 1] - steps[0, 1] * steps[1, 0]) > 0 else None

    def footprint(self, shape: tuple[int, int]) -> Footprint:
        """A cone around an image of this (height, width)."""
        height, width = shape
        # The farthest point of a small image is a corner. A large one is sampled all over.
        half = 1 if max(shape) * np.abs(self.steps_deg).max() < 1 else 8
        shares = np.arange(2 * half + 1) / (2 * half)
        ra, dec = self.to_sky(width * shares - 0.5, height * shares[:, None] - 0.5)
        if np.isnan(ra).any():
            return Footprint(0.0, 0.0, 180.0)
        middle = float(ra[half, half]), float(dec[half, half])
        radius = 1.01 * float(np.max(separation_deg(*middle, ra, dec)))
        # Past a hemisphere the farthest point may lie between the samples.
        return Footprint(*middle, radius if radius < 90 else 180.0)


def read_projection(header: Header, axes: tuple[int, int], *, name: str) -> Projection | None:
    """None if the pixel scale is missing or absurd. The pixels can still serve as a cutout."""
    has_steps = all(header.number(f"CDELT{axis + 1}", 0) for axis in axes)
    if not has_steps and not any(re.fullmatch(r"(CD|PC)[0-9_]+", key) for key in header):
        return None
    try:
        with np.errstate(all="ignore"), warnings.catch_warnings(action="ignore"):
            projection = Projection(header, axes, name)
    except (ValueError, RuntimeError, MemoryError):
        return None
    (a, b), (c, d) = projection.steps_deg.tolist()
    return projection if 1e-24 < abs(a * d - b * c) < 1e4 else None


def _standard_cards(header: Header, numbers: list[int], types: list[str]) -> dict[str, str]:
    """The cards that describe the sky axes, spelled as wcslib requires.

    wcslib passes over a number in quotes, stumbles on another axis's type or unit, and can crash
    on a malformed distortion card. So it is given nothing but finite numbers under standard names.
    """
    values = {key: header.number(key) for key in filter(_WCS_CARD.fullmatch, header)}
    cards = {key: f" {value!r}" for key, value in values.items() if not math.isnan(value)}
    if any(key.startswith("CD") and key[2:3].isdigit() for key in cards) and not all(
        f"CDELT{n}" in cards for n in numbers
    ):  # a PC matrix would come first, and has no scale without CDELT
        cards = {key: text for key, text in cards.items() if not key.startswith("PC")}
    # SCAMP gives its polynomial as PV cards of TAN. Of that and SIP's, the CTYPE picks one.
    if types[0][5:8] in ("TAN", "TPV") and any(map(_SCAMP_CARD.fullmatch, cards)):
        unused = ("PV",) if types[0].endswith("-SIP") else _SIP_CARDS
        cards = {key: text for key, text in cards.items() if not key.startswith(unused)}
        types = [re.sub("-TAN$", "-TPV", kind) for kind in types]
    for n, kind in zip(numbers, types, strict=True):
        unit = re.match("arcsec|arcmin|mas|rad", header.text(f"CUNIT{n}").lower())
        cards[f"CTYPE{n}"] = f" '{kind if kind[5:8].strip('-') else kind[:4].rstrip('-')}'"
        cards[f"CUNIT{n}"] = f" '{unit[0] if unit else 'deg'}'"
    return cards


def _parse(cards: dict[str, str], numbers: list[int]) -> Any:
    """wcslib's own structure for two axes. `astropy.wcs.WCS` takes ten times as long to make."""
    from astropy.wcs import Wcsprm

    text = "".join([f"{key:8}={value:71}" for key, value in cards.items()])
    core = Wcsprm(text.encode("ascii", "replace"), relax=True, warnings=False)
    core.cdfix()
    core = core.sub(numbers)
    core.celfix()  # AIPS's NCP and GLS
    core.set()
    return core


def header_frame(header: Header) -> Frame:
    """The equatorial frame that RADESYS and EQUINOX name, by the FITS standard's defaults.

    EPOCH is the old name of EQUINOX, but many writers put the date of the observation there. So
    it counts only if it is a standard equinox.
    """
    system = (header.text("RADESYS") or header.text("RADECSYS")).upper()
    equinox = _year(header, "EQUINOX")
    if not equinox and _year(header, "EPOCH") in _STANDARD_EQUINOXES:
        equinox = _year(header, "EPOCH")
    if system.startswith("FK4") or (system not in ("ICRS", "FK5") and 0 < equinox < 1984):
        return Frame("fk4noeterms" if system == "FK4-NO-E" else "fk4", equinox or 1950.0)
    return Frame() if system == "ICRS" or not equinox else Frame("fk5", equinox)


def _year(header: Header, key: str) -> float:
    """A year written as 1950, 1.95E3 or 'B1950'; otherwise 0."""
    named = re.fullmatch(r"[A-Za-z ]+([0-9]{4}(\.[0-9]*)?)", header.text(key))
    year = float(named[1]) if named else header.number(key, 0)
    return year if 1800 <= year <= 2200 else 0


def _frame(header: Header, longitude_type: str) -> Frame:
    equatorial = header_frame(header)
    if longitude_type.startswith("ELON"):
        return Frame("barycentricmeanecliptic", equatorial.equinox)
    other = _OTHER_FRAMES.get(longitude_type[:4])
    return Frame(other) if other else equatorial
