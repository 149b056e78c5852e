"""One search, in steps: find candidates, merge them, drop repeats, and fetch records.

A `Plan` reads each segment, and `merging.merge` puts what they offer in the order of hits.
The later steps are the functions here.
"""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from itertools import accumulate, pairwise
from typing import TYPE_CHECKING, Any

import numpy as np

from cosfiredb.columns.schema import Column
from cosfiredb.errors import LimitError, QueryError
from cosfiredb.query.exclusion import distinct
from cosfiredb.query.galaxies import first_of_each, galaxy_keys, has_galaxies, has_main_row
from cosfiredb.query.merging import Candidates
from cosfiredb.query.planning import Plan
from cosfiredb.query.scoring import Example, Scorer
from cosfiredb.query.selection import Selection, number
from cosfiredb.query.tables import fits_beside_hits, hit_columns, to_astropy
from cosfiredb.ranges import slices
from cosfiredb.storage import ReadSnapshot
from cosfiredb.storage.scan import Hashes

if TYPE_CHECKING:
    from cosfiredb.results.table import Results

MAX_HITS = 1_000_000
MAX_RESULT_ROWS = 10_000_000
MAX_EXAMPLES = 1000

_CANDIDATES_AT_ONCE = 1 << 21
_NAMED_IN_A_NOTE = 3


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
    components: bool = False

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


def _galaxy_keys(
    view: ReadSnapshot, scorers: Sequence[Scorer], found: Sequence[Candidates]
) -> list[tuple[Hashes, Hashes]]:
    """Return, for each query, the galaxies of its stored examples and of its candidates."""
    addresses = [
        part
        for scorer, own in zip(scorers, found, strict=True)
        for part in (np.array(scorer.own_addresses, np.int64), own.addresses)
    ]
    keys = galaxy_keys(view.split(np.concatenate(addresses)))
    parts = [keys[at:to] for at, to in pairwise([0, *accumulate(map(len, addresses))])]
    return list(zip(parts[::2], parts[1::2], strict=True))


def _once_each(selection: Selection, found: Candidates, keys: Hashes) -> Candidates:
    """Keep each galaxy's main row if that passes the filters, and otherwise its first."""
    if (keep := keys == found.hashes).all():
        return found
    # A main row that is among the candidates is known to pass. The rest are looked up.
    mains = np.sort(found.hashes)
    unknown = np.flatnonzero(mains.take(mains.searchsorted(keys), mode="clip") != keys)
    if not len(unknown):
        return found.take(keep)
    unknown = unknown[first_of_each(keys[unknown])]
    keep[unknown] = ~has_main_row(selection.view, keys[unknown], selection.accepted)
    return found.take(keep)


def without_repeats(
    selection: Selection, found: Candidates, keys: tuple[Hashes, Hashes], options: Options
) -> Candidates:
    """Drop the candidates that repeat an example or a better hit, given their `_galaxy_keys`."""
    view, (of_examples, galaxies) = selection.view, keys
    if len(of_examples):
        is_one = len(of_examples) == 1
        is_other = galaxies != of_examples[0] if is_one else ~np.isin(galaxies, of_examples)
        found, galaxies = found.take(is_other), galaxies[is_other]
    if not options.components:
        found = _once_each(selection, found, galaxies)
    if radius := options.distinct_arcsec:
        positions = view.split(found.addresses).coordinates()
        found = found.take(distinct(*positions, radius, _page_end(view, options)))
    return found


def _page_end(view: ReadSnapshot, options: Options) -> int:
    end = view.count if options.k is None else min(options.offset + options.k, view.count)
    if options.k is not None and end > MAX_HITS:
        raise _too_many()
    return end


