"""A catalogue read once into a scratch file, from which the rows in a cone come back quickly.

The file holds an Arrow stream of the accepted rows, their index, an Arrow stream of the rejected
rows, a JSON footer, and the footer's length.
"""

import json
import math
import mmap
import tempfile
from collections.abc import Sequence
from dataclasses import asdict
from functools import cached_property
from pathlib import Path
from typing import IO, Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from cosfiredb.errors import InputError
from cosfiredb.images.reading import Footprint
from cosfiredb.sky.geometry import Degrees, separation_deg, unit_vectors
from cosfiredb_indexer.catalogues import Catalogue, Recognised
from cosfiredb_indexer.ingest.summary import Summary
from cosfiredb_indexer.vetting import check_names

Rows = NDArray[np.int64]

BLOCK_ROWS = 16_384
ROW_NUMBER = "_row"
REPEAT_SUFFIX = r"~[0-9]+$"  # what the reader adds to an id that an earlier row has
_ZONE_DEG = 1 / 16
_ZONE_STRIDE = 512  # more than 360, so that zone * stride + RA sorts by zone and then by RA
_MEASURES = ("flux_mjy", "peak_mjy", "size_arcsec")
_REJECTED = pa.schema({"row": pa.int64(), "id": pa.string(), "reason": pa.string()})


def spool_catalogue(catalogue: Catalogue, path: str, folder: Path | None = None) -> "Spool":
    """Read a whole catalogue, so that a fault in its last line shows before anything is committed.

    The scratch file goes in ``folder``, by default the system's temporary one. It has no name, so
    nothing is left behind however the process ends.
    """
    try:
        with tempfile.TemporaryFile(dir=folder) as scratch:
            _write(scratch, catalogue, path)
            return Spool(scratch)
    except OSError as error:
        raise InputError(
            f"No scratch copy of {path} can be made in {folder or tempfile.gettempdir()}: "
            f"{error.strerror}. Check that folder's space and permissions."
        ) from error


def _write(scratch: IO[bytes], catalogue: Catalogue, path: str) -> None:
    count, lacks, repeats = 0, {*_MEASURES}, list[int]()
    coordinates, rejected = [np.empty((2, 0))], []
    with pa.ipc.new_stream(scratch, catalogue.schema) as stream:
        for chunk in catalogue.chunks():
            rejected.append(chunk.rejected.select(_REJECTED.names).cast(_REJECTED))
            if len(rows := chunk.rows.combine_chunks()):
                if not count and (cause := check_names(rows)):
                    raise InputError(f"{path}: {cause}")
                lacks -= {name for name in _MEASURES if rows[name].null_count < len(rows)}
                is_repeat = pc.match_substring_regex(rows["id"], REPEAT_SUFFIX).to_numpy()
                repeats += (count + np.flatnonzero(is_repeat)).tolist()
                count += len(rows)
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
    with pa.ipc.new_stream(scratch, _REJECTED) as stream:
        for rows in filter(len, rejected):
            stream.write_table(rows)
    footer = {
        "path": path,
        "index": [start, len(order)],
        "reach": _enclosing_cone(ra, dec, order),
        "lacks": sorted(lacks),
        "repeats": repeats,
        "unfinished_row": catalogue.unfinished_row,
        "recognised": asdict(catalogue.recognised),
    }
    scratch.write(scratch.write(json.dumps(footer).encode()).to_bytes(8))
    scratch.flush()


def _enclosing_cone(ra: Degrees, dec: Degrees, rows: Rows) -> tuple[float, float, float] | None:
    if not len(rows):
        return None
    sample = rows[:: max(1, len(rows) // BLOCK_ROWS)]
    x, y, z = unit_vectors(ra[sample], dec[sample]).sum(axis=0)
    centre = math.degrees(math.atan2(y, x)) % 360, math.degrees(math.atan2(z, math.hypot(x, y)))
    parts = (rows[at : at + BLOCK_ROWS] for at in range(0, len(rows), BLOCK_ROWS))
    return *centre, float(max(separation_deg(*centre, ra[at], dec[at]).max() for at in parts))


class Spool:
    """A catalogue's rows on disk, with an index by declination zone and right ascension.

    Attributes
    ----------
    content
        The whole file, memory-mapped.
    count
        How many rows the reader accepted.
    reach
        A cone that holds every row; None if none has a position.
    lacks
        Those of flux, peak and size that no row has.
    repeats
        The rows whose id may be that of an earlier row.
    unfinished_row
        The number in the file of a last row that has no line end, and so may be cut short.
    """

    def __init__(self, file: IO[bytes]) -> None:
        self.content = mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ)
        footer = json.loads(self.content[-8 - int.from_bytes(self.content[-8:]) : -8])
        self.path: str = footer["path"]
        self.reach = Footprint(*footer["reach"]) if footer["reach"] else None
        self.lacks: set[str] = set(footer["lacks"])
        self.repeats: list[int] = footer["repeats"]
        self.unfinished_row: int | None = footer["unfinished_row"]
        self.recognised = Recognised(**footer["recognised"])
        self.has_paths = self.recognised.has_paths

        buffer, (start, indexed) = pa.py_buffer(self.content), footer["index"]
        stream = pa.ipc.open_stream(buffer)
        self.schema: pa.Schema = stream.schema
        self._chunks = list(stream)
        self._starts = np.cumsum([0, *map(len, self._chunks)])
        self.count = int(self._starts[-1])
        index = np.frombuffer(self.content, np.float64, 4 * indexed, start).reshape(4, indexed)
        self._order: Rows = index[0].view(np.int64)
        self._keys, self._ra, self._dec = index[1:]
        self._rejected = pa.ipc.open_stream(buffer[start + index.nbytes :]).read_all()

    @cached_property
    def rejected_ids(self) -> set[str]:
        return set(self._rejected["id"].drop_null().to_pylist())

    def report(self, summary: Summary) -> None:
        """Add the reader's messages, and the rows that it rejected, to a summary."""
        summary.reject_table(self.path, self._rejected)
        for message in self.recognised.messages:
            summary.note(message)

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
