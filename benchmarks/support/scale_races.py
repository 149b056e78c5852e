"""The queries of the scale benchmark, each timed beside its peer and checked against it."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import partial
from typing import TYPE_CHECKING, Any

import numpy as np

import cosfiredb
from benchmarks.support.common import median_seconds, verdict
from benchmarks.support.scale_sources import Sources, is_compact
from cosfiredb.sky import separation_deg

if TYPE_CHECKING:
    from benchmarks.support.scale_peers import Peers

K = 100
QUERIES = 100
PEER_QUERIES = 4  # their time does not depend on the query
CHECKED_QUERIES = 25
BATCH_QUERIES = 10_000
FLAT, SELECTOR = "IndexBinaryFlat", "Flat with a selector"

Row = tuple[str, ...]
Filter = Callable[[int], dict[str, Any]]


def mean_ms(query: Callable[[int], object], numbers: Sequence[int]) -> float:
    """Return the mean time of a query, in the median of three passes over them all."""
    return 1000 * median_seconds(lambda: [query(n) for n in numbers], repeats=3) / len(numbers)


@dataclass(frozen=True)
class Workload:
    """Real codes that are not in the database, and the filters to search them with."""

    queries: Sources
    bright_mjy: float

    def cone(self, number: int) -> tuple[float, float, float]:
        return number * 137.5 % 360, 5 + number * 31.7 % 80, 1.0

    @property
    def where(self) -> str:
        return f"flux_mjy > {self.bright_mjy}"

    @property
    def filters(self) -> dict[str, Filter]:
        return {
            "unfiltered": lambda _: {},
            "1% pass": lambda _: {"where": self.where},
            "1-degree cone": lambda number: {"cone": self.cone(number)},
        }

    @property
    def kinds(self) -> dict[str, list[int]]:
        """The numbers of the queries of each kind. Other rows take the first, as they come."""
        compact = is_compact(self.queries)
        both = {"resolved": ~compact, "compact": compact}
        return {kind: np.flatnonzero(own)[:QUERIES].tolist() for kind, own in both.items()}

    def search(self, db: cosfiredb.Database, number: int | slice, **options: Any) -> Any:
        code, vector = self.queries.codes[number], self.queries.vectors[number]
        return db.search(code=code, vector=vector, k=K, **options)

    def time(
        self,
        db: cosfiredb.Database,
        filtered: str = "unfiltered",
        numbers: Sequence[int] = range(QUERIES),
        **options: Any,
    ) -> float:
        filter_ = self.filters[filtered]
        return mean_ms(lambda n: self.search(db, n, **filter_(n), **options), numbers)


def ratio_row(query: str, own_ms: float, peer: str, peer_ms: float, target: float = 0) -> Row:
    ratio = peer_ms / own_ms
    judged = (f"{target:g}", verdict(ratio >= target)) if target else ("", "")
    return query, f"{own_ms:.2f}", peer, f"{peer_ms:.2f}", f"{ratio:.1f}", *judged


def _peer_ms(peers: "Peers", query: Callable[[int], Any]) -> float:
    return peers.fastest(partial(mean_ms, query, range(PEER_QUERIES)))


def agreement(db: cosfiredb.Database, peers: "Peers", workload: Workload) -> list[Row]:
    """Give the share of ranks at which the hit is as far from the query as brute force's is."""
    rows: list[Row] = []
    for kind, numbers in workload.kinds.items():
        same = []
        for number in numbers[:CHECKED_QUERIES]:
            vector = workload.queries.vectors[number]
            found = db.codes(workload.search(db, number, components=True)["id"])[1]
            same.append(((found.astype(int) - vector) ** 2).sum(axis=1) == peers.exact(vector, K))
        rows.append((kind, f"{np.mean(same):.4f}", "1", verdict(bool(np.all(same)))))
    return rows


