import json
import mmap
import os
import shutil
import signal
import threading

import numpy as np
import psutil
import pytest
from astropy.table import vstack

import cosfiredb
from cosfiredb.discovery import renewal
from cosfiredb_indexer.ingest import ingest, watch
from cosfiredb_indexer.ingest.daemon import pairing
from cosfiredb_indexer.ingest.daemon.status import read_status


class Daemon:
    """A daemon on a thread of this process, which is quicker to start than a command."""

    def __init__(self, folder, until):
        self.db, self.inbox, self._until = folder / "db", folder / "in", until
        self.inbox.mkdir()
        self._thread = None

    def start(self, **options):
        self._stop = threading.Event()
        options |= {"poll_s": 0.02, "settle_s": 0.05, "workers": 1, "stopping": self._stop.is_set}
        self._thread = threading.Thread(target=watch, args=(self.db, self.inbox), kwargs=options)
        self._thread.start()
        return self.rests()

    def stop(self):
        if self._thread:
            self._stop.set()
            self._thread.join()

    def rests(self, **expected):
        """Wait until it has nothing to do and its status is as expected."""

        def status():
            assert self._thread.is_alive()
            found = read_status(self.db) or {}
            reasons = " ".join(found.get("waiting_files", {}).values())
            is_busy = any(word in reasons for word in ("may still be", "queued", "in progress"))
            return not is_busy and ({"state": "idle"} | expected).items() <= found.items() and found

        return self._until(status)


@pytest.fixture
def daemon(tmp_path, until):
    running = Daemon(tmp_path, until)
    yield running
    running.stop()


@pytest.mark.parametrize("order", ["cwe", "ewc", "wce"])
def test_any_order_of_arrival_gives_the_records_of_ingest(sky, daemon, tmp_path, records, order):
    writers = {
        "c": lambda: sky.catalogue(daemon.inbox / "c.fits"),
        "w": lambda: sky.mosaic(daemon.inbox / "w.fits", slice(0, 350)),
        "e": lambda: sky.mosaic(daemon.inbox / "sub" / "e.fits", slice(150, None), pixels=noisier),
    }
    noisier = sky.noisier()
    daemon.start()
    for count, name in enumerate(order, 1):
        writers[name]()
        are_met = count > 1 and "c" in order[:count]
        daemon.rests(done=count if are_met else 0, waiting=0 if are_met else count)
    ingest(tmp_path / "once", daemon.inbox, catalogue=daemon.inbox / "c.fits")
    assert records(daemon.db) == records(tmp_path / "once")
    assert daemon.rests()["rate_per_s"] > 0


def test_a_catalogue_is_read_once_for_all_its_mosaics(sky, other_sky, daemon, records, monkeypatch):
    opened, open_catalogue = [], pairing.open_catalogue
    monkeypatch.setattr(
        pairing, "open_catalogue", lambda *given: opened.append(given) or open_catalogue(*given)
    )
    vstack([sky.rows, other_sky.rows], metadata_conflicts="silent").write(daemon.inbox / "c.fits")
    daemon.start()
    for count, one in enumerate((sky, other_sky), 2):
        one.mosaic(daemon.inbox / f"{count}.fits")
        daemon.rests(done=count)
    assert (len(opened), len(records(daemon.db))) == (1, 100)

    # A restart reads nothing again, and so brings no removed source back.
    with cosfiredb.open(daemon.db, "w", wait_s=60) as db:
        db.remove(sky.ids[:1])
    daemon.stop()
    daemon.start()
    daemon.rests(done=3, waiting=0, sources=0)
    assert (len(opened), len(records(daemon.db))) == (1, 99)


def test_changed_files_give_what_ingest_gives(sky, daemon, tmp_path, records, until):
    west = sky.mosaic(daemon.inbox / "w.fits", slice(0, 350))
    east = sky.mosaic(daemon.inbox / "e.fits", slice(150, None))
    catalogue = sky.catalogue(daemon.inbox / "c.fits")
    daemon.start(sync=True)
    daemon.rests(done=3)
    ingest(tmp_path / "once", [west, east], catalogue=catalogue)

    def agrees():
        summary = ingest(tmp_path / "once", [west, east], catalogue=catalogue, sync=True)
        assert summary.replaced
        expected = records(tmp_path / "once")
        until(lambda: not daemon.rests()["waiting"] and records(daemon.db) == expected)

    sky.mosaic(east, slice(200, None), pixels=sky.noisier())
    agrees()
    sky.catalogue(catalogue, slice(20, None), Total_flux=sky.rows["Total_flux"].quantity * 3)
    agrees()


