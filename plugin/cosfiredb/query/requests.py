"""From the arguments of a search, or of a read in chunks, to its tables."""

from collections.abc import Iterable, Iterator, Mapping
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np
import pyarrow as pa

from cosfiredb.codes import Codes, Vectors
from cosfiredb.columns.tables import key_texts
from cosfiredb.errors import QueryError
from cosfiredb.query import searching
from cosfiredb.query.examples import ExampleReader
from cosfiredb.query.scoring import Example
from cosfiredb.query.searching import Options, whole_number
from cosfiredb.query.selection import Filters, Selection
from cosfiredb.query.tables import arrow_schema, chosen_columns, to_arrow
from cosfiredb.ranges import Indices
from cosfiredb.storage import ReadSnapshot, RowSet

if TYPE_CHECKING:
    from cosfiredb.results.table import Results

CHUNK_ROWS = 65_536
DEFAULT_K = 10


class SourceChunk(NamedTuple):
    """Some sources. Each keeps its number in ``rows`` until it is updated or replaced."""

    rows: Indices
    codes: Codes
    vectors: Vectors
    table: pa.Table


class KindExamples(NamedTuple):
    """The examples that a name stands for, a note on what they are, and any pictures of them."""

    name: str
    liked: list[Example]
    unliked: list[Example]
    note: str
    is_simulated: bool = False
    pictures: Mapping[str, bytes] = {}


def search(
    read: ExampleReader,
    options: Options,
    columns: Iterable[str] | None,
    filters: Filters,
    *,
    image: Any,
    id: Any,
    position: Any,
    code: Any,
    vector: Any,
    like: Any,
    unlike: Any,
    kind: KindExamples | None = None,
) -> "Results":
    """Turn what a caller searches by into examples, and search. See `Database.search`."""
    like, unlike = (None if isinstance(x, list | tuple) and not x else x for x in (like, unlike))
    together = like is not None or unlike is not None or kind is not None
    given = sum(value is not None for value in (image, id, position, code, like, kind))
    on_mosaic = image is not None and position is not None
    if given - on_mosaic != 1 and not (together and given):
        raise QueryError(
            "Say what to search for with one of image, id, position, code, like or kind."
        )
    if vector is not None and code is None:
        raise QueryError("A vector goes with a code. Give both.")
    selection = Selection(read.view, filters)
    shown = chosen_columns(read.view, columns, "id", "ra", "dec", "survey")
    if on_mosaic:
        liked, position = read.around(image, position), None
    else:
        liked = [] if image is None else read.images(image)
    liked += [] if id is None else read.ids(id)
    liked += [] if position is None else read.positions(position)
    liked += [] if code is None else read.codes(code, vector)
    liked += [] if like is None else read.mixed(like)
    liked += kind.liked if kind else []
    if together and not liked:
        raise QueryError("There is nothing to be like. Give at least one example.")
    unliked = [] if unlike is None else read.mixed(unlike)
    unliked += kind.unliked if kind else []
    notes = read.finish()
    hits = searching.search(selection, liked, unliked if together else None, options, shown)
    hits.meta["skipped"] = read.skipped
    if kind:
        hits["query"] = np.full(len(hits), kind.name)
        hits.meta |= {"kind": kind.name, "simulated_examples": kind.is_simulated}
        notes.insert(0, kind.note)
    if notes:
        hits.meta["notes"] = notes + hits.meta.get("notes", [])
    return hits


def in_chunks(
    view: ReadSnapshot, columns: Iterable[str] | None, chunk_rows: int, filters: Filters
) -> Iterator[tuple[RowSet, pa.Table]]:
    """Check the arguments now, and return an iterator over the rows that pass."""
    step = whole_number("chunk_rows", chunk_rows, 1)
    selection, shown = Selection(view, filters), chosen_columns(view, columns)
    surveys = filters.get("survey")
    names = view.manifest.surveys if surveys is None else key_texts(surveys, "survey").tolist()
    schema = arrow_schema(view, shown, names)

    def tables() -> Iterator[tuple[RowSet, pa.Table]]:
        with view.diagnosing():
            for row_set in map(view.split, selection.in_chunks(step)):
                yield row_set, to_arrow(row_set, shown, schema)

    return tables()
