"""Long writers let others in between their commits."""

import time

import numpy as np
import pytest

import cosfiredb
from cosfiredb import database
from cosfiredb.discovery import renewal
from cosfiredb.storage.segments import hamming
from tests.storage.helpers import add, exit_code, in_child, start_child


def wait_until(condition):
    deadline = time.monotonic() + 60
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(0.002)


def test_giving_way_lets_a_waiting_writer_in_and_takes_the_lock_back(db):
    assert not db.give_way()
    child = start_child(lambda: cosfiredb.open(db.path, "w", wait_s=60).put_state("turn", 1))
    wait_until(db.writer_waiting)
    with db.batch():
        assert not db.give_way()
    assert db.give_way() and db.get_state("turn") == 1
    with pytest.raises(cosfiredb.LockedError):
        cosfiredb.open(db.path, "w", wait_s=0)
    assert exit_code(child) == 0


def meanwhile(db, work):
    """Return a progress callback. At its first call, another writer starts to wait for a turn."""

    def write():
        with cosfiredb.open(db.path, "w", wait_s=60) as writer:
            work(writer)

    def report(*_):
        if not report.child:
            report.child = start_child(write)
            wait_until(db.writer_waiting)

    report.child = None
    return report


def write_now(db, work):
    """Write from another process that will not wait, so the lock has to be free."""
    assert in_child(lambda: work(cosfiredb.open(db.path, "w", wait_s=0))) == 0


def test_long_writers_take_turns(db):
    def take_turns(writer, name):
        for _ in range(5):
            turns = [*writer.get_state("turns", []), name]
            writer.put_state("turns", turns)
            if len(turns) < 9:
                wait_until(writer.writer_waiting)
            writer.give_way()
        writer.close()

    child = start_child(lambda: take_turns(cosfiredb.open(db.path, "w", wait_s=60), "b"))
    take_turns(db, "a")
    assert exit_code(child) == 0
    with cosfiredb.open(db.path) as reader:
        assert "".join(reader.get_state("turns")) == "ab" * 5


@pytest.mark.parametrize("words", [("label", "s1=4"), ("remove", "--id", "s1")])
def test_commands_wait_by_default(db, cli, words):
    add(db, 20)

    def command():
        assert cli(words[0], db.path, *words[1:]).exit_code == 0

    child = start_child(command)
    wait_until(db.writer_waiting)
    assert db.give_way() and exit_code(child) == 0
    assert (len(db), db.projects()) == ((20, {"default": 1}) if "label" in words else (19, {}))


def test_reindexing_gives_way_between_segments(db, small_thresholds):
    for first in range(0, 4000, 1000):
        add(db, 1000, first=first)
    db.remove([f"s{number}" for number in range(0, 4000, 100)])

    def change(writer):
        writer.remove([f"s{number}" for number in range(2001, 2600) if number % 100])
        add(writer, 300, first=4000)

    db.reindex(report=(report := meanwhile(db, change)))
    assert len(db) == 4000 - 40 - 594 + 300 and exit_code(report.child) == 0
    assert db.check().ok and not any(entry.removed for entry in db._current().manifest.entries)


def test_an_ivf_index_is_trained_and_measured_without_the_lock(db, small_thresholds, monkeypatch):
    add(db, 400)
    train, measure = hamming.train_lists, database.measure_recall

    def slow_training(*arguments):
        write_now(db, lambda writer: add(writer, 100, first=400))
        return train(*arguments)

    def slow_measuring(*arguments):
        write_now(db, lambda writer: writer.reindex("flat"))
        return measure(*arguments)

    monkeypatch.setattr(hamming, "train_lists", slow_training)
    db.reindex("ivf")
    assert db.info()["ivf"]["measured_on"] == 500
    monkeypatch.setattr(hamming, "train_lists", train)
    monkeypatch.setattr(database, "measure_recall", slow_measuring)
    db.reindex("ivf")
    assert db.info()["index"] == "flat" and db.check().ok


def test_a_repair_allows_for_what_was_written_during_its_check(db):
    add(db, 100)
    add(db, 10, first=100)
    first = min((db.path / "segments").iterdir())
    content, calls = first.read_bytes(), []

    def write(*_):
        if not calls:
            first.write_bytes(content)
            write_now(db, lambda writer: writer.remove("s1"))
            first.write_bytes(b"")
        calls.append(True)

    db.close()
    first.write_bytes(b"")
    with cosfiredb.open(db.path, "w") as writer:
        assert writer.check(repair=True, report=write).repaired == [first.name]
        assert writer.check().ok and len(writer) == 109 and not len(writer.lookup(["s1"]))


def test_scoring_gives_way_and_scores_what_arrives(db, monkeypatch):
    monkeypatch.setattr(renewal, "ROWS_A_STEP", 300)
    add(db, 1200)

    def change(writer):
        writer.remove("s5")
        add(writer, 50, seed=0, first=1200)
        writer.update({"id": ["s6"], "flux_mjy": [1.0]})

    assert db.store_scores(report=(report := meanwhile(db, change)))
    assert db.count(where="anomaly_score > 0") == 1249 and exit_code(report.child) == 0
    for id_ in ("s6", "s700", "s1210"):
        codes, vectors = db.codes(id_)
        fresh = db.anomaly(code=codes[0], vector=vectors[0]).score
        assert db.get(id_)["anomaly_score"][0] == pytest.approx(fresh)


def test_a_reader_renews_scores_and_no_writer_outruns_it(db, monkeypatch, tmp_path):
    monkeypatch.setattr(renewal, "ROWS_A_STEP", 50)
    add(db, 200)
    with cosfiredb.open(db.path) as reader:
        scoring, steps = reader.renew_scores(), 1
        while not scoring.step():
            add(db, 100, first=len(db))
            steps += 1
            assert steps <= 4
        db.snapshot(tmp_path / "copy")
        with cosfiredb.open(tmp_path / "copy", "w") as copy, pytest.raises(cosfiredb.StorageError):
            scoring.store(copy)
        add(db, 7, first=len(db))
        scoring.store(db)
    assert np.isfinite(db.select()["anomaly_score"].tolist()).sum() == 507


def test_no_read_writes_even_through_a_writer(db, tmp_path):
    add(db, 100)
    db.label({"s1": 5, "s2": 1})
    before = (db.path / "data.mdb").read_bytes()
    ranked = db.anomalies(top=100)
    db.anomaly(id="s1"), db.suggest(), db.ordinary_neighbours("s1"), db.anomalies(project="default")
    db.search(id="s1"), db.labels(), db.info(), db.check(), db.snapshot(tmp_path / "copy")
    assert db.scores_are_due() and (db.path / "data.mdb").read_bytes() == before
    db.store_scores()
    assert db.get(ranked["id"])["anomaly_score"].tolist() == ranked["score"].tolist()
