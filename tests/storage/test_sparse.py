"""Columns that few sources have: what they cost, and that they read and filter as any other."""

import copy
import gc
import pickle
import shutil
import weakref
from dataclasses import replace

import numpy as np
import pyarrow as pa
import pytest
from astropy.table import MaskedColumn, Table, vstack

import cosfiredb
from cosfiredb.storage.draft import Draft
from cosfiredb.storage.records.blocks import Rows
from cosfiredb.storage.records.manifest import BLOCK, SCORES, row_key
from tests.storage.helpers import LAYOUT, add, sources

KINDS = {
    "real": lambda rng, n: rng.normal(size=n),
    "single": lambda rng, n: rng.normal(size=n).astype("f4"),
    "whole": lambda rng, n: rng.integers(-300, 300, n),
    "flag": lambda rng, n: rng.random(n) < 0.5,
    "word": lambda rng, n: rng.choice(["a", "é", ""], n),
    "name": lambda rng, n: np.char.add("n", rng.integers(10**6, size=n).astype(str)),
}
FILTERS = {
    "real > 0.5": lambda row: row["real"] is not None and row["real"] > 0.5,
    "not single > 0": lambda row: row["single"] is not None and row["single"] <= 0,
    "whole is null": lambda row: row["whole"] is None,
    "whole is null or whole > 200": lambda row: row["whole"] is None or row["whole"] > 200,
    "flag and word != 'a'": lambda row: bool(row["flag"]) and row["word"] in ("é", ""),
    "word is not null": lambda row: row["word"] is not None,
    "name like 'n1%' or real < -1": lambda row: (
        (row["name"] or "").startswith("n1") or (row["real"] or 0) < -1
    ),
}


def add_with(db, count, columns, *, first=0, survey):
    table, arrays = sources(count, seed=first, first=first)
    db.add(table | columns, **arrays, survey=survey)


def segment_bytes(db):
    return sum(path.stat().st_size for path in (db.path / "segments").iterdir())


@pytest.mark.parametrize("seed", range(4))
def test_any_share_of_values_reads_and_filters_as_brute_force(db, small_thresholds, seed):
    rng, rows = np.random.default_rng(seed), {}
    for first in range(0, 1000, 200):
        columns = {
            name: pa.array(make(rng, 200), mask=rng.random(200) >= rng.choice([0, 0.02, 0.4, 1]))
            for name, make in KINDS.items()
        }
        add_with(db, 200, columns, first=first, survey=f"from {first}")
        rows |= {f"s{first + n}": row for n, row in enumerate(pa.table(columns).to_pylist())}

    def remove():
        gone = rng.choice(list(rows), 100, replace=False).tolist()
        db.remove(gone)
        for name in gone:
            del rows[name]

    def repair():
        shutil.rmtree(db.path / "segments")
        db.check(repair=True)

    for step in (remove, db.reindex, remove, repair):
        step()
        assert db.check().ok
        assert pa.concat_tables(db.scan(columns=KINDS)).to_pylist() == list(rows.values())
        for where, passes in FILTERS.items():
            wanted = [name for name, row in rows.items() if passes(row)]
            assert db.select(where=where)["id"].tolist() == wanted
            hits = db.search(code=bytes(32), k=1000, where=where)
            assert sorted(hits["id"]) == sorted(wanted)
            for name in KINDS:
                assert hits[name].tolist() == [rows[id_][name] for id_ in hits["id"]]


def test_a_sparse_column_is_converted_and_widened(db):
    add(db, 100, survey="narrow")
    add_with(db, 2, {"rms": MaskedColumn([1, 2], unit="Jy"), "field": [7, 8]}, survey="a")
    db.reindex()
    add_with(db, 2, {"rms": MaskedColumn([500, 3000], unit="mJy"), "field": ["x", "8"]}, survey="b")
    for _ in range(2):
        assert db.select(where="rms > 1.5")["rms"].tolist() == [2, 3]
        assert db.select(where="field = '8'")["survey"].tolist() == ["a", "b"]
        db.reindex()


def test_columns_cost_only_their_own_sources(db):
    add(db, 20_000, survey="narrow")
    before = segment_bytes(db)
    add_with(db, 100, {f"c{n}": np.arange(100.0) + n for n in range(50)}, survey="wide")
    db.update({"id": ["narrow:s7"], "note": ["odd"]})
    db.set_scores("rating", [5, 9000], [1, 2])
    assert segment_bytes(db) < before + 2 * 100 * 50 * 8
    db.reindex()
    assert segment_bytes(db) < before + 2 * 100 * 50 * 8
    with db._store.read() as reader:
        assert sum(size for _, size in reader.keys(SCORES, SCORES + b"\xff")) < 100
    assert db.select(where="rating > 0")["id"].tolist() == ["s5", "s9000"]

    start = pa.total_allocated_bytes()
    (table,) = db.scan(survey="narrow", columns=[f"c{n}" for n in range(50)])
    assert table["c7"].null_count == 20_000
    assert pa.total_allocated_bytes() - start < 20_000 * 8


