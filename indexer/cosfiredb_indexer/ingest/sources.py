"""The three shapes of input, each turned into the same stream of sources."""

import itertools
import os
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from cosfiredb.images.reading import Footprint, image_stem
from cosfiredb.sky import position_from_name, separation_deg
from cosfiredb_indexer.ingest.cutting import OWN_CUTOUT, Target, closeness
from cosfiredb_indexer.ingest.files import ImageFile, digest
from cosfiredb_indexer.ingest.spool import BLOCK_ROWS, Cones, Rows, Spool
from cosfiredb_indexer.ingest.summary import readable

BATCH_ROWS = 256
ROW_NUMBER = "_row"


@dataclass(slots=True)
class Source:
    """A row, and where its pixels may be.

    Attributes
    ----------
    rows, place
        The table that holds the row, and its place there.
    content
        A digest of the row, by which a later version of its catalogue shows whether it changed.
    is_cutout
        Whether it has a file of its own, and is not cut from mosaics.
    names
        The ids that it may be stored under, once `identity` has worked them out.
    """

    id: str
    rows: pa.Table
    place: int
    content: int
    is_cutout: bool
    target: Target
    names: Sequence[str] = ()

    @property
    def image(self) -> ImageFile:
        """The most promising of its images."""
        return self.target.choices[0][1]

    @property
    def row_number(self) -> int | None:
        has_number = ROW_NUMBER in self.rows.schema.names
        return int(self.rows[ROW_NUMBER][self.place].as_py()) if has_number else None


def row_digests(rows: pa.Table) -> list[int]:
    """Digest each row's values, leaving out its place in the file."""
    names = sorted(set(rows.column_names) - {ROW_NUMBER})
    cells = [_as_text(rows[name]) for name in names]
    joined = pc.binary_join_element_wise(*cells, "\x1f", null_handling="replace")
    header = digest(repr(names).encode())
    return [header ^ digest(row) for row in joined.cast(pa.binary()).to_pylist()]


def _as_text(column: pa.ChunkedArray) -> pa.ChunkedArray:
    try:
        return column.cast(pa.string())
    except pa.ArrowException:  # arrays and raw bytes
        return pa.chunked_array([map(repr, column.to_pylist())], pa.string())


def _sources(
    rows: pa.Table,
    choices: Iterable[Sequence[tuple[int, ImageFile]]],
    *,
    is_cutout: bool,
) -> Iterator[Source]:
    ids = rows["id"].to_pylist()
    places = zip(*(rows[name].to_pylist() for name in ("ra", "dec", "size_arcsec")), strict=True)
    together = zip(places, choices, row_digests(rows), strict=True)
    for at, ((ra, dec, size), own, content) in enumerate(together):
        if own:
            content ^= own[0][1].digest if is_cutout else 0
            yield Source(ids[at], rows, at, content, is_cutout, Target(ra, dec, size, own))


def batches(sources: Iterable[Source], size: int = BATCH_ROWS) -> Iterator[list[Source]]:
    """Group sources into batches, each from one table."""
    for _, group in itertools.groupby(sources, lambda source: id(source.rows)):
        while batch := list(itertools.islice(group, size)):
            yield batch


def cone_of(image: ImageFile) -> Footprint:
    assert image.footprint is not None, "a mosaic has a WCS"
    return image.footprint


