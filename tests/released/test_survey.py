"""A database of release 0.1.0 opens whole, is searched by image, and takes more input."""

import json
import shutil
import time

import numpy as np
import pytest

import cosfiredb
from cosfiredb_indexer.ingest import watch

REMOVED = ("lotss", "7")


@pytest.fixture
def recorded(unpack, monkeypatch):
    """Work in a copy of the survey's folder, and return what the release found there."""
    folder = unpack("survey")
    monkeypatch.chdir(folder)
    return json.loads((folder / "answers.json").read_text())


def rows(table, names):
    columns = [np.ma.asarray(table[name], object).tolist() for name in ("survey", "id", *names)]
    return {row[:2]: row[2:] for row in zip(*columns, strict=True)}


def assert_nothing_is_lost(recorded, *, added=0):
    """The removed source is left out: other tests say whether input brings one back."""
    with cosfiredb.open("survey.db") as db:
        assert db.check().ok
        names = ["ra", "dec", "flux_mjy", "my_note"]
        before, now = rows(recorded["records"], names), rows(db.select(), names)
        assert {key: now.get(key) for key in before} == before
        assert len(now.keys() - before.keys() - {REMOVED}) == added
        for project, labels in recorded["labels"].items():
            assert rows(db.labels(project), ["score"]) == rows(labels, ["score"])


def test_it_opens_whole(recorded):
    records = recorded["records"]
    keys = {"ids": records["id"], "survey": records["survey"]}
    with cosfiredb.open("survey.db") as db:
        assert db.check().ok
        assert db.surveys == {"lotss": 14, "first": 4, "vlass": 5, "emu": 8, "racs": 2}
        assert db.fingerprint == db.model.fingerprint == recorded["fingerprint"]
        assert rows(db.select(), records) == rows(records, records)
        assert [part.tobytes().hex() for part in db.codes(**keys)] == [
            recorded["codes"],
            recorded["vectors"],
        ]
        assert list(map(len, db.thumbnails(**keys))) == recorded["thumbnail_bytes"]
        for project, labels in recorded["labels"].items():
            assert rows(db.labels(project), labels) == rows(labels, labels)
        assert rows(db.labels("rings"), ["present"])[REMOVED] == (False,)
        hits = db.search(id="lotss:1", k=33)
        assert rows(recorded["hits"], ["distance"]).items() <= rows(hits, ["distance"]).items()


@pytest.mark.parametrize(
    ("image", "source"),
    [("listed/b.fits", "first-b"), ("epoch1/tile1.fits", "tile1"), ("epoch2/tile1.fits", "tile1@")],
)
def test_an_image_finds_its_source(recorded, image, source):
    with cosfiredb.open("survey.db") as db:
        best = db.search(image=image)[0]
    assert "".join(best["id"].partition("@")[:2]) == source
    assert best["distance"] <= 2


def test_the_same_inputs_add_nothing(recorded, cli):
    for arguments in recorded["ingests"]:
        assert cli("ingest", "survey.db", *arguments).exit_code == 0
    assert_nothing_is_lost(recorded)


def test_a_new_field_is_added_though_its_ids_clash(recorded, cli):
    field = ["later-mosaic.fits", "--catalogue", "later-catalogue.fits", "--survey", "lotss"]
    assert cli("ingest", "survey.db", *field).exit_code == 0
    assert_nothing_is_lost(recorded, added=5)


def test_the_daemon_adds_only_what_is_new_in_its_inbox(recorded):
    for part in ("mosaic", "catalogue"):
        shutil.move(f"later-{part}.fits", "inbox")
    deadline = time.monotonic() + 120
    with cosfiredb.open("survey.db") as db:

        def is_done():
            return db.surveys["emu"] >= 13 or time.monotonic() > deadline

        watch("survey.db", "inbox", survey="emu", poll_s=0.05, settle_s=0.1, stopping=is_done)
    assert_nothing_is_lost(recorded, added=5)
