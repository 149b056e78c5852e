"""Parquet, with units where pyarrow, astropy or the IVOA's convention puts them."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace

import pyarrow as pa
import pyarrow.compute as pc

from cosfiredb.errors import InputError
from cosfiredb.images.files import InputFile
from cosfiredb_indexer.catalogues.cells import plain_type, tidy, to_text
from cosfiredb_indexer.catalogues.formats.ecsv import describe_columns
from cosfiredb_indexer.catalogues.formats.raw import (
    BATCH_BYTES,
    MAX_ROW_BYTES,
    Batch,
    Field,
    RawTable,
    check_column_count,
    row_too_long,
)
from cosfiredb_indexer.catalogues.formats.votable import describe_votable

PARQUET_MAGIC = b"PAR1"
_TRIAL_ROWS = 16


def check_parquet_whole(file: InputFile) -> None:
    if file.size() < 12 or file.read(file.size() - 4, 4) != PARQUET_MAGIC:
        raise file.incomplete("its Parquet footer is missing")


@contextmanager
def _errors(file: InputFile) -> Iterator[None]:
    try:
        yield
    except (pa.ArrowException, OSError, UnicodeError) as error:
        cause = str(error).partition("\n")[0]
        raise InputError(f"{file.name} is damaged Parquet ({cause}). Write it again.") from error


def read_parquet(file: InputFile) -> RawTable:
    import pyarrow.parquet as pq

    check_parquet_whole(file)
    with _errors(file):
        # Without a buffer a whole row group is read at once, and that may be the whole file.
        parquet = pq.ParquetFile(file.stream(), pre_buffer=False, buffer_size=2**18)
        schema, about = parquet.schema_arrow, parquet.metadata
        check_column_count(file.name, len(schema))
        described = _descriptions(file, about.metadata or {})
        # astropy stores a masked column as two.
        masks = {
            place: schema.names.index(f"{name}.mask")
            for place, name in enumerate(schema.names)
            if f"{name}.mask" in schema.names and schema.field(f"{name}.mask").type == pa.bool_()
        }
        places = [place for place in range(len(schema)) if place not in masks.values()]
        fields = [_field(schema.field(place), described) for place in places]
        nbytes = sum(about.row_group(i).total_byte_size for i in range(about.num_row_groups))
        # A long value that repeats is stored once, so the stored size alone can mislead.
        first = next(parquet.iter_batches(_TRIAL_ROWS, use_threads=False), None)
        seen_bytes = first.nbytes // first.num_rows if first else 0
    if not fields:
        raise InputError(f"{file.name} holds a table with no columns. Write it again.")
    row_bytes = max(nbytes // max(1, about.num_rows), seen_bytes, 8 * len(fields))
    if row_bytes > MAX_ROW_BYTES:
        raise row_too_long(file)

    def column(batch: pa.RecordBatch, place: int) -> pa.Array:
        cells = batch.column(place)
        if pa.types.is_dictionary(cells.type):
            cells = cells.dictionary_decode()
        if plain_type(cells.type) == pa.string():
            cells.validate(full=True)
            cells = tidy(to_text(cells))
        return pc.if_else(batch.column(masks[place]), None, cells) if place in masks else cells

    def batches(rows: int) -> Iterator[Batch]:
        with _errors(file):
            step = min(rows, BATCH_BYTES // row_bytes)
            for batch in parquet.iter_batches(step, use_threads=False):
                if batch.num_rows:
                    yield Batch([column(batch, place) for place in places])

    return RawTable("Parquet", fields, batches, rows=about.num_rows)


def _descriptions(file: InputFile, metadata: dict[bytes, bytes]) -> dict[str, Field]:
    fields = []
    if text := metadata.get(b"table_meta_yaml"):
        fields = describe_columns(file, text.decode())[0]
    elif text := metadata.get(b"IVOA.VOTable-Parquet.content"):
        with InputFile(text, name=file.name) as votable:
            fields = describe_votable(votable)
    return {field.name: field for field in fields}


def _field(stored: pa.Field, described: dict[str, Field]) -> Field:
    notes = stored.metadata or {}
    own = [notes.get(key, b"").decode() for key in (b"unit", b"description", b"ucd")]
    field = described.get(stored.name) or Field(stored.name, stored.type, own[0], own[1], own[2])
    return replace(field, kind=plain_type(stored.type), unit=field.unit or own[0])
