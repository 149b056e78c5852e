"""A source finder: the components of a map, as a catalogue."""

import math
import re
from collections.abc import Iterator
from itertools import product

import numpy as np
import pyarrow as pa

from cosfiredb.errors import InputError
from cosfiredb.galaxies import deblending
from cosfiredb.galaxies.background import NOISE_BEAMS, beam_px_of, noise_maps, sky_steps
from cosfiredb.galaxies.deblending import AREA, FLUX, PEAK, PEAK_X, PEAK_Y, XX, XY, YY, Table, X, Y
from cosfiredb.images.noise import CLIP_SIGMAS
from cosfiredb.images.sky_image import SkyImage

PEAK_SIGMAS = 6.0
TILE_PX = 1024
NOISE = deblending.ISLAND
"""The column of ``components_in`` that holds the local noise."""

_BEAM_AREA = math.pi / (4 * math.log(2))
# In squares of the beam's FWHM. What is much smaller than a beam is a bad pixel or a noise spike.
_LEAST_AREA = 0.8
_OVERLAP_BEAMS, _MAX_OVERLAP_PX = 48, 1024
_MJY_PER_UNIT = {"": 1e3, "m": 1.0, "u": 1e-3, "µ": 1e-3, "micro": 1e-3, "milli": 1.0, "n": 1e-6}
_FLUX_UNIT = re.compile(
    r"(|m|u|µ|micro|milli|n)(?:jy|jansky)[ .*]*(?:/ ?(beam|pix)|(beam|pix)\w*\W*-1|$)"
)


def find_sources(
    image: SkyImage, *, peak_sigmas: float = PEAK_SIGMAS, tile_px: int = TILE_PX
) -> Iterator[pa.Table]:
    """Find the components of a map, a tile at a time. docs/galaxies.md has the method.

    Parameters
    ----------
    image
        A map with a celestial WCS. Blank pixels are passed over.
    peak_sigmas
        The least peak of a source, over the local noise.
    tile_px
        The side of a tile. It bounds the memory, and does not change which sources are found.

    Yields
    ------
    pyarrow.Table
        The sources of each tile that has any: ``id`` (an IAU name), ICRS ``ra`` and ``dec``,
        ``flux_mjy``, ``peak_mjy``, ``noise_mjy``, ``size_arcsec`` and ``minor_arcsec`` (FWHM, with
        the beam), and ``angle_deg`` (from north through east). Each field's metadata has its
        unit. The three fluxes are null unless BUNIT is a multiple of Jy/beam or Jy/pixel.

    Raises
    ------
    InputError
        If the image has no celestial WCS.
    """
    if image.projection is None:
        raise InputError(
            f"{image.name} has no usable celestial WCS, so its sources would have no positions. "
            "Give a FITS map that has one."
        )
    beam_px = beam_px_of(image)
    for bottom, left in product(*(range(0, length, tile_px) for length in image.shape)):
        found = components_in(image, (left, bottom), tile_px, beam_px, peak_sigmas)
        if len(found) and len(table := _catalogue(image, found, beam_px)):
            yield table


def components_in(
    image: SkyImage, corner: tuple[int, int], side_px: int, beam_px: float, peak_sigmas: float
) -> Table:
    """Return the components that peak in a square, in the image's pixels and units."""
    overlap = min(math.ceil(_OVERLAP_BEAMS * beam_px), _MAX_OVERLAP_PX)
    left, bottom = (max(at - overlap, 0) for at in corner)
    right, top = (at + side_px + overlap for at in corner)
    pixels = image.read(slice(bottom, top), slice(left, right))
    level, sigma = noise_maps(pixels, (left, bottom), round(NOISE_BEAMS / 2 * beam_px), beam_px)
    with np.errstate(over="ignore"):
        found = deblending.deblend((pixels - level) / sigma, 0.0, CLIP_SIGMAS)[2]
    found = found[(found[:, PEAK] >= peak_sigmas) & (found[:, AREA] >= _LEAST_AREA * beam_px**2)]
    found[:, NOISE] = sigma[found[:, PEAK_Y].astype(int), found[:, PEAK_X].astype(int)]
    found[:, [FLUX, PEAK]] *= found[:, [NOISE]]
    found[:, [X, Y, PEAK_X, PEAK_Y]] += (left, bottom, left, bottom)
    # A peak is one pixel, so it lies in one tile alone.
    within = found[:, [PEAK_X, PEAK_Y]] - corner
    return np.asarray(found[((within >= 0) & (within < side_px)).all(axis=1)])


def _catalogue(image: SkyImage, found: Table, beam_px: float) -> pa.Table:
    assert image.projection is not None
    assert image.pixel_arcsec is not None
    x, y = found[:, X], found[:, Y]
    ra, dec = image.projection.to_sky(x, y)
    steps = sky_steps(image, x, y)[:, ::-1]  # North comes first, as angles start there.
    on_sky = steps @ found[:, [XX, XY, XY, YY]].reshape(-1, 2, 2) @ steps.mT
    major, minor, angle = deblending.ellipses(on_sky[:, 0, 0], on_sky[:, 1, 1], on_sky[:, 0, 1])
    beam_arcsec = beam_px * image.pixel_arcsec
    pixel_area = abs(np.linalg.det(image.projection.steps_deg)) * 3600**2
    pixels_a_beam = _BEAM_AREA * beam_arcsec**2 / pixel_area
    mjy = _mjy_per_beam(str(image.header.get("BUNIT", "")), pixels_a_beam)
    columns = {
        "ra": (ra, "deg"),
        "dec": (dec, "deg"),
        "flux_mjy": (mjy * np.maximum(found[:, FLUX] / pixels_a_beam, found[:, PEAK]), "mJy"),
        "peak_mjy": (mjy * found[:, PEAK], "mJy/beam"),
        "noise_mjy": (mjy * found[:, NOISE], "mJy/beam"),
        "size_arcsec": (np.maximum(major, beam_arcsec), "arcsec"),
        "minor_arcsec": (np.maximum(minor, beam_arcsec), "arcsec"),
        "angle_deg": (np.degrees(angle) % 180, "deg"),
    }
    placed = np.isfinite(ra + dec)
    fields = [pa.field(name, pa.float64(), metadata={"unit": columns[name][1]}) for name in columns]
    names = list(map(iau_name, ra[placed].tolist(), dec[placed].tolist()))
    arrays = [pa.array(values[placed], from_pandas=True) for values, _ in columns.values()]
    return pa.table([names, *arrays], schema=pa.schema([pa.field("id", pa.string()), *fields]))


def _mjy_per_beam(unit: str, pixels_a_beam: float) -> float:
    """Return what a pixel's value of 1 is in mJy/beam, or NaN for a unit that does not say."""
    match = _FLUX_UNIT.match(unit.strip().lower())
    if not match:
        return math.nan
    return _MJY_PER_UNIT[match[1]] * (pixels_a_beam if "pix" in match.groups() else 1)


def iau_name(ra_deg: float, dec_deg: float) -> str:
    """Return JHHMMSS.ss+DDMMSS.s, truncated as the IAU asks."""
    time, arc = int(ra_deg % 360 * 24_000), int(abs(dec_deg) * 36_000)
    return (
        f"J{time // 360_000:02}{time // 6000 % 60:02}{time % 6000 / 100:05.2f}"
        f"{'-' if dec_deg < 0 else '+'}{arc // 36_000:02}{arc // 600 % 60:02}{arc % 600 / 10:04.1f}"
    )