def test_check_finds_a_value_that_the_records_lack(db):
    add_with(db, 5, {"own": range(5)}, survey="a")
    add(db, 50, survey="b")
    db.reindex()
    with Draft(db._store) as draft:
        rows = Rows.from_bytes(draft.need(row_key(BLOCK, 0)))
        columns = {name: values for name, values in rows.columns.items() if name != "own"}
        draft.changes[row_key(BLOCK, 0)] = replace(rows, columns=columns).to_bytes()
    assert "disagrees with LMDB in its column 'own'" in db.check().problems[0]
    assert db.check(repair=True).ok
    assert db.count(where="own is not null") == 0


@pytest.fixture
def surveys(db):
    for name in "abc":
        own = MaskedColumn(np.arange(30.0), unit="km", description="A length")
        add_with(db, 30, {f"{name}_km": own, f"{name}_text": ["x"] * 30}, survey=name)
    return db


def test_every_page_has_every_column(surveys):
    for options in ({}, {"offset": 80}, {"offset": 500}, {"survey": "a"}):
        hits = surveys.search(code=bytes(32), **options)
        names = hits.colnames
        assert [name for name in names if name in surveys.columns] == list(surveys.columns)
        assert list(hits.columns) == names
        assert (hits["c_km"].dtype, hits["c_text"].dtype.kind) == (float, "U")


@pytest.mark.parametrize(
    "use",
    [
        Table,
        copy.deepcopy,
        lambda table: pickle.loads(pickle.dumps(table)),  # noqa: S301
        lambda table: table[:],
        lambda table: vstack([table, table])[: len(table)],
        lambda table: Table(rows=list(table), names=table.colnames),
    ],
)
def test_a_result_is_a_whole_astropy_table(surveys, use):
    wanted = pa.concat_tables(surveys.scan()).to_pydict()
    table = use(surveys.select())
    assert {name: table[name].tolist() for name in ("id", "a_km", "c_km")} == {
        name: wanted[name] for name in ("id", "a_km", "c_km")
    }
    assert table.colnames == list(wanted)


def test_a_column_read_late_is_like_any_other(surveys):
    table = surveys.select()
    assert (table[31]["b_km"], table[0]["b_km"]) == (1, np.ma.masked)
    with pytest.raises(KeyError):
        table["missing"]
    column = table["b_km"]
    made = MaskedColumn(column.data, name="b_km", unit="km", description="A length")
    assert vars(column).keys() == vars(made).keys()
    for own in (column, column[1:][1:], column.copy(), column.filled()):
        assert (own.name, own.unit, own.description) == ("b_km", "km", "A length")
    column[0], column.fill_value, column.meta["mine"] = 7, -1, True
    column.name = "renamed"
    assert table["renamed"].filled()[:2].tolist() == [7, -1]
    again = surveys.select()["b_km"]
    assert (again.mask[0], again.fill_value, again.meta) == (True, made.fill_value, {})


@pytest.mark.parametrize("ending", ["close", "commit"])
def test_a_result_keeps_its_values_and_no_files(surveys, ending):
    table, view = surveys.select(), weakref.ref(surveys._current())
    if ending == "close":
        surveys.close()
    else:
        surveys.remove(survey="b")
        surveys.reindex()
        assert len(surveys) == 60
    gc.collect()
    assert view() is None
    assert table["b_km"].compressed().tolist() == list(range(30))


def test_an_id_is_found_among_many_surveys(tmp_path):
    with cosfiredb.create(tmp_path / "many", **LAYOUT) as db:
        table, arrays = sources(500)
        names = [f"survey {n % 50}" for n in range(500)]
        db.add(table | {"survey": names}, **arrays)
        assert db.get(table["id"], columns=["survey"])["survey"].tolist() == names
        assert db.get("s77")["survey"].tolist() == ["survey 27"]


@pytest.mark.parametrize("value", [0.5, 7, True, "text"])
def test_scores_can_clear_a_column_of_any_kind(db, value):
    add_with(db, 3, {"own": [value, None, None]}, survey="a")
    db.set_scores("own", [0], [np.nan])
    assert db.count(where="own is null") == 3
    assert db.select()["own"].tolist() == [None] * 3
    assert db.check().ok
