"""The recipe of the shipped model, which ``cosfiredb train`` also follows. See docs/encoder.md."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any, cast

import numpy as np
from threadpoolctl import threadpool_limits

from cosfiredb.encoders.cosfire.encoder import CosfireEncoder
from cosfiredb.encoders.embedding import EmbeddingHasher, Network, Readout
from cosfiredb.encoders.model import Model, load_model
from cosfiredb.progress import Report, report_nothing
from cosfiredb_indexer.datasets.examples import Examples
from cosfiredb_indexer.training.default.calibration import (
    HELD_OUT_SHARE,
    fit_temperature,
    poor_match_distance,
)
from cosfiredb_indexer.training.default.coding import make_hasher
from cosfiredb_indexer.training.default.contrast import class_names, fit_network
from cosfiredb_indexer.training.default.readout import fit_readout
from cosfiredb_indexer.training.default.views import Views, describe_views

_STEPS, _FEWEST_STEPS, _PLANE_STEPS = 800, 60, 150


def train_cosfire(
    examples: Examples,
    *,
    seed: int,
    report: Report = report_nothing,
    validation: Examples | None = None,
    effort: float = 1.0,
    encoder: CosfireEncoder | None = None,
    weights: Sequence[float] | None = None,
) -> Model:
    """Fit an embedding to the examples and, given two classes or more, to their classes.

    Parameters
    ----------
    validation
        Sources to report an accuracy on. They change nothing in the model.
    effort
        Scales the number of views and of training steps, and so the time.
    encoder
        Filters for which to train a network from nothing. By default, training goes on from the
        shipped model's filters and network, so a few labels are enough.
    weights
        How much each example counts. By default each counts 1.
    """
    start = None
    if encoder is None:
        encoder = cast(CosfireEncoder, load_model().encoder)
        start = cast(EmbeddingHasher, load_model().hasher).network
    # One thread is about as quick, and gives the same model on any number of cores.
    with threadpool_limits(1):
        views = describe_views(
            examples, encoder, seed=seed, effort=effort, weights=weights, report=report
        )
        hasher = fit_embedding(views, seed=seed, effort=effort, start=start, report=report)
    model, used = Model(encoder, hasher), int(views.is_original.sum())
    about: dict[str, Any] = {
        "seed": seed,
        "effort": effort,
        "sources": used,
        "rejected": len(examples.ids) - used,
    }
    if validation and validation.classes and model.classes:
        about["validation_accuracy"] = _accuracy(model, validation)
    return replace(model, about=about)


def fit_embedding(
    views: Views,
    *,
    seed: int,
    effort: float = 1.0,
    start: Network | None = None,
    calibrate: bool = True,
    report: Report = report_nothing,
) -> EmbeddingHasher:
    """Train on all the views. To calibrate, train a trial network without a fifth of the sources.

    Calibration changes no code, vector or ``likely_class``.
    """
    classes, steps = class_names(views), max(round(effort * _STEPS), _FEWEST_STEPS)

    def fit(seen: Views) -> Readout:
        network = fit_network(seen, classes, steps=steps, seed=seed, start=start, report=report)
        return fit_readout(network, seen, seed=seed)

    hasher = make_hasher(fit(views), views, steps=round(effort * _PLANE_STEPS), seed=seed)
    hasher = replace(hasher, poor_match_dissimilarity=poor_match_distance(hasher, views))
    if not (calibrate and classes):
        return hasher
    chances = np.random.default_rng(seed).random(views.sources.max() + 1)
    is_unseen = chances[views.sources] < HELD_OUT_SHARE
    temperature = fit_temperature(fit(views.where(~is_unseen)), views.where(is_unseen))
    return replace(hasher, temperature=temperature)


def _accuracy(model: Model, validation: Examples) -> float | None:
    encoded = model.encode(validation.cutouts)
    pairs = zip(encoded.kept, encoded.columns.get("likely_class", ()), strict=True)
    right = [validation.labels[at] == guess for at, guess in pairs if validation.labels[at]]
    return float(np.mean(right)) if right else None
