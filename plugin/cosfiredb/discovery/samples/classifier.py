"""The probability that a galaxy is a member, from a few that are and perhaps some that are not."""

import numpy as np
from numpy.typing import NDArray
from scipy.special import expit
from sklearn.linear_model import LogisticRegression
from sklearn.metrics.pairwise import euclidean_distances

from cosfiredb.discovery.space import Floats
from cosfiredb.ranges import Indices, Mask, slices

Reals = NDArray[np.float64]

BACKGROUND = 2048

_NOISE = 0.6
# Random galaxies stand in for non-members. Together they count as only a few labels.
_STAND_INS, _BACKGROUND_WEIGHT = 128, 3.0
# Random galaxies that score under this share of the least member's score count in full.
_FAR_BELOW = 0.4
_FOLDS = 4
_CHOICES_EACH = 4
_PAIRS_AT_ONCE = 1 << 17
# Only a person's label is certain.
_LEAST, _MOST = 1e-9, 1 - 1e-6


class Classifier:
    """A Gaussian process on labels of 0 and 1, with Platt's scaling of its leave-one-out scores.

    Parameters
    ----------
    labelled, background
        The features of labelled galaxies and of random others, about 1 apart.
    weights
        How many labels each labelled row stands for.
    """

    def __init__(
        self, labelled: Floats, is_member: Mask, weights: Reals, background: Floats
    ) -> None:
        count, stand_ins = len(labelled), len(background[:_STAND_INS])
        self._labelled, self._inputs = labelled, np.vstack([labelled, background[:_STAND_INS]])
        targets = np.append(is_member, np.zeros(stand_ins))
        noise = _NOISE * np.repeat([1, stand_ins / _BACKGROUND_WEIGHT], [count, stand_ins])
        inverse = np.linalg.inv(self._covariances(self._inputs) + np.diag(noise))
        whole = inverse @ targets
        # Leaving labels out needs no new fit (Rasmussen and Williams 2006, section 5.4.2).
        left_out = (targets - whole / inverse.diagonal())[:count]
        folds = (np.arange(fold, count, _FOLDS) for fold in range(_FOLDS))
        partial = [
            whole - inverse[:, rows] @ np.linalg.solve(inverse[np.ix_(rows, rows)], whole[rows])
            for rows in folds
        ]
        self._coefficients = np.column_stack([whole, *partial])

        others = self._scores(background)[:, 0]
        is_far = others < _FAR_BELOW * left_out[is_member].min()
        other_weights = np.where(is_far, 1, _BACKGROUND_WEIGHT / max(len(others), 1))
        # An imagined member at a score of 1, and a non-member at 0, keep a fit to few labels sane.
        scaling = LogisticRegression(C=1000, solver="newton-cholesky", tol=1e-9).fit(
            np.concatenate([left_out, others, [0, 1]])[:, None],
            np.concatenate([is_member, np.zeros(len(others)), [0, 1]]),
            np.concatenate([weights, other_weights, [1, 1]]),
        )
        self._slope, self._level = max(float(scaling.coef_[0, 0]), 0.1), scaling.intercept_[0]

    def _covariances(self, features: Floats) -> Floats:
        apart = euclidean_distances(features, self._inputs) * np.float32(np.sqrt(3))
        return np.asarray((1 + apart) * np.exp(-apart))  # Matérn 3/2

    def _scores(self, features: Floats) -> Reals:
        """Return a column of scores from all labels, and one without each fold of them."""
        found = np.empty((len(features), 1 + _FOLDS))
        for rows in slices(len(features), _PAIRS_AT_ONCE // len(self._inputs)):
            found[rows] = self._covariances(features[rows]) @ self._coefficients
        return found

    def _scaled(self, scores: Reals) -> Reals:
        return np.asarray(expit(self._slope * scores + self._level).clip(_LEAST, _MOST))

    def probabilities(self, features: Floats) -> Reals:
        return self._scaled(self._scores(features)[:, 0])

    def assess(self, features: Floats, weights: Reals) -> tuple[Reals, float]:
        """Return unlabelled galaxies' probabilities, and what a quarter of the labels has gained.

        The gain is in the expected purity of a list of as many as are expected to be members.
        ``weights`` says how many galaxies each row stands for.
        """
        scores = self._scores(features)
        probabilities = self._scaled(scores[:, 0])
        size = max(float(weights @ probabilities), 1)

        def purity(column: Reals) -> float:
            order = np.argsort(-column)
            own = weights[order]
            return float((size - own.cumsum() + own).clip(0, own) @ probabilities[order] / size)

        whole, *partial = map(purity, scores.T)
        return probabilities, max(whole - float(np.mean(partial)), 0)

    def most_telling(self, features: Floats, probabilities: Reals, count: int) -> Indices:
        """Choose doubtful rows that are unlike the labelled ones, and unlike each other."""
        doubts = np.minimum(probabilities, 1 - probabilities)
        rows = np.argsort(-doubts, kind="stable")[: _CHOICES_EACH * count]
        if not len(rows):
            return rows
        choices, chosen = features[rows], list[int]()
        apart = euclidean_distances(choices, self._labelled).min(axis=1)
        for _ in rows[:count]:
            chosen.append(best := int((apart * doubts[rows]).argmax()))
            apart = np.minimum(apart, np.linalg.norm(choices - choices[best], axis=1))
            apart[best] = -1
        return rows[chosen]