class MosaicSources:
    """The rows of a catalogue that may lie on some mosaics, each once.

    Rows come mosaic by mosaic, from south to north, so that a batch reads neighbouring pixels.
    `others` are mosaics that may supply a better cut, but whose own rows are not wanted.
    """

    def __init__(
        self,
        spool: Spool,
        mosaics: Sequence[ImageFile],
        *,
        others: Sequence[ImageFile] = (),
    ) -> None:
        self._spool = spool
        # An order that owes nothing to names, so that the database does not either.
        self._mosaics = sorted(mosaics, key=lambda m: (cone_of(m).dec_deg, m.digest))
        self._all = sorted([*mosaics, *others], key=lambda image: -image.digest)
        self._cones = Cones([cone_of(image) for image in self._all])
        best, home = np.zeros((2, len(spool)), np.int32)
        found = []
        for number, cone in enumerate(map(cone_of, self._mosaics)):
            rows, ra, dec = spool.within(cone)
            near = closeness(separation_deg(cone.ra_deg, cone.dec_deg, ra, dec))
            better = near > best[rows]
            best[rows[better]], home[rows[better]] = near[better], number
            found.append(rows[better])
        found = [rows[home[rows] == number] for number, rows in enumerate(found)]
        self.rows: Rows = np.concatenate([np.empty(0, np.int64), *found])
        self._homes = home[self.rows]

    def __len__(self) -> int:
        return len(self.rows)

    def __iter__(self) -> Iterator[Source]:
        for number, rows in enumerate(self._spool.blocks(self.rows)):
            homes = self._homes[number * BLOCK_ROWS :][: len(rows)]
            yield from _sources(rows, self._choices(rows, homes), is_cutout=False)

    def _choices(
        self, rows: pa.Table, homes: NDArray[np.int32]
    ) -> Iterator[list[tuple[int, ImageFile]]]:
        ra, dec = (rows[name].to_numpy()[:, None] for name in ("ra", "dec"))
        edges = {*range(0, len(rows), BATCH_ROWS), *np.flatnonzero(np.diff(homes)) + 1, len(rows)}
        for start, stop in itertools.pairwise(sorted(edges)):
            touching = self._cones.touching(cone_of(self._mosaics[homes[start]]))
            images = [self._all[at] for at in touching]
            cones = np.array([(c.ra_deg, c.dec_deg, c.radius_deg) for c in map(cone_of, images)])
            apart = separation_deg(cones[:, 0], cones[:, 1], ra[start:stop], dec[start:stop])
            near = np.where(apart <= cones[:, 2] + 1e-9, closeness(apart), 0)
            order = np.argsort(-near, axis=1, kind="stable")[:, : (near > 0).sum(axis=1).max()]
            ranked = np.take_along_axis(near, order, axis=1)
            for scores, places in zip(ranked.tolist(), order.tolist(), strict=True):
                yield [(n, images[at]) for n, at in zip(scores, places, strict=True) if n]


def listed_paths(spool: Spool, rows: pa.Table) -> list[str]:
    """Return the file that each row names: relative to the catalogue, never to where we are."""
    folder = Path(spool.path).parent
    names = pc.replace_substring(rows["path"], "\\", "/").fill_null("")  # as typed on Windows
    return [real_path(folder / name) for name in names.to_pylist()]


def real_path(path: str | os.PathLike[str]) -> str:
    """Spell a file one way from any folder. Its own name stays, since a link's name is its id."""
    folder, name = os.path.split(os.fspath(path).replace("\0", "\ufffd"))
    return os.path.join(os.path.realpath(folder), name)  # noqa: PTH118


def listed_sources(spool: Spool, images: Mapping[str, ImageFile]) -> Iterator[Source]:
    """Yield the rows of a catalogue whose `path` is one of the images, in the catalogue's order."""
    for rows in spool.blocks():
        found = [images.get(path) for path in listed_paths(spool, rows)]
        ra, dec = rows["ra"].to_pylist(), rows["dec"].to_pylist()
        for at, image in enumerate(found):
            if image and ra[at] is None:
                ra[at], dec[at] = _position(image)
        for name, values in (("ra", ra), ("dec", dec)):
            at = rows.schema.get_field_index(name)
            rows = rows.set_column(at, rows.field(at), pa.array(values, pa.float64()))
        choices = ([(OWN_CUTOUT, image)] if image else [] for image in found)
        yield from _sources(rows, choices, is_cutout=True)


def bare_sources(images: Sequence[ImageFile]) -> Iterator[Source]:
    """Yield a source for each image, named by the file's stem."""
    paths = [Path(readable(image.path)) for image in images]
    places = [_position(image) for image in images]
    rows = pa.table(
        {
            "id": pa.array([image_stem(path) for path in paths], pa.string()),
            "ra": pa.array([ra for ra, _ in places], pa.float64()),
            "dec": pa.array([dec for _, dec in places], pa.float64()),
            "file": pa.array([f"{path.parent.name}/{path.name}" for path in paths], pa.string()),
        }
    )
    for at, (name, image) in enumerate(zip(rows["id"].to_pylist(), images, strict=True)):
        target = Target(None, None, None, [(OWN_CUTOUT, image)])
        yield Source(name, rows, at, image.digest, True, target)


def _position(image: ImageFile) -> tuple[float, float] | tuple[None, None]:
    return image.centre or position_from_name(image_stem(image.path)) or (None, None)
