import itertools

import numpy as np
import pytest

from cosfiredb.codes import hamming
from cosfiredb_indexer.evaluation.metrics import (
    Ranking,
    class_distances,
    distinct_codes,
    mean_by_class,
    separability,
)


def test_worked_example():
    ranking = Ranking.from_labels(["a"], [list("abab")], list("aaabb"))
    assert ranking.average_precision(4) == pytest.approx([(1 + 2 / 3) / 3])
    assert ranking.average_precision(2) == pytest.approx([1 / 2])
    assert ranking.average_precision_of_hits(4) == pytest.approx([(1 + 2 / 3) / 2])
    assert ranking.average_precision_of_hits(2) == pytest.approx([1])
    assert ranking.average_precision_at_r() == pytest.approx([(1 + 2 / 3) / 3])
    assert ranking.precision(4) == pytest.approx([1 / 2])
    assert ranking.recall(4) == pytest.approx([2 / 3])


def test_a_query_with_nothing_to_find_scores_zero():
    ranking = Ranking.from_labels(["c"], [list("ab")], list("ab"))
    assert ranking.average_precision(2) == ranking.average_precision_of_hits(2) == [0]
    assert ranking.average_precision_at_r() == ranking.recall(2) == [0]


def test_a_query_left_out_of_its_own_hits_can_score_full_marks():
    ranking = Ranking.from_labels(["a"], [list("aab")], list("aaab"), leave_one_out=True)
    assert ranking.average_precision_at_r() == ranking.recall(2) == [1]


def precision_sum(hits, k):
    return sum(sum(hits[:rank]) / rank for rank, hit in enumerate(hits[:k], 1) if hit)


@pytest.mark.parametrize("seed", range(5))
@pytest.mark.parametrize("k", [1, 7, 30, 100])
def test_measures_match_brute_force(seed, k):
    rng = np.random.default_rng(seed)
    references = rng.choice(list("abc"), 40, p=[0.6, 0.25, 0.15])
    queries = rng.choice(references, 12)
    hit_labels = np.array([rng.permutation(references) for _ in queries])
    ranking = Ranking.from_labels(queries, hit_labels, references)
    for place, query in enumerate(queries):
        hits = list(hit_labels[place] == query)
        total, found = sum(hits), sum(hits[:k])
        for scores, expected in [
            (ranking.average_precision(k), precision_sum(hits, k) / min(total, k)),
            (ranking.average_precision_of_hits(k), precision_sum(hits, k) / (found or 1)),
            (ranking.average_precision_at_r(), precision_sum(hits, total) / total),
            (ranking.precision(k), found / k),
            (ranking.recall(k), found / total),
        ]:
            assert scores[place] == pytest.approx(expected)
    precision, recall = ranking.precision_recall_curve()
    assert precision == pytest.approx([ranking.precision(n).mean() for n in range(1, 41)])
    assert recall == pytest.approx([ranking.recall(n).mean() for n in range(1, 41)])


@pytest.mark.parametrize("seed", range(3))
def test_class_distances_match_every_pair(seed):
    rng = np.random.default_rng(seed)
    codes, others = rng.integers(0, 256, (2, 30, 9), np.uint8)
    labels, other_labels = (rng.permutation(list("a" * 15 + "b" * 10 + "c" * 5)) for _ in "12")
    within = class_distances(codes, labels, "abc")
    between = class_distances(codes, labels, "abc", against=(others, other_labels))
    for (row, first), (column, second) in itertools.product(enumerate("abc"), repeat=2):
        pairs = hamming(codes[labels == first], codes[labels == second])
        if first == second:
            pairs = pairs[~np.eye(len(pairs), dtype=bool)]
        assert within[row, column] == pytest.approx(pairs.mean())
        pairs = hamming(codes[labels == first], others[other_labels == second])
        assert between[row, column] == pytest.approx(pairs.mean())


def test_classes_without_pairs_have_no_distance():
    codes = np.array([[0], [1], [255]], np.uint8)
    distances = class_distances(codes, list("aab"), "abc")
    nan = np.nan
    np.testing.assert_array_equal(distances, [[1, 7.5, nan], [7.5, nan, nan], [nan, nan, nan]])
    assert separability(distances) == pytest.approx(1 / 7.5)
    assert np.isnan(separability(distances[:1, :1]))


def test_distinct_codes_and_class_means():
    assert distinct_codes(np.array([[1, 2], [2, 1], [1, 2]], np.uint8)) == 2
    assert mean_by_class(np.array([1, 0.5, 0]), list("bab")) == {"a": 0.5, "b": 0.5}
