"""The recipe of the shipped model, which ``cosfiredb train`` also follows. See docs/encoder.md."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from itertools import chain
from typing import Any

import numpy as np
from threadpoolctl import threadpool_limits

from cosfiredb.codes import MAX_VECTOR_BYTES
from cosfiredb.encoders.cosfire.encoder import GalaxyEncoder, shipped_preparation
from cosfiredb.encoders.cosfire.preprocessing.preparation import (
    Preparation,
    PreparedSource,
    prepare,
)
from cosfiredb.encoders.hashing import ClassPart, TwoPartHasher
from cosfiredb.encoders.model import Model
from cosfiredb.errors import InputError, RejectedSourceError
from cosfiredb.images.cutout import Cutout
from cosfiredb.progress import Report, report_nothing
from cosfiredb_indexer.datasets.examples import Examples
from cosfiredb_indexer.training.default.augmentation import Telescope
from cosfiredb_indexer.training.default.prototypes import configure_banks
from cosfiredb_indexer.training.default.shape import VECTOR_SCALE, fit_shape_part
from cosfiredb_indexer.training.default.source_images import SIMULATED_KINDS
from cosfiredb_indexer.training.default.views import (
    NO_LABEL,
    DescribedViews,
    Origin,
    SourceViews,
    real_views,
    scribble_views,
    simulated_views,
)
from cosfiredb_indexer.training.network import NetworkSettings, fit_class_part

BITS = 256

_REAL_VIEWS, _MOST_VIEWS_A_SOURCE = 24_000, 40
_SIMULATED, _SCRIBBLES, _SHAPE_STEPS = 4000, 3000, 1200
_NETWORK = NetworkSettings(
    bits=64,
    margin=64,
    standardise=True,
    batch_size=128,
    learning_rate=2e-3,
    steps=8000,
    input_noise=0.85,
)
# The class network gets this many simulated views for each real view, and at least so many in all.
_SIMULATED_SHARE, _LEAST_SIMULATED = 0.1, 2000
_CLASS_WEIGHT = 1.35


def train_cosfire(
    examples: Examples,
    *,
    seed: int,
    report: Report = report_nothing,
    validation: Examples | None = None,
    effort: float = 1.0,
    simulated: tuple[str, ...] = SIMULATED_KINDS,
) -> Model:
    """Fit filters, shape bits and, given two classes or more, class bits.

    Parameters
    ----------
    validation
        Sources to report an accuracy on. They change nothing in the model.
    effort
        Scales the number of views and of training steps, and so the time.
    simulated
        The kinds of simulated source to train on beside the examples.
    """
    count = len(examples.ids)
    # One thread is about as quick, and gives the same model on any number of cores.
    with threadpool_limits(1):
        rng, preparation = np.random.default_rng(seed), shipped_preparation()
        # Sources that are prepared as prototypes wait here for their views. The rest come later.
        prepared: dict[int, PreparedSource | None] = {}

        def shuffled() -> Iterator[PreparedSource]:
            for index in rng.permutation(count).tolist():
                source = prepared[index] = _prepare(examples.cutouts[index], preparation)
                if source:
                    yield source
            if (usable := sum(map(bool, prepared.values()))) < 2:
                raise InputError(
                    f"Only {usable} of {count:,} cutouts hold anything to describe. "
                    "Give at least two that are neither blank nor constant."
                )

        encoder = GalaxyEncoder(configure_banks(shuffled(), preparation, rng), preparation)
        sources = (
            prepared.pop(index) if index in prepared else _prepare(cutout, preparation)
            for index, cutout in enumerate(examples.cutouts)
        )
        views = _views(sources, examples.labels, encoder, effort, simulated, rng, report)
        by_class = _fit_classes(views, effort, seed, report)
        bits, dims = (_NETWORK.bits, by_class.axes.shape[1]) if by_class else (0, 0)
        by_shape = fit_shape_part(
            views,
            bits=BITS - bits,
            dims=MAX_VECTOR_BYTES - dims,
            steps=round(effort * _SHAPE_STEPS),
            rng=rng,
            report=report,
        )
    model = Model(encoder, TwoPartHasher(by_class, by_shape))
    used = len(np.unique(views.sources[views.origins == Origin.REAL]))
    about: dict[str, Any] = {
        "seed": seed,
        "effort": effort,
        "sources": used,
        "rejected": count - used,
    }
    if validation and validation.classes and by_class:
        about["validation_accuracy"] = _accuracy(model, validation)
    return replace(model, about=about)


def _prepare(cutout: Cutout, preparation: Preparation) -> PreparedSource | None:
    try:
        return prepare(cutout, preparation)
    except RejectedSourceError:
        return None


def _views(
    sources: Iterator[PreparedSource | None],
    labels: Sequence[str | None],
    encoder: GalaxyEncoder,
    effort: float,
    kinds: tuple[str, ...],
    rng: np.random.Generator,
    report: Report,
) -> DescribedViews:
    telescope = Telescope(rng)
    labelled = sum(label is not None for label in labels)

    def real() -> Iterator[SourceViews | None]:
        for source, label in zip(sources, labels, strict=True):
            # Where labels are few, each labelled source gets more views.
            peers = len(labels) if label is None else labelled
            count = min(max(effort * _REAL_VIEWS / peers, 1), _MOST_VIEWS_A_SOURCE)
            yield real_views(source, label, telescope, round(count)) if source else None

    simulated, scribbles = round(effort * _SIMULATED), round(effort * _SCRIBBLES)

    def reported() -> Iterator[SourceViews]:
        made = simulated_views(kinds, simulated, telescope, rng)
        for done, views in enumerate(
            chain(real(), made, scribble_views(scribbles, telescope, rng))
        ):
            report("Observing sources", done + 1, len(labels) + simulated + scribbles)
            if views:
                yield views

    return DescribedViews.describe(reported(), encoder)


def _fit_classes(
    views: DescribedViews, effort: float, seed: int, report: Report
) -> ClassPart | None:
    """Train on the labelled views, and on simulated ones of kinds that have a class's name."""
    real = np.flatnonzero((views.origins == Origin.REAL) & (views.labels != NO_LABEL))
    names = {name.casefold(): name for name in np.unique(views.labels[real]).tolist()}
    if len(names) < 2:
        return None
    labels = np.array([names.get(label.casefold(), NO_LABEL) for label in views.labels.tolist()])
    labels[real] = views.labels[real]
    simulated = np.flatnonzero((views.origins == Origin.SIMULATED) & (labels != NO_LABEL))
    wanted = round(max(_SIMULATED_SHARE * len(real), effort * _LEAST_SIMULATED))
    # The sources as they were observed are repeated, to make up a third of the real rows.
    originals = real[np.unique(views.sources[real], return_index=True)[1]]
    rows = np.concatenate([real, simulated[:wanted], np.resize(originals, len(real) // 2)])
    settings = replace(_NETWORK, steps=max(round(effort * _NETWORK.steps), 150))
    part = fit_class_part(
        views.descriptors[rows], labels[rows].tolist(), settings, seed=seed, report=report
    )
    return replace(part, vector_scale=_CLASS_WEIGHT * VECTOR_SCALE)


def _accuracy(model: Model, validation: Examples) -> float | None:
    encoded = model.encode(validation.cutouts)
    pairs = zip(encoded.kept, encoded.columns.get("likely_class", ()), strict=True)
    right = [validation.labels[at] == guess for at, guess in pairs if validation.labels[at]]
    return float(np.mean(right)) if right else None
