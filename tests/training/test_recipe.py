from collections import Counter
from unittest.mock import Mock

import numpy as np
import pytest

from cosfiredb.encoders.cosfire import encoder
from cosfiredb.encoders.cosfire.preprocessing.islands import find_islands
from cosfiredb.encoders.cosfire.preprocessing.isolation import grow
from cosfiredb.encoders.cosfire.preprocessing.patch import cut_patch
from cosfiredb.errors import InputError
from cosfiredb.images.cutout import Cutout
from cosfiredb_indexer.datasets.examples import Examples
from cosfiredb_indexer.simulation import beam_noise, draw_source
from cosfiredb_indexer.training.default import linking, recipe
from cosfiredb_indexer.training.default.augmentation import Telescope
from cosfiredb_indexer.training.default.recipe import train_cosfire
from cosfiredb_indexer.training.default.source_images import simulated_images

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


def test_a_fitted_linker_keeps_lobes_and_drops_neighbours():
    rng = np.random.default_rng(0)
    skies = (sky for _, sky in simulated_images(("Compact", "FRII"), 500, rng))
    linker = linking.fit_linker(linking.linking_scenes(skies, Telescope(rng), repeats=1), seed=0)
    y, x = np.indices((151, 151)) - 75
    lobes = sum(50 * np.exp(-((x - at) ** 2 + y**2) / 14) for at in (-11, 11))
    pixels = lobes + 90 * np.exp(-((x - 20) ** 2 + (y - 45) ** 2) / 3.2)
    patch = cut_patch(Cutout(np.float32(pixels)), beam_px=3, side_px=151)
    points, _ = grow(*find_islands(patch, 3.0), 0.0, 1.0, *linker)
    assert points[:, 0].min() < -4 and points[:, 0].max() > 4
    assert points[:, 1].max() < 4


def test_a_picture_keeps_its_near_and_its_resolved_islands():
    y, x = np.indices((150, 150)) - 74.5
    core, lobe, far_point = (
        np.exp(-((x - at) ** 2 + y**2) / width) for at, width in ((0, 3.2), (-55, 30), (55, 3.2))
    )
    picture = np.float32(core + lobe + far_point)
    for is_compact, own in ((False, core + lobe), (True, core)):
        alone = linking.images_of_picture(picture, is_compact=is_compact).alone
        assert alone == pytest.approx(own, abs=0.012)
