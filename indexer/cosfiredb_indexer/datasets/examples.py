"""The sample of a survey that a recipe trains on."""

import heapq
import random
from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass

from cosfiredb.images.cutout import Cutout
from cosfiredb_indexer.datasets.labels import TEST, TRAIN, VALIDATION, LabelledSource

MAX_SOURCES = 10_000


@dataclass(frozen=True)
class Examples:
    """Cutouts with their ids and classes. A label is None where the class is unknown.

    ``galaxies`` may give one number to all the cutouts of a galaxy that has several.
    """

    ids: Sequence[str]
    cutouts: Sequence[Cutout]
    labels: Sequence[str | None]
    galaxies: Sequence[int] = ()

    @property
    def classes(self) -> tuple[str, ...]:
        return tuple(sorted({label for label in self.labels if label is not None}))


@dataclass(frozen=True)
class TrainingSet:
    """The sources to train on and to validate with, and how many each split really has."""

    examples: Examples
    validation: Examples | None
    counts: Mapping[str, int]


def sample_examples(
    sources: Iterable[tuple[LabelledSource, Cutout]],
    *,
    seed: int = 0,
    max_sources: int = MAX_SOURCES,
    use_labels: bool = True,
) -> TrainingSet:
    """Keep a random ``max_sources`` of each split, labelled ones first, and no test source.

    Memory is bounded by that number, however long the catalogue is.
    """
    rng = random.Random(seed)
    counts: Counter[str] = Counter()
    kept: dict[str, list[tuple[bool, float, int, str, str | None, Cutout]]] = {
        TRAIN: [],
        VALIDATION: [],
    }
    for source, cutout in sources:
        counts[source.split] += 1
        if source.split == TEST:
            continue
        label = source.label if use_labels else None
        entry = (label is not None, rng.random(), counts[source.split], source.id, label, cutout)
        heap = kept[source.split]
        (heapq.heappush if len(heap) < max_sources else heapq.heappushpop)(heap, entry)

    def examples(split: str) -> Examples:
        entries = sorted(kept[split], key=lambda entry: entry[2])
        return Examples(
            [entry[3] for entry in entries],
            [entry[5] for entry in entries],
            [entry[4] for entry in entries],
        )

    return TrainingSet(examples(TRAIN), examples(VALIDATION) if kept[VALIDATION] else None, counts)
