"""A catalogue read once into a scratch file, from which the rows in a cone come back quickly."""

import math
import mmap
import tempfile
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import IO, Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from cosfiredb.errors import InputError
from cosfiredb.images.reading import Footprint
from cosfiredb.sky.geometry import separation_deg, unit_vectors
from cosfiredb_indexer.catalogues import Catalogue
from cosfiredb_indexer.ingest.summary import Summary
from cosfiredb_indexer.vetting import check_names

Rows = NDArray[np.int64]

BLOCK_ROWS = 16_384
ROW_NUMBER = "_row"
REPEAT_SUFFIX = r"~[0-9]+$"  # what the reader adds to an id that an earlier row has
_ZONE_DEG = 1 / 16
_ZONE_STRIDE = 512  # more than 360, so that zone * stride + RA sorts by zone and then by RA
_MEASURES = ("flux_mjy", "peak_mjy", "size_arcsec")


class Spool:
    """A catalogue's rows on disk, with an index by declination zone and right ascension.

    The scratch file has no name, so nothing is left behind however the process ends. The whole
    catalogue is read here, so a fault in its last line shows before anything is committed.

    Parameters
    ----------
    summary
        Takes the rows that the reader rejects, and its messages.
    folder
        Where the scratch file goes; by default the system's temporary folder.

    Attributes
    ----------
    count
        How many rows the reader accepted.
    reach
        A cone that holds every row; None if none has a position.
    lacks
        Those of flux, peak and size that no row has.
    rejected_ids
        The ids of the rows that the reader rejected.
    repeats
        The rows whose id may be that of an earlier row.
    unfinished_row
        The number in the file of a last row that has no line end, and so may be cut short.
    """

    def __init__(
        self,
        catalogue: Catalogue,
        path: str,
        summary: Summary,
        *,
        folder: Path | None = None,
    ) -> None:
        self.path = path
        self.count = 0
        self.lacks, self.rejected_ids, self.repeats = {*_MEASURES}, set[str](), list[int]()
        self.schema: pa.Schema = catalogue.schema
        try:
            with tempfile.TemporaryFile(dir=folder) as scratch:
                self._write(scratch, self._accepted(catalogue, summary))
        except OSError as error:
            raise InputError(
                f"No scratch copy of {path} can be made in {folder or tempfile.gettempdir()}: "
                f"{error.strerror}. Check that folder's space and permissions."
            ) from error
        for message in catalogue.recognised.messages:
            summary.note(message)
        self.recognised = catalogue.recognised
        self.unfinished_row: int | None = catalogue.unfinished_row
        self.has_paths: bool = catalogue.recognised.has_paths
        self.reach = self._enclosing_cone()

    def _accepted(self, catalogue: Catalogue, summary: Summary) -> Iterator[pa.Table]:
        for chunk in catalogue.chunks():
            summary.reject_table(self.path, chunk.rejected)
            self.rejected_ids.update(chunk.rejected["id"].drop_null().to_pylist())
            if len(rows := chunk.rows.combine_chunks()):
                if not self.count and (cause := check_names(rows)):
                    raise InputError(f"{self.path}: {cause}")
                self.lacks -= {name for name in _MEASURES if rows[name].null_count < len(rows)}
                is_repeat = pc.match_substring_regex(rows["id"], REPEAT_SUFFIX).to_numpy()
                self.repeats += (self.count + np.flatnonzero(is_repeat)).tolist()
                self.count += len(rows)
                yield rows

    def _write(self, scratch: IO[bytes], chunks: Iterator[pa.Table]) -> None:
        coordinates = [np.empty((2, 0))]
        with pa.ipc.new_stream(scratch, self.schema) as stream:
            for rows in chunks:
                stream.write_table(rows)
                coordinates.append(np.stack(positions(rows)))
        ra, dec = np.concatenate(coordinates, axis=1)
        del coordinates
        keys = np.floor(dec / _ZONE_DEG) * _ZONE_STRIDE + ra
        order = np.argsort(keys, kind="stable")[: np.count_nonzero(np.isfinite(keys))]
        start = scratch.tell() + scratch.write(bytes(-scratch.tell() % 8))
        scratch.write(order.astype(np.int64, copy=False).data)
        for values in (keys, ra, dec):
            scratch.write(values[order].data)
        scratch.flush()

        mapped = mmap.mmap(scratch.fileno(), 0, access=mmap.ACCESS_READ)
        self._chunks = list(pa.ipc.open_stream(pa.py_buffer(mapped)))
        self._starts = np.cumsum([0, *map(len, self._chunks)])
        index = np.frombuffer(mapped, np.float64, offset=start).reshape(4, len(order))
        self._order: Rows = index[0].view(np.int64)
        self._keys, self._ra, self._dec = index[1:]

    def _enclosing_cone(self) -> Footprint | None:
        if not len(self._order):
            return None
        step = max(1, len(self._order) // BLOCK_ROWS)
        x, y, z = unit_vectors(self._ra[::step], self._dec[::step]).sum(axis=0)
        ra = math.degrees(math.atan2(y, x)) % 360
        dec = math.degrees(math.atan2(z, math.hypot(x, y)))
        parts = (slice(at, at + BLOCK_ROWS) for at in range(0, len(self._order), BLOCK_ROWS))
        radius = max(separation_deg(ra, dec, self._ra[at], self._dec[at]).max() for at in parts)
        return Footprint(ra, dec, float(radius))

    def within(self, cone: Footprint) -> tuple[Rows, NDArray[np.float64], NDArray[np.float64]]:
        """Return the rows in a cone with their RA and Dec, from south to north."""
        south, north = cone.dec_deg - cone.radius_deg, cone.dec_deg + cone.radius_deg
        spans = [(0.0, 361.0)]
        if south > -90 and north < 90:
            sine = math.sin(math.radians(cone.radius_deg)) / math.cos(math.radians(cone.dec_deg))
            half = math.degrees(math.asin(min(sine, 1.0))) + 1e-6
            west, east = (cone.ra_deg - half) % 360, (cone.ra_deg + half) % 360
            spans = [(west, east)] if west <= east else [(0.0, east), (west, 361.0)]
        first, last = (math.floor(dec / _ZONE_DEG) for dec in (max(south, -90), min(north, 90)))
        bounds = np.arange(first, last + 1)[:, None, None] * _ZONE_STRIDE + np.array(spans)
        ranges = np.searchsorted(self._keys, bounds).reshape(-1, 2)
        at = np.concatenate([np.arange(start, stop) for start, stop in ranges])
        at = at[cone.contains(self._ra[at], self._dec[at])]
        return self._order[at], self._ra[at], self._dec[at]

    def take(self, rows: Rows, columns: Sequence[str] | None = None) -> pa.Table:
        """Return some rows, in that order."""
        names = self.schema.names if columns is None else list(columns)
        # Arrow's own take would first join the chunks, which copies the catalogue to memory.
        order = np.argsort(rows)
        groups = np.split(rows[order], np.searchsorted(rows[order], self._starts[1:-1]))
        parts = [
            chunk.select(names).take(group - first)
            for chunk, first, group in zip(self._chunks, self._starts, groups, strict=False)
            if len(group)
        ]
        table = pa.Table.from_batches(parts, pa.schema(map(self.schema.field, names)))
        return table.take(np.argsort(order)).combine_chunks()

    def unfinished(self) -> pa.Table:
        """Return the `unfinished_row`, if there is one and it was accepted."""
        last = self.take(np.arange(max(self.count - 1, 0), self.count))
        return last[: int(last[ROW_NUMBER].to_pylist() == [self.unfinished_row])]

    def brightest(self, cone: Footprint, count: int) -> pa.Table:
        """Return the position and measures of a cone's brightest rows, brightest first."""
        rows = self.within(cone)[0]
        table = self.take(rows[:: len(rows) // BLOCK_ROWS + 1], ["id", "ra", "dec", *_MEASURES])
        order = [(name, "descending") for name in ("peak_mjy", "flux_mjy")]
        return table.sort_by([*order, ("ra", "ascending")])[:count]


def positions(rows: pa.Table) -> tuple[NDArray[Any], NDArray[Any]]:
    """Return the RA and Dec of rows, with NaN where they have none."""
    return rows["ra"].to_numpy(), rows["dec"].to_numpy()


class Cones:
    """Many footprints, to find those that touch another in one array operation."""

    def __init__(self, cones: Sequence[Footprint]) -> None:
        table = np.array([(c.ra_deg, c.dec_deg, c.radius_deg) for c in cones]).reshape(-1, 3)
        self._order = np.argsort(table[:, 1], kind="stable")
        self._ra, self._dec, self._radius = np.ascontiguousarray(table[self._order].T)
        self._widest = self._radius.max(initial=0)

    def touching(self, cone: Footprint) -> list[int]:
        """Return the indices of the footprints that overlap this one."""
        reach = cone.radius_deg + self._widest + 1e-9
        band = slice(*np.searchsorted(self._dec, [cone.dec_deg - reach, cone.dec_deg + reach]))
        apart = separation_deg(cone.ra_deg, cone.dec_deg, self._ra[band], self._dec[band])
        return sorted(self._order[band][apart <= cone.radius_deg + self._radius[band]].tolist())
