import numpy as np
import pytest
from astropy.table import Table, vstack

import cosfiredb
from cosfiredb_indexer.ingest import given, ingest
from cosfiredb_indexer.ingest.inputs.spool_cache import FEWEST_ROWS, FOLDER


def write_survey(path, *skies, flux_factor=1):
    """Write the rows of some fields, one without a position, and very many that lie elsewhere."""
    rows = vstack([sky.rows for sky in skies], metadata_conflicts="silent")
    rows.keep_columns(["Source_Name", "RA", "DEC", "Total_flux"])
    rows["Total_flux"] *= flux_factor
    far = Table({"Source_Name": np.char.add("far", np.arange(FEWEST_ROWS).astype(str))})
    far["RA"], far["DEC"] = np.linspace(0, 360, FEWEST_ROWS, endpoint=False), -80.0
    far["DEC"][7] = 95
    vstack([rows, far]).write(path, overwrite=True)
    return path


@pytest.fixture
def started(tmp_path, sky, other_sky):
    """A database of the first field, and a call that ingests the second."""
    db, catalogue = tmp_path / "db", write_survey(tmp_path / "all.fits", sky, other_sky)
    first = ingest(db, sky.mosaic(tmp_path / "a.fits"), catalogue=catalogue, workers=1)
    mosaic = other_sky.mosaic(tmp_path / "b.fits")
    return db, first, lambda: ingest(db, mosaic, catalogue=catalogue, workers=1)


def test_a_large_catalogue_is_read_once_for_all_its_fields(started, other_sky, monkeypatch):
    _, first, second = started
    monkeypatch.delattr(given, "open_catalogue")
    summary = second()
    assert summary.ingested == len(other_sky.ids)
    assert summary.rejected == 1
    assert summary.rejected_rows() == first.rejected_rows()
    assert summary.recognised[:3] == first.recognised[:3]


def test_a_corrected_catalogue_is_read_again(started, tmp_path, sky, other_sky):
    db, _, second = started
    write_survey(tmp_path / "all.fits", sky, other_sky, flux_factor=2)
    second()
    with cosfiredb.open(db) as opened:
        flux = opened.get(other_sky.ids[0])["flux_mjy"]
    assert flux == pytest.approx(2 * other_sky.rows["Total_flux"][0], rel=1e-5)
    assert len(list((db / FOLDER).iterdir())) == 1


@pytest.mark.parametrize("length", [0, 5, 100_000])
def test_a_cache_that_is_cut_short_is_made_again(started, other_sky, length):
    db, _, second = started
    (kept,) = (db / FOLDER).iterdir()
    whole = kept.read_bytes()
    kept.write_bytes(whole[:length])
    assert second().ingested == len(other_sky.ids)
    assert kept.read_bytes() == whole
