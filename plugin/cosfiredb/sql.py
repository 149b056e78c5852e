"""A database in DuckDB: its records as a view, and its similarity search as a table macro."""

import os
import re
from collections.abc import Iterable
from contextlib import suppress
from typing import TYPE_CHECKING, Any

import pyarrow as pa

import cosfiredb
from cosfiredb.errors import QueryError, require
from cosfiredb.results.chunks import to_arrow

if TYPE_CHECKING:
    from duckdb import DuckDBPyConnection

    from cosfiredb.database import Database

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
}
# Python's names for these are reserved words in SQL.
_IN_PYTHON = {"filter": "where", "likes": "like", "unlikes": "unlike", "skip": "offset"}
_EXAMPLES = {"id", "position", "image", "code", "like"}
_SQL_TYPES = {
    pa.bool_(): "BOOLEAN",
    pa.int64(): "BIGINT",
    pa.float32(): "FLOAT",
    pa.float64(): "DOUBLE",
    pa.string(): "VARCHAR",
}


def register(
    connection: "DuckDBPyConnection",
    db: "Database | str | os.PathLike[str]",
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
    >>> register(connection, "lotss.db", name="lotss")  # doctest: +SKIP
    >>> connection.sql("from lotss_search('J1200+45', k := 20) join 'optical.parquet' using (id)")
    ... # doctest: +SKIP
    """
    duckdb = require("duckdb", extra="duckdb")
    if not re.fullmatch(r"[A-Za-z_]\w*", name, re.ASCII):
        raise QueryError(f"{name!r:.60} is not a SQL name. Use letters, digits and underscores.")
    source = _Source(cosfiredb.open(db if isinstance(db, str | os.PathLike) else db.path), columns)
    connection.register(name, source)

    # Python cannot give DuckDB a table function, but a macro can unnest a function's list.
    function = f"_cosfiredb_{name.lower()}"
    with suppress(duckdb.InvalidInputException):
        connection.remove_function(function)
    hit = duckdb.struct_type({field.name: _SQL_TYPES[field.type] for field in source.hit_schema})
    connection.create_function(
        function,
        source.search,
        [duckdb.struct_type(_ARGUMENTS), duckdb.sqltype("BOOLEAN")],
        duckdb.list_type(hit),
        type=require("duckdb.func", extra="duckdb").PythonUDFType.ARROW,
        side_effects=True,
    )
    defaults = ", ".join(f'"{one}" := NULL' for one in _ARGUMENTS)
    values = ", ".join(f"'{one}': \"{one}\"::{type_}" for one, type_ in _ARGUMENTS.items())
    call = f"{function}({{{values}}}, current_setting('enable_external_access'))"
    connection.execute(
        f'CREATE OR REPLACE TEMP MACRO "{name}_search"({defaults}) '
        f"AS TABLE SELECT unnest({call}, recursive := true)"
    )


class _Source:
    """Answers DuckDB's calls, with the columns that the database had when it was registered."""

    def __init__(self, db: "Database", columns: Iterable[str] | None) -> None:
        self._db = db
        keys = ["id", "ra", "dec", "survey"]
        chosen = None if columns is None else [*keys, *columns]
        self._schema = next(db.scan(columns=chosen, chunk_rows=1)).schema
        fields = [(field.name, field.type) for field in self._schema]
        ranking = [("query", pa.string()), ("rank", pa.int64())]
        self.hit_schema = pa.schema([*ranking, *fields[:3], ("distance", pa.int64()), *fields[3:]])

    def __arrow_c_schema__(self) -> object:
        return self._schema.__arrow_c_schema__()

    def __arrow_c_stream__(self, requested_schema: object = None) -> object:
        chunks = self._db.scan(columns=self._schema.names)
        batches = (
            batch for chunk in chunks for batch in self._conformed(chunk, self._schema).to_batches()
        )
        reader = pa.RecordBatchReader.from_batches(self._schema, batches)
        return reader.__arrow_c_stream__(requested_schema)

    def search(self, calls: pa.ChunkedArray, may_read_files: pa.ChunkedArray) -> pa.Array:
        """Return a list of hits for each call. A lateral join makes one call a row."""
        found = [self._hits(call, may_read_files[0].as_py()) for call in calls.to_pylist()]
        ends = [0]
        for hits in found:
            ends.append(ends[-1] + len(hits))
        structs = pa.concat_tables(found).to_struct_array().combine_chunks()
        return pa.ListArray.from_arrays(ends, structs)

    def _hits(self, call: dict[str, Any], may_read_files: bool) -> pa.Table:
        given = {_IN_PYTHON.get(key, key): one for key, one in call.items() if one is not None}
        if not may_read_files and given.keys() & {"image", "moc"}:
            raise QueryError("This connection may not open files. Set enable_external_access.")
        ra, dec = given.pop("ra", None), given.pop("dec", None)
        if ra is not None and dec is not None:
            if "position" in given:
                raise QueryError("There are two positions. Give position, or ra and dec.")
            given["position"] = (ra, dec)
        if not given.keys() & _EXAMPLES:  # As everywhere in SQL, NULL matches nothing.
            return self.hit_schema.empty_table()
        hits = self._db.search(**given, columns=self._schema.names)
        if skipped := hits.meta["skipped"]:
            raise QueryError(next(iter(skipped.values())))  # SQL has nowhere to put a warning.
        return self._conformed(to_arrow(hits), self.hit_schema)

    def _conformed(self, table: pa.Table, schema: pa.Schema) -> pa.Table:
        for field in schema:
            values = table[field.name]
            if values.type != field.type and values.null_count < len(values):
                raise QueryError(
                    f"The column {field.name!r} of {self._db.path} has changed type. "
                    "Register the database again."
                )
        return table.select(schema.names).cast(schema)
