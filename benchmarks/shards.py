"""Four shards, here and on two Dask workers, against one database of the same sources.

    python -m benchmarks.shards [--rows N]

The shards are quarters of the sky in one survey. A search is for 100 hits with every column, and
its time is the median on the wall clock, with the sides in turn. The first search includes opening.
"""

import argparse
import statistics
import tempfile
import time
from contextlib import ExitStack
from dataclasses import asdict
from pathlib import Path
from typing import Any

import numpy as np
from distributed import LocalCluster

import cosfiredb
from benchmarks.support.common import print_table
from benchmarks.support.scale_sources import Expander, encode_simulated

SHARDS, SEEDS, QUERIES = 4, 500, 30


def fill(folder: Path, rows: int) -> tuple[list[Path], list[str]]:
    """Return the paths of the whole database and then of the shards, and some ids."""
    seeds, layout = encode_simulated(SEEDS)
    sources = Expander(seeds).draw(rows)
    quarters = sources.table["ra"].to_numpy() // (360 / SHARDS)
    parts = [np.arange(rows), *(np.flatnonzero(quarters == part) for part in range(SHARDS))]
    paths = [folder / f"{number}.db" for number in range(len(parts))]
    for path, part in zip(paths, parts, strict=True):
        with cosfiredb.create(path, **asdict(layout)) as db:
            db.add(
                sources.table.take(part), codes=sources.codes[part], vectors=sources.vectors[part]
            )
            db.store_scores()
    return paths, sources.table["id"][: QUERIES + 1].to_pylist()


def timed_search(db: cosfiredb.Database, id_: str) -> tuple[float, list[Any]]:
    start = time.perf_counter()
    hits = db.search(id=id_, k=100)
    return time.perf_counter() - start, hits["id", "dissimilarity"].as_array().tolist()


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rows", type=int, default=1_000_000)
    rows = parser.parse_args().rows
    with tempfile.TemporaryDirectory() as folder, ExitStack() as stack:
        (whole, *shards), (first, *ids) = fill(Path(folder), rows)
        cluster = stack.enter_context(
            LocalCluster(n_workers=2, threads_per_worker=1, dashboard_address="127.0.0.1:0")
        )
        sides: dict[str, tuple[list[Path], str | None]] = {
            "One database": ([whole], None),
            "Four shards": (shards, None),
            "Four shards on two Dask workers": (shards, cluster.scheduler_address),
        }
        with cosfiredb.open(shards) as db:
            timed_search(db, first)  # It loads this process's kernels, though not the workers'.
        databases, firsts = [], []
        for paths, scheduler in sides.values():
            start = time.perf_counter()
            databases.append(stack.enter_context(cosfiredb.open(paths, scheduler=scheduler)))
            timed_search(databases[-1], first)
            firsts.append(time.perf_counter() - start)
        runs = [[timed_search(db, id_) for db in databases] for id_ in ids]
    lines = []
    medians = [statistics.median(run[side][0] for run in runs) for side in range(len(sides))]
    for side, name in enumerate(sides):
        same = f"{sum(run[side][1] == run[0][1] for run in runs)} of {len(runs)}"
        later = f"{1000 * medians[side]:.1f}", f"{medians[side] / medians[0]:.1f}"
        lines.append((name, same, f"{firsts[side]:.2f}", *later))
    header = ["Held as", "Same hits", "First search, s", "Later searches, ms", "Ratio"]
    print_table(f"{rows:,} sources", header, lines)


if __name__ == "__main__":
    main()
