"""A stratified random draw from a ranking, and what its judgements say about a list.

Galaxies are named by their place in the ranking, from 0. Those that a person has labelled members
come first, the labelled non-members last, and the strata cover the rest. The list is the first
``size``. Probabilities only spread the draws: the intervals hold however wrong those are.
"""

from itertools import pairwise
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from cosfiredb.discovery.samples.classifier import Reals
from cosfiredb.ranges import Indices, Mask

_DRAWS_A_STRATUM = 12
_SIMULATIONS = 4000
_TAIL = 0.025


class Estimate(NamedTuple):
    """A share, with the ends of its 95% interval."""

    value: float
    low: float
    high: float


def _edges(probabilities: Reals, start: int, stop: int, draws: int) -> Indices:
    """Cut a range into strata that deserve equal draws: half by size, half by Neyman's rule."""
    own = probabilities[start:stop]
    if not len(own):
        return np.array([start])
    spread = np.sqrt(own * (1 - own))
    deserved = (spread / spread.sum() + 1 / len(own)).cumsum() / 2
    shares = np.linspace(0, 1, max(draws // _DRAWS_A_STRATUM, 1) + 1)[1:-1]
    return np.concatenate([[start], start + deserved.searchsorted(shares), [stop]])


def draw(
    probabilities: Reals, size: int, count: int, priorities: NDArray[Any]
) -> tuple[Indices, Indices]:
    """Return the edges of the strata, and ``count`` places in random order.

    About half are in the list. Each stratum gives the galaxies with the least ``priorities``,
    which are random numbers.
    """
    start, stop = int((probabilities == 1).sum()), int((probabilities > 0).sum())
    middle = min(max(size, start), stop)
    sides = ((start, middle), (middle, stop))
    edges = np.unique(np.concatenate([_edges(probabilities, *side, count // 2) for side in sides]))
    sizes = np.diff(edges)
    counts = np.zeros_like(sizes)
    for _ in range(min(count, stop - start)):
        counts[np.where(counts < sizes, counts, count).argmin()] += 1
    drawn = [np.empty(0, np.int64)]
    for (first, end), own in zip(pairwise(edges), counts, strict=True):
        drawn.append(first + priorities[first:end].argpartition(own - 1)[:own])
    places = np.concatenate(drawn)
    # The least priorities come from the largest strata, so their order would give those away.
    return edges, np.random.default_rng(0).permutation(np.sort(places))


def inclusion_chances(edges: Indices, places: Indices) -> Reals:
    strata = edges.searchsorted(places, "right") - 1
    return np.asarray(np.bincount(strata)[strata] / np.diff(edges)[strata])


def _members(sizes: Indices, draws: Indices, found: Indices, seed: int) -> tuple[float, Any, Any]:
    """Estimate the members of some strata, and simulate a lower and an upper bound on them.

    As in Fay and Feuer (1997), a bound allows for one more contrary draw, in the stratum where a
    draw stands for most. With one stratum this is the interval of Clopper and Pearson.
    """
    rng, unseen = np.random.default_rng(seed), sizes - draws
    stands_for = np.where(draws > 0, unseen / draws.clip(1), 0)
    is_doubted = (draws == 0) | (np.arange(len(sizes)) == stands_for.argmax() if len(sizes) else 0)
    is_doubted = is_doubted.astype(np.int64)

    def simulate(members: Indices, others: Indices) -> Any:
        yes, no = (rng.gamma(n, size=(_SIMULATIONS, len(sizes))) for n in (members, others))
        return (found + rng.binomial(unseen, yes / (yes + no))).sum(axis=1)

    overall = found.sum() / max(draws.sum(), 1)
    total = float(sizes @ np.where(draws > 0, found / draws.clip(1), overall))
    missed = draws - found
    return total, simulate(found, missed + is_doubted), simulate(found + is_doubted, missed)


def estimate(
    edges: Indices, places: Indices, is_member: Mask, size: int
) -> tuple[Estimate, Estimate]:
    """Return the purity and completeness of a list, which need not be the one drawn for."""
    edges = np.union1d(edges, np.clip(size, edges[0], edges[-1]))
    sizes, strata = np.diff(edges), edges.searchsorted(places, "right") - 1
    draws, found = (np.bincount(own, minlength=len(sizes)) for own in (strata, strata[is_member]))
    is_listed, known = edges[1:] <= size, min(int(edges[0]), size)
    (inside, least, most), (outside, least_out, most_out) = (
        [labelled + part for part in _members(sizes[own], draws[own], found[own], seed)]
        for seed, (own, labelled) in enumerate(((is_listed, known), (~is_listed, edges[0] - known)))
    )

    def completeness(listed: Any, missed: Any) -> Any:
        return listed / np.maximum(listed + missed, 1)

    def interval(value: Any, lower: Any, upper: Any) -> Estimate:
        low, high = np.quantile(lower, _TAIL), np.quantile(upper, 1 - _TAIL)
        return Estimate(float(value), float(min(low, value)), float(max(high, value)))

    pairs = ((inside, outside), (least, most_out), (most, least_out))
    purity = interval(inside / size, least / size, most / size)
    return purity, interval(*(completeness(*pair) for pair in pairs))
