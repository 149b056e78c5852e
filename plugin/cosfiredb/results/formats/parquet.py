"""Parquet, with units and UCDs in each field's metadata, and a header that astropy reads."""

import itertools
import json
from typing import Any, BinaryIO

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

from cosfiredb.names import unique_names
from cosfiredb.results.chunks import Chunks, Measured, empty_table, measured

_BATCHES_A_GROUP = 16
_MOST_MASKED_IN_HEADER = 1 << 20


def write_parquet(chunks: Chunks, file: BinaryIO) -> int:
    with measured(chunks) as whole:
        # astropy reads null text as "None" and a null flag as an object, unless it is given a mask.
        masked = [
            field.name
            for field in chunks.schema
            if field.name in whole.with_nulls and field.type in (pa.string(), pa.bool_())
        ]
        fits_header = whole.rows * len(masked) <= _MOST_MASKED_IN_HEADER
        masks: dict[str, Any] = {}
        schema, mask_columns = chunks.schema, [] if fits_header else masked
        for name in masked:
            if fits_header:
                nulls = [batch[name].is_null().to_numpy(False) for batch in whole.chunks.batches]
                masks[name] = np.concatenate(nulls)
            else:
                (masks[name],) = unique_names([f"{name}.mask"], schema.names)
                schema = schema.append(pa.field(masks[name], pa.bool_()))
        schema = schema.with_metadata(_header(whole, schema, masks))
        batches = (
            pa.record_batch(
                [*batch, *(batch[name].is_null() for name in mask_columns)], schema=schema
            )
            for batch in whole.chunks.batches
        )
        with pq.ParquetWriter(file, schema) as writer:
            while group := list(itertools.islice(batches, _BATCHES_A_GROUP)):
                writer.write_table(pa.Table.from_batches(group, schema))
        return whole.rows


def _header(whole: Measured, schema: pa.Schema, masks: dict[str, Any]) -> dict[str, str]:
    """Describe the table as astropy does. A mask is an array, or the name of a column."""
    from astropy.table.meta import get_yaml_from_table
    from astropy.table.serialize import SerializedColumn

    table = empty_table(schema, whole.chunks.meta)
    for name, mask in masks.items():
        table.meta.setdefault("__serialized_columns__", {})[name] = {
            "__class__": "astropy.table.column.MaskedColumn",
            "data": SerializedColumn(name=name),
            "mask": SerializedColumn(name=mask) if isinstance(mask, str) else mask,
        }
    return {
        "cosfiredb": json.dumps(whole.chunks.meta),
        "table_meta_yaml": "\n".join(get_yaml_from_table(table)),
        **{f"table::len::{name}": str(size or 1) for name, size in whole.longest_bytes.items()},
    }
