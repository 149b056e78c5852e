"""Long writers let others in between their commits."""

import time

import pytest

import cosfiredb
from tests.storage.helpers import exit_code, start_child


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
        cosfiredb.open(db.path, "w")
    assert exit_code(child) == 0
