"""Measures of a ranking and of a set of codes. Scores are fractions, not percentages."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

from cosfiredb.codes import Codes

__all__ = ["Ranking"]

Scores = NDArray[np.float64]


@dataclass(frozen=True)
class Ranking:
    """Which hits of each query are relevant. Each measure gives one score a query.

    Attributes
    ----------
    relevant
        Indexed [query, rank - 1]. Ranks past its last column count as misses.
    totals
        R, the number of relevant sources that each query could have found.
    """

    relevant: NDArray[np.bool_]
    totals: NDArray[np.int64]

    @classmethod
    def from_labels(
        cls,
        query_labels: ArrayLike,
        hit_labels: ArrayLike,
        reference_labels: ArrayLike,
        *,
        leave_one_out: bool = False,
    ) -> "Ranking":
        """Count a hit as relevant if it has its query's label.

        ``hit_labels`` is indexed [query, rank - 1]. With ``leave_one_out``, each query is one
        of the references and was left out of its own hits.
        """
        queries, references = np.asarray(query_labels), np.sort(np.asarray(reference_labels))
        totals = references.searchsorted(queries, "right") - references.searchsorted(queries)
        return cls(np.asarray(hit_labels) == queries[:, None], totals - int(leave_one_out))

    def average_precision(self, k: int) -> Scores:
        """AP@k by equation 3 of Ndung'u et al.: Σ Precision(i) Rel(i) / min(R, k)."""
        return _ratio(self._precision_sums(k), np.minimum(self.totals, k))

    def average_precision_of_hits(self, k: int) -> Scores:
        """AP@k as hashing papers' scripts have it: the same sum over the hits in the top k.

        It never reads lower than equation 3, and gives full marks for one hit at rank 1.
        """
        return _ratio(self._precision_sums(k), self.relevant[:, :k].sum(axis=1))

    def average_precision_at_r(self) -> Scores:
        """Equation 3 with k = R, each query's own number of relevant sources."""
        return _ratio(self._precision_sums(self.totals[:, None]), self.totals)

    def precision(self, k: int) -> Scores:
        """The share of the top k that is relevant."""
        return _ratio(self.relevant[:, :k].sum(axis=1), k)

    def recall(self, k: int) -> Scores:
        """The share of the relevant sources that is in the top k."""
        return _ratio(self.relevant[:, :k].sum(axis=1), self.totals)

    def precision_recall_curve(self) -> tuple[Scores, Scores]:
        """Return the mean precision and the mean recall of the top 1, 2, 3, ... hits."""
        found = self.relevant.cumsum(axis=1, dtype=np.int32)
        precision = found.mean(axis=0) / np.arange(1, found.shape[1] + 1)
        return precision, _ratio(found, self.totals[:, None]).mean(axis=0)

    def __getitem__(self, queries: NDArray[Any]) -> "Ranking":
        return Ranking(self.relevant[queries], self.totals[queries])

    def _precision_sums(self, cutoff: int | NDArray[np.int64]) -> Scores:
        relevant = self.relevant[:, : np.max(cutoff, initial=0)]
        ranks = np.arange(1, relevant.shape[1] + 1)
        counted = relevant & (ranks <= cutoff)
        sums: Scores = (counted.cumsum(axis=1, dtype=np.int32) * counted) @ (1 / ranks)
        return sums


def _ratio(top: ArrayLike, bottom: ArrayLike) -> Scores:
    """Divide by a count; the top is 0 wherever that count is."""
    ratio: Scores = np.true_divide(top, np.maximum(bottom, 1))
    return ratio


def mean_by_class(scores: Scores, labels: ArrayLike) -> dict[str, float]:
    """Average the queries' scores within each class."""
    classes, numbers = np.unique(np.asarray(labels), return_inverse=True)
    means = np.bincount(numbers, scores) / np.bincount(numbers)
    return dict(zip(map(str, classes), means.tolist(), strict=True))


def distinct_codes(codes: Codes) -> int:
    return len(np.unique(codes, axis=0))


def class_distances(
    codes: Codes,
    labels: ArrayLike,
    classes: Sequence[str],
    *,
    against: tuple[Codes, ArrayLike] | None = None,
) -> Scores:
    """Return the mean Hamming distance between each two classes; NaN where there is no pair.

    Rows are the classes of ``codes``, and columns those of the codes and labels in ``against``.
    Without it, pairs are drawn within ``codes`` and no source is paired with itself. Counting
    each class's set bits gives the exact mean without forming the pairs.
    """
    ones, zeros = _bit_counts(codes, labels, classes)
    other_ones, other_zeros = (ones, zeros) if against is None else _bit_counts(*against, classes)
    sizes = ones[:, 0] + zeros[:, 0]
    pairs = np.outer(sizes, other_ones[:, 0] + other_zeros[:, 0])
    if against is None:
        pairs -= np.diag(sizes)
    means: Scores = (ones @ other_zeros.T + zeros @ other_ones.T) / np.where(pairs, pairs, np.nan)
    return means


def _bit_counts(codes: Codes, labels: ArrayLike, classes: Sequence[str]) -> tuple[Scores, Scores]:
    names = np.asarray(labels)
    members = [codes[names == name] for name in classes]
    ones = np.array([np.unpackbits(own, axis=1).sum(axis=0) for own in members], np.float64)
    return ones, np.array([[len(own)] for own in members]) - ones


def separability(distances: Scores) -> float:
    """Mean intra-class over mean inter-class distance: lower is better, NaN if undefined."""
    known, diagonal = np.isfinite(distances), np.eye(len(distances), dtype=bool)
    intra, inter = distances[known & diagonal], distances[known & ~diagonal]
    return float(intra.mean() / inter.mean()) if intra.size and inter.any() else float("nan")
