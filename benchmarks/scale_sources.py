"""Millions of sources whose codes are spread like the real encoder's.

The default model encodes a simulated field, mostly of compact sources. Each made-up source then
takes every bit of its code, and every element of its vector, from an encoded source or from one of
two near neighbours of it. That keeps the classes, the clumps and the ties of the real codes.
"""

import tempfile
from dataclasses import dataclass
from typing import Any

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from cosfiredb import load_model
from cosfiredb.codes import CodeLayout, Codes, Vectors
from cosfiredb.storage.hamming import knn
from cosfiredb_indexer.ingest import read_sources
from cosfiredb_indexer.simulation import write_field

_NEIGHBOURS = 32


@dataclass(frozen=True)
class Sources:
    table: pa.Table
    codes: Codes
    vectors: Vectors

    def __getitem__(self, rows: slice) -> "Sources":
        return Sources(self.table[rows], self.codes[rows], self.vectors[rows])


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


class Expander:
    def __init__(self, seeds: Sources) -> None:
        self._seeds = seeds
        self._neighbours = knn(seeds.codes, seeds.codes, _NEIGHBOURS + 1)[1][:, 1:]
        self._rng = np.random.default_rng(1)
        self._made = 0

    def _blend(self, rows: NDArray[Any], parents: list[NDArray[Any]], *, bitwise: bool) -> Any:
        words = rows.view(np.uint64)
        blend = words.take(parents[0], axis=0)
        for parent in parents[1:]:
            mask = self._rng.bit_generator.random_raw(blend.shape)
            if not bitwise:
                mask &= np.uint64(0x0101010101010101)
                mask *= np.uint64(0xFF)
            blend ^= (blend ^ words.take(parent, axis=0)) & mask
        return blend.view(rows.dtype)

    def _piece(self, count: int) -> Sources:
        rng, seeds = self._rng, self._seeds
        own = rng.integers(len(seeds.codes), size=count)
        parents = [self._neighbours[own, rng.integers(_NEIGHBOURS, size=count)] for _ in range(2)]
        ra = rng.uniform(0, 360, count)
        columns = {"id": _names(ra, self._made), "ra": ra}
        columns["dec"] = np.degrees(np.arcsin(rng.random(count)))  # the northern sky, as LoTSS
        for name in seeds.table.column_names:
            values = seeds.table[name].take(own)
            if pa.types.is_floating(values.type):
                numbers = values.to_numpy()
                values = numbers * rng.uniform(0.9, 1.1, count).astype(numbers.dtype)
            columns[name] = values
        self._made += count
        return Sources(
            pa.table(columns),
            self._blend(seeds.codes, [*parents, own], bitwise=True),
            self._blend(seeds.vectors, [*parents, own], bitwise=False),
        )

    def draw(self, count: int) -> Sources:
        step = 1 << 14  # in pieces that stay in the processor's cache
        pieces = [self._piece(min(step, count - start)) for start in range(0, count, step)]
        return Sources(
            pa.concat_tables(piece.table for piece in pieces).combine_chunks(),
            np.concatenate([piece.codes for piece in pieces]),
            np.concatenate([piece.vectors for piece in pieces]),
        )


def spread(sources: Sources, layout: CodeLayout) -> list[str]:
    """Describe codes: the share of the commonest class code, and distances to neighbours."""
    classes = np.unique(sources.codes[:, : layout.class_bits // 8], axis=0, return_counts=True)[1]
    apart = knn(sources.codes[:1000], sources.codes, 101)[0]
    quantiles = (np.percentile(apart[:, rank], [50, 90]) for rank in (1, 10, 100))
    return [f"{classes.max() / classes.sum():.0%}", *(f"{a:.0f}, {b:.0f}" for a, b in quantiles)]
