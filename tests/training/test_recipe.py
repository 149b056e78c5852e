from collections import Counter
from unittest.mock import Mock

import numpy as np
import pytest

from cosfiredb.encoders import embedding
from cosfiredb.encoders.cosfire import encoder
from cosfiredb.encoders.embedding import Network, Readout, probabilities
from cosfiredb.errors import InputError
from cosfiredb.images.cutout import Cutout
from cosfiredb_indexer.datasets.examples import Examples
from cosfiredb_indexer.simulation import beam_noise, draw_source
from cosfiredb_indexer.training.default.calibration import fit_temperature
from cosfiredb_indexer.training.default.corpus import read_corpus
from cosfiredb_indexer.training.default.readout import fit_readout
from cosfiredb_indexer.training.default.recipe import train_cosfire
from cosfiredb_indexer.training.default.views import Views

BLANK = Cutout(np.zeros((40, 40), np.float32))


def examples(seed, count):
    """Classes that are not the simulator's training kinds, so only the labels can teach them."""
    rng, kinds = np.random.default_rng(seed), count * ["Ring", "X"]
    skies = [60 * draw_source(kind, rng) + beam_noise((150, 150), 3, rng) for kind in kinds]
    cutouts = [*(Cutout(sky, beam_px=3) for sky in skies), BLANK]
    return Examples(list(map(str, range(len(cutouts)))), cutouts, [*kinds, None])


def test_training_learns_new_classes_and_is_seeded(monkeypatch):
    given, unseen = examples(0, 8), examples(1, 15)
    model = train_cosfire(given, seed=3, validation=unseen, effort=0.02)
    assert model.classes == ("Ring", "X")
    assert (model.layout.bits, model.layout.class_bits, model.layout.vector_bytes) == (256, 0, 64)
    assert model.encoder.grouper is encoder.shipped_preparation().linker
    assert model.about["rejected"] == 1
    assert model.about["validation_accuracy"] > 0.9

    prepared = Mock(wraps=encoder.prepare)
    monkeypatch.setattr(encoder, "prepare", prepared)
    assert train_cosfire(given, seed=3, effort=0.02).fingerprint == model.fingerprint
    times = Counter(id(call.args[0]) for call in prepared.call_args_list)
    assert {times[id(cutout)] for cutout in given.cutouts} == {1}


def test_blank_cutouts_alone_are_refused():
    with pytest.raises(InputError, match="Only 0 of 2 cutouts"):
        train_cosfire(Examples("ab", [BLANK, BLANK], [None, None]), seed=0)


def test_the_temperature_undoes_overconfidence():
    rng, classes = np.random.default_rng(0), ("a", "b", "Other")
    logits = rng.normal(0, 2, (3000, 3))
    labels = np.array([rng.choice(classes, p=chances) for chances in probabilities(logits)])
    typical, triple = np.array([np.zeros(3), np.ones(3)]), 3 * np.eye(4, 3)
    network = Network(typical, (triple / embedding._NETWORK_SAY,), classes)
    readout = Readout(network, np.zeros((1, 3)), np.zeros((1, 3)))
    unseen = Views(logits, None, None, None, labels, None, None, np.ones(3000, bool))
    assert fit_temperature(readout, unseen) == pytest.approx(3, rel=0.1)


@pytest.mark.parametrize("classes", [(), ("in", "out", "Other")])
def test_landmarks_learn_a_curved_boundary_that_the_network_misses(classes):
    rng, sources = np.random.default_rng(0), np.arange(600).repeat(4)
    centres = rng.normal(size=(600, 20)) * np.where(np.arange(600) % 2, 1.2, 0.3)[:, None]
    descriptors = centres[sources] + rng.normal(0, 0.1, (2400, 20))
    labels, ones = np.where(sources % 2, "out", "in"), np.ones(2400)
    views = Views(descriptors, sources, sources, 0 * sources, labels, ones, ones < 0, ones > 0)
    typical = np.array([np.zeros(20), np.ones(20)])
    network = Network(typical, (np.ones((21, 1 + len(classes))),), classes)
    readout = fit_readout(network, views.where(sources < 550), seed=0)
    logits = readout.outputs(centres[550:])[1]
    assert logits.shape == (50, len(classes))
    assert not classes or np.mean(logits.argmax(axis=1) == np.arange(50) % 2) > 0.95


def test_the_corpus_reserves_what_is_near_a_tested_source_and_folds_by_place(tmp_path):
    sets = {
        "first-galaxies": "split,label\nt,10,0,test,A\nin,10,0.008,train,A\nok,10,0.009,train,A",
        "first-labelled": "label\nwest,21.9995,0,Bent\nfar,23,0,FRII",
        "first-fits": "mirabest_class\neast,22.0005,0,102",
        "lotss-cutouts": "mingo\nnear,10.001,0,FR2",
    }
    for name, text in sets.items():
        (tmp_path / name).mkdir()
        (tmp_path / name / "catalogue.csv").write_text(f"path,ra,dec,{text}")
    found = {source.path.name: source for source in read_corpus(tmp_path)}
    assert {name for name in found if found[name].is_reserved} == {"t", "in", "near"}
    assert found["west"][1:] == found["east"][1:]
    assert found["west"].fold != found["far"].fold
