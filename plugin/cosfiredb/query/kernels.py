"""Compiled loops over stored vectors. Importing this module loads Numba, which is slow.

All distances are sums of squared integers, and so exact.
"""

from typing import Any

import numpy as np
from llvmlite import ir
from numba import types
from numba.core.cgutils import get_or_insert_function
from numba.extending import intrinsic
from numpy.typing import NDArray

from cosfiredb.codes import MAX_VECTOR_BYTES, Vectors
from cosfiredb.compiled import kernel
from cosfiredb.ranges import Indices

Floats = NDArray[np.float32]


def _lanes(bits: int, count: int) -> Any:
    return ir.VectorType(ir.IntType(bits), count)


@intrinsic  # type: ignore[untyped-decorator]
def _full_squares(_: Any, vectors: Any, row: Any, queries: Any, number: Any, mask: Any) -> Any:
    """Sum the masked squared gaps between two rows of the greatest length, in a few instructions.

    LLVM fits these wide operations to whatever the processor has.
    """

    def generate(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        narrow, middle, wide = (_lanes(bits, MAX_VECTOR_BYTES) for bits in (8, 16, 32))

        def load(at: int, lanes: Any, *index: Any) -> Any:
            data = context.make_array(signature.args[at])(context, builder, values[at]).data
            first = builder.bitcast(data, lanes.as_pointer())
            return builder.load(builder.gep(first, index) if index else first, align=1)

        stored = builder.sext(load(0, narrow, values[1]), middle)
        gaps = builder.and_(builder.sub(stored, load(2, middle, values[3])), load(4, middle))
        gaps = builder.sext(gaps, wide)
        name = f"llvm.vector.reduce.add.v{MAX_VECTOR_BYTES}i32"
        total = get_or_insert_function(builder.module, ir.FunctionType(wide.element, [wide]), name)
        return builder.call(total, [builder.mul(gaps, gaps)])

    return types.int32(vectors, types.int64, queries, types.int64, mask), generate


@kernel
def box_squares(points: Floats, counts: Indices, lows: Floats, highs: Floats) -> Floats:
    """Return each box's squared distance from the (basis, coordinate) point of its basis."""
    squares, stop = np.zeros(lows.shape[1], np.float32), 0
    for basis in range(len(counts)):
        start, stop = stop, stop + counts[basis]
        own = squares[start:stop]
        for axis in range(len(lows)):
            point, low, high = points[basis, axis], lows[axis, start:stop], highs[axis, start:stop]
            for leaf in range(len(own)):
                gap = max(max(low[leaf] - point, point - high[leaf]), np.float32(0))
                own[leaf] += gap * gap
    return squares


@kernel
def near(
    vectors: Vectors,
    starts: Indices,
    stops: Indices,
    liked: NDArray[np.int16],
    first: int,
    limit: float,
) -> tuple[Indices, NDArray[np.float64]]:
    """Return the rows of some ranges that may score ``limit`` or less, and their squared scores.

    Only liked examples count, and only elements from ``first`` on, which never overstates a score.
    """
    (examples, width), size, count = liked.shape, (stops - starts).sum(), 0
    found, scores, mask = np.empty(size, np.int64), np.empty(size), np.full(width, -1, np.int16)
    mask[:first] = 0
    if examples == 1 and width == MAX_VECTOR_BYTES:
        most = np.int32(min(limit * limit, 2.0**30))
        for span in range(len(starts)):
            for row in range(starts[span], stops[span]):
                squares = _full_squares(vectors, row, liked, 0, mask)
                if squares <= most:
                    found[count], scores[count] = row, squares
                    count += 1
        return found[:count], scores[:count]
    for span in range(len(starts)):
        for row in range(starts[span], stops[span]):
            nearest, total = 1e30, 0.0
            for example in range(examples):
                if width == MAX_VECTOR_BYTES:
                    squares = _full_squares(vectors, row, liked, example, mask)
                else:
                    squares = 0
                    for element in range(first, width):
                        squares += (vectors[row, element] - liked[example, element]) ** 2
                apart = np.sqrt(np.float64(squares))
                nearest, total = min(nearest, apart), total + apart
            score = (nearest + total / examples) / 2
            if score <= limit:
                found[count], scores[count] = row, squares if examples == 1 else score * score
                count += 1
    return found[:count], scores[:count]
