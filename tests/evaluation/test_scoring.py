import numpy as np
import pytest

from cosfiredb.codes import CodeLayout
from cosfiredb_indexer.datasets.labels import LabelledSource
from cosfiredb_indexer.evaluation import scoring
from cosfiredb_indexer.evaluation.labelled_codes import LabelledCodes
from cosfiredb_indexer.evaluation.tables import figures_table, sections


def coded(labels, splits, codes, vectors=None):
    sources = [
        LabelledSource(str(n), *own) for n, own in enumerate(zip(labels, splits, strict=True))
    ]
    vectors = np.empty((len(sources), 0), np.int8) if vectors is None else vectors
    layout = CodeLayout(8 * codes.shape[1], vector_bytes=vectors.shape[1])
    return LabelledCodes(sources, layout, codes, vectors)


def separated(labels, splits):
    return coded(labels, splits, np.array([[ord(label)] * 8 for label in labels], np.uint8))


def test_rankings_match_brute_force():
    rng = np.random.default_rng(0)
    labels = rng.choice(list("abc"), 60)
    vectors = rng.integers(-127, 128, (60, 16), np.int8)
    splits = ["train"] * 45 + ["test"] * 15
    sources = coded(labels.tolist(), splits, np.zeros((60, 8), np.uint8), vectors)
    scores = scoring.measure({"m": sources}, k=30).models["m"]
    distances = np.square(vectors[45:, None].astype(int) - vectors[None, :45]).sum(axis=2)
    expected = labels[distances.argsort(axis=1)] == labels[45:, None]
    assert sorted(scores.full.relevant.tolist()) == sorted(expected.tolist())
    np.testing.assert_array_equal(scores.top.relevant, scores.full.relevant[:, :30])
    plain = scoring.measure({"m": sources}, k=30, rerank=False).models["m"]
    assert (plain.top.relevant != scores.top.relevant).any()


def test_ties_favour_no_class_however_the_rows_are_sorted():
    labels = ["a"] * 220 + ["b"] * 220
    splits = (["train"] * 200 + ["test"] * 20) * 2
    sources = coded(labels, splits, np.zeros((440, 8), np.uint8))
    evaluation = scoring.measure({"m": sources, "reversed": sources.take(range(439, -1, -1))})
    precision = evaluation.models["m"].top.precision(100)
    assert 0.35 < precision.min() <= precision.max() < 0.65
    np.testing.assert_array_equal(evaluation.models["reversed"].top.precision(100), precision)


def test_without_splits_a_source_is_left_out_of_its_own_hits():
    evaluation = scoring.measure({"m": separated("aaabbc", ["train"] * 6)})
    scores = evaluation.models["m"].full.average_precision_at_r()
    assert dict(zip(evaluation.labels, scores, strict=True)) == {"a": 1, "b": 1, "c": 0}
    assert "Queries of c have nothing to find, and score 0." in evaluation.notes


def test_models_are_compared_on_the_sources_that_both_encoded():
    whole = separated("aabbab", ["train"] * 4 + ["test"] * 2)
    evaluation = scoring.measure({"whole": whole, "part": whole.take(range(1, 6))})
    assert evaluation.references == 3
    assert "only some models" in evaluation.notes[0]


@pytest.mark.parametrize("splits", [["train"] * 40, ["train"] * 20 + ["validation"] * 20])
def test_large_sets_are_sampled_and_say_so(monkeypatch, splits):
    for name, limit in {"QUERIES": 8, "REFERENCES": 16, "FULL_RANKING_HITS": 16}.items():
        monkeypatch.setattr(scoring, f"MAX_{name}", limit)
    evaluation = scoring.measure({"m": separated("ab" * 20, splits)})
    assert (len(evaluation.labels), evaluation.references) == (8, 16)
    assert sum("sample" in note for note in evaluation.notes) == 3
    assert next(sections(evaluation)).rows[2] == ["mAP@R", 100]
    assert len(list(sections(evaluation))) > 2
    assert figures_table(evaluation)["value"][0].as_py() == 100
