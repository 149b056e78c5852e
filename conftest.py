"""The examples in docstrings run in a temporary folder, beside a small simulated database."""

import shutil
from pathlib import Path

import numpy as np
import pytest
from astropy.io import fits

import cosfiredb


@pytest.fixture(scope="session")
def example_files(tmp_path_factory):
    from cosfiredb_indexer.ingest import ingest
    from cosfiredb_indexer.simulation import draw_source, write_field

    folder = tmp_path_factory.mktemp("examples")
    mosaic, catalogue = write_field(folder, 24, faintest_snr=20, density_per_deg2=300)
    ingest(folder / "survey.db", mosaic, catalogue=catalogue, survey="sim", workers=1)
    fits.writeto(folder / "source.fits", draw_source("FRII", np.random.default_rng(0)))
    return folder


@pytest.fixture(autouse=True)
def example_folder(request):
    if not isinstance(request.node, pytest.DoctestItem):
        yield
        return
    files, folder, monkeypatch, names = map(
        request.getfixturevalue, ["example_files", "tmp_path", "monkeypatch", "doctest_namespace"]
    )
    monkeypatch.chdir(shutil.copytree(files, folder, dirs_exist_ok=True))
    with cosfiredb.open("survey.db", "w") as db:
        source_id = str(db.select(limit=1)["id"][0])
        names.update(cosfiredb=cosfiredb, np=np, Path=Path, db=db, source_id=source_id)
        yield
