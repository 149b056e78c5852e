"""A migrated database is what a fresh ingest would make, with all that its user attached."""

import shutil
import signal

import pytest
from astropy.io import fits
from astropy.table import Table

import cosfiredb
from cosfiredb.errors import InputError, StorageError
from cosfiredb_indexer.ingest import ingest, join, migrate, split
from tests.ingest.test_galaxies import GALAXIES, Field


@pytest.fixture(scope="module")
def field():
    return Field()


@pytest.fixture
def inputs(field, tmp_path):
    (tmp_path / "in").mkdir()
    mosaics = [
        field.mosaic(tmp_path / "in" / "w.fits", 0, 600),
        field.mosaic(tmp_path / "in" / "e.fits", 600),
    ]
    return {"images": mosaics, "catalogue": field.catalogue(tmp_path / "c.fits"), "workers": 1}


def galaxies(path):
    with cosfiredb.open(path) as db:
        table = Table(db.select(columns=["id", "object_id"]))
    return sorted(sorted(group["id"].tolist()) for group in table.group_by("object_id").groups)


def test_it_equals_a_fresh_ingest_which_then_adds_nothing(inputs, tmp_path, records):
    old, new, fresh = (tmp_path / name for name in ("old", "new", "fresh"))
    ingest(old, group=False, **inputs)
    ingest(fresh, **inputs)
    before = (old / "data.mdb").read_bytes()
    summary = migrate(old, new)
    assert summary.ok and summary.migrated == 9 and galaxies(new) == GALAXIES
    assert records(new) == records(fresh)
    assert (old / "data.mdb").read_bytes() == before
    again = ingest(new, **inputs)
    assert (again.ingested, again.replaced, again.present) == (0, 0, 9)
    assert migrate(old, new).present == 9


def test_what_users_attached_comes_along(inputs, tmp_path):
    old, new = tmp_path / "old", tmp_path / "new"
    ingest(old, **inputs)
    split(old, ["a2"])
    join(old, ["c", "d"])
    with cosfiredb.open(old, "w") as db:
        db.update({"id": ["e"], "note": ["mine"], "likely_class": ["Odd"], "LAS": [3.0]})
        db.label({"e": 5})
        db.remove("f")
        db.put_state("my/state", [1])
        db.put_blob("my/blob", b"x")
    assert migrate(old, new).ok
    assert galaxies(new) == [["a1"], ["a2"], ["b1", "b2", "b3"], ["c", "d"], ["e"]]
    assert ingest(new, **inputs).barred == 1
    with cosfiredb.open(new) as db:
        assert tuple(db.get("e")["note", "likely_class"][0]) == ("mine", "Odd")
        assert db.get("c")["likely_class"][0] != "Odd"
        assert list(db.labels()["id"]) == ["e"]
        assert (db.get_state("my/state"), db.blob("my/blob")) == ([1], b"x")


@pytest.mark.parametrize("how", ["no-group", "associated", "team"])
def test_rows_are_not_always_grouped(how, inputs, field, tmp_path):
    extra = {"associated": {"LGZ_Size": [9.0] * 9}, "team": {"mine": [*"xyzzwuvst"]}}.get(how, {})
    field.catalogue(inputs["catalogue"], **extra)
    ingest(tmp_path / "old", object_column="mine" if how == "team" else None, **inputs)
    migrate(tmp_path / "old", tmp_path / "new", group=how != "no-group")
    together = [rows for rows in galaxies(tmp_path / "new") if rows[1:]]
    assert together == ([["b1", "b2"]] if how == "team" else [])


@pytest.mark.parametrize("by", ["migrate", "ingest"])
def test_sources_without_pixels_come_back_with_their_images(by, inputs, tmp_path, cli):
    old, new = tmp_path / "old", tmp_path / "new"
    ingest(old, **inputs)
    with cosfiredb.open(old, "w") as db:
        db.update({"id": ["a2"], "note": ["mine"]})
        db.label({"a1": 4})
    (tmp_path / "away").mkdir()
    moved = shutil.move(inputs["images"][0], tmp_path / "away" / "renamed.fits")
    for counts in ("2 migrated, 0 already", "0 migrated, 2 already"):
        result = cli("migrate", old, new)
        assert result.exit_code == 1 and f"{counts} present, 7 without pixels" in result.stdout
        assert "w.fits has moved or gone (7 sources)" in result.stderr
    if by == "migrate":
        assert cli("migrate", old, new, "--images", tmp_path / "away").exit_code == 0
    else:
        ingest(new, moved, catalogue=inputs["catalogue"])
    assert galaxies(new) == GALAXIES and migrate(old, new).ok
    with cosfiredb.open(new) as db:
        assert db.get("a2")["note"][0] == "mine" and len(db.cutouts("a2")) == 1
        assert [tuple(row) for row in db.labels()["id", "score", "present"]] == [("a1", 4, True)]


def test_a_source_that_took_a_removed_ones_id_comes_along(inputs, field, tmp_path):
    old, images = tmp_path / "old", inputs["images"]
    ingest(old, images, catalogue=field.catalogue(tmp_path / "1.fits", [5, 6]))
    with cosfiredb.open(old, "w") as db:
        db.remove("c")
    ingest(old, images, catalogue=field.catalogue(tmp_path / "2.fits", [7], id=["c"] * 9))
    assert migrate(old, tmp_path / "new").migrated == 2
    assert galaxies(tmp_path / "new") == [["c"], ["d"]]


def test_an_image_from_memory_is_not_said_to_have_moved(inputs, tmp_path):
    with fits.open(inputs["images"][0]) as hdus:
        ingest(tmp_path / "old", **inputs | {"images": hdus[0]})
    (missing,) = migrate(tmp_path / "old", tmp_path / "new").missing
    assert "ingested from memory" in str(missing)


def test_it_writes_into_no_other_database(inputs, tmp_path):
    old, other = tmp_path / "old", tmp_path / "other"
    for path in (old, other):
        ingest(path, **inputs)
    with pytest.raises(StorageError, match="another database"):
        migrate(old, other)
    with pytest.raises(InputError, match="inside"):
        migrate(old, old)


def test_it_resumes_after_a_kill(big_survey, tmp_path, spawn, until, records):
    old, new = big_survey[2], tmp_path / "new"
    process = spawn("cosfiredb_indexer", "migrate", old, new, "--workers", 2)

    def has_sources():
        if not cosfiredb.exists(new):
            return False
        with cosfiredb.open(new) as db:
            return len(db)

    until(has_sources)
    process.send_signal(signal.SIGKILL)
    process.wait()
    summary = migrate(old, new, workers=2)
    assert summary.ok and summary.present
    assert records(new) == records(old)
