"""A database in DuckDB: its records as a view, and its similarity search as a table macro."""

import math
import re
from collections import Counter, defaultdict
from collections.abc import Iterable
from contextlib import nullcontext, suppress
from functools import partial
from itertools import accumulate
from typing import TYPE_CHECKING, Any

import pyarrow as pa

import cosfiredb
from cosfiredb.database import Database, PathLike
from cosfiredb.errors import QueryError, require
from cosfiredb.query.tables import fits_beside_hits, hit_columns
from cosfiredb.results.chunks import to_arrow

__all__ = ["register"]

if TYPE_CHECKING:
    from duckdb import DuckDBPyConnection

    from cosfiredb.results.table import Lender

# The macro's arguments and their SQL types. The first two need no name.
_ARGUMENTS = {
    "id": "VARCHAR",
    "k": "BIGINT",
    "position": "VARCHAR",
    "ra": "DOUBLE",
    "dec": "DOUBLE",
    "image": "VARCHAR",
    "code": "VARCHAR",
    "likes": "VARCHAR[]",
    "unlikes": "VARCHAR[]",
    "filter": "VARCHAR",
    "cone": "VARCHAR[]",
    "box": "VARCHAR[]",
    "moc": "VARCHAR",
    "galactic_latitude": "DOUBLE",
    "survey": "VARCHAR",
    "id_survey": "VARCHAR",
    "skip": "BIGINT",
    "max_distance": "BIGINT",
    "rerank": "BOOLEAN",
    "approximate": "BOOLEAN",
    "distinct_arcsec": "DOUBLE",
    "match_radius_arcsec": "DOUBLE",
    "components": "BOOLEAN",
}
# Python's names for these are reserved words in SQL.
_IN_PYTHON = {"filter": "where", "likes": "like", "unlikes": "unlike", "skip": "offset"}
_EXAMPLES = {"id", "position", "image", "code", "like"}
_BATCHED_HITS = 4000  # DuckDB sends 2,048 calls at a time, whose hits must fit in one result


def register(
    connection: "DuckDBPyConnection",
    db: Database | PathLike | Iterable[PathLike],
    *,
    name: str = "sources",
    columns: Iterable[str] | None = None,
) -> None:
    """Make a database the view ``NAME`` and the table macro ``NAME_search`` of a connection.

    Every query sees the latest commit. Both are temporary, so nothing is written to a DuckDB
    file, and no extension is installed.

    Parameters
    ----------
    db
        A path, several paths to read as one, or an open database, which may be closed afterwards.
    columns
        The catalogue columns to offer; all by default. The view reads each of them in every
        query, so fewer are quicker.

    Examples
    --------
    >>> import duckdb
    >>> connection = duckdb.connect()
    >>> register(connection, "survey.db", name="sim")
    >>> connection.execute("select count(*) from sim_search(?, k := 5)", [source_id]).fetchall()
    [(5,)]
    """
    duckdb = require("duckdb", extra="duckdb")
    if not re.fullmatch(r"[A-Za-z_]\w*", name, re.ASCII):
        raise QueryError(f"{name!r:.60} is not a SQL name. Use letters, digits and underscores.")
    lend = db.lender() if isinstance(db, Database) else partial(nullcontext, cosfiredb.open(db))
    source = _Source(lend, columns)
    connection.register(name, source)

    # Python cannot give DuckDB a table function, but a macro can unnest a function's list.
    function = f"_cosfiredb_{name.lower()}"
    with suppress(duckdb.InvalidInputException):
        connection.remove_function(function)
    hit = connection.from_arrow(source.hit_schema.empty_table())
    connection.create_function(
        function,
        source.search,
        [duckdb.struct_type(_ARGUMENTS), duckdb.sqltype("BOOLEAN")],
        duckdb.list_type(duckdb.struct_type(dict(zip(hit.columns, hit.types, strict=True)))),
        type=require("duckdb.func", extra="duckdb").PythonUDFType.ARROW,
        side_effects=True,
    )
    defaults = ", ".join(f'"{key}" := NULL' for key in _ARGUMENTS)
    values = ", ".join(f"'{key}': \"{key}\"::{type_}" for key, type_ in _ARGUMENTS.items())
    call = f"{function}({{{values}}}, current_setting('enable_external_access'))"
    connection.execute(
        f'CREATE OR REPLACE TEMP MACRO "{name}_search"({defaults}) '
        f"AS TABLE SELECT unnest({call}, recursive := true)"
    )


def _arguments(call: dict[str, Any], may_read_files: bool) -> dict[str, Any]:
    """Return a call of the macro as the arguments of `Database.search`."""
    given = {_IN_PYTHON.get(key, key): arg for key, arg in call.items() if arg is not None}
    if not may_read_files and given.keys() & {"image", "moc"}:
        raise QueryError("This connection may not open files. Set enable_external_access.")
    ra, dec = given.pop("ra", None), given.pop("dec", None)
    if ra is not None and dec is not None:
        if "position" in given:
            raise QueryError("There are two positions. Give position, or ra and dec.")
        given["position"] = (ra, dec)
    return given


