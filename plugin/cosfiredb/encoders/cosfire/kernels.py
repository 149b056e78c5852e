"""The compiled steps of the descriptor.

A response r is held as the 16-bit cost -ln(r), so a geometric mean is a sum of integers, and the
strongest response is the least sum. Images are flat, with rows padded by zeros, so that each
filtering pass is one long loop that vectorises.

The kernels stay in one file because Numba's disk cache notices changes to a kernel's own file only.
"""

from typing import Any

import numpy as np
from llvmlite import ir
from numba import types, uint64
from numba.core import cgutils
from numba.extending import intrinsic
from numpy.typing import NDArray

from cosfiredb.compiled import kernel

Floats = NDArray[np.float32]
Costs = NDArray[np.uint16]
Offsets = NDArray[np.int32]

LANES = 128
"""Sums that are added at once: four AVX-512 registers, or eight of AVX2."""
COST_PER_NAT = 192
NO_RESPONSE = 0xFFFF
GRID = 4
"""A centred source is looked for on GRID by GRID centres."""


def _emit_least_sum(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
    costs, offsets = (
        context.make_array(kind)(context, builder, value).data
        for kind, value in zip(signature.args[:2], arguments, strict=False)
    )
    first, last, lane = arguments[2:]
    lanes = ir.VectorType(ir.IntType(16), LANES)
    add, least = (
        cgutils.get_or_insert_function(builder.module, kind, f"llvm.{name}.v{LANES}i16")
        for name, kind in (
            ("uadd.sat", ir.FunctionType(lanes, [lanes, lanes])),
            ("vector.reduce.umin", ir.FunctionType(lanes.element, [lanes])),
        )
    )
    total = cgutils.alloca_once_value(builder, ir.Constant(lanes, None))
    origin = builder.gep(costs, [lane])
    with cgutils.for_range(builder, last, start=first) as loop:
        row = builder.gep(origin, [builder.load(builder.gep(offsets, [loop.index]))])
        loaded = builder.load(builder.bitcast(row, lanes.as_pointer()), align=2)
        builder.store(builder.call(add, [builder.load(total), loaded]), total)
    return builder.call(least, [builder.load(total)])


def _type_least_sum(
    context: Any, costs: Any, offsets: Any, first: Any, last: Any, lane: Any
) -> Any:
    return types.uint16(costs, offsets, types.intp, types.intp, types.intp), _emit_least_sum


# Adds LANES costs from each of offsets[first:last], saturating, and returns the least sum. It is
# written with LLVM's generic vectors, which compile to whatever instructions the processor has.
_least_sum = intrinsic(_type_least_sum)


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
                    and _least_sum(costs, offsets, first, min(first + probe, last), lane) >= best
                ):
                    continue
                best = min(best, _least_sum(costs, offsets, first, last, lane))
        keypoints = last - first - (probe > 0)
        out[number] = 0 if best == NO_RESPONSE else np.exp(-best / (COST_PER_NAT * keypoints))


@kernel
def _convolve(source: Floats, taps: Floats, step: int, start: int, stop: int, out: Floats) -> None:
    """Fill ``out[start:stop]`` with a symmetric filter whose taps lie ``step`` elements apart."""
    reach = len(taps) // 2
    # Unsigned indices spare the check for negative ones, which would stop the vectoriser.
    count, here = uint64(stop - start), uint64(start)
    middle = taps[reach]
    for i in range(count):
        out[here + i] = middle * source[here + i]
    for tap in range(1, reach + 1):
        weight, before, after = (
            taps[reach + tap],
            uint64(start - tap * step),
            uint64(start + tap * step),
        )
        for i in range(count):
            out[here + i] += weight * (source[before + i] + source[after + i])


