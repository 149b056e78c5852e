"""An evaluation as tables: to read, and in long form to keep."""

import math
from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass
from itertools import combinations

import numpy as np
import pyarrow as pa

from cosfiredb_indexer.evaluation.metrics import Scores, mean_by_class, separability
from cosfiredb_indexer.evaluation.scoring import PRECISION_AT, Measurements, ModelScores
from cosfiredb_indexer.evaluation.significance import wilcoxon

Cell = str | int | float

_FIGURES = pa.schema(
    {
        "model": pa.string(),
        "measure": pa.string(),
        "class": pa.string(),
        "against": pa.string(),
        "k": pa.int64(),
        "value": pa.float64(),
    }
)
_LEAKS = pa.schema(
    dict.fromkeys(["id", "split", "label", "twin_id", "twin_split", "twin_label"], pa.string())
    | {"same_pixels": pa.bool_(), "separation_arcsec": pa.float64()}
)
_CURVE_POINTS = 50


@dataclass(frozen=True)
class Section:
    """A small table for people to read."""

    title: str
    header: list[str]
    rows: list[list[Cell]]


def query_scores(measured: Measurements, model: ModelScores) -> dict[str, Scores]:
    """Return each query's scores in percent, by measure. mAP@R may cover only the first ones."""
    k = measured.k
    return {
        f"mAP@{k}": 100 * model.top.average_precision(k),
        f"mAP@{k} over hits": 100 * model.top.average_precision_of_hits(k),
        "mAP@R": 100 * model.full.average_precision_at_r(),
        f"Precision@{PRECISION_AT}": 100 * model.top.precision(PRECISION_AT),
        f"Recall@{PRECISION_AT}": 100 * model.top.recall(PRECISION_AT),
    }


def class_scores(measured: Measurements, model: ModelScores) -> dict[str, dict[str, float]]:
    """Return the mean score by measure, and then by class."""
    return {
        measure: mean_by_class(scores, measured.labels[: len(scores)])
        for measure, scores in query_scores(measured, model).items()
    }


def distance_matrices(measured: Measurements, model: ModelScores) -> dict[str, Scores]:
    if measured.split is None:
        return {"among all sources": model.within}
    return {
        f"within {measured.split}": model.within,
        f"from {measured.split} to train": model.between,
    }


def headline(measured: Measurements, model: ModelScores) -> dict[str, float]:
    """Return a model's main figures, by measure."""
    scores = query_scores(measured, model)
    figures = {measure: float(own.mean()) for measure, own in scores.items()}
    if measured.leaked.any() and not measured.leaked.all():
        measure = f"mAP@{measured.k}"
        figures[f"{measure} without leaked queries"] = float(
            scores[measure][~measured.leaked].mean()
        )
    for where, distances in distance_matrices(measured, model).items():
        figures[f"Intra- over inter-class distance, {where}"] = separability(distances)
    return figures | {"Bits": model.bits, "Distinct codes": model.distinct_codes}


def _comparisons(measured: Measurements) -> Iterator[tuple[str, str, str, float, float, float]]:
    """Yield two models, a measure, and the Wilcoxon test of their scores, paired by query."""
    scores = {name: query_scores(measured, model) for name, model in measured.models.items()}
    for first, second in combinations(scores, 2):
        for measure in (f"mAP@{measured.k}", f"Precision@{PRECISION_AT}"):
            test = wilcoxon(scores[first][measure], scores[second][measure])
            yield first, second, measure, test.mean_difference, test.z, test.p


def _leak_counts(measured: Measurements) -> Counter[tuple[str, str]]:
    return Counter((leak.source.split, leak.twin.split) for leak in measured.leaks)


def sections(measured: Measurements) -> Iterator[Section]:
    """Yield the tables that ``cosfiredb evaluate`` prints."""
    queries = len(measured.labels)
    title = f"{queries:,} queries, each against the other {measured.references - 1:,} sources"
    if measured.split:
        title = (
            f"{queries:,} {measured.split} queries against {measured.references:,} training sources"
        )
    headlines = [headline(measured, model) for model in measured.models.values()]
    rows: list[list[Cell]] = [[name, *(own[name] for own in headlines)] for name in headlines[0]]
    yield Section(f"{title} (scores in %)", ["Measure", *measured.models], rows)

    for name, model in measured.models.items():
        yield _by_class(measured, name)
        for where, distances in distance_matrices(measured, model).items():
            yield _distances(measured, f"{name}: mean Hamming distance {where}", distances)
    if tests := list(_comparisons(measured)):
        header = ["Model", "Against", "Measure", "Difference", "Z", "P"]
        rows = [[*test[:-1], f"{test[-1]:.2g}"] for test in tests]
        yield Section("Wilcoxon signed-rank test, paired by query", header, rows)
    if measured.split:
        yield _leaks(measured)


