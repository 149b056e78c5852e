"""The paper's hashing network (section 4.3) and its loss (equation 2)."""

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import pairwise

import numpy as np
import torch
from numpy.typing import NDArray
from threadpoolctl import threadpool_limits
from torch import Tensor, nn

from cosfiredb.encoders.hashing import ClassPart, Matrix, apply_layers
from cosfiredb.progress import Report, report_nothing


@dataclass(frozen=True, kw_only=True)
class NetworkSettings:
    """The hyperparameters of the paper's Table 2, and those that it leaves open.

    Attributes
    ----------
    alpha
        Weight of the quantisation term.
    steps
        How many batches to train on. The rate falls to 0 along a cosine.
    optimiser
        The name of a class in ``torch.optim``.
    standardise
        Whether to scale each input to unit variance. The paper does not.
    input_noise
        Standard deviation of noise added to the inputs in training. The paper adds none.
    """

    bits: int = 72
    learning_rate: float = 0.01
    batch_size: int = 64
    l1: float = 0.0
    l2: float = 0.0
    margin: float = 36.0
    alpha: float = 1e-3
    hidden: tuple[int, ...] = (300, 200)
    steps: int = 1000
    optimiser: str = "Adam"
    standardise: bool = False
    input_noise: float = 0.0


def build_network(widths: Sequence[int]) -> nn.Sequential:
    """Stack linear layers, with batch norm after the hidden ones and tanh after all (Table 5)."""
    network = nn.Sequential()
    for inputs, outputs in pairwise(widths[:-1]):
        network.extend([nn.Linear(inputs, outputs), nn.BatchNorm1d(outputs), nn.Tanh()])
    return network.extend([nn.Linear(widths[-2], widths[-1]), nn.Tanh()])


def dsh_loss(outputs: Tensor, labels: Tensor, *, margin: float, alpha: float) -> Tensor:
    """Return equation 2, averaged over all pairs of a batch."""
    norms = outputs.square().sum(dim=1)
    distances = (norms[:, None] + norms[None, :] - 2 * outputs @ outputs.T).clamp(min=0)
    similar = labels[:, None] == labels[None, :]
    contrast = torch.where(similar, distances, (margin - distances).clamp(min=0)) / 2
    quantisation = (outputs.abs() - 1).abs().sum(dim=1)
    pairs = len(outputs) * (len(outputs) - 1)
    return contrast.sum() / pairs + 2 * alpha * quantisation.mean()


def fit_class_part(
    descriptors: Matrix,
    labels: Sequence[str],
    settings: NetworkSettings,
    *,
    seed: int,
    report: Report = report_nothing,
) -> ClassPart:
    """Train the network, and return it as arrays that need no torch."""
    classes, numbers = np.unique(labels, return_inverse=True)
    mean, spread = np.zeros(descriptors.shape[1]), np.ones(descriptors.shape[1])
    if settings.standardise:
        mean, spread = descriptors.mean(axis=0), descriptors.std(axis=0) + 1e-6
    inputs = torch.as_tensor((descriptors - mean) / spread, dtype=torch.float32)
    # One thread is quickest for so small a network, and gives one result on any number of cores.
    with threadpool_limits(1), torch.random.fork_rng(devices=[]):
        torch.manual_seed(seed)
        network = build_network([inputs.shape[1], *settings.hidden, settings.bits])
        _optimise(network, inputs, torch.as_tensor(numbers), settings, report)
    layers = fold_layers(network, mean, spread)
    outputs = np.tanh(apply_layers(layers, descriptors))
    centroids = [outputs[numbers == number].mean(axis=0) for number in range(len(classes))]
    return ClassPart(layers, tuple(classes.tolist()), np.array(centroids, np.float32))


def _optimise(
    network: nn.Sequential,
    inputs: Tensor,
    labels: Tensor,
    settings: NetworkSettings,
    report: Report,
) -> None:
    weights = list(network.parameters())
    optimiser = getattr(torch.optim, settings.optimiser)(weights, lr=settings.learning_rate)
    schedule = torch.optim.lr_scheduler.CosineAnnealingLR(optimiser, settings.steps)
    queue = torch.empty(0, dtype=torch.long)
    for step in range(settings.steps):
        if len(queue) < settings.batch_size:
            queue = torch.randperm(len(inputs))
        rows, queue = queue[: settings.batch_size], queue[settings.batch_size :]
        batch = inputs[rows]
        if settings.input_noise:
            batch = batch + settings.input_noise * torch.randn_like(batch)
        loss = dsh_loss(network(batch), labels[rows], margin=settings.margin, alpha=settings.alpha)
        optimiser.zero_grad()
        loss.backward()
        # The gradients of the L1 and L2 terms are known, and cheaper to add than to derive.
        with torch.no_grad():
            for weight in weights:
                if settings.l1 and weight.grad is not None:
                    weight.grad.add_(weight.sign(), alpha=settings.l1)
                if settings.l2 and weight.grad is not None:
                    weight.grad.add_(weight, alpha=2 * settings.l2)
        optimiser.step()
        schedule.step()
        report("Training the network", step + 1, settings.steps)


def fold_layers(
    network: nn.Sequential, mean: Matrix, spread: Matrix
) -> tuple[NDArray[np.float32], ...]:
    """Return plain layers that include the batch norms and the inputs' standardisation."""
    layers: list[NDArray[np.float64]] = []
    for module in network:
        state = {name: value.double().numpy() for name, value in module.state_dict().items()}
        if isinstance(module, nn.Linear):
            layers.append(np.vstack([state["weight"].T, state["bias"]]))
        elif isinstance(module, nn.BatchNorm1d):
            layers[-1][-1] -= state["running_mean"]
            layers[-1] *= state["weight"] / np.sqrt(state["running_var"] + module.eps)
            layers[-1][-1] += state["bias"]
    layers[0][:-1] /= spread[:, None]
    layers[0][-1] -= mean @ layers[0][:-1]
    return tuple(layer.astype(np.float32) for layer in layers)
