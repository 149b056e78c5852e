"""One search, in steps: find candidates, merge them, re-rank, drop repeats, and fetch records.

`Plan.candidates` reads each segment, and `merging.merge` puts what they offer in Hamming order.
The later steps are the functions here.
"""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

import numpy as np

from cosfiredb.codes import Vectors
from cosfiredb.columns.schema import Column
from cosfiredb.errors import LimitError, QueryError
from cosfiredb.query.exclusion import distinct
from cosfiredb.query.planning import Plan
from cosfiredb.query.scoring import Example, Scorer
from cosfiredb.query.selection import Selection, number
from cosfiredb.query.tables import hit_columns, to_astropy
from cosfiredb.ranges import Indices
from cosfiredb.storage import Lists, ReadSnapshot

if TYPE_CHECKING:
    from cosfiredb.results.table import Results

# The Hamming order is cut into blocks of this many, and each is re-ranked by itself. So a hit's
# rank does not depend on k, and pages never overlap.
RERANK_BLOCK = 256
MAX_HITS = 1_000_000
MAX_RESULT_ROWS = 10_000_000
MAX_EXAMPLES = 1000


def whole_number(name: str, value: Any, least: int) -> int:
    if isinstance(value, bool) or not isinstance(value, int | np.integer) or value < least:
        raise QueryError(f"{name} is {value!r:.40}. Give a whole number of {least} or more.")
    return int(value)


@dataclass
class Options:
    k: int | None = 10
    offset: int = 0
    max_distance: int | None = None
    rerank: bool = True
    approximate: bool = False
    nprobe: int | None = None
    distinct_arcsec: float | None = None

    def __post_init__(self) -> None:
        for name, least in (("k", 1), ("max_distance", 0), ("nprobe", 1)):
            if getattr(self, name) is not None:
                setattr(self, name, whole_number(name, getattr(self, name), least))
        self.offset = whole_number("offset", self.offset, 0)
        if self.distinct_arcsec is not None:
            self.distinct_arcsec = number("distinct_arcsec", self.distinct_arcsec)
        if self.nprobe is not None and not self.approximate:
            raise QueryError("nprobe tunes an approximate search. Ask for one, or leave it out.")


def _too_many() -> LimitError:
    return LimitError(
        f"A query may rank at most {MAX_HITS:,} sources, and a search return {MAX_RESULT_ROWS:,}. "
        "Lower k or max_distance, or search in several calls."
    )


def _measured_recall(lists: Lists, nprobe: int) -> float | None:
    return next((recall for tried, recall in reversed(lists.recalls) if tried <= nprobe), None)


def candidates(plan: Plan, scorer: Scorer, count: int) -> tuple[Indices, bool]:
    """Return the ``count`` nearest rows but the examples, and whether that list is exact."""
    found, exact = plan.candidates(scorer, count + len(scorer.own_addresses))
    addresses = found.addresses
    for own in scorer.own_addresses:
        addresses = addresses[addresses != own]
    return addresses[:count], exact


def rerank(scorer: Scorer, vectors: Vectors) -> Indices:
    """Return the order in which to list candidates, given their vectors in Hamming order."""
    return np.lexsort((scorer.vector_scores(vectors), np.arange(len(vectors)) // RERANK_BLOCK))


def hits(view: ReadSnapshot, plan: Plan, scorer: Scorer, options: Options) -> tuple[Indices, bool]:
    """Return one query's page of hits, and whether it is exact.

    If dropping repeats leaves too few, the steps run again with more candidates.
    """
    end = view.count if options.k is None else min(options.offset + options.k, view.count)
    if options.k is not None and end > MAX_HITS:
        raise _too_many()
    block = RERANK_BLOCK if options.rerank and scorer.vectors is not None else 1
    count = max(min(end, MAX_HITS + 1), 1)
    while True:
        addresses, exact = candidates(plan, scorer, count + -count % block)
        found = len(addresses)
        if block > 1:
            addresses = addresses[rerank(scorer, view.split(addresses).vectors())]
        if radius := options.distinct_arcsec:
            addresses = addresses[distinct(*view.split(addresses).coordinates(), radius, end)]
        if len(addresses) >= end or found < count:
            return addresses[options.offset : end], exact
        if count > MAX_HITS:
            raise _too_many()
        count = min(4 * found, MAX_HITS + 1)


def fetch(
    view: ReadSnapshot, pages: Mapping[Scorer, Indices], first_rank: int, columns: Sequence[Column]
) -> "Results":
    """Read the records of each query's hits into one table."""
    row_set = view.split(np.concatenate([np.empty(0, np.int64), *pages.values()]))
    codes, (ranks, distances) = row_set.codes(), np.empty((2, len(row_set)), np.int64)
    rows = slice(0, 0)
    for scorer, page in pages.items():
        rows = slice(rows.stop, rows.stop + len(page))
        ranks[rows] = np.arange(first_rank, first_rank + len(page))
        distances[rows] = scorer.distances(codes[rows])
    names = np.array([scorer.name for scorer in pages], str).repeat([*map(len, pages.values())])
    return to_astropy(row_set, columns, before=hit_columns(names, ranks, distances))


def _about(view: ReadSnapshot, examples: Sequence[Example]) -> list[dict[str, Any]]:
    """Describe the examples for a result's ``meta``: each name, and where the stored ones are."""
    about: list[dict[str, Any]] = [{"query": example.name} for example in examples]
    if stored := [row for row, example in enumerate(examples) if example.address is not None]:
        row_set = view.split(np.array([examples[row].address for row in stored]))
        surveys = row_set.texts(view.columns["survey"])
        ra, dec = ([None if x != x else x for x in axis.tolist()] for axis in row_set.coordinates())
        for at, row in enumerate(stored):
            about[row].update(id=examples[row].name, survey=surveys[at], ra=ra[at], dec=dec[at])
    return about


def search(
    selection: Selection,
    liked: list[Example],
    unliked: list[Example] | None,
    options: Options,
    columns: Sequence[Column],
) -> "Results":
    """Search for each liked example; or, if ``unliked`` is not None, for all of them together."""
    view, lists = selection.view, selection.view.manifest.lists
    if unliked is not None and len(liked) + len(unliked) > MAX_EXAMPLES:
        raise LimitError(f"There are over {MAX_EXAMPLES} examples. Choose the most telling.")
    groups = [[example] for example in liked] if unliked is None else [liked]
    if len(groups) * min(options.k or 0, view.count) > MAX_RESULT_ROWS:
        raise _too_many()
    nprobe = (options.nprobe or lists.nprobe) if options.approximate and lists else None
    plan = Plan(selection, nprobe=nprobe, queries=len(groups))

    pages, exact, total = {}, True, 0
    for group in groups:
        scorer = Scorer(group, unliked or [], view.layout, options.max_distance)
        pages[scorer], is_exact = hits(view, plan, scorer, options)
        exact, total = exact and is_exact, total + len(pages[scorer])
        if total > MAX_RESULT_ROWS:
            raise _too_many()

    table = fetch(view, pages, min(options.offset, view.count) + 1, columns)
    table.meta |= {
        "exact": exact,
        "recall": _measured_recall(lists, nprobe) if lists and nprobe and not exact else 1.0,
        "reranked": bool(options.rerank) and any(scorer.vectors is not None for scorer in pages),
        "plan": plan.name if exact else "ivf",
        "queries": _about(view, liked),
    }
    if unliked:
        table.meta["unlike"] = _about(view, unliked)
    return table
