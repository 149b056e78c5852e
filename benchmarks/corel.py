"""SURF-FREAK on Corel-1000, through the database, beside the paper of Jabeen et al.

    python -m benchmarks.corel [--splits 10] [--sweep-splits 2] [--per-class 100]

Each split trains its own dictionaries and SVM on 70% of each class. The database holds all the
pictures, and each of the other 30% is a query, left out of its own hits.
"""

import argparse
import sys
from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
from numpy.typing import NDArray
from sklearn.metrics import euclidean_distances

import cosfiredb
from benchmarks.support.common import print_table, verdict
from benchmarks.support.corel_data import CLASSES, cached_features, pictures, split
from cosfiredb.encoders.hashing import Matrix
from cosfiredb.encoders.model import Model
from cosfiredb.encoders.surf_freak.dictionary import Dictionary
from cosfiredb.encoders.surf_freak.encoder import SurfFreakEncoder
from cosfiredb.encoders.surf_freak.features import Features
from cosfiredb_indexer.evaluation.metrics import Ranking, mean_by_class
from cosfiredb_indexer.evaluation.significance import wilcoxon
from cosfiredb_indexer.training.surf_freak.options import SurfFreakOptions
from cosfiredb_indexer.training.surf_freak.recipe import fit_model
from cosfiredb_indexer.training.surf_freak.words import feature_kinds, fit_encoder

K = 20
TARGET, PAPER = 84.0, 86.0
DEFAULT = SurfFreakOptions()
# The paper's figures for 800 words, from its tables 1 and 2.
VARIANTS = {
    "words-fusion (default)": (DEFAULT, "-"),
    "words-fusion --no-upright": (SurfFreakOptions(upright=False), "86.0"),
    "feature-fusion": (SurfFreakOptions(variant="feature-fusion"), "73.8"),
    "weighted-fusion": (SurfFreakOptions(variant="weighted-fusion"), "73.9"),
    "surf": (SurfFreakOptions(variant="surf"), "70.3"),
    "freak": (SurfFreakOptions(variant="freak"), "70.0"),
}
# Its table 1, by words and percentage of features.
SWEEP = {(50, 100): 76.8, (200, 100): 82.4, (800, 100): 82.4, (1200, 100): 81.5, (800, 50): 86.0}
PAPER_BY_CLASS = (82.88, 67.88, 80.64, 97.48, 98.61, 70.01, 100.0, 97.44, 71.06, 94.0)
COLUMNS = {
    "unseen": "Unseen only",
    "by_scores": "SVM scores",
    "plain": "Plain distance",
    "accuracy": "SVM accuracy",
}

Places = NDArray[np.intp]
Labels = NDArray[np.str_]


@dataclass(frozen=True)
class Result:
    """One model on one split, in percent."""

    precision: float
    by_scores: float
    plain: float
    unseen: float
    accuracy: float
    precision_by_class: dict[str, float]
    recall_by_class: dict[str, float]


def models(
    features: Sequence[Features], labels: Labels, wanted: Sequence[SurfFreakOptions], seed: int
) -> Iterator[tuple[Model, Matrix]]:
    """Train a model for each of ``wanted``, and yield it with every picture's descriptor.

    A dictionary depends only on its kind, its settings and the seed, so variants that have the
    same one share it, and its word counts.
    """
    train, _ = split(labels, seed)
    shared: dict[object, tuple[Dictionary, Matrix]] = {}
    for options in wanted:
        keys = [
            (kind, options.words, options.feature_percent, options.paired_weight)
            for kind in feature_kinds(options)
        ]
        if not all(key in shared for key in keys):
            encoder = fit_encoder([features[place] for place in train], options, seed=seed)
            histograms = np.stack([encoder.histogram(one) for one in features])
            ends = np.cumsum([one.bins for one in encoder.dictionaries])
            parts = zip(encoder.dictionaries, np.hsplit(histograms, ends[:-1]), strict=True)
            shared |= dict(zip(keys, parts, strict=True))
        encoder = SurfFreakEncoder(tuple(shared[key][0] for key in keys), options.feature_percent)
        histograms = np.hstack([shared[key][1] for key in keys])
        histograms /= np.linalg.norm(histograms, axis=1, keepdims=True)
        yield fit_model(encoder, histograms[train], labels[train].tolist(), seed=seed), histograms


