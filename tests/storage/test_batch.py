import datetime

import astropy.units as u
import numpy as np
import pyarrow as pa
import pytest
from astropy.table import MaskedColumn, QTable, Table

import cosfiredb
from cosfiredb.errors import InputError, NotFoundError, QueryError, StorageError
from cosfiredb.storage import reading as view
from cosfiredb.storage.maintenance.compaction import next_merge
from cosfiredb.storage.records.identity import key_hashes
from cosfiredb.storage.records.manifest import File, SegmentEntry
from cosfiredb.storage.segments import hamming
from tests.storage.helpers import add, key_hash, sources


def put(db, table, **options):
    return db.add(table, **sources(len(table["id"]))[1], **options)


def cells(db, name):
    return db.select()[name].tolist()


def test_every_sort_of_column_comes_back(db):
    table = Table(
        {
            "ID": np.array([7, 8], ">i4"),
            "RA": np.array([-1, 2], ">f4"),
            "Dec": MaskedColumn([0.0, 1.0], mask=[False, True]),
            "count": MaskedColumn([1, 999], mask=[False, True], description="How many"),
            "name": MaskedColumn([b"a", b"b"], mask=[True, False]),
            "flag": [True, False],
            "speed": [np.nan, np.inf] * u.km / u.s,
            "spectrum": [[1, 2], [3, 4]],
            "huge": np.array([2**64 - 1, 0], np.uint64),
            "mixed": np.array([1, "é"], object),
            "day": [datetime.date(2020, 1, 2), None],
        }
    )
    db.add(table, **sources(2)[1])
    found = db.get([7, "8"])
    assert {name: found[name].tolist() for name in found.colnames[:3] + found.colnames[7:]} == {
        "id": ["7", "8"],
        "ra": [359, 2],
        "dec": [0, None],
        "count": [1, None],
        "name": [None, "b"],
        "flag": [True, False],
        "speed": [None, np.inf],
        "spectrum": ["[1, 2]", "[3, 4]"],
        "huge": [str(2**64 - 1), "0"],
        "mixed": ["1", "é"],
        "day": ["2020-01-02", None],
    }
    assert (found["speed"].unit, found["count"].description) == (u.km / u.s, "How many")
    assert db.count(where="count > 0 or count <= 0") == 1
    (chunk,) = db.scan(columns=["count", "speed"])
    assert (chunk["count"].to_pylist(), chunk.field("speed").metadata) == (
        [1, None],
        {b"unit": b"km / s"},
    )


def test_clashing_names_survive(db):
    table = {"id": ["a"], "Distance": [1], "distance_cat": [2], "rank": [3], "e_F": [4], "E_F": [5]}
    put(db, table | {"ra": [6], "RA": [7], "survey": ["theirs"], "_file": ["x"]}, survey="ours")
    hit = db.search(code=bytes(32))[0]
    names = ["Distance_cat_cat", "distance_cat", "rank_cat", "e_F", "E_F_cat", "ra", "RA_cat"]
    assert [hit[name] for name in names] == [1, 2, 3, 4, 5, 6, 7]
    assert (hit["rank"], hit["survey"], hit["survey_cat"]) == (1, "ours", "theirs")
    assert "_file" not in hit.colnames
    assert db.search(code=bytes(32), columns=["_FILE"], where="_file = 'x'")["_file"][0] == "x"


@pytest.mark.parametrize("compact", [False, True])
def test_types_widen_between_batches(db, compact):
    steps = [
        ([None], [None]),
        ([3], [None, 3]),
        (np.float32([0.5]), [None, 3.0, 0.5]),
        ([0.1], [None, 3.0, 0.5, 0.1]),
        (["n/a"], [None, "3", "0.5", "0.1", "n/a"]),
    ]
    for number, (values, wanted) in enumerate(steps):
        put(db, {"id": [number], "xX"[number % 2]: values})
        if compact:
            db.reindex()
        assert cells(db, "x") == wanted
        assert db.check().ok
    assert db.count(where="x > 0.2") == db.count(where="x in (3, 'n/a')") == 2


