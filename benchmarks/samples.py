"""How pure a sample gets from few labels, whether its audit holds, and what a round costs.

    python -m benchmarks.samples
    python -m benchmarks.samples --only purity --model mine.model
    python -m benchmarks.samples --only speed --millions 10

Each run starts from five random members, and answers ten rounds of ten proposals with the truth.
The shipped model has seen first-labelled, so by default its recipe is trained without that set.
"""

import tempfile
import time
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from statistics import median
from typing import Any

import click
import numpy as np
from numpy.typing import NDArray

import cosfiredb
from benchmarks.support.common import print_table, verdict
from benchmarks.support.datasets import catalogue
from benchmarks.support.scale_sources import Expander, encode_simulated
from cosfiredb.discovery.samples import surveying
from cosfiredb.encoders.model import Encoded, Model, load_model
from cosfiredb.images.reading import read_cutout
from cosfiredb.ranges import Mask, slices
from cosfiredb_indexer.ingest import read_sources
from cosfiredb_indexer.simulation import DEFAULT_MIX, write_field

PARTS = ("purity", "rare", "speed")
RUNS, EXAMPLES, ROUNDS, ROUND = 10, 5, 10, 10
AUDITS_A_RUN, AUDITED = 20, 100
# A list of the true size has so few unlabelled galaxies that an audit would judge them all.
WIDENED = 3
FIELD_SOURCES = 5000

Row = list[object]


@contextmanager
def _database(model: Model, parts: Sequence[Encoded] = ()) -> Iterator[cosfiredb.Database]:
    """Yield a database of encoded sources, whose ids are their row numbers."""
    with (
        tempfile.TemporaryDirectory() as folder,
        cosfiredb.create(Path(folder, "samples.db"), model=model) as db,
    ):
        for part in parts:
            table = {"id": len(db) + np.arange(len(part.codes))} | part.columns
            db.add(table, codes=part.codes, vectors=part.vectors, fingerprint=db.fingerprint)
        yield db


def _replay(db: cosfiredb.Database, truth: Mask, run: int) -> Any:
    """Label as a person who is always right would, and return the whole ranking."""
    project = f"run {run}"
    asked = np.random.default_rng(run).choice(np.flatnonzero(truth), EXAMPLES, replace=False)
    for round_ in range(ROUNDS + 1):
        if round_:
            asked = np.array(db.sample_next(project, top=ROUND, columns=())["id"], int)
        db.label({"id": asked, "score": np.where(truth[asked], 5, 1)}, project=project)
    return db.sample(project, columns=())


def _audits(probabilities: NDArray[Any], truth: Mask, size: int, run: int) -> Iterator[list[Any]]:
    """Yield, for each trial, whether each interval covers the truth, and then its width."""
    right = truth[:size].mean(), truth[:size].sum() / truth.sum()
    for trial in range(AUDITS_A_RUN):
        priorities = np.random.default_rng([run, trial]).random(len(truth))
        edges, places = surveying.draw(probabilities, size, AUDITED, priorities)
        found = surveying.estimate(edges, places, truth[places], size)
        covers = [own.low <= value <= own.high for own, value in zip(found, right, strict=True)]
        yield covers + [own.high - own.low for own in found]


def _rows(name: str, db: cosfiredb.Database, truth: Mask, least: float | None) -> list[Row]:
    size, lists, audits = int(truth.sum()), [], list[list[Any]]()
    for run in range(RUNS):
        ranking = _replay(db, truth, run)
        is_member, chances = truth[np.array(ranking["id"], int)], np.array(ranking["probability"])
        is_guessed = chances[:size] < 1
        listed = is_member[:size]
        guessed = listed[is_guessed].sum(), is_guessed.sum()
        settled = ranking.meta["settled"]
        lists.append([listed.mean(), chances[:size].mean(), chances.sum(), settled, *guessed])
        audits += _audits(chances, is_member, WIDENED * size, run)
    purity, probability, expected, settled, right, guesses = np.mean(lists, axis=0)
    figures = np.mean(audits, axis=0)
    rows: list[Row] = [
        [
            f"{name}: purity of the top {size}",
            f"{purity:.3f}",
            least and f"{least}: {verdict(purity >= least)}",
        ],
        ["… of its unlabelled part", f"{right / guesses:.3f}", None],
        [
            "Its mean probability",
            f"{probability:.3f}",
            least and f"within 0.05: {verdict(abs(probability - purity) <= 0.05)}",
        ],
        ["Members expected in all", f"{expected:.0f}", None],
        ["Runs that are told to stop", f"{settled:.0%}", None],
    ]
    for what, covered, width in zip(
        ("purity", "completeness"), figures[:2], figures[2:], strict=True
    ):
        measure = (
            f"Of {len(audits)} audits of the top {WIDENED * size}, those that cover {what}; width"
        )
        rows.append([measure, f"{covered:.3f}; {width:.2f}", f"0.9: {verdict(covered >= 0.9)}"])
    return rows