def test_a_sync_drops_a_row_unless_another_catalogue_lists_it(
    sky, other_sky, daemon, records, until
):
    sky.mosaic(daemon.inbox / "m.fits")
    deleted = other_sky.mosaic(daemon.inbox / "deleted.fits")
    both = vstack([sky.rows, other_sky.rows], metadata_conflicts="silent")
    both.write(daemon.inbox / "a.fits")
    daemon.start(sync=True)
    daemon.rests(done=3)
    deleted.unlink()
    sky.catalogue(daemon.inbox / "b.fits", slice(0, 10))
    daemon.rests(done=4)
    both[20:-5].write(daemon.inbox / "a.fits", overwrite=True)
    until(lambda: not daemon.rests()["waiting"] and len(records(daemon.db)) < 100)
    assert {*records(daemon.db)} == {*sky.ids[:10], *both["Source_Name"][20:-5]}


@pytest.mark.parametrize("is_running", [True, False])
def test_a_renamed_catalogue_keeps_its_sources_when_its_name_is_reused(
    sky, daemon, records, is_running
):
    sky.mosaic(daemon.inbox / "m.fits")
    latest = sky.catalogue(daemon.inbox / "latest.fits", slice(0, 30))
    daemon.start()
    daemon.rests(done=2)
    if not is_running:
        daemon.stop()
    latest.rename(daemon.inbox / "night1.fits")
    sky.catalogue(latest, slice(30, 60))
    if not is_running:
        daemon.start()
    daemon.rests(done=3, waiting=0, sources=60 if is_running else 30)
    assert {*records(daemon.db)} == {*sky.ids}


def test_bad_stalled_and_empty_files_stop_nothing(sky, daemon, tmp_path, records):
    whole = sky.mosaic(tmp_path / "whole.fits").read_bytes()
    mosaic, catalogue = daemon.inbox / "m.fits", daemon.inbox / "c.csv"
    mosaic.write_bytes(whole[:300_000])
    catalogue.write_text("name,colour\na,red\n")
    (daemon.inbox / "empty.csv").write_text("id,ra,dec\n")
    (daemon.inbox / "noise.fits").write_bytes(np.random.default_rng(0).bytes(9000))
    daemon.start(rejected=daemon.inbox / "rejected")
    status = daemon.rests(done=1, waiting=1, failed=2)
    assert "truncated" in status["waiting_files"][str(mosaic)]
    assert "position" in status["failed_files"][str(catalogue)].lower()

    lines = [f"{row['Source_Name']},{row['RA']},{row['DEC']}\n" for row in sky.rows]
    catalogue.write_text("".join(["id,ra,dec\n", *lines, "lost,12,95\n"]))
    with mosaic.open("ab") as file:
        file.write(whole[300_000:])
    daemon.rests(done=3, waiting=0, failed=1, sources=60)
    assert mosaic.read_bytes() == whole
    (report,) = (daemon.inbox / "rejected").iterdir()
    assert "lost" in report.read_text()

    daemon.inbox.rename(tmp_path / "away")
    daemon.rests(state="inbox missing")
    (tmp_path / "away").rename(daemon.inbox)
    daemon.rests(done=3, waiting=0, failed=1, sources=60)
    assert len(records(daemon.db)) == 60


def shown(found):
    """Records without their provenance, which names the first version of a catalogue."""
    return {name: {**record, "_catalogue": None} for name, record in found.items()}


@pytest.mark.parametrize("seed", range(3))
def test_a_text_catalogue_that_stalls_anywhere_ends_as_the_whole_one(
    sky, other_sky, daemon, tmp_path, records, until, caplog, seed
):
    # Cut short, a row may have another position, id or flux, and a column another type.
    rows = vstack([sky.rows[:20], other_sky.rows[:10]], metadata_conflicts="silent")
    lines = [
        f"{'1.5' if at > 9 else at},{at if at < 20 else 'x'},{row['RA']},{row['DEC']},{at + 0.25},"
        + (f"{100 + at}" if seed else f"S{at // 2}")
        for at, row in enumerate(rows)
    ]
    text = "\n".join(["weight,note,ra,dec,flux_mjy,id", *lines, ""])
    random = np.random.default_rng(seed)
    in_cells = [text.index(lines[at]) + len(lines[at]) - back for at, back in ((3, 1), (12, 20))]
    sky.mosaic(daemon.inbox / "a.fits")
    other_sky.mosaic(daemon.inbox / "b.fits")
    daemon.start()
    catalogue = daemon.inbox / "c.csv"
    caplog.set_level("INFO", "cosfiredb.watch")
    for length in sorted({9 * seed + 12, *in_cells, *random.integers(1, len(text), 2), len(text)}):
        caplog.clear()
        catalogue.write_text(text[:length])
        until(lambda: {*caplog.messages} & {"read", "empty", "failed", "waiting"})
        daemon.rests()
    ingest(tmp_path / "once", daemon.inbox, catalogue=catalogue)
    daemon.rests(done=3, waiting=0, failed=0)
    assert shown(records(daemon.db)) == shown(records(tmp_path / "once"))