def test_long_integers_never_lose_digits(db):
    put(db, {"id": ["a"], "gaia": [2**60 + 1]})
    put(db, {"id": ["b"], "gaia": [1.5]})
    assert cells(db, "gaia") == [str(2**60 + 1), "1.5"]


def test_units(db):
    put(
        db,
        QTable({"id": ["a"], "ra": [np.pi] * u.rad, "flux_mjy": [2] * u.Jy, "F": [1] * u.Jy}),
        survey="x",
    )
    put(db, QTable({"id": ["b"], "peak_mjy": [3] * u.mJy / u.beam, "F": [1] * u.mJy}), survey="y")
    assert db.get("a")["ra", "flux_mjy"][0][:] == (180, 2000)
    assert [db.get(ids)["F"].unit for ids in ("a", "b", ["a", "b"])] == [u.Jy] * 3


@pytest.mark.parametrize(
    ("table", "options", "message"),
    [
        ({"name": ["a", "b"]}, {}, "no 'id'"),
        ({"id": ["a", None]}, {}, "Row 2 has no id"),
        ({"id": ["a", "a"]}, {}, "twice"),
        ({"id": ["a", "s1"]}, {}, "already in survey"),
        ({"id": ["a", "b"], "x": [1]}, {}, "differ in length"),
        ({"id": ["a", "b"], "x": 1}, {}, "'x' cannot be stored"),
        ({"id": ["a", "b"], "dec": [0, 91]}, {}, "Row 2 has dec = 91"),
        ({"id": ["a", "b"], "ra": ["12:00", "1"]}, {}, "does not hold deg"),
        ({"id": ["a", "b"], "flux_mjy": [1, 2] * u.m}, {}, "does not hold mJy"),
        ({"id": ["a", "b"]}, {"codes": np.zeros((2, 16), np.uint8)}, r"needs \(2, 32\)"),
        ({"id": ["a", "b"]}, {"codes": np.full((2, 32), 300)}, "as uint8"),
        ({"id": ["a", "b"]}, {"vectors": None}, "Pass vectors"),
        ({"id": ["a", "b"]}, {"thumbnails": [b"x"]}, "thumbnails must be 2"),
        ("text", {}, "not a table"),
    ],
)
def test_bad_additions_change_nothing(db, table, options, message):
    add(db, 3)
    before = db.info()
    with pytest.raises(InputError, match=message):
        db.add(table, **sources(2)[1] | options)
    assert db.info() == before


def test_conflicts(db):
    put(db, {"id": ["a"], "n": [0]})
    assert put(db, {"id": ["a", "b", "b"], "n": [1, 2, 3]}, on_conflict="skip") == 1
    assert cells(db, "n") == [0, 2]
    assert put(db, {"id": ["a", "c", "a"], "n": [4, 5, 6]}, on_conflict="replace") == 2
    assert cells(db, "n") == [2, 5, 6]


def test_keys_with_equal_hashes_stay_apart(db, monkeypatch):
    for module in (view, cosfiredb.storage.records.blocks):
        monkeypatch.setattr(module, "key_hashes", lambda _, ids: np.zeros(len(ids), np.uint64))
    data = add(db, 20)
    db.remove("s4")
    assert db.lookup(["s4", "s5", "x"], columns=["ra"]).to_pylist() == [
        {"place": 1, "id": "s5", "ra": data["ra"][5]}
    ]


def test_key_hashes_are_as_documented():
    ids = ["", "a", "12345678", "123456789", "é" * 30, "a\0"]
    found = key_hashes(pa.array(["lotss"] * 6), pa.array(["skipped", *ids])[1:])
    assert found.tolist() == [key_hash("lotss", one) for one in ids]


def test_update_keeps_what_it_is_not_given(db):
    data = add(db, 3, thumbnails=[b"0", b"1", None])
    db.update({"id": ["s1"], "z": [0.3]})
    db.update({"id": ["s2"]}, codes=data["codes"][:1], vectors=data["vectors"][:1])
    assert db.get("s1")["ra", "z"][0][:] == (data["ra"][1], 0.3)
    assert db.thumbnails(["s1", "s2", "nobody"]) == [b"1", None, None]
    assert np.array_equal(db.codes(["s1", "s2"])[0], data["codes"][[1, 0]])
    with pytest.raises(NotFoundError):
        db.update({"id": ["nobody"], "z": [1]})


