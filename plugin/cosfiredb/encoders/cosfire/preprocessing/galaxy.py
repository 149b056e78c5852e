"""The pixels of the galaxy at a patch's centre: its components, as the grouper joins them."""

import math
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from cosfiredb.compiled import kernel, leaf_kernel
from cosfiredb.galaxies import cues, deblending
from cosfiredb.galaxies.cues import Cues, Graph
from cosfiredb.galaxies.deblending import AREA, FLUX, ISLAND, PEAK, XX, XY, YY, Indices, Table, X, Y
from cosfiredb.galaxies.grouper import MAX_WIDTH, Grouper, Layers, judge
from cosfiredb.images.cutout import Pixels
from cosfiredb.images.noise import CLIP_SIGMAS, estimate_noise

from .patch import Patch

_MAX_COMPONENTS = 96
# In squares of a beam's FWHM. Smaller components are noise, unless they lie at the centre.
_LEAST_AREA = 0.25
# In σ: a component this bright at the centre comes first, and any catalogue lists the second.
_DETECTED, _CATALOGUED = 5.0, 7.0
# Components are found down to this share of the brightest pixel near the centre, at the lowest.
_DEPTH, _CENTRE_BEAMS = 0.008, 2.5
# Under this share of that pixel, a component may be its sidelobe.
_SIDELOBE = 0.05
# The grouper has seen few galaxies that are larger, or whose islands are wider.
_USUAL_SIZE_BEAMS, _USUAL_ISLAND_BEAMS = 32, 4
_LEAST_BEAM_PX = 2.2
# The log odds over which a doubtful component fades in, so that noise does not switch it.
_FADE = 2.5
_AT_CLIP = 0.15
# A size over so many beams is seldom one component's, so an island beyond it loses these log odds.
_COMPONENT_BEAMS, _BEYOND_SIZE = 5.0, 6.0
_NO_MEMBERS = np.empty((0, 3))

Setting = tuple[float, float, tuple[float, float], float, float]
"""A patch's background, least threshold, centre, beam and given size."""


class Scene(NamedTuple):
    """A patch's components, the likeliest to be the source first.

    Attributes
    ----------
    graph, traits
        As the grouper sees them.
    table, ranks
        The table of ``deblend`` for the graph's nodes, and the node of each pixel or -1.
    places
        The flat place of each pixel over the threshold.
    arms
        Each component's (u, v) from the centre, and the distance of its nearest pixel, in beams.
    size
        The given size in beams, or 0.
    probes
        Room for the probes of one pair.
    """

    graph: Graph
    traits: Cues
    table: Table
    ranks: Indices
    places: Indices
    arms: Table
    size: float
    probes: Cues


def galaxy_points(
    patch: Patch, least: float, members: Table | None, grouper: Grouper, floor: float
) -> tuple[Table, float]:
    """Return the galaxy's rows of (x, y, faded value, value) and its peak; 0 if there is none.

    Parameters
    ----------
    least
        What emission must exceed: 3σ, or its like in a picture.
    members
        As in a ``Cutout``.
    floor
        Emission under this share of the galaxy's peak is dropped.
    """
    if not least > 0:
        return _NO_MEMBERS, 0.0
    given = _NO_MEMBERS if members is None else np.asarray(members, float) / patch.binning
    size_px, clip = 0.0 if len(given) else patch.size_px, CLIP_SIGMAS * patch.sigma
    pixels, where = patch.pixels, (patch.level, least, patch.centre, patch.beam_px, size_px)
    beam_px = _viewing_beam_px(patch, least)
    if is_smoothed := beam_px > 1.3 * patch.beam_px:
        pixels, sigma = _smoothed(patch, beam_px)
        if clip == least:  # The noise set the threshold, and now there is less of it.
            least = clip = CLIP_SIGMAS * sigma
        where = (0.0, least, patch.centre, beam_px, size_px)
    points, peak = _galaxy_points(pixels, where, clip, given, grouper.layers, floor)
    if is_smoothed and peak:
        x, y = np.rint(points[:, :2] + patch.centre).astype(int).T
        peak = float(np.nanmax(patch.pixels[y, x], initial=patch.level + peak)) - patch.level
    return points, peak


def _viewing_beam_px(patch: Patch, least: float) -> float:
    """Return the beam that makes a giant look like an ordinary galaxy, seen from further away."""
    widest = len(patch.pixels) / _USUAL_SIZE_BEAMS
    if widest <= 2.5 * patch.beam_px:
        return patch.beam_px
    area = np.diff(deblending.connect_islands(patch.pixels, patch.level + least)[1]).max(initial=0)
    beam_px = max(patch.size_px / _USUAL_SIZE_BEAMS, math.sqrt(area) / _USUAL_ISLAND_BEAMS)
    return min(max(beam_px, _LEAST_BEAM_PX), widest)


