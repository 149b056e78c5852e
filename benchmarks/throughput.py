"""How fast the whole `cosfiredb ingest` process is, with one worker and two, and over a long run.

    python -m benchmarks.throughput [--crowded N] [--sources N] [--long-sources N] [--keep DB]

The large surveys are three simulated pixel arrays written under many headers. Nothing is cached
between sources, so a repeated pixel costs what a new one does. A million need 10 GB of disk.
"""

import argparse
import compileall
import subprocess
import sys
import tempfile
import time
from dataclasses import dataclass
from pathlib import Path
from statistics import median_low

import numpy as np
from astropy.table import vstack

import cosfiredb
import cosfiredb_indexer
from benchmarks.support.common import median_seconds, print_table, verdict
from benchmarks.support.ingestion import COSFIREDB, Run, repeated_fields, run_command
from cosfiredb_indexer.simulation import write_field

_SOURCES_A_MOSAIC = 10_000


def _write_survey(folder: Path, sources: int) -> list[object]:
    """Write mosaics with one catalogue for them all, and return the arguments that ingest them."""
    count = max(4, round(sources / _SOURCES_A_MOSAIC))
    tables = []
    for number, field in enumerate(repeated_fields(count, -(-sources // count))):
        _, own_catalogue = field.write(folder / "mosaics", name=f"field{number}")
        own_catalogue.unlink()
        tables.append(field.catalogue)
    vstack(tables)[:sources].write(folder / "catalogue.fits")
    return [folder / "mosaics", "--catalogue", folder / "catalogue.fits"]


def _warm_up(folder: Path) -> None:
    """Have the modules and the kernels compiled, which happens once for an installation."""
    for package in (cosfiredb, cosfiredb_indexer):
        compileall.compile_dir(package.__path__[0], quiet=2)
    mosaic, catalogue = write_field(folder, 50, name="warm-up")
    run_command("ingest", folder / "warm-up.db", mosaic, "--catalogue", catalogue)


def _ingest(db: Path, inputs: list[object], sources: int, workers: int) -> Run:
    run = run_command("ingest", db, *inputs, "--workers", workers)
    _check_count(db, sources)
    return run


def _check_count(db: Path, sources: int) -> None:
    with cosfiredb.open(db) as database:
        if len(database) < 0.999 * sources:
            raise RuntimeError(f"Only {len(database):,} of {sources:,} sources went in.")


def crowded_mosaic(sources: int = 7000, *, workers: int = 1, repeats: int = 3) -> Run:
    """Run the whole process on one mosaic as crowded as LoTSS, and return the median run."""
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        _warm_up(folder)
        mosaic, catalogue = write_field(folder, sources)
        inputs: list[object] = [mosaic, "--catalogue", catalogue]
        runs = [_ingest(folder / f"db{n}", inputs, sources, workers) for n in range(repeats)]
    return sorted(runs, key=lambda run: run.cpu_seconds)[repeats // 2]


def one_and_two_workers(sources: int = 60_000) -> tuple[Run, Run]:
    """Run the whole process on one survey with one worker, and then with two."""
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        _warm_up(folder)
        inputs = _write_survey(folder, sources)
        one, two = (_ingest(folder / f"db{n}", inputs, sources, n) for n in (1, 2))
    return one, two


@dataclass(frozen=True)
class Steadiness:
    """Rates in sources a second, between commits, and the private memory of all processes.

    A tenth's memory is its median. The peak, which a merge of index files sets, is given apart.
    """

    first_tenth_rate: float
    whole_rate: float
    last_tenth_rate: float
    first_tenth_bytes: int
    last_tenth_bytes: int
    peak_bytes: int
    run: Run


def steadiness(db: Path, sources: int = 1_000_000, *, workers: int = 2) -> Steadiness:
    """Ingest a large survey into `db`, which is kept, and watch the count grow."""
    if db.exists():
        raise FileExistsError(f"{db} exists. Name a new database.")
    commits: dict[int, float] = {}  # when each count was first seen
    memory: list[tuple[int, int]] = []

    def sample(private: int) -> None:
        if cosfiredb.exists(db):
            with cosfiredb.open(db) as database:
                count = len(database)
            memory.append((count, private))
            if count:
                commits.setdefault(count, time.perf_counter())

    with tempfile.TemporaryDirectory() as name:
        _warm_up(Path(name))
        inputs = _write_survey(Path(name), sources)
        run = run_command("ingest", db, *inputs, "--workers", workers, sample=sample)
    _check_count(db, sources)
    counts, times = np.array(list(commits.items())).T
    first, last, tenth = counts[0], counts[-1], sources / 10

    def rate(start: float, stop: float) -> float:
        return float((stop - start) / np.diff(np.interp([start, stop], counts, times))[0])

    return Steadiness(
        rate(first, min(first + tenth, last)),
        rate(first, last),
        rate(max(last - tenth, first), last),
        median_low(private for count, private in memory if first <= count <= first + tenth),
        median_low(private for count, private in memory if count >= last - tenth),
        max(private for _, private in memory),
        run,
    )


def search_start_up(db: Path, *, repeats: int = 7) -> tuple[float, float]:
    """Return the seconds of a command-line search by id, and of `import faiss, astropy.table`."""
    with cosfiredb.open(db) as database:
        source = str(database.select(limit=1)["id"][0])

    def seconds(command: list[str]) -> float:
        return median_seconds(
            lambda: subprocess.run(command, check=True, capture_output=True), repeats=repeats
        )

    return (
        seconds([*COSFIREDB, "search", str(db), "--id", source]),
        seconds([sys.executable, "-c", "import faiss, astropy.table"]),
    )


def report_crowded_mosaic(sources: int) -> None:
    runs = {workers: crowded_mosaic(sources, workers=workers) for workers in (1, 2)}
    print_table(
        f"The whole ingest process on one mosaic of {sources:,} sources, with thumbnails",
        ["Workers", "Wall time", "CPU time", "CPU time a source"],
        [
            [
                workers,
                f"{run.seconds:.2f} s",
                f"{run.cpu_seconds:.2f} s",
                f"{1e3 * run.cpu_seconds / sources:.3f} ms",
            ]
            for workers, run in runs.items()
        ],
    )


def report_workers(sources: int) -> None:
    one, two = one_and_two_workers(sources)
    ratio = one.seconds / two.seconds
    # Start-up is paid once, so the cost of a source is what a longer run adds to a shorter one.
    _, short = one_and_two_workers(sources // 3)
    own = two.own_cpu_seconds - short.own_cpu_seconds
    share = (two.cpu_seconds - short.cpu_seconds - own) / own
    print_table(
        f"The whole ingest process on {sources:,} sources",
        ["Measure", "Figure", "Target", ""],
        [
            ["One worker", f"{sources / one.seconds:,.0f} sources/s", "", ""],
            ["Two workers", f"{sources / two.seconds:,.0f} sources/s", "", ""],
            ["Ratio", f"{ratio:.2f}", "at least 1.7", verdict(ratio >= 1.7)],
            [
                "The coordinator's CPU for a source, as a share of a worker's",
                f"{1e6 * own / (sources - sources // 3):.0f} µs, 1/{share:.0f}",
                "1/30",
                verdict(share >= 30),
            ],
        ],
    )


def report_steadiness(db: Path, sources: int) -> None:
    found = steadiness(db, sources)
    search, imports = search_start_up(db)

    def against_first(rate: float) -> list[str]:
        ratio = rate / found.first_tenth_rate
        return [
            f"{rate:,.0f} sources/s ({ratio:.2f})",
            "within 15%",
            verdict(abs(ratio - 1) <= 0.15),
        ]

    growth = found.last_tenth_bytes / found.first_tenth_bytes
    first_mb, last_mb, peak_mb = (
        f"{size / 1e6:,.0f} MB"
        for size in (found.first_tenth_bytes, found.last_tenth_bytes, found.peak_bytes)
    )
    print_table(
        f"{sources:,} sources with two workers, in {found.run.seconds:,.0f} s",
        ["Measure", "Figure", "Target", ""],
        [
            ["Rate, first tenth", f"{found.first_tenth_rate:,.0f} sources/s", "", ""],
            ["Rate, whole run", *against_first(found.whole_rate)],
            ["Rate, last tenth", *against_first(found.last_tenth_rate)],
            ["Private memory, median of the first tenth", first_mb, "", ""],
            [
                "Private memory, median of the last tenth",
                last_mb,
                "within 15%",
                verdict(growth <= 1.15),
            ],
            ["Private memory, peak", peak_mb, "", ""],
            [
                "Search by id, over importing faiss and astropy.table",
                f"{search:.2f} s / {imports:.2f} s = {search / imports:.2f}",
                "at most 2",
                verdict(search <= 2 * imports),
            ],
        ],
    )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--crowded", type=int, default=7000, help="on one mosaic; 0 skips it")
    parser.add_argument("--sources", type=int, default=60_000, help="for the workers; 0 skips it")
    parser.add_argument("--long-sources", type=int, default=1_000_000, help="0 skips the long run")
    parser.add_argument("--keep", type=Path, metavar="DB", help="keep the long run's database here")
    arguments = parser.parse_args()
    if arguments.crowded:
        report_crowded_mosaic(arguments.crowded)
    if arguments.sources:
        report_workers(arguments.sources)
    if arguments.long_sources:
        with tempfile.TemporaryDirectory() as name:
            report_steadiness(arguments.keep or Path(name, "db"), arguments.long_sources)


if __name__ == "__main__":
    main()
