"""Any table that a user gives us, by what is in the file and not by its name."""

import os
from collections.abc import Iterable, Iterator

import pyarrow as pa

from cosfiredb.errors import InputError
from cosfiredb.images.files import InputFile
from cosfiredb.images.hdus import FITS_MAGIC
from cosfiredb.images.pictures import PICTURE_MAGIC
from cosfiredb_indexer.catalogues.cells import conform, to_text
from cosfiredb_indexer.catalogues.formats.fits import read_fits
from cosfiredb_indexer.catalogues.formats.parquet import PARQUET_MAGIC, read_parquet
from cosfiredb_indexer.catalogues.formats.raw import Batch, Field, RawTable
from cosfiredb_indexer.catalogues.formats.text import read_text
from cosfiredb_indexer.catalogues.formats.votable import is_votable, read_votable
from cosfiredb_indexer.catalogues.names import IDS, name_key

CHUNK_ROWS = 65536
SNIFF_BYTES = 2**14
_NOT_TABLES = {
    (b"PK\x03\x04", b"\xd0\xcf\x11\xe0"): "a spreadsheet or a zip archive",
    (b"\x89HDF",): "an HDF5 file",
    PICTURE_MAGIC: "a picture",
    (b"<?xml", b"<!DOC", b"<!doc", b"<html"): "a web page, or XML but no VOTable",
}


def open_table(file: InputFile, *, decimal: str | None = None) -> RawTable:
    start = file.read(0, SNIFF_BYTES)
    if start.startswith(FITS_MAGIC):
        return read_fits(file)
    if start.startswith(PARQUET_MAGIC):
        return read_parquet(file)
    if is_votable(start):
        return read_votable(file)
    for magic, what in _NOT_TABLES.items():
        if start.startswith(magic):
            raise InputError(f"{file.name} is {what}. Save the table as FITS, CSV or Parquet.")
    return read_text(file, decimal)


def bounded_batches(table: RawTable, rows: int) -> Iterator[Batch]:
    """Batches of at most so many rows."""
    for batch in table.batches(rows):
        for first in range(0, len(batch), rows):
            faults = {at - first: why for at, why in batch.faults.items() if 0 <= at - first < rows}
            yield Batch([cells[first : first + rows] for cells in batch.columns], faults)


def typed_cells(file: InputFile, table: RawTable, field: Field, cells: pa.Array) -> pa.Array:
    """A column's cells as its field's type."""
    try:
        return conform(cells, field.kind, table.decimal)
    except pa.ArrowInvalid as error:
        raise InputError(
            f"{file.name}: column {field.name!r} has a value that its type cannot hold. "
            "Declare it as text."
        ) from error


def unique_names(names: list[str], *, reserved: Iterable[str] = ()) -> list[str]:
    """Names that differ in more than case, are not reserved, and do not start with _."""
    taken, unique = set(reserved), {}
    # VizieR's _RAJ2000 gives way to the catalogue's own RAJ2000.
    for place in sorted(range(len(names)), key=lambda place: names[place].startswith("_")):
        base = " ".join(names[place].split()).lstrip("_ ") or f"col{place + 1}"
        base = name = "".join(character for character in base if character.isprintable()) or "col"
        repeats = 0
        while name.lower() in taken:
            repeats += 1
            name = f"{base}_cat" + (str(repeats) if repeats > 1 else "")
        taken.add(name.lower())
        unique[place] = name
    return [unique[place] for place in range(len(names))]


def read_table(path: str | os.PathLike[str]) -> pa.Table:
    """A whole table under its own column names, with units in each field's metadata.

    Columns named like ids are text, exactly as typed. A row that cannot be read is an error.
    """
    with InputFile(path) as file:
        table = open_table(file)
        names = unique_names([field.name for field in table.fields])
        is_id = [name_key(name) in IDS for name in names]
        schema = pa.schema(
            pa.field(name, pa.string()) if as_text else field.to_arrow(name)
            for field, name, as_text in zip(table.fields, names, is_id, strict=True)
        )
        pieces, rows = [], 0
        for batch in table.batches(CHUNK_ROWS):
            for place, reason in batch.faults.items():
                raise InputError(
                    f"{file.name}: row {rows + place + 1} {reason}. Mend or remove it."
                )
            columns = [
                to_text(cells) if as_text else typed_cells(file, table, field, cells)
                for field, cells, as_text in zip(table.fields, batch.columns, is_id, strict=True)
            ]
            pieces.append(pa.record_batch(columns, schema=schema))
            rows += len(batch)
        return pa.Table.from_batches(pieces, schema)
