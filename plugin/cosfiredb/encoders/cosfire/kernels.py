"""The compiled steps of the descriptor.

A response r is held as the 16-bit cost -ln(r), so a geometric mean is a sum of integers, and the
strongest response is the least sum. Images are flat, with rows padded by zeros, so that each
filtering pass is one long loop that vectorises.

The kernels stay in one file because Numba's disk cache notices changes to a kernel's own file only.
"""

import numpy as np
from numba import uint64
from numpy.typing import NDArray

from cosfiredb.compiled import kernel
from cosfiredb.encoders.cosfire.simd import LANES, least_sum, weighted_sum

Floats = NDArray[np.float32]
Costs = NDArray[np.uint16]
Offsets = NDArray[np.int32]

COST_PER_NAT = 192
NO_RESPONSE = 0xFFFF
GRID = 4
"""A centred source is looked for on GRID by GRID centres."""

_RUN = 64
_filter_run, _interpolate_row = weighted_sum(_RUN), weighted_sum(GRID)


@kernel
def strongest_responses(
    costs: Costs, offsets: Offsets, starts: Offsets, poses: int, run: int, probe: int, out: Floats
) -> None:
    """Write each filter's strongest geometric mean.

    Pose p of filter f adds the rows of ``run`` costs that begin at
    ``offsets[starts[f * poses + p] : starts[f * poses + p + 1]]``. Where its first ``probe`` rows
    already cost more than the best sum so far, the others are skipped.
    """
    for number in range(len(out)):
        best = NO_RESPONSE
        first = last = 0
        for pose in range(number * poses, (number + 1) * poses):
            first, last = starts[pose], starts[pose + 1]
            for lane in range(0, run, LANES):
                if (
                    probe
                    and least_sum(costs, lane, offsets, first, min(first + probe, last)) >= best
                ):
                    continue
                best = min(best, least_sum(costs, lane, offsets, first, last))
        keypoints = last - first - (probe > 0)
        out[number] = 0 if best == NO_RESPONSE else np.exp(-best / (COST_PER_NAT * keypoints))


@kernel
def _blur(
    source: Floats, taps: Floats, steps: Offsets, plan: Offsets, scratch: Floats, out: Floats
) -> None:
    """Blur down the columns and then along the rows. It writes a little past the end.

    ``plan`` holds the first and last of the taps, and the first and last element to fill. ``steps``
    holds each tap's offset down a column, and then along a row.
    """
    first, last, start, stop = plan[0], plan[1], plan[2], plan[3]
    reach, down, along = (last - first) // 2, steps[0], steps[1]
    for at in range(start - reach, stop + reach, _RUN):
        _filter_run(source, at, down, first, last, taps, scratch, at)
    for at in range(start, stop, _RUN):
        _filter_run(scratch, at, along, first, last, taps, out, at)


@kernel
def _to_costs(responses: Floats, floor: float, out: Costs) -> None:
    """Take logarithms from the floats' exponents and a cubic, good to a quarter of a cost unit."""
    lift, scale = np.float32(floor), np.float32(1 / (1 + floor))
    for i in range(uint64(len(out))):
        bits = np.float32((responses[i] + lift) * scale).view(np.int32)
        m = np.float32(np.int32(bits & 0x7FFFFF)) * np.float32(2.0**-23)
        fraction = m * (np.float32(1.42286) + m * (np.float32(-0.58208) + m * np.float32(0.15922)))
        log2 = np.float32(np.int32((bits >> 23) - 127)) + fraction
        out[i] = np.int32(np.float32(0.5) - log2 * np.float32(COST_PER_NAT * np.log(2)))


@kernel
def _shrink(
    image: Floats,
    corner: tuple[int, int],
    geometry: tuple[int, int, int, bool],
    columns: Floats,
    out: Floats,
) -> None:
    """Put ``side`` by ``side`` blocks of an image, summed, into rows that are ``width`` apart."""
    stride, side, width, stretch = geometry
    flat, (left, bottom), span = image.reshape(-1), corner, uint64(side * stride)
    for y in range(side):
        for x in range(span):
            columns[x] = 0
        for row in range(bottom + y * stride, bottom + (y + 1) * stride):
            start = uint64(row * image.shape[1] + left)
            for x in range(span):
                columns[x] += np.sqrt(flat[start + x]) if stretch else flat[start + x]
        for part in range(uint64(stride)):
            for x in range(uint64(side)):
                out[uint64(y * width) + x] += columns[x * uint64(stride) + part]


@kernel
def _split(inner: Floats, outer: Floats, inside: Floats, threshold: float) -> None:
    """Turn two blurs into the centre-on and centre-off responses, as fractions of the strongest."""
    # Find the strongest among the bits as integers: they sort as magnitudes do, and vectorise.
    largest, zero = np.int32(0), np.float32(0)
    for i in range(uint64(len(inside))):
        inner[i] = (inner[i] - outer[i]) * inside[i]
        largest = max(largest, np.int32(np.float32(inner[i]).view(np.int32) & 0x7FFFFFFF))
    scale = np.float32(1) / max(np.int32(largest).view(np.float32), np.float32(1e-30))
    for i in range(uint64(len(inside))):
        value = inner[i] * scale
        inner[i] = value if value >= np.float32(threshold) else zero
        outer[i] = -value if -value >= np.float32(threshold) else zero


@kernel
def centred_costs(
    image: Floats,
    corner: tuple[int, int],
    geometry: tuple[int, int, int, bool],
    levels: tuple[float, float],
    inside: Floats,
    taps: Floats,
    steps: Offsets,
    plans: Offsets,
    corners: Offsets,
    weights: Floats,
) -> Costs:
    """Return the costs of one bank, indexed [circle, polarity, angle (twice round), centre].

    ``levels`` holds the threshold and the floor. ``inside`` is 1 where a padded plane holds the
    image. ``plans`` holds the inner and outer Gaussians and then each circle's blur, for ``_blur``.
    ``corners`` and ``weights`` interpolate the first centre, with four terms an angle.
    """
    circles, angles = len(plans) - 2, len(corners) // (len(plans) - 2) // 4
    run, width = angles * GRID * GRID, geometry[2]
    planes = np.zeros((5, max(len(inside) + 2 * _RUN, run)), np.float32)
    small, scratch, blurred = planes[2], planes[3], planes[4]
    _shrink(image, corner, geometry, scratch, small[plans[0, 2] :])
    for which in range(2):
        _blur(small, taps, steps, plans[which], scratch, planes[which])
    _split(planes[0], planes[1], inside, levels[0])

    # Align the costs to 64 bytes, since a load that straddles two cache lines takes twice as long.
    costs = np.empty(circles * 4 * run + 32, np.uint16)
    costs = costs[(64 - costs.ctypes.data % 64) % 64 // 2 :]
    for circle in range(circles):
        for polarity in range(2):
            _blur(planes[polarity], taps, steps, plans[circle + 2], scratch, blurred)
            for angle in range(angles):
                first = 4 * (circle * angles + angle)
                for y in range(GRID):
                    into = (angle * GRID + y) * GRID
                    _interpolate_row(
                        blurred, y * width, corners, first, first + 4, weights, small, into
                    )
            start = (circle * 2 + polarity) * 2 * run
            _to_costs(small, levels[1], costs[start : start + run])
            for i in range(uint64(start), uint64(start + run)):
                costs[i + uint64(run)] = costs[i]
    return costs
