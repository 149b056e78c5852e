"""Which of a cutout's islands of emission belong to the source at its centre.

Most cutouts of a deep survey hold a brighter neighbour, yet a radio galaxy's lobes are islands of
their own. So the source grows from the island at the centre by two rules: it takes in islands that
are near for their size, and pairs of islands that face each other across the centre.
"""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from cosfiredb.compiled import kernel
from cosfiredb.images.cutout import Pixels

Table = NDArray[np.float64]
Indices = NDArray[np.int32]

# An island's sums over its pixels, with offsets from the source's centre.
_FLUX, _X, _Y, _XX, _YY, _XY = range(6)
_MAX_ISLANDS = 200


class Linking(NamedTuple):
    """How far a source reaches. A length is a FWHM with the beam taken out, so 0 for a point.

    Attributes
    ----------
    least_area_beams
        Smaller islands are noise, unless they lie at the centre.
    near_beams, near_source, near_island
        An island joins if its centroid is within this many beams, plus these shares of the source's
        and its own length, of the source's edge.
    pair_beams, pair_lobes, pair_source
        The same for the distance of a facing pair from the centre.
    pair_skew, pair_contrast
        How far a pair's midpoint may be from the centre, as a share of its arms' mean length, and
        how much brighter one of the two may be.
    """

    least_area_beams: float = 0.55
    near_beams: float = 1.5
    near_source: float = 0.3
    near_island: float = 1.2
    pair_beams: float = 6.0
    pair_lobes: float = 6.0
    pair_source: float = 1.5
    pair_skew: float = 0.55
    pair_contrast: float = 15.0


@kernel
def _find_islands(pixels: Pixels, threshold: float) -> tuple[Indices, Indices]:
    """Return the flat places of the pixels over the threshold, island by island, and the bounds."""
    height, width = pixels.shape
    flat = pixels.reshape(-1)
    waiting = np.zeros(len(flat) + -len(flat) % 8, np.uint8)
    count, level = 0, np.float32(threshold)
    for i in range(len(flat)):
        waiting[i] = flat[i] > level
        count += waiting[i]
    places, bounds = np.empty(count, np.int32), np.zeros(count + 1, np.int32)
    found = islands = 0
    words = waiting.view(np.uint64)
    for word in range(len(words)):
        if words[word] == 0:
            continue
        for seed in range(8 * word, 8 * word + 8):
            if not waiting[seed]:
                continue
            waiting[seed], places[found] = 0, seed
            visited, found = found, found + 1
            while visited < found:
                y, x = divmod(places[visited], width)
                visited += 1
                for row in range(max(y - 1, 0), min(y + 2, height)):
                    for place in range(
                        row * width + max(x - 1, 0), row * width + min(x + 2, width)
                    ):
                        if waiting[place]:
                            waiting[place], places[found] = 0, place
                            found += 1
            islands += 1
            bounds[islands] = found
    return places, bounds[: islands + 1]


@kernel
def _length(sums: Table, beam_px: float) -> float:
    x, y = sums[_X] / sums[_FLUX], sums[_Y] / sums[_FLUX]
    xx, yy = sums[_XX] / sums[_FLUX] - x * x, sums[_YY] / sums[_FLUX] - y * y
    major = (xx + yy) / 2 + np.hypot((xx - yy) / 2, sums[_XY] / sums[_FLUX] - x * y)
    return float(np.sqrt(max(2.355**2 * major - 1.2 * beam_px**2, 0)))


