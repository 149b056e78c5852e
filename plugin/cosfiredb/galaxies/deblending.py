"""Islands of emission, split into components: one for each peak that stands clear of the others."""

import numpy as np
from numba import uint64
from numpy.typing import NDArray

from cosfiredb.compiled import kernel, leaf_kernel
from cosfiredb.images.cutout import Pixels

Indices = NDArray[np.int32]
Table = NDArray[np.float64]

# The columns of a table of components. Lengths are in pixels, and XX, YY and XY are variances.
X, Y, XX, YY, XY, FLUX, AREA, PEAK, PEAK_X, PEAK_Y, ISLAND = range(11)
FWHM_SIGMAS = 2.3548

# A peak is a component if it rises above its saddle by both of these: shares of the threshold,
# and of its own height.
_RISE_OF_THRESHOLD, _RISE_OF_PEAK = 0.6, 0.1


@kernel
def connect_islands(pixels: Pixels, threshold: float) -> tuple[Indices, Indices]:
    """Return the flat places of the pixels over the threshold, island by island, and the bounds."""
    height, width = pixels.shape
    flat = pixels.reshape(-1)
    waiting = np.zeros(len(flat) + -len(flat) % 8, np.uint8)
    count, level = np.int32(0), np.float32(threshold)
    for i in range(uint64(len(flat))):
        is_over = flat[i] > level
        waiting[i] = is_over
        count = np.int32(count + is_over)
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
                left, right = max(x - 1, 0), min(x + 2, width)
                for row in range(max(y - 1, 0), min(y + 2, height)):
                    for place in range(uint64(row * width + left), uint64(row * width + right)):
                        if waiting[place]:
                            waiting[place], places[found] = 0, place
                            found += 1
            islands += 1
            bounds[islands] = found
    return places, bounds[: islands + 1]


@leaf_kernel
def find_root(parents: Indices, member: int) -> int:
    """Follow a disjoint-set forest to the root, and shorten the path on the way."""
    while parents[member] != member:
        parents[member] = parents[parents[member]]
        member = parents[member]
    return member


@kernel
def _climb(pixels: Pixels, places: Indices, slots: Indices) -> Indices:
    """Return the peak that each pixel reaches by steepest ascent, as an index into ``places``."""
    height, width = pixels.shape
    flat, parents = pixels.reshape(-1), np.empty(len(places), np.int32)
    for i, place in enumerate(places):
        y, x = divmod(place, width)
        best, highest = uint64(0), np.float32(-np.inf)
        for row in (max(y - 1, 0), y, min(y + 1, height - 1)):
            for column in (max(x - 1, 0), x, min(x + 1, width - 1)):
                other = uint64(row * width + column)
                is_higher = flat[other] > highest  # Of equals, the first is the peak.
                best, highest = other if is_higher else best, flat[other] if is_higher else highest
        parents[i] = slots[best]
    for i in range(len(places)):
        parents[i] = find_root(parents, i)
    return parents


@leaf_kernel
def _is_bump(peak: float, saddle: float, threshold: float) -> bool:
    return peak - saddle < max(_RISE_OF_THRESHOLD * threshold, _RISE_OF_PEAK * peak)


@kernel
def _merge_bumps(
    pixels: Pixels, places: Indices, slots: Indices, peaks: Indices, level: float, threshold: float
) -> None:
    """Give each peak that barely rises above a saddle to the higher peak beyond that saddle."""
    height, width = pixels.shape
    flat, clip = pixels.reshape(-1), np.float32(level + threshold)
    ends, depths, found = np.empty((4 * len(places), 2), np.int32), np.empty(4 * len(places)), 0
    for i, place in enumerate(places):
        y, x = divmod(place, width)
        for right, up in ((1, 0), (-1, 1), (0, 1), (1, 1)):
            if y + up < height and 0 <= x + right < width:
                other = uint64(place + up * width + right)
                if flat[other] > clip and peaks[slots[other]] != peaks[i]:
                    ends[found, 0], ends[found, 1] = peaks[i], peaks[slots[other]]
                    depths[found] = level - min(flat[place], flat[other])
                    # Merging only raises peaks, so a saddle that is too deep now stays so.
                    top = min(flat[places[ends[found, 0]]], flat[places[ends[found, 1]]]) - level
                    found += _is_bump(top, -depths[found], threshold)
    for edge in np.argsort(depths[:found], kind="mergesort"):
        low, high = find_root(peaks, ends[edge, 0]), find_root(peaks, ends[edge, 1])
        if (flat[places[low]], places[high]) > (flat[places[high]], places[low]):
            low, high = high, low
        if _is_bump(flat[places[low]] - level, -depths[edge], threshold):
            peaks[low] = high


@kernel
def deblend(pixels: Pixels, level: float, threshold: float) -> tuple[Indices, Indices, Table]:
    """Split what lies over ``level + threshold`` into components.

    Returns the flat place of each such pixel, its component, and a row for each component. Fluxes
    are sums over pixels. They and the variances include the wings that the threshold would cut
    from a Gaussian of the same peak.
    """
    places, bounds = connect_islands(pixels, level + threshold)
    flat, width = pixels.reshape(-1), pixels.shape[1]
    slots = np.empty(len(flat), np.int32)
    for i, place in enumerate(places):
        slots[place] = i
    peaks = _climb(pixels, places, slots)
    _merge_bumps(pixels, places, slots, peaks, level, threshold)
    owners, count = np.empty(len(places), np.int32), 0
    for i in range(len(places)):
        if peaks[i] == i:
            owners[i], count = count, count + 1
    table = np.zeros((count, ISLAND + 1))
    for island in range(len(bounds) - 1):
        for i in range(bounds[island], bounds[island + 1]):
            peak = find_root(peaks, i)
            own = owners[i] = owners[peak]
            (y, x), (peak_y, peak_x) = divmod(places[i], width), divmod(places[peak], width)
            value, right, up = flat[places[i]] - level, x - peak_x, y - peak_y
            table[own, X] += value * right
            table[own, Y] += value * up
            table[own, XX] += value * right * right
            table[own, YY] += value * up * up
            table[own, XY] += value * right * up
            table[own, FLUX] += value
            table[own, AREA] += 1
            if peak == i:
                table[own, PEAK], table[own, ISLAND] = value, island
                table[own, PEAK_X], table[own, PEAK_Y] = x, y
    for row in table:
        x, y, cut = row[X] / row[FLUX], row[Y] / row[FLUX], min(threshold / row[PEAK], 0.7)
        narrowing = 1 + cut * np.log(cut) / (1 - cut)
        row[XX] = (row[XX] / row[FLUX] - x * x) / narrowing
        row[YY] = (row[YY] / row[FLUX] - y * y) / narrowing
        row[XY] = (row[XY] / row[FLUX] - x * y) / narrowing
        row[X], row[Y], row[FLUX] = row[PEAK_X] + x, row[PEAK_Y] + y, row[FLUX] / (1 - cut)
    return places, owners, table


@kernel
def ellipses(xx: Table, yy: Table, xy: Table) -> tuple[Table, Table, Table]:
    """Return the major and minor FWHM of variances, and the major axis's angle from x towards y."""
    mean, skew = (xx + yy) / 2, np.sqrt(((xx - yy) / 2) ** 2 + xy**2)
    major, minor = np.sqrt(np.abs(mean + skew)), np.sqrt(np.abs(mean - skew))
    return FWHM_SIGMAS * major, FWHM_SIGMAS * minor, np.arctan2(2 * xy, xx - yy) / 2
