"""Which rows of a catalogue make one galaxy. docs/galaxies.md has the method."""

import math
from collections.abc import Iterable
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from cosfiredb.compiled import kernel
from cosfiredb.galaxies import cues
from cosfiredb.galaxies.background import beam_px_of, noise_around, sky_steps
from cosfiredb.galaxies.components import ARCSEC_PER_RADIAN, Components, distance
from cosfiredb.galaxies.cues import (
    CLUMP_BEAMS,
    DENSITY_BEAMS,
    NEIGHBOURS,
    REACH_BEAMS,
    Cues,
    Graph,
)
from cosfiredb.galaxies.deblending import Indices, Table, find_root
from cosfiredb.galaxies.grouper import Grouper
from cosfiredb.images.cutout import Pixels
from cosfiredb.images.sky_image import SkyImage
from cosfiredb.sky.geometry import offsets_arcsec, unit_vectors

LARGEST_BEAMS = 96.0
"""No two members of a group are further apart."""
MARGIN_BEAMS = LARGEST_BEAMS + REACH_BEAMS + DENSITY_BEAMS + CLUMP_BEAMS
"""A row's group depends on no row that is further from it."""
PIXEL_MARGIN_BEAMS = REACH_BEAMS / 2 + 3
"""How far from a row its pixels are read."""

_TILE_PX = 1024
# A row that is this long and this thin is seldom one lobe, and often lists a whole galaxy.
_WHOLE_BEAMS, _WHOLE_AXIS_RATIO, _WHOLE_LOG_ODDS = 4.0, 2.5, 2.0


class Links(NamedTuple):
    """The pairs of rows that are near enough to be judged, and each row's beam or NaN."""

    pairs: Indices
    cues: Cues
    beams_arcsec: Table


def group_components(
    rows: Components, images: SkyImage | Iterable[SkyImage], grouper: Grouper
) -> NDArray[np.intp]:
    """Group catalogue rows into galaxies, by their measures, their pixels and their crowding.

    A row's group depends neither on the order of the rows nor on any row that is over
    `MARGIN_BEAMS` from it, in the largest beam there. So a patch of sky that is given with such a
    margin gets the groups that the whole sky would give it.

    Parameters
    ----------
    rows
        The components. One that no image shows stays alone, and affects no other.
    images
        Maps with a celestial WCS. Each row is looked at in the map where it lies furthest from
        an edge and is not blank; of equals, in the first.
    grouper
        The rule: ``load_model().encoder.grouper`` is the shipped one.

    Returns
    -------
    ndarray
        Each row's group, numbered from 0 without gaps.
    """
    # Sorted rows break every tie alike, in whatever order they came.
    order = np.lexsort(tuple(vars(rows).values()))
    rows = rows[order]
    links = find_links(rows, [images] if isinstance(images, SkyImage) else list(images))
    places = ARCSEC_PER_RADIAN * unit_vectors(rows.ra, rows.dec)
    odds = grouper.log_odds(links.cues) - _WHOLE_LOG_ODDS * _leaves_a_galaxy(rows, links, places)
    strongest = np.argsort(-odds, kind="stable")[: np.count_nonzero(odds > 0)]
    roots = _join(links.pairs[strongest], places, LARGEST_BEAMS * links.beams_arcsec)
    labels = np.empty(len(rows), np.intp)
    labels[order] = np.unique(roots, return_inverse=True)[1]
    return labels


def _leaves_a_galaxy(rows: Components, links: Links, places: Table) -> NDArray[np.bool_]:
    """Say which links reach beyond the end of a row that looks like a whole galaxy."""
    least = np.maximum(_WHOLE_BEAMS * links.beams_arcsec, _WHOLE_AXIS_RATIO * rows.minor_arcsec)
    apart = np.linalg.norm(np.subtract(*places[links.pairs.T]), axis=1)
    is_beyond = apart > rows.major_arcsec[links.pairs].max(axis=1) / 2
    return np.asarray(is_beyond & (rows.major_arcsec > least)[links.pairs].any(axis=1))


