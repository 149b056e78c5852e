"""Whether one set of scores really differs from another."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import ArrayLike
from scipy import stats


@dataclass(frozen=True)
class Wilcoxon:
    """The outcome of a matched-pairs signed-rank test. ``z`` is positive if the first is ahead."""

    mean_difference: float
    z: float
    p: float


def wilcoxon(first: ArrayLike, second: ArrayLike) -> Wilcoxon:
    """Compare paired scores, two-sided, dropping equal pairs.

    It uses the normal approximation without a continuity correction, as the SURF-FREAK paper
    does: five wins out of five give its Z = 2.023 and P = 0.043.
    """
    # Rounding lets differences that are equal on paper, as of precisions, share a rank.
    differences = np.subtract(first, second, dtype=np.float64).round(12)
    if not differences.any():
        return Wilcoxon(0.0, 0.0, 1.0)
    z = float(stats.wilcoxon(differences, alternative="greater", method="asymptotic").zstatistic)
    return Wilcoxon(float(differences.mean()), z, float(2 * stats.norm.sf(abs(z))))


def mann_whitney_p(best: ArrayLike, other: ArrayLike) -> float:
    """Return the p-value of the right-tailed U test that ``best`` holds the higher scores."""
    if np.ptp(np.concatenate([np.asarray(best), np.asarray(other)])) == 0:
        return 1.0
    return float(stats.mannwhitneyu(best, other, alternative="greater").pvalue)
