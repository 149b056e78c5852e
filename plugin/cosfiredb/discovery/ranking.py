"""From scores to a page of a ranking, with each galaxy listed once."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

import numpy as np

from cosfiredb.discovery.flags import Reals, flag_column
from cosfiredb.discovery.neighbours import distance_to_nearest
from cosfiredb.discovery.repeats import first_of_each_object
from cosfiredb.discovery.scores import Scores
from cosfiredb.discovery.space import Floats
from cosfiredb.errors import LimitError
from cosfiredb.names import unique_names
from cosfiredb.query.searching import MAX_HITS, whole_number
from cosfiredb.query.selection import Selection, number
from cosfiredb.query.tables import chosen_columns, to_astropy
from cosfiredb.ranges import Indices
from cosfiredb.storage import ReadSnapshot

if TYPE_CHECKING:
    from cosfiredb.results.table import Results

_FEWEST_CANDIDATES, _CANDIDATES_A_ROW = 2000, 8


@dataclass(frozen=True)
class Page:
    """Which rows of a ranking to return, and how to show them."""

    top: int
    offset: int = 0
    distinct_arcsec: float | None = None
    columns: Iterable[str] | None = None
    components: bool = False

    def __post_init__(self) -> None:
        whole_number("top", self.top, 1)
        whole_number("offset", self.offset, 0)
        number("distinct_arcsec", self.distinct_arcsec or 0)

    def end(self, sources: int) -> int:
        if (end := min(self.offset + self.top, sources)) > MAX_HITS:
            raise LimitError(
                f"A ranking holds at most {MAX_HITS:,} sources. "
                "Use 'cosfiredb export' for the anomaly_score of them all."
            )
        return end


def best_rows(view: ReadSnapshot, addresses: Indices, values: Reals, count: int) -> Indices:
    """Return the rows of the ``count`` highest values, in order. Key hashes break ties."""
    rows = np.arange(len(values))
    if count < len(values):
        rows = np.flatnonzero(values >= np.partition(values, -count)[-count])
    return rows[np.lexsort((view.split(addresses[rows]).hashes(), -values[rows]))[:count]]


def page_rows(
    view: ReadSnapshot, addresses: Indices, values: Floats, page: Page, seen: Indices | None = None
) -> tuple[Indices, int]:
    """Return the rows on a page, and how many repeats were passed over down to its end.

    Repeats of the addresses in ``seen`` are passed over too.
    """
    end = page.end(len(addresses))
    if not page.distinct_arcsec or not end:
        return best_rows(view, addresses, values, end)[page.offset :], 0
    seen = addresses[:0] if seen is None else seen
    count = 2 * end
    while True:
        rows = best_rows(view, addresses, values, count)
        row_set = view.split(np.concatenate([seen, addresses[rows]]))
        kept = first_of_each_object(row_set, page.distinct_arcsec, len(seen))[:end]
        if len(kept) == end:
            return rows[kept[page.offset :]], int(kept[-1]) + 1 - end
        if count >= len(addresses):
            return rows[kept[page.offset :]], len(rows) - len(kept)
        count *= 4


def with_columns(table: "Results", columns: Mapping[str, Any]) -> "Results":
    """Insert columns before ``survey``. A catalogue's column of the same name is renamed."""
    table.rename_columns(table.colnames, unique_names(table.colnames, columns))
    for name, values in columns.items():
        table.add_column(values, table.index_column("survey"), name)
    return table


def ranked_table(
    scores: Scores, addresses: Indices, page: Page, own: Mapping[str, Any], meta: Mapping[str, Any]
) -> "Results":
    """Return rank, id, position, the columns in ``own``, percentile, flag and the catalogue's."""
    view, row_set = scores.view, scores.view.split(addresses)
    shown = chosen_columns(view, page.columns, "id", "ra", "dec", "survey")
    ranks = np.arange(1, len(addresses) + 1) + min(page.offset, view.count)
    table = to_astropy(row_set, shown, before={"id": {"rank": ranks}}, meta=meta)
    common = {"percentile": scores.percentiles_at(addresses), "flag": flag_column(row_set)}
    return with_columns(table, {**own, **common})


def rank(
    scores: Scores,
    selection: Selection,
    page: Page,
    *,
    method: str,
    k: int | None,
    exact: bool,
    keep_flagged: bool,
    for_size: bool,
) -> "Results":
    """Rank by ``scores`` or, with ``k``, screen by them and measure the candidates exactly."""
    view = scores.view
    addresses, values = scores.selected(selection, components=page.components)
    if for_size and len(addresses):
        values = scores.for_size(addresses, values)
    if k is not None:
        count = max(_FEWEST_CANDIDATES, _CANDIDATES_A_ROW * page.end(len(addresses)))
        if not exact:
            addresses = addresses[best_rows(view, addresses, values, count)]
        values = distance_to_nearest(scores, addresses, k, keep_flagged=keep_flagged)
    rows, repeats = page_rows(view, addresses, values, page)
    meta = {"ranking": method, "k": k, "for_size": for_size, "repeats": repeats}
    return ranked_table(scores, addresses[rows], page, {"score": values[rows]}, meta)
