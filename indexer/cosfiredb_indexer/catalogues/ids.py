"""Ids for rows that have none, and for rows whose id an earlier row has."""

import re
from collections.abc import Callable, Iterable

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from cosfiredb.images.reading import IMAGE_SUFFIXES
from cosfiredb_indexer.catalogues.cells import Numbers, keep, to_numbers

Hashes = NDArray[np.int64]

_IMAGE_SUFFIX = rf"(?i)(?:{'|'.join(map(re.escape, IMAGE_SUFFIXES))})(?:\.\w{{2,3}})?$"


def ids_from_positions(ra_deg: Numbers, dec_deg: Numbers) -> pa.Array:
    """Names like J123000.000-003000.00. They are fine enough that no two sources share one."""

    def digits(units: Numbers, indices: int) -> list[pa.Array]:
        seconds, fraction = np.divmod(np.rint(units * 3600 * 10**indices).astype(int), 10**indices)
        packed = seconds // 3600 * 10000 + seconds // 60 % 60 * 100 + seconds % 60
        whole, part = (pa.array(numbers).cast(pa.string()) for numbers in (packed, fraction))
        return [pc.utf8_lpad(whole, 6, "0"), ".", pc.utf8_lpad(part, indices, "0")]

    ra, dec = np.nan_to_num(ra_deg), np.nan_to_num(dec_deg)
    sign = pc.if_else(dec < 0, "-", "+")
    names = pc.binary_join_element_wise("J", *digits(ra / 15, 3), sign, *digits(abs(dec), 2), "")
    return keep(names, np.isfinite(ra_deg))


def ids_from_paths(paths: pa.Array) -> pa.Array:
    """Each path without its suffix. The folders stay, since two of them may hold the same name."""
    return pc.replace_substring_regex(paths, rf"^\./|{_IMAGE_SUFFIX}", "")


class _Seen:
    """A set of hashes, kept as a few sorted arrays: 8 bytes a row, where a Python set takes 70."""

    def __init__(self) -> None:
        self._runs: list[Hashes] = []

    def add(self, hashes: Hashes) -> NDArray[np.bool_]:
        """Add these, and say which were there already or come earlier among them."""
        distinct, first = np.unique(hashes, return_index=True)
        is_new = np.ones(len(distinct), bool)
        for run in self._runs:
            is_new &= run[np.minimum(np.searchsorted(run, distinct), len(run) - 1)] != distinct
        run = distinct[is_new]
        while self._runs and len(self._runs[-1]) <= 2 * len(run):
            run = np.concatenate([self._runs.pop(), run])
            run.sort(kind="stable")
        if len(run):
            self._runs.append(run)
        repeats = np.ones(len(hashes), bool)
        repeats[first[is_new]] = False
        return repeats


def _hashes(cells: pa.Array) -> Hashes:
    if pa.types.is_floating(cells.type):
        return np.nan_to_num(to_numbers(cells), nan=np.inf).view(np.int64)
    if pa.types.is_integer(cells.type):
        return np.asarray(cells.fill_null(-(2**63)))
    return np.fromiter(map(hash, cells.to_numpy(zero_copy_only=False)), np.int64, len(cells))


def _row_hashes(rows: pa.RecordBatch) -> Hashes:
    hashes = np.zeros(len(rows), np.int64)
    for cells in rows.columns:
        hashes = hashes ^ _hashes(cells.cast(pa.int64()) if cells.type == pa.bool_() else cells)
        for _ in range(2):
            hashes = (hashes ^ (hashes.view(np.uint64) >> 29).view(np.int64)) * 0x5851F42D4C957F2D
    return hashes


class UniqueIds:
    """Keeps the ids of one pass over a catalogue distinct, without losing a source."""

    def __init__(self) -> None:
        self._ids = _Seen()
        self._rows: _Seen | None = None
        self._uses: dict[str, int] = {}
        self.renamed = 0
        self.example = ""

    def settle(
        self, rows: pa.RecordBatch, earlier: Callable[[], Iterable[pa.RecordBatch]]
    ) -> tuple[pa.Array, NDArray[np.bool_]]:
        """The ids to use, and which rows are wholly equal to an earlier one.

        Most catalogues repeat no id. So whole rows are compared only from the first id that does
        repeat, when `earlier` gives the rows of the calls before this one again.
        """
        ids = rows["id"]
        clashes = self._ids.add(_hashes(ids))
        if self._rows is None and clashes.any():
            self._rows = _Seen()
            for before in earlier():
                self._rows.add(_row_hashes(before))
        repeats = self._rows.add(_row_hashes(rows)) if self._rows else clashes.copy()
        clashes &= ~repeats
        if not clashes.any():
            return ids, repeats
        typed = ids.filter(clashes).to_pylist()
        names, pending = list(typed), list(range(len(typed)))
        while pending:  # more than once only if the catalogue itself has ids like a~2
            for index in pending:
                self._uses[typed[index]] = use = self._uses.get(typed[index], 1) + 1
                names[index] = f"{typed[index]}~{use}"
            taken = self._ids.add(np.array([hash(names[index]) for index in pending]))
            pending = [pending[at] for at in np.flatnonzero(taken)]
        self.renamed += len(names)
        self.example = self.example or names[0]
        return pc.replace_with_mask(ids, pa.array(clashes), pa.array(names)), repeats
