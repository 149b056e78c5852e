"""From a cutout of any telescope to the clean, centred frame that filters are applied to."""

import math
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from scipy import ndimage

from cosfiredb.errors import RejectedSourceError
from cosfiredb.images import resampling
from cosfiredb.images.cutout import Cutout, Pixels
from cosfiredb.images.isolation import Linking, Table, isolate
from cosfiredb.images.noise import CLIP_SIGMAS, estimate_noise, finest_scale_px

BEAM_PX = 3.0
"""The beam's FWHM in a frame, and in a cutout that tells nothing of its own."""
FRAME_PX = 128
MAX_WINDOW_PX = 2048

_WINDOW_BEAMS, _NOISE_BEAMS = 50, 32
_FINEST_KEPT_BEAM_PX = 2.2
_MAX_BINNED_PX = 320
# No source of the training set is this smooth, so a smoother image has been magnified.
_SMOOTHEST_PX = 8.0
_JPEG_RINGING = 0.012


@dataclass(frozen=True, kw_only=True)
class Preparation:
    """The choices of ``prepare`` that a model records.

    Attributes
    ----------
    floor
        Emission under this share of the source's peak is dropped, like that under 3σ. Sidelobes
        and the depth of a survey then matter less.
    field_px
        A source of a larger radius is shrunk to this one.
    blurred_beam_px
        The round beam that every source is smoothed to.
    """

    floor: float = 0.015
    field_px: float = 44.0
    blurred_beam_px: float = 3.35
    power: float = 1.0
    linking: Linking = Linking()


class Patch(NamedTuple):
    """A square of a cutout, binned if need be, with its noise. Lengths are in its own pixels."""

    pixels: Pixels
    centre: tuple[float, float]
    binning: int
    level: float
    sigma: float
    peak: float
    blank_fraction: float


class Prepared(NamedTuple):
    """A frame with a peak of 1, and what was measured on the way.

    Attributes
    ----------
    pose
        The centroid (x, y) from the patch's centre, and the angle that was turned onto the x axis.
    radius_px, brightness
        The source's radius in the patch, and its peak above the background.
    zoom
        Frame pixels to a pixel of the patch.
    """

    frame: Pixels
    patch: Patch
    pose: tuple[float, float, float]
    radius_px: float
    brightness: float
    zoom: float
    measures: dict[str, float]


def window_px(*, beam_px: float | None, size_px: float | None) -> int:
    """Return the side of the square that holds a source, its lobes and some empty sky."""
    side = max(_WINDOW_BEAMS * max(beam_px or BEAM_PX, BEAM_PX), 2 * _known(size_px))
    return math.ceil(min(side, MAX_WINDOW_PX))


def prepare(cutout: Cutout, settings: Preparation) -> Prepared:
    """Clip the noise, drop the neighbours, and draw what is left centred and on its major axis.

    Raises ``RejectedSourceError`` for a cutout that is blank or constant.
    """
    beam_px, size_px = _beam_px(cutout), _known(cutout.size_px)
    side = window_px(beam_px=beam_px, size_px=size_px)
    if not size_px and max(cutout.pixels.shape) > 1.25 * side:
        # The lobes may lie anywhere in a large cutout. A coarse look says how much of it matters.
        wide = _patch(cutout, beam_px, min(max(cutout.pixels.shape), MAX_WINDOW_PX))
        reach = np.abs(_source_points(cutout, wide, beam_px, settings)[0][:, :2]).max()
        side = window_px(beam_px=beam_px, size_px=1.2 * reach * wide.binning)
    patch = _patch(cutout, beam_px, side)
    points, brightness = _source_points(cutout, patch, beam_px, settings)
    x, y, angle, radius = resampling.pose_of(points, settings.power)
    beam_px /= patch.binning
    # Epochs of a survey differ in beam but not in pixels, so a beam that is a little too fine is
    # smoothed, not magnified. The source then keeps its size.
    zoom = min(max(beam_px, _FINEST_KEPT_BEAM_PX), BEAM_PX) / beam_px
    zoom = min(zoom, settings.field_px / max(radius, 1))
    stretch = math.sqrt(cutout.beam_ratio)
    beam = (beam_px * stretch, beam_px / stretch, float(cutout.beam_angle_rad))
    frame = resampling.draw(points, (x, y, angle), zoom, beam, settings.blurred_beam_px, FRAME_PX)
    measures = {
        "blank_fraction": patch.blank_fraction,
        "snr": brightness / patch.sigma if patch.sigma else math.nan,
        "extent_beams": 2 * radius / beam_px,
    }
    return Prepared(frame, patch, (x, y, angle), radius, brightness, zoom, measures)


