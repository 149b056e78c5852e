"""What the grouper knows of a pair of components. Lengths are in beams, and brightness in σ.

Each end of a pair is described on its own, from the pixels of its half of the way, so the two may
lie on different images. The same cues serve catalogue rows and the components of a cutout.
"""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from cosfiredb.compiled import kernel, leaf_kernel
from cosfiredb.galaxies.deblending import Indices, Table
from cosfiredb.images.cutout import Pixels

Cues = NDArray[np.float32]

REACH_BEAMS = 40.0
"""The longest link between two components."""
DENSITY_BEAMS, CLUMP_BEAMS = 56.0, 8.0
"""Neighbours are counted out to the first radius. Those within the second count as one."""
NEIGHBOURS = 32

# The columns of a table of nodes. The first six place a node on its image: (x, y), and the pixels
# to a beam along the two axes of its offsets. What a catalogue does not give is NaN.
X, Y, X_U, X_V, Y_U, Y_V, LEVEL, SIGMA, PEAK, LOG_FLUX, MAJOR, MINOR, ANGLE = range(13)
COLUMNS = ANGLE + 1
PROBES = 11
_TRAITS, _CONTEXT = 9, 7
_END = PROBES + _TRAITS + _CONTEXT
CUES = 2 * _END + 14
LOG_LENGTH = 2 * _END

_DETECTED, _CROWD_BEAMS, _STEPS = 5.0, 24.0, 6


class Graph(NamedTuple):
    """Components, each with its nearest neighbours.

    Attributes
    ----------
    nodes
        A row for each component.
    neighbours
        A row of indices into ``nodes`` for each component, padded at its end with -1.
    offsets
        The (u, v, distance) of each neighbour.
    """

    nodes: Table
    neighbours: Indices
    offsets: Table


@leaf_kernel
def _sample(pixels: Pixels, node: Table, u: float, v: float) -> float:
    """Return the brightness at an offset from a node. Blank sky and the image's outside are 0."""
    x, y = node[X] + node[X_U] * u + node[X_V] * v, node[Y] + node[Y_U] * u + node[Y_V] * v
    if not (0 <= x < pixels.shape[1] - 1 and 0 <= y < pixels.shape[0] - 1):
        return 0.0
    column, row = np.uint64(x), np.uint64(y)
    right, up, step = x - column, y - row, np.uint64(1)
    below = pixels[row, column] * (1 - right) + pixels[row, column + step] * right
    above = pixels[row + step, column] * (1 - right) + pixels[row + step, column + step] * right
    value = (below * (1 - up) + above * up - node[LEVEL]) / node[SIGMA]
    return float(value) if abs(value) < np.inf else 0.0


@leaf_kernel
def peak_at(pixels: Pixels, node: Table) -> float:
    """Return the brightness of a node: the most within half a beam, and at least 1."""
    peak = 1.0
    for u in (-0.4, 0.0, 0.4):
        for v in (-0.4, 0.0, 0.4):
            peak = max(peak, _sample(pixels, node, u, v))
    return peak


@leaf_kernel
def _log(value: float) -> np.float32:
    """Return a logarithm that also takes noise: it is 0 at -2σ and below."""
    return np.float32(np.log(np.float32(max(value, -2.0) / 2 + 2)))


@leaf_kernel
def probe(pixels: Pixels, node: Table, offset: Table, out: Cues) -> None:
    """Describe the pixels around a node, and from it halfway to the neighbour at ``offset``."""
    length = max(offset[2], 1e-6)
    u, v = offset[0] / length, offset[1] / length
    for ring, radius in enumerate((0.9, 1.8)):
        ahead, across = radius * u, radius * v
        beside = _sample(pixels, node, -across, ahead) + _sample(pixels, node, across, -ahead)
        around = _sample(pixels, node, ahead, across), _sample(pixels, node, -ahead, -across)
        for side, value in enumerate((*around, beside / 2)):
            out[3 * ring + side] = min(max(value / node[PEAK], -0.5), 2.0)
    # A bridge may be bent, so the brightest of three lanes counts.
    faintest, inner, outer, straight = node[PEAK], 0.0, 0.0, 0.0
    for step in range(1, _STEPS + 1):
        along = length / 2 * step / _STEPS
        wide = 0.3 * along
        value = _sample(pixels, node, along * u, along * v)
        straight += value if 2 * step > _STEPS else 0.0
        value = max(value, _sample(pixels, node, along * u - wide * v, along * v + wide * u))
        value = max(value, _sample(pixels, node, along * u + wide * v, along * v - wide * u))
        faintest = min(faintest, value)
        inner, outer = (inner, outer + value) if 2 * step > _STEPS else (inner + value, outer)
    for column, value in enumerate((inner, outer, straight)):
        out[6 + column] = _log(2 * value / _STEPS)
    out[9], out[10] = _log(faintest), max(faintest / node[PEAK], -0.5)


