"""A FITS binary table. Astropy makes the header, and the rows follow a few at a time."""

import io
import warnings
from dataclasses import replace
from typing import Any, BinaryIO

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from astropy.io import fits
from numpy.typing import NDArray

from cosfiredb.errors import LimitError
from cosfiredb.results.chunks import Chunks, Measured, change_texts, measured, note, unit_text
from cosfiredb.results.text import escaped

MAX_COLUMNS = 999

_BLOCK_BYTES = 2880
_WRITE_BYTES = 8 << 20
_NAME_LENGTH = 60
_NULL_INTEGER = -(2**63)
_NOT_FITS_TEXT = "[^ -~]"
_LAYOUTS = {
    pa.bool_(): ("L", "S1"),
    pa.int64(): ("K", ">i8"),
    pa.float32(): ("E", ">f4"),
    pa.float64(): ("D", ">f8"),
}
_KEYWORDS = {
    "model": ("MODEL", "Fingerprint of the cosfiredb model"),
    "database_version": ("DBVERS", "Version of the database"),
    "exact": ("EXACT", "Whether the search was exact"),
    "recall": ("RECALL", "Measured recall of an approximate search"),
    "reranked": ("RERANKED", "Whether vectors refined the Hamming order"),
}


def write_fits(chunks: Chunks, file: BinaryIO) -> int:
    """FITS text is printable ASCII, so other characters are written as backslash escapes."""
    if len(chunks.schema) > MAX_COLUMNS:
        raise LimitError(f"FITS holds at most {MAX_COLUMNS} columns. Choose some, or use Parquet.")
    batches = (change_texts(batch, _NOT_FITS_TEXT, escaped) for batch in chunks.batches)
    with measured(replace(chunks, batches=batches)) as table:
        widths = {name: max(length, 1) for name, length in table.longest_bytes.items()}
        layouts = [
            _LAYOUTS.get(field.type) or (f"{widths[field.name]}A", f"S{widths[field.name]}")
            for field in chunks.schema
        ]
        row = np.dtype([("", dtype) for _, dtype in layouts])
        primary = io.BytesIO()
        fits.PrimaryHDU().writeto(primary)
        file.write(primary.getvalue() + _header(table, [form for form, _ in layouts]))
        step = max(_WRITE_BYTES // row.itemsize, 1)
        for batch in table.chunks.batches:
            for start in range(0, len(batch), step):
                columns = [_values(values) for values in batch.slice(start, step)]
                file.write(np.rec.fromarrays(columns, dtype=row).tobytes())
        file.write(bytes(-table.rows * row.itemsize % _BLOCK_BYTES))
        return table.rows


def _header(table: Measured, forms: list[str]) -> bytes:
    schema, facts = table.chunks.schema, table.chunks.facts
    columns = []
    for number, (field, form) in enumerate(zip(schema, forms, strict=True), 1):
        name = escaped(field.name).replace("'", "_")
        name = name if len(name) <= _NAME_LENGTH else f"{name[:_NAME_LENGTH]}_{number}"
        null = _NULL_INTEGER if form == "K" and field.name in table.with_nulls else None
        unit = escaped(unit_text(field, "fits")) or None
        # Astropy advises against names that do not start with a letter, but they are the user's.
        with warnings.catch_warnings(action="ignore", category=fits.verify.VerifyWarning):
            columns.append(fits.Column(name, form, unit=unit, null=null))
    header = fits.BinTableHDU.from_columns(columns, name="SOURCES").header.copy()
    header["NAXIS2"] = table.rows
    for number, field in enumerate(schema, 1):
        for keyword, key in (("TUCD", "ucd"), ("TCOMM", "description")):
            if text := note(field, key):
                header[f"{keyword}{number}"] = escaped(text)
    header["CREATOR"] = "cosfiredb"
    for key, (keyword, comment) in _KEYWORDS.items():
        if key in facts:
            header[keyword] = (facts[key], comment)
    if "cut" in facts:  # A sample's whole method goes with it.
        for key in sorted(facts.keys() - _KEYWORDS.keys()):
            value = facts[key]
            header[f"HIERARCH {key.upper()}"] = escaped(value) if isinstance(value, str) else value
    return bytes(header.tostring(), "ascii")


def _values(values: pa.Array) -> NDArray[Any]:
    if values.type == pa.bool_():
        values = pc.if_else(values, "T", "F")
    if values.type == pa.string():
        return np.array(values.fill_null("").cast(pa.binary()).to_pylist(), "S")
    null = _NULL_INTEGER if values.type == pa.int64() else np.nan
    return np.asarray(values.fill_null(null))
