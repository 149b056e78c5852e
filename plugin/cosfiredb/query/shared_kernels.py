"""Compiled loops that measure each leaf against many queries at once. They load Numba.

A leaf is first laid out in *tiles*: (pair of elements, row), each entry two int16 in one int32.
One instruction then multiplies a pair of a query's elements with that pair of many rows.
"""

from typing import Any

import numpy as np
from llvmlite import ir
from numba import types
from numba.extending import intrinsic
from numpy.typing import NDArray

from cosfiredb.codes import MAX_VECTOR_BYTES, Vectors
from cosfiredb.compiled import kernel
from cosfiredb.ranges import Indices, Mask
from cosfiredb.storage.scan import Hashes

Floats = NDArray[np.float32]
Heaps = tuple[NDArray[np.float64], Hashes, Indices]  # squared scores, hashes and addresses

_TILE_ROWS, _PAIRS, _LANES = 128, MAX_VECTOR_BYTES // 2, 16
_FAR = 2**30  # no sum of squares comes near


@intrinsic  # type: ignore[untyped-decorator]
def _tile_sums(
    _: Any, tiles: Any, norms: Any, pairs: Any, most: Any, sums: Any, tile: Any, query: Any
) -> Any:
    """Set ``sums`` to ``norms`` plus a tile's products with a query. Is any ``most`` or less?"""

    def generate(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        int32 = ir.IntType(32)
        lanes, products = ir.VectorType(int32, _LANES), ir.VectorType(int32, 2 * _LANES)

        # Where the tile and the query start in each array: views of them would cost more.
        steps = ((5, _PAIRS * _TILE_ROWS), (5, _TILE_ROWS), (6, _PAIRS), (5, 0), (5, 0))
        firsts = [builder.mul(values[at], values[at].type(step)) for at, step in steps]

        def pointer(at: int, kind: Any, index: int) -> Any:
            array = context.make_array(signature.args[at])(context, builder, values[at])
            data = builder.gep(array.data, [firsts[at]])
            return builder.gep(builder.bitcast(data, kind.as_pointer()), [int32(index)])

        def pick(vector: Any, which: Any) -> Any:
            return builder.shuffle_vector(vector, vector, lanes(list(which)))

        def repeated(number: Any) -> Any:
            return pick(builder.insert_element(lanes(None), number, int32(0)), [0] * _LANES)

        def halves(vector: Any) -> Any:
            narrow = builder.bitcast(vector, ir.VectorType(ir.IntType(16), 2 * _LANES))
            return builder.sext(narrow, products)

        parts = range(_TILE_ROWS // _LANES)
        totals = [builder.load(pointer(1, lanes, part), align=4) for part in parts]
        for pair in range(_PAIRS):
            own = halves(repeated(builder.load(pointer(2, int32, pair))))
            for part in parts:
                stored = builder.load(pointer(0, lanes, pair * len(parts) + part), align=4)
                both = builder.mul(halves(stored), own)
                even, odd = (pick(both, range(first, 2 * _LANES, 2)) for first in (0, 1))
                totals[part] = builder.add(totals[part], builder.add(even, odd))
        found = ir.IntType(_LANES)(0)
        for part, total in enumerate(totals):
            builder.store(total, pointer(4, lanes, part), align=4)
            is_near = builder.icmp_signed("<=", total, repeated(values[3]))
            found = builder.or_(found, builder.bitcast(is_near, found.type))
        return builder.icmp_unsigned("!=", found, found.type(0))

    return types.boolean(tiles, norms, pairs, types.int32, sums, types.int64, types.int64), generate


@kernel
def box_squares(points: Floats, low: Floats, high: Floats, squares: Floats) -> None:
    """Set ``squares`` to the squared distances from (coordinate, query) points to one box."""
    squares[:] = 0
    for axis in range(len(points)):
        along, least, most = points[axis], low[axis], high[axis]
        for query in range(len(squares)):
            gap = max(max(least - along[query], along[query] - most), np.float32(0))
            squares[query] += gap * gap


@kernel
def nearest_boxes(points: Floats, lows: Floats, highs: Floats, least: Floats) -> None:
    """Lower each query's ``least`` to its squared distance from any of some boxes."""
    squares = np.empty_like(least)
    for leaf in range(len(lows)):
        box_squares(points, lows[leaf], highs[leaf], squares)
        for query in range(len(least)):
            least[query] = min(least[query], squares[query])


@kernel
def _replace_worst(heaps: Heaps, query: int, score: float, key: int, address: int) -> None:
    """Put a row in a query's heap, whose first entry is its worst, if the row is better."""
    scores, keys, addresses = heaps
    if (score, key) >= (scores[query, 0], keys[query, 0]):
        return
    at, size = 0, scores.shape[1]
    while 2 * at + 1 < size:
        child, other = 2 * at + 1, min(2 * at + 2, size - 1)
        if (scores[query, other], keys[query, other]) > (scores[query, child], keys[query, child]):
            child = other
        if (scores[query, child], keys[query, child]) < (score, key):
            break
        scores[query, at], keys[query, at] = scores[query, child], keys[query, child]
        addresses[query, at], at = addresses[query, child], child
    scores[query, at], keys[query, at], addresses[query, at] = score, key, address


@kernel
def _lay_out(
    vectors: Vectors, rows: Indices, first: int, tiles: NDArray[np.int32], norms: NDArray[np.int32]
) -> None:
    """Fill tiles with some rows, and ``norms`` with their squared lengths from ``first`` on."""
    wide = np.zeros(MAX_VECTOR_BYTES, np.int16)
    pairs = wide.view(np.int32)
    norms[:] = _FAR
    for number in range(len(rows)):
        vector, norm = vectors[rows[number]], np.int32(0)
        for element in range(len(vector)):
            wide[element] = vector[element]
        wide[:first] = 0
        for element in range(MAX_VECTOR_BYTES):
            norm = np.int32(norm + np.int32(wide[element] * wide[element]))
        tile, lane = number // _TILE_ROWS, number % _TILE_ROWS
        norms[tile, lane] = norm
        for pair in range(_PAIRS):
            tiles[tile, pair, lane] = pairs[pair]


@kernel
def scan_leaves(
    segment: tuple[Vectors, Hashes, Mask, int],
    leaves: tuple[Indices, Indices, Floats, Floats],
    points: Floats,
    queries: tuple[NDArray[np.int32], NDArray[np.int32], Vectors],
    band: tuple[Floats, Floats],
    metric: tuple[int, int, float],
    heaps: Heaps,
) -> None:
    """Offer each query the rows of those leaves of one basis that may be among its best.

    Parameters
    ----------
    segment
        Its vectors, its hashes, which rows may be hits, and its first address.
    leaves
        Their first rows, their ends, and the corners of their boxes as (leaf, coordinate).
    points
        The queries' coordinates in the basis.
    queries
        Their pairs of elements times -2, their squared lengths, and their vectors.
    band
        For each query, only the leaves whose squared bound is over the first and up to the second.
    metric
        ``class_dims``, ``shape_unit``, and by how much rounding may overstate a bound.
    """
    (vectors, hashes, allowed, first_address), (starts, stops, lows, highs) = segment, leaves
    (pairs, lengths, asked), (class_dims, shape_unit, rounding) = queries, metric
    worst, count = heaps[0], len(lengths)
    reach = np.empty(count, np.float32)
    for query in range(count):
        reach[query] = min((np.sqrt(worst[query, 0]) + rounding) ** 2, band[1][query])
    most_tiles = ((stops - starts).max() + _TILE_ROWS - 1) // _TILE_ROWS
    size = most_tiles * _PAIRS * _TILE_ROWS
    room = np.zeros(size + _LANES, np.int32)
    skip = _LANES - np.int64(room.ctypes.data) // 4 % _LANES  # so that no load spans two lines
    tiles = room[skip : skip + size].reshape((most_tiles, _PAIRS, _TILE_ROWS))
    norms, sums = np.empty((most_tiles, _TILE_ROWS), np.int32), np.empty(_TILE_ROWS, np.int32)
    squares, chosen = np.empty(count, np.float32), np.empty(count + 1, np.int64)
    for leaf in range(len(starts)):
        box_squares(points, lows[leaf], highs[leaf], squares)
        wanted = 0
        for query in range(count):
            chosen[wanted] = query
            wanted += (squares[query] > band[0][query]) & (squares[query] <= reach[query])
        if not wanted:
            continue
        rows = np.flatnonzero(allowed[starts[leaf] : stops[leaf]]) + starts[leaf]
        _lay_out(vectors, rows, class_dims, tiles, norms)
        for tile in range((len(rows) + _TILE_ROWS - 1) // _TILE_ROWS):
            for query in chosen[:wanted]:
                most = np.int32(min(worst[query, 0], _FAR / 4)) - lengths[query]
                if not _tile_sums(tiles, norms, pairs, most, sums, tile, query):
                    continue
                for lane in range(_TILE_ROWS):
                    if sums[lane] <= most:
                        row, of_class = rows[tile * _TILE_ROWS + lane], 0
                        for element in range(class_dims):
                            of_class += (vectors[row, element] - asked[query, element]) ** 2
                        of_shape = float(sums[lane] + lengths[query])
                        weight = (of_shape / shape_unit**2) ** 3 if shape_unit else 1.0
                        score = of_shape + weight * of_class
                        _replace_worst(heaps, query, score, hashes[row], first_address + row)
                reach[query] = min((np.sqrt(worst[query, 0]) + rounding) ** 2, reach[query])
