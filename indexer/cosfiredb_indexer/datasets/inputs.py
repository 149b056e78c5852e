"""Sources with their classes and splits, from a catalogue or from a folder for each class."""

import os
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path
from typing import Any

from cosfiredb.errors import InputError
from cosfiredb.images.cutout import Cutout
from cosfiredb.images.reading import find_images
from cosfiredb_indexer.arguments import OptionError, as_list, check_type
from cosfiredb_indexer.catalogues import CatalogueOptions
from cosfiredb_indexer.datasets.labels import (
    SPLIT_NAMES,
    LabelledSource,
    LabelReader,
)
from cosfiredb_indexer.ingest import Summary, read_sources

WindowPx = Callable[..., int]


class LabelledInputs:
    """Images, a catalogue or both, as ``ingest`` takes them.

    Attributes
    ----------
    given
        The catalogue, if there is one, and then the images.
    paths
        The images that are files or folders.
    """

    def __init__(
        self,
        images: Any = (),
        catalogue: Any = None,
        options: CatalogueOptions | None = None,
        plane: int | None = None,
        beam_arcsec: float | None = None,
    ) -> None:
        check_type("options", options, CatalogueOptions | None, "a CatalogueOptions")
        self.images = images if isinstance(images, list | tuple) else as_list(images)
        self.catalogue, self.options = catalogue, options
        self.plane, self.beam_arcsec = plane, beam_arcsec
        self.given = [item for item in (catalogue, *self.images) if item is not None]
        self.paths = [Path(image) for image in self.images if isinstance(image, str | os.PathLike)]
        if not self.given:
            raise OptionError("Name images or a folder, a `catalogue`, or both.")
        if any(isinstance(item, int | float) for item in self.given):
            raise OptionError("Images and catalogues are paths, not numbers.")

    def __str__(self) -> str:
        first = self.given[0]
        more = " and the other images" if self.catalogue is None and self.images[1:] else ""
        return f"{first}{more}" if isinstance(first, str | os.PathLike) else "the input"

    def read(
        self, window_px: WindowPx | None = None, *, summary: Summary | None = None
    ) -> Iterator[tuple[LabelledSource, Cutout]]:
        """Yield each source with its cutout. ``summary`` counts the rows left out.

        A file that cannot be read is an error: a model or a score from part of the data would
        pass for one from all of it.
        """
        summary = Summary() if summary is None else summary
        count = 0
        for pair in self._read(window_px, summary):
            _check_read(summary)
            count += 1
            yield pair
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

        if self.catalogue is not None or len(self.paths) < len(self.images):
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
        for given in self.paths:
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


def left_out_lines(summary: Summary) -> list[str]:
    """Return lines that say which rows were not read, and why."""
    outside = [f"  {summary.outside:,} rows are outside the images"] if summary.outside else []
    return [*outside, *summary.reason_lines(), *summary.notes]
