"""The islands of emission in a patch: connected pixels over a threshold, and their moments."""

from typing import NamedTuple

import numpy as np

from cosfiredb.compiled import kernel
from cosfiredb.galaxies.deblending import Indices, connect_islands
from cosfiredb.images.cutout import Pixels

from .patch import Patch
from .resampling import FloatTable

# The columns up to AREA are sums over pixels, so those of several islands add up.
FLUX, X, Y, XX, YY, XY, AREA, PEAK, NEAREST = range(9)

_MAX_ISLANDS = 120
# The unit is the beam's FWHM squared. Smaller islands are noise, unless they lie at the centre.
_LEAST_AREA = 0.25
# A central island with a peak of 5σ (5/3 thresholds) is the source, however bright the others are.
_DETECTED = 5 / 3


class Islands(NamedTuple):
    """A patch's islands, the likeliest to be the source first.

    Lengths are in beams from the source's position, and values in thresholds over the background.

    Attributes
    ----------
    points
        A row of (x, y, value) for each pixel.
    spans
        Each island's first row of ``points``, and the row after its last.
    table
        A row for each island.
    """

    points: FloatTable
    spans: Indices
    table: FloatTable


def find_islands(patch: Patch, threshold: float) -> Islands:
    return Islands(*_measure(patch.pixels, patch.level, threshold, patch.centre, patch.beam_px))


@kernel
def _measure(
    pixels: Pixels, level: float, threshold: float, centre: tuple[float, float], beam_px: float
) -> tuple[FloatTable, Indices, FloatTable]:
    places, bounds = connect_islands(pixels, level + threshold)
    points, table = np.empty((len(places), 3)), np.zeros((len(bounds) - 1, NEAREST + 1))
    claims, pixel_area = np.zeros(len(table)), 1 / beam_px**2
    for island in range(len(table)):
        own, nearest = table[island], np.inf
        for i in range(bounds[island], bounds[island + 1]):
            row, column = divmod(places[i], pixels.shape[1])
            x, y = (column - centre[0]) / beam_px, (row - centre[1]) / beam_px
            value = (pixels[row, column] - level) / threshold
            points[i, 0], points[i, 1], points[i, 2] = x, y, value
            flux = value * pixel_area
            own[FLUX] += flux
            own[X] += flux * x
            own[Y] += flux * y
            own[XX] += flux * x * x
            own[YY] += flux * y * y
            own[XY] += flux * x * y
            own[AREA] += pixel_area
            own[PEAK] = max(own[PEAK], value)
            nearest = min(nearest, x * x + y * y)
        own[NEAREST] = np.sqrt(nearest)
        if own[AREA] >= _LEAST_AREA or own[NEAREST] <= 0.5:
            claims[island] = own[FLUX] / (1 + nearest) ** 2
        if own[NEAREST] <= 0.5 and own[PEAK] >= _DETECTED:
            claims[island] *= 1e6
    order = np.argsort(-claims, kind="mergesort")[: min(np.count_nonzero(claims), _MAX_ISLANDS)]
    spans = np.empty((len(order), 2), np.int32)
    for rank, island in enumerate(order):
        spans[rank, 0], spans[rank, 1] = bounds[island], bounds[island + 1]
    return points, spans, table[order]
