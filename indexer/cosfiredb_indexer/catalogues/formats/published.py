"""The self-describing text tables of journals, the CDS, IPAC and SExtractor, read by astropy."""

import re
import warnings
from collections.abc import Iterator

import numpy as np
import pyarrow as pa

from cosfiredb.errors import InputError, LimitError
from cosfiredb.images.files import InputFile
from cosfiredb_indexer.catalogues.cells import plain_type, tidy
from cosfiredb_indexer.catalogues.formats.raw import Batch, Field, RawTable

MAX_PUBLISHED_BYTES = 32 * 2**20
_IPAC = re.compile(r"^\|.*\|\s*\n\|[ -]*(?:char|int|long|double|real|float)[ -]*\|", re.MULTILINE)
_SEXTRACTOR = re.compile(r"# +1 [A-Z][A-Z\d_]+ .*\n# +\d+ [A-Z][A-Z\d_]+ ")


def published_format(head: str) -> str | None:
    """astropy's name for the format, if the start of a file shows it to be one of these."""
    if re.search("^Byte-by-byte Description", head, re.MULTILINE):
        return "cds"
    if _SEXTRACTOR.match(head):
        return "sextractor"
    return "ipac" if _IPAC.search(head) else None


def read_published(file: InputFile, form: str) -> RawTable:
    from astropy.io import ascii as astropy_ascii

    if file.size(MAX_PUBLISHED_BYTES + 1) > MAX_PUBLISHED_BYTES:
        raise LimitError(
            f"{file.name} is past the limit of {MAX_PUBLISHED_BYTES:,} bytes for "
            f"{form.upper()} tables. Save it as FITS, CSV or Parquet."
        )
    try:
        with warnings.catch_warnings():
            warnings.simplefilter("ignore")
            lines = file.read(0, file.size()).decode("utf-8-sig").splitlines()
            table = astropy_ascii.read(lines, format=form, guess=False)
    except Exception as error:  # its readers let through whatever their parsing raises
        cause = str(error).partition("\n")[0]
        raise InputError(
            f"{file.name} is not a valid {form.upper()} table ({cause}). Save it as FITS or CSV."
        ) from error
    fields, columns = [], []
    for column in table.itercols():
        cells = pa.array(np.asarray(column), mask=np.ma.getmaskarray(column))
        columns.append(tidy(cells) if cells.type == pa.string() else cells)
        unit, description = str(column.unit or ""), column.description or ""
        fields.append(Field(column.name, plain_type(cells.type), unit, description))

    def batches(rows: int) -> Iterator[Batch]:
        for first in range(0, len(table), rows):
            yield Batch([cells[first : first + rows] for cells in columns])

    return RawTable(form.upper(), fields, batches, rows=len(table))
