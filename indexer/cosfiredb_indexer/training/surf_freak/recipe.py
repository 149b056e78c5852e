"""Training a SURF-FREAK model: dictionaries, then the SVM, then the code."""

import os
from collections.abc import Callable, Iterable, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import asdict
from typing import TypeVar

import numpy as np
from threadpoolctl import threadpool_limits

from cosfiredb.encoders.cosfire.encoder import shipped_preparation
from cosfiredb.encoders.hashing import Matrix
from cosfiredb.encoders.model import Model
from cosfiredb.encoders.surf_freak.encoder import SurfFreakEncoder
from cosfiredb.encoders.surf_freak.features import Features, extract
from cosfiredb.encoders.surf_freak.grey import to_grey
from cosfiredb.errors import InputError, LimitError, RejectedSourceError
from cosfiredb.progress import Report, report_nothing
from cosfiredb_indexer.datasets.examples import Examples
from cosfiredb_indexer.training.surf_freak.codes import fit_hasher
from cosfiredb_indexer.training.surf_freak.options import SurfFreakOptions
from cosfiredb_indexer.training.surf_freak.svm import ClassNumbers, fit_svm
from cosfiredb_indexer.training.surf_freak.words import feature_kinds, fit_encoder

MAX_CLASSES = 1000
DICTIONARY_PICTURES = 1000
"""Dictionaries come from index most this many pictures, whose features are held in memory."""

Labels = Sequence[str | None]
T = TypeVar("T")


def train_surf_freak(
    examples: Examples,
    *,
    seed: int = 0,
    report: Report = report_nothing,
    validation: Examples | None = None,
    options: SurfFreakOptions | None = None,
) -> Model:
    """Fit a model to pictures or maps, with or without labels.

    Every image shapes the dictionaries and the shape bits. Those with a label train the SVM, if
    there are two classes or more. ``validation`` joins the folds that choose the SVM's settings.
    An image with nothing to describe is left out, and counted in the model's ``about``.
    """
    options = options or SurfFreakOptions()
    if len(examples.classes) > MAX_CLASSES:
        raise LimitError(
            f"The labels name {len(examples.classes):,} classes, and the limit is {MAX_CLASSES:,}. "
            "Check the label column, or train without labels."
        )
    count, kinds = len(examples.cutouts), feature_kinds(options)

    def features_of(index: int) -> Features:
        return extract(to_grey(examples.cutouts[index], shipped_preparation()).pixels, kinds)

    drawn = np.random.default_rng(seed).permutation(count)[:DICTIONARY_PICTURES]
    features = _each("Features", features_of, sorted(drawn.tolist()), report)
    _check_enough(len(features), count)
    encoder = fit_encoder(list(features.values()), options, seed=seed, report=report)

    def histogram_of(index: int) -> Matrix:
        return encoder.histogram(features.pop(index) if index in features else features_of(index))

    histograms = _each("Histograms", histogram_of, range(count), report)
    _check_enough(len(histograms), count)
    model = fit_model(
        encoder,
        np.stack(list(histograms.values())),
        [examples.labels[index] for index in histograms],
        seed=seed,
        report=report,
        validation=_describe(encoder, validation, report) if validation else None,
    )
    notes = {"options": asdict(options), "rejected": count - len(histograms)}
    return Model(model.encoder, model.hasher, {**model.about, **notes})


def fit_model(
    encoder: SurfFreakEncoder,
    descriptors: Matrix,
    labels: Labels,
    *,
    seed: int = 0,
    report: Report = report_nothing,
    validation: tuple[Matrix, Labels] | None = None,
) -> Model:
    """Fit the SVM and the code to the encoder's descriptors of the training images."""
    classes = tuple(sorted({label for label in labels if label is not None}))
    about: dict[str, object] = {"seed": seed, "sources": len(descriptors)}
    if len(classes) < 2:
        return Model(encoder, fit_hasher(encoder, descriptors, seed=seed), about)
    held = _labelled(*validation, classes) if validation else None
    svm = fit_svm(
        *_labelled(descriptors, labels, classes),
        seed=seed,
        validation=held if held and len(held[1]) else None,
        report=report,
    )
    about |= {"svm_penalty": svm.penalty, "held_out_accuracy": svm.accuracy}
    hasher = fit_hasher(encoder, descriptors, svm=svm, classes=classes, seed=seed)
    return Model(encoder, hasher, about)


def _labelled(
    descriptors: Matrix, labels: Labels, classes: tuple[str, ...]
) -> tuple[Matrix, ClassNumbers]:
    numbers: dict[str | None, int] = {name: number for number, name in enumerate(classes)}
    targets = np.array([numbers.get(label, -1) for label in labels], np.intp)
    return descriptors[targets >= 0], targets[targets >= 0]


def _describe(
    encoder: SurfFreakEncoder, examples: Examples, report: Report
) -> tuple[Matrix, Labels] | None:
    indices = [index for index, label in enumerate(examples.labels) if label is not None]
    found = _each(
        "Validation", lambda index: encoder.describe([examples.cutouts[index]])[0], indices, report
    )
    if not found:
        return None
    descriptors = np.stack([description.descriptor for description in found.values()])
    return descriptors, [examples.labels[index] for index in found]


def _check_enough(usable: int, count: int) -> None:
    if usable < 2:
        raise InputError(
            f"Training needs two or more images with features to describe, and {usable} of "
            f"{count} have any. Give more images that are neither blank nor flat."
        )


def _each(
    stage: str, work: Callable[[int], T], indices: Iterable[int], report: Report
) -> dict[int, T]:
    """Work on each image, on all cores, and leave out those that are rejected."""

    def attempt(index: int) -> T | None:
        try:
            return work(index)
        except RejectedSourceError:
            return None

    indices, results = list(indices), {}
    with threadpool_limits(1), ThreadPoolExecutor(os.cpu_count()) as pool:
        for done, result in enumerate(pool.map(attempt, indices)):
            report(stage, done + 1, len(indices))
            if result is not None:
                results[indices[done]] = result
    return results
