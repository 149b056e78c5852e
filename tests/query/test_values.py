"""Values mean the same in every survey: units, long integers, and ids that several sources had."""

import operator
import warnings

import astropy.units as u
import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

import cosfiredb
from cosfiredb import CosfireWarning, NotFoundError, QueryError
from cosfiredb.names import unique_names
from cosfiredb.sql import register
from cosfiredb.storage.segments import building
from tests.storage.helpers import LAYOUT, shrink_thresholds, sources

pytestmark = pytest.mark.filterwarnings("error::cosfiredb.CosfireWarning")
GAIA = 2**60


@pytest.fixture
def db(tmp_path):
    with cosfiredb.create(tmp_path / "test.db", **LAYOUT) as database:
        yield database


def put(db, survey, ids, **columns):
    db.add({"id": ids, **columns}, **sources(len(ids))[1], survey=survey)


@pytest.fixture
def fluxes(db):
    put(db, "jy", ["a", "b"], F=[0.002, 2] * u.Jy)
    put(db, "mjy", ["c", "d"], F=[9, 3000] * u.mJy)
    return db


@pytest.fixture
def client(db):
    testing = pytest.importorskip("fastapi.testclient")
    from cosfiredb_indexer.service import create_app

    def connect():
        db.close()
        token = "only-for-this-test-of-labels"
        app = create_app(db.path, writable=True, token=token)
        return testing.TestClient(
            app, "http://localhost", headers={"Authorization": f"Bearer {token}"}
        )

    return connect


def test_two_units_are_filtered_and_returned_as_one(fluxes):
    assert fluxes.select(where="F > 1")["id"].tolist() == ["b", "d"]
    assert fluxes.select(where="F = 0.009")["id"].tolist() == ["c"]
    for table in (fluxes.get("d"), fluxes.search(id="b", survey="mjy", where="F > 1")):
        assert (table["F"].tolist(), table["F"].unit) == ([3], u.Jy)
    assert fluxes.lookup("d", columns=["F"])["F"].to_pylist() == [3]
    assert fluxes.info()["columns"][-2:].count({"name": "F", "type": "float", "unit": "Jy"}) == 1


def test_exports_and_sql_have_one_unit(fluxes, cli, tmp_path):
    assert cli("export", fluxes.path, "-o", tmp_path / "all.parquet").exit_code == 0
    table = pq.read_table(tmp_path / "all.parquet")
    assert table["F"].to_pylist() == [0.002, 2, 0.009, 3]
    assert table.schema.field("F").metadata[b"unit"] == b"Jy"
    with pytest.importorskip("duckdb").connect() as sql:
        register(sql, fluxes)
        assert sql.sql("select id from sources where F > 1").fetchall() == [("b",), ("d",)]
        assert sql.sql("select max(F) from sources_search('a')").fetchall() == [(3,)]


def test_http_has_one_unit(fluxes, client):
    with client() as http:
        reply = http.get("/v1/sources", params={"where": "F > 1"}).json()
    assert [row["F"] for row in reply["sources"]] == [2, 3] and reply["units"]["F"] == "Jy"


def test_updates_neither_convert_twice_nor_forget_to(fluxes):
    fluxes.update({"id": ["a", "c", "d"], "z": [1, 2, 3]})
    assert fluxes.get(["a", "c", "d"])["F"].tolist() == [0.002, 0.009, 3]
    fluxes.update({"id": ["a", "c"], "F": [5, 6]})
    fluxes.update({"id": ["b", "d"], "F": [500, 250] * u.mJy})
    fluxes.reindex()
    assert fluxes.get(list("abcd"))["F"].tolist() == [5, 0.5, 6, 0.25]
    assert fluxes.check().ok


@pytest.mark.parametrize("dtype", [np.int64, np.float32, np.float64, str])
def test_filters_in_three_units_agree_with_brute_force(db, monkeypatch, dtype):
    shrink_thresholds(monkeypatch)
    rng, true = np.random.default_rng(0), {}
    for unit, in_mjy in (("mJy", 1), ("Jy", 1000), ("uJy", 0.001), ("10**-3 Jy", 1)):
        numbers, ids = rng.integers(1, 3000, 100), [f"{unit}{row}" for row in range(100)]
        field = pa.field("F", pa.array(numbers.astype(dtype)).type, metadata={"unit": unit})
        schema = pa.schema([("id", pa.string()), field])
        db.add(pa.table([ids, numbers.astype(dtype)], schema), **sources(100)[1], survey=unit)
        true |= dict(zip(ids, numbers * in_mjy, strict=True))
    put(db, "mJy", ["last"], F=[1] * u.mJy)
    true["last"] = 1
    for _ in range(2):
        for low, high in np.sort(10 ** rng.uniform(-3, 7, (10, 2))):
            wanted = {id_ for id_, flux in true.items() if low < flux < high}
            where = f"{low} < F < {high}"
            assert set(db.select(where=where)["id"]) == wanted
            assert set(db.search(code="00" * 32, k=500, where=where)["id"]) == wanted
        db.reindex()


def test_logarithmic_units_convert(fluxes):
    put(fluxes, "log", ["e"], F=[8.9] * u.ABmag)
    assert fluxes.get("e")["F"][0] == pytest.approx(1)


