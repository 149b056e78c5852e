"""What a database remembers of removed sources.

Ingesting passes over a source that its user removed, and gives a source that returns the values
that its user had set. Each removal leaves Arrow tables in blobs, which state records list.
"""

import hashlib
from typing import Any

import pyarrow as pa
import pyarrow.compute as pc

from cosfiredb.columns.edits import EDITED, edited_names
from cosfiredb.storage.reading import RowSet

PREFIX = "removed/"
BY_USER = "_by_user"
GIVEN = "_given"  # when ingest was given the record's row; null if it came from elsewhere
ROWS_A_BLOB = 1 << 16

_IDENTIFYING = {"id", "survey", "ra", "dec", "size_arcsec", "beam_arcsec"}


def remembered(row_set: RowSet, *, by_user: bool) -> pa.Table:
    """Return what identifies these sources, and the values that may be their user's."""
    columns = row_set.view.columns
    wanted = set(columns)
    # Only in a record that ingest has marked is a user's value known from a catalogue's.
    if GIVEN in columns and not row_set.read(columns[GIVEN]).null_count:
        edits = pc.unique(row_set.read(columns[EDITED])).to_pylist() if EDITED in columns else []
        wanted = _IDENTIFYING.union(*map(edited_names, edits), (n for n in columns if n[0] == "_"))
    values = {name: row_set.read(column) for name, column in columns.items() if name in wanted}
    held = {name: own for name, own in values.items() if own.null_count < len(own)}
    return pa.table(held | {BY_USER: pa.repeat(by_user, len(row_set))})


def put(batch: Any, table: pa.Table) -> None:
    """Store a table from `remembered`. Its name comes from its content, so it is stored once."""
    if len(table):
        sink, options = pa.BufferOutputStream(), pa.ipc.IpcWriteOptions(compression="zstd")
        with pa.ipc.new_stream(sink, table.schema, options=options) as stream:
            stream.write_table(table)
        content = sink.getvalue().to_pybytes()
        name = PREFIX + hashlib.sha256(content).hexdigest()[:24]
        batch.put_blob(name, content)
        batch.put_state(name, pc.unique(table["survey"]).to_pylist())


def drop(batch: Any, name: str) -> None:
    batch.put_blob(name, None)
    batch.put_state(name, None)


def read(content: bytes) -> pa.Table:
    return pa.ipc.open_stream(content).read_all()
