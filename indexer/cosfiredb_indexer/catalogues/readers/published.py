"""The self-describing text tables of journals, the CDS, IPAC and SExtractor, read by astropy."""

import re
import warnings
from dataclasses import replace

from cosfiredb.errors import InputError, LimitError
from cosfiredb.images.files import InputFile
from cosfiredb_indexer.catalogues.readers.memory import read_memory
from cosfiredb_indexer.catalogues.readers.raw import RawTable

MAX_WHOLE_BYTES = 32 * 2**20
_IPAC = re.compile(r"^\|.*\|\s*\n\|[ -]*(?:char|int|long|double|real|float)[ -]*\|", re.MULTILINE)
_SEXTRACTOR = re.compile(r"# +1 [A-Z][A-Z\d_]+ .*\n# +\d+ [A-Z][A-Z\d_]+ ")


def published_format(head: str) -> str | None:
    """astropy's name for the format, if the start of a file shows it to be one of these."""
    if "\nByte-by-byte Description" in f"\n{head}":
        return "cds"
    if _SEXTRACTOR.match(head):
        return "sextractor"
    return "ipac" if "|" in head and _IPAC.search(head) else None


def whole_text(file: InputFile, form: str) -> str:
    if file.size(MAX_WHOLE_BYTES + 1) > MAX_WHOLE_BYTES:
        raise LimitError(
            f"{file.name} is past the limit of {MAX_WHOLE_BYTES:,} bytes for {form} tables. "
            "Save it as FITS, CSV or Parquet."
        )
    return file.read(0, file.size()).decode("utf-8-sig", "backslashreplace")


def read_published(file: InputFile, form: str) -> RawTable:
    from astropy.io import ascii as astropy_ascii

    text = whole_text(file, form.upper())
    try:
        with warnings.catch_warnings(action="ignore"):
            table = astropy_ascii.read(text.splitlines(), format=form, guess=False)
    except Exception as error:  # its readers let through whatever their parsing raises
        cause = str(error).partition("\n")[0]
        raise InputError(
            f"{file.name} is not a valid {form.upper()} table ({cause}). Save it as FITS or CSV."
        ) from error
    table.meta = {key: card["value"] for key, card in table.meta.get("keywords", {}).items()}
    read = read_memory(table, file.name)
    batch = next(read.batches(len(table)))
    batch = replace(batch, unfinished=not text.endswith(("\n", "\r")))
    return replace(read, format=form.upper(), batches=lambda rows: iter([batch]))
