import io
import json
import zipfile
from dataclasses import dataclass, replace

import numpy as np
import pytest
from scipy.spatial.distance import cdist, pdist

from cosfiredb.codes import CodeLayout
from cosfiredb.encoders.cosfire import encoder as cosfire
from cosfiredb.encoders.model import Model, load_model
from cosfiredb.errors import ModelError
from cosfiredb.images.cutout import Cutout
from cosfiredb_indexer.simulation import KINDS, beam_noise, draw_source


def edited(model, change):
    """Return a model's file after ``change`` has had its members."""
    with zipfile.ZipFile(io.BytesIO(model.to_bytes())) as archive:
        members = {name: archive.read(name) for name in archive.namelist()}
    change(members)
    buffer = io.BytesIO()
    with zipfile.ZipFile(buffer, "w") as archive:
        for name, content in members.items():
            archive.writestr(name, content)
    return buffer.getvalue()


def nearest(model, queries, references):
    asked, known = (model.encode(one).vectors.astype(np.float32) for one in (queries, references))
    return [model.layout.squared_distances(known - one).argmin() for one in asked]


def test_a_model_survives_its_file(model, cutouts, tmp_path):
    model.save(tmp_path / "copy.model")
    copy = load_model(tmp_path / "copy.model")
    assert copy.fingerprint == model.fingerprint
    assert copy.to_bytes() == model.to_bytes()
    assert np.array_equal(copy.encode(cutouts).codes, model.encode(cutouts).codes)


def test_the_fingerprint_covers_preparation_and_not_notes(model):
    assert replace(model, about={"note": 1}).fingerprint == model.fingerprint
    encoder = replace(model.encoder, preparation=replace(model.encoder.preparation, floor=0.1))
    assert replace(model, encoder=encoder).fingerprint != model.fingerprint


def test_a_new_setting_leaves_an_old_model_its_fingerprint(model, monkeypatch):
    @dataclass(frozen=True)
    class LaterPreparation(cosfire.Preparation):
        taper: float = 0.0

    content = model.to_bytes()
    monkeypatch.setattr(cosfire, "Preparation", LaterPreparation)
    old = Model.from_bytes(content)
    assert old.encoder.to_parts()[0]["preparation"]["taper"] == 0
    assert old.fingerprint == replace(old, about={}).fingerprint == model.fingerprint
    assert old.to_bytes() == content


def test_another_version_of_the_algorithm_is_another_model(model, monkeypatch):
    content, fingerprint = model.to_bytes(), model.fingerprint
    monkeypatch.setattr(cosfire.CosfireEncoder, "version", 2)
    later = Model.from_bytes(Model(model.encoder, model.hasher).to_bytes())
    assert later.fingerprint != fingerprint
    with pytest.raises(ModelError, match=r"needs version 1 of the encoder 'cosfire.*version 2"):
        Model.from_bytes(content)


@pytest.mark.parametrize("size", [1, 5, 16])
def test_codes_do_not_depend_on_the_batch(model, cutouts, size):
    whole = model.encode(cutouts)
    parts = [model.encode(cutouts[at : at + size]) for at in range(0, len(cutouts), size)]
    assert np.array_equal(np.vstack([part.codes for part in parts]), whole.codes)
    assert np.array_equal(np.vstack([part.vectors for part in parts]), whole.vectors)


def test_a_blank_cutout_is_reported_and_the_others_are_encoded(model, cutouts):
    encoded = model.encode([Cutout(np.zeros((9, 9), np.float32)), cutouts[0]], thumbnails=True)
    assert encoded.rejected == {0: "every pixel is zero"}
    assert encoded.kept.tolist() == [1]
    assert len(encoded.thumbnails) == 1


def test_a_source_is_found_turned_mirrored_and_in_other_noise(model):
    rng = np.random.default_rng(1)
    skies = [100 * draw_source(kind, rng) for kind in 8 * KINDS[1:]]
    first, second = (
        [Cutout(view(sky) + beam_noise((150, 150), 3, rng), beam_px=3) for sky in skies]
        for view in (np.asarray, np.transpose)
    )
    assert np.mean(nearest(model, second, first) == np.arange(len(skies))) >= 0.95


