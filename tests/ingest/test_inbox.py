import os

import pytest

from cosfiredb_indexer.ingest.daemon import inbox as polling
from cosfiredb_indexer.ingest.daemon.inbox import Inbox


@pytest.fixture
def after(tmp_path):
    """Poll an inbox that many seconds later, and return the names that settled or left."""
    now = [0.0]
    (tmp_path / "in").mkdir()
    inbox = Inbox(
        tmp_path / "in",
        settle_s=2,
        known={},
        ignore=["*.rms.fits"],
        outputs=[tmp_path / "in" / "db"],
        clock=lambda: now[0],
    )

    def poll(seconds):
        now[0] += seconds
        return {os.path.relpath(path, tmp_path / "in"): ok for path, ok in inbox.poll().items()}

    return poll


def test_a_file_settles_once_it_stops_growing(tmp_path, after):
    file = tmp_path / "in" / "a.fits"
    for size in (1, 2, 3):
        file.write_bytes(b"x" * size)
        assert after(5) == {"a.fits": False}
    assert [after(1), after(1), after(1)] == [{}, {"a.fits": True}, {}]
    file.unlink()
    assert [after(1), after(1)] == [{"a.fits": False}, {}]


def test_text_that_stops_in_mid_line_gets_longer(tmp_path, after):
    (tmp_path / "in" / "whole.csv").write_text("id,ra,dec\n1,2,3.25\n")
    (tmp_path / "in" / "cut.csv").write_text("id,ra,dec\n1,2,3.2")
    after(0)
    assert [after(2), after(4)] == [{"whole.csv": True}, {"cut.csv": True}]


def test_only_inputs_are_seen(tmp_path, after):
    for name in (
        ".a.fits",
        "a.fits.part",
        "a.rms.fits",
        ".hidden/a.fits",
        "db/a.fits",
        "x/y/a.fits",
    ):
        (tmp_path / "in" / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / "in" / name).touch()
    (tmp_path / "in" / "x" / "loop").symlink_to(tmp_path / "in")
    (tmp_path / "in" / "dangling.fits").symlink_to("nowhere")
    after(0)
    assert after(2) == {"x/y/a.fits": True}


def test_an_inbox_may_vanish_and_return(tmp_path, after):
    (tmp_path / "in" / "a.fits").touch()
    after(0), after(2)
    (tmp_path / "in").rename(tmp_path / "away")
    assert after(1) == {"a.fits": False}
    (tmp_path / "away").rename(tmp_path / "in")
    after(1)
    assert after(2) == {"a.fits": True}


def test_an_idle_poll_looks_at_few_files_yet_misses_no_change(tmp_path, after, monkeypatch):
    monkeypatch.setattr(polling, "CHECKED_EACH_POLL", 10)
    for number in range(200):
        (tmp_path / "in" / f"{number}.fits").touch()
    after(0), after(2), after(2)
    looked, read_stamp = [], polling.read_stamp
    monkeypatch.setattr(polling, "read_stamp", lambda path: looked.append(path) or read_stamp(path))
    assert after(1) == {}
    assert len(looked) == 11

    (tmp_path / "new").write_text("another")
    (tmp_path / "new").replace(tmp_path / "in" / "7.fits")
    assert after(1) == {"7.fits": False}
    (tmp_path / "in" / "150.fits").write_text("in place")
    assert {"150.fits": True} in [after(1) for _ in range(23)]
