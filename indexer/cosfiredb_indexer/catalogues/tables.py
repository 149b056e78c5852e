"""Any table that a user gives us, by what is in the file and not by its name."""

import io
import os
import re
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from dataclasses import replace
from typing import Any

import numpy as np
import pyarrow as pa

from cosfiredb.errors import InputError
from cosfiredb.images.files import InputFile
from cosfiredb.images.hdus import FITS_MAGIC
from cosfiredb.images.pictures.decoding import PICTURE_MAGIC
from cosfiredb_indexer.catalogues.cells import conform, keep, to_text
from cosfiredb_indexer.catalogues.dialects.sky_models import is_tigger_page, read_tigger_page
from cosfiredb_indexer.catalogues.names import IDS, name_key
from cosfiredb_indexer.catalogues.options import DECIMAL_MARKS, CatalogueOptions
from cosfiredb_indexer.catalogues.readers.fits import read_fits
from cosfiredb_indexer.catalogues.readers.memory import read_memory
from cosfiredb_indexer.catalogues.readers.parquet import PARQUET_MAGIC, read_parquet
from cosfiredb_indexer.catalogues.readers.raw import Batch, RawField, RawTable, check_column_count
from cosfiredb_indexer.catalogues.readers.text import read_text
from cosfiredb_indexer.catalogues.readers.votable import is_votable, read_votable
from cosfiredb_indexer.catalogues.several_tables import choose_table

CHUNK_ROWS = 65536
SNIFF_BYTES = 2**14
_NOT_TABLES = {
    (b"PK\x03\x04", b"\xd0\xcf\x11\xe0"): "a spreadsheet or a zip archive",
    (b"\x89HDF",): "an HDF5 file",
    PICTURE_MAGIC: "a picture",
    (b"<?xml", b"<!DOC", b"<!doc", b"<html"): "a web page, or XML but no VOTable",
}


@contextmanager
def open_table(
    source: Any, options: CatalogueOptions, name: str | None = None
) -> Iterator[tuple[str, RawTable]]:
    """The table in a file or in memory, and what messages call it."""
    is_path = isinstance(source, str | os.PathLike)
    name = name or (os.fspath(source) if is_path else "the table")
    if not is_path and (data := _as_fits(source)) is None:
        yield name, _settle(name, [read_memory(source, name)], options)
        return
    with InputFile(source if is_path else data or b"", name=name) as file:
        yield name, _settle(name, _read_file(file, options), options)


def _as_fits(source: Any) -> bytes | None:
    """astropy's FITS objects as a file, so that their headers count as they would on disk."""
    if not any(kind.__module__.startswith("astropy.io.fits") for kind in type(source).__mro__):
        return None
    from astropy.io import fits

    data = io.BytesIO()
    hdu = fits.BinTableHDU(source) if isinstance(source, np.ndarray) else source
    if not hasattr(hdu, "writeto"):
        return None
    hdu.writeto(data, output_verify="ignore")
    return data.getvalue()


def _read_file(file: InputFile, options: CatalogueOptions) -> list[RawTable]:
    start = file.read(0, SNIFF_BYTES)
    if start.startswith(FITS_MAGIC):
        return read_fits(file)
    if start.startswith(PARQUET_MAGIC):
        return [read_parquet(file)]
    if is_votable(start):
        return read_votable(file)
    if is_tigger_page(start):
        return [read_tigger_page(file)]
    for magic, what in _NOT_TABLES.items():
        if start.startswith(magic):
            raise InputError(f"{file.name} is {what}. Save the table as FITS, CSV or Parquet.")
    return read_text(file, DECIMAL_MARKS.get(options.decimal or ""), options.column_names)


def _settle(name: str, tables: list[RawTable], options: CatalogueOptions) -> RawTable:
    table = choose_table(name, tables, options)
    if not table.fields:
        raise InputError(f"{name} holds a table with no columns. Write it again.")
    check_column_count(name, len(table.fields))
    if options.decimal and not table.format.startswith("text"):
        raise InputError(f"--decimal cannot apply to {name}: it is {table.format}. Leave it out.")
    return _with_masks(_with_logarithms(table))