@kernel
def _choose(
    points: Table, bounds: Indices, beam_px: float, size_px: float, rules: Linking
) -> NDArray[np.bool_]:
    """Say which islands are the source's. ``points`` holds the (x, y, value) of their pixels."""
    count = len(bounds) - 1
    sums, nearest = np.zeros((count, 6)), np.full(count, np.inf)
    for island in range(count):
        own = sums[island]
        for i in range(bounds[island], bounds[island + 1]):
            x, y, value = points[i, 0], points[i, 1], points[i, 2]
            own[_FLUX] += value
            own[_X] += value * x
            own[_Y] += value * y
            own[_XX] += value * x * x
            own[_YY] += value * y * y
            own[_XY] += value * x * y
            nearest[island] = min(nearest[island], x * x + y * y)
    nearest = np.sqrt(nearest)
    flux = sums[:, _FLUX]
    xs, ys = sums[:, _X] / flux, sums[:, _Y] / flux
    arms = np.hypot(xs, ys)
    lengths = np.array([_length(sums[island], beam_px) for island in range(count)])
    is_real = np.diff(bounds) >= rules.least_area_beams * 1.133 * beam_px**2
    eligible = is_real | (nearest <= beam_px / 2)
    if size_px > 0:
        eligible &= nearest <= 0.75 * size_px + beam_px
    kept = np.zeros(count, np.bool_)
    claims = np.where(eligible, flux / (1 + (nearest / beam_px) ** 2) ** 2, 0.0)
    open_ones = np.argsort(-claims, kind="mergesort")[: min(eligible.sum(), _MAX_ISLANDS)]
    if len(open_ones) == 0:
        return kept

    # The source starts as the island at the centre or, if there is none, as the best facing pair.
    joining = [open_ones[0]]
    if nearest[joining[0]] > beam_px:
        best = claims[joining[0]] / 4
        for i in open_ones:
            for j in open_ones:
                skew = np.hypot(xs[i] + xs[j], ys[i] + ys[j]) / (arms[i] + arms[j])
                claim = np.sqrt(claims[i] * claims[j]) * (1 - skew / 0.8)
                if i < j and claim > best / 8:
                    best, joining = 8 * claim, [i, j]

    total, gaps = np.zeros(6), np.full(count, np.inf)
    while joining:
        for island in joining:
            kept[island] = True
            total += sums[island]
        open_ones = open_ones[~kept[open_ones]]
        for island in joining:
            own_points = points[bounds[island] : bounds[island + 1]]
            for i in open_ones:
                for point in range(len(own_points)):
                    gap = (own_points[point, 0] - xs[i]) ** 2 + (own_points[point, 1] - ys[i]) ** 2
                    gaps[i] = min(gaps[i], gap)
        length = _length(total, beam_px)
        reach = rules.near_beams * beam_px + rules.near_source * max(length, size_px / 2)
        joining = [i for i in open_ones if gaps[i] <= (reach + rules.near_island * lengths[i]) ** 2]
        if joining:
            continue
        best = 0.0
        for i in open_ones:
            # A source that lies to one side of the centre faces its missing lobe.
            own_x, own_y = total[_X] / total[_FLUX], total[_Y] / total[_FLUX]
            for j in range(-1, len(open_ones)):
                other = open_ones[j] if j >= 0 else i
                if j >= 0 and other <= i:
                    continue
                x, y = (xs[other], ys[other]) if j >= 0 else (own_x, own_y)
                light = flux[other] if j >= 0 else total[_FLUX]
                arm = (arms[i] + np.hypot(x, y)) / 2
                skew = np.hypot(xs[i] + x, ys[i] + y) / (2 * arm)
                lobes = np.sqrt((lengths[i] + 0.3) * ((lengths[other] if j >= 0 else length) + 0.3))
                reach = (
                    rules.pair_beams * beam_px
                    + rules.pair_lobes * lobes
                    + rules.pair_source * length
                )
                reach = max(reach * (1.25 - skew), 0.65 * size_px)
                fainter, brighter = min(flux[i], light), max(flux[i], light)
                is_pair = skew <= rules.pair_skew and arm <= reach
                claim = fainter * (1 - skew) / arm
                if is_pair and brighter <= rules.pair_contrast * fainter and claim > best:
                    best, joining = claim, [i, other] if j >= 0 else [i]
    return kept


@kernel
def isolate(
    pixels: Pixels,
    level: float,
    threshold: float,
    centre: tuple[float, float],
    beam_px: float,
    size_px: float,
    rules: Linking,
) -> Table:
    """Return the source's pixels as rows of (x, y, value), from its centre and the background.

    ``size_px`` is the catalogue's size, or 0. Islands beyond it never join, and a pair within it
    always may. There are no rows if no island will do.
    """
    places, bounds = _find_islands(pixels, level + threshold)
    points = np.empty((len(places), 3))
    for i, place in enumerate(places):
        y, x = divmod(place, pixels.shape[1])
        points[i, 0], points[i, 1] = x - centre[0], y - centre[1]
        points[i, 2] = (pixels[y, x] - level) / threshold
    kept = _choose(points, bounds, beam_px, size_px, rules)
    count = 0
    for island in np.flatnonzero(kept):
        for i in range(bounds[island], bounds[island + 1]):
            for column in range(3):
                points[count, column] = points[i, column]
            count += 1
    return points[:count]
