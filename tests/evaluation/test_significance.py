import pytest

from cosfiredb_indexer.evaluation.significance import mann_whitney_p, wilcoxon


def test_five_wins_give_the_published_z_and_p():
    ahead, behind = [86, 87, 88, 89, 90], [85, 85, 85, 85, 85]
    outcome = wilcoxon(ahead, behind)
    assert (outcome.mean_difference, outcome.z, outcome.p) == pytest.approx(
        (3, 2.023, 0.043), abs=1e-3
    )
    assert wilcoxon(behind, ahead).z == pytest.approx(-outcome.z)


def test_equal_scores_do_not_differ():
    assert wilcoxon([0.3, 0.5], [0.1 + 0.2, 0.5]).p == 1
    assert mann_whitney_p([1, 1, 1], [1, 1, 1]) == 1


def test_mann_whitney_is_right_tailed():
    # One of the 20 ways to split six scores puts the three highest first.
    assert mann_whitney_p([4, 5, 6], [1, 2, 3]) == pytest.approx(1 / 20)
    assert mann_whitney_p([1, 2, 3], [4, 5, 6]) == 1