def test_remove_needs_to_be_told_what(db):
    add(db, 5)
    for arguments in ({}, {"where": " "}, {"ids": ["s1", "nobody"]}, {"exclude_radius_arcsec": 1}):
        with pytest.raises(QueryError):
            db.remove(**arguments)
    assert db.remove([]) == 0
    assert db.remove(["s1", "s1", "nobody"], missing_ok=True) == 1
    assert db.remove(["s2", "s3"], where="id != 's3'") == 1
    assert cells(db, "id") == ["s0", "s3", "s4"]


def test_state_and_blobs_commit_with_the_batch(db):
    long = "file/" + "x" * 1000
    db.put_state("file/old", 1)
    with db.batch() as batch:
        for name, value in ((long + "a", [1]), (long + "b", 2), ("file/old", None), ("other", 0)):
            batch.put_state(name, value)
        batch.put_blob("sample", b"\0")
        assert batch.state("file/") == {long + "a": [1], long + "b": 2}
        assert (db.state(), db.blob("sample")) == ({"file/old": 1}, None)
    assert db.state(long + "a") == db.get_states([long + "a", "nothing"]) == {long + "a": [1]}
    assert (db.get_state("other"), db.blob("sample"), db.version) == (0, b"\0", 0)
    with pytest.raises(StorageError, match="has ended"):
        batch.put_state("late", 1)


def test_a_failure_that_the_caller_swallows_is_still_not_committed(db, monkeypatch):
    add(db, 3)
    monkeypatch.setattr(hamming, "pad", None)
    with pytest.raises(StorageError, match="none of it"), db.batch(), pytest.raises(TypeError):
        add(db, 3, on_conflict="replace")
    assert len(db) == 3


def test_derived_columns_and_scores(db):
    db.derive.append(lambda batch, codes, vectors, table: {"oddness": np.float32(codes[:, 0])})
    data = add(db, 4)
    assert cells(db, "oddness") == data["codes"][:, 0].tolist()
    (chunk,) = db.chunks()
    before = db.frozen()
    db.remove("s0")
    db.reindex()
    db.set_scores("oddness", chunk.rows[:3], [9, np.nan, 0.5])
    assert cells(db, "oddness") == [None, 0.5, data["codes"][3, 0]]
    assert cells(before, "oddness") == data["codes"][:, 0].tolist()
    assert list(db.take(chunk.rows[:0:-1])["id"]) == ["s3", "s2", "s1"]
    with pytest.raises(InputError, match="own columns"):
        db.set_scores("RA", [1], [1])


def test_appending_leaves_large_segments_alone_and_small_ones_do_not_pile_up(db):
    add(db, 5000)
    (large,) = (db.path / "segments").glob("*")
    size = db.info()["disk_bytes"]
    for number in range(150):
        add(db, 1, first=5000 + number)
    assert large.exists()
    assert db.info()["segments"] < 12
    assert db.info()["disk_bytes"] - size < 150 * 4096 / 1.5


def test_a_row_is_rewritten_only_a_few_times():
    entries, written, rng = [], 0, np.random.default_rng(0)

    def entry(first, rows):
        return SegmentEntry(File("", 0, 0), first, first + rows, rows, 0)

    for rows in rng.integers(200, 4000, 6000).tolist():
        entries.append(entry(entries[-1].end_row if entries else 0, rows))
        while due := next_merge(entries):
            at, total = entries.index(due[0]), sum(one.rows for one in due)
            entries[at : at + len(due)] = [entry(due[0].first_row, total)]
            written += total
        assert len(entries) < 50
    assert written / entries[-1].end_row < 6


def test_knn_over_plain_arrays():
    codes = sources(700, bits=72)[1]["codes"]
    wanted = np.bitwise_count(codes[:300, None] ^ codes).sum(axis=2)
    distances, rows = hamming.knn(codes[:300], codes, 5)
    assert np.array_equal(rows, np.argsort(wanted, kind="stable")[:, :5])
    assert np.array_equal(distances, np.sort(wanted)[:, :5])
    assert hamming.knn(codes[:2], codes[:3], 5)[1].shape == (2, 3)
