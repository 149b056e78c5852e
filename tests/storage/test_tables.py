"""Tables and arguments in the forms that callers really have them."""

import uuid
from pathlib import Path

import astropy.units as u
import numpy as np
import pyarrow as pa
import pytest
from astropy.coordinates import SkyCoord
from astropy.io import fits
from astropy.table import MaskedColumn, QTable, Table
from astropy.time import Time

import cosfiredb
from cosfiredb.errors import InputError, ModelError, QueryError
from tests.storage.helpers import sources

IDS = ["a", "b"]


def put(db, table, count=2, **options):
    return db.add(table, **sources(count)[1], **options)


@pytest.mark.parametrize(
    "form",
    [
        list,
        lambda table: [dict(row) for row in table],
        lambda table: {name: list(table[name]) for name in table.colnames},
        lambda table: [dict(row) for row in QTable(table)],
        lambda table: fits.table_to_hdu(table).data,
    ],
)
def test_masked_cells_are_null_and_leave_numbers_as_numbers(db, form):
    x = MaskedColumn([0.0, 1.5], mask=[True, False], unit="Jy")
    put(db, form(Table({"id": IDS, "x": x, "n": MaskedColumn([1, 2], mask=[False, True])})))
    assert (db.get(IDS)["x"].tolist(), db.get(IDS)["n"].tolist()) == ([None, 1.5], [1, None])


def test_units_of_fits_columns_and_of_single_cells_count(db):
    put(db, fits.table_to_hdu(Table({"id": IDS, "flux_mjy": [1, 2] * u.Jy})).data)
    put(db, [{"id": "c", "flux_mjy": 3 * u.Jy}, {"id": "d", "flux_mjy": 4 * u.mJy}])
    put(db, {"id": ["e", "f"], "flux_mjy": [16.4, 13.9] * u.ABmag})
    assert db.select()["flux_mjy"].tolist() == pytest.approx([1000, 2000, 3000, 4, 1, 10], 1e-3)


def test_a_survey_keeps_one_unit_for_a_column(db):
    put(db, {"id": IDS, "F": [1, 2] * u.Jy}, survey="x")
    put(db, {"id": ["c", "d"], "F": [3000, 4000] * u.mJy, "survey": ["x", "y"]})
    db.update({"id": ["a"], "f": [500] * u.mJy})
    found = db.get(["a", "b", "c"])["F"]
    assert (found.tolist(), found.unit) == ([0.5, 2, 3], u.Jy)
    assert (db.get("d")["F"][0], db.get("d")["F"].unit) == (4, u.Jy)
    db.update({"id": ["a"], "F": [7] * u.m})
    assert (db.get("a")["F"][0], db.get("a")["F"].unit) == (7, None)


@pytest.mark.parametrize("units", [(u.deg, 1), (1, u.deg)])
def test_new_sources_borrow_no_unit(db, units):
    put(db, {"id": IDS, "Maj": np.ones(2) * units[0], "Min": [1, 2] * u.deg})
    put(db, {"id": ["c", "d"], "Maj": np.ones(2) * units[1]})
    db.update({"id": ["c"], "Min": [3]})
    assert (db.select()["Maj"].unit, db.select()["Min"].unit) == (None, u.deg)


def test_coordinates_and_times(db):
    sky = SkyCoord([10, 20], [30, 40], unit="deg")
    times = Time([50000, 50001], format="mjd")
    put(db, QTable({"id": IDS, "at": sky.galactic, "host": sky[::-1], "seen": times}))
    row = db.get("a")[0]
    assert [row[name] for name in ("ra", "dec", "host_ra")] == pytest.approx([10, 30, 20])
    assert row["seen"].startswith("1995-10-10")


@pytest.mark.parametrize(
    ("ids", "stored"),
    [
        (np.array([b"a  ", b"bcd"]), ["a", "bcd"]),
        (np.array([b"\xe9", b"\xe8"]), ["é", "è"]),
        (np.array(IDS, np.dtypes.StringDType()), IDS),
        ([uuid.UUID(int=65), uuid.UUID(int=66)], [str(uuid.UUID(int=n)) for n in (65, 66)]),
    ],
)
def test_ids_are_found_as_given_and_as_text(db, ids, stored):
    put(db, {"id": ids})
    assert db.get(ids)["id"].tolist() == db.get(stored)["id"].tolist() == stored


def test_codes_may_be_bytes(tmp_path):
    with cosfiredb.create(tmp_path / "db", bits=16) as db:
        db.add({"id": IDS}, codes=[b"a\0", b"cd"])
        assert db.codes(IDS)[0].tobytes() == b"a\0cd"


def test_exclusions_are_obeyed_or_refused(db):
    put(db, {"id": IDS}, survey="x")
    put(db, {"id": IDS}, survey="y")
    assert [row[:] for row in db.select(exclude=["x:a", "b"])["survey", "id"]] == [("y", "a")]
    assert db.count(exclude=db.select()[0]) == 3
    for wrong in ([(10.0, 20.0)], Path("known.csv")):
        with pytest.raises(QueryError, match="columns of ra and dec"):
            db.count(exclude=wrong)


def test_several_surveys_are_removed_at_once(db):
    for survey in "wxyz":
        put(db, {"id": IDS}, survey=survey)
    assert db.remove(survey=["w", "x"]) == 4
    assert db.remove(survey=["x", "y"], missing_ok=True) == 2
    assert db.remove(survey="x", missing_ok=True) == 0
    assert db.surveys == {"z": 2}


def test_numbers_and_columns_of_other_types_as_arguments(db):
    put(db, {"id": np.arange(300)}, 300)
    assert len(db.search(id=0, k=np.int8(100), offset=np.int8(100), distinct_arcsec="60")) == 100
    assert db.search(like=pa.array([1, 2]))["id"].tolist() == db.search(like=[1, 2])["id"].tolist()


@pytest.mark.parametrize(
    "call",
    [
        lambda db: put(db, {"id": {0: "c", 1: "d"}}),  # as pandas' to_dict gives it
        lambda db: put(db, {"id": ["c", "d"], "x": {5, 3}}),
        lambda db: put(db, {"id": ["c", "d"], "\udc80": [1, 2]}),
        lambda db: db.add({"id": ["c", "d"]}, codes=sources(2)[1]["codes"], vectors=[[1], [1, 2]]),
        lambda db: db.remove(db.select(columns=["id"]), missing_ok=True),
        lambda db: db.put_blob("name", 5),
        lambda db: db.put_state(5, 1),
        lambda db: db.snapshot(None),
    ],
)
def test_what_would_be_misread_is_refused(db, call):
    put(db, {"id": IDS})
    with pytest.raises(InputError):
        call(db)
    assert len(db) == 2


def test_a_different_layout_is_named(tmp_path):
    cosfiredb.create(tmp_path / "db", bits=64).close()
    with pytest.raises(ModelError, match="made with bits=64, not bits=64, vector_bytes=4"):
        cosfiredb.create(tmp_path / "db", bits=64, vector_bytes=4, exist_ok=True)
