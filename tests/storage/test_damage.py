import errno
import fcntl
import os
import shutil
from dataclasses import replace

import numpy as np
import pytest

import cosfiredb
from cosfiredb.errors import CorruptError, CosfireError, StorageError
from cosfiredb.storage.draft import Draft
from cosfiredb.storage.records.blocks import Rows
from cosfiredb.storage.records.manifest import BLOCK, FORMAT_KEY, row_key
from cosfiredb.storage.segments import arrays
from tests.storage.helpers import LAYOUT, add, in_child


@pytest.fixture
def path(tmp_path):
    with cosfiredb.create(tmp_path / "db", **LAYOUT) as db:
        add(db, 500, thumbnails=[b"picture%d" % number * 20 for number in range(500)])
        db.remove("s9")
    return db.path


def hits(path):
    with cosfiredb.open(path) as db:
        return db.search(id="s1", k=500, where="kind != 'x'", cone=(0, 0, 90)).as_array().tolist()


def overwrite(file, at, content):
    with file.open("r+b") as opened:
        opened.seek(at)
        opened.write(content)


def only_segment(path):
    (file,) = (path / "segments").glob("*")
    return file


@pytest.mark.parametrize(
    "damage",
    [
        lambda file: file.unlink(),
        lambda file: shutil.rmtree(file.parent),
        lambda file: os.truncate(file, 0),
        lambda file: os.truncate(file, file.stat().st_size // 2),
        lambda file: overwrite(file, 1000, b"\x55" * 8),
        lambda file: overwrite(file, file.stat().st_size - 8, bytes(8)),
    ],
)
def test_a_damaged_segment_is_refused_and_rebuilt(path, damage):
    before = hits(path)
    damage(only_segment(path))
    with pytest.raises(CorruptError, match="check --repair"):
        hits(path)
    with cosfiredb.open(path, "w") as db:
        assert len(db.check().problems) == 1
        assert db.check(repair=True).ok
        assert db.check().ok
    assert hits(path) == before


def test_damage_to_a_large_segment_crashes_nothing_and_does_not_spread(path, monkeypatch, tmp_path):
    monkeypatch.setattr(arrays, "VERIFIED_BYTES", 0)
    before, file = hits(path), only_segment(path)
    whole, rng = file.read_bytes(), np.random.default_rng(0)
    for at in range(0, len(whole) - 900, 900):
        file.write_bytes(whole[:at] + rng.bytes(900) + whole[at + 900 :])
        try:
            with np.errstate(all="ignore"):
                hits(path)
        except CosfireError:
            continue
    file.write_bytes(whole[:100] + bytes(900) + whole[1000:])
    with cosfiredb.open(path, "w") as db:
        with pytest.raises(CorruptError):
            db.snapshot(tmp_path / "copy")
        db.reindex()
    assert hits(path) == before
    assert not list(tmp_path.glob("copy*"))


def test_check_compares_the_index_with_the_records(path):
    with cosfiredb.open(path, "w") as db:
        with Draft(db._store) as draft:
            rows = Rows.from_bytes(draft.need(row_key(BLOCK, 0)))
            draft.changes[row_key(BLOCK, 0)] = replace(rows, codes=~rows.codes).to_bytes()
        assert "disagrees with LMDB in its codes" in db.check().problems[0]
        db.check(repair=True)
        assert np.array_equal(db.codes("s0")[0], ~rows.codes[:1])


@pytest.mark.parametrize("share", [0, 0.01, 0.5, 0.99, None])
def test_truncated_or_missing_records(path, share):
    file = path / "data.mdb"
    file.unlink() if share is None else os.truncate(file, int(file.stat().st_size * share))
    for attempt in (cosfiredb.open, lambda path: cosfiredb.create(path, **LAYOUT, exist_ok=True)):
        with pytest.raises(CorruptError, match="Restore a snapshot"):
            attempt(path)
    assert only_segment(path).exists()


def test_a_changed_record_is_found(path):
    file = path / "data.mdb"
    file.write_bytes(file.read_bytes().replace(b"picture77", b"picture78"))
    with cosfiredb.open(path, "w") as db:
        assert "fails its checksum" in db.check(repair=True).problems[0]
        with pytest.raises(CorruptError):
            db.thumbnails("s77")


def test_any_overwritten_page_of_the_records_gives_an_error_or_the_right_answer(path):
    before, file = hits(path), path / "data.mdb"
    whole, rng = file.read_bytes(), np.random.default_rng(0)

    def try_each():
        refused = 0
        for page in range(0, len(whole), 4096):
            for at, noise in (
                (page, bytes(4096)),
                (page, rng.bytes(4096)),
                (page + 12, rng.bytes(40)),
            ):
                file.write_bytes(whole[:at] + noise + whole[at + len(noise) :])
                try:
                    with cosfiredb.open(path) as db:
                        is_ok = db.check().ok
                    assert hits(path) == before
                    refused += not is_ok
                except CorruptError:
                    refused += 1
        assert refused > len(whole) / 4096

    assert in_child(try_each) == 0


def test_a_newer_format_is_refused_untouched(path):
    with cosfiredb.open(path, "w") as db, Draft(db._store) as draft:
        draft.changes[FORMAT_KEY] = b"3"
    before = (path / "data.mdb").read_bytes()
    for mode in "rw":
        with pytest.raises(StorageError, match="Upgrade cosfiredb"):
            cosfiredb.open(path, mode)
    assert (path / "data.mdb").read_bytes() == before


def test_a_filesystem_without_locks(path, monkeypatch):
    def refuse(*_):
        raise OSError(errno.ENOLCK, os.strerror(errno.ENOLCK))

    monkeypatch.setattr(fcntl, "flock", refuse)
    with pytest.raises(StorageError, match="no working file locks.*local disk"):  # noqa: RUF043
        cosfiredb.open(path, "w")


def test_folders_that_are_not_databases(tmp_path, path):
    (tmp_path / "file").write_text("mine")
    for other in (tmp_path, tmp_path / "file", tmp_path / "file" / "below"):
        for attempt in (cosfiredb.open, lambda folder: cosfiredb.create(folder, bits=64)):
            with pytest.raises(StorageError):
                attempt(other)
    with pytest.raises(StorageError, match="already exists"):
        cosfiredb.create(path, **LAYOUT)
    with pytest.raises(cosfiredb.ModelError, match=r"made with bits=256.*not bits=64"):
        cosfiredb.create(path, bits=64, exist_ok=True)
    assert sorted(one.name for one in tmp_path.iterdir()) == ["db", "file"]
