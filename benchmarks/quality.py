"""Retrieval quality of one model, through the real database, beside the paper and the peers.

python -m benchmarks.quality
python -m benchmarks.quality --model mine.model --no-peers --only twins --only turned
"""

import subprocess
import sys
from collections.abc import Iterator, Sequence
from contextlib import ExitStack
from pathlib import Path
from statistics import fmean
from tempfile import TemporaryDirectory

import click

from benchmarks.common import CACHE, ROOT, print_table, verdict
from benchmarks.quality_measures import MEASURES, classes
from benchmarks.quality_systems import Cosfire, Databases, System, peers
from cosfiredb.encoders.model import load_model

PAPER_MAP, PAPER_TOLERANCE = 90.31, 1.5
ROWS = ("paper", *MEASURES)


def _paper_rows() -> Iterator[list[str]]:
    from benchmarks.quality_paper import reproduce_paper, spread

    runs = reproduce_paper()
    scores = [run.test for run in runs]
    gap = fmean(scores) - PAPER_MAP
    yield [
        f"Paper preset, mAP@100 (equation 3), 72 bits, {len(runs)} seeds",
        f"{PAPER_MAP} ± {PAPER_TOLERANCE}",
        spread(scores),
        f"{verdict(abs(gap) <= PAPER_TOLERANCE)}: {abs(gap):.2f} {'above' if gap > 0 else 'below'}",
    ]
    yield ["The same, over the hits in the top 100", "", spread([run.test_of_hits for run in runs])]


def _seed_row(shipped: System, seeds: int, folder: Path, stack: ExitStack) -> list[str]:
    """Score the shipped model, which has seed 0, and the same recipe with other seeds."""
    systems = [shipped]
    for seed in range(1, seeds):
        # A new shipped model means a new recipe, whose other seeds must be trained again.
        path = CACHE / f"default-{load_model().fingerprint}-seed-{seed}.model"
        if not path.exists():
            CACHE.mkdir(parents=True, exist_ok=True)
            script = [sys.executable, str(ROOT / "scripts" / "train_default_model.py")]
            subprocess.run([*script, f"--seed={seed}", "-o", path], check=True, stdout=sys.stderr)
        systems.append(Cosfire(Databases(load_model(path), folder, stack)))
    figures = [next(classes(system, folder)) for system in systems]
    scores, target = [figure.value or 0 for figure in figures], figures[0].target or 0
    each = ", ".join(f"{score:.1f}" for score in scores)
    measure = f"mAP@100 (equation 3), mean of {seeds} training seeds ({each})"
    return [measure, f"{target:g}", f"{fmean(scores):.1f}", verdict(fmean(scores) >= target)]


def _measured_rows(name: str, systems: Sequence[System], folder: Path) -> Iterator[list[str]]:
    print(f"Measuring: {name}", file=sys.stderr)
    for figures in zip(*(MEASURES[name](system, folder) for system in systems), strict=True):
        measure, target, value = figures[0]
        own, *others = ("" if one.value is None else f"{one.value:.1f}" for one in figures)
        if target is None:
            yield [measure, "", own, "", *others]
        else:
            yield [measure, f"{target:g}", own, verdict((value or 0) >= target), *others]


@click.command(help=__doc__)
@click.option("--only", multiple=True, type=click.Choice(ROWS), help="Run this row; repeatable.")
@click.option("--skip", multiple=True, type=click.Choice(ROWS), help="Leave this row out.")
@click.option("--model", type=click.Path(exists=True), help="A model in place of the shipped one.")
@click.option("--peers/--no-peers", "with_peers", default=True, help="Measure the two networks.")
@click.option("--hamming/--no-hamming", default=True, help="Also measure without re-ranking.")
@click.option(
    "--seeds",
    type=click.IntRange(1),
    default=3,
    show_default=True,
    help="Training seeds of the shipped recipe. Models missing from the cache are trained.",
)
def main(
    only: Sequence[str],
    skip: Sequence[str],
    model: str | None,
    with_peers: bool,
    hamming: bool,
    seeds: int,
) -> None:
    chosen = [name for name in ROWS if name in (only or ROWS) and name not in skip]
    rows = list(_paper_rows()) if "paper" in chosen else []
    with ExitStack() as stack:
        folder = Path(stack.enter_context(TemporaryDirectory()))
        measured = load_model(model)
        databases = Databases(measured, folder, stack)
        systems: dict[str, System] = {"cosfiredb": Cosfire(databases)}
        if hamming:
            systems["Hamming only"] = Cosfire(databases, rerank=False)
        if with_peers and chosen != ["paper"]:
            systems |= peers()
        for name in chosen:
            if name in MEASURES:
                rows += _measured_rows(name, list(systems.values()), folder)
            if name == "classes" and seeds > 1 and model is None:
                rows.append(_seed_row(systems["cosfiredb"], seeds, folder, stack))
    header = ["Measure (queries)", "Target", "cosfiredb", "", *list(systems)[1:]]
    title = f"Retrieval quality in percent, model {measured.fingerprint}"
    print_table(title, header, [row + [""] * (len(header) - len(row)) for row in rows])


if __name__ == "__main__":
    main()