def race_unfiltered(db: cosfiredb.Database, peers: "Peers", workload: Workload) -> list[Row]:
    codes, vectors = workload.queries.codes, workload.queries.vectors
    if not np.array_equal(peers.usearch(vectors[0], K), peers.exact(vectors[0], K)):
        raise SystemExit("USearch and FAISS disagree.")
    rows, flat_ms = [], _peer_ms(peers, lambda n: peers.flat(codes[n], K))
    for (kind, numbers), target in zip(workload.kinds.items(), (5, 1.5), strict=True):
        rows.append(ratio_row(kind, workload.time(db, numbers=numbers), FLAT, flat_ms, target))
    rows.append(ratio_row("all, Hamming order", workload.time(db, rerank=False), FLAT, flat_ms, 2))
    exact = {
        "FAISS, exact on the vectors": _peer_ms(peers, lambda n: peers.exact(vectors[n], K)),
        "USearch, exact on the vectors": _peer_ms(peers, lambda n: peers.usearch(vectors[n], K)),
    }
    own_ms = workload.time(db)
    for peer, peer_ms in exact.items():
        rows.append(ratio_row("all", own_ms, peer, peer_ms, 10 * (peer_ms == min(exact.values()))))
    return rows


def _check_hamming(
    db: cosfiredb.Database, workload: Workload, filtered: str, peer: Callable[[int], Any]
) -> None:
    for number in range(PEER_QUERIES):
        options = {"rerank": False, "components": True, **workload.filters[filtered](number)}
        if not np.array_equal(workload.search(db, number, **options)["distance"], peer(number)):
            raise SystemExit(f"A peer and cosfiredb disagree on query {number}, {filtered}.")


def race_filtered(db: cosfiredb.Database, peers: "Peers", workload: Workload) -> list[Row]:
    codes, ra, dec = workload.queries.codes, peers.column("ra"), peers.column("dec")
    bright = peers.selector(peers.column("flux_mjy") > workload.bright_mjy)
    cones = [
        peers.selector(separation_deg(ra, dec, *workload.cone(number)[:2]) <= 1)
        for number in range(PEER_QUERIES)
    ]
    races: list[tuple[str, Callable[[int], Any], float]] = [
        ("1% pass", lambda n: peers.flat(codes[n], K, bright), 8),
        ("1-degree cone", lambda n: peers.flat(codes[n], K, cones[n]), 15),
    ]
    rows = []
    for name, peer, target in races:
        _check_hamming(db, workload, name, peer)
        rows.append(
            ratio_row(name, workload.time(db, name), SELECTOR, _peer_ms(peers, peer), target)
        )
    return rows


def race_batch(db: cosfiredb.Database, batch: Workload) -> list[Row]:
    count = len(batch.queries.codes)
    batch.search(db, slice(count // 20))  # compiles
    hits: list[Any] = []
    seconds = median_seconds(lambda: hits.append(batch.search(db, slice(count))), repeats=1)
    for number in range(CHECKED_QUERIES):
        if list(hits[0]["id"][number * K :][:K]) != list(batch.search(db, number)["id"]):
            raise SystemExit(f"A batch and a single search disagree on query {number}.")
    alone_ms = batch.time(db, numbers=range(2 * QUERIES))
    return [ratio_row(f"in a batch of {count:,}", 1000 * seconds / count, "alone", alone_ms, 4)]


def race_lance(db: cosfiredb.Database, peers: "Peers", workload: Workload) -> list[Row]:
    rows = []
    for name, where in (("unfiltered", None), ("1% pass", workload.where)):

        def peer(number: int, where: str | None = where) -> Any:
            return peers.lance(workload.queries.codes[number], K, where)

        _check_hamming(db, workload, name, peer)
        peer_ms = mean_ms(peer, range(PEER_QUERIES))
        rows.append(ratio_row(name, workload.time(db, name), "LanceDB", peer_ms, 5))
    return rows


def race_ivf(copy: cosfiredb.Database, peers: "Peers", workload: Workload) -> list[Row]:
    """Time the default number of lists in each order, and measure their recall again."""
    flat_ms = _peer_ms(peers, lambda n: peers.flat(workload.queries.codes[n], K))
    rows = [ratio_row("exact, under IVF", workload.time(copy), FLAT, flat_ms)]
    for order, rerank, target in (("default", True, 0), ("Hamming", False, 10)):
        search = partial(workload.search, copy, slice(QUERIES), rerank=rerank)
        last, rough = search()["dissimilarity"][K - 1 :: K], search(approximate=True)
        recall = np.mean(rough["dissimilarity"] <= last.repeat(K))
        name = f"IVF, {order} order, recall {recall:.3f} (it reports {rough.meta['recall']:.3f})"
        own_ms = workload.time(copy, approximate=True, rerank=rerank)
        rows.append(ratio_row(name, own_ms, FLAT, flat_ms, target))
    return rows