def test_a_stall_in_an_exponent_does_not_make_text_of_its_column(sky, daemon, records):
    sky.mosaic(daemon.inbox / "m.fits")
    text = "id,ra,dec,rms\n" + "".join(
        f"{row['Source_Name']},{row['RA']},{row['DEC']},1.5e-4\n" for row in sky.rows[:3]
    )
    (daemon.inbox / "c.csv").write_text(text[:-2])
    daemon.start()
    assert "middle of a number" in str(daemon.rests(waiting=2)["waiting_files"])
    (daemon.inbox / "c.csv").write_text(text)
    daemon.rests(done=2)
    assert [record["rms"] for record in records(daemon.db).values()] == [1.5e-4] * 3


def test_a_mosaic_that_was_away_meets_the_catalogue_it_missed(sky, daemon, tmp_path):
    mosaic = sky.mosaic(daemon.inbox / "m.fits")
    daemon.start()
    daemon.rests(waiting=1)
    mosaic.rename(tmp_path / "away.fits")
    sky.catalogue(daemon.inbox / "c.fits")
    daemon.rests(
        waiting=1, done=0, waiting_files={str(daemon.inbox / "c.fits"): "it has met no mosaic yet"}
    )
    (tmp_path / "away.fits").rename(mosaic)
    daemon.rests(done=2, sources=60)


def test_sources_are_scored_as_they_arrive(sky, other_sky, daemon, tmp_path):
    def scored(path):
        with cosfiredb.open(path) as db:
            return len(db.select(where="anomaly_score >= 0", columns=["id"]))

    daemon.start()
    for name, own, total in (("a", sky, 60), ("b", other_sky, 100)):
        files = (
            own.mosaic(daemon.inbox / f"{name}.fits"),
            own.catalogue(daemon.inbox / f"{name}.csv"),
        )
        daemon.rests(sources=total)
        ingest(tmp_path / "once", files[0], catalogue=files[1])
        assert scored(daemon.db) == scored(tmp_path / "once") == total


def test_files_are_taken_while_the_scores_are_renewed(sky, other_sky, daemon, monkeypatch):
    counts, step = [], renewal.ScoreRenewal.step

    def slow_step(self):
        with cosfiredb.open(daemon.db) as db:
            counts.append(len(db))
        if len(counts) == 2:
            other_sky.mosaic(daemon.inbox / "b.fits")
            other_sky.catalogue(daemon.inbox / "b.csv")
        is_held_up = len(counts) > 1 and counts[-1] < 100
        return not is_held_up and step(self)

    monkeypatch.setattr(renewal, "ROWS_A_STEP", 16)
    monkeypatch.setattr(renewal.ScoreRenewal, "step", slow_step)
    sky.mosaic(daemon.inbox / "a.fits")
    sky.catalogue(daemon.inbox / "a.csv")
    daemon.start()
    daemon.rests(sources=100)
    with cosfiredb.open(daemon.db) as db:
        assert not db.scores_are_due() and db.count(where="anomaly_score >= 0") == 100


def test_fields_copied_in_turn_to_one_name(sky, other_sky, daemon, records):
    vstack([sky.rows, other_sky.rows], metadata_conflicts="silent").write(daemon.inbox / "c.fits")
    daemon.start()
    for own, total in ((sky, 60), (other_sky, 100)):
        own.mosaic(daemon.inbox / "mosaic-blanked.fits")
        daemon.rests(sources=total)
    assert len(records(daemon.db)) == 100


@pytest.mark.parametrize("is_swapped", [False, True])
def test_a_renamed_database_stops_the_daemon(sky, tmp_path, spawn, until, is_swapped):
    db, inbox = tmp_path / "x.db", sky.mosaic(tmp_path / "in" / "m.fits").parent
    command = spawn("cosfiredb_indexer", "watch", db, inbox, "--poll", 0.05, "--settle", 0)
    until(lambda: read_status(db))
    db.rename(tmp_path / "y.db")
    if is_swapped:
        cosfiredb.create(db).close()
    sky.catalogue(inbox / "c.fits")
    assert command.wait(120) == 1 and "has been moved" in command.output()
    assert db.exists() == is_swapped and not read_status(db)


def test_cutouts(sky, daemon, tmp_path, records):
    files = [sky.cutout(daemon.inbox / folder / "s.fits", n) for n, folder in enumerate("ab")]
    sky.catalogue(daemon.inbox / "passed-over.fits")
    ingest(tmp_path / "once", files)
    daemon.start(cutouts=True)
    daemon.rests(done=2, sources=2, waiting=0, failed=0)
    sky.cutout(files[0], 2)
    daemon.rests(done=2, sources=3)
    ingest(tmp_path / "once", files[0])
    assert records(daemon.db) == records(tmp_path / "once")


