"""The beam of a cutout that states none, judged from how smooth it is."""

import numpy as np

from cosfiredb.compiled import kernel
from cosfiredb.images.cutout import Pixels

# Slopes much gentler than this share of the range of brightness count for little.
_GENTLE = 0.1
# Pictures are often masked to a disc, whose edge is not the sky's.
_DISC = 0.43
_MAX_SAMPLES_A_SIDE = 80


def smoothness_px(pixels: Pixels) -> float:
    """Return the distance over which the direction of steepest ascent turns; 0 if nothing slopes.

    Stretching the grey levels changes no direction, so a picture gives the same length as its map.
    """
    lag = 2
    length = _turning_length(pixels, lag)
    while length > 3 * lag and min(pixels.shape) >= 96 * lag:
        lag *= 2
        length = _turning_length(pixels, lag)
    return length


@kernel
def _slope(pixels: Pixels, y: int, x: int, lag: int) -> tuple[float, float, float]:
    right, up = pixels[y, x + lag] - pixels[y, x - lag], pixels[y + lag, x] - pixels[y - lag, x]
    return right, up, np.sqrt(right * right + up * up)


@kernel
def _turning_length(pixels: Pixels, lag: int) -> float:
    height, width = pixels.shape
    step = max(lag, max(height, width) // _MAX_SAMPLES_A_SIDE)
    low, high = np.inf, -np.inf
    for y in range(0, height, step):
        for x in range(0, width, step):
            if abs(pixels[y, x]) < np.inf:
                low, high = min(low, pixels[y, x]), max(high, pixels[y, x])
    gentle = _GENTLE * (high - low)
    # Slopes this steep are the edges of padding such as -999, and are left out.
    cliff = -low / 2 if -low > 2 * abs(high) else np.inf
    turning = total = 0.0
    for y in range(2 * lag, height - 2 * lag, step):
        reach = width * np.sqrt(max(_DISC**2 - (y / height - 0.5) ** 2, 0))
        first = max(int(width / 2 - reach) // step * step, 2 * lag)
        for x in range(first, min(int(width / 2 + reach), width - 2 * lag), step):
            right, up, steepness = _slope(pixels, y, x, lag)
            if not 0 < steepness < cliff:
                continue
            for other in (_slope(pixels, y, x - lag, lag), _slope(pixels, y - lag, x, lag)):
                if other[2] < cliff:
                    weight = 1 / ((steepness + gentle) * (other[2] + gentle))
                    total += weight * steepness * other[2]
                    turning += weight * (steepness * other[2] - right * other[0] - up * other[1])
    return float(lag * np.sqrt(total / turning)) if turning > 0 else 0.0
