"""A Gaussian process from a source's vector and measures to the score that a person would give it.

As in Protégé (Lochner and Rudnick 2024), its uncertainty helps choose what to show next.
"""

from itertools import product
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray
from sklearn.gaussian_process import GaussianProcessRegressor
from sklearn.gaussian_process.kernels import Kernel
from sklearn.metrics.pairwise import euclidean_distances

from cosfiredb.ranges import slices

Reals = NDArray[np.float64]

_MEASURE_WEIGHT = 1.1
_TREND = 0.03 / _MEASURE_WEIGHT**2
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


def _prior(features: Features) -> Reals:
    """Before any label, the more unusual a source, the more interesting."""
    return _PRIOR_LEVEL + _PRIOR_SLOPE * np.arcsinh(features.measures[:, 0])


class _Covariance(Kernel):  # type: ignore[misc]
    """Alike sources get alike scores, on top of a common level and a trend in each measure.

    The last ``measures`` columns are the measures. scikit-learn's own kernels cannot single those
    out, and take twice as long over distances.
    """

    def __init__(self, measures: int, length: float) -> None:
        self.measures, self.length = measures, length

    def __call__(self, first: Reals, second: Reals | None = None) -> Reals:
        second = first if second is None else second
        apart = euclidean_distances(first, second) * (np.sqrt(3) / self.length)
        trend = _TREND * first[:, -self.measures :] @ second[:, -self.measures :].T
        return np.asarray((1 + apart) * np.exp(-apart) + 1 + trend)  # Matérn 3/2

    def diag(self, inputs: Reals) -> Reals:
        return np.asarray(2 + _TREND * np.square(inputs[:, -self.measures :]).sum(axis=1))

    def is_stationary(self) -> bool:
        return False


def _inputs(features: Features) -> Reals:
    return np.hstack([features.coordinates, _MEASURE_WEIGHT * features.measures])


class Learner:
    """Fitted to labelled sources, with the length scale and the noise that are most likely."""

    def __init__(self, known: Features, scores: Reals) -> None:
        inputs, residuals = _inputs(known), scores - _prior(known)
        some = slice(None, None, -(-len(scores) // _MOST_TO_TUNE))

        def fit(rows: slice, length: float, noise: float) -> GaussianProcessRegressor:
            kernel = _Covariance(known.measures.shape[1], length)
            process = GaussianProcessRegressor(kernel, alpha=noise, optimizer=None)
            return process.fit(inputs[rows], residuals[rows])

        def surprise(settings: tuple[float, float]) -> float:
            """Minus the log marginal likelihood, at the best overall amplitude."""
            process = fit(some, *settings)
            misfit = residuals[some] @ process.alpha_ + 1e-9
            return float(len(process.L_) / 2 * np.log(misfit) + np.log(process.L_.diagonal()).sum())

        is_tuned = len(scores) >= _FEWEST_TO_TUNE
        settings = min(product(_LENGTHS, _NOISES), key=surprise) if is_tuned else (1.0, 0.3)
        self._process = fit(slice(None), *settings)

    def predict(self, features: Features, *, optimism: float = 0.0) -> Reals:
        """Return each source's expected score, plus ``optimism`` standard deviations."""
        found, inputs = _prior(features), _inputs(features)
        for rows in slices(len(found), _PAIRS_AT_ONCE // len(self._process.alpha_)):
            if optimism:
                mean, deviation = self._process.predict(inputs[rows], return_std=True)
                found[rows] += mean + optimism * deviation
            else:
                found[rows] += self._process.predict(inputs[rows])
        return found
