"""Which of a patch's islands belong to the source at its centre.

Most cutouts of a deep survey hold a brighter neighbour, yet a radio galaxy's lobes are islands of
their own. So the source grows from the likeliest island, and a small network judges each of the
others from cues: how near, how bright and how resolved it is, and what faces it across the centre.
"""

from typing import NamedTuple

import numpy as np
from numba import uint64
from numpy.typing import NDArray

from cosfiredb.compiled import kernel
from cosfiredb.galaxies.deblending import Indices

from .islands import AREA, FLUX, NEAREST, PEAK, XX, XY, YY, X, Y
from .resampling import FloatTable

Layer = NDArray[np.float32]

CUES = 32
_ROUNDS = 6
# An island's weight rises from 0 to 1 over this range of log odds, so noise cannot make it jump.
_FADE = 2.5
# The log odds that an island gains while the source is under half its catalogued size.
_CATALOGUE_ODDS = 2.0
# The weight of a pixel at exactly 3σ.
_AT_CLIP = 0.15


class Linker(NamedTuple):
    """Three layers with ReLU between, from cues to log odds. A layer's last row is its bias."""

    first: Layer
    second: Layer
    last: Layer


@kernel
def _shape(sums: FloatTable) -> tuple[float, float, float, float, float, float]:
    """Return the centroid, the logs of both axes, and the two components of the ellipticity."""
    x, y = sums[X] / sums[FLUX], sums[Y] / sums[FLUX]
    xx, yy = sums[XX] / sums[FLUX] - x * x + 0.02, sums[YY] / sums[FLUX] - y * y + 0.02
    mean, plus, cross = (xx + yy) / 2, (xx - yy) / 2, sums[XY] / sums[FLUX] - x * y
    skew = np.sqrt(plus * plus + cross * cross)
    return x, y, np.log(mean + skew), np.log(mean - skew), plus / mean, cross / mean


@kernel
def _fullness(sums: FloatTable) -> float:
    """Return the log of an island's flux over that of a point of its peak, clipped likewise."""
    return float(np.log(sums[FLUX] / (1.133 * (sums[PEAK] - 0.8))))


@kernel
def _along(x: float, y: float, plus: float, cross: float) -> float:
    """Return how much of an ellipticity lies along a direction."""
    return (plus * (x * x - y * y) + cross * 2 * x * y) / (x * x + y * y + 0.01)


@kernel
def cues(points: FloatTable, spans: Indices, table: FloatTable, kept: NDArray[np.bool_]) -> Layer:
    """Describe each island that is not ``kept``, as seen from the source that the others make."""
    count = len(table)
    source, parts = np.zeros(NEAREST + 1), 0
    source[NEAREST] = np.inf
    shapes = np.empty((6, count))
    for i in range(count):
        for column, value in enumerate(_shape(table[i])):
            shapes[column, i] = value
        if kept[i]:
            parts += 1
            for column in range(AREA + 1):
                source[column] += table[i, column]
            source[PEAK] = max(source[PEAK], table[i, PEAK])
            source[NEAREST] = min(source[NEAREST], table[i, NEAREST])
    xs, ys = shapes[0], shapes[1]
    arms, fluxes = np.sqrt(xs * xs + ys * ys) + 0.01, np.log(table[:, FLUX])
    gaps, crowd = np.full(count, np.inf), 0
    for i in range(count):
        crowd += table[i, PEAK] > 1.6 and arms[i] < 18 and not kept[i]
        for point in range(spans[i, 0], spans[i, 1] if kept[i] else 0):
            for j in range(uint64(count)):
                gap = (points[point, 0] - xs[j]) ** 2 + (points[point, 1] - ys[j]) ** 2
                gaps[j] = min(gaps[j], gap)
    own_x, own_y, major, minor, plus, cross = _shape(source)
    out = np.zeros((count, CUES), np.float32)
    for i in range(count):
        if kept[i]:
            continue
        x, y, island = xs[i], ys[i], table[i]
        partner, best, facing, apart, companion = i, np.inf, 1.0, 400.0, i
        for j in range(count):
            skew = np.sqrt((x + xs[j]) ** 2 + (y + ys[j]) ** 2) / (arms[i] + arms[j])
            mismatch = 12 * skew * skew + 0.5 * abs(fluxes[i] - fluxes[j])
            if j != i and mismatch < best:
                partner, best, facing = j, mismatch, skew
            distance = (x - xs[j]) ** 2 + (y - ys[j]) ** 2
            if j != i and not kept[j] and fluxes[j] > fluxes[i] - 1.2 and distance < apart:
                companion, apart = j, distance
        of_island = (
            fluxes[i] - np.log(source[FLUX]),
            np.log(island[PEAK]),
            np.log(island[AREA]),
            _fullness(island),
            shapes[2, i],
            shapes[3, i],
            np.log(1 + arms[i]),
            np.log(1 + island[NEAREST]),
            np.log(1 + gaps[i]),
            _along(x, y, shapes[4, i], shapes[5, i]),
            _along(x - own_x, y - own_y, shapes[4, i], shapes[5, i]),
        )
        of_source = (
            _along(x - own_x, y - own_y, plus, cross),
            np.log(source[PEAK]),
            np.log(source[AREA]),
            _fullness(source),
            major,
            minor,
            np.log(1 + source[NEAREST]),
            np.log(1 + np.sqrt(own_x * own_x + own_y * own_y)),
            np.tanh((own_x * x + own_y * y) / arms[i] ** 2),
            np.tanh((own_x * x + own_y * y) / arms[i]),
            np.log(parts),
        )
        of_others = (
            np.log(1 + crowd),
            facing,
            min(best, 8.0),
            fluxes[partner] - fluxes[i],
            _fullness(table[partner]),
            shapes[2, partner],
            1.0 if kept[partner] else 0.0,
            np.log(1 + apart),
            np.log((1 + arms[companion]) / (1 + arms[i])),
            _fullness(table[companion]),
        )
        for column, value in enumerate(of_island + of_source + of_others):
            out[i, column] = value
    return out