def _with_logarithms(table: RawTable) -> RawTable:
    """To the CDS, [mJy] is the logarithm of a flux. Some people put every unit in brackets."""
    units = [field.unit.strip() for field in table.fields if field.unit.strip("- ")]
    bracketed = [unit for unit in units if unit[0] + unit[-1] == "[]"]
    if len(bracketed) == len(units) > 1 or any(re.match(r"\[(deg|h)", u) for u in bracketed):
        return table
    fields = [replace(f, unit=re.sub(r"^\[([^-].*)\]$", r"log(\1)", f.unit)) for f in table.fields]
    return replace(table, fields=fields)


def _with_masks(table: RawTable) -> RawTable:
    """astropy can store a masked column as two: the values, and a column of truth values."""
    flags = {field.name: at for at, field in enumerate(table.fields) if field.kind == pa.bool_()}
    masks = {at: flags.get(f"{field.name}.mask") for at, field in enumerate(table.fields)}
    masks = {at: mask for at, mask in masks.items() if at not in masks.values()}
    if len(masks) == len(table.fields):
        return table

    def masked(columns: list[pa.Array], at: int, mask: int | None) -> pa.Array:
        if mask is None:
            return columns[at]
        return keep(columns[at], ~np.asarray(conform(columns[mask], pa.bool_()).fill_null(False)))

    def batches(rows: int) -> Iterator[Batch]:
        for batch in table.batches(rows):
            yield replace(batch, columns=[masked(batch.columns, *pair) for pair in masks.items()])

    return replace(table, fields=[table.fields[at] for at in masks], batches=batches)


def bounded_batches(table: RawTable, rows: int) -> Iterator[Batch]:
    """Batches of at most so many rows."""
    for batch in table.batches(rows):
        for first in range(0, len(batch), rows):
            faults = {at - first: why for at, why in batch.faults.items() if 0 <= at - first < rows}
            columns = [cells[first : first + rows] for cells in batch.columns]
            yield Batch(columns, faults, batch.unfinished and first + rows >= len(batch))


def typed_cells(name: str, table: RawTable, field: RawField, cells: pa.Array) -> pa.Array:
    """A column's cells as its field's type."""
    try:
        return conform(cells, field.kind, table.decimal)
    except pa.ArrowInvalid as error:
        raise InputError(
            f"{name}: column {field.name!r} has a value that its type cannot hold. "
            "Declare it as text."
        ) from error


def unique_names(names: list[str], *, reserved: Iterable[str] = ()) -> list[str]:
    """Names that differ in more than case, are not reserved, and do not start with _."""
    taken, unique = set(reserved), {}
    # VizieR's _RAJ2000 gives way to the catalogue's own RAJ2000.
    for index in sorted(range(len(names)), key=lambda index: names[index].startswith("_")):
        base = " ".join(names[index].split()).lstrip("_ ") or f"col{index + 1}"
        base = name = "".join(character for character in base if character.isprintable()) or "col"
        repeats = 0
        while name.lower() in taken:
            repeats += 1
            name = f"{base}_cat" + (str(repeats) if repeats > 1 else "")
        taken.add(name.lower())
        unique[index] = name
    return [unique[index] for index in range(len(names))]


def read_table(source: Any) -> pa.Table:
    """Read a whole table under its own column names.

    Parameters
    ----------
    source
        A file's path, or any table that `open_catalogue` takes.

    Returns
    -------
    pyarrow.Table
        With units in each field's metadata. Columns named like ids are text, exactly as typed.

    Raises
    ------
    InputError
        If the table, or any of its rows, cannot be read.
    """
    with open_table(source, CatalogueOptions()) as (name, table):
        names = unique_names([field.name for field in table.fields])
        is_id = [name_key(column) in IDS for column in names]
        schema = pa.schema(
            pa.field(column, pa.string()) if as_text else field.to_arrow(column)
            for field, column, as_text in zip(table.fields, names, is_id, strict=True)
        )
        pieces, rows = [], 0
        for batch in bounded_batches(table, CHUNK_ROWS):
            for index, reason in batch.faults.items():
                raise InputError(f"{name}: row {rows + index + 1} {reason}. Mend or remove it.")
            columns = [
                to_text(cells) if as_text else typed_cells(name, table, field, cells)
                for field, cells, as_text in zip(table.fields, batch.columns, is_id, strict=True)
            ]
            pieces.append(pa.record_batch(columns, schema=schema))
            rows += len(batch)
        return pa.Table.from_batches(pieces, schema)
