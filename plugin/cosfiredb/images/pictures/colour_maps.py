"""From false colours back to the numbers that they stand for."""

import functools
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray
from scipy.sparse import csgraph
from scipy.spatial import KDTree, distance

from cosfiredb.errors import RejectedSourceError
from cosfiredb.images.cutout import Pixels

LUMA = np.array([0.299, 0.587, 0.114], np.float32)

_MATPLOTLIB_MAPS = (
    "viridis inferno magma plasma cividis hot afmhot gist_heat jet turbo rainbow gist_rainbow "
    "nipy_spectral cubehelix CMRmap gnuplot gnuplot2 gist_stern gist_earth gist_ncar terrain ocean "
    "bone copper pink cool spring summer autumn winter Blues Greens Oranges Reds Purples YlOrRd "
    "YlOrBr YlGnBu BuPu GnBu PuBu RdPu OrRd Spectral RdYlBu RdBu coolwarm seismic bwr"
)
# Red, green and blue, each as pairs of a position in the map and a level.
_DS9_MAPS = {
    "a": ("0 0 .25 0 .5 1 1 1", "0 0 .25 1 .5 0 .77 0 1 1", "0 0 .125 0 .5 1 .64 .5 .77 0 1 0"),
    "b": ("0 0 .25 0 .5 1 1 1", "0 0 .5 0 .75 1 1 1", "0 0 .25 1 .5 0 .75 0 1 1"),
    "bb": ("0 0 .5 1 1 1", "0 0 .25 0 .75 1 1 1", "0 0 .5 0 1 1"),
    "cool": ("0 0 .29 0 .76 .1 1 1", "0 0 .22 0 .96 1 1 1", "0 0 .53 1 1 1"),
    "heat": ("0 0 .34 1 1 1", "0 0 1 1", "0 0 .65 0 .98 1 1 1"),
    "rainbow": ("0 1 .2 0 .6 0 .8 1 1 1", "0 0 .2 0 .4 1 .8 1 1 0", "0 1 .4 1 .6 0 1 0"),
}
_STEPS = np.linspace(0, 1, 256)
_MOST_COLOURS = 300
# Distances between colours, whose channels run to 255.
_CLOSE, _OFF_MAP = 5.0, 40.0
_MOST_MISFIT, _MOST_MISFIT_ON_FLAT_SKY = 14.0, 24.0


class Levels(NamedTuple):
    """Each pixel's position in a colour map, from 0 to 1, or NaN where it is drawn over."""

    values: Pixels
    colour_map: str


@functools.cache
def known_maps() -> dict[str, Pixels]:
    """Return the 256 colours of each known map. A reversed map has the same colours."""
    from matplotlib import colormaps

    maps = {"grey": np.outer(_STEPS, np.ones(3))}
    maps |= {name: colormaps[name](_STEPS)[:, :3] for name in _MATPLOTLIB_MAPS.split()}
    for name, channels in _DS9_MAPS.items():
        knots = (np.array(channel.split(), float).reshape(-1, 2).T for channel in channels)
        maps[f"DS9 {name}"] = np.column_stack([np.interp(_STEPS, x, y) for x, y in knots])
    return {name: (255 * colours).astype(np.float32) for name, colours in maps.items()}


def undo_colour_map(colours: Pixels) -> Levels:
    """Match colours, indexed [pixel, channel], to a known map or else to their own path.

    Raises
    ------
    RejectedSourceError
        If the colours lie along no one path.
    """
    packed = (colours @ np.array([65536, 256, 1], np.float32)).astype(np.int32)
    _, first, where, counts = np.unique(
        packed, return_index=True, return_inverse=True, return_counts=True
    )
    palette = colours[first]
    sample, weights = _typical_colours(palette, counts)

    def misfit(path: Pixels) -> float:
        apart = distance.cdist(sample, path).min(axis=1)
        return float(np.average(np.minimum(apart, _OFF_MAP), weights=weights))

    misfits = {name: misfit(path) for name, path in known_maps().items()}
    name = min(misfits, key=misfits.__getitem__)
    path, least = known_maps()[name], misfits[name]
    areas = np.sort(counts)[-2::-1]  # all but the background's
    is_chart = areas.sum() > 0.08 * counts.sum() and areas[:8].sum() > 0.9 * areas.sum()
    if is_chart and least > _CLOSE:
        raise RejectedSourceError("it has a few flat colours, as a chart has")
    # A path through the colours themselves always fits well, so it must do far better to win.
    if least > _CLOSE and (own_misfit := misfit(own := _own_path(sample))) < least / 2.5:
        name, path, least = "an unknown colour map", own, 2 * own_misfit
    # JPEG smears the colours of a small source far more than those of a field of noise.
    is_flat = counts.max() > counts.sum() / 2
    if least > (_MOST_MISFIT_ON_FLAT_SKY if is_flat else _MOST_MISFIT):
        raise RejectedSourceError("its colours follow no colour map, as in a photograph or a chart")
    apart, step = KDTree(path).query(palette)
    values = np.where(apart < _OFF_MAP, _STEPS[step], np.nan).astype(np.float32)
    return Levels(values[where], name)


def _typical_colours(palette: Pixels, counts: NDArray[np.intp]) -> tuple[Pixels, Pixels]:
    """Merge like colours. Weights grow slowly with area, so that the sky does not decide alone."""
    _, cell = np.unique((palette // 8) @ np.array([1024, 32, 1]), return_inverse=True)
    areas = np.bincount(cell, counts)
    means = np.column_stack([np.bincount(cell, counts * part) / areas for part in palette.T])
    kept = np.argsort(-areas, kind="stable")[:: -(-len(areas) // _MOST_COLOURS)]
    return means[kept].astype(np.float32), np.sqrt(areas[kept]).astype(np.float32)


def _own_path(sample: Pixels) -> Pixels:
    """Return 256 even steps along the longest path in the colours' minimum spanning tree."""
    tree = csgraph.minimum_spanning_tree(distance.cdist(sample, sample))
    lengths, previous = csgraph.shortest_path(tree, directed=False, return_predecessors=True)
    start, end = np.unravel_index(lengths.argmax(), lengths.shape)
    chain = [end]
    while chain[-1] != start:
        chain.append(previous[start, chain[-1]])
    along = lengths[end, chain]
    steps = [np.interp(_STEPS * along[-1], along, channel) for channel in sample[chain].T]
    return np.column_stack(steps).astype(np.float32)
