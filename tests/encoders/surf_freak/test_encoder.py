import subprocess
import sys
from dataclasses import replace

import numpy as np
import pytest
from PIL import Image

from cosfiredb.encoders.cosfire.encoder import shipped_preparation
from cosfiredb.encoders.model import Model
from cosfiredb.encoders.surf_freak.features import extract
from cosfiredb.encoders.surf_freak.grey import AREA_PX, shrink, to_grey
from cosfiredb.images.cutout import Cutout
from cosfiredb_indexer.datasets.examples import Examples
from cosfiredb_indexer.training.surf_freak.options import VARIANTS, SurfFreakOptions
from cosfiredb_indexer.training.surf_freak.recipe import train_surf_freak


def picture(pixels):
    return Cutout(np.asarray(pixels, np.float32), is_picture=True)


RAMP = picture(np.tile(np.linspace(0, 1, 384), (256, 1)))


def double_source(seed, *, unit=1.0):
    y, x = np.mgrid[:150, :150] - 74.5
    lobes = sum(np.exp(-((x - at) ** 2 + y**2) / 18) for at in (-7, 7))
    noise = np.random.default_rng(seed).normal(0, 0.005, x.shape)
    return Cutout((unit * (lobes + noise)).astype(np.float32), beam_px=3.0)


def test_the_dot_product_of_descriptors_is_the_hellinger_kernel(model, examples):
    encoder, histograms = model.encoder, []
    for cutout in examples.cutouts[3:5]:
        features = extract(to_grey(cutout, shipped_preparation()).pixels, encoder.kinds)
        surf, freak, upright = encoder.dictionaries
        thirds = [upright.count(rows) for rows in np.split(features["upright-freak"], 3)]
        counts = [surf.count(features["surf"]), freak.count(features["freak"]), np.hstack(thirds)]
        histograms.append(np.concatenate([own / own.sum() / 3 for own in counts]))
    first, second = model.encode(examples.cutouts[3:5]).descriptors
    assert first @ second == pytest.approx(np.sqrt(histograms[0] * histograms[1]).sum(), abs=1e-5)


def test_upright_words_are_counted_by_the_third_of_the_picture_that_they_lie_in(model):
    pixels = np.full((256, 384), 0.5)
    pixels[-60:] = np.random.default_rng(0).random((60, 384))  # Row 0 is the bottom.
    top, middle, bottom = model.encode([picture(pixels)]).descriptors[0, 48:].reshape(3, 24)
    assert np.count_nonzero(top) > 5
    assert np.count_nonzero(middle) == np.count_nonzero(bottom) == 1


def test_new_pictures_get_their_class_and_three_labels(model, texture):
    encoded = model.encode(texture(name, 100) for name in model.classes)
    assert tuple(encoded.columns["likely_class"]) == model.classes
    top = [labels.split(", ") for labels in encoded.columns["top_labels"]]
    assert tuple(labels[0] for labels in top) == model.classes
    assert all(len(set(labels)) == 3 for labels in top)


def test_a_model_file_gives_the_same_codes(model, examples):
    again = Model.from_bytes(model.to_bytes())
    before, after = (one.encode(examples.cutouts[:2]) for one in (model, again))
    assert np.array_equal(before.codes, after.codes)
    assert np.array_equal(before.vectors, after.vectors)


@pytest.mark.parametrize("variant", VARIANTS[1:])
def test_each_variant_has_one_dictionary_and_tells_textures_apart(variant, examples, texture):
    few = Examples(examples.ids[2:6], examples.cutouts[2:6], examples.labels[2:6])
    options = SurfFreakOptions(variant=variant, words=16, feature_percent=50)
    model = Model.from_bytes(train_surf_freak(few, options=options).to_bytes())
    encoded = model.encode([texture("blobs", 100), texture("grain", 100), RAMP])
    assert encoded.descriptors.shape[1] == 16
    assert encoded.columns["likely_class"][:2].tolist() == ["blobs", "grain"]
    assert encoded.rejected == ({} if variant == "freak" else {2: "SURF finds no keypoints"})


def test_without_keypoints_fused_words_go_by_freak_alone(model):
    encoded = model.encode([RAMP])
    assert encoded.columns["keypoints"].tolist() == [0]
    assert not encoded.descriptors[0, :24].any()
    assert np.linalg.norm(encoded.descriptors) == pytest.approx(1)


