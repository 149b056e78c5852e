"""Millions of sources whose codes and vectors are spread like the real encoder's.

The default model encodes a simulated field, mostly of compact sources. Each made-up source then
takes every bit of its code, and every element of its vector, from an encoded source or from one of
two near neighbours of it. That keeps the classes, the clumps and the ties of the real codes.
"""

import tempfile
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.random import Generator
from numpy.typing import NDArray
from pyarrow import feather

from cosfiredb import load_model
from cosfiredb.codes import CodeLayout, Codes, Vectors
from cosfiredb.parallel import share
from cosfiredb.ranges import slices
from cosfiredb.storage.scan import euclidean
from cosfiredb_indexer.ingest import read_sources
from cosfiredb_indexer.simulation import write_field

_NEIGHBOURS = 32
_SPLIT_SHARE = 0.3  # of resolved galaxies, which source finders list as two rows


@dataclass(frozen=True)
class Sources:
    table: pa.Table
    codes: Codes
    vectors: Vectors

    def __getitem__(self, rows: slice) -> "Sources":
        return Sources(self.table[rows], self.codes[rows], self.vectors[rows])

    def save(self, path: Path) -> None:
        table = self.table
        for name, rows in (("#code", self.codes), ("#vector", self.vectors)):
            table = table.append_column(name, pa.array(list(rows)))
        feather.write_feather(table, path)

    @classmethod
    def load(cls, path: Path) -> "Sources":
        table, names = feather.read_table(path), ["#code", "#vector"]
        return cls(table.drop(names), *(np.vstack(table[name].to_numpy()) for name in names))


def encode_simulated(count: int) -> tuple[Sources, CodeLayout]:
    """Encode a simulated field with the default model, in random order."""
    model = load_model()
    with tempfile.TemporaryDirectory() as folder:
        mosaic, catalogue = write_field(folder, count)
        rows = []

        def cutouts() -> Any:
            for row, cutout in read_sources([mosaic], catalogue=catalogue):
                rows.append({name: row[name] for name in ("flux_mjy", "peak_mjy", "size_arcsec")})
                yield cutout

        encoded = model.encode(cutouts())
    table = pa.Table.from_pylist(rows).take(encoded.kept)
    for name, values in encoded.columns.items():
        table = table.append_column(name, pa.array(values))
    order = np.random.default_rng(0).permutation(len(table))
    return Sources(table.take(order), encoded.codes[order], encoded.vectors[order]), model.layout


def _names(ra_deg: NDArray[np.float64], first: int) -> pa.Array:
    """Return distinct names of 22 characters, the length of LoTSS's."""
    text = np.tile(np.frombuffer(b"SIMJ00000000+000000000", np.uint8), (len(ra_deg), 1))
    serial = np.arange(first, first + len(text)) * 387_420_489 % 10**9
    for last, digits, numbers in ((11, 8, ra_deg * 1e5), (21, 9, serial)):
        rest = numbers.astype(np.uint32)
        for place in range(digits):
            rest, digit = np.divmod(rest, 10)
            text[:, last - place] += digit.astype(np.uint8)
    offsets = np.arange(0, text.size + 1, text.shape[1], dtype=np.int32)
    return pa.Array.from_buffers(
        pa.string(), len(text), [None, *map(pa.py_buffer, (offsets, text))]
    )


def _blend(rows: NDArray[Any], parents: NDArray[Any], rng: Generator, *, bitwise: bool) -> Any:
    """Take each bit, or each byte, from one of some rows. Half come from the last."""
    blend = rows.take(parents[0], axis=0).view(np.uint8)
    for parent in parents[1:]:
        mask = rng.bit_generator.random_raw(blend.size // 8 + 1).view(np.int8)[: blend.size]
        if not bitwise:
            mask >>= 7
        other = rows.take(parent, axis=0).view(np.uint8)
        blend ^= (blend ^ other) & mask.view(np.uint8).reshape(blend.shape)
    return blend.view(rows.dtype)


class Expander:
    def __init__(self, seeds: Sources) -> None:
        self._seeds = seeds
        self._neighbours = euclidean.knn(seeds.vectors, seeds.vectors, _NEIGHBOURS + 1)[1][:, 1:]
        self._made = 0

    def _piece(self, rows: slice) -> Sources:
        first, count = self._made + rows.start, rows.stop - rows.start
        rng, seeds = np.random.default_rng(first), self._seeds
        own = rng.integers(len(seeds.codes), size=count)
        parents = np.vstack(
            [self._neighbours[own, rng.integers(_NEIGHBOURS, size=(2, count))], own]
        )
        ra = rng.uniform(0, 360, count)
        columns = {"id": _names(ra, first), "ra": ra}
        columns["dec"] = np.degrees(np.arcsin(rng.random(count)))  # the northern sky, as LoTSS
        for name in seeds.table.column_names:
            values = seeds.table[name].take(own)
            if pa.types.is_floating(values.type):
                numbers = values.to_numpy()
                values = numbers * rng.uniform(0.9, 1.1, count).astype(numbers.dtype)
            columns[name] = values
        return Sources(
            pa.table(columns),
            _blend(seeds.codes, parents, rng, bitwise=True),
            _blend(seeds.vectors, parents, rng, bitwise=False),
        )

    def draw(self, count: int, *, first: int | None = None) -> Sources:
        """Make up the next sources, or those from number ``first`` on."""
        self._made = self._made if first is None else first
        pieces = share(self._piece, slices(count, 1 << 14))  # each stays in the processor's cache
        self._made += count
        return Sources(
            pa.concat_tables(piece.table for piece in pieces).combine_chunks(),
            np.concatenate([piece.codes for piece in pieces]),
            np.concatenate([piece.vectors for piece in pieces]),
        )


def is_compact(sources: Sources) -> NDArray[np.bool_]:
    return np.asarray(pc.equal(sources.table["likely_class"], "Compact").to_numpy())


def with_galaxies(sources: Sources) -> Sources:
    """Add the columns of grouping, and give some resolved galaxies the next row as a component."""
    mains = np.arange(len(sources.codes))
    is_split = ~is_compact(sources) & (np.random.default_rng(0).random(len(mains)) < _SPLIT_SHARE)
    is_split[-1] = False
    is_split[1:] &= ~is_split[:-1]
    mains[1:] -= is_split[:-1]
    table = sources.table.append_column("object_id", sources.table["id"].take(mains))
    table = table.append_column("n_components", pa.array(np.bincount(mains)[mains]))
    return Sources(table, sources.codes.take(mains, axis=0), sources.vectors.take(mains, axis=0))


def spread(sources: Sources) -> list[str]:
    """Describe vectors: the share of compact sources, and distances to neighbours."""
    apart = euclidean.knn(sources.vectors[:1000], sources.vectors, 101)[0]
    quantiles = (np.percentile(apart[:, rank], [50, 90]) for rank in (1, 10, 100))
    return [f"{is_compact(sources).mean():.0%}", *(f"{a:.1f}, {b:.1f}" for a, b in quantiles)]
