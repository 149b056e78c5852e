"""The square of a cutout that is looked at, with its beam, background and noise."""

import math
from typing import NamedTuple

import numpy as np

from cosfiredb.errors import RejectedSourceError
from cosfiredb.images.cutout import Cutout, Pixels
from cosfiredb.images.noise import estimate_noise

from .magnification import smoothness_px
from .resampling import window

BEAM_PX = 3.0
"""The beam's FWHM in a frame, and in a cutout that tells nothing of its own."""
MAX_WINDOW_PX = 2048

_WINDOW_BEAMS, _NOISE_BEAMS = 50, 32
_MAX_BINNED_PX = 320
# No source of the training set is this smooth, so a smoother image has been magnified.
_SMOOTHEST_PX, _BEAMS_PER_SMOOTHNESS = 6.0, 0.7
# A picture of fewer beams than this was cropped to its source, and has no empty sky to measure.
_CROPPED_BEAMS, _CROPPED_NOISE = 24, 0.04


class Patch(NamedTuple):
    """A square of a cutout, binned if need be. Lengths are in its own pixels.

    ``size_px`` is the catalogue's size, or 0, and ``peak`` the brightest pixel above ``level``.
    """

    pixels: Pixels
    centre: tuple[float, float]
    binning: int
    beam_px: float
    size_px: float
    level: float
    sigma: float
    peak: float
    blank_fraction: float


def known_size(size_px: float | None) -> float:
    return float(size_px) if size_px and size_px > 0 else 0.0


def window_px(*, beam_px: float | None, size_px: float | None) -> int:
    """Return the side of the square that holds a source, its lobes and some empty sky."""
    side = max(_WINDOW_BEAMS * max(beam_px or BEAM_PX, BEAM_PX), 2 * known_size(size_px))
    return math.ceil(min(side, MAX_WINDOW_PX))


def beam_of(cutout: Cutout) -> float:
    """Return the cutout's own beam or, without one, the model's unless the pixels rule it out."""
    if beam_px := known_size(cutout.beam_px):
        return beam_px
    smoothness = min(smoothness_px(cutout.pixels), min(cutout.pixels.shape))
    rising = BEAM_PX + 1.5 * (smoothness - _SMOOTHEST_PX)
    return max(BEAM_PX, min(rising, _BEAMS_PER_SMOOTHNESS * smoothness))


def _blank_padding(pixels: Pixels, low: float) -> bool:
    """Some imagers pad with 0 or -999. Make such an area NaN, and say whether there was one.

    A clipped image has areas of 0 too, but no noise beside them.
    """
    sample = pixels[:-1:6, :-1:6]
    is_flat = (sample == pixels[1::6, :-1:6]) & (sample == pixels[:-1:6, 1::6])
    if np.count_nonzero(is_flat) < 3:
        return False
    fill = low if (sample[is_flat] == low).all() else 0
    is_fill = sample == fill
    others = sample[~is_fill & ~np.isnan(sample)]
    is_area = np.count_nonzero(is_flat & is_fill) > 0.8 * np.count_nonzero(is_fill)
    if not (is_area and len(others) > 0.1 * sample.size and np.mean(others < 0) > 0.2):
        return False
    pixels[pixels == fill] = np.nan
    return True


def cut_patch(cutout: Cutout, *, beam_px: float, side_px: int) -> Patch:
    """Cut the square around a source, bin it to 3 to 6 pixels a beam, and measure its noise.

    Parameters
    ----------
    cutout
        Indexed [y, x]. Infinities, padding and what lies outside it become NaN in the patch.
    beam_px, side_px
        The beam's FWHM and the square's side, in the cutout's pixels. A square is binned further
        if it would be over 320 pixels wide.

    Raises
    ------
    RejectedSourceError
        If the square is blank or constant.
    """
    height, width = cutout.pixels.shape
    x, y = cutout.centre or ((width - 1) / 2, (height - 1) / 2)
    side_px = max(min(side_px, math.ceil(2 * max(x + 1, y + 1, width - x, height - y)) - 1), 1)
    binning = max(int(beam_px / BEAM_PX), math.ceil(side_px / _MAX_BINNED_PX), 1)
    side = math.ceil(side_px / binning)
    left = math.floor(x - (side * binning - 1) / 2 + 0.5)
    bottom = math.floor(y - (side * binning - 1) / 2 + 0.5)
    pixels, valid, low, high = window(cutout.pixels, left, bottom, side, binning)
    if not cutout.is_picture and _blank_padding(pixels, low):
        pixels, valid, low, high = window(pixels, 0, 0, side, 1)
    if not valid:
        raise RejectedSourceError("every pixel is blank")
    if low == high:
        raise RejectedSourceError("every pixel is zero" if high == 0 else "every pixel is the same")
    # The noise comes from a fixed area, so that it does not depend on how large a cutout was cut.
    around = max(_NOISE_BEAMS * max(beam_px, BEAM_PX), side_px * _NOISE_BEAMS / _WINDOW_BEAMS)
    margin = max(0, (side - math.ceil(around / binning)) // 2)
    inner = np.ascontiguousarray(pixels[margin : side - margin, margin : side - margin])
    lag = math.ceil(1.3 * beam_px / binning) if cutout.beam_px or cutout.is_picture else 10
    level, sigma = estimate_noise(inner, lag)
    if cutout.is_picture and side_px < _CROPPED_BEAMS * beam_px:
        level, sigma = low, min(sigma, _CROPPED_NOISE * (high - low))
    centre = ((x - left + 0.5) / binning - 0.5, (y - bottom + 0.5) / binning - 0.5)
    blank = np.count_nonzero(np.isnan(inner)) / inner.size if valid < pixels.size else 0.0
    # Binning limits the resolution to one pixel, however fine the beam was.
    beam_px, size_px = max(beam_px / binning, 1.0), known_size(cutout.size_px) / binning
    return Patch(pixels, centre, binning, beam_px, size_px, level, sigma, high - level, blank)
