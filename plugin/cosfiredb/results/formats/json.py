"""JSON: an object with the rows, one a line, and the table's meta."""

import json
from typing import Any, BinaryIO

import pyarrow as pa
import pyarrow.compute as pc

from cosfiredb.results.chunks import Chunks, note


def plain_rows(batch: pa.RecordBatch) -> list[dict[str, Any]]:
    names = batch.schema.names
    return [dict(zip(names, row, strict=True)) for row in zip(*map(_plain, batch), strict=True)]


def _plain(values: pa.Array) -> list[Any]:
    if values.type == pa.float32():
        # By way of text, 0.1 stays 0.1 and does not become 0.10000000149011612.
        values = values.cast(pa.string()).cast(pa.float64())
    if values.type == pa.float64():
        values = pc.if_else(pc.is_finite(values), values, None)
    return list(values.to_pylist())


def write_json(chunks: Chunks, file: BinaryIO, *, rows_key: str | None = None) -> int:
    """The rows stand under ``rows_key``: by default "hits" for a ranking, and otherwise "rows"."""
    rows_key = rows_key or ("hits" if "rank" in chunks.schema.names else "rows")
    encode = json.JSONEncoder().encode
    file.write(f"{{{encode(rows_key)}: [".encode())
    rows = 0
    for batch in chunks.batches:
        file.write(b",\n" if rows else b"\n")
        file.write(",\n".join(map(encode, plain_rows(batch))).encode())
        rows += len(batch)
    units = {field.name: unit for field in chunks.schema if (unit := note(field, "unit"))}
    file.write(f'\n],\n"units": {encode(units)},\n"meta": {encode(chunks.meta)}}}\n'.encode())
    return rows