def clip_only(cutout: Cutout, *, side_px: int) -> Pixels:
    """The paper's preprocessing: the 3σ clip, at the model's pixels per beam, with a peak of 1."""
    beam_px = cutout.beam_px or BEAM_PX
    patch = _patch(cutout, beam_px, min(round(side_px * beam_px / BEAM_PX), MAX_WINDOW_PX))
    above = patch.pixels - patch.level
    image = np.where(above > CLIP_SIGMAS * patch.sigma, above, 0)
    if len(image) != side_px:
        image = ndimage.zoom(image, side_px / len(image), order=1)
    if not image.any():
        raise RejectedSourceError("nothing is brighter than 3σ")
    return np.asarray(image / image.max(), np.float32)


def _known(size_px: float | None) -> float:
    return float(size_px) if size_px and size_px > 0 else 0.0


def _beam_px(cutout: Cutout) -> float:
    if cutout.beam_px:
        return float(cutout.beam_px)
    return BEAM_PX + max(finest_scale_px(cutout.pixels) - _SMOOTHEST_PX, 0)


def _patch(cutout: Cutout, beam_px: float, side_px: int) -> Patch:
    height, width = cutout.pixels.shape
    x, y = cutout.centre or ((width - 1) / 2, (height - 1) / 2)
    side_px = max(min(side_px, math.ceil(2 * max(x + 1, y + 1, width - x, height - y)) - 1), 1)
    binning = max(int(beam_px / BEAM_PX), math.ceil(side_px / _MAX_BINNED_PX), 1)
    side = math.ceil(side_px / binning)
    left, bottom = (math.floor(at - (side * binning - 1) / 2 + 0.5) for at in (x, y))
    pixels, valid, low, high = resampling.window(cutout.pixels, left, bottom, side, binning)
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
    centre = ((x - left + 0.5) / binning - 0.5, (y - bottom + 0.5) / binning - 0.5)
    blank = np.count_nonzero(np.isnan(inner)) / inner.size if valid < pixels.size else 0.0
    return Patch(pixels, centre, binning, level, sigma, high - level, blank)


def _source_points(
    cutout: Cutout, patch: Patch, beam_px: float, settings: Preparation
) -> tuple[Table, float]:
    """Return the source's (x, y, value) rows and its peak."""
    beam_px /= patch.binning
    x, y = patch.centre
    reach = math.ceil(1.5 * beam_px)
    left, bottom = max(round(x) - reach, 0), max(round(y) - reach, 0)
    middle = patch.pixels[bottom : round(y) + reach + 1, left : round(x) + reach + 1]
    central = float(np.fmax.reduce(middle, axis=None)) - patch.level
    threshold = max(
        CLIP_SIGMAS * patch.sigma,
        patch.peak * (_JPEG_RINGING if cutout.is_picture else 1e-5),
        settings.floor * central if central > 0 else 0.0,
    )
    if threshold > 0:
        size_px = _known(cutout.size_px) / patch.binning
        widest = max(beam_px * cutout.beam_ratio**0.25, 1.0)
        points = isolate(
            patch.pixels, patch.level, threshold, patch.centre, widest, size_px, settings.linking
        )
        if len(points):
            peak = points[:, 2].max()
            return points[points[:, 2] >= settings.floor * peak], float(peak * threshold)
    # A catalogued source can be too faint for the clip. It is then what there is at its place.
    if not central > 0:
        if math.isnan(central):
            raise RejectedSourceError("the pixels at the source's position are blank")
        return np.array([[0.0, 0.0, 1.0]]), 0.0
    rows, columns = np.nonzero(middle > patch.level + central / 2)
    values = (middle[rows, columns] - patch.level) / central
    return np.column_stack([columns + left - x, rows + bottom - y, values]), central