def _batched(given: dict[str, Any]) -> str | None:
    """Return the argument in which a call may differ from the others of a batch, if any."""
    examples = given.keys() & {*_EXAMPLES, "unlike"}
    is_small = given.get("k", 0 if "max_distance" not in given else math.inf) <= _BATCHED_HITS
    is_stored = examples == {"id"} or (len(examples) == 1 and type(given.get("position")) is tuple)
    return examples.pop() if is_small and is_stored else None


def _alike(calls: list[dict[str, Any]]) -> Iterable[list[int]]:
    """Number the calls of each batch. As everywhere in SQL, a NULL query matches nothing."""
    batches: defaultdict[object, list[int]] = defaultdict(list)
    for row, given in enumerate(calls):
        if given.keys() & _EXAMPLES:
            name = _batched(given)
            batches[repr(given | {name: None}) if name else row].append(row)
    return batches.values()


class _Source:
    """Answers DuckDB's calls, with the columns that the database had when it was registered."""

    def __init__(self, lend: "Lender", columns: Iterable[str] | None) -> None:
        chosen = None if columns is None else ["id", "ra", "dec", "survey", *columns]
        with lend() as db:
            self._schema = next(db.scan(columns=chosen, chunk_rows=1)).schema
        self._lend, self._path = lend, db.path
        before = hit_columns(pa.string(), pa.int64(), pa.int64(), pa.float64())
        self.hit_schema = pa.schema(
            pair
            for field in self._schema
            if fits_beside_hits(field.name)
            for pair in (*before.get(field.name, {}).items(), (field.name, field.type))
        )

    def __arrow_c_schema__(self) -> object:
        return self._schema.__arrow_c_schema__()

    def __arrow_c_stream__(self, requested_schema: object = None) -> object:
        with self._lend() as db:
            chunks = db.scan(columns=self._schema.names)
        tables = (self._conformed(chunk, self._schema) for chunk in chunks)
        batches = (batch for table in tables for batch in table.to_batches())
        reader = pa.RecordBatchReader.from_batches(self._schema, batches)
        return reader.__arrow_c_stream__(requested_schema)

    def search(self, calls: pa.ChunkedArray, may_read_files: pa.ChunkedArray) -> pa.Array:
        """Return a list of hits for each call. A lateral join makes one call a row."""
        asked = [_arguments(call, may_read_files[0].as_py()) for call in calls.to_pylist()]
        found = [self.hit_schema.empty_table()] * len(asked)
        with self._lend() as db:
            for rows in _alike(asked):
                for row, hits in zip(
                    rows, self._each(db, [asked[row] for row in rows]), strict=True
                ):
                    found[row] = hits
        columns = [column.combine_chunks() for column in pa.concat_tables(found).columns]
        structs = pa.StructArray.from_arrays(columns, fields=self.hit_schema)
        return pa.ListArray.from_arrays([0, *accumulate(map(len, found))], structs)

    def _each(self, db: Database, calls: list[dict[str, Any]]) -> list[pa.Table]:
        """Answer calls that `_alike` has put together, as one batch."""
        if len(calls) == 1:
            return [self._hits(db, calls[0])[0]]
        name = _batched(calls[0])
        assert name is not None
        wanted = list(dict.fromkeys(call[name] for call in calls))
        hits, queries = self._hits(db, calls[0] | {name: wanted})
        if len(set(queries)) < len(queries):  # The hits of two queries have the same name.
            return [self._hits(db, call)[0] for call in calls]
        counts = Counter(hits["query"].to_pylist())
        ends = accumulate(counts[query] for query in queries)
        pieces = [hits[end - counts[query] : end] for query, end in zip(queries, ends, strict=True)]
        by_example = dict(zip(wanted, pieces, strict=True))
        return [by_example[call[name]] for call in calls]

    def _hits(self, db: Database, given: dict[str, Any]) -> tuple[pa.Table, list[str]]:
        """Return the hits of one search, and the names of its queries."""
        hits = db.search(**given, columns=self._schema.names)
        if skipped := hits.meta["skipped"]:
            raise QueryError(next(iter(skipped.values())))  # SQL has nowhere to put a warning.
        queries = [about["query"] for about in hits.meta["queries"]]
        return self._conformed(to_arrow(hits), self.hit_schema), queries

    def _conformed(self, table: pa.Table, schema: pa.Schema) -> pa.Table:
        for field in schema:
            values = table[field.name]
            if values.type != field.type and values.null_count < len(values):
                raise QueryError(
                    f"The column {field.name!r} of {self._path} has changed type. "
                    "Register the database again."
                )
        return table.select(schema.names).cast(schema)
