"""What the quality benchmark compares: cosfiredb and its peers, behind one question."""

import csv
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack
from dataclasses import dataclass, replace
from functools import cache
from pathlib import Path
from tempfile import mkdtemp
from typing import Any, Protocol

import numpy as np
from numpy.typing import NDArray

import cosfiredb
from benchmarks.datasets import Row, catalogue, read_map, read_picture
from benchmarks.peers import PEERS, Picture, peer_features, render
from cosfiredb.database import Database
from cosfiredb.encoders.model import Model
from cosfiredb.errors import InputError
from cosfiredb_indexer.ingest import ingest

Hits = list[list[str]]


@dataclass(frozen=True)
class Catalogued:
    """Queries that reach cosfiredb through ``ingest``, with their catalogue's sizes."""

    ids: Sequence[str]
    catalogue: Path
    mosaics: Sequence[Path] = ()


class System(Protocol):
    """Each method gives the ids of each query's k best references; none if it was rejected."""

    def by_image(self, references: list[Row], queries: list[Row], k: int) -> Hits: ...

    def by_id(self, references: list[Row], k: int) -> Hits:
        """Search for each reference, with itself left out."""
        ...

    def by_catalogue(self, references: list[Row], queries: Catalogued, k: int) -> Hits | None:
        """None for a system that has no use for a catalogue."""
        ...


def write_catalogue(path: Path, rows: list[Row], columns: Sequence[str]) -> Path:
    with path.open("w", newline="") as file:
        writer = csv.DictWriter(file, columns, extrasaction="ignore")
        writer.writeheader()
        writer.writerows(rows)
    return path


class Databases:
    """Databases made by ``ingest`` with one model and default settings, each made once."""

    def __init__(self, model: Model, folder: Path, stack: ExitStack) -> None:
        self._model, self._folder, self._stack = model, folder, stack
        self._made: dict[object, Database] = {}

    def of_rows(self, rows: list[Row]) -> Database:
        key = tuple(row["id"] for row in rows)
        if key not in self._made:
            listing = write_catalogue(self._folder / "references.csv", rows, ["id", "path"])
            self._made[key] = self._ingest(listing, ())
        return self._made[key]

    def of_catalogue(self, sources: Catalogued) -> Database:
        if sources.catalogue not in self._made:
            self._made[sources.catalogue] = self._ingest(sources.catalogue, sources.mosaics)
        return self._made[sources.catalogue]

    def _ingest(self, listing: Path, images: Sequence[Path]) -> Database:
        path = Path(mkdtemp(dir=self._folder)) / "sources.db"
        summary = ingest(path, images, catalogue=listing, model=self._model, workers=1)
        if not summary.ok:
            raise SystemExit("\n".join([*summary.lines(), *summary.failed.values()]))
        return self._stack.enter_context(cosfiredb.open(path))


@dataclass(frozen=True)
class Cosfire:
    """Ingests the references, and calls ``search`` as a user would."""

    databases: Databases
    rerank: bool = True

    def by_image(self, references: list[Row], queries: list[Row], k: int) -> Hits:
        db = self.databases.of_rows(references)
        return [self._search(db, k, image=Path(row["path"])) for row in queries]

    def by_id(self, references: list[Row], k: int) -> Hits:
        db = self.databases.of_rows(references)
        return [self._search(db, k, id=row["id"]) for row in references]

    def by_catalogue(self, references: list[Row], queries: Catalogued, k: int) -> Hits:
        db, own = self.databases.of_rows(references), self.databases.of_catalogue(queries)
        ids = list(own.select(columns=["id"])["id"])
        stored = dict(zip(ids, zip(*own.codes(ids), strict=True), strict=True))
        return [
            self._search(
                db,
                k,
                code=stored[name][0],
                vector=stored[name][1] if own.layout.vector_bytes else None,
            )
            if name in stored
            else []
            for name in queries.ids
        ]

    def _search(self, db: Database, k: int, **query: Any) -> list[str]:
        try:
            return list(db.search(**query, k=k, rerank=self.rerank, columns=["id"])["id"])
        except InputError:
            return []


@dataclass(frozen=True)
class Peer:
    """Ranks by the inner product of ``embed``'s rows. Ties keep the references' shuffled order."""

    embed: Callable[[list[Row]], NDArray[np.float32]]

    def by_image(self, references: list[Row], queries: list[Row], k: int) -> Hits:
        return _best(self.embed(queries) @ self.embed(references).T, references, k)

    def by_id(self, references: list[Row], k: int) -> Hits:
        embedded = self.embed(references)
        likeness = embedded @ embedded.T
        np.fill_diagonal(likeness, -np.inf)
        return _best(likeness, references, k)

    def by_catalogue(self, references: list[Row], queries: Catalogued, k: int) -> None:
        return None


def _best(likeness: NDArray[np.float32], references: list[Row], k: int) -> Hits:
    order = np.argsort(-likeness, axis=1, kind="stable")[:, :k]
    return [[references[place]["id"] for place in places] for places in order]


@cache
def _picture(path: str) -> Picture:
    return render(read_map(path)) if path.endswith(".fits") else read_picture(path)


def peers() -> Iterator[tuple[str, Peer]]:
    """Yield each network by its float features, and then with the paper's hashing network."""
    for title, name in PEERS.items():

        def features(rows: list[Row], name: str = name) -> NDArray[np.float32]:
            return peer_features(name, [_picture(row["path"]) for row in rows])

        yield title, Peer(features)
        yield f"{title}, hashed", _hashed(features)


def _hashed(features: Callable[[list[Row]], NDArray[np.float32]]) -> Peer:
    from benchmarks.quality_hashers import cached_hasher
    from cosfiredb_indexer.training.paper.preset import PAPER_SETTINGS, LabelledDescriptors

    training, validation = (
        LabelledDescriptors(features(rows), np.array([row["label"] for row in rows]))
        for rows in (catalogue("first-galaxies", split=split) for split in ("train", "valid"))
    )
    # A peer gets the better of raw and standardised inputs, judged on the validation split.
    trained = [
        cached_hasher(training, validation, replace(PAPER_SETTINGS, standardise=choice), seed=0)
        for choice in (False, True)
    ]
    hasher, _ = max(trained, key=lambda entry: entry[1])

    def signs(rows: list[Row]) -> NDArray[np.float32]:
        bits = np.unpackbits(hasher.hash(features(rows)).codes, axis=1)
        return np.where(bits, 1, -1).astype(np.float32)

    return Peer(signs)
