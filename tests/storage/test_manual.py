"""The examples in the manual's pages on the library and the database run as they are written."""

import re
import shlex
import shutil

import astropy.units as u
import numpy as np
import pyarrow as pa
import pytest
from astropy.io import fits
from mocpy import MOC

import cosfiredb
from cosfiredb.storage.records.identity import key_hashes
from cosfiredb_indexer.ingest import ingest
from cosfiredb_indexer.simulation import beam_noise, draw_source, write_field
from tests.conftest import ROOT


def page(name):
    return (ROOT / "docs" / f"{name}.md").read_text()


def blocks(name, language):
    found = re.findall(rf"^```{language}\n(.*?)^```", page(name), re.DOTALL | re.MULTILINE)
    assert found
    return "\n".join(found)


def run(code, **names):
    exec(code, names)  # noqa: S102
    return names


@pytest.fixture(scope="module")
def field(tmp_path_factory):
    folder, rng = tmp_path_factory.mktemp("manual"), np.random.default_rng(0)
    mosaic, catalogue = write_field(folder, 100)
    ingest(folder / "survey.db", mosaic, catalogue=catalogue, workers=1)
    fits.writeto(
        folder / "source.fits", 80 * draw_source("FRII", rng) + beam_noise((150, 150), 3, rng)
    )
    return folder


@pytest.fixture
def beside_a_survey(field, tmp_path, monkeypatch):
    monkeypatch.chdir(shutil.copytree(field, tmp_path / "work"))


def test_python(beside_a_survey):
    assert len(run(blocks("python", "python"))["hits"]) == 20


def test_operations(beside_a_survey, cli):
    for line in blocks("operations", "sh").split("\n"):
        if line:
            assert cli(*shlex.split(line)[1:]).exit_code == 0, line


def test_format(beside_a_survey):
    key_hash = run(blocks("format", "python"))["key_hash"]
    keys = [("lotss", "ILTJ133512.34+543210.9"), ("é", "12345678")]
    stored = key_hashes(*map(pa.array, zip(*keys, strict=True)))
    assert [key_hash(*key) for key in keys] == stored.tolist()


def test_filters(tmp_path, monkeypatch):
    """Every example keeps one of two sources."""
    monkeypatch.chdir(tmp_path)
    MOC.from_cone(180 * u.deg, 45 * u.deg, radius=1 * u.deg, max_depth=8).save("footprint.fits")
    table = {
        "id": ["ILTJ133512.34+543210.9", "b"],
        "survey": ["lotss", "emu"],
        "ra": [180.1, 0],
        "dec": [45.2, -1],
        "flux_mjy": [2.0, 20.0],
        "peak_mjy": [None, 5.0],
        "size_arcsec": [6, 30],
        "S_Code": ["S", "M"],
        "resolved": [True, True],
        "confused": [False, True],
        "Total flux": [0.1, 0.2],
        "host": ["Stephan's Quintet", None],
    }
    conditions, regions = page("filters").split("## Regions")
    example = re.compile(r"^\| `(.+?)` \|", re.MULTILINE)
    filters = [{"where": where} for where in example.findall(conditions)]
    filters += [run(f"one = dict({text})")["one"] for text in example.findall(regions)]
    assert len(filters) > 15
    with cosfiredb.create("db", bits=8) as db:
        db.add(table, codes=[[0], [1]])
        for one in filters:
            keeps_both = one.keys() & {"survey", "galactic_latitude"}
            assert db.count(**one) == (2 if keeps_both else 1), one
