from collections import Counter
from unittest.mock import Mock

import numpy as np
import pytest

from cosfiredb.encoders.cosfire import encoder
from cosfiredb.errors import InputError
from cosfiredb.images.cutout import Cutout
from cosfiredb_indexer.datasets.examples import Examples
from cosfiredb_indexer.simulation import beam_noise, draw_source
from cosfiredb_indexer.training.default import recipe
from cosfiredb_indexer.training.default.recipe import train_cosfire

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
    assert (model.layout.bits, model.layout.class_bits, model.layout.vector_bytes) == (256, 64, 64)
    assert model.encoder.grouper is encoder.shipped_preparation().linker
    assert model.about["rejected"] == 1
    assert model.about["validation_accuracy"] > 0.9

    prepared = Mock(wraps=recipe.prepare)
    for module in (recipe, encoder):
        monkeypatch.setattr(module, "prepare", prepared)
    assert train_cosfire(given, seed=3, effort=0.02).fingerprint == model.fingerprint
    times = Counter(id(call.args[0]) for call in prepared.call_args_list)
    assert {times[id(cutout)] for cutout in given.cutouts} == {1}


def test_blank_cutouts_alone_are_refused():
    with pytest.raises(InputError, match="Only 0 of 2 cutouts"):
        train_cosfire(Examples("ab", [BLANK, BLANK], [None, None]), seed=0)