@kernel
def _apply(layer: Layer, inputs: Layer, least: float) -> Layer:
    outputs: Layer = layer[-1].copy()
    for row in range(uint64(len(inputs))):
        for column in range(uint64(len(outputs))):
            outputs[column] += inputs[row] * layer[row, column]
    for column in range(uint64(len(outputs))):
        outputs[column] = max(outputs[column], np.float32(least))
    return outputs


@kernel
def grow(
    points: FloatTable, spans: Indices, table: FloatTable, size: float, clip: float, *layers: Layer
) -> tuple[FloatTable, float]:
    """Grow a source from its likeliest island, in rounds, until no other island joins.

    Parameters
    ----------
    points, spans, table
        The fields of `Islands`: lengths are in beams, and values in thresholds.
    size
        The catalogue's size in beams, or 0. Islands beyond it never join. The cues do not include
        it, so a source mostly gets the same islands with its catalogue as without.
    clip
        3σ, in thresholds.
    layers
        The fields of the `Linker`.

    Returns
    -------
    points
        A row of (x, y, faded value, value) for each pixel of the source.
    peak
        The greatest value, or 0 if no island is eligible.

    Notes
    -----
    An island with the linker's log odds L has the weight ``w = 1/2 + L / f``, kept between 0
    and 1, where ``f = 2.5 min(1, source's flux / island's flux)``. It joins when w is 1. A pixel
    v has the value ``w v``. What barely clears the noise is often noise, so the faded value is
    that times ``min(0.15 + (v − clip) / (0.9 clip), 1)``.
    """
    first, second, last = layers
    eligible = table[:, NEAREST] <= (0.75 * size + 1 if size else np.inf)
    weights, kept = np.zeros(len(table)), np.zeros(len(table), np.bool_)
    for start in np.flatnonzero(eligible)[:1]:
        weights[start], kept[start] = 1, True
    for _ in range(_ROUNDS):
        waiting = np.flatnonzero(eligible & ~kept)
        if len(waiting) == 0:
            break
        described, total = cues(points, spans, table, kept), np.zeros(NEAREST + 1)
        for i in np.flatnonzero(kept):
            total += table[i]
        is_short = 2.355 * np.exp(_shape(total)[2] / 2) < size / 2 - 1
        joined = False
        for i in waiting:
            odds = _apply(last, _apply(second, _apply(first, described[i], 0), 0), -np.inf)[0]
            odds += _CATALOGUE_ODDS if is_short else 0.0
            # Even a little of a much brighter island would swamp the source, so it fades in faster.
            fade = _FADE * min(1.0, total[FLUX] / table[i, FLUX])
            weights[i] = min(max(0.5 + odds / fade, 0.0), 1.0)
            if weights[i] == 1:
                kept[i] = joined = True
        if not joined:
            break
    chosen, found = np.empty((len(points), 4)), 0
    for i in np.flatnonzero(weights):
        for point in range(spans[i, 0], spans[i, 1]):
            chosen[found, 0], chosen[found, 1] = points[point, 0], points[point, 1]
            value = points[point, 2]
            sureness = min(_AT_CLIP + (value - clip) / max(0.9 * clip, 1e-30), 1.0)
            chosen[found, 2], chosen[found, 3] = value * weights[i] * sureness, value * weights[i]
            found += 1
    return chosen[:found], (weights * table[:, PEAK]).max() if found else 0.0
