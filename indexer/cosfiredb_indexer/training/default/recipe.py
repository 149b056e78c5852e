"""The recipe of the shipped model, which ``cosfiredb train`` also follows. See docs/encoder.md."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from itertools import chain
from typing import Any

import numpy as np
from threadpoolctl import threadpool_limits

from cosfiredb.codes import MAX_VECTOR_BYTES
from cosfiredb.encoders.cosfire.encoder import CosfireEncoder, shipped_preparation
from cosfiredb.encoders.cosfire.preprocessing.preparation import Preparation, prepare
from cosfiredb.encoders.hashing import ClassPart, TwoPartHasher
from cosfiredb.encoders.model import Model
from cosfiredb.errors import InputError, RejectedSourceError
from cosfiredb.images.cutout import Cutout
from cosfiredb.progress import Report, report_nothing
from cosfiredb_indexer.datasets.examples import Examples
from cosfiredb_indexer.training.default.augmentation import Telescope
from cosfiredb_indexer.training.default.prototypes import configure_banks
from cosfiredb_indexer.training.default.shape import VECTOR_SCALE, fit_shape_part
from cosfiredb_indexer.training.default.source_images import SIMULATED_KINDS, images_of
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
# How many simulated views join the class network's, for each real one. A few labels get more.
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
    preparation: Preparation | None = None,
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
    preparation
        By default the shipped model's, with its linker.
    """
    # One thread is about as quick, and gives the same model on any number of cores.
    with threadpool_limits(1):
        rng, preparation = np.random.default_rng(seed), preparation or shipped_preparation()
        usable = list(_usable(examples, preparation))
        if len(usable) < 2:
            raise InputError(
                f"Only {len(usable)} of {len(examples.ids):,} cutouts hold anything to describe. "
                "Give at least two that are neither blank nor constant."
            )
        banks = configure_banks([cutout for cutout, _ in usable], preparation, rng)
        encoder = CosfireEncoder(banks, preparation)
        views = _views(usable, encoder, effort, simulated, rng, report)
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
    about: dict[str, Any] = {"seed": seed, "effort": effort, "sources": len(usable)}
    about["rejected"] = len(examples.ids) - len(usable)
    if validation and validation.classes and by_class:
        about["validation_accuracy"] = _accuracy(model, validation)
    return replace(model, about=about)


def _usable(examples: Examples, preparation: Preparation) -> Iterator[tuple[Cutout, str | None]]:
    for cutout, label in zip(examples.cutouts, examples.labels, strict=True):
        try:
            prepare(cutout, preparation)
        except RejectedSourceError:
            continue
        yield cutout, label


def _views(
    usable: Sequence[tuple[Cutout, str | None]],
    encoder: CosfireEncoder,
    effort: float,
    kinds: tuple[str, ...],
    rng: np.random.Generator,
    report: Report,
) -> DescribedViews:
    telescope = Telescope(rng)
    labelled = sum(label is not None for _, label in usable)

    def real() -> Iterator[SourceViews]:
        for cutout, label in usable:
            # Where labels are few, each labelled source is seen more often.
            sharing = len(usable) if label is None else labelled
            count = min(max(effort * _REAL_VIEWS / sharing, 1), _MOST_VIEWS_A_SOURCE)
            yield real_views(
                cutout, images_of(encoder.prepare(cutout)), label, telescope, round(count)
            )

    simulated, scribbles = round(effort * _SIMULATED), round(effort * _SCRIBBLES)

    def reported() -> Iterator[SourceViews]:
        made = simulated_views(kinds, simulated, telescope, rng)
        for done, one in enumerate(chain(real(), made, scribble_views(scribbles, telescope, rng))):
            report("Observing sources", done + 1, len(usable) + simulated + scribbles)
            yield one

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
    # A source as it was observed is its truest view, so those come up a third of the time.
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
