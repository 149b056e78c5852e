"""The background level and noise of a cutout, undisturbed by its sources."""

import numpy as np
from numba import uint64

from cosfiredb.compiled import kernel
from cosfiredb.images.cutout import Pixels

CLIP_SIGMAS = 3.0
_SAMPLE_SIDE = 20
# These turn a median absolute deviation, and a deviation after clipping, into a Gaussian's σ.
_PER_MAD, _PER_CLIPPED = 1.4826, 1.0136


@kernel
def _clipped(pixels: Pixels, level: float, sigma: float) -> tuple[float, float]:
    """Return the mean and standard deviation of the pixels within the clip. NaN never is."""
    middle, scale = np.float32(level), np.float32(1 / sigma)
    count = total = squares = zero = np.float32(0)
    flat = pixels.reshape(-1)
    for i in range(uint64(len(flat))):
        deviation = (flat[i] - middle) * scale
        inside = abs(deviation) <= np.float32(CLIP_SIGMAS)
        deviation = deviation if inside else zero
        count += np.float32(1) if inside else zero
        total += deviation
        squares += deviation * deviation
    mean = total / count
    variance = max(float(squares / count - mean**2), 0.0)
    return level + sigma * float(mean), sigma * _PER_CLIPPED * float(np.sqrt(variance))


@kernel
def _ranked(values: Pixels, rank: int) -> float:
    """Return ``np.sort(values)[rank]``, by a bisection over the floats' bits that vectorises."""
    keys = values.view(np.int32)
    low, high = -0x7F800000, 0x7F800000
    while low < high:
        middle, count = np.int32((low + high) >> 1), np.int32(0)
        for i in range(uint64(len(keys))):
            key = keys[i] if keys[i] >= 0 else np.int32(-(keys[i] & 0x7FFFFFFF))
            count = np.int32(count + (key <= middle))
        low, high = (low, int(middle)) if count > rank else (int(middle) + 1, high)
    return float(np.sign(low) * np.int32(abs(low)).view(np.float32))


@kernel
def estimate_noise(pixels: Pixels, lag_px: int) -> tuple[float, float]:
    """Estimate the background and the noise of an image that also holds sources.

    Parameters
    ----------
    pixels
        Contiguous, and indexed [y, x]. NaN and infinite pixels are ignored.
    lag_px
        A distance d, in pixels, over which the noise is independent: a little more than a beam.

    Returns
    -------
    level, sigma
        In the unit of the pixels. ``sigma`` is 0 for an image that is blank or clipped already.

    Notes
    -----
    Quantiles of a sparse sample start four rounds of the 3σ clip that the paper uses (Ndung'u et
    al., section 3). Where a source fills the image, that would measure the source. But a source
    is smooth, and the curvature ``c = I(x+d, y) + I(x−d, y) + I(x, y+d) + I(x, y−d) − 4 I(x, y)``
    of noise has the variance 20σ². So if ``1.4826 median|c| / √20`` is under half the sample's
    spread, it is taken for σ, and the faintest tenth of the pixels gives the background.
    """
    height, width = pixels.shape
    values = np.empty(4 * _SAMPLE_SIDE**2, np.float32)
    curvatures = np.empty_like(values)
    found = curved = 0
    for y in range(0, height, max(1, height // _SAMPLE_SIDE)):
        for x in range(0, width, max(1, width // _SAMPLE_SIDE)):
            if abs(pixels[y, x]) < np.inf:
                values[found] = pixels[y, x]
                found += 1
                if lag_px <= min(x, y) and x < width - lag_px and y < height - lag_px:
                    around = pixels[y - lag_px, x] + pixels[y + lag_px, x]
                    around += pixels[y, x - lag_px] + pixels[y, x + lag_px]
                    curvatures[curved] = abs(around - 4 * pixels[y, x])
                    curved += curvatures[curved] < np.inf
    if found == 0:
        return 0.0, 0.0
    values = values[:found]
    level = _ranked(values, found // 2)
    below = _PER_MAD * (level - _ranked(values, found // 4))
    above = _ranked(values, int(0.84 * found)) - level
    rough = below
    if curved >= 16:
        rough = _PER_MAD * _ranked(curvatures[:curved], curved // 2) / np.sqrt(20)
    if below > 2 * rough:
        return min(level, _ranked(values, found // 10) + 1.28 * rough), rough
    if below <= above / 2:  # A picture that is black below 0 has lost the noise's lower half.
        return level, min(above, 2 * rough)
    sigma = below
    for _ in range(4):
        level, sigma = _clipped(pixels, level, sigma)
        if sigma == 0:
            break
    return level, sigma
