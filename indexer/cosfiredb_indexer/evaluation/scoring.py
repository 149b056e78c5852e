"""One evaluation: which sources are queries, which are references, and how each model does."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from cosfiredb.errors import InputError
from cosfiredb.progress import Report, report_nothing
from cosfiredb_indexer.datasets.labels import TEST, TRAIN, VALIDATION, LabelledSource
from cosfiredb_indexer.evaluation import metrics
from cosfiredb_indexer.evaluation.labelled_codes import LabelledCodes
from cosfiredb_indexer.evaluation.leaks import LEAK_RADIUS_ARCSEC, Leak, find_leaks
from cosfiredb_indexer.evaluation.metrics import Ranking, Scores
from cosfiredb_indexer.evaluation.retrieval import ranker

PRECISION_AT = 20
MAX_K = 1000
MAX_CLASSES = 500
# Past these, a seeded random sample stands for the whole.
MAX_QUERIES, MAX_REFERENCES, MAX_FULL_RANKING_HITS = 10_000, 99_000, 10_000_000


@dataclass(frozen=True)
class ModelScores:
    """How one model did.

    Attributes
    ----------
    top
        Every query's hits, down to rank k or ``PRECISION_AT``.
    full
        All the references in order, for the first queries: as many as the limit on hits allows.
    within, between
        Mean Hamming distances by class: among the queries, and from queries to references.
    """

    bits: int
    top: Ranking
    full: Ranking
    within: Scores
    between: Scores
    distinct_codes: int


@dataclass(frozen=True)
class Measurements:
    """Every model's scores on the same queries.

    Attributes
    ----------
    split
        The queries' split. None if each source was a query against all the others.
    labels, leaked
        For each query: its class, and whether it is also a reference.
    """

    k: int
    split: str | None
    sources: int
    references: int
    classes: Sequence[str]
    labels: NDArray[np.str_]
    leaked: NDArray[np.bool_]
    leaks: Sequence[Leak]
    models: Mapping[str, ModelScores]
    notes: Sequence[str]


def measure(
    models: Mapping[str, LabelledCodes],
    *,
    k: int = 100,
    split: str | None = None,
    rerank: bool = True,
    leak_radius_arcsec: float = LEAK_RADIUS_ARCSEC,
    report: Report = report_nothing,
) -> Measurements:
    """Search the training sources for each source of ``split``, with each model's codes.

    ``split`` defaults to test, or else validation. Where the sources are not split, each is
    searched for among all the others. A hit is relevant if it has its query's label.
    """
    notes: list[str] = []
    aligned = _align(models, notes)
    first = next(iter(aligned.values()))
    classes = _classes(first.sources)
    split, query_rows, reference_rows = _roles(first.sources, split, notes)
    labels = first.labels
    if lone := sorted(set(labels[query_rows]) - _findable(labels[reference_rows], split)):
        notes.append(f"Queries of {', '.join(lone)} have nothing to find, and score 0.")
    leaks = find_leaks(first.sources, first.digests, radius_arcsec=leak_radius_arcsec)
    in_training = {leak.source for leak in leaks if leak.twin.split == TRAIN}
    leaked = np.array([first.sources[row] in in_training for row in query_rows])
    deep = min(len(query_rows), MAX_FULL_RANKING_HITS // len(reference_rows))
    if deep < len(query_rows):
        notes.append(f"mAP@R and the precision-recall curve use a sample of {deep:,} queries.")

    scores = {}
    for done, (name, codes) in enumerate(aligned.items()):
        report("Searching", done, len(aligned))
        queries, references = codes.take(query_rows), codes.take(reference_rows)
        # Unsplit queries are the first of the references, in the same order.
        own_rows = None if split else np.arange(len(query_rows))
        with ranker(references, rerank=rerank) as rank:
            top = rank(queries, k=max(k, PRECISION_AT), own_rows=own_rows)
            deep_rows = None if split else np.arange(deep)
            full = rank(queries.take(range(deep)), k=len(reference_rows), own_rows=deep_rows)
        within = between = metrics.class_distances(queries.codes, queries.labels, classes)
        if split:
            against = (references.codes, references.labels)
            between = metrics.class_distances(
                queries.codes, queries.labels, classes, against=against
            )
        distinct = metrics.distinct_codes(codes.codes)
        scores[name] = ModelScores(codes.layout.bits, top, full, within, between, distinct)
    report("Searching", len(aligned), len(aligned))
    return Measurements(
        k,
        split,
        len(labels),
        len(reference_rows),
        classes,
        labels[query_rows],
        leaked,
        leaks,
        scores,
        notes,
    )


def _align(models: Mapping[str, LabelledCodes], notes: list[str]) -> dict[str, LabelledCodes]:
    """Keep the sources that every model encoded, in one order that the input's cannot affect."""
    rows = {
        name: {source: row for row, source in enumerate(codes.sources)}
        for name, codes in models.items()
    }
    shared = sorted(set.intersection(*map(set, rows.values())), key=repr)
    if partial := len(set().union(*rows.values())) - len(shared):
        notes.append(f"{partial:,} sources that only some models encoded are left out.")
    order = np.random.default_rng(0).permutation(len(shared))
    return {name: models[name].take(rows[name][shared[at]] for at in order) for name in models}


def _classes(sources: Sequence[LabelledSource]) -> list[str]:
    classes = sorted({str(source.label) for source in sources})
    if not 2 <= len(classes) <= MAX_CLASSES:
        raise InputError(
            f"Measurements needs labels of 2 to {MAX_CLASSES} classes, and found {len(classes):,}. "
            "Give a catalogue with a label column (see --label-column), or a folder for each class."
        )
    return classes


def _roles(
    sources: Sequence[LabelledSource], split: str | None, notes: list[str]
) -> tuple[str | None, NDArray[np.intp], NDArray[np.intp]]:
    """Return the queries' split, their rows, and the rows of the references."""
    splits = np.array([source.split for source in sources])
    present = set(splits.tolist())
    if split and not {split, TRAIN} <= present:
        lacking = split if split not in present else TRAIN
        raise InputError(f"No labelled source is in the {lacking} split. Leave out --split.")
    if TRAIN in present and len(present) > 1:
        split = split or (TEST if TEST in present else VALIDATION)
        query_rows, reference_rows = (
            np.flatnonzero(splits == split),
            np.flatnonzero(splits == TRAIN),
        )
    else:
        query_rows = reference_rows = np.arange(len(sources))
        notes.append("If a model was trained on these sources, its scores are too high.")
    if len(query_rows) > MAX_QUERIES:
        notes.append(f"The queries are a sample of {len(query_rows):,}.")
    if len(reference_rows) > MAX_REFERENCES:
        notes.append(f"The references are a sample of {len(reference_rows):,}.")
    return split, query_rows[:MAX_QUERIES], reference_rows[:MAX_REFERENCES]


def _findable(reference_labels: NDArray[np.str_], split: str | None) -> set[str]:
    names, counts = np.unique(reference_labels, return_counts=True)
    return set(names[counts > (0 if split else 1)].tolist())