@kernel
def traits_of(nodes: Table, neighbours: Indices, offsets: Table) -> Cues:
    """Describe each node and how crowded its sky is. Two last columns hold its ellipticity."""
    shares = np.zeros(len(nodes))
    for i in range(len(nodes)):
        clump = 1
        for slot, j in enumerate(neighbours[i]):
            clump += j >= 0 and offsets[i, slot, 2] < CLUMP_BEAMS and nodes[j, PEAK] > _DETECTED
        shares[i] = min(max(nodes[i, PEAK] - _DETECTED + 1.5, 0.0), 1.0) / clump
    out = np.zeros((len(nodes), _TRAITS + 2), np.float32)
    for i, node in enumerate(nodes):
        near = wide = brighter = farthest = glare = 0.0
        nearest = REACH_BEAMS
        for slot, j in enumerate(neighbours[i]):
            if j < 0:
                break
            apart = offsets[i, slot, 2]
            near += shares[j] if apart < _CROWD_BEAMS else 0.0
            wide += shares[j]
            brighter += shares[j] if nodes[j, PEAK] > node[PEAK] / 2 else 0.0
            glare = max(glare, nodes[j, PEAK] / (apart + 4))
            nearest = min(nearest, apart) if nodes[j, PEAK] > _DETECTED else nearest
            farthest = max(farthest, apart)
        if neighbours[i, -2] >= 0:  # The list is full, so it covers a smaller circle.
            wide *= (DENSITY_BEAMS / max(farthest, CLUMP_BEAMS)) ** 2
        for column, value in enumerate((node[PEAK] - 1, near, wide, brighter, glare, nearest)):
            out[i, column] = np.log(np.float32(1 + value))
        if node[MAJOR] >= 0:
            out[i, 6] = 1 + np.log(np.float32(node[MAJOR] + 0.5))
            if node[MINOR] >= 0:
                out[i, 7] = 1 + np.log(np.float32(node[MINOR] + 0.5))
                if abs(node[ANGLE]) < np.inf:
                    out[i, 8], stretch = 1, out[i, 6] - out[i, 7]
                    out[i, 9] = stretch * np.cos(2 * node[ANGLE])
                    out[i, 10] = stretch * np.sin(2 * node[ANGLE])
    return out


@leaf_kernel
def _context(graph: Graph, traits: Cues, i: int, slot: int, out: Cues) -> None:
    """Describe a node's alignment with a neighbour, and what lies behind it and between them."""
    nodes, neighbours, offsets = graph
    u, v, length = offsets[i, slot, 0], offsets[i, slot, 1], offsets[i, slot, 2] + 0.01
    j = neighbours[i, slot]
    behind = between = j
    skew = detour = 1.0
    for other, k in enumerate(neighbours[i]):
        if k < 0:
            break
        if k == j or nodes[k, PEAK] < _DETECTED - 1:
            continue
        x, y, apart = offsets[i, other, 0], offsets[i, other, 1], offsets[i, other, 2]
        mismatch = ((x + u) ** 2 + (y + v) ** 2) / (apart + length) ** 2
        if mismatch < skew:
            behind, skew = k, mismatch
        # In a triple, the core lies near the middle, and nearer still to the line.
        along, across = (x * u + y * v) / length**2 - 0.5, (x * v - y * u) / length**2
        if 2 * along**2 + 8 * across**2 < detour:
            between, detour = k, 2 * along**2 + 8 * across**2
    out[0] = (traits[i, 9] * (u * u - v * v) + traits[i, 10] * 2 * u * v) / length**2
    out[1], out[2] = 1 - np.sqrt(skew), 1 - np.sqrt(detour)
    out[3], out[4] = traits[behind, 0] - traits[j, 0], traits[behind, 6] - traits[j, 6]
    out[5], out[6] = traits[between, 0] - traits[j, 0], traits[between, 6] - traits[j, 6]


@leaf_kernel
def pair_cues(
    graph: Graph,
    traits: Cues,
    ends: tuple[tuple[int, int], tuple[int, int]],
    probes: tuple[Cues, Cues],
    out: Cues,
) -> None:
    """Fill in the cues of a pair, but for a cutout's. Each end is a node and the other's slot."""
    nodes = graph.nodes
    bright = int(nodes[ends[1][0], PEAK] > nodes[ends[0][0], PEAK])
    for end in range(2):
        (i, slot), start = ends[end], _END * (end != bright)
        for column in range(PROBES):
            out[start + column] = probes[end][column]
        for column in range(_TRAITS):
            out[start + PROBES + column] = traits[i, column]
        _context(graph, traits, i, slot, out[start + PROBES + _TRAITS :])
    length = (graph.offsets[ends[0]][2] + graph.offsets[ends[1]][2]) / 2
    ratio = nodes[ends[bright][0], LOG_FLUX] - nodes[ends[1 - bright][0], LOG_FLUX]
    has_fluxes = abs(ratio) < np.inf
    shared = out[2 * _END :]
    shared[:] = 0
    shared[0], shared[1] = np.log(np.float32(length + 0.3)), length / REACH_BEAMS
    shared[2], shared[3] = has_fluxes, ratio if has_fluxes else 0.0


@leaf_kernel
def cutout_cues(
    first: Table, second: Table, size: float, is_clipped: bool, touch: bool, out: Cues
) -> None:
    """Add what only a cutout knows: the pair's (u, v) from its centre, and any given size.

    ``touch`` says whether the two share an island.
    """
    arms = np.sqrt(first[0] ** 2 + first[1] ** 2), np.sqrt(second[0] ** 2 + second[1] ** 2)
    middle = np.sqrt((first[0] + second[0]) ** 2 + (first[1] + second[1]) ** 2)
    shared = out[2 * _END + 4 :]
    shared[0], shared[1], shared[2] = 1, is_clipped, 1 - middle / (arms[0] + arms[1] + 0.5)
    shared[3], shared[4] = np.log(np.float32(1 + min(arms))), np.log(np.float32(1 + max(arms)))
    shared[8], shared[9] = touch, np.log(np.float32(0.3 + min(first[2], second[2])))
    if size > 0:
        shared[5], shared[6] = 1, np.log(np.float32(1 + size / 2))
        shared[7] = max(min(shared[6] - shared[4], 1.0), -1.5)