def _smoothed(patch: Patch, beam_px: float) -> tuple[Pixels, float]:
    """Return the patch in a wider beam, without its background, and the noise that is left."""
    from scipy import ndimage

    widening = math.sqrt(beam_px**2 - patch.beam_px**2) / deblending.FWHM_SIGMAS
    above = np.nan_to_num(patch.pixels - np.float32(patch.level))
    pixels = ndimage.gaussian_filter(above, widening, mode="constant", truncate=3)
    pixels[np.isnan(patch.pixels)] = np.nan
    sigma = estimate_noise(pixels, math.ceil(1.3 * beam_px))[1]
    return pixels, max(sigma, patch.sigma * patch.beam_px / beam_px / 2)


@kernel
def find_scene(pixels: Pixels, where: Setting) -> Scene:
    """Find a patch's components, and describe each."""
    level, least, centre, beam_px, size_px = where
    reach, x, y = int(np.ceil(_CENTRE_BEAMS * beam_px)), round(centre[0]), round(centre[1])
    central = 0.0
    for value in pixels[max(y - reach, 0) : y + reach + 1, max(x - reach, 0) : x + reach + 1].flat:
        central = float(value - level) if value - level > central else central
    threshold = max(least, _DEPTH * central)
    places, owners, table = deblending.deblend(pixels, level, threshold)
    nearest = np.full(len(table), np.inf)
    for i, place in enumerate(places):
        row, column = divmod(place, pixels.shape[1])
        squared = ((column - centre[0]) ** 2 + (row - centre[1]) ** 2) / beam_px**2
        nearest[owners[i]] = min(nearest[owners[i]], squared)
    claims, sigma = np.zeros(len(table)), least / CLIP_SIGMAS
    for i, own in enumerate(table):
        if own[AREA] >= _LEAST_AREA * beam_px**2 or nearest[i] <= 0.25:
            claims[i] = own[FLUX] * (1 - min(threshold / own[PEAK], 0.7)) / (1 + nearest[i]) ** 2
        if nearest[i] <= 0.25 and own[PEAK] >= max(_DETECTED * sigma, _SIDELOBE * central):
            claims[i] *= 1e6 / (0.01 + nearest[i])
    order = np.argsort(-claims, kind="mergesort")[: min(np.count_nonzero(claims), _MAX_COMPONENTS)]
    count, ranks = len(order), np.full(len(table), -1, np.int32)
    table = table[order]
    nodes, arms = np.zeros((count, cues.COLUMNS)), np.empty((count, 3))
    shape = deblending.ellipses(table[:, XX], table[:, YY], table[:, XY])
    for i, node in enumerate(nodes):
        ranks[order[i]] = i
        node[cues.X], node[cues.Y] = table[i, X], table[i, Y]
        node[cues.X_U] = node[cues.Y_V] = beam_px
        node[cues.LEVEL], node[cues.SIGMA] = level, sigma
        node[cues.PEAK], node[cues.LOG_FLUX] = cues.peak_at(pixels, node), np.log(table[i, FLUX])
        node[cues.MAJOR], node[cues.MINOR] = shape[0][i] / beam_px, shape[1][i] / beam_px
        node[cues.ANGLE], arms[i, 2] = shape[2][i], np.sqrt(nearest[order[i]])
        arms[i, 0] = (table[i, X] - centre[0]) / beam_px
        arms[i, 1] = (table[i, Y] - centre[1]) / beam_px
    neighbours, offsets = np.full((count, count + 1), -1, np.int32), np.empty((count, count + 1, 3))
    for i in range(count):
        for slot in range(count - 1):
            j = neighbours[i, slot] = slot + (slot >= i)
            u, v = arms[j, 0] - arms[i, 0], arms[j, 1] - arms[i, 1]
            offsets[i, slot, 0], offsets[i, slot, 1] = u, v
            offsets[i, slot, 2] = np.sqrt(u * u + v * v)
    traits = cues.traits_of(nodes, neighbours, offsets)
    graph, probes = Graph(nodes, neighbours, offsets), np.empty((2, cues.PROBES), np.float32)
    return Scene(graph, traits, table, ranks[owners], places, arms, size_px / beam_px, probes)


