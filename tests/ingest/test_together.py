"""Several writers at one database: each waits a moment, and none undoes another's work."""

import threading
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

import cosfiredb
from cosfiredb_indexer.ingest import ingest
from cosfiredb_indexer.ingest.plan import reconciler, recorder


@pytest.fixture
def midway(monkeypatch):
    """Make an ingest long, and return a report that acts once between two of its commits."""
    monkeypatch.setattr(reconciler, "BATCH_ROWS", 10)
    monkeypatch.setattr(recorder, "COMMIT_ROWS", 10)

    def report_that(act):
        waiting = [act]

        def report(stage, done, total):
            if stage == "Encoding sources" and 20 <= done < total and waiting:
                waiting.pop()()

        return report

    return report_that


def test_labels_and_another_survey_go_in_during_an_ingest(sky, other_sky, tmp_path, cli, midway):
    db, labelled = tmp_path / "db", []
    far = other_sky.mosaic(tmp_path / "n.fits"), other_sky.catalogue(tmp_path / "far.fits")

    def meanwhile():
        with cosfiredb.open(db) as reader:
            assert len(reader) == 20
            labelled.append(reader.select(columns=["id"])["id"][0])
        assert cli("label", db, f"{labelled[0]}=5", "--wait", 0).exit_code == 0
        second = cli("ingest", db, far[0], "--catalogue", far[1], "--survey", "far", "--wait", 0)
        assert second.exit_code == 0

    mosaic, catalogue = sky.mosaic(tmp_path / "m.fits"), sky.catalogue(tmp_path / "c.fits")
    ingest(db, mosaic, catalogue=catalogue, workers=1, report=midway(meanwhile))
    with cosfiredb.open(db) as reader:
        assert reader.surveys == {"default": 60, "far": 40} and reader.check().ok
        assert reader.labels()["id"].tolist() == labelled


def test_work_between_a_plan_and_its_commit_is_kept(sky, tmp_path, records, midway):
    db, mosaic, ids = tmp_path / "db", sky.mosaic(tmp_path / "m.fits"), np.arange(60)
    ingest(db, mosaic, catalogue=sky.catalogue(tmp_path / "c.fits", Source_Name=ids))
    places = {}

    def meanwhile():
        with cosfiredb.open(db, "w") as writer:
            table = writer.select(columns=["id", "ra"])
            writer.update({"id": table["id"], "my_ra": table["ra"]})
            writer.label(dict.fromkeys(table["id"][::2], 4))
            writer.remove(table["id"][1::4])
            places.update(labelled=set(table["ra"][::2]), removed=set(table["ra"][1::4]))

    shifted = sky.catalogue(tmp_path / "c.fits", Source_Name=np.roll(ids, 7))
    ingest(db, mosaic, catalogue=shifted, replace=True, workers=1, report=midway(meanwhile))
    stored = records(db)
    assert len(stored) == 45 and not places["removed"] & {own["ra"] for own in stored.values()}
    assert all(own["my_ra"] == own["ra"] for own in stored.values())
    with cosfiredb.open(db) as reader:
        assert {stored[name]["ra"] for name in reader.labels()["id"]} == places["labelled"]


@pytest.mark.usefixtures("midway")
def test_two_ingests_race_to_make_and_fill_one_database(sky, tmp_path, records):
    west = sky.mosaic(tmp_path / "west.fits", slice(0, 400))
    east = sky.mosaic(tmp_path / "east.fits", slice(200, None), pixels=sky.noisier())
    catalogue, both_ready = sky.catalogue(tmp_path / "c.fits"), threading.Barrier(2)

    def run(mosaic):
        waits = [both_ready.wait]  # Each has planned against no database when it goes on.

        def report(stage, done, total):
            if stage == "Encoding sources" and waits:
                waits.pop()(60)

        return ingest(tmp_path / "db", mosaic, catalogue=catalogue, workers=1, report=report)

    with ThreadPoolExecutor(2) as pool:
        assert sum(summary.ingested for summary in pool.map(run, (west, east))) == 60
    ingest(tmp_path / "alone", [west, east], catalogue=catalogue, workers=1)
    assert records(tmp_path / "db") == records(tmp_path / "alone")
