"""Measures of whether what was taken for a source is sky, or noise and the imaging's own flaws."""

import math

import numpy as np

from cosfiredb.compiled import kernel
from cosfiredb.encoders.cosfire.preprocessing.preparation import PreparedSource
from cosfiredb.encoders.cosfire.preprocessing.resampling import FloatTable
from cosfiredb.images.cutout import Pixels

NAMES = ("total_snr", "sidelobe_share", "stripe_snr")

_BEAM_AREA = math.pi / (4 * math.log(2))
_TROUGH_BEAMS, _STRIPE_BEAMS, _FLANK_BEAMS = 4.0, 12.0, 1.3
# In σ: noise alone seldom digs a trough this deep, and a ridge counts up to this height.
_LEAST_TROUGH, _CLIP = 3.5, 3.0
_TILTS = np.radians([-6.0, -3.0, 0.0, 3.0, 6.0])


def artefact_measures(source: PreparedSource) -> dict[str, float]:
    """Measure a source against the noise around it. All are NaN where that was clipped away.

    Returns
    -------
    total_snr
        The sum of its pixels, over the noise of such a sum. It shows a faint diffuse source to be
        real, though its peak is low.
    sidelobe_share
        The share of its area that is no brighter than the troughs around its peak are deep.
        The sky is never negative, but a sidelobe or a ripple has troughs to match its crests.
    stripe_snr
        How surely a narrow ridge runs on along its major axis, beyond both of its ends, in σ.
    """
    patch = source.patch
    if not patch.sigma:
        return dict.fromkeys(NAMES, math.nan)
    x, y, angle = source.pose
    pose = (patch.centre[0] + x, patch.centre[1] + y, angle, source.radius_px)
    scales = (patch.level, patch.sigma, patch.beam_px, source.brightness)
    measures = _measure(patch.pixels, source.points, patch.centre, pose, scales)
    return dict(zip(NAMES, measures, strict=True))


@kernel
def _measure(
    pixels: Pixels,
    points: FloatTable,
    centre: tuple[float, float],
    pose: tuple[float, float, float, float],
    scales: tuple[float, float, float, float],
) -> tuple[float, float, float]:
    (x, y, angle, radius), (level, sigma, beam_px, peak) = pose, scales
    brightest = points[points[:, 3].argmax()]
    values = points[:, 3] * (peak / sigma / brightest[3])
    total = values.sum() / np.sqrt(len(values) * _BEAM_AREA * beam_px**2)

    reach, side, depth = round(_TROUGH_BEAMS * beam_px), len(pixels), 0.0
    left, bottom = round(centre[0] + brightest[0]) - reach, round(centre[1] + brightest[1]) - reach
    for row in range(max(bottom, 0), min(bottom + 2 * reach + 1, side)):
        for column in range(max(left, 0), min(left + 2 * reach + 1, side)):
            if level - pixels[row, column] > depth * sigma:
                depth = (level - pixels[row, column]) / sigma
    share = np.count_nonzero(values <= depth) / len(values) if depth > _LEAST_TROUGH else 0.0

    stripe = 0.0
    for tilt in _TILTS:
        cos, sin, weaker = np.cos(angle + tilt), np.sin(angle + tilt), np.inf
        for way in (-1, 1):
            rise, count = 0.0, 0
            for step in range(int(2 * _STRIPE_BEAMS)):
                along = way * (radius + beam_px * (1 + step / 2))
                contrast = 0.0
                for flank in (-1, 0, 1):
                    across = flank * _FLANK_BEAMS * beam_px
                    column = round(x + along * cos - across * sin)
                    row = round(y + along * sin + across * cos)
                    is_inside = 0 <= row < side and 0 <= column < side
                    value = pixels[row, column] if is_inside else np.nan
                    if abs(value) < np.inf:
                        value = min(max((value - level) / sigma, -_CLIP), _CLIP)
                    contrast += -value / 2 if flank else value
                if abs(contrast) < np.inf:
                    rise, count = rise + contrast, count + 1
            # A contrast has a variance of 1.5, and two samples make one independent beam.
            weaker = min(weaker, rise / np.sqrt(3.0 * max(count, 1)))
        stripe = max(stripe, weaker)
    return total, share, stripe
