"""Parquet, with units and UCDs in each field's metadata and the meta as JSON in the schema's."""

import itertools
import json
from typing import BinaryIO

import pyarrow as pa
import pyarrow.parquet as pq

from cosfiredb.results.chunks import Chunks

_BATCHES_A_GROUP = 16


def write_parquet(chunks: Chunks, file: BinaryIO) -> int:
    schema = chunks.schema.with_metadata({"cosfiredb": json.dumps(chunks.meta)})
    batches, rows = iter(chunks.batches), 0
    with pq.ParquetWriter(file, schema) as writer:
        while group := list(itertools.islice(batches, _BATCHES_A_GROUP)):
            writer.write_table(pa.Table.from_batches(group, schema))
            rows += sum(map(len, group))
    return rows