def test_point_sources_do_not_share_one_code(model):
    rng = np.random.default_rng(2)
    points = [
        Cutout(20 * draw_source("Compact", rng) + beam_noise((150, 150), 3, rng), beam_px=3)
        for _ in range(60)
    ]
    encoded = model.encode(points)
    assert len(np.unique(encoded.codes, axis=0)) == 60
    assert np.mean(encoded.columns["likely_class"] == "Compact") > 0.9


def observed(kinds, rng, *, snr=100, **drawn):
    skies = [snr * draw_source(kind, rng, **drawn) for kind in kinds]
    return [Cutout(sky + beam_noise((150, 150), 3, rng), beam_px=3) for sky in skies]


def test_a_shape_is_found_at_twice_the_size(model):
    small, large = (
        [
            observed([kind], np.random.default_rng(seed), size_px=size_px)[0]
            for seed, kind in enumerate(20 * ["FRI", "FRII", "Bent"])
        ]
        for size_px in (30, 60)
    )
    assert np.mean(nearest(model, large, small) == np.arange(60)) > 0.6


def test_the_vector_has_its_variance_first_and_the_code_follows_it(model):
    encoded = model.encode(observed(40 * KINDS[:4], np.random.default_rng(3)))
    assert (model.layout.class_dims, model.layout.shape_unit) == (0, 0)
    variances = encoded.vectors.var(axis=0)
    assert variances[:16].sum() > 0.7 * variances.sum()
    bits = np.unpackbits(encoded.codes, axis=1)
    assert np.corrcoef(pdist(encoded.vectors), pdist(bits, "hamming"))[0, 1] > 0.9


def test_point_sources_are_spread_by_their_brightness(model):
    rng = np.random.default_rng(4)
    faint, middling, bright = (
        model.encode(observed(30 * ["Compact"], rng, snr=snr, size_px=0.1)).vectors.astype(float)
        for snr in (10, 50, 300)
    )
    assert cdist(bright, faint).mean() > cdist(bright, middling).mean() > 2 * pdist(bright).mean()


def test_what_fits_no_class_is_other_and_a_poor_match(model):
    rng = np.random.default_rng(5)
    known, rings = (model.encode(observed(kinds, rng)) for kinds in (99 * KINDS[:4], 30 * ["Ring"]))
    assert "Other" not in model.classes
    assert np.mean(rings.columns["likely_class"] == "Other") > 0.8
    assert np.mean(known.columns["likely_class"] == "Other") < 0.1
    is_right = known.columns["likely_class"] == 99 * KINDS[:4]
    chances = known.columns["class_probability"]
    assert chances[is_right].mean() > chances[~is_right].mean() + 0.1
    best = cdist(np.vstack([known.vectors[:40], rings.vectors]), known.vectors[40:]).min(axis=1)
    is_poor = best > model.poor_match_dissimilarity
    assert is_poor[:40].mean() < 0.2 < 0.7 < is_poor[40:].mean()


def test_class_counts_only_as_shapes_differ():
    layout = CodeLayout(64, vector_bytes=2, class_dims=1, shape_unit=10)
    gaps = np.array([[30, 0], [30, 10], [0, 10]], np.float32)
    assert layout.squared_distances(gaps).tolist() == [0, 1000, 100]
    assert replace(layout, shape_unit=0).squared_distances(gaps).tolist() == [900, 1000, 100]


def test_bad_files_are_refused_with_the_cause(model, tmp_path):
    def newer(members):
        members["model.json"] = json.dumps(json.loads(members["model.json"]) | {"format": 99})

    def altered(members):
        members["hasher/planes.npy"] = members["hasher/planes.npy"][:-1] + b"\1"

    def pickled(members):
        buffer = io.BytesIO()
        np.save(buffer, np.array([print], object), allow_pickle=True)
        members["hasher/planes.npy"] = buffer.getvalue()

    for content, cause in [
        (b"text", "not a whole cosfiredb model"),
        (model.to_bytes()[:-999], "not a whole cosfiredb model"),
        (edited(model, newer), "newer cosfiredb"),
        (edited(model, altered), "fingerprint does not match"),
        (edited(model, pickled), "allow_pickle"),
    ]:
        with pytest.raises(ModelError, match=f"mine.model.*{cause}"):
            Model.from_bytes(content, name="mine.model")
    with pytest.raises(ModelError, match=r"missing\.model.*No such file"):
        load_model(tmp_path / "missing.model")
