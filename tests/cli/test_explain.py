import numpy as np
import pytest
from astropy.io import fits
from PIL import Image

import cosfiredb
from cosfiredb.encoders.cosfire.shared_filters import shared_filters
from cosfiredb.encoders.model import load_model
from cosfiredb.images.cutout import Cutout
from cosfiredb_indexer.explanation import explain
from cosfiredb_indexer.ingest import ingest
from cosfiredb_indexer.ingest.recutting import recut
from cosfiredb_indexer.simulation import draw_source, write_field


@pytest.fixture
def survey(tmp_path):
    mosaic, catalogue = write_field(tmp_path, 6, mix={"FRII": 1, "Bent": 1}, density_per_deg2=200)
    ingest(tmp_path / "my.db", [mosaic], catalogue=catalogue, workers=1)
    with cosfiredb.open(tmp_path / "my.db") as db:
        yield db, list(db.select()["id"]), mosaic


def test_keypoints_follow_a_source_that_is_turned():
    pixels = draw_source("Bent", np.random.default_rng(3), size_px=30)
    cutouts = [Cutout(np.ascontiguousarray(one), beam_px=3) for one in (pixels, np.rot90(pixels))]
    _, shared = shared_filters(load_model(), cutouts, count=5)
    assert len({one.bank for one in shared}) == 5
    for fit, turned in (one.fits for one in shared):
        assert fit.excess > 0
        middle = 74.5 + 74.5j
        assert turned.keypoints - middle == pytest.approx(-1j * (fit.keypoints - middle), abs=0.1)
    bright = np.concatenate([one.fits[0].keypoints[one.fits[0].is_on] for one in shared])
    assert np.median(pixels[bright.imag.round().astype(int), bright.real.round().astype(int)]) > 0.1


def test_a_stored_source_is_cut_again_as_it_was_ingested(survey):
    db, ids, mosaic = survey
    mosaic.touch()
    again = db.model.encode(recut(db, name).cutout for name in ids)
    assert np.array_equal(again.codes, db.codes(ids)[0])


def test_explain_draws_an_id_beside_a_file(survey, cli, tmp_path):
    db, ids, _ = survey
    fits.writeto(tmp_path / "$_{.fits", draw_source("FRII", np.random.default_rng(0)))
    result = cli("explain", db.path, ids[0], tmp_path / "$_{.fits", "-o", tmp_path / "why.png")
    assert (result.exit_code, result.stderr) == (0, "")
    assert "Hamming distance" in result.stdout
    with Image.open(tmp_path / "why.png") as picture:
        assert picture.width > picture.height > 400


def test_explain_falls_back_on_thumbnails_and_says_so(survey, cli, tmp_path):
    db, ids, mosaic = survey
    with fits.open(mosaic, "update") as hdus:
        hdus[0].data[:] = hdus[0].data[::-1].copy()
    result = cli("explain", db.path, *ids[:2], "-o", tmp_path / "why.svg")
    assert result.exit_code == 0
    assert result.stderr.count("from its thumbnail") == 2
    hits = dict(db.search(id=ids[0]).iterrows("id", "distance"))
    assert f"Hamming distance {hits[ids[1]]} of" in result.stdout


def test_explain_finds_an_image_that_has_moved(survey, cli, tmp_path):
    db, ids, mosaic = survey
    (archive := tmp_path / "archive").mkdir()
    mosaic.rename(archive / mosaic.name)
    command = ["explain", db.path, *ids[:2], "-o", tmp_path / "why.svg", "--filters", 1]
    assert "--images" in cli(*command).stderr
    result = cli(*command, "--images", archive)
    assert (result.exit_code, result.stderr) == (0, "")


def test_sources_of_several_databases_are_explained_and_cut_out(survey, cli, tmp_path):
    db, ids, _ = survey
    fits.writeto(tmp_path / "lone.fits", draw_source("FRII", np.random.default_rng(0)))
    ingest(tmp_path / "other.db", tmp_path / "lone.fits", workers=1)
    paths = [db.path, tmp_path / "other.db"]
    with cosfiredb.open(paths) as both:
        for name in (ids[0], "lone"):
            assert np.array_equal(
                db.model.encode([recut(both, name).cutout]).codes, both.codes([name])[0]
            )
    (tmp_path / "ids.txt").write_text(f"{ids[0]}\nlone\n")
    result = cli("cutouts", *paths, tmp_path / "ids.txt", "-o", tmp_path / "out", "--no-sheet")
    assert result.exit_code == 0
    assert len(list((tmp_path / "out").glob("*.fits"))) == 2


def test_a_thumbnail_gives_back_the_whole_source(tmp_path):
    mosaic, catalogue = write_field(tmp_path, 8, mix={"Ring": 1}, density_per_deg2=200)
    ingest(tmp_path / "my.db", [mosaic], catalogue=catalogue, workers=1)
    mosaic.unlink()
    with cosfiredb.open(tmp_path / "my.db") as db:
        ids = list(db.select()["id"])
        again = db.model.encode(recut(db, name).cutout for name in ids)
        assert np.median(np.bitwise_count(again.codes ^ db.codes(ids)[0]).sum(axis=1)) < 32


def test_explain_takes_ids_as_a_search_does(survey, cli, tmp_path):
    db, ids, _ = survey
    (name,) = db.surveys
    output = ["-o", tmp_path / "why.svg", "--filters", 1]
    result = cli("explain", db.path, f"{name}:{ids[0]}", ids[0], *output)
    assert (result.exit_code, result.stderr) == (0, "")
    assert "Hamming distance 0 of" in result.stdout
    assert cli("explain", db.path, *ids[:2], "-o", db.path / "why.png").exit_code == 2


def test_explain_names_what_is_wrong(survey, cli, tmp_path):
    db, ids, _ = survey
    fits.writeto(tmp_path / "blank.fits", np.zeros((50, 50)))
    for other, output, cause in [
        ("nobody", "why.png", "nobody"),
        ("missing.fits", "why.png", "missing.fits"),
        (tmp_path / "blank.fits", "why.png", "every pixel is zero"),
        (ids[1], "why.txt", ".png"),
    ]:
        result = cli("explain", db.path, ids[0], other, "-o", tmp_path / output)
        assert result.exit_code == 1
        assert cause in result.stderr
        assert not (tmp_path / output).exists()


def test_the_function_takes_an_open_database_and_an_array(survey):
    db, ids, _ = survey
    pixels = draw_source("FRII", np.random.default_rng(0))
    explanation = explain(db, ids[0], pixels, filters=2)
    assert explanation.distance == dict(db.search(image=pixels).iterrows("id", "distance"))[ids[0]]
    assert len(explanation.figure.axes) == 6
