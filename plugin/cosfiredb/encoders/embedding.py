"""Descriptor to code, by one learned embedding in which plain Euclidean distance is unlikeness."""

from dataclasses import dataclass
from functools import cached_property
from typing import ClassVar, Self

import numpy as np
from numpy.typing import NDArray
from scipy.special import softmax

from cosfiredb.codes import CodeLayout
from cosfiredb.encoders.hashing import Matrix, apply_layers
from cosfiredb.encoders.protocol import Arrays, Hasher, Hashes, Settings, split_fields

OTHER = "Other"
"""The ``likely_class`` of a source that fits none of a model's classes."""

_NETWORK_SAY, _DOUBT_GAIN = 0.25, 0.5


@dataclass(frozen=True)
class Network:
    """A perceptron from a descriptor to a direction for its shape and a score for each class.

    Attributes
    ----------
    typical
        The mean and standard deviation of descriptors in training, which standardise the inputs.
    layers
        Linear maps with ReLU between them. The last row of each is its bias.
    classes
        The names of the last outputs. `OTHER` comes last, unless there are none.
    """

    typical: Matrix
    layers: tuple[Matrix, ...]
    classes: tuple[str, ...]

    @cached_property
    def _precise_layers(self) -> list[NDArray[np.float64]]:
        """BLAS orders its sums by batch size, which in float32 would flip a bit now and then."""
        return [layer.astype(np.float64) for layer in self.layers]

    def standardise(self, descriptors: Matrix) -> NDArray[np.float64]:
        return np.asarray((descriptors.astype(np.float64) - self.typical[0]) / self.typical[1])

    def outputs(self, standard: Matrix) -> tuple[NDArray[np.float64], NDArray[np.float64]]:
        """Return unit vectors and the classes' logits, for standardised descriptors."""
        values = np.asarray(standard, np.float64)
        for number, layer in enumerate(self._precise_layers):
            values = (np.maximum(values, 0) if number else values) @ layer[:-1] + layer[-1]
        shapes, logits = np.hsplit(values, [values.shape[1] - len(self.classes)])
        return shapes / np.linalg.norm(shapes, axis=1, keepdims=True).clip(1e-30), logits


@dataclass(frozen=True)
class Readout:
    """A network, and labelled landmarks that vote with it on a source's class.

    Attributes
    ----------
    landmarks
        Standardised descriptors of some labelled sources.
    votes
        What the `closeness` to each landmark adds to each class's logit. The network and the
        landmarks err on different sources, so together they are right more often than either.
    """

    network: Network
    landmarks: Matrix
    votes: Matrix

    @cached_property
    def _precise_landmarks(self) -> NDArray[np.float64]:
        return self.landmarks.astype(np.float64)

    def outputs(self, standard: Matrix) -> tuple[NDArray[np.float64], NDArray[np.float64]]:
        """Return the shapes and the classes' logits, for standardised descriptors.

        A shape has a length of 1 if its class is certain, and is longer the more that is in doubt.
        So sources of doubtful class do not crowd the hits of every class that they might be.
        """
        shapes, logits = self.network.outputs(standard)
        if not self.network.classes:
            return shapes, logits
        logits = _NETWORK_SAY * logits + closeness(standard, self._precise_landmarks) @ self.votes
        doubt = 1 - np.square(probabilities(logits)).sum(axis=1, keepdims=True)
        return shapes * (1 + _DOUBT_GAIN * doubt), logits


def closeness(standard: Matrix, landmarks: Matrix) -> NDArray[np.float64]:
    """Return the Gaussian kernel, exp(−mean squared difference), of each row and each landmark."""
    own, theirs = (np.einsum("ij,ij->i", rows, rows) for rows in (standard, landmarks))
    squares = own[:, None] + theirs - 2 * (standard @ landmarks.T)
    return np.asarray(np.exp(squares / -standard.shape[1]), np.float64)


def probabilities(logits: Matrix) -> NDArray[np.float64]:
    """Return the softmax of each row, of which a model without classes has no columns."""
    return np.asarray(softmax(logits, axis=1) if logits.size else logits, np.float64)


@dataclass(frozen=True)
class EmbeddingHasher(Hasher):
    """Makes the vector from a network's outputs, and the code from the vector.

    Attributes
    ----------
    axes
        From the readout's shape and class probabilities to the vector's leading bytes: their
        principal axes, the widest first. The last row is the bias.
    detail
        From the standardised descriptor to the vector's last bytes: its own principal components,
        at so small a scale that they barely move a search. The anomaly score magnifies them.
    planes
        A hyperplane through the leading bytes for each bit. The last row is the bias.
    temperature
        Divides the logits, so that ``class_probability`` is right as often as it says.
    poor_match_dissimilarity
        The distance between vectors beyond which two sources have little in common.
    """

    kind: ClassVar[str] = "embedding"
    readout: Readout
    axes: Matrix
    detail: Matrix
    planes: Matrix
    temperature: float = 1.0
    poor_match_dissimilarity: float | None = None

    @property
    def network(self) -> Network:
        return self.readout.network

    @property
    def classes(self) -> tuple[str, ...]:
        return self.network.classes[:-1]

    @property
    def layout(self) -> CodeLayout:
        leading, last = self.axes.shape[1], self.detail.shape[1]
        return CodeLayout(self.planes.shape[1], vector_bytes=leading + last, detail_dims=last)

    def hash(self, descriptors: NDArray[np.float32]) -> Hashes:
        standard = self.network.standardise(descriptors)
        shapes, logits = self.readout.outputs(standard)
        leading = apply_layers([self.axes], np.hstack([shapes, probabilities(logits)]))
        codes = np.packbits(apply_layers([self.planes], leading) > 0, axis=1)
        vectors = np.rint(np.hstack([leading, standard @ self.detail])).clip(-127, 127)
        columns = {}
        if self.classes:
            chances = probabilities(logits / self.temperature)
            columns["likely_class"] = np.array(self.network.classes)[chances.argmax(axis=1)]
            columns["class_probability"] = chances.max(axis=1).astype(np.float32)
        return Hashes(codes, vectors.astype(np.int8), logits[:, :-1], columns)

    def to_parts(self) -> tuple[Settings, Arrays]:
        settings, arrays = split_fields(self)
        readout, network = settings.pop("readout"), self.network
        arrays |= split_fields(readout)[1]
        settings |= {"classes": network.classes, "layers": len(network.layers)}
        arrays |= {f"layer{number}": layer for number, layer in enumerate(network.layers)}
        return settings, arrays | {"typical": network.typical}

    @classmethod
    def from_parts(cls, settings: Settings, arrays: Arrays) -> Self:
        layers = tuple(arrays.pop(f"layer{number}") for number in range(settings.pop("layers")))
        network = Network(arrays.pop("typical"), layers, tuple(settings.pop("classes")))
        readout = Readout(network, arrays["landmarks"], arrays["votes"])
        return cls(readout, arrays["axes"], arrays["detail"], arrays["planes"], **settings)
