"""Histogram to code: class bits from the paper's SVM, then shape bits from the histogram itself.

The paper stops at the SVM's scores. Turning them into bits is this project's extension.
"""

from dataclasses import dataclass
from typing import ClassVar, Self

import numpy as np
from numpy.typing import NDArray

from cosfiredb.codes import CodeLayout
from cosfiredb.encoders.hashing import Matrix, apply_layers
from cosfiredb.encoders.protocol import Arrays, Hashes, ModelStep, Settings

TOP_LABELS = 3


@dataclass(frozen=True, kw_only=True)
class SvmHasher(ModelStep):
    """Linear maps of a Hellinger-mapped histogram. In each, the last row is the bias.

    Without classes, the four arrays about classes have no columns.

    Attributes
    ----------
    svm
        One machine for each class against the rest. The Hellinger kernel is a dot product of
        descriptors, so a machine's support vectors add up to one column of weights.
    calibration, sharpness
        The softmax of the scores times ``calibration`` gives the class probabilities. Codes use
        a larger factor, ``sharpness``, so that the likeliest class comes first.
    class_planes
        Probabilities to class bits. A bit asks whether one half of the classes holds more than
        some share, so doubt between two classes gives a code between theirs.
    class_axes
        Probabilities to the class dimensions of the vector; a row for each class and no bias.
    doubt_axes, doubt_scale
        Descriptor to a random direction, which ends the class dimensions with a length of
        ``doubt_scale`` times sqrt(1 - Σp²). Two doubtful pictures have like probabilities, yet
        often not one class. With this term, their squared distance is near the one expected
        between their true classes, while a copy of a picture still lands beside it.
    projection
        Descriptor to shape embedding, which is then scaled to the length ``shape_scale``.
    shape_planes
        Embedding to shape bits; no bias.
    """

    kind: ClassVar[str] = "svm"
    classes: tuple[str, ...]
    svm: Matrix
    calibration: float
    sharpness: float
    class_planes: Matrix
    class_axes: Matrix
    doubt_axes: Matrix
    doubt_scale: float
    projection: Matrix
    shape_planes: Matrix
    shape_scale: float

    @property
    def layout(self) -> CodeLayout:
        class_bits = self.class_planes.shape[1]
        class_dims = self.class_axes.shape[1] + self.doubt_axes.shape[1]
        shape_dims, shape_bits = self.shape_planes.shape
        return CodeLayout(class_bits + shape_bits, class_bits, class_dims + shape_dims, class_dims)

    def hash(self, descriptors: NDArray[np.float32]) -> Hashes:
        scores = apply_layers([self.svm], descriptors)
        chances = _softmax(self.sharpness * scores)
        variance = 1 - (_softmax(self.calibration * scores) ** 2).sum(axis=1, keepdims=True)
        doubt = self.doubt_scale * np.sqrt(abs(variance)) * _direction(self.doubt_axes, descriptors)
        shape = self.shape_scale * _direction(self.projection, descriptors)
        sides = np.hstack([apply_layers([self.class_planes], chances), shape @ self.shape_planes])
        vectors = np.rint(np.hstack([chances @ self.class_axes, doubt, shape])).clip(-127, 127)
        columns = {}
        if self.classes:
            top = np.array(self.classes)[np.argsort(-scores, kind="stable")[:, :TOP_LABELS]]
            columns["top_labels"] = np.array([", ".join(labels) for labels in top])
        return Hashes(np.packbits(sides > 0, axis=1), vectors.astype(np.int8), scores, columns)

    @classmethod
    def from_parts(cls, settings: Settings, arrays: Arrays) -> Self:
        return super().from_parts(settings | {"classes": tuple(settings["classes"])}, arrays)


def _softmax(scores: NDArray[np.float64]) -> NDArray[np.float64]:
    odds = np.exp(scores - scores.max(axis=1, keepdims=True, initial=-np.inf))
    return np.asarray(odds / odds.sum(axis=1, keepdims=True))


def _direction(layer: Matrix, descriptors: Matrix) -> NDArray[np.float64]:
    values = apply_layers([layer], descriptors)
    return np.asarray(values / np.linalg.norm(values, axis=1, keepdims=True).clip(1e-9))
