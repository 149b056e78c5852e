"""A map's beam, scale, background and noise from place to place."""

import math

import numpy as np
from numpy.typing import NDArray

from cosfiredb.compiled import kernel
from cosfiredb.images.cutout import Pixels
from cosfiredb.images.noise import estimate_noise
from cosfiredb.images.sky_image import SkyImage
from cosfiredb.sky.geometry import Degrees, offsets_arcsec

NOISE_BEAMS = 32
"""The side of the square that the noise at a place is measured in."""

_USUAL_BEAM_PX, _BEAM_RANGE_PX, _SAMPLE_PX = 3.0, (2.5, 12.0), 512
# A map with no noise, such as a model, is taken to have this share of its peak as noise.
_LEAST_NOISE = 1e-5


def beam_px_of(image: SkyImage) -> float:
    """Return the image's beam in pixels or, if it states none, the width of its noise's grain."""
    if image.beam_px:
        return max(image.beam_px, 1.0)
    bottom, left = (max(length - _SAMPLE_PX, 0) // 2 for length in image.shape)
    pixels = image.read(slice(bottom, bottom + _SAMPLE_PX), slice(left, left + _SAMPLE_PX))
    sigma, steps = estimate_noise(pixels, 16)[1], estimate_noise(np.diff(pixels), 16)[1]
    if not 0 < steps < 1.3 * sigma:
        return _USUAL_BEAM_PX
    # Noise is correlated as the beam is: by 2 ** (-4 / FWHM²) from one pixel to the next.
    correlation = 1 - (steps / sigma) ** 2 / 2
    return float(np.clip(math.sqrt(-4 / math.log2(correlation)), *_BEAM_RANGE_PX))


def sky_steps(image: SkyImage, x: Degrees, y: Degrees) -> Degrees:
    """Return a matrix for each place, from a step in (x, y) to arcsec (east, north)."""
    assert image.projection is not None
    ra, dec = image.projection.to_sky(x + np.c_[[0, 0.1, 0]], y + np.c_[[0, 0, 0.1]])
    return 10 * np.array(offsets_arcsec(ra[0], dec[0], ra[1:], dec[1:])).transpose(2, 0, 1)


@kernel
def noise_around(pixels: Pixels, x: int, y: int, beam_px: float) -> tuple[float, float]:
    """Return the background and noise around a pixel; NaN where all is blank or constant."""
    step = max(int(beam_px / 1.5), 1)
    reach = step * int(NOISE_BEAMS / 2 * beam_px / step)
    left, bottom = max(x - reach, x % step), max(y - reach, y % step)
    sample = pixels[bottom : y + reach + 1 : step, left : x + reach + 1 : step].copy()
    flat, zeros, negatives, peak = sample.reshape(-1), 0, 0, 0.0
    for value in flat:
        zeros, negatives = zeros + int(value == 0), negatives + int(value < 0)
    if zeros and negatives:  # Beside noise, zeros are an imager's padding.
        for i, value in enumerate(flat):
            flat[i] = value if value != 0 else np.nan
    level, sigma = estimate_noise(sample, int(np.ceil(1.3 * beam_px / step)))
    if sigma == 0 or not negatives:
        for value in flat:
            peak = float(value - level) if value - level > peak else peak
        sigma = max(sigma, _LEAST_NOISE * peak)
    return (level, sigma) if sigma > 0 else (np.nan, np.nan)


def noise_maps(
    pixels: Pixels, corner: tuple[int, int], step_px: int, beam_px: float
) -> tuple[Pixels, Pixels]:
    """Return the background and noise at each pixel of a tile whose (x, y) corner is given.

    They are measured every ``step_px`` on a grid that is fixed to the image, and interpolated, so
    two tiles agree where they overlap.
    """
    weights: list[NDArray[np.float32]] = []
    knots = []
    for start, length in zip(corner, pixels.shape[::-1], strict=True):
        at = np.unique(np.append(np.arange(-start % step_px, length, step_px), [0, length - 1]))
        knots.append(at.tolist())
        hats = [np.interp(np.arange(length), at, unit) for unit in np.eye(len(at))]
        weights.append(np.array(hats, np.float32))
    grid = np.array([[noise_around(pixels, x, y, beam_px) for x in knots[0]] for y in knots[1]])
    is_known = np.isfinite(grid[..., 1])
    known, level, sigma = (
        weights[1].T @ np.where(is_known, values, 0).astype(np.float32) @ weights[0]
        for values in (1, grid[..., 0], grid[..., 1])
    )
    known[known == 0] = np.nan
    return level / known, sigma / known
