"""Exact neighbours by shape among all of a database's sources, for a few of them."""

from typing import TYPE_CHECKING

import numpy as np

from cosfiredb.discovery.flags import stored_flags
from cosfiredb.discovery.reference import lowered
from cosfiredb.discovery.scores import Scores
from cosfiredb.discovery.space import Floats, Space
from cosfiredb.query.galaxies import galaxy_keys, members
from cosfiredb.query.selection import Selection
from cosfiredb.query.tables import chosen_columns, hit_columns, to_astropy
from cosfiredb.ranges import Indices, slices
from cosfiredb.storage import ReadSnapshot

if TYPE_CHECKING:
    from cosfiredb.results.table import Results

ORDINARY_PERCENTILE = 98

_SCANNED_ROWS = 1 << 14
_KEPT_PAIRS = 1 << 22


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
    """Return each source's mean distance to the ``k`` nearest other galaxies of the database."""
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


def ordinary_neighbours(scores: Scores, queries: Indices, k: int, components: bool) -> "Results":
    """Return, as a search would, the nearest other galaxies that are not unusual or flagged."""
    view, asked = scores.view, scores.view.split(queries)
    addresses, values = scores.selected(Selection(view, {}))
    if len(addresses):
        addresses = addresses[values <= np.percentile(values, ORDINARY_PERCENTILE)]
    addresses = addresses[stored_flags(view.split(addresses)) == 0]
    nearest = nearest_addresses(view, queries, addresses, k + 1)[1]
    k = k if components else min(k, nearest.shape[1] - 1)  # so that each query has as many
    owners, found = np.arange(len(queries)).repeat(nearest.shape[1]), nearest.ravel()
    is_other = galaxy_keys(view.split(found)) != galaxy_keys(asked)[owners]
    owners, found = owners[is_other], found[is_other]
    if components:
        which, found = members(view.split(found))
        owners = owners[which]
    ranks = np.arange(1, len(owners) + 1) - owners.searchsorted(owners)
    owners, row_set = owners[ranks <= k], view.split(found[ranks <= k])
    differing = np.bitwise_count(asked.codes()[owners] ^ row_set.codes())
    query = asked.texts(view.columns["id"]).astype(str)[owners]
    before = hit_columns(query, ranks[ranks <= k], differing.sum(axis=1, dtype=np.int64))
    return to_astropy(row_set, chosen_columns(view, None), before=before)
