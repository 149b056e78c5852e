"""What a map is, by its header, its pixels and, last, its name."""

import math
import re
from collections.abc import Mapping
from dataclasses import dataclass, fields
from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike, NDArray

from cosfiredb.images.reading import SkyImage
from cosfiredb_indexer.vetting.pixels import USUAL_BEAM_PX, Statistics, measure

Pair = tuple[float, float]

_POLARISED = {"Q", "U", "V", "XY", "YX", "RL", "LR"}
_OTHER_QUANTITY = re.compile(
    r"spectral.?(index|curvature)|alpha|weight|rms|noise|sigma|variance|mask|rotation.?measure"
    r"|polari[sz]|^(primary.?)?beam$|^psf$|optical.?depth|sensitivity",
    re.IGNORECASE,
)
_OTHER_UNIT = re.compile(r"^(rad|deg)|weight|^1/|(jy|beam)\)?(\^|\*\*)-?2", re.IGNORECASE)
_FLUX_UNIT = re.compile(r"([mu]?)jy ?(/ ?(beam|bm)|\.?beam(\^|\*\*)?-1)")
_MJY_PER = {"": 1e3, "m": 1.0, "u": 1e-3}
_HZ_PER = {"khz": 1e3, "mhz": 1e6, "ghz": 1e9}
# What PyBDSF, Selavy, WSClean, CASA and the surveys call the maps that they put beside an image.
_PRODUCT_NAME = re.compile(
    r"(?<![a-z])(rmsd?|noise(map)?|resid(ual)?|mean(map)?|bkg|weights?|wht|(pybds[fm])?mask|psf"
    r"|model|dirty|alpha|spi(dx|x)?|componentmap|componentresidual|sumwt|stokes.?[quv])(?![a-z])"
    r"|\.pb\.|(?<![a-z])(tt|taylor\.)[1-9](?![0-9])|(?<=[-._])[quv](?=[-._])"
)
_COPY_NAME = re.compile(
    r"(?<![a-z])(smooth(ed)?|smo|conv(olved)?|taper(ed)?|low.?(res|mosaic)|[0-9]+(arcsec|asec))(?![a-z])"
    r"|-[0-9]{4}-image"
)
_NOT_SKY = {
    "blank": "it is blank",
    "flat": "all its pixels have one value",
    "mask": "it is a mask of zeros and ones",
    "smooth": "it has neither noise nor sources, like a map of weights or of a primary beam",
}
_DOUBTS = {
    "noiseless": "it has no noise, like a model",
    "positive": "it has no negative pixel, like a map of noise or of polarised intensity",
    "negative": "its background is negative, like that of a map of spectral index",
    "psf": "its peak is exactly 1, like that of a point spread function",
}


