"""The quality of search, classes and anomalies, as the mean of several training seeds.

python -m benchmarks.quality
python -m benchmarks.quality --model mine.model --no-peers --only twins --only turned
"""

import sys
from collections.abc import Iterator, Sequence
from pathlib import Path
from statistics import fmean
from tempfile import TemporaryDirectory

import click
from threadpoolctl import threadpool_limits

from benchmarks.support.common import print_table, verdict
from benchmarks.support.quality_measures import MEASURES, Figure
from benchmarks.support.quality_models import Given, Recipe
from cosfiredb.encoders.model import load_model

ROWS = (*MEASURES, "speed", "paper")
TIMES_RESNET = 40
# These rows say what training does, so a model that is given has none of them.
_OF_TRAINING = ("emu", "left_out")


def _rows(by_seed: Sequence[Sequence[Figure]], with_peers: bool) -> Iterator[list[str]]:
    for figures in zip(*by_seed, strict=True):
        measure, target, _, peer = figures[0]
        values = [figure.value for figure in figures]
        yield [
            measure,
            f"{fmean(values):.3f}",
            ", ".join(f"{value:.3f}" for value in values),
            f"{peer():.3f}" if peer and with_peers else "",
            f"{target:g}: {verdict(fmean(values) >= target)}" if target else "",
        ]


def _speed_row(path: str | None) -> list[str]:
    from benchmarks.speed import times_resnet

    ratio = times_resnet(load_model(path))
    target = f"{TIMES_RESNET}: {verdict(ratio >= TIMES_RESNET)}"
    return [
        "Encoding first-fits, per core, against ResNet-18",
        f"{ratio:.0f} times",
        "",
        "",
        target,
    ]


@click.command(help=__doc__)
@click.option("--only", multiple=True, type=click.Choice(ROWS), help="Run this part; repeatable.")
@click.option("--skip", multiple=True, type=click.Choice(ROWS), help="Leave this part out.")
@click.option("--model", type=click.Path(exists=True), help="Score this model as it is.")
@click.option("--peers/--no-peers", "with_peers", default=True, help="Also measure DINOv2.")
@click.option(
    "--seeds",
    type=click.IntRange(1),
    default=3,
    show_default=True,
    help="Training seeds of the shipped recipe. Models missing from the cache are trained.",
)
def main(
    only: Sequence[str], skip: Sequence[str], model: str | None, with_peers: bool, seeds: int
) -> None:
    skip = [*skip, *_OF_TRAINING] if model else skip
    chosen = [name for name in ROWS if name in (only or ROWS[:-1]) and name not in skip]
    by_seed = []
    with TemporaryDirectory() as folder, threadpool_limits(1):
        for recipe in [Given(load_model(model))] if model else map(Recipe, range(seeds)):
            by_seed.append(figures := list[Figure]())
            for name in filter(MEASURES.__contains__, chosen):
                print(f"Measuring: {name}", file=sys.stderr)
                figures += MEASURES[name](recipe, Path(folder))
        rows = list(_rows(by_seed, with_peers))
        rows += [_speed_row(model)] if "speed" in chosen else []
    if rows:
        header = ["Measure", "cosfiredb", "By seed", "DINOv2-small", "Target"]
        print_table(f"Quality of model {load_model(model).fingerprint}", header, rows)
    if "paper" in chosen:
        from benchmarks.support.quality_paper import reproduce_paper

        reproduce_paper()


if __name__ == "__main__":
    main()
