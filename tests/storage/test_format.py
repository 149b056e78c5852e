"""Databases written by earlier versions open whole, and answer as they did then."""

import json
import shutil
import tarfile
from pathlib import Path

import faiss
import pytest

import cosfiredb
from cosfiredb.storage.records.manifest import FORMAT, FORMAT_KEY
from scripts.make_format_sample import add, answers


@pytest.fixture(params=range(1, FORMAT + 1))
def sample(request, tmp_path):
    with tarfile.open(Path(__file__).with_name(f"format-{request.param}.tar.xz")) as archive:
        archive.extractall(tmp_path, filter="data")
    return tmp_path / "sample.db", json.loads((tmp_path / "answers.json").read_text())


def assert_answers(db, recorded):
    """Hits whose vectors tie were once in Hamming order, so those alone may change places."""
    given = answers(db, recorded["searches"])
    assert given | {"hits": recorded["hits"]} == recorded
    for search, now, then in zip(
        recorded["searches"], given["hits"], recorded["hits"], strict=True
    ):
        hits = db.search(**search)
        if not hits.meta["reranked"]:
            assert now == then
            continue
        if not hits.meta["exact"]:  # The index was trained again since.
            hits = db.search(**(search := search | {"approximate": False, "nprobe": None}))
        longer = db.search(**search | {"k": 100})["survey", "id", "distance", "dissimilarity"]
        scores = {row[:3]: row[3] for row in longer.iterrows()}
        rows = zip(then["survey"], then["id"], then["distance"], strict=True)
        assert [scores[row] for row in rows] == list(hits["dissimilarity"])


@pytest.mark.parametrize("as_if_large", [False, True])
def test_it_gives_the_recorded_answers(sample, as_if_large, request):
    path, recorded = sample
    if as_if_large:
        request.getfixturevalue("small_thresholds")
    with cosfiredb.open(path) as db:
        assert db.check().ok
        assert_answers(db, recorded)
        assert db.surveys == {"lotss": 73, "emu": 30}


def test_its_records_alone_rebuild_it(sample):
    path, recorded = sample
    shutil.rmtree(path / "segments")
    with cosfiredb.open(path, "w") as db:
        assert db.check(repair=True).ok
        assert_answers(db, recorded)


def test_it_can_be_written_to(sample):
    path, recorded = sample
    with cosfiredb.open(path, "w") as db:
        add(db, "vlass", 1, 20)
        assert db.count(survey="vlass", where="anomaly_score is not null") == 20
        db.remove(survey="vlass")
        db.reindex()
        assert db.check().ok
        assert_answers(db, recorded | {"version": recorded["version"] + 2})
    (segment,) = (path / "segments").iterdir()
    assert faiss.read_index_binary(str(segment)).ntotal == 103


def test_only_a_change_raises_its_format(sample):
    path, _ = sample

    def stated():
        with cosfiredb.open(path) as db, db._store.read() as reader:
            assert int(reader.need(FORMAT_KEY)) == db.info()["format"]
            return db.info()["format"]

    records, before = (path / "data.mdb").read_bytes(), stated()
    assert (path / "data.mdb").read_bytes() == records
    with cosfiredb.open(path, "w") as db:
        db.label({"lotss:2": 3})
        assert stated() == before
        db.update({"id": ["lotss:2"], "note": ["odd"]})
    assert stated() == FORMAT