@dataclass(frozen=True)
class MapTraits:
    """What is known of a map without opening it again. Whatever is unknown is None.

    Attributes
    ----------
    not_sky
        Why it is plainly no total-intensity image of the sky.
    doubt
        Why it may be none. This counts only beside a map of the same sky that raises no doubt.
    product_word, copy_word
        The word of its name that marks a by-product, or a smoothed copy or sub-band.
    centre, reference, reference_px
        ICRS degrees of its middle; and of CRVAL with its pixel, from 0, if that is on the map.
    to_px
        The matrix, row by row, from degrees east and north of the middle to pixels.
    band_hz
        Its frequency and bandwidth, which is 0 if the header has none.
    observation
        The telescope, survey and date, as far as the header gives them.
    noise, peak, trough
        Of a sample of its pixels, in its own unit. The extremes are counted from the background.
    """

    name: str
    shape: tuple[int, int]
    is_blank: bool = False
    not_sky: str | None = None
    doubt: str | None = None
    product_word: str | None = None
    copy_word: str | None = None
    pixel_arcsec: float | None = None
    beam_arcsec: float | None = None
    frame: str | None = None
    centre: Pair | None = None
    reference: Pair | None = None
    reference_px: Pair | None = None
    to_px: tuple[float, float, float, float] | None = None
    band_hz: Pair | None = None
    observation: str | None = None
    mjy_per_unit: float | None = None
    noise: float = 0.0
    peak: float = 0.0
    trough: float = 0.0

    def to_json(self) -> dict[str, Any]:
        """Return the traits that are known, as values that `json.dumps` takes."""
        return {name: value for name, value in vars(self).items() if value is not None}

    @classmethod
    def from_json(cls, stored: Mapping[str, Any]) -> Self:
        """Undo `to_json`. Traits that this release does not know are left out."""
        known: dict[str, Any] = {
            name: tuple(value) if isinstance(value, list) else value
            for name, value in stored.items()
            if name in _FIELDS
        }
        return cls(**known)

    @property
    def beam_px(self) -> float:
        """The beam's FWHM in pixels, or the usual one."""
        if self.beam_arcsec and self.pixel_arcsec:
            return self.beam_arcsec / self.pixel_arcsec
        return USUAL_BEAM_PX

    @property
    def peak_snr(self) -> float:
        return self.peak / self.noise if self.noise else math.inf if self.peak else 0.0

    def offset_px(self, ra_deg: float, dec_deg: float) -> Pair:
        """Return a position's (x, y) from the middle, on the tangent plane. It needs a WCS."""
        assert self.centre and self.to_px
        east, north = _tangent(self.centre, ra_deg, dec_deg)
        a, b, c, d = self.to_px
        return a * east + b * north, c * east + d * north

    def holds(self, offset_px: Pair, margin_px: float = 0.0) -> bool:
        """Whether an offset from the middle lies on the map."""
        (x, y), (height, width) = offset_px, self.shape
        return abs(x) <= width / 2 + margin_px and abs(y) <= height / 2 + margin_px

    def covers(self, other: "MapTraits") -> bool:
        """Whether all of another map lies on this one, but for a thin rim."""
        if not (self.to_px and other.to_px and other.centre):
            return False
        height, width = other.shape
        relative = _matrix(self.to_px) @ np.linalg.inv(_matrix(other.to_px))
        x, y = np.abs(self.offset_px(*other.centre)) + np.abs(relative) @ [width / 2, height / 2]
        return self.holds((x, y), 1 + 0.01 * min(self.shape))

    def shares_grid(self, other: "MapTraits") -> bool:
        """Whether two maps have the same pixels on the sky."""
        return (
            self.shape == other.shape
            and math.isclose(self.pixel_arcsec or 0, other.pixel_arcsec or 0, rel_tol=1e-4)
            and not (
                self.to_px and other.centre and math.hypot(*self.offset_px(*other.centre)) > 0.1
            )
        )


_FIELDS = {field.name for field in fields(MapTraits)}


def _matrix(cells: ArrayLike) -> NDArray[np.float64]:
    return np.reshape(cells, (2, 2))


def _tangent(centre: Pair, ra_deg: float, dec_deg: float) -> Pair:
    """Return degrees east and north of a centre. The far half of the sky is very far."""
    along, dec, middle = map(math.radians, (ra_deg - centre[0], dec_deg, centre[1]))
    across, up = math.cos(dec) * math.cos(along), math.sin(dec)
    depth = math.sin(middle) * up + math.cos(middle) * across
    if depth < 1e-3:
        return 1e6, 1e6
    north = math.cos(middle) * up - math.sin(middle) * across
    return math.degrees(math.cos(dec) * math.sin(along) / depth), math.degrees(north / depth)


