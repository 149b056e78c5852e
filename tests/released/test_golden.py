"""The models of release 0.1.0 still give the codes that they gave then.

A failure here means that old databases would no longer match their queries. Never change the
golden values: put the change behind a new setting, whose default keeps the old behaviour.
"""

import json

import numpy as np
import pytest

import cosfiredb
from cosfiredb.encoders.cosfire.preprocessing import islands, isolation, patch, preparation
from cosfiredb.encoders.hashing import ClassPart
from cosfiredb.images.cutout import Cutout


@pytest.fixture(scope="module")
def folder(unpack):
    return unpack("golden")


@pytest.fixture(scope="module")
def cutouts(folder):
    facts = json.loads((folder / "cutouts.json").read_text())
    with np.load(folder / "pixels.npz") as pixels:
        return [Cutout(pixels[f"arr_{at}"], **known) for at, known in enumerate(facts)]


@pytest.fixture(scope="module")
def released(folder, unpack):
    """Each kind of model, with its golden values."""
    with cosfiredb.open(unpack("survey") / "survey.db") as db:
        models = {"default": db.model}
    models |= {path.stem: cosfiredb.load_model(path) for path in folder.glob("*.model")}
    return {name: (model, dict(np.load(folder / f"{name}.npz"))) for name, model in models.items()}


def assert_golden(model, golden, cutouts, *, tolerance=1e-3):
    """Allow for another processor's rounding, and for nothing more."""
    assert model.fingerprint == golden["fingerprint"]
    for beam_px, size_px, side_px in golden["windows"]:
        assert model.encoder.window_px(beam_px=beam_px, size_px=size_px) == side_px
    # Hashers sum in float64, so from the same descriptors they give the very same bytes.
    descriptors = golden["descriptors"]
    for prefix, given in (("", descriptors), ("blend_", (descriptors[1:] + descriptors[:-1]) / 2)):
        hashes = model.hasher.hash(given)
        np.testing.assert_array_equal(hashes.codes, golden[f"{prefix}codes"])
        np.testing.assert_array_equal(hashes.vectors, golden[f"{prefix}vectors"])
    encoded = model.encode(cutouts)
    np.testing.assert_array_equal(encoded.kept, golden["kept"])
    assert np.linalg.norm(encoded.descriptors - descriptors, axis=1).max() <= tolerance
    assert np.bitwise_count(encoded.codes ^ golden["codes"]).sum(axis=1).max() <= 2000 * tolerance
    assert (
        np.abs(encoded.vectors - golden["vectors"].astype(int)).max(initial=0) <= 1000 * tolerance
    )
    for name in ("snr", "extent_beams", "blank_fraction"):
        if f"column_{name}" in golden:
            np.testing.assert_allclose(encoded.columns[name], golden[f"column_{name}"], rtol=1e-4)


@pytest.mark.parametrize("name", ["default", "paper"])
def test_cosfire_models_give_their_golden_codes(released, cutouts, name):
    assert_golden(*released[name], cutouts)


def test_a_surf_freak_model_gives_its_golden_codes(released, cutouts):
    """Its pictures have 256 greys, so rounding can move a few features to another word."""
    assert_golden(*released["surf-freak"], cutouts, tolerance=0.02)


def test_limits_that_few_cutouts_reach_are_as_released():
    assert (isolation._ROUNDS, islands._MAX_ISLANDS) == (6, 120)


@pytest.mark.parametrize("factor", [0.9, 1.1])
@pytest.mark.parametrize(
    ("owner", "constant"),
    [
        (preparation, "_HOST_SLACK_PX"),
        (preparation, "_JPEG_RINGING"),
        (patch, "_NOISE_BEAMS"),
        (patch, "_SMOOTHEST_PX"),
        (ClassPart, "SHARPNESS"),
    ],
)
def test_a_changed_constant_is_noticed(released, cutouts, monkeypatch, owner, constant, factor):
    monkeypatch.setattr(owner, constant, factor * getattr(owner, constant))
    with pytest.raises(AssertionError):
        assert_golden(*released["default"], cutouts)