def test_units_that_do_not_convert_are_never_compared(fluxes):
    put(fluxes, "kelvin", ["e"], F=[4] * u.K)
    for where in ("F > 1", "not F in (4)", "survey = 'jy' or abs(F) > 1"):
        with pytest.raises(QueryError, match=r"'F' is in Jy in survey .* and K in survey 'kelvin'"):
            fluxes.count(where=where)
    assert fluxes.count(where="F > 1", survey=["jy", "mjy"]) == 2
    assert fluxes.count(where="survey != 'kelvin' and F > 1 or F > 5 and survey = 'kelvin'") == 2
    assert fluxes.count(where="F is not null") == 5
    assert fluxes.get("e")["F"].unit == u.K
    for read in (fluxes.select, fluxes.scan):
        with pytest.warns(CosfireWarning, match="do not convert"):
            read()
    fluxes.remove(survey="kelvin")
    assert fluxes.count(where="F > 1") == 2


@pytest.mark.parametrize("survey", ["jy", "plain"])
def test_a_missing_unit_is_not_compared_in_silence(fluxes, survey):
    put(fluxes, survey, ["e"], F=[4])
    with pytest.warns(CosfireWarning, match=f"'F' in survey '{survey}' is not known"):
        fluxes.count(where="F > 1")


@pytest.mark.parametrize("floats_first", [False, True])
def test_widened_long_integers_compare_exactly(db, floats_first):
    values = [*range(GAIA - 10, GAIA + 10), -GAIA - 1, 7, 1.5, 7.0]
    batches = [("ints", values[:-2]), ("floats", values[-2:])]
    for survey, numbers in batches[:: -1 if floats_first else 1]:
        ids = [f"{survey}{row}" for row in range(len(numbers))]
        put(db, survey, ids, gaia=numbers, twin=[GAIA] * len(numbers))
    tests = {"=": operator.eq, "!=": operator.ne, "<": operator.lt, ">=": operator.ge}
    for _ in range(2):
        for sign, test in tests.items():
            for number in (GAIA + 1, -GAIA - 1, 7, 1.5, 2**70):
                wanted = sum(test(value, number) for value in values)
                assert db.count(where=f"gaia {sign} {number}") == wanted
            assert db.count(where=f"gaia {sign} twin") == sum(test(x, GAIA) for x in values)
        assert db.count(where=f"gaia in ({GAIA + 1}, {GAIA + 2}.0, 1.5, 7)") == 5
        assert db.select(where=f"gaia = {GAIA + 1}")["gaia"].tolist() == [str(GAIA + 1)]
        db.reindex()
    assert db.count(where=f"twin = {GAIA + 1}.0") == 0


@pytest.fixture(params=["indexed", "as release 0.1.0 wrote it"])
def sevens(db, request, monkeypatch):
    shrink_thresholds(monkeypatch)
    with monkeypatch.context() as patch:
        if request.param != "indexed":
            patch.setattr(building, "_write_namesakes", lambda *_: None)
        put(db, "x", [*map(str, range(100)), "7@J1019+29", "7~3", "70@J1019+29"])
        put(db, "x", ["7@5d41402a"])
        put(db, "y", ["8~2"])
    return db


@pytest.mark.parametrize(
    "ask",
    [
        lambda db, id_: db.search(id=id_),
        lambda db, id_: db.search(like=[id_, "1"]),
        lambda db, id_: db.get(f"x:{id_}"),
        lambda db, id_: db.label({id_: 5}),
    ],
)
def test_an_id_that_others_had_gives_word_of_them(sevens, ask):
    with pytest.warns(CosfireWarning, match=r"id '7': '7@5d41402a', '7@J1019\+29', '7~3'\."):
        ask(sevens, "7")
    for id_ in ("7@J1019+29", "7~3", "8"):
        ask(sevens, id_)


def test_word_of_namesakes_follows_removals(sevens):
    with warnings.catch_warnings(action="ignore"):
        assert sevens.get("7")["id"].tolist() == ["7"]
    sevens.remove(["7@5d41402a", "7@J1019+29", "7~3", "70"])
    sevens.get("7")
    with pytest.raises(NotFoundError, match=r"70@J1019\+29"):
        sevens.get(["1", "70"])


def test_the_command_line_and_http_give_word_of_namesakes(sevens, cli, client):
    with client() as http:
        replies = [
            http.get("/v1/search?id=7"),
            http.get("/v1/sources/7"),
            http.get("/v1/resolve?text=7"),
            http.post("/v1/labels", json={"labels": [{"id": "7", "score": 5}]}),
        ]
        assert all("7~3" in reply.json()["warnings"][0] for reply in replies)
        assert "7~3" in http.get("/v1/sources?id=7&format=csv").headers["Cosfiredb-Warning"]
        assert "warnings" not in http.get("/v1/search?id=8").json()
    for words in (("search", sevens.path, "--id", "7"), ("label", sevens.path, "7=4")):
        result = cli(*words)
        assert result.exit_code == 0 and result.stderr.count("Warning: Other sources") == 1


def test_clashing_names_get_one_suffix():
    names = ["Score", "score_cat", "x", "X", "x", "snr"]
    assert unique_names(names, ["score", "SNR"]) == [
        *("Score_cat_cat", "score_cat", "x", "X_cat", "x_cat2", "snr_cat")
    ]
