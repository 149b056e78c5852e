"""FAISS, USearch and LanceDB over the same codes and vectors, each as its documentation says."""

from collections.abc import Callable
from pathlib import Path
from typing import Any

import faiss
import numpy as np
import pyarrow as pa
import usearch.compiled
import usearch.index
from numpy.typing import NDArray

import cosfiredb
from cosfiredb.codes import Codes, Vectors
from cosfiredb.parallel import thread_count


class Peers:
    def __init__(self, db: cosfiredb.Database) -> None:
        self._db, self._flat = db, faiss.IndexBinaryFlat(db.layout.bits)
        # Of FAISS's exact indexes this is the quickest, as it keeps the vectors as bytes.
        as_bytes = faiss.ScalarQuantizer.QT_8bit_direct_signed
        self._exact = faiss.IndexScalarQuantizer(db.layout.vector_bytes, as_bytes)
        self._vectors, tables = np.empty((len(db), db.layout.vector_bytes), np.int8), []
        for chunk in db.chunks(columns=["ra", "dec", "flux_mjy"]):
            self._vectors[self._flat.ntotal :][: len(chunk.rows)] = chunk.vectors
            self._flat.add(chunk.codes)
            self._exact.add_sa_codes(chunk.vectors.view(np.uint8) ^ 128)
            tables.append(chunk.table)
        self._columns = pa.concat_tables(tables)
        self._lance: Any = None

    def load_lance(self, folder: Path) -> None:
        import lancedb

        for chunk in self._db.chunks(columns=None, chunk_rows=2_500_000):
            codes = pa.FixedSizeListArray.from_arrays(chunk.codes.ravel(), self._flat.code_size)
            table = chunk.table.append_column("vector", codes)
            if self._lance is None:
                self._lance = lancedb.connect(folder).create_table("sources", table)
            else:
                self._lance.add(table)

    def column(self, name: str) -> NDArray[np.float64]:
        return np.asarray(self._columns[name].to_numpy())

    @staticmethod
    def selector(passing: NDArray[np.bool_]) -> Any:
        """Return a ready-made filter for `flat`, whose making is not timed."""
        return faiss.SearchParameters(
            sel=faiss.IDSelectorBitmap(np.packbits(passing, bitorder="little"))
        )

    @staticmethod
    def fastest(time: Callable[[], float]) -> float:
        """Time a peer on one thread and on all, and credit it with the better."""
        times = []
        for threads in sorted({1, thread_count()}):
            faiss.omp_set_num_threads(threads)
            times.append(time())
        return min(times)

    def flat(self, code: Codes, k: int, selector: Any = None) -> NDArray[np.int32]:
        """Return the distances of the nearest codes, and no metadata."""
        distances, rows = self._flat.search(code[None], k, params=selector)
        found: NDArray[np.int32] = distances[rows >= 0]
        return found

    def exact(self, vector: Vectors, k: int) -> NDArray[np.float32]:
        """Return the squared distances of the nearest vectors, by FAISS."""
        return np.asarray(self._exact.search(vector[None].astype(np.float32), k)[0][0])

    def usearch(self, vector: Vectors, k: int) -> NDArray[np.float32]:
        """Like `exact`, by USearch, on as many threads as FAISS has been given."""
        metric, threads = usearch.compiled.MetricKind.L2sq, faiss.omp_get_max_threads()
        found = usearch.index.search(self._vectors, vector, k, metric, exact=True, threads=threads)
        return np.asarray(found.distances)

    def lance(self, code: Codes, k: int, where: str | None = None) -> NDArray[np.float32]:
        query = self._lance.search(code).distance_type("hamming").limit(k)
        hits = (query.where(where, prefilter=True) if where else query).to_arrow()
        found: NDArray[np.float32] = hits["_distance"].to_numpy()
        return found
