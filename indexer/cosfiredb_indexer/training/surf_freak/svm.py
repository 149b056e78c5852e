"""The Hellinger-kernel SVM, with its penalty and its probabilities set on held-out pictures."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray
from scipy.special import log_softmax
from sklearn import config_context
from sklearn.svm import SVC, LinearSVC

from cosfiredb.encoders.hashing import Matrix, apply_layers
from cosfiredb.progress import Report, report_nothing

ClassNumbers = NDArray[np.intp]

# In units of one over the descriptors' variance, so that they suit sparse sky and busy photographs.
_PENALTIES = (0.5, 1.5, 5.0)
_CALIBRATIONS = np.geomspace(0.25, 8, 21)
_FOLDS = 5
_MAX_FOLDED, _MAX_KERNEL_ROWS = 2000, 4000


@dataclass(frozen=True)
class Svm:
    """Machines that each tell one class from the rest.

    Attributes
    ----------
    weights
        A column for each class, with its bias in the last row.
    calibration
        The factor that makes the softmax of held-out scores the best probabilities.
    accuracy
        On held-out pictures; None if no class had one to spare.
    """

    weights: Matrix
    penalty: float
    calibration: float
    accuracy: float | None


def fit_svm(
    descriptors: Matrix,
    targets: ClassNumbers,
    *,
    seed: int = 0,
    validation: tuple[Matrix, ClassNumbers] | None = None,
    report: Report = report_nothing,
) -> Svm:
    """Fit classes numbered from 0, choosing the settings on five folds and on ``validation``."""
    classes = int(targets.max()) + 1
    unit = 1 / max(float(descriptors.var(axis=0).sum()), 1e-6)
    trials = [
        ((descriptors[fitted], targets[fitted]), (descriptors[held], targets[held]))
        for fitted, held in _folds(targets, seed)
    ]
    if validation is not None:
        trials.append(((descriptors, targets), validation))
    penalties = [unit * penalty for penalty in _PENALTIES]
    penalty, calibration, accuracy = penalties[1], float(np.median(_CALIBRATIONS)), None
    if trials:
        held_scores = []
        for done, (fitted, (held, _)) in enumerate(trials):
            report("SVM", done, len(trials) + 1)
            held_scores.append(
                [apply_layers([weights], held) for weights in _fit(*fitted, classes, penalties)]
            )
        scores = np.concatenate(held_scores, axis=1)
        truth = np.concatenate([held_targets for _, (_, held_targets) in trials])
        # Likelihood varies less from fold to fold than accuracy does.
        likelihoods = [
            log_softmax(factor * scores, axis=2)[:, np.arange(len(truth)), truth].mean(axis=1)
            for factor in _CALIBRATIONS
        ]
        factor, best = np.unravel_index(np.argmax(likelihoods), np.shape(likelihoods))
        penalty, calibration = penalties[best], float(_CALIBRATIONS[factor])
        accuracy = float(np.mean(scores[best].argmax(axis=1) == truth))
    (weights,) = _fit(descriptors, targets, classes, [penalty])
    report("SVM", len(trials) + 1, len(trials) + 1)
    return Svm(weights, penalty, calibration, accuracy)


def _folds(targets: ClassNumbers, seed: int) -> list[tuple[ClassNumbers, ClassNumbers]]:
    """Deal each class out over the folds. A class's only picture is never held out."""
    order = np.random.default_rng(seed).permutation(len(targets))
    order = order[np.argsort(targets[order], kind="stable")]
    sizes = np.bincount(targets)[targets[order]]
    rank_in_class = np.arange(len(order)) - np.searchsorted(targets[order], targets[order])
    kept = rank_in_class < np.maximum(sizes * _MAX_FOLDED / len(order), 2)
    order, sizes = order[kept], sizes[kept]
    fold = np.where(sizes > 1, np.arange(len(order)) % _FOLDS, -1)
    return [(order[fold != n], order[fold == n]) for n in range(_FOLDS) if n in fold]


def _fit(
    descriptors: Matrix, targets: ClassNumbers, classes: int, penalties: list[float]
) -> list[Matrix]:
    """Return the weights for each penalty."""
    by_kernel = len(targets) <= _MAX_KERNEL_ROWS
    mean = descriptors.mean(axis=0)
    centred = descriptors - mean
    inputs = (centred @ centred.T if by_kernel else centred).astype(np.float64)

    def machine(members: NDArray[np.bool_], penalty: float) -> Matrix:
        if by_kernel:
            svm = SVC(C=penalty, kernel="precomputed").fit(inputs, members)
            weights = svm.dual_coef_[0].astype(centred.dtype) @ centred[svm.support_]
        else:  # The same machine, without a kernel that grows as the square of the pictures.
            svm = LinearSVC(C=penalty, loss="hinge", tol=0.1, max_iter=10_000, random_state=0)
            weights = svm.fit(inputs, members).coef_[0]
        return np.append(weights, svm.intercept_[0] - weights @ mean).astype(np.float32)

    with config_context(assume_finite=True):
        return [
            np.column_stack([machine(targets == target, penalty) for target in range(classes)])
            for penalty in penalties
        ]
