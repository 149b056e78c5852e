"""Exact neighbours by shape among all of a database's sources, for a few of them."""

from typing import TYPE_CHECKING

import numpy as np

from cosfiredb.discovery.flags import stored_flags
from cosfiredb.discovery.reference import lowered
from cosfiredb.discovery.repeats import DISTINCT_ARCSEC, first_of_each_object
from cosfiredb.discovery.scores import Scores
from cosfiredb.discovery.space import Floats, Space
from cosfiredb.query.selection import Selection
from cosfiredb.query.tables import chosen_columns, hit_columns, to_astropy
from cosfiredb.ranges import Indices, slices
from cosfiredb.storage import ReadSnapshot

if TYPE_CHECKING:
    from cosfiredb.results.table import Results

ORDINARY_PERCENTILE = 98

_SCANNED_ROWS = 1 << 14
_KEPT_PAIRS = 1 << 22
_SPARE_FOR_REPEATS = 40


def nearest_addresses(
    view: ReadSnapshot, queries: Indices, among: Indices, k: int
) -> tuple[Floats, Indices]:
    """Return the distances and addresses of each query's nearest ``k``, the nearest first."""
    space = Space(view.layout)
    points = space.points_of(view.split(queries))
    apart, addresses = (
        np.empty((len(queries), 0), np.float32),
        np.empty((len(queries), 0), np.int64),
    )
    for part in slices(len(among), max(_SCANNED_ROWS, 8 * k)):
        more, rows = space.nearest(points, space.points_of(view.split(among[part])), k)
        apart, addresses = np.hstack([apart, more]), np.hstack([addresses, among[part][rows]])
        best = apart.argsort(axis=1, kind="stable")[:, :k]
        apart, addresses = (
            np.take_along_axis(apart, best, 1),
            np.take_along_axis(addresses, best, 1),
        )
    return apart, addresses


def distance_to_nearest(
    scores: Scores, addresses: Indices, k: int, *, keep_flagged: bool
) -> Floats:
    """Return each source's mean distance to the ``k`` nearest others in the whole database."""
    view = scores.view
    everything = scores.selected(Selection(view, {}))[0]
    k = max(min(k, len(everything) - 1), 0)

    def measure(queries: Indices) -> Floats:
        found = np.zeros(len(queries), np.float32)
        for part in slices(len(queries) if k else 0, max(_KEPT_PAIRS // (k + 1), 1)):
            found[part] = nearest_addresses(view, queries[part], everything, k + 1)[0][:, 1:].mean(
                1
            )
        return found

    found, flags = measure(addresses), stored_flags(view.split(addresses))
    if keep_flagged or not flags.any():
        return found
    # The source of the median score stands in for the median, which would need every distance.
    middle = scores.at(everything).argpartition(len(everything) // 2)[len(everything) // 2]
    return lowered(found, flags, float(measure(everything[[middle]])[0]))


def _distinct_first(view: ReadSnapshot, query: int, nearest: Indices) -> Indices:
    """Move repeats, of the query or of a nearer source, to the end, and the query after them."""
    lateness = 1 + (nearest == query)
    lateness[first_of_each_object(view.split(np.append(query, nearest)), DISTINCT_ARCSEC, 1)] = 0
    return np.asarray(nearest[lateness.argsort(kind="stable")])


def ordinary_neighbours(scores: Scores, queries: Indices, k: int) -> "Results":
    """Return, as a search would, the nearest other objects that are neither unusual nor flagged."""
    view = scores.view
    addresses, values = scores.selected(Selection(view, {}))
    if len(addresses):
        addresses = addresses[values <= np.percentile(values, ORDINARY_PERCENTILE)]
    addresses = addresses[stored_flags(view.split(addresses)) == 0]
    found = nearest_addresses(view, queries, addresses, k + _SPARE_FOR_REPEATS)[1]
    for query, nearest in zip(queries.tolist(), found, strict=True):
        nearest[:] = _distinct_first(view, query, nearest)
    found = found[:, :-1][:, :k]
    asked, row_set, each = view.split(queries), view.split(found.ravel()), found.shape[1]
    differing = np.bitwise_count(asked.codes().repeat(each, axis=0) ^ row_set.codes())
    query = asked.texts(view.columns["id"]).astype(str).repeat(each)
    ranks = np.tile(np.arange(1, each + 1), len(queries))
    before = hit_columns(query, ranks, differing.sum(axis=1, dtype=np.int64))
    return to_astropy(row_set, chosen_columns(view, None), before=before)
