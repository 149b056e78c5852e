"""A handle never mixes its database with one that takes its place."""

import shutil

import pytest

import cosfiredb
from cosfiredb.errors import StorageError
from tests.storage.helpers import LAYOUT, add, in_child


def swap(path):
    """Put a database with the same file names in the place of this one. Return the old folder."""
    old = path.rename(path.with_name("old.db"))
    with cosfiredb.create(path, **LAYOUT) as new:
        for first in (500, 600):
            add(new, 30, first=first)
    return old


def contents(folder):
    files = [folder / "data.mdb", *(folder / "segments").iterdir()]
    return {file.name: file.read_bytes() for file in files}


@pytest.mark.parametrize("change", ["rename", "swap", "delete and remake"])
def test_writes_are_refused(db, change):
    add(db, 30)
    assert db.is_at_path() and len(db) == 30
    if change == "swap":
        swap(db.path)
    elif change == "rename":
        db.path.rename(db.path.with_name("old.db"))
    else:
        shutil.rmtree(db.path)
        cosfiredb.create(db.path, **LAYOUT).close()
    assert not db.is_at_path()
    for write in (lambda: add(db, 5, first=30), lambda: db.label({"s1": 3}), db.reindex):
        with pytest.raises(StorageError, match="moved, replaced or deleted"):
            write()
    assert db.path.exists() == (change != "rename") and len(db) == 30


@pytest.mark.parametrize("adds_more", [False, True])
def test_a_swap_inside_a_batch_harms_neither_database(db, adds_more):
    add(db, 30)
    with pytest.raises(StorageError, match="moved"), db.batch() as batch:
        add(batch, 5, first=30)
        old = swap(db.path)
        before = contents(db.path)
        if adds_more:
            add(batch, 5, first=35)
    assert contents(db.path) == before
    with cosfiredb.open(old) as moved:
        assert len(moved) == 30 and moved.check().ok


def test_a_reader_maps_no_file_of_the_newcomer(db):
    add(db, 30)
    db.close()
    with cosfiredb.open(db.path) as reader:
        assert len(reader) == 30
        old = swap(db.path)

        def refused(read):
            with pytest.raises(StorageError, match="moved"):
                read()

        assert len(reader.search(id="s1")) == 10
        refused(reader.check)
        assert in_child(lambda: refused(reader.select)) == 0
        assert in_child(lambda: add(cosfiredb.open(old, "w"), 30, first=30)) == 0
        refused(reader.select)
