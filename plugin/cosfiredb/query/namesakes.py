"""Find the sources that a user names by id, and say when others were given the same id."""

from collections.abc import Iterator
from itertools import islice
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from cosfiredb.columns.schema import ID, SURVEY
from cosfiredb.columns.tables import key_texts, survey_texts
from cosfiredb.errors import NotFoundError
from cosfiredb.notices import warn
from cosfiredb.ranges import Indices
from cosfiredb.storage import MISSING, ReadSnapshot
from cosfiredb.storage.scan import short_hashes, stems

_MOST_LISTED = 5


def _notes(view: ReadSnapshot, surveys: pa.Array, ids: pa.Array) -> Iterator[str]:
    """Yield a sentence for each id that has namesakes in its survey."""
    hashes = short_hashes(surveys, ids)
    spans = []
    for segment in view.segments:
        known = segment.namesakes[0]
        spans.append((segment, known.searchsorted(hashes), known.searchsorted(hashes, "right")))
    for row in np.flatnonzero(sum(stops - starts for _, starts, stops in spans)).tolist():
        others = []
        for segment, starts, stops in spans:
            offsets = segment.alive(segment.namesakes[1][starts[row] : stops[row]].astype(np.int64))
            found, same = segment.read(ID, offsets), segment.read(SURVEY, offsets)
            same = pc.and_(pc.equal(same, surveys[row]), pc.equal(stems(found), ids[row]))
            others += found.filter(same).to_pylist()
        if others:
            listed = ", ".join(f"{id_!r:.100}" for id_ in sorted(others)[:_MOST_LISTED])
            more = f" and {len(others) - _MOST_LISTED:,} more" if others[_MOST_LISTED:] else ""
            yield f"Other sources came with the id {ids[row].as_py()!r:.100}: {listed}{more}."


def locate_named(
    view: ReadSnapshot, ids: Any, survey: Any = None, *, missing_ok: bool = False
) -> Indices:
    """Find sources by id, and warn of namesakes: ``7@J1019+29`` or ``7~2`` if 7 is asked for."""
    if not any(len(segment.namesakes[0]) for segment in view.segments):
        return view.locate(ids, survey, missing_ok=missing_ok)
    ids = key_texts(ids, "id")
    try:
        addresses = view.locate(ids, survey, missing_ok=missing_ok)
    except NotFoundError as error:
        lost = ids.filter(view.locate(ids, survey, missing_ok=True) == MISSING)[0].as_py()
        names = survey_texts(list(view.manifest.surveys), len(view.manifest.surveys))
        if note := next(_notes(view, names, pa.repeat(lost, len(names))), None):
            raise NotFoundError(f"{error} {note}") from None
        raise
    row_set = view.split(np.unique(addresses[addresses != MISSING]))
    notes = _notes(view, row_set.read(SURVEY), row_set.read(ID))
    for note in islice(notes, _MOST_LISTED):
        warn(f"{note} The first to arrive is used. For another, give its whole id.")
    if next(notes, None):
        warn("More of the ids given were also the ids of other sources.")
    return addresses
