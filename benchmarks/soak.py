"""Let an untidy operator work on a database, kill its jobs at random, and see that nothing is lost.

    python -m benchmarks.soak [--kills N] [--seed N]

Each `watch`, `ingest` and `merge` is forked from this process, which has loaded everything, so a
kill falls in the work and not in the imports. It is started again until it ends. The database is
compared with a model of the sky after each kill and each step. The exit status is 1 for any fault.
"""

import argparse
import logging
import os
import random
import select
import signal
import sys
import tempfile
import time
import traceback
from collections import Counter, defaultdict
from collections.abc import Callable
from functools import partial
from pathlib import Path
from unittest.mock import patch

from threadpoolctl import threadpool_limits

import cosfiredb
from benchmarks.support.common import print_table
from benchmarks.support.untidy.operator import Operator
from cosfiredb_indexer.ingest import watch
from cosfiredb_indexer.ingest.daemon.status import read_status
from cosfiredb_indexer.ingest.inputs import sources
from cosfiredb_indexer.ingest.plan import recorder

_MOST_KILLS_A_JOB = 12
_PATIENCE_SECONDS = 120
# The fields are small, so commits are made small too. An input then takes several, as in a survey.
_ROWS_A_COMMIT = 4


class Killer:
    """Runs an operator's jobs, and kills each a few times before it lets it end.

    Attributes
    ----------
    kills, kills_after_a_commit
        The first is by kind of job. A job that ended before its kill is not counted.
    """

    def __init__(self, kills: int, seed: int) -> None:
        self.operator: Operator | None = None
        self.kills, self.kills_after_a_commit = Counter[str](), 0
        self._wanted, self._random = kills, random.Random(seed)
        self._seconds: dict[str, list[float]] = defaultdict(list)

    @property
    def is_done(self) -> bool:
        return self.kills.total() >= self._wanted

    def call(self, kind: str, job: Callable[[], object]) -> None:
        if self.operator is None:  # The first job loads what every fork then shares.
            job()
            return
        recent = self._seconds[kind][-20:]
        for _ in range(self._random.randint(0, _MOST_KILLS_A_JOB) if recent else 0):
            if self.is_done:
                break
            version = self._version()
            if _has_ended(job, self._random.uniform(0, self._random.choice(recent))):
                return
            self.kills[kind] += 1
            self.kills_after_a_commit += self._version() != version
            if kind != "merge":  # The model learns the other team's labels only at its end.
                self.operator.look(is_settled=False)
        start = time.monotonic()
        if not _has_ended(job, _PATIENCE_SECONDS):
            raise RuntimeError(f"A job ({kind}) has stalled.")
        self._seconds[kind].append(time.monotonic() - start)

    def watch(self, db: Path, inbox: Path, **options: bool) -> None:
        self.call("watch", partial(_watch_until_idle, db, inbox, **options))

    def _version(self) -> int:
        assert self.operator is not None
        with cosfiredb.open(self.operator.db) as db:
            return db.version


def _has_ended(job: Callable[[], object], seconds: float) -> bool:
    """Run a job in a fork, and send it SIGKILL after some time. Return whether it ended first."""
    reader, writer = os.pipe()
    if not (pid := os.fork()):
        try:
            job()
            os._exit(0)
        finally:
            traceback.print_exc()
            os._exit(1)
    os.close(writer)
    select.select([reader], [], [], seconds)  # The pipe closes when the job ends.
    os.close(reader)
    os.kill(pid, signal.SIGKILL)
    status = os.waitstatus_to_exitcode(os.waitpid(pid, 0)[1])
    if status not in (0, -signal.SIGKILL):
        raise RuntimeError(f"A job ended with status {status}.")
    return status == 0


def _watch_until_idle(db: Path, inbox: Path, *, cutouts: bool = False, sync: bool = False) -> None:
    def stopping() -> bool:
        status = read_status(db) or {}
        if status.get("pid") == os.getpid() and status["state"] != "working":
            if status["error"]:
                print(status["error"], file=sys.stderr)
            os._exit(bool(status["error"]))  # so that no kill is spent on its way out
        return False

    logging.disable(logging.WARNING)
    watch(db, inbox, cutouts=cutouts, sync=sync, workers=1, poll_s=0, settle_s=0, stopping=stopping)


def soak(folder: Path, kills: int, seed: int) -> tuple[dict[str, int], dict[str, int]]:
    """Return counts of what was done, and of each kind of fault."""
    killer, steps = Killer(kills, seed), 0
    operator = killer.operator = Operator(folder, killer, seed=seed, side=4)
    while not killer.is_done and not +operator.faults:
        operator.step()
        steps += 1
    if +operator.faults:
        print(*operator.diary, sep="\n", file=sys.stderr)
    else:
        operator.finish()
    with cosfiredb.open(operator.db) as db:
        stored, is_clean = len(db), db.check().ok
    done = {
        "Steps of the operator": steps,
        **{f"Kills of `{kind}`": count for kind, count in killer.kills.most_common()},
        "Kills of a run that had already committed": killer.kills_after_a_commit,
        "Sources on the sky": len(operator.sources),
        "Sources stored": stored,
        "Labels": sum(len(source.labels) for source in operator.sources),
        "Users' values": sum(len(source.values) for source in operator.sources),
    }
    return done, {**operator.faults, "Failures of `check`": int(not is_clean)}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--kills", type=int, default=1000)
    parser.add_argument("--seed", type=int, default=0)
    arguments, start = parser.parse_args(), time.monotonic()
    with (
        tempfile.TemporaryDirectory() as name,
        threadpool_limits(1),
        patch.object(sources, "BLOCK_ROWS", _ROWS_A_COMMIT),
        patch.object(recorder, "COMMIT_ROWS", _ROWS_A_COMMIT),
    ):
        done, faults = soak(Path(name).resolve(), arguments.kills, arguments.seed)
    print_table(
        f"Soak: {time.monotonic() - start:.0f} s, with {sum(os.times()[:4]):.0f} s of CPU",
        ["Measure", "Count"],
        [[what, f"{count:,}"] for what, count in (done | faults).items()],
    )
    sys.exit(any(faults.values()))


if __name__ == "__main__":
    main()
