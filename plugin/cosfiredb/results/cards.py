"""From a table of results and its database to a gallery."""

from collections import Counter, defaultdict
from collections.abc import Iterator, Mapping, Sequence
from typing import TYPE_CHECKING, Any

import numpy as np

from cosfiredb.errors import QueryError
from cosfiredb.results.gallery import HTML_CARDS, Card, Gallery, Row, cards_to_show
from cosfiredb.results.pictures import picture_of, pictures_of
from cosfiredb.results.text import RERANKED_NOTE, approximation_note, counted
from cosfiredb.results.writers import json_rows

if TYPE_CHECKING:
    from astropy.table import Table

Sources = Any  # A Database. It imports this package, which therefore cannot name its type.

_MOST_EXAMPLES = 32
_MOST_SKIPPED = 5
_ORDINARY = 5
_RANKING_TITLES = {"interest": "The most interesting sources", "suggestions": "Sources to label"}
_CARD_COLUMNS = (
    *("id", "survey", "rank", "dissimilarity", "distance", "score", "likely_class", "label"),
    *("flux_mjy", "size_arcsec", "ra", "dec", "percentile", "given", "flag", "probability"),
    *("n_components", "object_flux_mjy", "object_size_arcsec"),
)


def cards_of(table: "Table", db: Sources, *, badge: str = "") -> list[Card]:
    """Return a card for each row. Surveys are named only if the database has several."""
    if "id" not in table.colnames:
        raise QueryError("A gallery needs the column id. Keep it among the columns.")
    names = [name for name in _CARD_COLUMNS if name in table.colnames]
    return _cards({name: table[name] for name in names}, db, badge)


def _cards(columns: Any, db: Sources, badge: str) -> list[Card]:
    records = json_rows(columns)
    if not records:
        return []
    surveys = [record["survey"] for record in records] if "survey" in records[0] else None
    ids = [record["id"] for record in records]
    thumbnails, pictures = db.thumbnails(ids, survey=surveys), pictures_of(db, ids, survey=surveys)
    unsaid = {"survey": None} if len(db.surveys) < 2 else {}
    return [
        Card(record | unsaid, thumbnail, badge, picture)
        for record, thumbnail, picture in zip(records, thumbnails, pictures, strict=True)
    ]


def gallery_of(
    table: "Table",
    db: Sources,
    *,
    title: str | None = None,
    notes: Sequence[str] = (),
    max_cards: int = HTML_CARDS,
) -> Gallery:
    """Show each query beside its hits, each anomaly beside the ordinary sources most like it,
    or, for any other table of sources, just the sources."""
    if "ranking" in table.meta and "survey" in table.colnames:
        return _ranking_gallery(table, db, title, notes, max_cards)
    is_search = {"query", "rank"} <= set(table.colnames)
    groups = _groups(table) if is_search else {("", 0): list(range(len(table)))}
    draw_queries = getattr(table, "query_images", None)
    pictures = draw_queries() if draw_queries else {}
    asked: Mapping[str, Any] = table.meta if is_search else {}
    liked, unliked = asked.get("queries", []), asked.get("unlike", [])
    leads = dict(zip(_numbered([note["query"] for note in liked]), liked, strict=True))

    rows = []
    if leads and (unliked or not groups.keys() <= leads.keys()):
        marked = [(note, "Like") for note in liked] + [(note, "Unlike") for note in unliked]
        cards = [_example_card(*pair, db, pictures) for pair in marked[:_MOST_EXAMPLES]]
        rows.append(Row(None, cards, "Examples", len(marked) - len(cards)))
        leads = {}
    elif not groups:
        groups = {key: [] for key in leads}
    caption = "Hits" if rows else ""
    counts = cards_to_show([len(indices) for indices in groups.values()], max_cards)
    for (key, indices), count in zip(groups.items(), counts, strict=False):
        lead = _example_card(leads[key], "Query", db, pictures) if key in leads else None
        cards = cards_of(table[np.array(indices[:count], int)], db)
        rows.append(Row(lead, cards, caption, len(indices) - count))

    if title is None and not is_search:
        title = f"Sources in {db.path.name}"
    elif title is None:
        subject = liked[0]["query"] if len(liked) == 1 else f"{len(liked):,} queries"
        title = f"Sources like {subject if leads else asked.get('kind', 'the examples')}"
    notes = [_summary(table, db, "hit" if is_search else "source"), *notes, *_remarks(table.meta)]
    return Gallery(title, rows, notes, len(groups) - len(counts))


def _ranking_gallery(
    table: "Table", db: Sources, title: str | None, notes: Sequence[str], max_cards: int
) -> Gallery:
    shown = table[: max(max_cards // (_ORDINARY + 1), 1)]
    leads = cards_of(shown, db)
    # Some may have been removed since they were ranked.
    here = db.lookup(shown["id"], survey=shown["survey"])["place"].to_pylist()
    asked = shown[np.array(here, int)]
    near = db.ordinary_neighbours(asked["id"], survey=asked["survey"], k=_ORDINARY)
    near.remove_column("rank")
    cards, each = cards_of(near, db), len(near) // max(len(here), 1)
    beside = {index: cards[n * each : (n + 1) * each] for n, index in enumerate(here)}
    rows = [Row(lead, beside.get(index, [])) for index, lead in enumerate(leads)]
    heading = _RANKING_TITLES.get(table.meta["ranking"], "Anomalies")
    beside_note = "Beside each are the ordinary sources most like it."
    notes = [_summary(table, db, "source"), *notes, beside_note]
    return Gallery(title or f"{heading} in {db.path.name}", rows, notes, len(table) - len(shown))


def _numbered(keys: Sequence[Any]) -> Iterator[tuple[Any, int]]:
    seen: Counter[Any] = Counter()
    for key in keys:
        yield key, seen[key]
        seen[key] += 1


def _groups(table: "Table") -> dict[tuple[str, int], list[int]]:
    """Return the rows of each query. Where two share a name, a repeated rank starts the next."""
    pairs = list(zip(table["query"].tolist(), table["rank"].tolist(), strict=True))
    groups = defaultdict(list)
    for index, ((name, _), repeat) in enumerate(_numbered(pairs)):
        groups[name, repeat].append(index)
    return dict(groups)


def _summary(table: "Table", db: Sources, noun: str) -> str:
    meta = table.meta
    names = {"project": "project", "database_version": "version", "model": "model"}
    facts = [f"{name} {meta[key]}" for key, name in names.items() if meta.get(key) is not None]
    return " · ".join([f"{counted(len(table), noun)} from {db.path.name}", *facts])


def _remarks(meta: Mapping[str, Any]) -> list[str]:
    skipped = list(meta.get("skipped", {}))
    lines = [RERANKED_NOTE if meta.get("reranked") else None, approximation_note(meta)]
    lines += meta.get("notes", [])[:1] if "kind" in meta else []
    if skipped:
        names = ", ".join(skipped[:_MOST_SKIPPED]) + (", …" if skipped[_MOST_SKIPPED:] else "")
        lines.append(f"{counted(len(skipped), 'image')} could not be searched for: {names}")
    return [line for line in lines if line]


def _example_card(
    note: Mapping[str, Any], badge: str, db: Sources, pictures: Mapping[str, bytes]
) -> Card:
    if "id" not in note:
        thumbnail = pictures.get(note["query"])
        return Card({"id": note["query"]}, thumbnail, badge, picture_of(thumbnail))
    found = db.lookup(note["id"], survey=note["survey"], columns=_CARD_COLUMNS)
    # The source may have been removed since the search.
    return _cards(found, db, badge)[0] if len(found) else Card({"id": note["id"]}, None, badge)
