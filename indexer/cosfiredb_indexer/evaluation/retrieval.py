"""Rankings as users get them: the references go into a real database, which is searched."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import asdict
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any, Protocol

import numpy as np
from numpy.typing import NDArray

import cosfiredb
from cosfiredb_indexer.evaluation.labelled_codes import LabelledCodes
from cosfiredb_indexer.evaluation.metrics import Ranking

_HITS_AT_ONCE = 200_000


class Rank(Protocol):
    """Ranks the references for each query, down to rank ``k`` or to the last of them."""

    def __call__(
        self, queries: LabelledCodes, *, k: int, own_rows: NDArray[np.intp] | None = None
    ) -> Ranking:
        """``own_rows`` says which reference each query is, to leave it out of its own hits."""
        ...


@contextmanager
def ranker(references: LabelledCodes, *, rerank: bool = True) -> Iterator[Rank]:
    """Keep the references in a temporary database."""
    layout, labels = references.layout, references.labels
    with (
        TemporaryDirectory(prefix="cosfiredb-evaluate-") as folder,
        cosfiredb.create(Path(folder) / "references.db", **asdict(layout)) as db,
    ):
        rows = np.arange(len(labels))
        vectors = references.vectors if layout.vector_bytes else None
        db.add({"id": rows, "row": rows}, codes=references.codes, vectors=vectors)

        def rank(
            queries: LabelledCodes, *, k: int, own_rows: NDArray[np.intp] | None = None
        ) -> Ranking:
            left_out = own_rows is not None
            k = min(k, len(labels) - left_out)
            found, step = [], max(1, _HITS_AT_ONCE // k)
            for start in range(0, len(queries.codes), step):
                part = slice(start, start + step)
                if own_rows is None:
                    vector = queries.vectors[part] if layout.vector_bytes else None
                    asked: dict[str, Any] = {"code": queries.codes[part], "vector": vector}
                else:
                    asked = {"id": list(map(str, own_rows[part]))}
                hits = db.search(**asked, k=k, rerank=rerank, columns=["row"])
                found.append(np.asarray(hits["row"]).reshape(-1, k))
            # Numbers take less room than names in a table of millions of hits.
            numbers = np.unique([*labels, *queries.labels], return_inverse=True)[1]
            known, own = numbers[: len(labels)], numbers[len(labels) :]
            return Ranking.from_labels(own, known[np.vstack(found)], known, leave_one_out=left_out)

        yield rank
