import json

import numpy as np
import pyarrow.parquet as pq
import pytest
from astropy.table import Table

import cosfiredb


@pytest.fixture(scope="module")
def db(tmp_path_factory):
    numbers = np.arange(2500)
    records = {
        "id": [f"s{n}" for n in numbers],
        "ra": np.where(numbers == 3, np.nan, numbers / 10),
        "dec": np.where(numbers == 3, np.nan, -1.0),
        "flux_mjy": np.where(numbers == 1, np.nan, numbers),
        "_hidden": numbers,
    }
    with cosfiredb.create(tmp_path_factory.mktemp("export") / "own.db", bits=64) as database:
        database.add(records, codes=np.zeros((2500, 8), np.uint8))
        yield database


@pytest.mark.parametrize("name", ["a.csv", "a.ECSV", "a.fits", "a.vot", "a.xml"])
def test_every_row_is_written_across_chunks(cli, db, tmp_path, monkeypatch, name):
    monkeypatch.setattr("cosfiredb_indexer.cli.commands.export._CELLS_A_CHUNK", 7000)
    result = cli("export", db.path, "-o", tmp_path / name)
    assert (result.exit_code, result.stdout) == (0, "") and "2,500 rows" in result.stderr
    table = Table.read(tmp_path / name, format="ascii.ecsv" if "ECSV" in name else None)
    assert table.colnames == ["id", "ra", "dec", "survey", "flux_mjy", "peak_mjy", "size_arcsec"]
    assert table["flux_mjy"].tolist() == [0, None, *range(2, 2500)]


def test_filters_columns_and_provenance(cli, db, tmp_path):
    words = ("--where", "flux_mjy < 4", "--cone", 0, -1, 5, "--columns", "_hidden,id")
    cli("export", db.path, *words, "-o", tmp_path / "a.parquet")
    table = pq.read_table(tmp_path / "a.parquet")
    assert table.column_names == ["id", "ra", "dec", "survey", "_hidden"]
    assert table["id"].to_pylist() == ["s0", "s2"]
    assert json.loads(table.schema.metadata[b"cosfiredb"])["database_version"] == db.version
    assert cli("export", db.path, *words, "--format", "csv").stdout.splitlines()[1:] == [
        "s0,0,-1,default,0",
        "s2,0.2,-1,default,2",
    ]


def test_what_is_left_out_is_said(cli, db, tmp_path):
    assert "no position: 1 row" in cli("export", db.path, "-o", tmp_path / "a.reg").stderr
    cli("export", db.path, "-o", tmp_path / "a.html")
    page = (tmp_path / "a.html").read_text()
    assert page.count("<figure") == 2000 and "first of 2,500 sources" in page


def test_a_mistake_writes_nothing(cli, db, tmp_path):
    assert cli("export", db.path).exit_code == 2
    assert cli("export", db.path, "--where", "flux_mjy >", "-o", tmp_path / "a.csv").exit_code == 1
    assert cli("export", tmp_path / "none.db", "-o", tmp_path / "a.csv").exit_code == 1
    assert not list(tmp_path.iterdir())