def find_links(rows: Components, images: list[SkyImage]) -> Links:
    """Describe each pair of rows within reach of each other."""
    nodes = np.full((len(rows), cues.COLUMNS), np.nan)
    homes, beams = _place(rows, images, nodes)
    nodes[:, cues.LOG_FLUX] = np.log(np.where(rows.flux > 0, rows.flux, np.nan))
    nodes[:, cues.MAJOR] = rows.major_arcsec / beams
    nodes[:, cues.MINOR] = rows.minor_arcsec / beams
    nodes[:, cues.ANGLE] = np.radians(90 - rows.angle_deg)
    graph = Graph(nodes, *_neighbours(rows, beams))
    probes = np.empty((*graph.neighbours.shape, cues.PROBES), np.float32)
    for number, image in enumerate(images):
        own = np.flatnonzero(homes == number)
        for tile, corner, pixels in _tiles(image, nodes[own, :2], beams[own].max(initial=0)):
            nodes[own[tile], :2] -= corner
            _look(pixels, graph, own[tile], probes)
    return Links(*_describe_pairs(graph, probes), beams)


def _place(rows: Components, images: list[SkyImage], nodes: Table) -> tuple[Indices, Table]:
    """Put each node on its best image. Return that image's number or -1, and its beam or NaN."""
    homes, beams = np.full(len(rows), -1, np.int32), np.full(len(rows), np.nan)
    depths = np.full(len(rows), -np.inf)
    for number, image in enumerate(images):
        if image.projection is None or image.pixel_arcsec is None:
            continue
        x, y = image.to_pixels(rows.ra, rows.dec)
        depth = np.minimum.reduce([x, y, image.shape[1] - 1 - x, image.shape[0] - 1 - y])
        own = np.flatnonzero(image.contains(x, y) & (depth > depths))
        nearest = np.floor(np.column_stack([x, y])[own] + 0.5).astype(np.intp)
        is_blank = np.zeros(len(own), np.bool_)
        for tile, corner, pixels in _tiles(image, nearest, 0.0):
            is_blank[tile] = np.isnan(pixels.T[*(nearest[tile] - corner).T])
        own = own[~is_blank]
        if not len(own):
            continue
        x, y, beam_arcsec = x[own], y[own], beam_px_of(image) * image.pixel_arcsec
        homes[own], beams[own], depths[own] = number, beam_arcsec, depth[own]
        steps = np.linalg.inv(sky_steps(image, x, y)) * beam_arcsec
        nodes[own, : cues.LEVEL] = np.column_stack([x, y, steps.reshape(-1, 4)])
    return homes, beams


