"""Feed the daemon a survey among bad files, kill it at random, and see that nothing is lost.

    python -m benchmarks.soak [--sources N] [--mosaics N] [--kills N]

The mosaics are three simulated pixel arrays written under many headers. Half of them have a
catalogue of their own whose ids start at 0, and one catalogue covers the rest. Some come with a
piece of themselves, which overlaps them. Files come in random order, a fifth of them stall
half-written, and a reader queries throughout. The exit status is 1 if anything is missed.
"""

import argparse
import json
import random
import signal
import subprocess
import sys
import tempfile
import threading
import time
from collections import Counter
from contextlib import suppress
from pathlib import Path
from typing import Any

import numpy as np
import psutil
from astropy.io import fits
from astropy.table import vstack

import cosfiredb
from benchmarks.common import print_table, verdict
from benchmarks.ingestion import COSFIREDB, repeated_fields
from cosfiredb_indexer.ingest.daemon.status import read_status

_STALL_SECONDS = 8
_PATIENCE_SECONDS = 180  # without a new source


def _places(ra: Any, dec: Any) -> Counter[tuple[float, float]]:
    return Counter(zip(np.round(ra, 7).tolist(), np.round(dec, 7).tolist(), strict=True))


def write_survey(folder: Path, sources: int, mosaics: int) -> Counter[tuple[float, float]]:
    """Write the files to be delivered, and return the position of every source."""
    shared, expected = [], Counter[tuple[float, float]]()
    for number, field in enumerate(repeated_fields(mosaics, -(-sources // mosaics))):
        expected += _places(field.catalogue["RA"], field.catalogue["DEC"])
        if number % 2:
            field.catalogue["Source_Name"] = np.arange(len(field.catalogue))
        mosaic, catalogue = field.write(folder, name=f"field{number}")
        if not number % 2:
            catalogue.unlink()
            shared.append(field.catalogue)
        if number % 5 == 0:
            piece = field.image[: len(field.image) // 2]
            fits.writeto(folder / f"piece{number}.fits", piece, field.header)
        if number % 10 == 0:
            (folder / f"corrupt{number}-noise.fits").write_bytes(random.randbytes(20_000))
            header = mosaic.read_bytes()[:5760].replace(b"NAXIS1  =", b"NAXIS1  ?")
            (folder / f"corrupt{number}-header.fits").write_bytes(header)
            (folder / f"corrupt{number}.csv").write_text("name,colour\nno positions,red\n")
    vstack(shared).write(folder / "survey.fits")
    return expected


def deliver(files: list[Path], inbox: Path, pause_s: float) -> None:
    def finish(target: Path, rest: bytes) -> None:
        with target.open("ab") as file:
            file.write(rest)

    stalled = []
    for file in files:
        content, target = file.read_bytes(), inbox / file.name
        file.unlink()
        cut = random.randrange(len(content)) if random.random() < 0.2 else len(content)
        target.write_bytes(content[:cut])
        if cut < len(content):
            stalled.append(threading.Timer(_STALL_SECONDS, finish, (target, content[cut:])))
            stalled[-1].start()
        time.sleep(pause_s)
    for timer in stalled:
        timer.join()


class Reader(threading.Thread):
    """Searches by id again and again, and notes each answer that is wrong."""

    def __init__(self, db: Path) -> None:
        super().__init__(daemon=True)
        self.db, self.done = db, threading.Event()
        self.count, self.queries, self.faults = 0, 0, list[str]()

    def run(self) -> None:
        while not cosfiredb.exists(self.db):
            time.sleep(0.1)
        with cosfiredb.open(self.db) as db:
            while not self.done.wait(0.1):
                try:
                    self._query(db)
                except Exception as error:
                    self.faults.append(repr(error))

    def _query(self, db: cosfiredb.Database) -> None:
        before, self.count = self.count, len(db)
        if self.count < before:
            self.faults.append(f"The count fell from {before} to {self.count}.")
        if self.count > 10:
            source = random.choice(list(db.select(columns=["id"], limit=100)["id"]))
            hits = db.search(id=source, k=10)
            self.queries += 1
            if len({*hits["id"]} - {source}) != 10 or len(_places(hits["ra"], hits["dec"])) != 10:
                self.faults.append(f"The hits for {source} repeat or fall short.")


def soak(folder: Path, sources: int, mosaics: int, kills: int) -> list[tuple[str, int, int]]:
    """Return (measure, figure, target) for each thing that must come out exactly."""
    staged, inbox, db, log = (folder / name for name in ("staged", "inbox", "db", "log"))
    inbox.mkdir()
    expected = write_survey(staged, sources, mosaics)
    files = sorted(staged.iterdir())
    corrupt = {file.name for file in files if file.name.startswith("corrupt")}
    random.shuffle(files)
    feeder = threading.Thread(target=deliver, args=(files, inbox, sources / 3000 / len(files)))
    reader = Reader(db)
    # Kills are spread over the work, and each then waits a while, so it may fall on any step.
    marks = sorted(random.uniform(0, 0.9 * sources) for _ in range(kills))

    def start() -> subprocess.Popen[bytes]:
        with log.open("ab") as file:
            return subprocess.Popen([*COSFIREDB, "watch", str(db), str(inbox)], stderr=file)

    def has_finished() -> bool:
        status = read_status(db) or {}
        left = {Path(path).name for path in status.get("waiting_files", ())} - corrupt
        is_idle = (status.get("state"), status.get("pid")) == ("idle", daemon.pid)
        return is_idle and not left and reader.count >= expected.total() and not feeder.is_alive()

    daemon, workers, killed = start(), [], 0
    feeder.start()
    reader.start()
    try:
        seen, seen_at = 0, time.monotonic()
        while marks or not has_finished():
            time.sleep(0.1)
            if reader.count != seen:
                seen, seen_at = reader.count, time.monotonic()
            if daemon.poll() is not None or time.monotonic() - seen_at > _PATIENCE_SECONDS:
                raise RuntimeError(f"The daemon died or stalled:\n{log.read_text()[-3000:]}")
            if marks and reader.count >= marks[0]:
                marks.pop(0)
                time.sleep(random.uniform(0, 2))
                workers += psutil.Process(daemon.pid).children()
                daemon.kill()
                daemon.wait()
                daemon, killed = start(), killed + 1
                with suppress(psutil.NoSuchProcess):  # and now and then a worker alone
                    time.sleep(random.uniform(0, 4))
                    for worker in psutil.Process(daemon.pid).children()[:1]:
                        worker.kill()
        status = read_status(db) or {}
        daemon.send_signal(signal.SIGTERM)
        exit_status = daemon.wait(60)
    finally:
        daemon.kill()
        feeder.join()
        reader.done.set()

    with cosfiredb.open(db) as database:
        table = database.select(columns=["ra", "dec"])
    found = _places(table["ra"], table["dec"])
    troubled = {Path(path).name for key in ("failed", "waiting") for path in status[f"{key}_files"]}
    events = [json.loads(line) for line in log.read_text().splitlines()]
    check = subprocess.run([*COSFIREDB, "check", str(db)], capture_output=True, check=False)
    orphans = [one for one in workers if one.is_running() and one.status() != psutil.STATUS_ZOMBIE]
    print(
        *reader.faults[:5],
        f"The reader made {reader.queries:,} queries.",
        sep="\n",
        file=sys.stderr,
    )
    return [
        ("Sources stored", len(table), expected.total()),
        ("Sources lost", (expected - found).total(), 0),
        ("Sources doubled", (found - expected).total(), 0),
        ("Kills of the daemon", killed, kills),
        ("Workers left behind", len(orphans), 0),
        ("Corrupt files reported", len(troubled & corrupt), len(corrupt)),
        ("Good files not done", len(troubled - corrupt), 0),
        ("Errors in the log", sum(event["level"] == "error" for event in events), 0),
        ("Wrong answers to the reader", len(reader.faults) if reader.queries else -1, 0),
        ("Exit status after SIGTERM", exit_status, 0),
        ("Exit status of check", check.returncode, 0),
    ]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--sources", type=int, default=200_000)
    parser.add_argument("--mosaics", type=int, default=100)
    parser.add_argument("--kills", type=int, default=20)
    parser.add_argument("--seed", type=int, default=0)
    arguments = parser.parse_args()
    random.seed(arguments.seed)
    start = time.monotonic()
    with tempfile.TemporaryDirectory() as name:
        rows = soak(Path(name).resolve(), arguments.sources, arguments.mosaics, arguments.kills)
    print_table(
        f"Soak: {arguments.mosaics} mosaics in {time.monotonic() - start:.0f} s",
        ["Measure", "Figure", "Target", ""],
        [[what, f"{got:,}", f"{target:,}", verdict(got == target)] for what, got, target in rows],
    )
    sys.exit(any(got != target for _, got, target in rows))


if __name__ == "__main__":
    main()
