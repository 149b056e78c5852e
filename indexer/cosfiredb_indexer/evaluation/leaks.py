"""Sources that stand in more than one split, and so make a score look better than it is."""

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import combinations

import numpy as np
from numpy.typing import NDArray
from scipy.spatial import KDTree

from cosfiredb.sky.geometry import unit_vectors
from cosfiredb_indexer.datasets.labels import SPLITS, LabelledSource

LEAK_RADIUS_ARCSEC = 15.0


@dataclass(frozen=True)
class Leak:
    """A source, and its twin in an earlier split. ``separation_arcsec`` is None if unknown."""

    source: LabelledSource
    twin: LabelledSource
    same_pixels: bool
    separation_arcsec: float | None


def find_leaks(
    sources: Sequence[LabelledSource],
    digests: Sequence[bytes] | None = None,
    *,
    radius_arcsec: float = LEAK_RADIUS_ARCSEC,
) -> list[Leak]:
    """Match splits by sky position, and by the digests of their pixels if there are any.

    A source appears once for each earlier split (train, then validation) that holds its twin.
    """
    positions = np.array([(source.ra, source.dec) for source in sources], np.float64)
    points = unit_vectors(*positions.reshape(-1, 2).T)
    has_position = np.isfinite(points).all(axis=1)
    splits = np.array([source.split for source in sources])
    leaks = []
    for earlier, later in combinations(SPLITS, 2):
        known, asked = (
            np.flatnonzero((splits == name) & has_position) for name in (earlier, later)
        )
        chords, nearest = KDTree(points[known]).query(points[asked])
        close = _arcsec(chords) <= radius_arcsec if len(known) else np.zeros(len(asked), bool)
        twins = dict(zip(asked[close].tolist(), known[nearest[close]].tolist(), strict=True))
        if digests is not None:
            copies = {digests[row]: row for row in np.flatnonzero(splits == earlier).tolist()}
            for row in np.flatnonzero(splits == later).tolist():
                if digests[row] in copies:
                    twins[row] = copies[digests[row]]
        for row, twin in sorted(twins.items()):
            same = digests is not None and digests[row] == digests[twin]
            apart = float(_arcsec(np.linalg.norm(points[row] - points[twin])))
            leaks.append(
                Leak(sources[row], sources[twin], same, None if np.isnan(apart) else apart)
            )
    return leaks


def _arcsec(chords: NDArray[np.float64] | np.floating) -> NDArray[np.float64]:
    return np.asarray(3600 * np.degrees(2 * np.arcsin(np.minimum(chords / 2, 1))))
