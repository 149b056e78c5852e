"""Encoders from other packages, found through real entry points."""

import importlib
import os
import shutil
import subprocess
import sys
import tomllib
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest
from astropy.io import fits
from astropy.table import Table

import cosfiredb
from cosfiredb.codes import hamming
from cosfiredb.encoders import Cutout, fit_hasher
from cosfiredb_indexer.ingest import ingest, read_sources
from cosfiredb_indexer.simulation import write_field

EXAMPLE = Path(__file__).parents[2] / "examples" / "dinov2"
PLUGIN = """
from dataclasses import dataclass
import numpy as np
from cosfiredb.encoders import Description, Encoder, RejectedSourceError

@dataclass(frozen=True)
class PixelEncoder(Encoder):
    weights: np.ndarray
    power: float = 1.0
    kind, batch_size, batches = "pixels", 8, []

    def window_px(self, *, beam_px, size_px):
        return 21

    def describe(self, cutouts, *, preview=False):
        self.batches.append(len(cutouts))
        if not all(cutout.pixels.any() for cutout in cutouts):
            raise RejectedSourceError("it is empty")
        return [Description(c.pixels.ravel()[:300] ** self.power @ self.weights) for c in cutouts]
"""


def install(folder, package, encoders):
    """Write the metadata that pip would."""
    metadata = folder / f"{package.replace('-', '_')}-1.dist-info"
    metadata.mkdir(parents=True)
    (metadata / "METADATA").write_text(f"Metadata-Version: 2.1\nName: {package}\nVersion: 1\n")
    lines = [f"{kind} = {target}" for kind, target in encoders.items()]
    (metadata / "entry_points.txt").write_text("\n".join(["[cosfiredb.encoders]", *lines]))
    return metadata


def python(*arguments, site=None):
    paths = [*filter(None, [site]), *sys.path]
    environment = os.environ | {"PYTHONPATH": os.pathsep.join(map(str, paths))}
    command = [sys.executable, *map(str, arguments)]
    return subprocess.run(command, env=environment, capture_output=True, text=True, timeout=300)


def command(*arguments, site=None):
    return python("-m", "cosfiredb_indexer", *arguments, site=site)


@pytest.fixture
def encoder(tmp_path, monkeypatch):
    encoders = {"pixels": "pixel_plugin:PixelEncoder", "cosfire": "pixel_plugin:PixelEncoder"}
    install(tmp_path / "site", "pixel-plugin", encoders)
    (tmp_path / "site" / "pixel_plugin.py").write_text(PLUGIN)
    monkeypatch.syspath_prepend(tmp_path / "site")
    weights = np.random.default_rng(0).normal(size=(300, 100))
    yield importlib.import_module("pixel_plugin").PixelEncoder(weights)
    del sys.modules["pixel_plugin"]


@pytest.fixture
def noise():
    return [Cutout(pixels) for pixels in np.random.default_rng(1).random((20, 21, 21), np.float32)]


def test_a_plugins_model_survives_its_file(encoder, noise, tmp_path):
    model = cosfiredb.Model.fit(replace(encoder, power=2.0), noise, bits=64)
    model.save(tmp_path / "pixels.model")
    copy = cosfiredb.load_model(tmp_path / "pixels.model")
    assert (copy.fingerprint, copy.encoder.power) == (model.fingerprint, 2)
    assert np.array_equal(copy.encode(noise).codes, model.encode(noise).codes)


def test_a_plugin_cannot_replace_a_built_in_kind(encoder, model):
    assert type(cosfiredb.Model.from_bytes(model.to_bytes()).encoder) is type(model.encoder)


def test_cutouts_come_in_batches_and_a_bad_one_is_rejected_alone(encoder, noise):
    model = cosfiredb.Model.fit(encoder, iter(noise))
    assert encoder.batches == [8, 8, 4]
    spoilt = list(noise)
    spoilt[3], spoilt[17] = (Cutout(np.full((21, 21), fill, np.float32)) for fill in (0, np.nan))
    encoded = model.encode(spoilt)
    assert encoded.rejected == {3: "it is empty", 17: "its descriptor is not finite"}
    assert np.array_equal(encoded.codes, model.encode(noise).codes[encoded.kept])


