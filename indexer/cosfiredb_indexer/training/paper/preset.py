"""The method of Ndung'u et al. as published: 372 filters, the whole image, and class bits only."""

from collections.abc import Sequence
from dataclasses import asdict, dataclass, replace
from itertools import chain, zip_longest

import numpy as np
from numpy.typing import NDArray

from cosfiredb.encoders.cosfire.filters import FilterBank, FilterSettings, Keypoints
from cosfiredb.encoders.cosfire.reference import configure
from cosfiredb.encoders.cosfire.whole_image import WholeImageEncoder
from cosfiredb.encoders.hashing import ClassPart, TwoPartHasher
from cosfiredb.encoders.model import Model
from cosfiredb.errors import InputError, RejectedSourceError
from cosfiredb.progress import Report, report_nothing
from cosfiredb_indexer.datasets.examples import Examples
from cosfiredb_indexer.evaluation.metrics import Ranking
from cosfiredb_indexer.training.network import NetworkSettings, fit_class_part

FILTERS = 372
THRESHOLDS = tuple(step / 10 for step in range(-10, 11))
# The paper names no optimiser or duration. At its learning rates, Adam and RMSprop stall 7 points
# or more below plain gradient descent on validation data.
PAPER_SETTINGS = NetworkSettings(optimiser="SGD", steps=4000)

_HELD_OUT_ONE_IN = 5
# Choosing a threshold compares every query with every reference, so large sets are sampled.
_MAX_QUERIES, _MAX_REFERENCES = 1000, 10_000


@dataclass(frozen=True)
class LabelledDescriptors:
    """Labelled descriptors, a row a source."""

    descriptors: NDArray[np.float32]
    labels: NDArray[np.str_]


def train_paper(
    examples: Examples,
    *,
    seed: int = 0,
    report: Report = report_nothing,
    validation: Examples | None = None,
    settings: NetworkSettings = PAPER_SETTINGS,
) -> Model:
    """Train the paper's model on the labelled examples.

    The threshold is chosen on ``validation``. Without it, a fifth of each class is held out.
    """
    examples, validation = labelled_splits(examples, validation)
    encoder = configure_encoder(examples, seed=seed)
    training = describe(encoder, examples, stage="Describing training sources", report=report)
    held_out = describe(encoder, validation, stage="Describing validation sources", report=report)
    part, score = fit_hasher(training, held_out, settings, seed=seed, report=report)
    about = {
        "preset": "paper",
        "seed": seed,
        "sources": len(training.labels),
        "rejected": sum(label is not None for label in examples.labels) - len(training.labels),
        "filters": len(encoder.bank.filters),
        "network": asdict(settings),
        "threshold": part.threshold,
        "validation_map_at_100": round(100 * score, 2),
    }
    return Model(encoder, TwoPartHasher(part), about)


def labelled_splits(examples: Examples, validation: Examples | None) -> tuple[Examples, Examples]:
    """Return the labelled training and validation examples, holding some out if need be."""
    if len(examples.classes) < 2:
        raise InputError(
            f"The paper preset needs labels of two classes or more, and found "
            f"{len(examples.classes)}. Add a label column, or use the default preset."
        )
    if validation is not None and validation.classes:
        return examples, validation
    members = _members(examples, seed=0)
    held_out = [index for own in members for index in own[: len(own) // _HELD_OUT_ONE_IN]]
    if not held_out:
        raise InputError(
            f"The paper preset needs validation sources, or {_HELD_OUT_ONE_IN} sources of one "
            "class to spare one. Label more, or use the default preset."
        )
    kept = sorted(set(chain(*members)) - set(held_out))
    return _subset(examples, kept), _subset(examples, held_out)


def configure_encoder(examples: Examples, *, seed: int) -> WholeImageEncoder:
    """Configure the filters on random prototypes, as evenly over the classes as they allow."""
    settings = FilterSettings()
    filters: list[Keypoints] = []
    for index in chain(*zip_longest(*_members(examples, seed=seed))):
        if index is None:
            continue
        try:
            keypoints = configure(WholeImageEncoder.prepare(examples.cutouts[index]), settings)
        except RejectedSourceError:
            continue
        if len(keypoints) > 1:
            filters.append(keypoints)
        if len(filters) == FILTERS:
            break
    if not filters:
        raise InputError("No training cutout has a source near its centre. Check the positions.")
    return WholeImageEncoder(FilterBank(settings, filters))


def describe(
    encoder: WholeImageEncoder, examples: Examples, *, stage: str, report: Report = report_nothing
) -> LabelledDescriptors:
    """Describe the labelled examples, leaving out those that the encoder rejects."""
    descriptors, labels = [], []
    for done, (cutout, label) in enumerate(zip(examples.cutouts, examples.labels, strict=True), 1):
        report(stage, done, len(examples.ids))
        if label is None:
            continue
        try:
            descriptors.append(encoder.describe([cutout])[0].descriptor)
        except RejectedSourceError:
            continue
        labels.append(label)
    if not labels:
        raise InputError(f"{stage}: none has a pixel above 3σ. Check the images.")
    return LabelledDescriptors(np.stack(descriptors), np.array(labels))


def fit_hasher(
    training: LabelledDescriptors,
    validation: LabelledDescriptors,
    settings: NetworkSettings,
    *,
    seed: int,
    report: Report = report_nothing,
) -> tuple[ClassPart, float]:
    """Train the network and choose its threshold. Return it with its validation mAP@100."""
    part = fit_class_part(
        training.descriptors, training.labels.tolist(), settings, seed=seed, report=report
    )
    # Sampling also shuffles, without which rows sorted by class would win every tie.
    rng = np.random.default_rng(seed)
    queries = rng.permutation(len(validation.labels))[:_MAX_QUERIES]
    references = rng.permutation(len(training.labels))[:_MAX_REFERENCES]
    asked = part.outputs(validation.descriptors[queries])
    known = part.outputs(training.descriptors[references])
    labels = training.labels[references]
    scores = {}
    for threshold in sorted(THRESHOLDS, key=abs):
        hits = nearest_by_bits(asked > threshold, known > threshold, k=100)
        ranking = Ranking.from_labels(validation.labels[queries], labels[hits], labels)
        scores[threshold] = float(ranking.average_precision(100).mean())
    best = max(scores, key=scores.__getitem__)
    return replace(part, threshold=best), scores[best]


def nearest_by_bits(
    queries: NDArray[np.bool_], references: NDArray[np.bool_], *, k: int
) -> NDArray[np.intp]:
    """Return each query's k nearest references by Hamming distance, ties in their given order."""
    agreement = (2 * queries.astype(np.float32) - 1) @ (2 * references.astype(np.float32) - 1).T
    return np.argsort(-agreement.astype(np.int16), axis=1, kind="stable")[:, :k]


def _members(examples: Examples, *, seed: int) -> list[list[int]]:
    """Return the indices of each class's examples, shuffled."""
    members: dict[str, list[int]] = {name: [] for name in examples.classes}
    for index in np.random.default_rng(seed).permutation(len(examples.ids)).tolist():
        if (label := examples.labels[index]) is not None:
            members[label].append(index)
    return list(members.values())


def _subset(examples: Examples, indices: Sequence[int]) -> Examples:
    return Examples(
        [examples.ids[index] for index in indices],
        [examples.cutouts[index] for index in indices],
        [examples.labels[index] for index in indices],
    )