def _by_class(measured: Measurements, name: str) -> Section:
    scores = class_scores(measured, measured.models[name])
    del scores[f"mAP@{measured.k} over hits"]
    totals = dict(zip(measured.labels, measured.models[name].top.totals.tolist(), strict=True))
    rows: list[list[Cell]] = [
        [label, count, totals[label], *(own.get(label, math.nan) for own in scores.values())]
        for label, count in sorted(Counter(measured.labels.tolist()).items())
    ]
    rows.append(["Mean", "", "", *(float(np.mean([*own.values()])) for own in scores.values())])
    return Section(f"{name}: by class (%)", ["Class", "Queries", "R", *scores], rows)


def _distances(measured: Measurements, title: str, distances: Scores) -> Section:
    """Give each class's own distance and its nearest rival, which fits any number of classes."""
    others = np.where(np.eye(len(distances), dtype=bool), np.nan, distances)
    rows: list[list[Cell]] = []
    for number, label in enumerate(measured.classes):
        if np.isfinite(row := others[number]).any():
            nearest = [measured.classes[int(np.nanargmin(row))], np.nanmin(row)]
            rows.append([label, distances[number, number], np.nanmean(row), *nearest])
    return Section(
        title, ["Class", "Intra-class", "Inter-class", "Nearest class", "Distance"], rows
    )


def _leaks(measured: Measurements) -> Section:
    rows: list[list[Cell]] = []
    for pair, count in sorted(_leak_counts(measured).items()):
        own = [leak for leak in measured.leaks if (leak.source.split, leak.twin.split) == pair]
        copies = sum(leak.same_pixels for leak in own)
        rows.append(
            [*pair, count, copies, sum(leak.source.label != leak.twin.label for leak in own)]
        )
    if not rows:
        return Section("No source was found in more than one split.", [], [])
    header = ["Split", "Also in", "Sources", "Same pixels", "Labelled differently"]
    return Section("Sources that leak between splits", header, rows)


def figures_table(measured: Measurements) -> pa.Table:
    """Return every figure in a row of its own: model, measure, class, against, k and value."""
    rows: list[dict[str, object]] = []

    def add(model: str | None, measure: str, value: float, **more: object) -> None:
        known = float(value) if math.isfinite(value) else None
        rows.append({"model": model, "measure": measure, "value": known, **more})

    for name, model in measured.models.items():
        for measure, value in headline(measured, model).items():
            add(name, measure, value)
        for measure, by_class in class_scores(measured, model).items():
            for label, value in by_class.items():
                add(name, measure, value, **{"class": label})
        for where, distances in distance_matrices(measured, model).items():
            for (row, column), value in np.ndenumerate(distances):
                pair = {"class": measured.classes[row], "against": measured.classes[column]}
                add(name, f"Hamming distance {where}", value, **pair)
        precision, recall = model.full.precision_recall_curve()
        for k in np.unique(np.linspace(1, len(recall), _CURVE_POINTS).astype(int)).tolist():
            add(name, "Curve precision", 100 * precision[k - 1], k=k)
            add(name, "Curve recall", 100 * recall[k - 1], k=k)
    for first, second, measure, *test in _comparisons(measured):
        for statistic, value in zip(("difference", "Z", "P"), test, strict=True):
            add(first, f"Wilcoxon {statistic} of {measure}", value, against=second)
    for (split, earlier), count in _leak_counts(measured).items():
        add(None, f"Leaked {split} sources", count, against=earlier)
    return pa.Table.from_pylist(rows, _FIGURES)


def leaks_table(measured: Measurements) -> pa.Table:
    """Return each leaked source beside its twin."""
    rows = [
        [
            *(
                getattr(source, name)
                for source in (leak.source, leak.twin)
                for name in _LEAKS.names[:3]
            ),
            leak.same_pixels,
            leak.separation_arcsec,
        ]
        for leak in sorted(measured.leaks, key=lambda leak: leak.source.id)
    ]
    return pa.Table.from_pylist([dict(zip(_LEAKS.names, row, strict=True)) for row in rows], _LEAKS)
