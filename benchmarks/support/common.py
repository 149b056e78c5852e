"""What the benchmarks share: where data lives, timing, and printing figures beside targets."""

import os
import statistics
import time
from collections.abc import Callable, Iterable, Sequence
from pathlib import Path

ROOT = Path(__file__).parents[2]
DATA = Path(os.environ.get("COSFIREDB_DATA", ROOT.parent / "shared" / "data"))
CACHE = Path(os.environ.get("COSFIREDB_BENCH_CACHE", Path.home() / ".cache" / "cosfiredb-bench"))


def median_seconds(work: Callable[[], object], *, repeats: int = 5) -> float:
    """Time ``work`` after one run that warms it up."""
    work()
    times = []
    for _ in range(repeats):
        start = time.perf_counter()
        work()
        times.append(time.perf_counter() - start)
    return statistics.median(times)


def verdict(met: bool) -> str:
    return "met" if met else "MISSED"


def print_table(title: str, header: Sequence[str], rows: Iterable[Sequence[object]]) -> None:
    """Print a Markdown table, ready for the docs."""
    print(f"\n### {title}\n")
    for row in (header, ["---"] * len(header), *rows):
        print("| " + " | ".join(map(str, row)) + " |", flush=True)
