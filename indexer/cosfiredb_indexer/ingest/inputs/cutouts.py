"""Sources that each have a file of their own: named by a catalogue's rows, or given alone."""

from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from cosfiredb.images.reading import image_stem
from cosfiredb.ranges import Indices, slices
from cosfiredb.sky.geometry import Degrees, separation_deg
from cosfiredb_indexer.ingest.inputs.files import real_path
from cosfiredb_indexer.ingest.inputs.images import ImageFile
from cosfiredb_indexer.ingest.inputs.mosaics import CLOSENESS_STEPS
from cosfiredb_indexer.ingest.inputs.sources import (
    Edition,
    Input,
    Sources,
    row_digests,
    with_column,
)
from cosfiredb_indexer.ingest.inputs.spool import BLOCK_ROWS, ROW_NUMBER, Spool
from cosfiredb_indexer.ingest.summary import Summary, readable
from cosfiredb_indexer.vetting import Location, locate

OWN_CUTOUT = CLOSENESS_STEPS  # the closeness of a source's own cutout, which no mosaic has


def rows_by_path(spool: Spool) -> dict[str, list[int]]:
    """Return the rows that name each file: relative to the catalogue, never to where we are."""
    folder, found = Path(spool.path).parent, dict[str, list[int]]()
    for part in slices(spool.count, BLOCK_ROWS):
        paths = spool.take(np.arange(part.start, part.stop), ["path"])["path"]
        names = pc.replace_substring(paths, "\\", "/").fill_null("")  # as typed on Windows
        for row, name in enumerate(names.to_pylist(), part.start):
            found.setdefault(real_path(folder / name), []).append(row)
    return found


class _CutoutInput(Input):
    """Source number N has image number N."""

    has_own_cutouts = True

    def __init__(self, edition: Edition, located: Sequence[tuple[ImageFile, Location]]) -> None:
        super().__init__(edition, [image for image, _ in located])
        self.rows_follow_pixels = True
        self._ra, self._dec = np.array([at[:2] for _, at in located], float).reshape(-1, 2).T
        self._is_centred = np.array([not at.is_off_centre for _, at in located], bool)

    def __len__(self) -> int:
        return len(self.images)

    def positions(self) -> tuple[Degrees, Degrees]:
        return self._ra, self._dec

    def _sources(self, numbers: Indices, rows: pa.Table, contents: Indices) -> Sources:
        choices = numbers[:, None].astype(np.int32)
        near = np.full_like(choices, OWN_CUTOUT)
        return Sources(numbers, rows, contents, choices, near, self._is_centred[numbers])


class BareInput(_CutoutInput):
    """Each image is a source, named by its file's stem."""

    def __init__(self, edition: Edition, images: Sequence[ImageFile], summary: Summary) -> None:
        located = [(image, locate(image.as_map())) for image in images]
        for image, location in located:
            if location.problem:
                summary.reject(image.path, None, _stem(image), location.problem, location.detail)
        super().__init__(edition, [pair for pair in located if not pair[1].problem])

    def read(self, numbers: Indices) -> Sources:
        images = [self.images[at] for at in numbers]
        paths = [Path(readable(image.path)) for image in images]
        rows = {
            "id": pa.array(map(_stem, images), pa.string()),
            "ra": pa.array(self._ra[numbers], from_pandas=True),
            "dec": pa.array(self._dec[numbers], from_pandas=True),
            "file": pa.array([f"{path.parent.name}/{path.name}" for path in paths], pa.string()),
        }
        return self._sources(numbers, pa.table(rows), self.digests[numbers])


class ListedInput(_CutoutInput):
    """The rows of a catalogue whose ``path`` is one of some images, in the catalogue's order."""

    def __init__(
        self,
        edition: Edition,
        spool: Spool,
        listed: Mapping[str, list[int]],
        images: Sequence[ImageFile],
        summary: Summary,
    ) -> None:
        by_path: dict[str, list[ImageFile]] = {}
        for image in images:
            by_path.setdefault(image.path, []).append(image)
        wanted = sorted((row, path) for path in by_path for row in listed[path])
        located, kept = [], []
        for (number, path), row in zip(wanted, _rows(spool, [n for n, _ in wanted]), strict=True):
            position = None if row["ra"] is None else (row["ra"], row["dec"])
            image = _nearest(by_path[path], position)
            location = locate(image.as_map(), row_id=row["id"], position=position)
            if position is None and by_path[path][1:]:
                problem = "its file holds several images, and it has no position to choose one by"
                location = Location(problem=problem)
            if location.problem:
                summary.reject(
                    spool.path, row[ROW_NUMBER], row["id"], location.problem, location.detail
                )
            else:
                located.append((image, location))
                kept.append(number)
        super().__init__(edition, located)
        self.take_limits_of(spool)
        self._spool, self._rows = spool, np.array(kept, np.int64)

    def hold_back_the_rest(self) -> None:
        """Keep a sync from removing the rows whose cutouts were not given, or cannot be used."""
        others = np.setdiff1d(np.arange(self._spool.count), self._rows)
        ids = self._spool.take(others, ["id"])["id"].to_pylist()
        self.held_back = self._spool.rejected_ids.union(ids)

    def read(self, numbers: Indices) -> Sources:
        rows = self._spool.take(self._rows[numbers])
        rows = with_column(with_column(rows, "ra", self._ra[numbers]), "dec", self._dec[numbers])
        return self._sources(numbers, rows, row_digests(rows) ^ self.digests[numbers])


def _rows(spool: Spool, numbers: list[int]) -> Iterator[dict[str, Any]]:
    for part in slices(len(numbers), BLOCK_ROWS):
        yield from spool.take(np.array(numbers[part]), ["id", "ra", "dec", ROW_NUMBER]).to_pylist()


def _nearest(images: Sequence[ImageFile], position: tuple[float, float] | None) -> ImageFile:
    """Return the one of a file's images whose middle is nearest to a position."""
    if position is None or not images[1:]:
        return images[0]
    centres = np.array([image.facts.traits.centre or (None, None) for image in images], float)
    apart = separation_deg(centres[:, 0], centres[:, 1], *position)
    return images[int(np.nan_to_num(apart, nan=360).argmin())]


def _stem(image: ImageFile) -> str:
    return image_stem(readable(image.path)) + image.name.removeprefix(image.path)
