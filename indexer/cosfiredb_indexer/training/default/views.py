"""The training set as descriptors: many views of each real, simulated and scribbled source."""

from collections.abc import Iterator, Sequence
from contextlib import suppress
from enum import IntEnum
from typing import Any, NamedTuple, Self

import numpy as np
from numpy.typing import NDArray

from cosfiredb.encoders.cosfire.encoder import CosfireEncoder
from cosfiredb.encoders.embedding import OTHER
from cosfiredb.errors import InputError, RejectedSourceError
from cosfiredb.progress import Report, report_nothing
from cosfiredb_indexer.datasets.examples import Examples
from cosfiredb_indexer.training.default.augmentation import Telescope
from cosfiredb_indexer.training.default.observations import Observer
from cosfiredb_indexer.training.default.scribbles import scribble
from cosfiredb_indexer.training.default.source_images import (
    SIMULATED_KINDS,
    SourceImages,
    images_of,
    simulated_images,
)

NO_LABEL = ""

_REAL_VIEWS, _MOST_VIEWS_A_SOURCE, _LABELLED_FACTOR = 40_000, 24, 3
_SIMULATED, _SCRIBBLES, _VIEWS_OF_MADE = 2000, 1200, 4


class Origin(IntEnum):
    REAL = 0
    SIMULATED = 1
    SCRIBBLED = 2


class Views(NamedTuple):
    """Arrays with a row for each view.

    Attributes
    ----------
    sources
        A number that the views of one source share.
    examples
        Which of the examples it is a view of; -1 for a simulated or scribbled source.
    weights
        How much its example counts in training, where most count 1.
    is_original
        Whether it is an example as it was given.
    """

    descriptors: NDArray[np.float32]
    sources: NDArray[np.intp]
    examples: NDArray[np.intp]
    origins: NDArray[np.intp]
    labels: NDArray[np.str_]
    weights: NDArray[np.float64]
    is_compact: NDArray[np.bool_]
    is_original: NDArray[np.bool_]

    def where(self, rows: NDArray[Any]) -> Self:
        return type(self)(*(array[rows] for array in self))

    def grouped(self) -> tuple[Self, NDArray[np.intp], NDArray[np.intp]]:
        """Sort by source, with labelled originals first. Also return each's start and count."""
        views = self.where(np.lexsort((~self.is_original, self.labels == NO_LABEL, self.sources)))
        _, starts, counts = np.unique(views.sources, return_index=True, return_counts=True)
        return views, starts, counts


def describe_views(
    examples: Examples,
    encoder: CosfireEncoder,
    *,
    seed: int,
    effort: float = 1.0,
    weights: Sequence[float] | None = None,
    report: Report = report_nothing,
) -> Views:
    """Observe the examples, simulated sources and scribbles again and again, and describe them.

    Raises
    ------
    InputError
        If fewer than two examples hold anything to describe.
    """
    rng = np.random.default_rng(seed)
    telescope, rows = Telescope(rng), list[tuple[Any, ...]]()
    given, simulated, scribbles = len(examples.ids), effort * _SIMULATED, effort * _SCRIBBLES
    total = given + round(simulated) + round(scribbles)

    def observe(images: SourceImages, count: int, about: tuple[Any, ...]) -> None:
        observer = Observer(images, telescope, rng)
        for _ in range(count):
            with suppress(RejectedSourceError):
                frame = encoder.prepare(observer.view()).frame
                rows.append((encoder.respond(frame), *about, images.is_compact, False))

    shares = np.array([_LABELLED_FACTOR if label else 1 for label in examples.labels])
    counts = np.rint(effort * _REAL_VIEWS * shares / shares.sum()).clip(1, _MOST_VIEWS_A_SOURCE)
    numbers, usable = np.unique(examples.galaxies or range(given), return_inverse=True)[1], 0
    for index, (cutout, label) in enumerate(zip(examples.cutouts, examples.labels, strict=True)):
        with suppress(RejectedSourceError):
            source = encoder.prepare(cutout)
            images = images_of(source)
            weight = weights[index] if weights else 1.0
            about = (numbers[index], index, Origin.REAL, label or NO_LABEL, weight)
            rows.append((encoder.respond(source.frame), *about, images.is_compact, True))
            observe(images, int(counts[index]), about)
            usable += 1
        report("Observing sources", index + 1, total)
    if usable < 2:
        raise InputError(
            f"Only {usable} of {given:,} cutouts hold anything to describe. "
            "Give at least two that are neither blank nor constant."
        )
    for number, (images, *made) in enumerate(_made(round(simulated), round(scribbles), rng), given):
        observe(images, _VIEWS_OF_MADE, (number, -1, *made, 1.0))
        report("Observing sources", number + 1, total)
    return Views(*map(np.array, zip(*rows, strict=True)))


def _made(
    simulated: int, scribbles: int, rng: np.random.Generator
) -> Iterator[tuple[SourceImages, Origin, str]]:
    for kind, images in simulated_images(SIMULATED_KINDS, simulated, rng):
        yield images, Origin.SIMULATED, kind
    for _ in range(scribbles):
        image = scribble(rng)
        yield SourceImages(image, image, False), Origin.SCRIBBLED, OTHER
