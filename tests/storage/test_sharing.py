"""Threads, processes and forks on one database."""

import os
import pickle
import resource
import signal
import threading
import time
from concurrent.futures import ThreadPoolExecutor

import psutil
import pytest

import cosfiredb
from cosfiredb.errors import LockedError, StorageError
from cosfiredb.storage.maintenance import snapshot
from cosfiredb.storage.records import environment
from tests.storage.helpers import add, die, exit_code, in_child, start_child


def assert_whole_batches(reader):
    moment = reader.frozen()
    hits = moment.search(code=bytes(32), k=10_000)
    assert sorted(hits["id"]) == sorted(f"s{number}" for number in range(50 * moment.version))
    return moment.version


def test_readers_see_whole_batches_while_another_process_writes(db, small_thresholds, tmp_path):
    db.close()

    def write():
        with cosfiredb.open(db.path, "w") as writer:
            for number in range(30):
                add(writer, 50, first=50 * number)

    with cosfiredb.open(db.path) as reader:
        child, deadline = start_child(write), time.monotonic() + 100

        def read(number):
            while assert_whole_batches(reader) < 30:
                assert time.monotonic() < deadline
                if number == 0:
                    reader.snapshot(copy := tmp_path / str(time.monotonic_ns()))
                    with cosfiredb.open(copy) as snapshot:
                        assert_whole_batches(snapshot)
                elif number == 1:
                    assert reader.check().problems == []

        with ThreadPoolExecutor(4) as pool:
            list(pool.map(read, range(4)))
        assert exit_code(child) == 0


def test_threads_share_one_writer(db):
    def work(number):
        add(db, 20, first=20 * number)
        assert len(db.search(id=f"s{20 * number}")) == 10

    with ThreadPoolExecutor(6) as pool:
        list(pool.map(work, range(24)))
    assert (len(db), db.version, db.check().ok) == (480, 24, True)


def test_an_open_batch_blocks_no_reader(db):
    add(db, 50)
    with db.batch() as batch, ThreadPoolExecutor(1) as pool:
        add(batch, 50, first=50)
        assert pool.submit(assert_whole_batches, db).result(60) == 1
    assert assert_whole_batches(db) == 2


def test_open_query_fork_query(db, small_thresholds):
    add(db, 1000)
    db.reindex("ivf")  # so that both OpenMP's threads and ours exist before the fork
    wanted, stop = list(db.search(id="s1", k=300)["id"]), threading.Event()

    def query():
        assert list(db.search(id="s1", k=300)["id"]) == wanted

    def child():
        query()
        with pytest.raises(LockedError):
            db.remove("s2")
        db.close()

    def keep_querying():
        while not stop.is_set():
            query()

    with ThreadPoolExecutor(1) as pool:
        busy = pool.submit(keep_querying)
        statuses = [in_child(child) for _ in range(5)]
        stop.set()
        busy.result()
    assert statuses == [0] * 5
    db.remove("s2")
    db.close()
    assert in_child(lambda: cosfiredb.open(db.path, "w").reindex("ivf")) == 0


def test_opened_twice_once_through_a_symlink(db, tmp_path):
    add(db, 50)
    (tmp_path / "link").symlink_to(db.path)
    with cosfiredb.open(tmp_path / "link") as other:
        db.close()
        assert len(other.search(id="s1")) == 10
        with pytest.raises(StorageError, match="read-only"):
            other.remove("s1")
    with pytest.raises(StorageError, match="closed"):
        db.search(id="s1")


def test_a_second_writer_is_refused_or_waits_its_turn(db):
    with pytest.raises(LockedError, match=r"Another writer has .*test\.db"):
        cosfiredb.open(db.path, "w", wait_s=0.05)
    assert not db.writer_waiting()
    child = start_child(lambda: cosfiredb.open(db.path, "w", wait_s=100).put_state("turn", 1))
    deadline = time.monotonic() + 100
    while not db.writer_waiting():
        assert time.monotonic() < deadline
        time.sleep(0.01)
    db.close()
    with cosfiredb.open(db.path, "w", wait_s=100) as again:
        assert again.get_state("turn") == 1
    assert exit_code(child) == 0


def test_a_killed_writers_worker_does_not_keep_the_lock(db):
    db.close()
    read_end, write_end = os.pipe()

    def writer():
        with cosfiredb.open(db.path, "w"):
            start_child(lambda: (os.close(write_end), os.read(read_end, 1)))
            die()

    assert in_child(writer) == -signal.SIGKILL
    cosfiredb.open(db.path, "w", wait_s=30).close()
    os.close(write_end)
    os.close(read_end)


def test_killed_readers_do_not_make_the_file_grow(db):
    def reader():
        with db._store.read():
            die()

    def churn(count):
        for _ in range(count):
            db.put_blob("large", os.urandom(100_000))
        return (db.path / "data.mdb").stat().st_size

    settled = churn(10)
    for _ in range(200):
        assert in_child(reader) == -signal.SIGKILL
    assert in_child(lambda: db.blob("large")) == 0
    assert churn(30) < 1.5 * settled


def test_the_map_grows_under_a_limit_on_address_space(db, monkeypatch):
    def limited():
        limit = psutil.Process().memory_info().vms + (4 << 30)
        resource.setrlimit(resource.RLIMIT_AS, (limit, limit))
        with cosfiredb.open(db.path, "w") as writer:
            add(writer, 50)
        monkeypatch.setattr(environment, "_room_bytes", lambda: 1 << 20)
        with cosfiredb.open(db.path, "w") as writer:
            for number in range(30):
                writer.put_blob(str(number), bytes(200_000))
            writer.snapshot(db.path.with_name("copy"))

    monkeypatch.setattr(snapshot, "_TRANSACTION_BYTES", 300_000)
    db.close()
    assert in_child(limited) == 0


def test_sent_to_another_process_it_opens_for_reading(db):
    add(db, 50)
    with pickle.loads(pickle.dumps(db)) as copy:  # noqa: S301
        assert len(copy) == 50


def test_a_reader_without_the_lock_never_trusts_reused_pages(db, monkeypatch, tmp_path):
    """Another user may be able to read a database, but not to write to its lock file."""
    add(db, 20)
    db.close()

    def write():
        monkeypatch.undo()
        with cosfiredb.open(db.path, "w") as writer:
            for first in (20, 30, 40):
                add(writer, 10, first=first)

    def overtake(stage, done, total):
        assert done or in_child(write) == 0

    monkeypatch.setattr("os.access", lambda *_: False)
    with cosfiredb.open(db.path) as reader:
        assert reader.check().ok
        with pytest.raises(cosfiredb.StorageError, match="permission to write to its lock"):
            reader.check(report=overtake)
        assert len(reader.search(id="s1", k=100)) == 49
