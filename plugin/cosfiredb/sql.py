"""A database in DuckDB: its records as a view, and its similarity search as a table macro."""

import os
import re
from collections.abc import Iterable
from contextlib import nullcontext, suppress
from functools import partial
from itertools import accumulate
from typing import TYPE_CHECKING, Any

import pyarrow as pa

import cosfiredb
from cosfiredb.database import Database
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


def register(
    connection: "DuckDBPyConnection",
    db: Database | str | os.PathLike[str],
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
        A path, or an open database, which may be closed afterwards.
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
        with self._lend() as db:
            found = [self._hits(db, call, may_read_files[0].as_py()) for call in calls.to_pylist()]
        columns = [column.combine_chunks() for column in pa.concat_tables(found).columns]
        structs = pa.StructArray.from_arrays(columns, fields=self.hit_schema)
        return pa.ListArray.from_arrays([0, *accumulate(map(len, found))], structs)

    def _hits(self, db: Database, call: dict[str, Any], may_read_files: bool) -> pa.Table:
        given = {_IN_PYTHON.get(key, key): arg for key, arg in call.items() if arg is not None}
        if not may_read_files and given.keys() & {"image", "moc"}:
            raise QueryError("This connection may not open files. Set enable_external_access.")
        ra, dec = given.pop("ra", None), given.pop("dec", None)
        if ra is not None and dec is not None:
            if "position" in given:
                raise QueryError("There are two positions. Give position, or ra and dec.")
            given["position"] = (ra, dec)
        if not given.keys() & _EXAMPLES:  # As everywhere in SQL, NULL matches nothing.
            return self.hit_schema.empty_table()
        hits = db.search(**given, columns=self._schema.names)
        if skipped := hits.meta["skipped"]:
            raise QueryError(next(iter(skipped.values())))  # SQL has nowhere to put a warning.
        return self._conformed(to_arrow(hits), self.hit_schema)

    def _conformed(self, table: pa.Table, schema: pa.Schema) -> pa.Table:
        for field in schema:
            values = table[field.name]
            if values.type != field.type and values.null_count < len(values):
                raise QueryError(
                    f"The column {field.name!r} of {self._path} has changed type. "
                    "Register the database again."
                )
        return table.select(schema.names).cast(schema)
