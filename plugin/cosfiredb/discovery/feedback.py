"""Ranking by what a project's labels say is interesting."""

from typing import TYPE_CHECKING

import numpy as np

from cosfiredb.discovery.flags import stored_flags, stored_measure
from cosfiredb.discovery.labels import HIGHEST, LOWEST, Label, galaxy_scores, given_column
from cosfiredb.discovery.learner import Features, Learner
from cosfiredb.discovery.ranking import Page, best_rows, page_rows, ranked_table
from cosfiredb.discovery.repeats import one_row_each
from cosfiredb.discovery.sample import sampled_addresses
from cosfiredb.discovery.scores import Scores
from cosfiredb.discovery.space import Floats
from cosfiredb.query.galaxies import members
from cosfiredb.query.planning import Plan
from cosfiredb.query.scoring import Example, Scorer
from cosfiredb.query.selection import Selection
from cosfiredb.ranges import Indices, slices

if TYPE_CHECKING:
    from cosfiredb.results.table import Results

MOST_LEARNT = 2000
POOL_ROWS = 40_000

_OPTIMISM = 0.3
_SHORTLIST = 2000
_FOLLOWED, _NEAR_EACH = 40, 500
_SCALE_SAMPLE = 2048
_MEASURES = ("extent_beams", "snr")


class _FeatureScaler:
    """Turns sources into features, on scales that no filter or label changes."""

    def __init__(self, scores: Scores) -> None:
        self._scores = scores
        coordinates, measures = self._raw(sampled_addresses(scores.view, _SCALE_SAMPLE))
        self._spread = np.sqrt(2 * coordinates.var(axis=0).sum()) or 1.0
        known = np.ma.masked_invalid(measures)
        self._means = known.mean(axis=0).filled(0)
        deviations = known.std(axis=0).filled(0)
        self._deviations = np.where(deviations > 1e-6, deviations, np.inf)

    def _raw(self, addresses: Indices) -> Features:
        row_set = self._scores.view.split(addresses)
        coordinates = self._scores.reference.space.coordinates(row_set.codes(), row_set.vectors())
        logs = [np.log(stored_measure(row_set, name).clip(1, 1e3)) for name in _MEASURES]
        measures = np.column_stack([self._scores.at(addresses), *logs])
        return Features(coordinates.astype(float), measures.astype(float))

    def __call__(self, addresses: Indices) -> Features:
        coordinates, measures = self._raw(addresses)
        standard = np.nan_to_num((measures - self._means) / self._deviations)
        return Features(coordinates / self._spread, standard)


def _training_rows(scores: Scores, addresses: Indices, given: Indices) -> Indices:
    """Choose the labels to learn from: up to half are the best, the rest a sample of the others."""
    shuffled = scores.view.split(addresses).hashes().argsort()
    best = shuffled[np.argsort(-given[shuffled], kind="stable")][: MOST_LEARNT // 2]
    return np.concatenate([best, shuffled[~np.isin(shuffled, best)]])[:MOST_LEARNT]


def look_alikes(selection: Selection, examples: Indices, *, components: bool = False) -> Indices:
    """Return the galaxies, or the rows, that pass and have the codes nearest to each example's."""
    view, found = selection.view, [np.empty(0, np.int64)]
    plan = Plan(selection, nprobe=None, queries=len(examples))
    for code in view.split(examples).codes():
        scorer = Scorer([Example("", code)], [], view.layout, None)
        found.append(plan.candidates(scorer, _NEAR_EACH)[0].addresses)
    addresses = np.unique(members(view.split(np.concatenate(found)))[1])
    if (passes := selection.accepted(view.grouped(addresses))) is not None:
        addresses = addresses[passes]
    return addresses if components else addresses[one_row_each(view, addresses)]


def _pool(
    scores: Scores, selection: Selection, best: Indices, size: int, components: bool
) -> Indices:
    """Return the sources worth predicting for. In a large selection they are the most unusual,
    an even sample, and the neighbours of the best labelled ones."""
    view = scores.view
    addresses, values = scores.selected(selection, components=components)
    if len(addresses) <= size:
        return addresses
    found = [
        addresses[best_rows(view, addresses, values, size // 2)],
        addresses[:: 4 * len(addresses) // size],
    ]
    return np.unique(np.concatenate([*found, look_alikes(selection, best, components=components)]))


def rank_by_interest(
    scores: Scores,
    selection: Selection,
    labels: list[Label],
    page: Page,
    *,
    project: str,
    unseen: bool,
    keep_flagged: bool,
) -> "Results":
    """Rank by expected interest or, with ``unseen``, choose what to label next.

    The next to label are ranked by their expected score plus a share of its uncertainty.
    """
    view = scores.view
    labelled, given = galaxy_scores(view, labels)
    seen = members(view.split(labelled))[1]
    learnt = _training_rows(scores, labelled, given)
    end = page.end(view.count)
    size = max(POOL_ROWS, 4 * (end + len(labelled)))
    addresses = _pool(scores, selection, labelled[learnt[:_FOLLOWED]], size, page.components)
    if unseen:
        addresses = addresses[~np.isin(addresses, seen)]

    if len(labelled):
        describe = _FeatureScaler(scores)
        learner = Learner(describe(labelled[learnt]), given[learnt].astype(float))

        def predict(some: Indices, optimism: float = 0.0) -> Floats:
            found = np.empty(len(some), np.float32)
            for rows in slices(len(some), 8192):
                found[rows] = learner.predict(describe(some[rows]), optimism=optimism)
            is_flagged = (stored_flags(view.split(some)) > 0) & (not keep_flagged)
            return np.where(is_flagged, np.minimum(found, (found + LOWEST) / 2), found)

        order = expected = predict(addresses)
        if unseen:
            best = best_rows(view, addresses, expected, max(_SHORTLIST, 8 * end))
            addresses, expected, order = (
                addresses[best],
                expected[best],
                predict(addresses[best], _OPTIMISM),
            )
    else:
        order, expected = scores.at(addresses), np.full(len(addresses), np.nan, np.float32)

    rows, repeats = page_rows(view, addresses, order, page, seen if unseen else None)
    columns = {
        "score": np.ma.masked_invalid(expected[rows].clip(LOWEST, HIGHEST)),
        "given": given_column(view.split(addresses[rows]), labelled, given),
    }
    meta = {
        "ranking": "suggestions" if unseen else "interest",
        "project": project,
        "labels": len(learnt),
        "repeats": repeats,
    }
    return ranked_table(scores, addresses[rows], page, columns, meta)
