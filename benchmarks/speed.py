"""Every headline ratio of speed, in one run: encoding, ingest, workers, steadiness and start-up.

python -m benchmarks.speed
python -m benchmarks.speed --only encoding
"""

from collections.abc import Sequence
from functools import partial
from pathlib import Path
from tempfile import TemporaryDirectory

import click
import numpy as np
from threadpoolctl import threadpool_limits

from benchmarks import throughput
from benchmarks.support.common import median_seconds, print_table, verdict
from benchmarks.support.datasets import catalogue
from benchmarks.support.speed_networks import NETWORKS, RESNET18, forward_seconds
from benchmarks.support.speed_stages import load_and_add_rates, stage_seconds
from cosfiredb.encoders.model import Model, load_model
from cosfiredb.images.cutout import Cutout
from cosfiredb.images.reading import read_cutout

PARTS = ("encoding", "ingest", "workers", "steadiness")
CROWDED_SOURCES, LOTSS_DR3_SOURCES = 7000, 13.7e6


def times_resnet(model: Model) -> float:
    """Return how many times quicker a model encodes first-fits than ResNet-18 does."""
    cutouts = [read_cutout(row["path"]) for row in catalogue("first-fits")]
    pixels = np.nan_to_num([cutout.pixels for cutout in cutouts[:16]])
    own = median_seconds(partial(model.encode, cutouts)) / len(cutouts)
    return forward_seconds(RESNET18, pixels / pixels.max()) / own


def report_encoding(sets: dict[str, list[Cutout]], networks: dict[str, float]) -> None:
    model, rows = load_model(), []
    for name, cutouts in sets.items():
        seconds = median_seconds(partial(model.encode, cutouts)) / len(cutouts)
        ratios = [f"{one / seconds:.0f}×" for one in networks.values()]
        met = verdict(networks[RESNET18] >= 40 * seconds)
        rows.append([name, f"{1e3 * seconds:.3f} ms", *ratios, met])
    peers = [f"{name} ({1e3 * seconds:.1f} ms)" for name, seconds in networks.items()]
    header = ["Cutouts", "A source", *peers, f"At least 40× {RESNET18}"]
    print_table("Encoding on one core, from pixels to code", header, rows)

    stages = [dict(stage_seconds(model, cutouts)) for cutouts in sets.values()]
    rows = [[name, *(f"{1e6 * one[name]:.0f}" for one in stages)] for name in stages[0]]
    print_table("Microseconds a source, each stage timed alone", ["Stage", *sets], rows)
    reached, limit = load_and_add_rates(model, next(iter(sets.values()))[0])
    print(
        f"\nThe geometric means add {reached / 1e9:.0f} billion costs a second, "
        f"{reached / limit:.0%} of the load-and-add limit of {limit / 1e9:.0f} billion."
    )


def report_ingest(resnet_seconds: float) -> None:
    run = throughput.crowded_mosaic(CROWDED_SOURCES)
    seconds = max(run.seconds, run.cpu_seconds) / CROWDED_SOURCES
    ratio = resnet_seconds / seconds
    print_table(
        f"The whole ingest process with one worker, on a mosaic of {CROWDED_SOURCES:,} sources",
        ["Measure", "Figure", "Target", ""],
        [
            ["A source, start-up and thumbnail included", f"{1e3 * seconds:.3f} ms", "", ""],
            [f"Against {RESNET18} alone", f"{ratio:.1f}×", "at least 20", verdict(ratio >= 20)],
            [
                "LoTSS DR3 at that rate",
                f"{seconds * LOTSS_DR3_SOURCES / 3600:.1f} core-hours",
                "",
                "",
            ],
        ],
    )


@click.command(help=__doc__)
@click.option("--only", multiple=True, type=click.Choice(PARTS), help="Run this part; repeatable.")
@click.option("--sources", default=1_000_000, show_default=True, help="The size of the long run.")
def main(only: Sequence[str], sources: int) -> None:
    parts = only or PARTS
    sets = {
        f"{name} ({kind})": [read_cutout(row["path"]) for row in catalogue(name)[:388]]
        for name, kind in (("first-fits", "raw maps"), ("first-galaxies", "clipped JPEGs"))
    }
    pixels = np.nan_to_num([cutout.pixels for cutout in next(iter(sets.values()))[:16]])
    with threadpool_limits(1):
        timed = NETWORKS if "encoding" in parts else [RESNET18]
        networks = {name: forward_seconds(name, pixels / pixels.max()) for name in timed}
        if "encoding" in parts:
            report_encoding(sets, networks)
    if "ingest" in parts:
        report_ingest(networks[RESNET18])
    if "workers" in parts:
        throughput.report_workers(60_000)
    if "steadiness" in parts:
        with TemporaryDirectory() as folder:
            throughput.report_steadiness(Path(folder) / "long.db", sources)


if __name__ == "__main__":
    main()
