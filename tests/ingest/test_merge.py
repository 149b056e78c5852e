"""Merging databases: two teams' work, or the parts that cluster jobs have made."""

import numpy as np
import pytest

import cosfiredb
from cosfiredb_indexer.ingest import MergeSummary, Summary, ingest, merge


def labels(path, project="default"):
    with cosfiredb.open(path) as db:
        return {label["id"]: label["score"] for label in db.labels(project)}


def test_jobs_on_overlapping_mosaics_merge_into_what_one_job_makes(sky, tmp_path, records, cli):
    mosaics = [
        sky.mosaic(tmp_path / "west.fits", slice(0, 400)),
        sky.mosaic(tmp_path / "east.fits", slice(200, None), pixels=sky.noisier()),
    ]
    catalogue, jobs = sky.catalogue(tmp_path / "c.fits"), [tmp_path / "a.db", tmp_path / "b.db"]
    for job, mosaic in zip(jobs, mosaics, strict=True):
        ingest(job, mosaic, catalogue=catalogue)
    ingest(tmp_path / "whole", mosaics, catalogue=catalogue)
    for name, order in (("ab", jobs), ("ba", jobs[::-1])):
        assert "60 added" in cli("merge", tmp_path / name, *order).stdout
        assert records(tmp_path / name) == records(tmp_path / "whole")
        assert ingest(tmp_path / name, mosaics, catalogue=catalogue) == Summary(present=60)
        with cosfiredb.open(tmp_path / name) as db:
            version, again = db.version, merge(tmp_path / name, order)
            assert (again.added, again.updated, db.version) == (0, 0, version)
            assert db.check().ok and db.count(where="anomaly_score >= 0") == 60


def test_two_teams_keep_their_labels_values_and_removals(sky, other_sky, tmp_path, records):
    ours, theirs, mosaic = tmp_path / "a.db", tmp_path / "b.db", sky.mosaic(tmp_path / "m.fits")
    ingest(ours, mosaic, catalogue=sky.catalogue(tmp_path / "a.fits", Source_Name=np.arange(60)))
    shifted = {"Source_Name": np.arange(60) + 100, "DEC": sky.rows["DEC"] + 1e-4}
    ingest(theirs, mosaic, catalogue=sky.catalogue(tmp_path / "b.fits", **shifted))
    far = other_sky.catalogue(tmp_path / "far.fits", Source_Name=np.arange(40))
    ingest(theirs, other_sky.mosaic(tmp_path / "n.fits"), catalogue=far)
    with cosfiredb.open(ours, "w") as db:
        db.label({"1": 5, "2": 4})
        db.update({"id": ["1", "2"], "z": [0.1, 0.2]})
        db.remove(["9"])
    with cosfiredb.open(theirs, "w") as db:
        db.label({"101": 5, "102": 1, "103": 3, "2": 2})
        db.update({"id": ["102", "103", "2"], "z": [0.5, 0.3, 0.7]})
        db.remove(["3"])
        db.put_state("mine", 1)

    summary = merge(ours, theirs)
    assert (summary.added, summary.barred, summary.labels, len(summary.notes)) == (39, 1, 3, 3)
    merged = records(ours)
    (far_two,) = (name for name in merged if name.startswith("2@"))
    assert len(merged) == 98 and merged[far_two]["dec"] < 0 and merged[far_two]["thumbnail"]
    assert labels(ours) == {"1": 5, "2": 4, "3": 3, far_two: 2}
    assert labels(ours, "default.b") == {"2": 1}
    values = {name: (r["z"], r["z_b"]) for name, r in merged.items() if r["z"] is not None}
    assert values == {"1": (0.1, None), "2": (0.2, 0.5), "3": (0.3, None), far_two: (0.7, None)}

    again = merge(ours, theirs)
    assert (again.added, again.updated, again.labels, records(ours)) == (0, 0, 0, merged)
    assert ingest(ours, tmp_path / "n.fits", catalogue=far) == Summary(present=39, barred=1)
    with cosfiredb.open(ours) as db:
        assert db.get_state("mine") == 1


def test_databases_of_their_owners_codes_merge(tmp_path):
    codes = np.random.default_rng(0).integers(0, 256, (6, 8), dtype=np.uint8)
    for name, rows in (("a", [0, 1, 2]), ("b", [0, 4, 5])):
        with cosfiredb.create(tmp_path / name, bits=64) as db:
            db.add({"id": ["x", "y", f"own-{name}"], name: [1, 2, 3]}, codes=codes[rows])
    for expected in (MergeSummary(added=2, updated=1), MergeSummary(present=3)):
        assert merge(tmp_path / "a", tmp_path / "b") == expected
    with cosfiredb.open(tmp_path / "a") as db:
        assert len(db) == 5 and tuple(db.get("x")["a", "b"][0]) == (1, 1)
        assert db.search(code=codes[4], k=1)["id"][0].startswith("y@")


def test_what_cannot_be_merged_is_refused_before_anything_is_written(sky, tmp_path):
    ingest(tmp_path / "a", sky.cutout(tmp_path / "s.fits"))
    cosfiredb.create(tmp_path / "own", bits=256).close()
    for others, cause in (
        (["a", "own"], "cannot be compared"),
        (["a", "absent"], "does not exist"),
    ):
        with pytest.raises(cosfiredb.CosfireError, match=cause):
            merge(tmp_path / "new", [tmp_path / name for name in others])
    assert not (tmp_path / "new").exists()
    with pytest.raises(cosfiredb.InputError, match="into itself"):
        merge(tmp_path / "a", tmp_path / "a")


def test_what_the_other_database_dropped_is_not_doubled_later(sky, tmp_path, records):
    ours, theirs, mosaic = tmp_path / "a.db", tmp_path / "b.db", sky.mosaic(tmp_path / "m.fits")
    ingest(ours, mosaic, catalogue=sky.catalogue(tmp_path / "a.fits", Source_Name=np.arange(60)))
    for rows in (slice(None), slice(10, None)):
        ingest(theirs, mosaic, catalogue=sky.catalogue(tmp_path / "b.fits", rows), sync=True)
    merge(ours, theirs)
    assert ingest(ours, mosaic, catalogue=sky.catalogue(tmp_path / "b.fits")).ingested == 0
    assert len(records(ours)) == 60
