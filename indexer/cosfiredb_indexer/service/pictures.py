"""A source's pixels for the close look, with what to draw over them.

Lengths are shares of the picture's side, and positions run right and down from its top left.
"""

import base64
import math
from collections.abc import Sequence
from typing import Any

import numpy as np

from cosfiredb.images.cutout import Pixels
from cosfiredb.images.reading import open_image, read_cutout
from cosfiredb.images.windows import has_wcs
from cosfiredb.originals.cutouts import USUAL_BEAM_PX, Cutouts, fits_content, source_size_px
from cosfiredb.results.pictures import BeamShape, Picture
from cosfiredb.sky.geometry import unit_vectors

MOST_SIDE_PX = 512

_LEAST_BEAMS, _SIZES_A_SIDE = 20, 1.8
_STEP_RAD = 1e-5


def _binned(pixels: Pixels, factor: int) -> Pixels:
    """Average squares of pixels. One that is partly blank keeps the mean of the rest."""
    squares = pixels.reshape(len(pixels) // factor, factor, -1, factor)
    means: Pixels = np.ma.masked_invalid(squares).mean(axis=(1, 3)).filled(np.nan)
    return means


def _values(pixels: Pixels, source_share: float, *, is_rendered: bool) -> dict[str, Any]:
    """The noise comes from the faint half of the pixels, which a source leaves alone."""
    known, margin = pixels[np.isfinite(pixels)], int(len(pixels) * (1 - source_share) / 2)
    low, level = np.percentile(known, [15.87, 50]) if len(known) and not is_rendered else (0, 0)
    middle = pixels[margin : len(pixels) - margin, margin : len(pixels) - margin]
    return {
        "side": len(pixels),
        "pixels": base64.b64encode(pixels[::-1].astype("<f4").tobytes()).decode(),
        "level": float(level),
        "noise": float(level - low),
        "peak": float(np.fmax.reduce(middle - level, axis=None, initial=0)) or 1.0,
        "source_share": source_share,
        "is_rendered": is_rendered,
    }


def _steps_north_and_east(ra: float, dec: float) -> list[tuple[float, float]]:
    """Return a position, and those a small step north and east of it."""
    here, *directions = unit_vectors([ra, ra, ra + 90], [dec, dec + 90, 0])
    x, y, z = (here + _STEP_RAD * np.array([np.zeros(3), *directions])).T
    angles = np.degrees([np.arctan2(y, x), np.arctan2(z, np.hypot(x, y))])
    return list(zip(*angles.tolist(), strict=True))


def from_original(found: Cutouts, positions: Sequence[tuple[float, float]]) -> dict[str, Any]:
    """Describe the first cutout, with ``positions`` (RA and Dec in degrees) placed on it."""
    subject, hdu = found.subjects[0], found[0]
    with open_image(fits_content(hdu)) as image:
        factor = math.ceil(max(image.shape) / MOST_SIDE_PX)
        side, marks = factor * math.ceil(max(image.shape) / factor), None
        if has_wcs(image) and not math.isnan(subject.centre[0]):
            ra, dec = np.array([*_steps_north_and_east(*subject.centre), *positions], float).T
            marks = np.column_stack([*image.to_pixels(ra, dec), np.zeros(len(ra))])
        cutout = image.cut((image.shape[1] - 1) / 2, (image.shape[0] - 1) / 2, side, members=marks)
        least = _LEAST_BEAMS * (image.beam_px or USUAL_BEAM_PX)
        share = min(max(least, _SIZES_A_SIDE * source_size_px(image, subject)) / side, 1)
        width = image.pixel_arcsec and side * image.pixel_arcsec
    # A PNG or JPEG has no scale on the sky, and has been stretched already.
    is_rendered = not width and not (cutout.pixels < 0).any()
    values = _values(_binned(cutout.pixels, factor), share if width else 1, is_rendered=is_rendered)
    drawn: dict[str, Any] = {"beam": None, "compass": None, "positions": [None] * len(positions)}
    if cutout.beam_px:
        across, stretch = cutout.beam_px / side, math.sqrt(cutout.beam_ratio)
        angle = math.degrees(cutout.beam_angle_rad)
        drawn["beam"] = BeamShape(across * stretch, across / stretch, angle)._asdict()
    if cutout.members is not None:
        shares = (cutout.members[:, :2] + (cutout.centre or (side - 1) / 2) + 0.5) / side
        here, north, east, *placed = (complex(x, 1 - y) for x, y in shares)
        units = {"north": north - here, "east": east - here}
        drawn["compass"] = {name: (z.real / abs(z), z.imag / abs(z)) for name, z in units.items()}
        drawn["positions"] = [None if math.isnan(z.real) else (z.real, z.imag) for z in placed]
    known = {"is_original": True, "width_arcsec": width, "unit": hdu.header.get("BUNIT")}
    return values | drawn | known


def from_thumbnail(thumbnail: bytes, own: Picture, parts: Sequence[Picture]) -> dict[str, Any]:
    """Describe a thumbnail, with the positions of its galaxy's ``parts``."""
    pixels = read_cutout(thumbnail).pixels
    margins = max(pixels.shape) - np.array(pixels.shape)
    square = np.pad(pixels, [(n // 2, n - n // 2) for n in margins], constant_values=np.nan)
    return _values(square, 1, is_rendered=True) | {
        "is_original": False,
        "width_arcsec": own.width_arcsec,
        "is_scale_rough": bool(own.bar and own.bar.label.startswith("≈")),
        "beam": own.to_json()["beam"],
        "compass": {"north": (0, -1), "east": (-1, 0)} if own.width_arcsec and own.links else None,
        "positions": [part.position for part in parts],
    }