def score(model: Model, histograms: Matrix, labels: Labels, test: Places) -> Result:
    hashes = model.hasher.hash(histograms.astype(np.float32))
    places = np.arange(len(labels))
    with TemporaryDirectory() as folder, cosfiredb.create(Path(folder) / "db", model=model) as db:
        table = {"id": places, "label": labels, "unseen": np.isin(places, test).astype(int)}
        db.add(table, codes=hashes.codes, vectors=hashes.vectors, fingerprint=db.fingerprint)
        ids = list(map(str, test))
        among_all, among_unseen = (
            np.array(db.search(id=ids, k=K, where=where, columns=["label"])["label"], str)
            for where in (None, "unseen = 1")
        )

    def nearest(points: Matrix) -> Labels:
        distances = euclidean_distances(points[test], points)
        distances[np.arange(len(test)), test] = np.inf
        return labels[np.argsort(distances)[:, :K]]

    def ranking(hits: Labels, references: Labels) -> Ranking:
        hits = hits.reshape(len(test), -1)
        return Ranking.from_labels(labels[test], hits, references, leave_one_out=True)

    found = ranking(among_all, labels)
    likeliest = np.array(model.classes)[hashes.class_scores[test].argmax(axis=1)]
    return Result(
        100 * found.precision(K).mean(),
        100 * ranking(nearest(hashes.class_scores), labels).precision(K).mean(),
        100 * ranking(nearest(histograms), labels).precision(K).mean(),
        100 * ranking(among_unseen, labels[test]).precision(K).mean(),
        100 * np.mean(likeliest == labels[test]),
        mean_by_class(100 * found.precision(K), labels[test]),
        mean_by_class(100 * found.recall(K), labels[test]),
    )


def _mean(results: Sequence[Result], measure: str) -> str:
    return f"{np.mean([getattr(result, measure) for result in results]):.1f}"


def print_results(
    results: dict[SurfFreakOptions, list[Result]], sweep: dict[SurfFreakOptions, float], splits: int
) -> None:
    default, rows = [result.precision for result in results[DEFAULT]], []
    for name, (options, paper) in VARIANTS.items():
        own = [result.precision for result in results[options]]
        test = wilcoxon(default, own)
        rows.append(
            [
                name,
                f"{np.mean(own):.1f} ± {np.std(own, ddof=len(own) > 1):.1f}",
                paper,
                *(_mean(results[options], one) for one in COLUMNS),
                "-" if options == DEFAULT else f"{test.z:.2f}, {test.p:.3f}",
            ]
        )
    header = ["Variant", "P@20", "Paper", *COLUMNS.values(), "Wilcoxon Z, P"]
    print_table(f"Variants, {len(default)} splits", header, rows)
    rows = []
    for options, theirs in sweep.items():
        found, plain = (_mean(results[options][:splits], one) for one in ("precision", "plain"))
        rows.append(
            [str(options.words), f"{options.feature_percent:g}%", found, str(theirs), plain]
        )
    header = ["Words", "Features", "P@20", "Paper", "Plain distance"]
    print_table(f"Dictionary sizes, {splits} splits", header, rows)
    rows = []
    for name, theirs in zip(CLASSES, PAPER_BY_CLASS, strict=True):
        precision = np.mean([result.precision_by_class[name] for result in results[DEFAULT]])
        recall = np.mean([result.recall_by_class[name] for result in results[DEFAULT]])
        rows.append([name, *(f"{x:.1f}" for x in (precision, theirs, recall, theirs / 5))])
    print_table("Classes", ["Class", "P@20", "Paper", "Recall@20", "Paper"], rows)
    mean = float(np.mean(default))
    print_table(
        "ClassNumbers",
        ["Measure", "Figure", "Target", "Verdict"],
        [["P@20", f"{mean:.2f}", f"≥ {goal}", verdict(mean >= goal)] for goal in (TARGET, PAPER)],
    )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--splits", type=int, default=10)
    parser.add_argument("--sweep-splits", type=int, default=2)
    parser.add_argument("--per-class", type=int, default=100)
    arguments = parser.parse_args()
    paths, labels = pictures(arguments.per_class)
    features = cached_features(paths)
    sweep_splits = min(arguments.sweep_splits, arguments.splits)
    sweep = {
        replace(DEFAULT, words=words, feature_percent=percent): paper
        for (words, percent), paper in SWEEP.items()
        if sweep_splits
    }
    results = defaultdict(list)
    for seed in range(arguments.splits):
        wanted = [options for options, _ in VARIANTS.values()]
        wanted += [options for options in sweep if options != DEFAULT and seed < sweep_splits]
        test = split(labels, seed)[1]
        for options, trained in zip(wanted, models(features, labels, wanted, seed), strict=True):
            results[options].append(score(*trained, labels, test))
        print(f"split {seed}: P@20 {results[DEFAULT][-1].precision:.1f}", file=sys.stderr)
    print_results(results, sweep, sweep_splits)


if __name__ == "__main__":
    main()
