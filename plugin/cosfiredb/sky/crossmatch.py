"""The one rule for "the same source".

Two entries of one survey are the same source if they lie within half a beam of each other. If they
also share a name they may lie a beam apart, or half the source's size up to three beams, since the
centroid of a resolved source wanders from one fit to the next. Each entry has at most one partner,
the nearest, so two sources that one catalogue tells apart are never merged.
"""

import re
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from cosfiredb.ranges import Indices, Mask
from cosfiredb.sky.geometry import Degrees, separation_deg, unit_vectors

USUAL_BEAM_ARCSEC = 6.0  # for two entries of which neither has a known beam
FARTHEST_BEAMS = 3.0

_ANY_NAME_BEAMS = 0.5
_NAME_IS_WORTH_BEAMS = 0.25  # how much nearer a stranger must be, to beat a namesake
_QUALIFIER = re.compile(r"@(J\d{4}[+-]\d\d|[0-9a-f]{8}|[0-9a-f]{13}|[\d.]+[+-][\d.]+)(~\d+)?$")


class Sightings(NamedTuple):
    """Entries on the sky, such as rows, records or labels. Each field has one value an entry.

    Attributes
    ----------
    ids
        Their names, as ``str``.
    ra_deg, dec_deg, beam_arcsec, size_arcsec
        NaN where unknown.
    """

    ids: NDArray[np.object_]
    ra_deg: Degrees
    dec_deg: Degrees
    beam_arcsec: NDArray[np.float64]
    size_arcsec: NDArray[np.float64]

    @classmethod
    def of(
        cls, ids: Sequence[str], ra_deg: Sequence[float | None], dec_deg: Sequence[float | None]
    ) -> "Sightings":
        """Return entries that have no beam and no size."""
        unknown = np.full(len(ids), np.nan)
        ra, dec = np.array(ra_deg, float), np.array(dec_deg, float)
        return cls(np.array(ids, object), ra, dec, unknown, unknown)

    def take(self, which: Indices | Mask) -> "Sightings":
        return type(self)._make(values[which] for values in self)

    def reach_deg(self) -> float:
        """Return how far from its entry the farthest possible partner lies."""
        beams = np.nan_to_num(self.beam_arcsec, nan=USUAL_BEAM_ARCSEC)
        return FARTHEST_BEAMS * float(beams.max(initial=0)) / 3600


class Pairs(NamedTuple):
    """Entries of two lists that may be the same source. The lower the cost, the likelier."""

    first: Indices
    second: Indices
    cost: NDArray[np.float64]
    is_namesake: Mask

    def take(self, which: Indices | Mask) -> "Pairs":
        return type(self)._make(values[which] for values in self)


def given_name(stored_id: str) -> str:
    """Return an id without its qualifier: ``7`` for ``7@J1019+29``."""
    return _QUALIFIER.sub("", stored_id) if "@" in stored_id else stored_id


def chord(angle_deg: float) -> float:
    """Return the distance between two unit vectors that lie this far apart."""
    return float(2 * np.sin(np.radians(min(angle_deg, 180)) / 2)) + 1e-15


def possible_pairs(first: Sightings, second: Sightings) -> Pairs:
    """Return every pair of entries that lie near enough to be the same source."""
    own, other = (np.flatnonzero(np.isfinite(side.ra_deg)) for side in (first, second))
    if len(own) and len(other):
        from scipy.spatial import KDTree

        trees = [
            KDTree(unit_vectors(side.ra_deg[which], side.dec_deg[which]))
            for side, which in ((first, own), (second, other))
        ]
        reach = chord(max(first.reach_deg(), second.reach_deg()))
        near = trees[0].sparse_distance_matrix(trees[1], reach, output_type="ndarray")
        own, other = own[near["i"]], other[near["j"]]
    else:
        own = other = np.empty(0, np.int64)
    a, b = first.take(own), second.take(other)
    beam = np.nan_to_num(np.fmin(a.beam_arcsec, b.beam_arcsec), nan=USUAL_BEAM_ARCSEC)
    beams_apart = 3600 * separation_deg(a.ra_deg, a.dec_deg, b.ra_deg, b.dec_deg) / beam
    names = zip(a.ids.tolist(), b.ids.tolist(), strict=True)
    is_namesake = np.array([given_name(x) == given_name(y) for x, y in names], bool)
    radius = np.nan_to_num(np.fmin(a.size_arcsec, b.size_arcsec)) / 2 / beam
    allowed = np.where(is_namesake, radius.clip(1, FARTHEST_BEAMS), _ANY_NAME_BEAMS)
    cost = beams_apart - _NAME_IS_WORTH_BEAMS * is_namesake - 1e-6 * (a.ids == b.ids)
    return Pairs(own, other, cost, is_namesake).take(beams_apart <= allowed)


def one_to_one(pairs: Pairs) -> Pairs:
    """Keep the likeliest pairs, so that no entry is in two."""
    keep = np.ones(len(pairs.cost), bool)
    for side in (pairs.first, pairs.second):
        keep &= np.bincount(side)[side] == 1
    contested = np.flatnonzero(~keep)
    firsts, seconds = set[int](), set[int]()
    for at in contested[np.argsort(pairs.cost[contested], kind="stable")].tolist():
        if pairs.first[at] not in firsts and pairs.second[at] not in seconds:
            firsts.add(pairs.first[at])
            seconds.add(pairs.second[at])
            keep[at] = True
    return pairs.take(keep)
