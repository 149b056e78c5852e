"""One search: rank by Hamming distance, re-rank by vector, thin out, cut a page, build a table."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

import numpy as np

from cosfiredb.errors import LimitError, QueryError
from cosfiredb.query.exclusion import distinct
from cosfiredb.query.planning import Plan
from cosfiredb.query.selection import Selection, number
from cosfiredb.query.tables import to_astropy
from cosfiredb.query.target import Example, Target
from cosfiredb.ranges import Indices
from cosfiredb.storage.manifest import Lists
from cosfiredb.storage.schema import Column
from cosfiredb.storage.view import View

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


def _ordered(
    view: View, plan: Plan, target: Target, count: int, rerank: bool
) -> tuple[Indices, bool]:
    """Return at least the first ``count`` hits in their final order, and whether it is exact."""
    if rerank:
        count += -count % RERANK_BLOCK
    places, _, exact = plan.rank(target, count + len(target.own_places))
    for own in target.own_places:
        places = places[places != own]
    places = places[:count]
    if rerank:
        scores = target.vector_scores(view.split(places).vectors())
        places = places[np.lexsort((scores, np.arange(len(places)) // RERANK_BLOCK))]
    return places, exact


def _hits(view: View, plan: Plan, target: Target, options: Options) -> tuple[Indices, bool]:
    end = view.count if options.k is None else min(options.offset + options.k, view.count)
    if options.k is not None and end > MAX_HITS:
        raise _too_many()
    rerank = options.rerank and target.vectors is not None
    count = max(min(end, MAX_HITS + 1), 1)
    while True:
        ranked, exact = _ordered(view, plan, target, count, rerank)
        places = ranked
        if options.distinct_arcsec:
            places = ranked[
                distinct(*view.split(ranked).coordinates(), options.distinct_arcsec, end)
            ]
        if len(places) >= end or len(ranked) < count:
            return places[options.offset : end], exact
        if count > MAX_HITS:
            raise _too_many()
        count = min(4 * len(ranked), MAX_HITS + 1)


def _about(view: View, examples: Sequence[Example]) -> list[dict[str, Any]]:
    about: list[dict[str, Any]] = [{"query": one.name} for one in examples]
    stored = [note for note, one in zip(about, examples, strict=True) if one.place is not None]
    if stored:
        picked = view.split(np.array([one.place for one in examples if one.place is not None]))
        surveys = picked.texts(view.columns["survey"])
        ra, dec = ([None if n != n else n for n in one.tolist()] for one in picked.coordinates())
        for row, note in enumerate(stored):
            note.update(id=note["query"], survey=surveys[row], ra=ra[row], dec=dec[row])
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
    groups = [[one] for one in liked] if unliked is None else [liked]
    if len(groups) * min(options.k or 0, view.count) > MAX_RESULT_ROWS:
        raise _too_many()
    nprobe = (options.nprobe or lists.nprobe) if options.approximate and lists else None
    plan = Plan(selection, nprobe=nprobe, queries=len(groups))

    targets = [Target(group, unliked or [], view.layout, options.max_distance) for group in groups]
    found: list[Indices] = []
    exact, total = True, 0
    for target in targets:
        places, is_exact = _hits(view, plan, target, options)
        found.append(places)
        exact, total = exact and is_exact, total + len(places)
        if total > MAX_RESULT_ROWS:
            raise _too_many()

    picked = view.split(np.concatenate([np.empty(0, np.int64), *found]))
    counts, codes = [len(places) for places in found], picked.codes()
    ranks, distances = np.empty((2, total), np.int64)
    start = 0
    for target, count in zip(targets, counts, strict=True):
        ranks[start : start + count] = np.arange(1, count + 1) + min(options.offset, view.count)
        distances[start : start + count] = target.distances(codes[start : start + count])
        start += count
    names = np.array([target.name for target in targets], str).repeat(counts)
    meta = {
        "exact": exact,
        "recall": _measured_recall(lists, nprobe) if lists and nprobe and not exact else 1.0,
        "reranked": bool(options.rerank) and any(one.vectors is not None for one in targets),
        "plan": plan.name if exact else "ivf",
        "queries": _about(view, liked),
    }
    if unliked:
        meta["unlike"] = _about(view, unliked)
    extra = {0: ("query", names), 1: ("rank", ranks), 5: ("distance", distances)}
    return to_astropy(picked, columns, extra=extra, meta=meta)
