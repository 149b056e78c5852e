"""The time that a Corel picture takes to ingest, and how much of it is not SURF or FREAK.

    python -m benchmarks.corel_time [--per-class 30]

Times are CPU time of one process. SURF and FREAK are the calls into mahotas's and OpenCV's compiled
code. The rest is all else from JPEG file to committed record, thumbnails included.
"""

import argparse
import cProfile
import time
from pathlib import Path
from tempfile import TemporaryDirectory

from threadpoolctl import threadpool_limits

from benchmarks.corel import DEFAULT, models
from benchmarks.support.common import print_table, verdict
from benchmarks.support.corel_data import cached_features, pictures
from cosfiredb_indexer.ingest import ingest

TARGET_PERCENT = 25
_LIBRARY_CALLS = {"SURF": "mahotas.features._surf.", "FREAK": "'compute' of 'cv2."}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--per-class", type=int, default=30)
    paths, labels = pictures(parser.parse_args().per_class)
    model, _ = next(models(cached_features(paths), labels, [DEFAULT], seed=0))
    # The profiler's own cost falls on the rest, so the share is an upper bound.
    profile = cProfile.Profile(time.process_time)
    with TemporaryDirectory() as folder, threadpool_limits(1):
        ingest(Path(folder) / "warm.db", paths[:3], model=model, workers=1)
        start = time.process_time()
        summary = profile.runcall(ingest, Path(folder) / "corel.db", paths, model=model, workers=1)
        total = time.process_time() - start
    seconds = {
        name: sum(call.totaltime for call in profile.getstats() if mark in str(call.code))
        for name, mark in _LIBRARY_CALLS.items()
    }
    seconds["The rest"] = total - sum(seconds.values())
    print_table(
        f"Ingesting {summary.ingested} pictures on one core",
        ["Step", "ms a picture", "Share"],
        (
            [name, f"{1000 * own / summary.ingested:.1f}", f"{own / total:.0%}"]
            for name, own in (*seconds.items(), ("All", total))
        ),
    )
    share = 100 * seconds["The rest"] / total
    print_table(
        "Targets",
        ["Measure", "Figure", "Target", "Verdict"],
        [["The rest", f"{share:.1f}%", f"< {TARGET_PERCENT}%", verdict(share < TARGET_PERCENT)]],
    )


if __name__ == "__main__":
    main()
