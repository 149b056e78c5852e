"""Hosts that share a filesystem. Each is a process with its own name, under a given mount table."""

import os
import signal
import socket
import time
from contextlib import contextmanager
from pathlib import Path

import pytest

import cosfiredb
from cosfiredb.errors import StorageError
from cosfiredb.storage.records import claims, mounts
from tests.storage.helpers import LAYOUT, add, exit_code, in_child, start_child

WITH_LOCKS, WITHOUT_LOCKS = "nfs4 rw,vers=4.2,local_lock=none", "lustre rw,localflock"


@pytest.fixture
def mount(tmp_path, monkeypatch):
    def supply(*lines):
        (tmp_path / "mounts").write_text("".join(f"{line} 0 0\n" for line in lines))
        monkeypatch.setattr(mounts, "MOUNT_TABLE", tmp_path / "mounts")

    return supply


@pytest.fixture(params=[WITH_LOCKS, WITHOUT_LOCKS])
def path(request, tmp_path, mount):
    mount("/dev/sda / ext4 rw", f"server:/home {tmp_path} {request.param}")
    with cosfiredb.create(tmp_path / "shared.db", **LAYOUT) as db:
        add(db, 50)
    return db.path


@contextmanager
def open_on(host, path, mode, then=lambda db: db.search(id="s1")):
    """Keep a database open on another host. It does ``then`` when the block ends, unless killed."""
    (opened, tell), (resumed, resume) = os.pipe(), os.pipe()

    def work():
        socket.gethostname = lambda: host
        with cosfiredb.open(path, mode) as db:
            os.write(tell, b".")
            os.read(resumed, 1)
            then(db)

    child = start_child(work)
    os.close(tell)
    try:
        assert os.read(opened, 1)
        yield child
    finally:
        os.write(resume, b".")
        status = exit_code(child)
        for descriptor in (opened, resumed, resume):
            os.close(descriptor)
    assert status in (0, -signal.SIGKILL)


def age_claims(path):
    for file in path.glob("*.claim"):
        os.utime(file, (0, time.time() - claims.EXPIRES_S - 5))


def test_the_mount_table(mount):
    mount(
        "/dev/sda / ext4 rw",
        "auto /home autofs rw",
        "a:/x /home nfs rw,nolock,local_lock=all",
        "/dev/sdb /home/local xfs rw",
        r"a:/y /my\040data fuse.sshfs rw",
        "a:/z /scratch lustre rw,flock",
    )
    expected = {
        "/home/a.db": ("nfs", False),
        "/home/local/a.db": None,
        "/homely/a.db": None,
        "/my data/a.db": ("sshfs", False),
        "/scratch": ("lustre", True),
    }
    assert {name: mounts.network_mount(Path(name)) for name in expected} == expected


def test_one_host_reads_and_writes_as_on_a_local_disk(path):
    def sees_the_write(reader):
        assert len(reader) == 60

    with (
        open_on(socket.gethostname(), path, "r", sees_the_write),
        cosfiredb.open(path, "w") as db,
    ):
        add(db, 10, first=50)
        assert in_child(lambda: db.search(id="s1")) == 0
    age_claims(path)  # The forked child has left one behind.
    cosfiredb.open(path).close()
    assert not list(path.glob("*.claim"))


@pytest.mark.parametrize(("theirs", "ours"), ["rw", "ww", "wr"])
def test_a_writer_and_another_host_exclude_each_other(path, theirs, ours):
    with open_on("node 7", path, theirs), pytest.raises(StorageError, match=r"node 7 is.*snapshot"):
        cosfiredb.open(path, ours)
    cosfiredb.open(path, ours).close()
    assert not list(path.glob("*.claim"))


def test_a_local_disk_needs_no_claims(db):
    add(db, 50)
    with open_on("container", db.path, "r"):
        add(db, 5, first=50)
        assert not list(db.path.glob("*.claim"))


def test_only_the_first_of_several_reading_hosts_uses_the_lock_table(path):
    with open_on("a", path, "r"), cosfiredb.open(path) as db:
        assert len(db.search(id="s1")) == 10
        assert f"{path}/lock.mdb" not in Path("/proc/self/maps").read_text()
    with cosfiredb.open(path):
        assert f"{path}/lock.mdb" in Path("/proc/self/maps").read_text()


def test_a_snapshot_is_read_from_many_hosts_and_can_still_be_written(path):
    with cosfiredb.open(path) as db:
        db.snapshot(copy := path.with_name("copy"))
    with open_on("a", copy, "r"), open_on("b", copy, "r"):
        reader = cosfiredb.open(copy)
        assert len(reader.search(id="s1")) == 10 and not (copy / "lock.mdb").exists()
    with reader:
        with cosfiredb.open(copy, "w") as writer:
            add(writer, 5, first=50)
        assert len(reader) == 55 and reader.check().ok


def test_a_reader_that_may_not_write_still_looks_for_writers(path, monkeypatch):
    with open_on("a", path, "w"):
        monkeypatch.setattr(claims.HostClaim, "_make_file", lambda _: None)
        with pytest.raises(StorageError, match="host a is writing"):
            cosfiredb.open(path)
    with cosfiredb.open(path) as db:
        assert len(db.search(id="s1")) == 10


def test_a_crashed_hosts_claim_ends(path):
    with open_on("a", path, "w") as child:
        os.kill(child, signal.SIGKILL)
    if not mounts.network_mount(path).shares_locks:
        with pytest.raises(StorageError, match="If it has crashed"):
            cosfiredb.open(path, "w")
        age_claims(path)
    with cosfiredb.open(path, "w") as db:
        add(db, 5, first=50)


def test_an_idle_host_keeps_its_claim(path, monkeypatch):
    monkeypatch.setattr(claims, "RENEWED_S", 0.01)
    with open_on("a", path, "r"):
        age_claims(path)
        (file,), deadline = path.glob("*.claim"), time.monotonic() + 60
        while file.stat().st_mtime < time.time() - claims.EXPIRES_S:
            assert time.monotonic() < deadline
        with pytest.raises(StorageError, match="host a is reading"):
            cosfiredb.open(path, "w")


def test_a_suspended_writer_that_was_taken_for_crashed_reads_on_and_writes_no_more(path):
    def wake_up(db):
        clock = time.time
        time.time = lambda: clock() + claims.EXPIRES_S
        with pytest.raises(StorageError, match="took over"):
            db.remove("s1")
        assert len(db) == 55

    with open_on("a", path, "w", wake_up):
        (path / "writer.lock").unlink()  # as if each host had only its own locks
        age_claims(path)
        with cosfiredb.open(path, "w") as db:
            add(db, 5, first=50)
