"""What columns cost when only some sources have them.

    python -m benchmarks.columns [--rows N]

Disk is the whole folder after `reindex`. A search is for 100 hits, and its time is the median CPU
time of alternating runs. A survey's own columns are read when first used, so one search also reads
every column. Another asks for a single column, to show what ten times the sources cost alone.
"""

import argparse
import statistics
import tempfile
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np

import cosfiredb
from benchmarks.support.common import print_table, verdict

OWN_COLUMNS = 40
REPEATS = 21
Search = Callable[[cosfiredb.Database], object]


def every_column(hits: Any) -> object:
    return [hits[name] for name in hits.colnames]


SEARCHES: dict[str, Search] = {
    "By id": lambda db: db.search(id="0-1", k=100)["id"],
    "By code": lambda db: db.search(code=bytes(32), k=100)["id"],
    "By code, with only flux asked for": lambda db: db.search(
        code=bytes(32), k=100, columns=["flux_mjy"]
    )["id"],
    "By id, reading every column": lambda db: every_column(db.search(id="0-1", k=100)),
}


def add_survey(db: cosfiredb.Database, number: int, rows: int, own_columns: int) -> None:
    random = np.random.default_rng(number)
    table = {
        "id": np.char.add(f"{number}-", np.arange(rows).astype("U9")),
        "ra": random.uniform(0, 360, rows),
        "dec": random.uniform(-90, 90, rows),
        "flux_mjy": random.lognormal(size=rows),
    }
    table |= {f"s{number}_c{n}": random.normal(size=rows) for n in range(own_columns)}
    db.add(table, codes=random.integers(0, 256, (rows, 32), np.uint8), survey=f"s{number}")


def reindexed_mb(db: cosfiredb.Database) -> float:
    db.reindex()
    return sum(path.stat().st_size for path in db.path.rglob("*") if path.is_file()) / 1e6


def wide_beside_narrow(folder: Path) -> None:
    with cosfiredb.create(folder / "wide.db", bits=256) as db:
        add_survey(db, 0, 200_000, 0)
        rows = [("200,000 narrow sources", reindexed_mb(db))]
        add_survey(db, 1, 1000, 200)
        rows.append(("And 1,000 with 200 columns, which are 1.6 MB", reindexed_mb(db)))
        db.update({"id": [f"0-{n}" for n in range(10)]} | {f"n{n}": [0.5] * 10 for n in range(20)})
        rows.append(("And 20 columns set on 10 sources", reindexed_mb(db)))
    print_table("A few wide sources", ["Database", "MB"], [(a, f"{b:.1f}") for a, b in rows])


def search_ms(databases: list[cosfiredb.Database], search: Search) -> list[float]:
    def once(db: cosfiredb.Database) -> float:
        start = time.process_time()
        search(db)
        return 1000 * (time.process_time() - start)

    runs = [list(map(once, databases)) for _ in range(REPEATS)]
    return [statistics.median(times) for times in zip(*runs, strict=True)]


def many_surveys(folder: Path, rows: int) -> None:
    with (
        cosfiredb.create(folder / "5.db", bits=256) as few,
        cosfiredb.create(folder / "50.db", bits=256) as many,
    ):
        for db, surveys in ((few, 5), (many, 50)):
            for number in range(surveys):
                add_survey(db, number, rows, OWN_COLUMNS)
        measures = [("Disk, MB", [reindexed_mb(few), reindexed_mb(many)], 12)]
        measures += [
            (f"{name}, ms", search_ms([few, many], way), 2) for name, way in SEARCHES.items()
        ]
    print_table(
        f"Surveys of {rows:,} sources, each with {OWN_COLUMNS} columns of its own",
        ["Measure", "5 surveys", "50 surveys", "Ratio", "Target"],
        [
            (name, f"{a:.2f}", f"{b:.2f}", f"{b / a:.1f}", f"{most}: {verdict(b <= most * a)}")
            for name, (a, b), most in measures
        ],
    )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rows", type=int, default=2000, help="sources in each survey")
    rows = parser.parse_args().rows
    with tempfile.TemporaryDirectory() as name:
        wide_beside_narrow(Path(name))
        many_surveys(Path(name), rows)


if __name__ == "__main__":
    main()
