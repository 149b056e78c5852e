"""Several databases give what their merge gives."""

import pickle
import shutil

import astropy.units as u
import numpy as np
import pytest
from astropy.table import Table

import cosfiredb
from cosfiredb_indexer.ingest import ingest, merge
from tests.union.shards import (
    FILTERS,
    LAYOUT,
    assert_same,
    assert_same_records,
    assert_same_searches,
    make_shards,
)


@pytest.mark.parametrize("seed", range(2))
def test_random_shards_and_searches(tmp_path, seed):
    paths, merged_path = make_shards(tmp_path, seed)
    with cosfiredb.open(paths) as db, cosfiredb.open(merged_path) as merged:
        assert len(db) < sum(own["sources"] for own in db.info()["databases"])
        assert db.count(where="id like '%@J%'") and db.count(where="own0 + own1 is not null")
        assert_same_records(db, merged)
        assert_same_searches(db, merged, seed, 50)
        for filters in FILTERS:
            assert db.count(**filters) == merged.count(**filters)
            assert_same(db.anomalies(top=30, **filters), merged.anomalies(top=30, **filters))
        for chunk in db.chunks(columns=["id"], chunk_rows=100):
            assert db.take(chunk.rows)["id"].tolist() == chunk.table["id"].to_pylist()


def labels(db):
    return {name: db.labels(name)["id", "score"].as_array().tolist() for name in db.projects()}


def test_jobs_on_overlapping_mosaics(sky, tmp_path, records):
    mosaics = [
        sky.mosaic(tmp_path / "west.fits", slice(0, 400)),
        sky.mosaic(tmp_path / "east.fits", slice(200, None), pixels=sky.noisier()),
    ]
    catalogue, jobs = sky.catalogue(tmp_path / "c.fits"), [tmp_path / "a.db", tmp_path / "b.db"]
    for job, mosaic in zip(jobs, mosaics, strict=True):
        ingest(job, mosaic, catalogue=catalogue, group=False)  # Only a merge can group anew.
    cutout = sky.cutout(tmp_path / "cutout.fits")
    for name, order in (("ab", jobs), ("ba", jobs[::-1])):
        merge(tmp_path / name, order)
        assert records(order) == records(tmp_path / name)
        with cosfiredb.open(order) as db, cosfiredb.open(tmp_path / name) as merged:
            hits = db.search(image=cutout, k=20)
            assert_same(hits, merged.search(image=cutout, k=20))
            assert (db.cutouts(hits)[0].data == merged.cutouts(hits)[0].data).all()
        assert len(hits.gallery().rows[0].cards) == 20  # It opens them again.


def test_two_teams_labels_values_and_removals(sky, other_sky, tmp_path, records):
    paths, mosaic = [tmp_path / "a.db", tmp_path / "b.db"], sky.mosaic(tmp_path / "m.fits")
    ours = sky.catalogue(tmp_path / "a.fits", Source_Name=np.arange(60))
    shifted = {"Source_Name": np.arange(60) + 100, "DEC": sky.rows["DEC"] + 1e-4}
    far = other_sky.catalogue(tmp_path / "far.fits", Source_Name=np.arange(40))
    ingest(paths[0], mosaic, catalogue=ours)
    ingest(paths[1], mosaic, catalogue=sky.catalogue(tmp_path / "b.fits", **shifted))
    ingest(paths[1], other_sky.mosaic(tmp_path / "n.fits"), catalogue=far)
    with cosfiredb.open(paths[0], "w") as db:
        db.label({"1": 5, "2": 4})
        db.update({"id": ["1", "2"], "z": [0.1, 0.2]})
        db.remove(["9"])
    with cosfiredb.open(paths[1], "w") as db:
        db.label({"101": 5, "102": 1, "103": 3, "2": 2})
        db.update({"id": ["102", "103", "2"], "z": [0.5, 0.3, 0.7]})
    merge(tmp_path / "merged", paths)
    assert records(paths) == records(tmp_path / "merged")
    with cosfiredb.open(paths) as db, cosfiredb.open(tmp_path / "merged") as merged:
        assert len(db) == 99 and labels(db) == labels(merged) and len(labels(db)) == 2
        assert_same(db.suggest(top=9), merged.suggest(top=9))


def small(path, ids, survey="default", **columns):
    with cosfiredb.create(path, exist_ok=True, **LAYOUT) as db:
        codes = np.frombuffer("".join(f"{name:4}" for name in ids).encode(), np.uint8).reshape(
            -1, 4
        )
        db.add(
            Table({"id": ids} | columns), codes=codes, vectors=codes.view(np.int8), survey=survey
        )
    return path


def test_one_database_given_twice_or_copied_counts_once(tmp_path):
    path = small(tmp_path / "a.db", ["a", "b"])
    (tmp_path / "link").symlink_to(path)
    shutil.copytree(path, tmp_path / "copy")
    with cosfiredb.create(tmp_path / "empty", **LAYOUT):
        pass
    for other in (path, f"{path}/", tmp_path / "link", tmp_path / "copy", tmp_path / "empty"):
        with cosfiredb.open([other, path]) as db:
            assert (len(db), db.search(id="a")["id"].tolist()) == (2, ["b"])


def test_each_call_sees_the_latest_commits(tmp_path):
    paths = [small(tmp_path / "a.db", ["a"]), small(tmp_path / "b.db", ["b"], "other")]
    with cosfiredb.open(paths) as db:
        before = db.frozen()
        small(paths[1], ["a", "c"])
        assert (len(before), len(db), db.version) == (2, 3, before.version + 1)
        with cosfiredb.open(paths[0], "w") as writer:
            writer.remove("a")
        assert sorted(db.search(id="a")["id"]) == ["b", "c"]
        assert len(pickle.loads(pickle.dumps(db))) == 3  # noqa: S301
    with pytest.raises(cosfiredb.StorageError, match="closed"):
        len(db)


def test_units_that_do_not_convert_are_not_compared(tmp_path):
    paths = [
        small(tmp_path / "a.db", ["a"], "x", width=[2] * u.arcsec),
        small(tmp_path / "b.db", ["b"], "y", width=[2] * u.kpc),
    ]
    with cosfiredb.open(paths) as db, pytest.raises(cosfiredb.QueryError, match="do not convert"):
        db.count(where="width > 1")


def test_what_is_refused(tmp_path):
    paths = [small(tmp_path / "a.db", ["a"]), small(tmp_path / "b.db", ["b"])]
    cosfiredb.create(tmp_path / "wide.db", bits=64).close()
    with pytest.raises(cosfiredb.ModelError, match=r"wide\.db.*64 bits.*32 bits.*a\.db"):
        cosfiredb.open([*paths, tmp_path / "wide.db"])
    with pytest.raises(cosfiredb.StorageError, match=r"lost\.db does not exist"):
        cosfiredb.open([*paths, tmp_path / "lost.db"])
    with pytest.raises(cosfiredb.InputError, match="empty"):
        cosfiredb.open([])
    with cosfiredb.open(paths) as db:
        for write in (
            lambda: cosfiredb.open(paths, "w"),
            lambda: db.remove("a"),
            lambda: db.label({"a": 5}),
            lambda: db.update({"id": ["a"], "z": [1]}),
            lambda: db.put_state("a", 1),
            lambda: db.snapshot(tmp_path / "copy"),
            db.store_scores,
            db.reindex,
            db.check,
        ):
            with pytest.raises(cosfiredb.StorageError, match=r"a\.db \+ b\.db.*only be read"):
                write()
