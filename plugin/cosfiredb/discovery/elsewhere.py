"""Anomaly scores that other processes work out, so that a writer has only to store them."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from cosfiredb.discovery.reference import read_reference
from cosfiredb.discovery.space import Floats, Points, Space


@dataclass(frozen=True)
class AnomalyScorer:
    """A reference, in a form that can be sent to another process. It takes no account of flags."""

    content: bytes
    space: Space

    def __call__(self, points: Points) -> Floats:
        return read_reference(self.content, self.space).scores(points, None)


Spread = Callable[[AnomalyScorer, Points], Floats]
"""Applies a scorer to some points, wherever it sees fit."""


def score_here(scorer: AnomalyScorer, points: Points) -> Floats:
    return scorer(points)


@dataclass(frozen=True)
class KnownScores:
    """What one scorer has made of some points, in parts."""

    scorer: AnomalyScorer
    parts: Sequence[tuple[Points, Floats]]

    def __call__(self, scorer: AnomalyScorer, points: Points) -> Floats:
        """A `Spread` that works out only the scores that are not known."""
        if scorer != self.scorer or not self.parts:
            return scorer(points)
        known_points, known_scores = map(np.concatenate, zip(*self.parts, strict=True))
        rows = pc.index_in(_as_bytes(points), _as_bytes(known_points)).fill_null(-1).to_numpy()
        scores: Floats = known_scores[rows]
        if (is_new := rows < 0).any():
            scores[is_new] = scorer(points[is_new])
        return scores


def _as_bytes(points: Points) -> pa.Array:
    buffers = [None, pa.py_buffer(np.ascontiguousarray(points))]
    return pa.Array.from_buffers(pa.binary(points.shape[1]), len(points), buffers)
