"""The learned rule that says whether two components belong to one galaxy."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any, Self

import numpy as np
from numba import uint64
from numpy.typing import NDArray

from cosfiredb.compiled import kernel, leaf_kernel
from cosfiredb.galaxies.cues import CUES, Cues

Layer = NDArray[np.float32]
Layers = tuple[Layer, Layer, Layer]

MAX_WIDTH = 256


@dataclass(frozen=True, eq=False)
class Grouper:
    """A network from a pair's cues to the log odds that the pair is one galaxy.

    A model that groups has one as ``model.encoder.grouper``.

    Attributes
    ----------
    layers
        Three matrices, with ReLU between them. The last row of each is its bias.
    """

    layers: Layers

    def __post_init__(self) -> None:
        # The kernels do not check bounds, so a malformed model must be refused here.
        widths = [CUES, *(layer.shape[1] for layer in self.layers)]
        heights = [len(layer) - 1 for layer in self.layers]
        if [*heights, 1] != widths or max(widths) > MAX_WIDTH:
            raise ValueError("the grouper's layers do not fit each other")

    def log_odds(self, cues: Cues) -> NDArray[np.float32]:
        """Judge each row of cues, without regard to the others."""
        return _judge_all(self.layers, cues)

    def to_arrays(self) -> dict[str, NDArray[Any]]:
        return {f"grouper/{number}": layer for number, layer in enumerate(self.layers)}

    @classmethod
    def from_arrays(cls, arrays: Mapping[str, NDArray[Any]]) -> Self:
        first, second, last = (np.ascontiguousarray(arrays[f"grouper/{n}"]) for n in range(3))
        return cls((first, second, last))


@leaf_kernel
def _apply(layer: Layer, inputs: Layer, out: Layer) -> None:
    """Write a dense layer's outputs after ReLU. Four inputs at a time spare most of the stores."""
    count, width = len(layer) - 1, uint64(layer.shape[1])
    for column in range(width):
        out[column] = layer[count, column]
    for row in range(count % 4):
        for column in range(width):
            out[column] += inputs[row] * layer[row, column]
    for row in range(count % 4, count, 4):
        a, b, c, d = inputs[row], inputs[row + 1], inputs[row + 2], inputs[row + 3]
        rows = layer[row], layer[row + 1], layer[row + 2], layer[row + 3]
        for i in range(width):
            out[i] += a * rows[0][i] + b * rows[1][i] + c * rows[2][i] + d * rows[3][i]
    for column in range(width):
        out[column] = max(out[column], np.float32(0))


@leaf_kernel
def judge(layers: Layers, cues: Cues, scratch: Layer) -> float:
    """Return the log odds of one pair. ``scratch`` has two rows of ``MAX_WIDTH``."""
    _apply(layers[0], cues, scratch[0])
    _apply(layers[1], scratch[0], scratch[1])
    odds = layers[2][-1, 0]
    for row in range(len(layers[2]) - 1):
        odds += scratch[1, row] * layers[2][row, 0]
    return float(odds)


@kernel
def _judge_all(layers: Layers, cues: Cues) -> NDArray[np.float32]:
    odds, scratch = np.empty(len(cues), np.float32), np.empty((2, MAX_WIDTH), np.float32)
    for pair in range(len(cues)):
        odds[pair] = judge(layers, cues[pair], scratch)
    return odds
