"""The sources that the rows of a person's table, or list of ids, name."""

import json
from collections import Counter
from contextlib import suppress
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from cosfiredb.database import Database
from cosfiredb.errors import InputError
from cosfiredb_indexer.catalogues import read_table
from cosfiredb_indexer.labelling import find_named, read_ids, read_positions

_LARGEST_LIST_BYTES = 64 << 20


class NamedSources(NamedTuple):
    """The id and survey of each row that names a source, and the others' numbers, from 1."""

    ids: list[str]
    surveys: list[str]
    lost_rows: list[int]


def read_sources_named(path: Path, db: Database, survey: str | None) -> NamedSources:
    """Match each row as `Database.match` does: by its position, or by its id."""
    if survey is not None and survey not in db.surveys:
        raise InputError(f"{db.path} has no survey {survey!r}. It has: {', '.join(db.surveys)}.")
    rows = _listed(path, db) or _tabled(path, db)
    if not (count := len(rows["id"])):
        return NamedSources([], [], [])
    found = db.match(rows | ({"survey": [survey] * count} if survey else {})).to_pydict()
    if not found["id"]:
        raise InputError(f"{path}: no row names a source of {db.path.name}. Check its ids.")
    row, times = Counter(found["place"]).most_common(1)[0]
    if times > 1:
        raise InputError(
            f"{path}: the id of row {row + 1} is in more than one survey. "
            "Add a survey column, or give --survey."
        )
    lost = sorted(set(range(count)).difference(found["place"]))
    return NamedSources(found["id"], found["survey"], [row + 1 for row in lost])


def _listed(path: Path, db: Database) -> dict[str, Any] | None:
    """Read what is no table: an id a line, or the JSON that our verbs write."""
    text = ""
    with suppress(OSError, UnicodeError):
        if path.is_file() and path.stat().st_size <= _LARGEST_LIST_BYTES:
            text = path.read_text("utf-8-sig")
    if path.suffix.lower() == ".json":
        with suppress(ValueError, LookupError, TypeError, AttributeError, RecursionError):
            content = json.loads(text)
            hits = content["hits" if "hits" in content else "rows"]
            return {
                "id": [hit["id"] for hit in hits],
                "survey": [hit.get("survey") for hit in hits],
            }
    lines = [line for line in map(str.strip, text.splitlines()) if line and line[0] != "#"]
    # In a table, even of one column, the first line is a heading and not an id.
    return {"id": lines} if lines and len(db.match({"id": lines[:1]})) else None


def _tabled(path: Path, db: Database) -> dict[str, Any]:
    table = read_table(path)
    ids, (ra, dec) = read_ids(table, db), read_positions(path, len(table))
    if ids is None and len(table) and np.isnan(ra).all():
        raise InputError(f"{path} has no ids and no positions. Name a column id, or ra and dec.")
    nothing = [None] * len(table)
    surveys = find_named(table, ("survey",)) or nothing
    return {"id": ids or nothing, "ra": ra, "dec": dec, "survey": surveys}
