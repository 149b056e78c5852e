"""kill -9 at every step that touches the disk, and a disk that fills up at any point."""

import itertools
import resource
import shutil
import signal
import sys

import pytest

import cosfiredb
from cosfiredb.errors import StorageError
from tests.storage.helpers import LAYOUT, add, die, in_child


def die_at_step(wanted):
    """Die just before one system call or LMDB commit. Of plain writes, one in 30 is a step."""
    steps, writes = itertools.count(), itertools.count()

    def watch(frame, event, function):
        if event == "c_call":
            name = function.__qualname__
            is_step = name in ("fsync", "unlink", "replace", "truncate", "utime", "mkdir")
            if name in ("BufferedWriter.write", "Transaction.put", "Transaction.delete"):
                is_step = next(writes) % 30 == 7
            if is_step and next(steps) == wanted:
                die()

    sys.setprofile(watch)


def change(db):
    """One batch, which spills early and then makes a compaction due."""
    with db.batch() as batch:
        batch.remove(["s3", "s70"])
        add(batch, 60, first=175, thumbnails=[bytes(400)] * 60, on_conflict="replace")
        batch.put_state("done", True)


def contents(path):
    with cosfiredb.open(path) as db:
        assert db.check().problems == []
        hits = db.search(id="s1", k=1000)
        return hits.as_array().tolist(), db.thumbnails(hits["id"]), db.state()


@pytest.fixture
def start(tmp_path, small_thresholds):
    with cosfiredb.create(tmp_path / "start", **LAYOUT) as db:
        for first in (0, 60, 120):
            add(db, 60, first=first, thumbnails=[b"old"] * 60)
    return db.path


def assert_nothing_is_left_over(db):
    assert len(list((db.path / "segments").glob("*"))) == db.info()["segments"]


@pytest.mark.parametrize(
    "work",
    [change, lambda db: db.reindex("ivf"), lambda db: db.snapshot(db.path.with_name("copy"))],
    ids=["commit and compaction", "reindex", "snapshot"],
)
def test_kill_at_every_step(start, tmp_path, work):
    path, copy, before = tmp_path / "db", tmp_path / "copy", contents(start)
    with cosfiredb.open(shutil.copytree(start, path), "w") as db:
        work(db)
        assert db.info()["segments"] == 1 or copy.exists()
    after, outcomes = contents(path), []

    def victim():
        with cosfiredb.open(path, "w") as db:
            die_at_step(len(outcomes))
            work(db)

    while True:
        shutil.rmtree(path)
        shutil.rmtree(copy, ignore_errors=True)
        shutil.copytree(start, path)
        status = in_child(victim)
        outcomes.append([after, before].index(contents(path)))
        if copy.exists():
            assert contents(copy) == before
        if status != -signal.SIGKILL:
            break
        with cosfiredb.open(path, "w") as db:
            if not db.get_state("done") and not copy.exists():
                work(db)
            db.put_blob("touched", b"")
            assert_nothing_is_left_over(db)
        assert contents(path) == after
    assert (status, outcomes[-1]) == (0, 0)
    assert len(outcomes) > 8
    assert outcomes == sorted(outcomes, reverse=True), "a commit that showed was later lost"


def test_kill_while_creating(tmp_path):
    for step in itertools.count():
        path = tmp_path / str(step)
        status = in_child(lambda: (die_at_step(step), cosfiredb.create(path, **LAYOUT)))  # noqa: B023
        with cosfiredb.create(path, **LAYOUT, exist_ok=True) as db:
            add(db, 3)
        if status == 0:
            break
    assert step > 3


@pytest.mark.parametrize("limit", [100, 5_000, 60_000, 150_000, 400_000])
def test_full_disk(start, limit):
    """A limit on file size fails writes as a full disk does: in a segment, or in LMDB."""

    def fill():
        resource.setrlimit(resource.RLIMIT_FSIZE, (limit, limit))
        with cosfiredb.open(start, "w") as db:
            with pytest.raises(StorageError, match="every finished batch is safe"):
                for acknowledged in range(180, 100_000, 60):
                    add(db, 60, first=acknowledged, thumbnails=[bytes(300)] * 60)
            assert len(db) == acknowledged
            assert_nothing_is_left_over(db)

    assert in_child(fill) == 0
    with cosfiredb.open(start, "w") as db:
        add(db, 60, first=len(db))
        assert list(db.select()["id"]) == [f"s{number}" for number in range(len(db))]
        assert db.check().ok
