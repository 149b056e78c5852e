"""Choose an atlas's landmarks, group them by k-means, and lay them out by t-SNE."""

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from cosfiredb.discovery.atlas.layout import LANDMARK_SCHEMA, Layout, coordinates_of
from cosfiredb.discovery.flags import stored_measure
from cosfiredb.discovery.space import Floats
from cosfiredb.encoders.cosfire.preprocessing.preparation import POINT_BEAMS
from cosfiredb.ranges import Indices, Mask
from cosfiredb.storage import ReadSnapshot, RowSet
from cosfiredb.storage.scan import euclidean

DRAWN, LANDMARKS = 32_768, 2000
POINT_SHARE = 0.1
"""The most of the landmarks that point sources may be, where there are enough others."""

_FEWEST_A_GROUP = 5
_PERPLEXITY, _STEPS = 30, 500
_CROWD_PILOT, _CROWD_NEIGHBOURS = 1024, 8


def fit_layout(view: ReadSnapshot, addresses: Indices, groups: int, seed: int) -> Layout:
    """Fit at most ``groups`` groups to some galaxies. The order of ``addresses`` does not count."""
    from threadpoolctl import threadpool_limits

    drawn = view.split(_drawn(view, addresses, seed))
    chosen = view.split(drawn.addresses[_balanced(_is_point(drawn), groups)])
    coordinates = coordinates_of(chosen)
    numbers, xy = np.ones(len(chosen), np.int16), np.full((len(chosen), 2), 0.5, np.float32)
    shapes, which, copies = np.unique(coordinates, axis=0, return_inverse=True, return_counts=True)
    if len(shapes) > 1:
        from sklearn.cluster import KMeans

        # On several threads the sums come in another order, and a seed gives another atlas.
        with threadpool_limits(1, "openmp"):
            means = KMeans(min(groups, len(shapes)), n_init=10, tol=0, random_state=seed)
            labels = means.fit_predict(shapes, sample_weight=copies)[which]
            xy = _laid_out(shapes, seed)[which]
        numbers = _numbered(labels, coordinates)
    keys = chosen.read_named(["survey", "id"])
    columns = keys | {"group": numbers, "x": xy[:, 0], "y": xy[:, 1]}
    return Layout(pa.table(columns).cast(LANDMARK_SCHEMA), coordinates)


def _drawn(view: ReadSnapshot, addresses: Indices, seed: int) -> Indices:
    """Return a shuffled sample, in which the surveys take turns so that none hides another."""
    row_set = view.split(addresses)
    factor = np.random.default_rng(seed).integers(1 << 63, dtype=np.uint64) | np.uint64(1)
    lots = row_set.hashes() * factor
    if len(view.manifest.surveys) < 2:
        return addresses[_least(lots, DRAWN)]
    surveys = row_set.read(view.columns["survey"]).dictionary_encode().indices.to_numpy()
    by_survey = np.split(surveys.argsort(kind="stable"), np.bincount(surveys).cumsum()[:-1])
    picks = [rows[_least(lots[rows], DRAWN)] for rows in by_survey]
    rows, turns = np.concatenate(picks), np.concatenate([np.arange(len(own)) for own in picks])
    return addresses.take(rows[np.lexsort((lots[rows], turns))[:DRAWN]])


def _least(lots: NDArray[np.uint64], count: int) -> Indices:
    rows = lots.argpartition(count)[:count] if len(lots) > count else np.arange(len(lots))
    return rows[lots[rows].argsort()]


def _is_point(row_set: RowSet) -> Mask:
    """Say which sources are unresolved.

    Where the encoder measures no extent, these are the sources that crowd together: their
    neighbours are under a third as far away as those of the loneliest twentieth.
    """
    extents = stored_measure(row_set, "extent_beams")
    if np.isfinite(extents).any() or len(row_set) <= _CROWD_NEIGHBOURS:
        return extents < POINT_BEAMS
    points: NDArray[np.int8] = coordinates_of(row_set).astype(np.int8)
    apart = euclidean.knn(points, points[:_CROWD_PILOT], _CROWD_NEIGHBOURS)[0].mean(axis=1)
    return np.asarray(apart < np.percentile(apart, 95) / 3)


def _balanced(is_point: Mask, groups: int) -> Indices:
    """Return the first rows, with few point sources unless there is little else to show."""
    points, others = np.flatnonzero(is_point), np.flatnonzero(~is_point)
    if not len(others):
        return points[:LANDMARKS]
    others = others[: LANDMARKS - min(len(points), round(POINT_SHARE * LANDMARKS))]
    share = round(len(others) * POINT_SHARE / (1 - POINT_SHARE))
    room = max(share, _FEWEST_A_GROUP, _FEWEST_A_GROUP * groups - len(others))
    return np.concatenate([others, points[:room]])


def _laid_out(shapes: Floats, seed: int) -> Floats:
    """Return places between 0 and 1, on one scale for both axes."""
    from sklearn.manifold import TSNE

    if len(shapes) < 4 or shapes.shape[1] < 2:
        xy = np.column_stack([np.arange(len(shapes)), np.zeros(len(shapes))])
    else:
        perplexity = min(_PERPLEXITY, (len(shapes) - 1) / 3)
        tsne = TSNE(perplexity=perplexity, max_iter=_STEPS, angle=0.7, random_state=seed)
        xy = tsne.fit_transform(shapes)
    xy = xy - (xy.min(axis=0) + xy.max(axis=0)) / 2
    return np.asarray((0.5 + 0.48 * xy / np.abs(xy).max()).round(5), np.float32)


def _numbered(labels: Indices, coordinates: Floats) -> NDArray[np.int16]:
    """Number the groups from 1, so that those with near numbers are alike."""
    from scipy.cluster.hierarchy import leaves_list, linkage

    names, labels = np.unique(labels, return_inverse=True)
    if len(names) < 2:
        return np.ones(len(labels), np.int16)
    centres = [coordinates[labels == label].mean(axis=0) for label in range(len(names))]
    order = leaves_list(linkage(centres, "average", optimal_ordering=True))
    return np.asarray(order.argsort()[labels] + 1, np.int16)