def _tiles(
    image: SkyImage, places: NDArray[Any], beam_arcsec: float
) -> Iterable[tuple[NDArray[np.intp], NDArray[np.intp], Pixels]]:
    """Yield the places of each tile, and the pixels around them with their (x, y) corner."""
    if not len(places):
        return
    margin = math.ceil(PIXEL_MARGIN_BEAMS * beam_arcsec / (image.pixel_arcsec or 1)) + 2
    keys = (places.clip(0) // _TILE_PX) @ (1, 2**20)
    order = np.argsort(keys, kind="stable")
    for tile in np.split(order, np.flatnonzero(np.diff(keys[order])) + 1):
        left, bottom = corner = (places[tile].min(axis=0).astype(np.intp) - margin).clip(0)
        right, top = places[tile].max(axis=0).astype(np.intp) + margin + 1
        yield tile, corner, image.read(slice(bottom, top), slice(left, right))


def _neighbours(rows: Components, beams: Table) -> tuple[Indices, Table]:
    """Return each row's nearest rows, and their offsets east and north in its beams."""
    from scipy.spatial import KDTree

    neighbours = np.full((len(rows), NEIGHBOURS), -1, np.int32)
    offsets = np.zeros((len(rows), NEIGHBOURS, 3))
    if len(shown := np.flatnonzero(beams > 0)):
        places = ARCSEC_PER_RADIAN * unit_vectors(rows.ra[shown], rows.dec[shown])
        radii = DENSITY_BEAMS * beams[shown, None]
        apart, found = KDTree(places).query(
            places, NEIGHBOURS + 2, distance_upper_bound=radii.max()
        )
        # Rows that tie with the first one left out are left out too, so no tie is ever broken.
        is_kept = (apart < np.minimum(apart[:, -1:], radii)) & (found != np.c_[: len(shown)])
        i, j = np.nonzero(is_kept)[0], found[is_kept]
        order = np.lexsort((j, i))
        i, j, slot = shown[i], shown[j[order]], (np.cumsum(is_kept, axis=1) - 1)[is_kept]
        east, north = offsets_arcsec(rows.ra[i], rows.dec[i], rows.ra[j], rows.dec[j]) / beams[i]
        neighbours[i, slot] = j
        offsets[i, slot] = np.column_stack([east, north, np.hypot(east, north)])
    return neighbours, offsets


@kernel
def _look(pixels: Pixels, graph: Graph, which: NDArray[np.intp], probes: Cues) -> None:
    """Measure some nodes' noise and peak, and probe towards their neighbours."""
    for i in which:
        node = graph.nodes[i]
        area = node[cues.X_U] * node[cues.Y_V] - node[cues.X_V] * node[cues.Y_U]
        x, y = int(node[cues.X] + 0.5), int(node[cues.Y] + 0.5)
        beam_px = np.round(np.sqrt(abs(area)), 2)
        node[cues.LEVEL], node[cues.SIGMA] = noise_around(pixels, x, y, beam_px)
        node[cues.PEAK] = cues.peak_at(pixels, node)
        for slot, j in enumerate(graph.neighbours[i]):
            if j >= 0 and graph.offsets[i, slot, 2] < REACH_BEAMS:
                cues.probe(pixels, node, graph.offsets[i, slot], probes[i, slot])


@kernel
def _describe_pairs(graph: Graph, probes: Cues) -> tuple[Indices, Cues]:
    nodes, neighbours, offsets = graph
    traits = cues.traits_of(nodes, neighbours, offsets)
    is_near = (neighbours >= 0) & (offsets[:, :, 2] < REACH_BEAMS)
    most, count = np.count_nonzero(is_near) // 2, 0
    pairs, described = np.empty((most, 2), np.int32), np.empty((most, cues.CUES), np.float32)
    for i in range(len(nodes)):
        for slot in range(NEIGHBOURS):
            j: Any = np.int64(neighbours[i, slot])
            for back in range(NEIGHBOURS if j > i and is_near[i, slot] else 0):
                if neighbours[j, back] == i and is_near[j, back]:
                    ends, seen = ((i, slot), (j, back)), (probes[i, slot], probes[j, back])
                    cues.pair_cues(graph, traits, ends, seen, described[count])
                    pairs[count, 0], pairs[count, 1] = i, j
                    count += 1
    return pairs[:count], described[:count]


@kernel
def _join(pairs: Indices, places: Table, limits: Table) -> Indices:
    """Join pairs, the strongest first, and return each row's root.

    A link that would make a group too large closes both of its groups, and so does a link to a
    closed one. Each row then has the largest cluster of single linkage that fits, which nothing
    beyond that cluster's own links can change.
    """
    roots, ring = np.arange(len(places)).astype(np.int32), np.arange(len(places))
    is_closed = np.zeros(len(places), np.bool_)
    for pair in pairs:
        first, second = find_root(roots, pair[0]), find_root(roots, pair[1])
        if first == second:
            continue
        fits, i, j = not (is_closed[first] or is_closed[second]), first, second
        while fits:
            fits, j = distance(places, i, j) <= min(limits[i], limits[j]), ring[j]
            i = ring[i] if j == second else i
            if i == first and j == second:
                break
        if fits:
            roots[second], ring[first], ring[second] = first, ring[second], ring[first]
        else:
            is_closed[first] = is_closed[second] = True
    for i in range(len(roots)):
        roots[i] = find_root(roots, i)
    return roots
