"""Parquet, with units where pyarrow, astropy or the IVOA's convention puts them."""

from collections.abc import Iterator
from contextlib import contextmanager

import pyarrow as pa

from cosfiredb.errors import InputError
from cosfiredb.images.files import InputFile
from cosfiredb_indexer.catalogues.readers import raw
from cosfiredb_indexer.catalogues.readers.memory import arrow_fields, plain_cells
from cosfiredb_indexer.catalogues.readers.raw import Batch, RawTable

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
        about = parquet.metadata
        fields = arrow_fields(file.name, parquet.schema_arrow.with_metadata(about.metadata or {}))
        nbytes = sum(about.row_group(i).total_byte_size for i in range(about.num_row_groups))
        # A long value that repeats is stored once, so the stored size alone can mislead.
        first = next(parquet.iter_batches(_TRIAL_ROWS, use_threads=False), None)
        seen_bytes = first.nbytes // first.num_rows if first else 0
    row_bytes = max(nbytes // max(1, about.num_rows), seen_bytes, 8 * len(fields))
    if row_bytes > raw.MAX_ROW_BYTES:
        raise raw.row_too_long(file)

    def batches(rows: int) -> Iterator[Batch]:
        with _errors(file):
            step = min(rows, raw.BATCH_BYTES // row_bytes)
            for batch in parquet.iter_batches(step, use_threads=False):
                yield Batch([plain_cells(cells) for cells in batch.columns])

    return RawTable("Parquet", fields, batches, about.num_rows)