@leaf_kernel
def scene_cues(pixels: Pixels, scene: Scene, i: int, j: int, is_clipped: bool, out: Cues) -> bool:
    """Fill in the cues of two components, and say whether they are within reach."""
    nodes, _, offsets = scene.graph
    slot, back = j - (j > i), i - (i > j)
    if offsets[i, slot, 2] >= cues.REACH_BEAMS:
        return False
    probes = scene.probes
    cues.probe(pixels, nodes[i], offsets[i, slot], probes[0])
    cues.probe(pixels, nodes[j], offsets[j, back], probes[1])
    cues.pair_cues(scene.graph, scene.traits, ((i, slot), (j, back)), (probes[0], probes[1]), out)
    touch = scene.table[i, ISLAND] == scene.table[j, ISLAND]
    cues.cutout_cues(scene.arms[i], scene.arms[j], scene.size, is_clipped, touch, out)
    return True


@kernel
def _claim(
    scene: Scene, width: int, centre: tuple[float, float], beam_px: float, members: Table
) -> tuple[Table, NDArray[np.bool_]]:
    """Return infinite odds for each member's component, and which of the others may yet join.

    A bright component on an island of its own is some other row's, unless a member covers it.
    """
    table = scene.table
    odds = np.full(len(table), -np.inf)
    is_free = scene.graph.nodes[:, cues.PEAK] < _CATALOGUED
    for member in members:
        x, y = centre[0] + member[0], centre[1] + member[1]
        radius = member[2] if member[2] > beam_px else beam_px
        own, nearest = -1, radius**2
        for i, place in enumerate(scene.places):
            row, column = divmod(place, width)
            if scene.ranks[i] >= 0 and (column - x) ** 2 + (row - y) ** 2 < nearest:
                own, nearest = scene.ranks[i], (column - x) ** 2 + (row - y) ** 2
        if own >= 0:
            odds[own] = np.inf
            is_free |= table[:, ISLAND] == table[own, ISLAND]
            is_free |= (table[:, X] - x) ** 2 + (table[:, Y] - y) ** 2 < radius**2
    return odds, is_free


@kernel
def _galaxy_points(
    pixels: Pixels,
    where: Setting,
    clip: float,
    members: Table,
    layers: Layers,
    floor: float,
) -> tuple[Table, float]:
    level, least, centre, beam_px, _ = where
    scene, width = find_scene(pixels, where), pixels.shape[1]
    table = scene.table
    odds, is_free = _claim(scene, width, centre, beam_px, members)
    within = 0.75 * scene.size + 1 if scene.size else np.inf
    is_beyond = scene.arms[:, 2] > within
    if not len(members):
        is_free[:] = True
        # A catalogued source can be too faint to see. A distant neighbour must not stand for it.
        odds[np.flatnonzero(~is_beyond)[:1]] = np.inf
    # Single linkage from those: a component's odds are the weakest link of its strongest chain.
    is_joined, described = np.zeros(len(table), np.bool_), np.empty(cues.CUES, np.float32)
    scratch = np.empty((2, MAX_WIDTH), np.float32)
    for _ in range(len(table)):
        i = int(np.argmax(np.where(is_joined, -np.inf, odds)))
        if is_joined[i] or odds[i] <= -_FADE / 2:
            break
        is_joined[i], enough = True, min(odds[i], _FADE / 2)
        for j in range(len(table)):
            if not is_free[j] or odds[j] >= enough:
                continue
            if scene_cues(pixels, scene, i, j, clip < least / 2, described):
                link = judge(layers, described, scratch)
                if scene.size > _COMPONENT_BEAMS and table[i, ISLAND] != table[j, ISLAND]:
                    link -= _BEYOND_SIZE * is_beyond[j]
                odds[j] = max(odds[j], min(odds[i], link))
    # Even a little of a much brighter component would swamp the source, so it fades in faster.
    fades = _FADE * np.minimum(1.0, table[odds >= _FADE / 2, FLUX].sum() / table[:, FLUX])
    weights = np.minimum(np.maximum(0.5 + odds / fades, 0.0), 1.0)
    peak = (weights * table[:, PEAK]).max() if is_joined.any() else 0.0
    points, found, flat = np.empty((len(scene.places), 4)), 0, pixels.reshape(-1)
    for i, place in enumerate(scene.places):
        value, weight = flat[place] - level, weights[scene.ranks[i]] if scene.ranks[i] >= 0 else 0.0
        if weight > 0 and value > floor * peak:
            row, column = divmod(place, width)
            # Emission fades in above the clip, since what barely clears the noise is often noise.
            sureness = min(_AT_CLIP + (value - clip) / max(0.9 * clip, 1e-30), 1.0)
            points[found, 0], points[found, 1] = column - centre[0], row - centre[1]
            points[found, 3] = value * weight / peak
            points[found, 2] = points[found, 3] * sureness
            found += 1
    return points[:found], peak