def test_a_list_of_cutouts_takes_them_as_they_come(sky, daemon, tmp_path, records):
    sky.cutout(tmp_path / "elsewhere.fits")
    (daemon.inbox / "list.csv").write_text("id,path\na,../elsewhere.fits\nb,late.fits\n")
    daemon.start()
    assert "not come" in str(daemon.rests(sources=1, waiting=1)["waiting_files"])
    sky.cutout(daemon.inbox / "late.fits", 1)
    daemon.rests(sources=2, waiting=0)
    (daemon.inbox / "list.csv").write_text("id,path\nc,late.fits\n")
    daemon.rests(sources=3, waiting=0)
    assert sorted(records(daemon.db)) == ["a", "c"]


def test_the_command_survives_kills_and_stops_cleanly(
    big_survey, tmp_path, records, spawn, until, cli
):
    folder, _, expected = big_survey
    db, inbox = tmp_path / "db", shutil.copytree(folder, tmp_path / "in")
    (tmp_path / "watch.toml").write_text("db = 'db'\ninbox = 'in'\nworkers = 2\nsettle = 0.1\n")

    def start():
        return spawn(
            "cosfiredb_indexer", "watch", "--config", tmp_path / "watch.toml", "--poll", 0.1
        )

    def count():
        return cosfiredb.exists(db) and json.loads(cli("info", db, "--json").stdout)["sources"]

    first = start()
    until(psutil.Process(first.pid).children)[0].send_signal(signal.SIGBUS)
    until(count)
    first.kill()
    first.wait()
    assert "stopped" in cli("info", db).stdout

    second = start()
    until(lambda: (status := read_status(db))["running"] and status["pid"] == second.pid)
    refused = cli("watch", db, inbox)
    assert refused.exit_code == 1 and "Another 'cosfiredb watch'" in refused.stderr
    with cosfiredb.open(db, "w", wait_s=120):
        pass
    until(lambda: (read_status(db)["state"], read_status(db)["done"]) == ("idle", 3))
    assert "3 done, 0 waiting, 0 failed" in cli("info", db).stdout
    os.killpg(second.pid, signal.SIGTERM)
    assert second.wait(120) == 0
    assert [second.events()[at]["event"] for at in (0, -1)] == ["started", "stopped"]
    assert records(db) == records(expected)
    assert cli("check", db).exit_code == 0


def test_sources_are_found_as_mosaics_arrive(sky, daemon, tmp_path, records):
    daemon.start(find_sources=True)
    mosaic = sky.mosaic(daemon.inbox / "m.fits")
    daemon.rests(done=1, waiting=0)
    assert ingest(tmp_path / "once", mosaic, find_sources=True).ingested >= 60
    assert records(daemon.db) == records(tmp_path / "once")


@pytest.mark.parametrize("is_cutout", [False, True])
def test_a_full_length_file_that_is_filled_slowly(
    sky, daemon, tmp_path, records, until, monkeypatch, is_cutout
):
    whole = (sky.cutout if is_cutout else sky.mosaic)(tmp_path / "m.fits")
    catalogue = None if is_cutout else sky.catalogue(daemon.inbox / "c.fits")
    ingest(tmp_path / "fresh", whole, catalogue=catalogue)
    path, content = daemon.inbox / "m.fits", whole.read_bytes()
    path.write_bytes(content[: len(content) * 2 // 3].ljust(len(content), b"\0"))
    # Writing through a map changes a file's times only now and then.
    stamp, stat = path.stat(), os.stat
    monkeypatch.setattr(os, "stat", lambda p, **k: stamp if str(p) == str(path) else stat(p, **k))
    daemon.start(cutouts=is_cutout)
    assert records(daemon.db) and records(daemon.db) != records(tmp_path / "fresh")
    with path.open("r+b") as file, mmap.mmap(file.fileno(), 0) as mapped:
        mapped[:] = content

    def codes(db):
        return {name: record["code"] for name, record in records(db).items()}

    until(lambda: codes(daemon.db) == codes(tmp_path / "fresh"), 60)


def test_renaming_an_earlier_mosaic_does_not_make_it_the_later(sky, daemon, records):
    sky.catalogue(daemon.inbox / "c.fits")
    first = sky.mosaic(daemon.inbox / "first.fits")
    daemon.start()
    earlier = records(daemon.db)
    noise = np.random.default_rng(0).normal(0, 2e-5, sky.field.image.shape).astype("f4")
    sky.mosaic(daemon.inbox / "second.fits", pixels=sky.field.image + noise)
    daemon.rests(done=3)
    later = records(daemon.db)
    daemon.stop()
    first.rename(daemon.inbox / "old.fits")
    daemon.start()
    assert records(daemon.db) == later != earlier