def _unseeing_model() -> Model:
    from benchmarks.support.quality_models import Recipe

    return Recipe(0).without_set("first-labelled")


def bent(model: Model) -> list[Row]:
    rows = catalogue("first-labelled")
    encoded = model.encode([read_cutout(row["path"]) for row in rows])
    truth = np.array([row["label"] == "Bent" for row in rows])[encoded.kept]
    with _database(model, [encoded]) as db:
        return _rows("first-labelled, Bent", db, truth, 0.82)


def rare(model: Model, sources: int) -> list[Row]:
    mix = {kind: 0.999 * share for kind, share in DEFAULT_MIX.items()} | {"X": 0.001}
    parts, labels = [], []
    for seed in range(-(-sources // FIELD_SOURCES)):
        with tempfile.TemporaryDirectory() as folder:
            mosaic, table = write_field(folder, FIELD_SOURCES, seed=seed, mix=mix)
            rows, cutouts = zip(*read_sources([mosaic], catalogue=table), strict=True)
            parts.append(model.encode(cutouts))
        labels += [rows[row]["label"] for row in parts[-1].kept]
    with _database(model, parts) as db:
        return _rows(f"{len(labels):,} simulated, X-shaped", db, np.array(labels) == "X", None)


def speed(millions: float) -> list[Row]:
    expander = Expander(encode_simulated(2000)[0])
    with _database(load_model()) as db:
        for rows in slices(round(millions * 1e6), 1_000_000):
            new = expander.draw(rows.stop - rows.start)
            db.add(new.table, codes=new.codes, vectors=new.vectors, fingerprint=db.fingerprint)
        db.store_scores()
        ids = db.anomalies(top=EXAMPLES + ROUNDS * ROUND)["id"]
        db.label({"id": ids, "score": 1 + np.arange(len(ids)) % 5})

        def seconds(method: str, **options: Any) -> float:
            start = time.process_time()
            with cosfiredb.open(db.path) as reader:
                getattr(reader, method)(**options)
            return time.process_time() - start

        pairs = [(seconds("sample_next"), seconds("suggest")) for _ in range(RUNS + 1)][1:]
        whole = seconds("sample", top=1000)
    ours, theirs = map(median, zip(*pairs, strict=True))
    measure = f"{millions:g} million: CPU seconds for a round; for `suggest`"
    return [
        [measure, f"{ours:.2f}; {theirs:.2f}", f"no longer: {verdict(ours <= theirs)}"],
        ["CPU seconds for every probability", f"{whole:.1f}", None],
    ]


@click.command(help=__doc__)
@click.option("--only", multiple=True, type=click.Choice(PARTS), help="Run this part; repeatable.")
@click.option("--model", type=click.Path(exists=True), help="One that has not seen first-labelled.")
@click.option("--sources", default=100_000, show_default=True, help="Of the simulated survey.")
@click.option("--millions", default=1.0, show_default=True, help="Of sources, for the timing.")
def main(only: Sequence[str], model: str | None, sources: int, millions: float) -> None:
    parts = {
        "purity": lambda: bent(load_model(model) if model else _unseeing_model()),
        "rare": lambda: rare(load_model(model), sources),
        "speed": lambda: speed(millions),
    }
    for name in only or PARTS:
        rows = [[cell or "" for cell in row] for row in parts[name]()]
        print_table(f"Samples: {name}", ["Measure", "Value", "Target"], rows)


if __name__ == "__main__":
    main()
