"""A Gaussian process from a source's vector and measures to the score that a person would give it.

As in Protégé (Lochner and Rudnick 2024), its uncertainty helps choose what to show next.
"""

from itertools import product
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray
from scipy.linalg import cho_solve, cholesky, solve_triangular

from cosfiredb.ranges import slices

Reals = NDArray[np.float64]

_MEASURE_WEIGHT = 1.1
_TREND = 0.03
_PRIOR_LEVEL, _PRIOR_SLOPE = 2.0, 0.7
_LENGTHS, _NOISES = (0.5, 1.0, 2.0, 4.0), (0.3, 1.0)
_FEWEST_TO_TUNE, _MOST_TO_TUNE = 20, 400
_PAIRS_AT_ONCE = 1 << 20


class Features(NamedTuple):
    """Some sources, a row each.

    Attributes
    ----------
    coordinates
        Scaled so that two sources lie about 1 apart.
    measures
        Standardised. The first is the anomaly score.
    """

    coordinates: Reals
    measures: Reals

    def rows(self, which: slice | NDArray[np.int64]) -> "Features":
        return Features(self.coordinates[which], self.measures[which])


def _prior(features: Features) -> Reals:
    """Before any label, the more unusual a source, the more interesting."""
    return _PRIOR_LEVEL + _PRIOR_SLOPE * np.arcsinh(features.measures[:, 0])


def _covariance(first: Features, second: Features, length: float) -> Reals:
    """Alike sources get alike scores, on top of a common level and a trend in each measure."""
    a, b = (np.hstack([one.coordinates, _MEASURE_WEIGHT * one.measures]) for one in (first, second))
    squares = (a**2).sum(1)[:, None] + (b**2).sum(1) - 2 * a @ b.T
    apart = np.sqrt(3 * np.maximum(squares, 0)) / length
    alike = (1 + apart) * np.exp(-apart)  # Matérn 3/2
    return np.asarray(alike + 1 + _TREND * first.measures @ second.measures.T)


def _factor(known: Features, length: float, noise: float) -> Reals:
    matrix = _covariance(known, known, length)
    return np.asarray(cholesky(matrix + noise * np.eye(len(matrix)), lower=True))


def _most_likely_settings(known: Features, residuals: Reals) -> tuple[float, float]:
    if len(residuals) < _FEWEST_TO_TUNE:
        return 1.0, 0.3
    some = slice(None, None, -(-len(residuals) // _MOST_TO_TUNE))
    known, residuals = known.rows(some), residuals[some]

    def surprise(settings: tuple[float, float]) -> float:
        """Minus the log marginal likelihood, at the best overall amplitude."""
        factor = _factor(known, *settings)
        misfit = residuals @ cho_solve((factor, True), residuals) + 1e-9
        return float(len(residuals) / 2 * np.log(misfit) + np.log(factor.diagonal()).sum())

    return min(product(_LENGTHS, _NOISES), key=surprise)


class Learner:
    def __init__(self, known: Features, scores: Reals) -> None:
        residuals = scores - _prior(known)
        self._known = known
        self._length, noise = _most_likely_settings(known, residuals)
        self._factor = _factor(known, self._length, noise)
        self._weights = cho_solve((self._factor, True), residuals)

    def predict(self, features: Features, *, optimism: float = 0.0) -> Reals:
        """Return each source's expected score, plus ``optimism`` standard deviations."""
        found = _prior(features)
        for rows in slices(len(found), _PAIRS_AT_ONCE // len(self._weights)):
            some = features.rows(rows)
            shared = _covariance(some, self._known, self._length)
            found[rows] += shared @ self._weights
            if optimism:
                explained = (solve_triangular(self._factor, shared.T, lower=True) ** 2).sum(0)
                variance = 2 + _TREND * (some.measures**2).sum(1) - explained
                found[rows] += optimism * np.sqrt(np.maximum(variance, 0))
        return found
