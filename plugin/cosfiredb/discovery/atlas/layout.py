"""The fitted part of an atlas: landmarks, which are sources with a group and a place on the map.

Every other source takes its group and place from the landmarks. So the landmarks' ids, groups and
places are all that is needed to draw the same atlas again, whatever has arrived since.
"""

import hashlib
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from cosfiredb.discovery.space import Floats, Space
from cosfiredb.errors import NotFoundError
from cosfiredb.lazy import lazy
from cosfiredb.ranges import Indices
from cosfiredb.storage import MISSING, ReadSnapshot, RowSet
from cosfiredb.storage.scan import euclidean

LANDMARK_SCHEMA = pa.schema(
    {"survey": pa.string(), "id": pa.string(), "group": pa.int16()}
    | dict.fromkeys("xy", pa.float32())
)

_NEIGHBOURS = 5
# Of a source's nearest landmarks, one this far across the map from the first counts half. So a
# source between two islands joins one of them, and does not land in the gap.
_REACH = 0.03


def coordinates_of(row_set: RowSet) -> Floats:
    return Space(row_set.view.layout).coordinates(row_set.codes(), row_set.vectors())


class Placement(NamedTuple):
    """For each source: its group, its (x, y), and its distance from the group's mean shape."""

    groups: NDArray[np.int16]
    xy: Floats
    off_centre: Floats

    @classmethod
    def blank(cls, count: int) -> "Placement":
        return cls(np.zeros(count, np.int16), np.zeros((count, 2), "f4"), np.zeros(count, "f4"))

    def take(self, rows: Any) -> "Placement":
        return Placement(*(values[rows] for values in self))

    def put(self, rows: Any, other: "Placement") -> None:
        self.groups[rows], self.xy[rows], self.off_centre[rows] = other


@dataclass(frozen=True, eq=False)
class Layout:
    """Landmarks, as a table of `LANDMARK_SCHEMA`, and their coordinates in the model's space."""

    landmarks: pa.Table
    coordinates: Floats

    @classmethod
    def restore(cls, view: ReadSnapshot, landmarks: pa.Table) -> "Layout":
        """Look up an earlier atlas's landmarks. It does without those that have been removed."""
        addresses = _find(view, landmarks)
        if not (is_here := addresses != MISSING).any():
            raise NotFoundError(
                "None of that atlas's sources is in this database. Give the database that it was "
                "made from, or make a new atlas."
            )
        return cls(landmarks.filter(is_here), coordinates_of(view.split(addresses[is_here])))

    @lazy
    def name(self) -> str:
        """A digest that is the same for the same landmarks, groups and places."""
        rows = self.landmarks.sort_by([("survey", "ascending"), ("id", "ascending")])
        return hashlib.sha256(repr(rows.to_pydict()).encode()).hexdigest()[:12]

    @lazy
    def groups(self) -> NDArray[np.int16]:
        return np.asarray(self.landmarks["group"].to_numpy())

    @lazy
    def xy(self) -> Floats:
        return np.column_stack([self.landmarks[axis].to_numpy() for axis in "xy"])

    @lazy
    def numbers(self) -> NDArray[np.int16]:
        """The groups' numbers, in rising order."""
        return np.unique(self.groups)

    @lazy
    def _centres(self) -> NDArray[np.float64]:
        return np.array([self.coordinates[self.groups == n].mean(0, float) for n in self.numbers])

    def addresses(self, view: ReadSnapshot) -> Indices:
        """Return where each landmark is, or ``MISSING``."""
        return _find(view, self.landmarks)

    def own_placement(self) -> Placement:
        """Return the landmarks' own groups and places."""
        gaps = self.coordinates - self._centres[self.numbers.searchsorted(self.groups)]
        return Placement(self.groups, self.xy, np.linalg.norm(gaps, axis=1).astype(np.float32))

    def place(self, coordinates: Floats) -> Placement:
        """Put each source in the group with the nearest mean, among its nearest landmarks there."""
        precise, centres = coordinates.astype(float), self._centres
        squares = (centres**2).sum(axis=1) - 2 * (precise @ centres.T)
        nearest = squares.argmin(axis=1)
        least = squares[np.arange(len(nearest)), nearest] + np.einsum("ij,ij->i", precise, precise)
        xy = np.empty((len(nearest), 2), np.float32)
        for index in np.flatnonzero(np.bincount(nearest)):
            rows, own = np.flatnonzero(nearest == index), self.groups == self.numbers[index]
            xy[rows] = _between(coordinates[rows], self.coordinates[own], self.xy[own])
        return Placement(self.numbers[nearest], xy, np.sqrt(least.clip(0)).astype(np.float32))


def _find(view: ReadSnapshot, landmarks: pa.Table) -> Indices:
    return view.find(landmarks["survey"].combine_chunks(), landmarks["id"].combine_chunks())


def _between(queries: Any, landmarks: Any, xy: Floats) -> Floats:
    """Average the places of the nearest landmarks, by the inverse square of their distances."""
    apart, rows = euclidean.knn(queries, landmarks, _NEIGHBOURS)
    x, y = xy[:, 0][rows], xy[:, 1][rows]
    spread = ((x - x[:, :1]) ** 2 + (y - y[:, :1]) ** 2) / _REACH**2
    weights = 1 / ((apart**2 + 1e-6) * (1 + spread))
    weights /= weights.sum(axis=1, keepdims=True)
    return np.column_stack([np.einsum("ij,ij->i", weights, axis) for axis in (x, y)])
