"""Training the network: a view must find another view of its source, and name its class."""

from itertools import pairwise

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor, nn
from torch.nn import functional

from cosfiredb.encoders.embedding import OTHER, Network
from cosfiredb.encoders.hashing import Matrix
from cosfiredb.progress import Report, report_nothing
from cosfiredb_indexer.training.default.views import NO_LABEL, Origin, Views

SHAPE_DIMS = 36

_HIDDEN = (384, 256)
_BATCH, _LEARNING_RATE, _WEIGHT_DECAY = 256, 4e-3, 0.05
_SHARPNESS, _CLASS_LOSS = 16.0, 1.0
_WHITENING, _INPUT_NOISE, _NOISE_ROWS = 0.25, 0.7, 8192
_ORIGINAL_SHARE = 0.25
# By origin: how often a source is drawn, and how much its class counts.
_ODDS, _TRUST = np.array([1, 0.2, 0.15]), np.array([1, 0.3, 1])
_UNLABELLED_ODDS = 0.25
# The depth is one input against hundreds, and would be lost in their noise.
_DEPTH_GAIN = 3.0


def class_names(views: Views) -> tuple[str, ...]:
    """Return the real sources' classes and then `OTHER`, or nothing if there are not two."""
    names = set(views.labels[views.origins == Origin.REAL].tolist()) - {NO_LABEL}
    if len(names) < 2:
        return ()
    # The examples may have such a class of their own, which the scribbles then join.
    others = sorted(name for name in names if name.casefold() == OTHER.casefold()) or [OTHER]
    return (*sorted(names - {others[0]}), others[0])


def class_numbers(labels: NDArray[np.str_], classes: tuple[str, ...]) -> NDArray[np.intp]:
    """Return each label's place among the classes, in any letter case, or -1."""
    places = {name.casefold(): number for number, name in enumerate(classes)}
    return np.array([places.get(label.casefold(), -1) for label in labels.tolist()])


def fit_network(
    views: Views,
    classes: tuple[str, ...],
    *,
    steps: int,
    seed: int,
    start: Network | None = None,
    report: Report = report_nothing,
) -> Network:
    """Minimise InfoNCE between views plus the cross-entropy of their classes.

    ``start`` gives the first weights, but for those of classes that it does not have.
    """
    views, starts, counts = views.grouped()
    typical = start.typical if start else _typical(views.descriptors)
    standard = (views.descriptors - typical[0]) / typical[1]
    whitening = _whitening(standard)
    inputs = torch.as_tensor(standard @ whitening.astype(np.float32))
    origins, truth = views.origins[starts], class_numbers(views.labels[starts], classes)
    odds = _ODDS[origins] * np.where(views.labels[starts] == NO_LABEL, _UNLABELLED_ODDS, 1)
    odds *= views.weights[starts]
    trust = torch.as_tensor(_TRUST[origins] * (truth >= 0), dtype=torch.float32)
    rng, size = np.random.default_rng(seed), min(_BATCH, len(starts) - 1)
    noise = _INPUT_NOISE * rng.standard_normal((_NOISE_ROWS, inputs.shape[1]), np.float32)

    with torch.random.fork_rng(devices=[]):
        torch.manual_seed(seed)
        widths = (inputs.shape[1], *_HIDDEN, SHAPE_DIMS + len(classes))
        layers = [nn.Linear(*pair) for pair in pairwise(widths)]
    if start:
        _copy_weights(start, layers, classes, whitening)
    network = nn.Sequential(*[part for layer in layers for part in (layer, nn.ReLU())][:-1])
    optimiser = torch.optim.AdamW(network.parameters(), weight_decay=_WEIGHT_DECAY, fused=True)
    rate = _LEARNING_RATE / 4 if start else _LEARNING_RATE
    schedule = torch.optim.lr_scheduler.OneCycleLR(optimiser, rate, steps, pct_start=0.1)
    for step in range(steps):
        chosen = np.argpartition(rng.exponential(size=len(odds)) / odds, size)[:size]
        count = counts[chosen]
        first = rng.integers(count) * (rng.random(size) > _ORIGINAL_SHARE)
        second = (first + rng.integers(1, np.maximum(count, 2))) % count
        chosen, offset = np.tile(chosen, 2), rng.integers(_NOISE_ROWS - 2 * size)
        batch = inputs[starts[chosen] + np.concatenate([first, second])]
        outputs = network(batch + torch.as_tensor(noise[offset : offset + 2 * size]))
        loss = _pair_loss(functional.normalize(outputs[:, :SHAPE_DIMS]))
        if classes:
            wanted, weights = torch.as_tensor(truth[chosen].clip(0)), trust[chosen]
            errors = functional.cross_entropy(outputs[:, SHAPE_DIMS:], wanted, reduction="none")
            loss = loss + _CLASS_LOSS * errors @ weights / weights.sum().clamp(min=1)
        optimiser.zero_grad()
        loss.backward()
        optimiser.step()
        schedule.step()
        report("Training the network", step + 1, steps)
    learnt = [torch.vstack([layer.weight.T, layer.bias]).detach().numpy() for layer in layers]
    learnt[0][:-1] = whitening @ learnt[0][:-1]
    return Network(typical, tuple(learnt), classes)


def _pair_loss(shapes: Tensor) -> Tensor:
    """Return InfoNCE, where the second half of the rows shows the sources of the first."""
    first, second = shapes.chunk(2)
    scores, own = _SHARPNESS * first @ second.T, torch.arange(len(first))
    return (functional.cross_entropy(scores, own) + functional.cross_entropy(scores.T, own)) / 2


def _typical(descriptors: Matrix) -> NDArray[np.float32]:
    typical = np.array([descriptors.mean(axis=0), descriptors.std(axis=0) + 1e-6], np.float32)
    typical[1, -1] /= _DEPTH_GAIN
    return typical


def _whitening(standard: Matrix) -> NDArray[np.float64]:
    """Filters respond much alike. Partly even out their variance, so that noise spares detail."""
    variances, axes = np.linalg.eigh(np.cov(standard[:: len(standard) // 10_000 + 1].T))
    gains = (variances.clip(0) + 0.01) ** -_WHITENING
    return np.asarray(axes * gains / np.sqrt(np.mean(variances * gains**2)))


def _copy_weights(
    start: Network, layers: list[nn.Linear], classes: tuple[str, ...], whitening: Matrix
) -> None:
    known = [layer.copy() for layer in start.layers]
    known[0][:-1] = np.linalg.solve(whitening, known[0][:-1])
    # The outputs for shape carry over, and those for classes of the same name.
    numbers = class_numbers(np.array(classes, str), start.classes)
    last = np.zeros((len(known[-1]), SHAPE_DIMS + len(classes)), np.float32)
    last[:, :SHAPE_DIMS] = known[-1][:, :SHAPE_DIMS]
    for column, number in enumerate(numbers.tolist(), SHAPE_DIMS):
        last[:, column] = known[-1][:, SHAPE_DIMS + number] if number >= 0 else 0
    for layer, weights in zip(layers, [*known[:-1], last], strict=True):
        state = {"weight": torch.as_tensor(weights[:-1].T), "bias": torch.as_tensor(weights[-1])}
        layer.load_state_dict(state)
