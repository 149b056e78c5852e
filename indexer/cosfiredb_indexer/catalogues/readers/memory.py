"""Tables that are already in memory: astropy's, Arrow's, pandas's, NumPy's and plain columns."""

from collections.abc import Mapping
from dataclasses import replace
from typing import Any

import numpy as np
import pyarrow as pa

from cosfiredb.errors import InputError
from cosfiredb.images.files import InputFile
from cosfiredb.images.hdus import Header
from cosfiredb.sky.frames import Frame
from cosfiredb_indexer.catalogues.cells import plain_type, tidy, to_text
from cosfiredb_indexer.catalogues.frames import stated_frame
from cosfiredb_indexer.catalogues.readers.astropy_header import describe_columns
from cosfiredb_indexer.catalogues.readers.raw import Batch, RawField, RawTable, from_numpy
from cosfiredb_indexer.catalogues.readers.votable import read_votable


def plain_cells(cells: pa.Array) -> pa.Array:
    """Any Arrow column as numbers, truth values or tidy text."""
    cells = cells.combine_chunks() if isinstance(cells, pa.ChunkedArray) else cells
    if pa.types.is_dictionary(cells.type):
        cells = cells.dictionary_decode()
    if plain_type(cells.type) != pa.string():
        return cells
    cells.validate(full=True)
    return tidy(to_text(cells))


def arrow_fields(name: str, schema: pa.Schema) -> list[RawField]:
    """Fields as their own metadata, astropy's header or an embedded VOTable describe them."""
    metadata, described, fields = schema.metadata or {}, [], []
    if text := metadata.get(b"table_meta_yaml"):
        described = describe_columns(name, text.decode())[0]
    elif text := metadata.get(b"IVOA.VOTable-Parquet.content"):
        with InputFile(text, name=name) as votable:
            described = read_votable(votable)[0].fields
    by_name = {field.name: field for field in described}
    for stored in schema:
        notes = stored.metadata or {}
        unit, about, ucd = (notes.get(k, b"").decode() for k in (b"unit", b"description", b"ucd"))
        field = by_name.get(stored.name) or RawField(stored.name, stored.type, unit, about, ucd)
        fields.append(replace(field, kind=plain_type(stored.type), unit=field.unit or unit))
    return fields


def read_memory(source: Any, name: str) -> RawTable:
    """A table object. pandas is known by its methods, so that it need not be installed."""
    try:
        if hasattr(source, "__arrow_c_stream__") and not hasattr(source, "reset_index"):
            table = pa.table(source)
            fields = arrow_fields(name, table.schema)
            columns = [plain_cells(cells) for cells in table.columns]
        else:
            read = [part for column in _named_columns(source) for part in _read(*column)]
            fields = [replace(field, kind=plain_type(cells.type)) for field, cells in read]
            columns = [cells for _, cells in read]
        if len({len(cells) for cells in columns}) > 1:
            raise ValueError("its columns differ in length")
    except (pa.ArrowException, TypeError, ValueError) as error:
        raise InputError(
            f"{name} cannot be read as a table ({error}). Give a file's path, an astropy or Arrow "
            "table, a DataFrame, a FITS table, a structured array or a dict of columns."
        ) from error
    meta = source.meta.items() if hasattr(source, "colnames") else ()
    frame = stated_frame(Header({str(key).upper(): str(value) for key, value in meta}))
    rows = len(columns[0]) if columns else 0
    return RawTable(
        type(source).__name__, fields, lambda _: iter([Batch(columns)]), rows, frame=frame
    )


def _named_columns(source: Any) -> list[tuple[Any, Any]]:
    if hasattr(source, "reset_index"):  # an index counts if it has a name, or is made of text
        index = source.index
        is_kept = (index.dtype.kind == "O" or any(index.names)) and index.name not in source
        return list((source.reset_index() if is_kept else source).items())
    if isinstance(source, Mapping) or hasattr(source, "colnames"):
        return list(source.items())
    if isinstance(source, np.ndarray) and source.dtype.names:
        return [(key, source[key]) for key in source.dtype.names]
    if hasattr(source, "transform_to"):
        return [("coord", source)]
    raise TypeError(f"it is of type {type(source).__name__}")


def _read(key: object, values: Any) -> list[tuple[RawField, pa.Array]]:
    field = RawField(name := str(key))
    if hasattr(values, "transform_to"):  # a SkyCoord
        icrs = values.icrs.spherical
        parts = _read(f"{name}.ra", icrs.lon.to("deg")) + _read(f"{name}.dec", icrs.lat.to("deg"))
        return [(replace(part, frame=Frame()), cells) for part, cells in parts]
    values = values.isot if hasattr(type(values), "jd1") else values  # a Time
    if isinstance(values, str) or not np.iterable(values):
        raise TypeError(f"{name!r} is a single value, not a column")
    if isinstance(values, np.ndarray):
        if info := getattr(values, "info", None):  # a Column or a Quantity
            unit, ucd = str(info.unit or ""), str((info.meta or {}).get("ucd", ""))
            field = RawField(name, unit=unit, description=info.description or "", ucd=ucd)
        mask = np.broadcast_to(getattr(values, "mask", False), values.shape)
        values = np.array(values)
        if values.dtype.kind != "O":
            return [(field, plain_cells(from_numpy(values, mask)))]
        values[mask] = None
    try:
        cells = pa.array(values, from_pandas=True)
    except (pa.ArrowException, OverflowError):  # a mix of numbers and text
        cells = pa.array([None if v is None or str(v) == "nan" else str(v) for v in values])
    return [(field, plain_cells(cells))]