def read_traits(image: SkyImage, name: str) -> MapTraits:
    """Read a map's header and a bounded sample of its pixels.

    Parameters
    ----------
    image
        The open map. Only a map that looks blank is read to its end.
    name
        Its file's name, without the folder.
    """
    header = image.header
    found = measure(image)
    if image.is_picture and found.kind not in ("blank", "flat"):
        found = Statistics(peak=found.peak, kind=None)  # a rendering says nothing of noise
    unit = str(header.get("BUNIT") or "").strip()
    flux_unit = _FLUX_UNIT.fullmatch(unit.lower())
    doubt = _DOUBTS.get(found.kind or "")
    if "/pix" in unit.lower():
        doubt = f"its unit is {unit}, like that of a model"
    product, copy = (pattern.search(name.lower()) for pattern in (_PRODUCT_NAME, _COPY_NAME))
    described = (header.get(key) for key in ("TELESCOP", "SURVEY", "DATE-OBS", "MJD-OBS"))
    return MapTraits(
        name=name,
        shape=(int(image.shape[0]), int(image.shape[1])),
        is_blank=found.kind == "blank",
        not_sky=_other_quantity(image, unit) or _NOT_SKY.get(found.kind or ""),
        doubt=doubt,
        product_word=product[0].strip("-._") if product else None,
        copy_word=copy[0].strip("-") if copy else None,
        pixel_arcsec=image.pixel_arcsec,
        beam_arcsec=image.beam_arcsec,
        frame=image.frame_name,
        band_hz=_band_hz(header),
        observation=" ".join(str(value) for value in described if value) or None,
        mjy_per_unit=_MJY_PER[flux_unit[1]] if flux_unit else None,
        noise=found.noise,
        peak=found.peak,
        trough=found.trough,
        **_geometry(image),
    )


def _axis(header: Mapping[str, Any], kind: str) -> int | None:
    types = ((axis, header.get(f"CTYPE{axis}")) for axis in (3, 4, 5, 1, 2))
    return next((axis for axis, own in types if own and str(own).upper().startswith(kind)), None)


def _number(header: Mapping[str, Any], key: str) -> float:
    value = header.get(key)
    return float(value) if isinstance(value, int | float) and math.isfinite(value) else 0.0


def _other_quantity(image: SkyImage, unit: str) -> str | None:
    header = image.header
    if image.stokes in _POLARISED:
        axis = _axis(header, "STOKES")
        # Of several polarisations in one file, the user has picked this one.
        if max(_number(header, f"NAXIS{axis}"), _number(header, f"ZNAXIS{axis}")) <= 1:
            return f"it is Stokes {image.stokes}"
    if (kind := header.get("BTYPE")) and _OTHER_QUANTITY.search(str(kind)):
        return f"its BTYPE is {kind}"
    return f"its unit is {unit}" if _OTHER_UNIT.search(unit) else None


def _band_hz(header: Mapping[str, Any]) -> Pair | None:
    if not (axis := _axis(header, "FREQ")):
        frequency = _number(header, "RESTFRQ") or _number(header, "RESTFREQ")
        return (frequency, 0.0) if frequency else None
    hz = _HZ_PER.get(str(header.get(f"CUNIT{axis}")).lower(), 1.0)
    width = abs(_number(header, f"CDELT{axis}")) * hz
    return _number(header, f"CRVAL{axis}") * hz, width if width > 1 else 0.0


def _geometry(image: SkyImage) -> dict[str, Any]:
    if image.projection is None:
        return {}
    height, width = image.shape
    x, y = (width - 1) / 2, (height - 1) / 2
    pixel = tuple(_number(image.header, f"CRPIX{axis}") - 1 for axis in (1, 2))
    sky = image.projection.to_sky([x, x + 1, x, pixel[0]], [y, y, y + 1, pixel[1]])
    centre, right, above, reference = zip(*(values.tolist() for values in sky), strict=True)
    if math.isnan(centre[0] + right[0] + above[0]):
        return {}
    (a, c), (b, d) = _tangent(centre, *right), _tangent(centre, *above)
    if not (area := a * d - b * c):
        return {}
    found = {"centre": centre, "to_px": (d / area, -b / area, -c / area, a / area)}
    if 0 <= pixel[0] < width and 0 <= pixel[1] < height and math.isfinite(reference[0]):
        found |= {"reference": reference, "reference_px": pixel}
    return found