@kernel
def _blur(
    source: Floats, taps: Floats, width: int, top: int, bottom: int, scratch: Floats, out: Floats
) -> None:
    """Blur rows ``top`` to ``bottom``: down the columns first, so that no other row is computed."""
    start, stop, reach = top * width, bottom * width, len(taps) // 2
    _convolve(source, taps, width, start - reach, stop + reach, scratch)
    _convolve(scratch, taps, 1, start, stop, out)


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
    stride: int,
    stretch: bool,
    side: int,
    pad: int,
    out: Floats,
) -> None:
    """Put ``side`` by ``side`` blocks of an image, summed, into a padded plane."""
    width = side + pad
    left, bottom = corner
    columns = np.empty(side * stride, np.float32)
    for y in range(side):
        columns[:] = 0
        for row in range(bottom + y * stride, bottom + (y + 1) * stride):
            line = image[row, left : left + side * stride]
            if stretch:
                for x in range(len(line)):
                    columns[x] += np.sqrt(line[x])
            else:
                for x in range(len(line)):
                    columns[x] += line[x]
        target = out[(y + pad) * width : (y + pad) * width + side]
        for part in range(stride):
            for x in range(uint64(side)):
                target[x] += columns[x * uint64(stride) + uint64(part)]


@kernel
def centred_costs(
    image: Floats,
    corner: tuple[int, int],
    geometry: tuple[int, int, int, int, bool],
    threshold: float,
    floor: float,
    taps: Floats,
    tap_starts: Offsets,
    rows: Offsets,
    corners: Offsets,
    weights: Floats,
    costs: Costs,
) -> None:
    """Fill the costs of one bank, indexed [circle, polarity, angle (twice round), centre].

    ``taps`` holds the inner and outer Gaussians and then each circle's blur. ``rows`` says which
    rows each circle reads; ``corners`` and ``weights`` interpolate the first centre at each angle.
    """
    stride, side, pad, spacing, stretch = geometry
    circles, angles = corners.shape
    width = side + pad
    planes = np.zeros((5, (side + 2 * pad + 1) * width), np.float32)
    small, scratch, blurred, on, off = planes[0], planes[1], planes[2], planes[3], planes[4]
    _shrink(image, corner, stride, stretch, side, pad, small[width:])
    top, bottom = pad + 1, pad + 1 + side
    _blur(small, taps[: tap_starts[1]], width, top, bottom, scratch, on)
    _blur(small, taps[tap_starts[1] : tap_starts[2]], width, top, bottom, scratch, off)
    for i in range(uint64(top * width), uint64(bottom * width)):
        on[i] -= off[i]
    for y in range(top, bottom):
        on[y * width + side : (y + 1) * width] = 0
    # Magnitudes order as their bits do, and a maximum of integers vectorises.
    bits, largest = on.view(np.int32), np.int32(0)
    for i in range(uint64(top * width), uint64(bottom * width)):
        largest = max(largest, np.int32(bits[i] & 0x7FFFFFFF))
    scale = np.float32(1) / max(np.int32(largest).view(np.float32), np.float32(1e-30))
    least, zero = np.float32(threshold), np.float32(0)
    for i in range(uint64(top * width), uint64(bottom * width)):
        value = on[i] * scale
        on[i] = value if value >= least else zero
        off[i] = -value if -value >= least else zero

    run = angles * GRID * GRID
    samples = np.empty(run, np.float32)
    below, across, one = uint64(width), uint64(spacing), uint64(1)
    for circle in range(circles):
        own = taps[tap_starts[circle + 2] : tap_starts[circle + 3]]
        for polarity in range(2):
            _blur(
                planes[3 + polarity], own, width, rows[circle, 0], rows[circle, 1], scratch, blurred
            )
            for angle in range(angles):
                w = weights[circle, angle]
                w00, w01, w10, w11 = w[0], w[1], w[2], w[3]
                for y in range(GRID):
                    at = uint64(corners[circle, angle] + y * spacing * width)
                    into = uint64((angle * GRID + y) * GRID)
                    for x in range(uint64(GRID)):
                        i = at + x * across
                        upper = w00 * blurred[i] + w01 * blurred[i + one]
                        samples[into + x] = (
                            upper + w10 * blurred[i + below] + w11 * blurred[i + below + one]
                        )
            start = (circle * 2 + polarity) * 2 * run
            _to_costs(samples, floor, costs[start : start + run])
            for i in range(uint64(start), uint64(start + run)):
                costs[i + uint64(run)] = costs[i]
