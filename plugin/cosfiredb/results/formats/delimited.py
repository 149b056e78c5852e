"""CSV, which spreadsheets open, and ECSV, which keeps every type, unit and character."""

import csv
import io
import re
from typing import BinaryIO

import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.csv

from cosfiredb.results.chunks import Chunks, change_texts, empty_table

_MAY_BE_FORMULA = r"^(\s*[=+\-@＝＋－＠]|[\t\r])"
# A signed number, in decimal or sexagesimal, can call nothing.
_SIGNED_NUMBER = re.compile(r"""\s*[+-]+(\.?\d[\d.: dhms°'"]*([eE][+-]?\d+)?)?""", re.ASCII)


def _defused(text: str) -> str:
    """Put an apostrophe before what a spreadsheet would run as a formula."""
    is_formula = re.match(_MAY_BE_FORMULA, text) and not _SIGNED_NUMBER.fullmatch(text)
    return f"'{text}" if is_formula else text


def write_csv(chunks: Chunks, file: BinaryIO) -> int:
    header = io.StringIO()
    csv.writer(header).writerow(map(_defused, chunks.schema.names))
    file.write(header.getvalue().removesuffix("\r\n").encode() + b"\n")
    rows = 0
    for batch in chunks.batches:
        safe = change_texts(batch, _MAY_BE_FORMULA, _defused)
        try:
            file.write(_lines(safe, "none"))
        except pa.ArrowInvalid:  # Arrow quotes all text or none, and some of this needs it.
            file.write(_lines(safe, "needed"))
        rows += len(batch)
    return rows


def write_ecsv(chunks: Chunks, file: BinaryIO) -> int:
    header = io.StringIO()
    empty_table(chunks.schema, chunks.meta).write(header, format="ascii.ecsv", delimiter=",")
    file.write(header.getvalue().encode())
    rows = 0
    for batch in chunks.batches:
        file.write(_lines(batch, "needed"))
        rows += len(batch)
    return rows


def _lines(batch: pa.RecordBatch, quoting: str) -> bytes:
    columns = [pc.if_else(col, "True", "False") if col.type == pa.bool_() else col for col in batch]
    if len(columns) == 1 and columns[0].null_count:
        # Readers skip an empty line, so a lone null is written as "".
        columns, quoting = [columns[0].cast(pa.string()).fill_null("")], "needed"
    lines = io.BytesIO()
    options = pyarrow.csv.WriteOptions(include_header=False, quoting_style=quoting)
    pyarrow.csv.write_csv(pa.table(columns, batch.schema.names), lines, options)
    return lines.getvalue()
