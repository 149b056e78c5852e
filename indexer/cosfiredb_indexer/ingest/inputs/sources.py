"""Sources to be ingested, whichever shape of input they come in."""

from abc import ABC, abstractmethod
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from cosfiredb.images.stamps import digest
from cosfiredb.ranges import Indices, Mask, slices
from cosfiredb.sky.crossmatch import Sightings, chord
from cosfiredb.sky.geometry import Degrees, unit_vectors
from cosfiredb_indexer.ingest.inputs.images import ImageFile
from cosfiredb_indexer.ingest.inputs.membership import Membership
from cosfiredb_indexer.ingest.inputs.spool import BLOCK_ROWS, ROW_NUMBER, Spool

NO_IMAGE = -1


class Sources(NamedTuple):
    """Some sources of one input. Each field has one value, or one row, for each source.

    Attributes
    ----------
    numbers
        Their indices in the input.
    rows
        Their columns, among them ``id``, ``ra`` and ``dec``.
    contents
        A digest of each row, by which a later version shows whether it changed.
    choices, closeness
        The images that may hold each source, as indices into the input's and padded with
        `NO_IMAGE`, and how near to each one's centre it lies. The nearest comes first.
    is_centred
        Whether a source is the middle of its own cutout, which is then taken as it is.
    """

    numbers: Indices
    rows: pa.Table
    contents: Indices
    choices: NDArray[np.int32]
    closeness: NDArray[np.int32]
    is_centred: Mask

    def take(self, which: Indices) -> "Sources":
        return Sources._make(
            values.take(which) if values is self.rows else values[which] for values in self
        )

    @classmethod
    def joined(cls, parts: Sequence["Sources"]) -> "Sources":
        width = max(part.choices.shape[1] for part in parts)

        def padded(values: NDArray[Any]) -> NDArray[Any]:
            padding = ((0, 0), (0, width - values.shape[-1]))
            return values if values.ndim == 1 else np.pad(values, padding, constant_values=NO_IMAGE)

        columns = zip(*parts, strict=True)
        return cls(
            *(
                pa.concat_tables(own) if name == "rows" else np.concatenate([*map(padded, own)])
                for name, own in zip(cls._fields, columns, strict=True)
            )
        )

    def floats(self, name: str) -> Degrees:
        """Return a numeric column, with NaN where it is null or missing."""
        if name not in self.rows.schema.names:
            return np.full(len(self.numbers), np.nan)
        return np.array(self.rows[name].to_numpy(), float)


@dataclass(frozen=True)
class Edition:
    """One version of a catalogue. Cutouts that come alone have the lineage 0.

    Attributes
    ----------
    lineage
        What its records call the catalogue, through all its versions and moves.
    given
        When this version was given, in microseconds since 1970. The later version of a row wins.
    is_new
        Whether the catalogue has no earlier version.
    supersedes
        The lineages of the earlier releases that it has taken over.
    void
        The digests of rows that earlier versions held only because they were cut short.
    """

    path: str | None
    lineage: int
    given: int
    is_new: bool = False
    supersedes: Sequence[int] = ()
    void: Sequence[int] = ()


@dataclass
class Input(ABC):
    """The sources of one catalogue, or of some cutouts, with the images that may hold them.

    Attributes
    ----------
    scope
        The digests of the images whose sources a sync may remove; None for any image.
    held_back
        Ids that the input holds, although their rows are not among its sources.
    lacks
        The standard columns that it does not give.
    unfinished_row
        See `Spool`.
    rows_follow_pixels
        Whether a row is measured on its image, so that it replaces a record only with its cut.
    is_partial
        Whether its file says that rows were left out.
    """

    edition: Edition
    images: Sequence[ImageFile]
    scope: set[int] | None = None
    held_back: set[str] = field(default_factory=set)
    lacks: set[str] = field(default_factory=set)
    unfinished_row: int | None = None
    is_partial: bool = False
    rows_follow_pixels: bool = False
    membership: Membership = field(default_factory=Membership)

    @property
    @abstractmethod
    def has_own_cutouts(self) -> bool: ...

    @abstractmethod
    def __len__(self) -> int: ...

    @abstractmethod
    def positions(self) -> tuple[Degrees, Degrees]:
        """Return the RA and Dec of every source."""

    @abstractmethod
    def read(self, numbers: Indices) -> Sources: ...

    def take_limits_of(self, spool: Spool) -> None:
        """Note what a catalogue does not give."""
        self.held_back, self.lacks = spool.rejected_ids, spool.lacks
        self.unfinished_row, self.is_partial = spool.unfinished_row, spool.recognised.is_partial

    def are_components(self, sources: Sources) -> Mask:
        """Say which sources are cut as parts of galaxies, whose other parts are rows too."""
        is_grouped = self.membership.keys(sources.rows).is_valid().to_numpy(zero_copy_only=False)
        return np.asarray(is_grouped & (not self.has_own_cutouts))

    def blocks(self) -> Iterator[Sources]:
        for part in slices(len(self), BLOCK_ROWS):
            yield self.read(np.arange(part.start, part.stop))

    @cached_property
    def digests(self) -> Indices:
        return np.array([image.digest for image in self.images], np.int64)

    @cached_property
    def _beams_arcsec(self) -> NDArray[np.float64]:
        traits = [image.facts.traits for image in self.images]
        return np.array(
            [own.pixel_arcsec and own.beam_px * own.pixel_arcsec for own in traits], float
        )

    def sightings(self, sources: Sources) -> Sightings:
        ra, dec, size = map(sources.floats, ("ra", "dec", "size_arcsec"))
        beams = self._beams_arcsec[sources.choices[:, 0]]
        return Sightings(sources.rows["id"].to_numpy(), ra, dec, beams, size)

    @cached_property
    def _tree(self) -> tuple[Any, Indices]:
        from scipy.spatial import KDTree

        ra, dec = self.positions()
        known = np.flatnonzero(np.isfinite(ra))
        return KDTree(unit_vectors(ra[known], dec[known])), known

    def near(self, ra_deg: Degrees, dec_deg: Degrees, radius_deg: float) -> Indices:
        """Return the numbers of the sources that lie within a radius of any of some positions."""
        tree, numbers = self._tree
        points = unit_vectors(ra_deg, dec_deg)[np.isfinite(ra_deg)]
        found = tree.query_ball_point(points, chord(radius_deg))
        return numbers[np.unique(np.concatenate([[], *found])).astype(np.int64)]


def row_digests(rows: pa.Table) -> Indices:
    """Digest each row's values, leaving out its number in the file."""
    names = sorted(set(rows.column_names) - {ROW_NUMBER})
    cells = [_as_text(rows[name]) for name in names]
    joined = pc.binary_join_element_wise(*cells, "\x1f", null_handling="replace")
    digests = np.fromiter(map(digest, joined.cast(pa.binary()).to_pylist()), np.int64, len(rows))
    return digests ^ digest(repr(names).encode())


def _as_text(column: pa.ChunkedArray) -> pa.ChunkedArray:
    try:
        return column.cast(pa.string())
    except pa.ArrowException:  # arrays and raw bytes
        return pa.chunked_array([map(repr, column.to_pylist())], pa.string())


def with_column(rows: pa.Table, name: str, values: Any) -> pa.Table:
    """Return a table with other values in one column. NaN is null."""
    at = rows.schema.get_field_index(name)
    return rows.set_column(at, rows.field(at), pa.array(values, rows[at].type, from_pandas=True))