@pytest.mark.parametrize(
    ("cutout", "reason"),
    [
        (picture(np.full((50, 70), 0.3)), "no keypoints"),
        (picture(np.full((50, 70), np.nan)), "blank"),
        (picture(np.eye(3)), "under 8 pixels"),
        (Cutout(np.zeros((64, 64), np.float32)), "zero"),
        (Cutout(np.full((64, 64), np.nan, np.float32)), "blank"),
    ],
)
def test_an_empty_image_is_rejected_with_its_reason(model, cutout, reason):
    assert reason in model.encode([cutout]).rejected[0]


def test_a_photograph_is_neither_clipped_nor_cropped():
    levels = np.random.default_rng(0).integers(0, 256, (256, 384))
    assert np.array_equal(
        to_grey(picture(levels / 255), shipped_preparation()).pixels, levels[::-1]
    )


@pytest.mark.parametrize("shape", [(8, 8), (9, 20_000), (20_000, 9), (2000, 3000)])
def test_a_picture_of_any_size_is_described_at_one_area(model, shape):
    cutout = picture(np.random.default_rng(0).random(shape, np.float32))
    assert to_grey(cutout, shipped_preparation()).pixels.size == pytest.approx(AREA_PX, rel=0.01)
    assert model.encoder.describe([cutout], preview=True)[0].preview.shape == (64, 64)


def test_an_enlarged_dimmer_copy_finds_its_original(model, examples):
    large = Image.fromarray(examples.cutouts[1].pixels).resize((900, 600))
    copy = picture(0.2 + 0.5 * np.asarray(large))
    vectors = model.encode([copy, *examples.cutouts[:4]]).vectors.astype(float)
    assert np.linalg.norm(vectors[1:] - vectors[0], axis=1).argmin() == 1


def test_a_picture_shrunk_for_training_is_seen_as_the_large_one_is():
    large = picture(np.random.default_rng(0).random((900, 1200)))
    small = shrink(large)
    assert small.pixels.size < 1.01 * AREA_PX
    assert np.array_equal(*(to_grey(one, shipped_preparation()).pixels for one in (large, small)))


def test_a_preview_has_row_0_at_the_bottom(model):
    preview = model.encoder.describe([picture(RAMP.pixels.T)], preview=True)[0].preview
    assert preview[0, 32] < 10 and preview[-1, 32] > 245


def test_transparent_pixels_are_counted(model, texture):
    cutout = texture("blobs", 100)
    cutout.pixels[:, :18] = np.nan
    columns = model.encode([cutout]).columns
    assert columns["blank_fraction"][0] == pytest.approx(0.1)
    assert columns["likely_class"][0] == "blobs"


def test_a_map_is_described_whatever_its_unit_edge_or_neighbours(model):
    plain, crowded = double_source(0), double_source(0)
    crowded.pixels[:, :30] = np.nan
    crowded.pixels[125:129, 125:129] = 20
    point = replace(plain, pixels=np.outer(*[np.exp(-((np.arange(150) - 74.5) ** 2) / 3)] * 2))
    point = replace(point, pixels=point.pixels.astype(np.float32))
    encoded = model.encode(
        [plain, double_source(0, unit=2.0**-20), crowded, point], thumbnails=True
    )
    first, rescaled, *others = encoded.descriptors
    assert np.array_equal(first, rescaled)
    same, different = np.linalg.norm(others - first, axis=1)
    assert same < different / 2
    assert encoded.columns["keypoints"].all() and len(encoded.thumbnails) == 4


@pytest.mark.parametrize("missing", ["mahotas", "cv2"])
def test_without_the_extra_a_model_loads_and_encoding_names_the_extra(model, tmp_path, missing):
    model.save(tmp_path / "m")
    script = f"""
import sys
sys.modules.update(dict.fromkeys([{missing!r}, "sklearn", "torch"]))
import numpy as np
from cosfiredb.encoders.model import load_model
from cosfiredb.errors import MissingExtraError
from cosfiredb.images.cutout import Cutout
model = load_model(sys.argv[1])
try:
    model.encode([Cutout(np.eye(32, dtype=np.float32), is_picture=True)])
except MissingExtraError as error:
    print(error)
"""
    command = [sys.executable, "-c", script, tmp_path / "m"]
    assert "pip install '.[surf]'" in subprocess.check_output(command, text=True)
