import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from astropy.io import fits

import cosfiredb
from cosfiredb.errors import QueryError
from cosfiredb.results.writers import json_rows
from cosfiredb.sql import register
from cosfiredb_indexer.simulation import draw_source

duckdb = pytest.importorskip("duckdb")
COUNT = 300


@pytest.fixture
def db(tmp_path):
    rng = np.random.default_rng(0)
    records = {
        "id": [f"s{n}" for n in range(COUNT)],
        "ra": np.arange(COUNT) / 10,
        "dec": np.full(COUNT, -30.0),
        "flux_mjy": np.where(np.arange(COUNT) % 7, rng.uniform(0, 100, COUNT), np.nan),
        'odd "name"': np.arange(COUNT),
        "flag": np.arange(COUNT) % 2 == 0,
        "note": [None] * (COUNT - 1) + ["it's"],
    }
    with cosfiredb.create(tmp_path / "sql.db") as database:
        layout = database.layout
        codes = rng.integers(0, 256, (COUNT, layout.bits // 8), np.uint8)
        vectors = rng.integers(-100, 100, (COUNT, layout.vector_bytes), np.int8)
        database.add(records, codes=codes, vectors=vectors, fingerprint=database.fingerprint)
        yield database


@pytest.fixture
def sql(db):
    settings = {"autoinstall_known_extensions": False, "autoload_known_extensions": False}
    with duckdb.connect(config=settings) as connection:
        register(connection, db)
        yield connection


@pytest.mark.parametrize(
    ("written", "arguments"),
    [
        ("'s5'", {"id": "s5"}),
        ("'s5', 3, skip := 2, rerank := false", {"id": "s5", "k": 3, "offset": 2, "rerank": False}),
        ("id := 's5', filter := 'flux_mjy > 50'", {"id": "s5", "where": "flux_mjy > 50"}),
        ("position := '00:02:00 -30:00:00'", {"id": "s5"}),
        ("ra := 0.5, dec := -30, cone := [2, -30, 0.3]", {"id": "s5", "cone": (2, -30, 0.3)}),
        ("'s5', max_distance := 120", {"id": "s5", "max_distance": 120}),
        ("likes := ['s1', 's2'], unlikes := ['s3']", {"like": ["s1", "s2"], "unlike": ["s3"]}),
        ("'s5', filter := 'flux_mjy < 0'", {"id": "s5", "where": "flux_mjy < 0"}),
    ],
)
def test_sql_and_python_agree(db, sql, written, arguments):
    found = pa.table(sql.sql(f"from sources_search({written})"))
    expected = db.search(**arguments)
    assert found.column_names == expected.colnames and found.to_pylist() == json_rows(expected)


def test_an_image_is_a_query_unless_files_are_forbidden(db, sql, tmp_path):
    path = tmp_path / "double.fits"
    fits.writeto(path, draw_source("FRII", np.random.default_rng(0)))
    query = "select id from sources_search(image := ?, k := 5) order by rank"
    found = sql.execute(query, [str(path)]).fetchall()
    assert [row[0] for row in found] == db.search(image=path, k=5)["id"].tolist()
    sql.execute("set enable_external_access = false")
    with pytest.raises(duckdb.Error, match="may not open files"):
        sql.execute(query, [str(path)]).fetchall()


def test_hits_join_with_parquet(db, sql, tmp_path):
    path = tmp_path / "optical.parquet"
    pq.write_table(pa.table({"id": [f"s{n}" for n in range(COUNT)], "z": range(COUNT)}), path)
    rows = sql.sql(f"select z from sources_search('s0') join '{path}' using (id) order by rank")
    assert [f"s{z}" for (z,) in rows.fetchall()] == db.search(id="s0")["id"].tolist()


def test_a_lateral_join_searches_for_each_row(db, sql):
    rows = sql.sql(
        "select name, hit.id from (values ('s1'), (NULL), ('s2')) targets(name),"
        " sources_search(id := targets.name, k := 2) hit order by name, rank"
    )
    assert rows.fetchall() == [tuple(row) for row in db.search(id=["s1", "s2"], k=2)["query", "id"]]


def test_rows_that_differ_only_in_their_source_are_one_batch(db, sql, monkeypatch):
    wanted = [
        (row, id_)
        for row in range(20)
        for id_ in db.search(id=f"s{row % 8}", k=1 + row % 2, cone=(0.2, -30, 0.05))["id"]
    ]
    calls, search = [], type(db).search
    monkeypatch.setattr(type(db), "search", lambda *a, **k: calls.append(1) or search(*a, **k))
    for example in ("id := 's' || n % 8", "ra := n % 8 / 10, dec := -30"):
        rows = sql.sql(
            f"select n, hit.id from range(20) rows(n), sources_search({example}, k := 1 + n % 2,"
            " cone := [0.2, -30, 0.05]) hit order by n, rank"
        )
        assert rows.fetchall() == wanted
    assert len(calls) == 4


def test_components_lists_a_galaxy_s_rows(db, sql):
    db.update({"id": ["s1", "s2"], "object_id": ["s1", "s1"], "n_components": [2, 2]})
    for components, count in ((False, COUNT - 2), (True, COUNT - 1)):
        assert len(sql.sql(f"from sources_search('s0', 999, components := {components})")) == count


def test_the_view_follows_commits_and_outlives_the_handle(db, sql):
    def count(query):
        return sql.sql(f"select count(*) from {query}").fetchall()[0][0]

    assert count("sources where flux_mjy is null") == 43
    assert count("sources a join sources b using (id)") == COUNT
    db.remove(["s1"])
    db.close()
    assert count("sources") == COUNT - 1 and count("sources_search('s0', 999)") == COUNT - 2
    assert len(sql.sql("from sources limit 2").fetchall()) == 2


def test_registering_again_picks_up_changed_columns(db, sql):
    db.update({"id": ["s1"], "flag": ["text now"]})
    with pytest.raises(duckdb.Error, match="Register the database again"):
        sql.sql("from sources_search('s0')").fetchall()
    register(sql, db.path, columns=["flag"])
    assert sql.sql("from sources").columns == ["id", "ra", "dec", "survey", "flag"]
    assert len(sql.sql("from sources_search('s0')").fetchall()) == 10


def test_errors_keep_their_cause(db, sql):
    with pytest.raises(duckdb.Error, match="No source has the id 'nobody'"):
        sql.sql("from sources_search('nobody')").fetchall()
    with pytest.raises(duckdb.Error, match="two positions"):
        sql.sql("from sources_search(position := '0 -30', ra := 1, dec := -30)").fetchall()
    with pytest.raises(QueryError, match="not a SQL name"):
        register(sql, db, name='x"; drop table y')