def pages_of(
    selection: Selection, plan: Plan, scorers: Sequence[Scorer], options: Options
) -> tuple[dict[Scorer, Candidates], bool]:
    """Return each query's page of hits, and whether all are exact.

    The queries for which dropping repeats leaves too few go round again with more candidates.
    """
    view, end = selection.view, _page_end(selection.view, options)
    spare = end if has_galaxies(view) and not options.components else 0
    own = max((len(scorer.own_addresses) for scorer in scorers), default=0)
    count, left = max(min(end + spare, MAX_HITS + 1), 1) + own, list(scorers)
    pages, exact, total = {}, True, 0
    while left:
        for part in slices(len(left), max(_CANDIDATES_AT_ONCE // count, 1)):
            found, are_exact = zip(*plan.candidates_of_each(left[part], count), strict=True)
            each = zip(
                left[part], found, are_exact, _galaxy_keys(view, left[part], found), strict=True
            )
            for scorer, candidates, is_exact, keys in each:
                kept = without_repeats(selection, candidates, keys, options)
                if len(kept.addresses) >= end or len(candidates.addresses) < count:
                    pages[scorer] = kept.take(slice(options.offset, end))
                    exact, total = exact and is_exact, total + len(pages[scorer].addresses)
                if total > MAX_RESULT_ROWS or (options.k is None and len(kept.scores) > MAX_HITS):
                    raise _too_many()
        left = [scorer for scorer in left if scorer not in pages]
        if left and count > MAX_RESULT_ROWS:
            raise _too_many()
        count *= 4
    return {scorer: pages[scorer] for scorer in scorers}, exact


def fetch(
    view: ReadSnapshot,
    pages: Mapping[Scorer, Candidates],
    first_rank: int,
    columns: Sequence[Column],
) -> "Results":
    """Read the records of each query's hits into one table."""
    addresses = [page.addresses for page in pages.values()]
    row_set = view.split(np.concatenate([np.empty(0, np.int64), *addresses]))
    codes, (ranks, distances) = row_set.codes(), np.empty((2, len(row_set)), np.int64)
    rows, scores = slice(0, 0), np.empty(len(row_set))
    for scorer, page in pages.items():
        rows = slice(rows.stop, rows.stop + len(page.scores))
        ranks[rows] = np.arange(first_rank, first_rank + len(page.scores))
        distances[rows], scores[rows] = scorer.distances(codes[rows]), page.scores
    names = np.array([scorer.name for scorer in pages], str).repeat([*map(len, addresses)])
    shown = [column for column in columns if fits_beside_hits(column.name)]
    return to_astropy(row_set, shown, before=hit_columns(names, ranks, distances, scores))


def _poor_matches(pages: Mapping[Scorer, Candidates], limit: float) -> list[str]:
    """Return a note on the queries of one example whose best hit is beyond ``limit``, if any."""
    names = [
        scorer.name
        for scorer, page in pages.items()
        if scorer.is_single and len(page.scores) and page.scores[0] > limit
    ]
    more = f" and {len(names) - _NAMED_IN_A_NOTE:,} more" if names[_NAMED_IN_A_NOTE:] else ""
    note = (
        f"Nothing here looks much like {', '.join(names[:_NAMED_IN_A_NOTE])}{more}: even the best "
        f"hit is a poor match, with a dissimilarity over {limit:.3g}."
    )
    return [note] if names else []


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
    scorers = [
        Scorer(group, unliked or [], view.layout, options.max_distance, rerank=options.rerank)
        for group in groups
    ]
    by_vectors, nprobe = any(scorer.vectors is not None for scorer in scorers), None
    # An index that has no recall to report in this order is not used.
    if options.approximate and lists and (lists.vector_recalls or not by_vectors):
        nprobe = options.nprobe or lists.default_nprobe(by_vectors=by_vectors)
    plan = Plan(selection, nprobe=nprobe, queries=len(groups), by_vectors=by_vectors)

    pages, exact = pages_of(selection, plan, scorers, options)
    table = fetch(view, pages, min(options.offset, view.count) + 1, columns)
    recall = lists.recall(nprobe, by_vectors=by_vectors) if lists and nprobe and not exact else 1.0
    table.meta |= {
        "exact": exact,
        "recall": recall,
        "reranked": by_vectors,
        "plan": plan.name if exact else "ivf",
        "queries": _about(view, liked),
    }
    limit = view.manifest.poor_match
    if limit and by_vectors and not options.offset and (notes := _poor_matches(pages, limit)):
        table.meta["notes"] = notes
    if unliked:
        table.meta["unlike"] = _about(view, unliked)
    return table
