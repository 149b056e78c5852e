"""How far a picture was magnified: its beam, and the grid of the map's own pixels."""

import math
from typing import Any, Literal, NamedTuple

import numpy as np
from numpy.typing import NDArray
from scipy import ndimage

from cosfiredb.images.cutout import Pixels

BEAM_PX = 3.0
"""The beam's FWHM in a map that tells nothing of its own."""
PEAK_PX = 3.4
"""The FWHM of the narrowest peak of a typical galaxy in such a map."""

_FWHM_PER_SIGMA = 2.355
_MOST_PEAKS = 5
_LEAST_CELLS = 24
_JPEG_BLOCK_PX = 8
_LEAST_COHERENCE = 0.25


class Grid(NamedTuple):
    """The side of a map's pixels in the picture's, and the (y, x) of a corner of one."""

    step: float
    corner: tuple[float, float]


def middle(values: NDArray[Any]) -> NDArray[Any]:
    """Return the part that labels, ticks and a beam's ellipse stay out of."""
    y, x = (length // 6 for length in values.shape)
    return values[y : len(values) - y, x : values.shape[1] - x]


def narrowest_peak_px(emission: Pixels) -> float:
    """Return the FWHM across the narrowest of the bright peaks near the middle.

    Nothing is narrower than the beam, and most sources have a core, a hot spot or a jet that is
    little wider. After smoothing by s, a Gaussian of width σ curves by 1 / (σ² + s²) of its height.
    """
    height, width = emission.shape
    sigma = max(height, width) / 100
    for _ in range(5):
        blur = max(0.8, 0.65 * sigma)
        smooth = ndimage.gaussian_filter(middle(emission), blur)
        is_peak = (smooth == ndimage.maximum_filter(smooth, 3)) & (smooth > 0.3 * smooth.max())
        y, x = np.nonzero(is_peak[1:-1, 1:-1] & (smooth[1:-1, 1:-1] > 0))
        if not len(y):
            break
        brightest = np.argsort(-smooth[y + 1, x + 1])[:_MOST_PEAKS]
        y, x = y[brightest] + 1, x[brightest] + 1
        top = smooth[y, x]
        yy = 2 * top - smooth[y - 1, x] - smooth[y + 1, x]
        xx = 2 * top - smooth[y, x - 1] - smooth[y, x + 1]
        xy = (
            smooth[y + 1, x + 1]
            + smooth[y - 1, x - 1]
            - smooth[y + 1, x - 1]
            - smooth[y - 1, x + 1]
        )
        curvature = float(np.max(((xx + yy) / 2 + np.hypot((xx - yy) / 2, xy / 4)) / top))
        variance = 1 / max(curvature, 1e-9) - blur**2
        before, sigma = sigma, min(math.sqrt(max(variance, 0.25)), 2 * sigma, height / 8)
        if abs(sigma / before - 1) < 0.1:
            break
    return float(_FWHM_PER_SIGMA * sigma)


def is_sharp(values: Pixels) -> bool:
    """Whether slopes change within two pixels, as they do at 3 pixels a beam."""
    slopes, bends = (
        sum(np.square(np.diff(middle(values), order, axis)).sum() for axis in (0, 1))
        for order in (1, 2)
    )
    return bool(slopes < 1.9**2 * bends)


def find_grid(values: Pixels, peak_px: float, *, is_jpeg: bool) -> Grid | None:
    """Find the map's own pixels from the ripple that enlarging leaves in the slopes.

    Copied pixels have steps between them, and interpolated ones have kinks at their centres.
    """
    shortest, longest = max(1.25, peak_px / 9), min(peak_px / 2.2, min(values.shape) / _LEAST_CELLS)
    if longest <= shortest:
        return None
    # Ticks and labels, which are regular too, keep to the edges.
    margin = min(values.shape) // 8
    values = values[margin : len(values) - margin, margin : values.shape[1] - margin]
    size = 16 * max(values.shape)
    frequencies = np.arange(int(size / longest), int(size / shortest) + 1)
    for order, least in (
        (1, _LEAST_COHERENCE),
        (3, _LEAST_COHERENCE / 2),
        (2, _LEAST_COHERENCE / 2),
    ):
        waves = []
        for axis in (0, 1):
            profile = np.square(np.diff(values, order, axis)).sum(axis=1 - axis)
            # Dividing by the local mean makes faint parts count as much as the brightest peak.
            mean = ndimage.gaussian_filter1d(profile, peak_px / 2)
            floor = 0.01 * mean.max() + 1e-12
            ripple = (profile - mean) / (mean + floor)
            waves.append(
                np.fft.fft(ripple, size)[frequencies] / (np.sum(mean / (mean + floor)) + 1)
            )
        strength = np.sqrt(np.abs(waves[0] * waves[1]))
        if strength.max() < least or strength.max() < 3.5 * np.median(strength):
            continue
        # Steps ripple as strongly at multiples of their frequency, so the lowest one is taken.
        first = int(np.argmax(strength > 0.75 * strength.max()))
        best = first + int(strength[first : first + max(2, frequencies[first] // 10)].argmax())
        # The picture's own pixels cannot tell a frequency f from 1 − f, but the peak's width can.
        twins = [best, *np.flatnonzero(frequencies == size - frequencies[best]).tolist()]
        if abs((step := size / frequencies[best]) - round(step)) > 0.02:
            best = min(twins, key=lambda at: abs(peak_px * frequencies[at] / size - PEAK_PX))
        step = size / frequencies[best]
        if (
            is_jpeg
            and order > 1
            and abs(_JPEG_BLOCK_PX / step - round(_JPEG_BLOCK_PX / step)) < 0.06
        ):
            continue
        if step < 1.9 and not (order == 1 and 2.5 < peak_px / step < 4.5):
            continue
        shift = margin + (1 if order == 1 else (order + 1 - step) / 2)
        y, x = (shift - np.angle(wave[best]) / (2 * np.pi) * step for wave in waves)
        return Grid(float(step), (float(y), float(x)))
    return None


def resample(
    values: Pixels,
    step: float,
    corner: tuple[float, float],
    shape: tuple[int, ...],
    edges: Literal["constant", "edge"] = "constant",
) -> Pixels:
    """Sample pixels of side `step`, from the (y, x) of the first one's corner; 0 outside."""
    margin = math.ceil(step)
    smooth = ndimage.gaussian_filter(np.pad(values, margin, edges), 0.25 * step)
    offset = np.add(corner, margin + step / 2 - 0.5)
    return np.asarray(ndimage.affine_transform(smooth, [step, step], offset, shape, order=1))


def shrink(values: Pixels, grid: Grid) -> Pixels:
    """Return the whole of a picture on a coarser grid."""
    step = grid.step
    y, x = ((at + step / 2) % step - step / 2 for at in grid.corner)
    shape = [
        max(1, round((length - at) / step)) for length, at in zip(values.shape, (y, x), strict=True)
    ]
    return resample(values, step, (y, x), tuple(shape), "edge")
