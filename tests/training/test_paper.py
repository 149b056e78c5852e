import numpy as np
import pytest

from cosfiredb.codes import hamming
from cosfiredb.errors import InputError
from cosfiredb.images.cutout import Cutout
from cosfiredb_indexer.datasets.examples import Examples
from cosfiredb_indexer.simulation import draw_source
from cosfiredb_indexer.training.network import NetworkSettings
from cosfiredb_indexer.training.paper import preset


def examples(labels, cutouts=None):
    return Examples([str(n) for n in range(len(labels))], cutouts or [None] * len(labels), labels)


def test_the_preset_has_the_published_sizes():
    rng = np.random.default_rng(0)
    labels = ["Compact"] * 200 + ["FRII"] * 200
    drawn = {kind: Cutout(draw_source(kind, rng), is_picture=True) for kind in ("Compact", "FRII")}
    encoder = preset.configure_encoder(examples(labels, [drawn[kind] for kind in labels]), seed=0)
    _, uses = np.unique([one.tobytes() for one in encoder.bank.filters], return_counts=True)
    assert uses.tolist() == [186, 186]
    assert (preset.PAPER_SETTINGS.hidden, preset.PAPER_SETTINGS.bits) == ((300, 200), 72)


def test_without_validation_a_fifth_of_each_class_is_held_out():
    training, held_out = preset.labelled_splits(examples(["a"] * 10 + ["b"] * 5 + [None]), None)
    assert sorted(held_out.labels) == ["a", "a", "b"]
    assert sorted(map(int, [*training.ids, *held_out.ids])) == list(range(15))
    with pytest.raises(InputError, match="needs validation sources"):
        preset.labelled_splits(examples(["a", "b"]), None)


def test_the_threshold_is_the_best_on_validation_data(monkeypatch):
    rng = np.random.default_rng(0)
    training, validation = (
        preset.LabelledDescriptors(
            (rng.normal(size=(90, 6)) + np.eye(6)[np.arange(90) % 3]).astype(np.float32),
            np.array(list("abc" * 30)),
        )
        for _ in range(2)
    )

    def fit(*thresholds):
        monkeypatch.setattr(preset, "THRESHOLDS", thresholds)
        part, score = preset.fit_hasher(training, validation, NetworkSettings(steps=10), seed=0)
        return score, part.threshold

    each = [fit(threshold) for threshold in (-0.5, 0.5, 1.0)]
    assert len({score for score, _ in each}) == 3
    assert fit(-0.5, 0.5, 1.0) == max(each)


def test_nearest_by_bits_is_hamming_order():
    bits = np.random.default_rng(0).random((50, 72)) > 0.5
    codes = np.packbits(bits, axis=1)
    expected = hamming(codes[:5], codes).argsort(axis=1, kind="stable")[:, :20]
    np.testing.assert_array_equal(preset.nearest_by_bits(bits[:5], bits, k=20), expected)
