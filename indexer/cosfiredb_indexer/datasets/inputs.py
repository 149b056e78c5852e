"""Sources with their classes and splits, from a catalogue or from a folder for each class."""

import heapq
import random
from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from cosfiredb.errors import InputError
from cosfiredb.images.cutout import Cutout
from cosfiredb.images.reading import find_images
from cosfiredb_indexer.catalogues import CatalogueOptions
from cosfiredb_indexer.datasets.examples import Examples
from cosfiredb_indexer.datasets.labels import (
    SPLIT_NAMES,
    TEST,
    TRAIN,
    VALIDATION,
    LabelledSource,
    LabelReader,
)
from cosfiredb_indexer.ingest import Summary, read_sources

MAX_SOURCES = 10_000

WindowPx = Callable[..., int]


@dataclass(frozen=True, kw_only=True)
class LabelledInputs:
    """Images, a catalogue or both, as ``ingest`` takes them."""

    images: Sequence[Path] = ()
    catalogue: Path | None = None
    options: CatalogueOptions | None = None
    plane: int | None = None
    beam_arcsec: float | None = None

    def __str__(self) -> str:
        more = " and the other images" if not self.catalogue and len(self.images) > 1 else ""
        return f"{self.catalogue or self.images[0]}{more}"

    def read(
        self, window_px: WindowPx | None = None, *, summary: Summary | None = None
    ) -> Iterator[tuple[LabelledSource, Cutout]]:
        """Yield each source with its cutout. ``summary`` counts the rows left out.

        A file that cannot be read is an error: a model or a score from part of the data would
        pass for one from all of it.
        """
        summary = Summary() if summary is None else summary
        count = 0
        for entry in self._read(window_px, summary):
            _check_read(summary)
            count += 1
            yield entry
        _check_read(summary)
        if not count + summary.outside + summary.rejected:
            raise InputError(f"{self} holds no sources. Check that it is the right path.")
        if not count:
            raise InputError(
                f"No source could be cut from {self}: {summary.outside:,} rows are outside the "
                f"images and {summary.rejected:,} were rejected. See why with 'ingest --dry-run'."
            )

    def _read(
        self, window_px: WindowPx | None, summary: Summary
    ) -> Iterator[tuple[LabelledSource, Cutout]]:
        to_source = LabelReader(self)

        def rows(images: Sequence[Path]) -> Iterator[tuple[dict[str, Any], Cutout]]:
            return read_sources(
                images,
                catalogue=self.catalogue,
                options=self.options,
                window_px=window_px,
                plane=self.plane,
                beam_arcsec=self.beam_arcsec,
                summary=summary,
            )

        if self.catalogue:
            yield from ((to_source(row), cutout) for row, cutout in rows(self.images))
            return
        for folders, paths in self._by_folder().items():
            split = next((name for name in folders if name.lower() in SPLIT_NAMES), None)
            label = next((name for name in folders if name.lower() not in SPLIT_NAMES), None)
            for row, cutout in rows(paths):
                # Classes often number their files alike, so the folders are part of the id.
                named = {"id": "/".join([*folders, row["id"]]), "label": label, "split": split}
                yield to_source(row | named), cutout

    def _by_folder(self) -> dict[tuple[str, ...], list[Path]]:
        """Group the image files by the subfolders that name their split and class."""
        groups: dict[tuple[str, ...], list[Path]] = {}
        for given in self.images:
            is_folder = given.is_dir()
            names_split = is_folder and len(self.images) > 1 and given.name.lower() in SPLIT_NAMES
            root = given.parent if names_split else given
            for path in find_images([given]):
                folders = path.parent.relative_to(root).parts if is_folder else ()
                groups.setdefault(folders, []).append(path)
        return groups


def _check_read(summary: Summary) -> None:
    if summary.failed:
        first, *others = summary.failed.values()
        raise InputError(first + (f" {len(others):,} more files failed too." if others else ""))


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
