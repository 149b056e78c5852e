"""FAISS and LanceDB over the same codes, each used as its documentation says."""

from collections.abc import Callable
from pathlib import Path
from typing import Any

import faiss
import lancedb
import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from benchmarks.scale_sources import Sources
from cosfiredb.codes import Codes
from cosfiredb.parallel import thread_count


class Peers:
    def __init__(self, folder: Path, bits: int) -> None:
        self._flat = faiss.IndexBinaryFlat(bits)
        self._lance = lancedb.connect(folder)
        self._table: Any = None
        self._columns: list[pa.Table] = []

    def add(self, sources: Sources) -> None:
        self._flat.add(sources.codes)
        self._columns.append(sources.table.select(["ra", "dec", "flux_mjy"]))
        codes = pa.FixedSizeListArray.from_arrays(sources.codes.reshape(-1), self._flat.code_size)
        table = sources.table.append_column("vector", codes)
        if self._table is None:
            self._table = self._lance.create_table("sources", table)
        else:
            self._table.add(table)

    def column(self, name: str) -> NDArray[np.float64]:
        return np.concatenate([table[name].to_numpy() for table in self._columns])

    @staticmethod
    def selector(passing: NDArray[np.bool_]) -> Any:
        """Return a ready-made filter for `flat`, whose making is not timed."""
        return faiss.SearchParameters(
            sel=faiss.IDSelectorBitmap(np.packbits(passing, bitorder="little"))
        )

    @staticmethod
    def fastest(time: Callable[[], float]) -> float:
        """Time FAISS on one thread and on all, and credit it with the better."""
        times = []
        for threads in (1, thread_count()):
            faiss.omp_set_num_threads(threads)
            times.append(time())
        return min(times)

    def flat(self, code: Codes, k: int, selector: Any = None) -> NDArray[np.int32]:
        """Return the distances of the nearest codes, and no metadata."""
        distances, rows = self._flat.search(code[None], k, params=selector)
        found: NDArray[np.int32] = distances[rows >= 0]
        return found

    def lance(self, code: Codes, k: int, where: str | None = None) -> NDArray[np.float32]:
        query = self._table.search(code).distance_type("hamming").limit(k)
        hits = (query.where(where, prefilter=True) if where else query).to_arrow()
        found: NDArray[np.float32] = hits["_distance"].to_numpy()
        return found