def test_a_model_that_could_not_be_read_again_is_not_saved(encoder, noise, tmp_path):
    type(encoder).kind = "unlisted"
    with pytest.raises(cosfiredb.ModelError, match="'unlisted' has no entry point"):
        cosfiredb.Model.fit(encoder, noise).save(tmp_path / "lost.model")


def test_without_its_encoder_a_database_opens_and_says_what_to_install(encoder, tmp_path, cli):
    mosaic, catalogue = write_field(tmp_path, 12)
    sources = read_sources(mosaic, catalogue=catalogue, window_px=encoder.window_px)
    model = cosfiredb.Model.fit(encoder, (cutout for _, cutout in sources))
    path = tmp_path / "pixels.db"
    assert ingest(path, mosaic, catalogue=catalogue, model=model).ok
    shutil.rmtree(tmp_path / "site")
    path = path.rename(tmp_path / "copy.db")  # This process remembers the first one's model.
    with cosfiredb.open(path) as db:
        assert len(db.search(id=db.select()["id"][0], k=5)) == 5
    for verb in ("info", "check", "anomalies"):
        assert cli(verb, path).exit_code == 0
    for arguments in (
        ["search", path, "--image", mosaic],
        ["ingest", path, mosaic, "--catalogue", catalogue],
    ):
        result = cli(*arguments)
        assert result.exit_code == 1
        assert "not installed. Install the package 'pixel-plugin'." in result.output


@pytest.mark.parametrize("features", [3, 40, 384])
def test_the_generic_hasher_keeps_neighbours(features):
    rng = np.random.default_rng(features)
    embeddings = 1e3 + rng.normal(size=(1500, features)) / np.arange(1, features + 1)
    hashes = fit_hasher(embeddings[:500]).hash(embeddings[500:])
    exact = embeddings[500:] - embeddings[:500].mean(axis=0)
    exact /= np.linalg.norm(exact, axis=1, keepdims=True)
    nearest = np.argsort(-exact[:100] @ exact.T)[:, 1:2]
    vectors = hashes.vectors.astype(float)
    by_vector = np.linalg.norm(vectors[:100, None] - vectors, axis=2)
    for distances, depth in ((hamming(hashes.codes[:100], hashes.codes), 30), (by_vector, 4)):
        assert (np.argsort(distances)[:, :depth] == nearest).any(axis=1).mean() >= 0.95


@pytest.mark.parametrize("sample", [[], [[1, 2]], [[1, 2], [1, 2]], [[1, 2], [np.nan, 0]], [1, 2]])
def test_a_useless_sample_is_refused(sample):
    with pytest.raises(cosfiredb.InputError, match="two different rows"):
        fit_hasher(sample)


def test_the_dinov2_example_indexes_and_searches_by_image(tmp_path):
    project = tomllib.loads((EXAMPLE / "pyproject.toml").read_text())["project"]
    site, model, path = tmp_path / "site", tmp_path / "dinov2.model", tmp_path / "dinov2.db"
    install(site, project["name"], project["entry-points"]["cosfiredb.encoders"])
    shutil.copy(EXAMPLE / "cosfiredb_dinov2.py", site)
    mosaic, catalogue = write_field(tmp_path, 20, mix={"FRI": 1, "FRII": 1}, faintest_snr=20)
    row, cutout = next(read_sources(mosaic, catalogue=catalogue))
    x, y = (round(at) - 60 for at in cutout.centre)
    fits.writeto(tmp_path / "source.fits", cutout.pixels[y : y + 121, x : x + 121])

    made = python("-m", "cosfiredb_dinov2", mosaic, catalogue, model, site=site)
    assert made.returncode == 0, made.stderr
    filled = command("ingest", path, mosaic, "--catalogue", catalogue, "--model", model, site=site)
    assert "20 ingested" in filled.stdout, filled.stderr
    hits = tmp_path / "hits.csv"
    found = command("search", path, "--image", tmp_path / "source.fits", "-o", hits, site=site)
    assert found.returncode == 0, found.stderr
    assert Table.read(hits)["id"][0] == row["id"]
