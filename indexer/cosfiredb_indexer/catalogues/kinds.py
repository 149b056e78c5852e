"""Whether a file is an image, a catalogue or neither, from its first bytes."""

import os
from typing import Literal

from cosfiredb.errors import InputError
from cosfiredb.images.files import InputFile, plain_name
from cosfiredb.images.hdus import FITS_MAGIC, scan_hdus
from cosfiredb.images.pictures.decoding import PICTURE_MAGIC, has_picture_ending
from cosfiredb.images.reading import is_image_name, open_image
from cosfiredb_indexer.catalogues.dialects.headers import read_header
from cosfiredb_indexer.catalogues.dialects.sky_models import is_tigger_page
from cosfiredb_indexer.catalogues.names import KNOWN, name_key
from cosfiredb_indexer.catalogues.readers.fits import is_source_table
from cosfiredb_indexer.catalogues.readers.parquet import PARQUET_MAGIC, check_parquet_whole
from cosfiredb_indexer.catalogues.readers.published import published_format
from cosfiredb_indexer.catalogues.readers.text import first_lines
from cosfiredb_indexer.catalogues.readers.votable import check_votable_whole, is_votable
from cosfiredb_indexer.catalogues.tables import SNIFF_BYTES

Kind = Literal["image", "catalogue"]

_TABLE_SUFFIXES = (
    ".csv", ".tsv", ".psv", ".ecsv", ".parquet", ".parq", ".pq", ".vot", ".votable", ".vo",
    ".srl", ".gaul", ".tab", ".tbl", ".mrt", ".ipac", ".skymodel", ".lsm", ".lsm.html",
)  # fmt: skip
_SHARED_SUFFIXES = (
    ".fits",
    ".fit",
    ".fts",
    ".xml",
    ".txt",
    ".dat",
    ".cat",
    ".ascii",
    ".asc",
    ".sky",
    ".bbs",
)


def is_catalogue_name(path: str | os.PathLike[str]) -> bool:
    """Whether a file is named as a catalogue may be. `file_kind` looks inside."""
    name = plain_name(path).lower()
    return not name.startswith(".") and name.endswith(_TABLE_SUFFIXES + _SHARED_SUFFIXES)


def file_kind(path: str | os.PathLike[str]) -> Kind | None:
    """What a file holds. A broken one is what its name says, so that opening it gives the reason.

    Raises
    ------
    IncompleteError
        If the format shows that the file is not whole. Text cannot show that, and a compressed
        FITS file is unpacked only as far as its header.
    """
    with InputFile(path) as file:
        start = file.read(0, SNIFF_BYTES)
        if start.startswith(FITS_MAGIC):
            return _fits_kind(file)
        if start.startswith(PICTURE_MAGIC):
            if not has_picture_ending(file):
                open_image(path).close()  # some cameras write more after the end
            return "image"
        if start.startswith(PARQUET_MAGIC):
            check_parquet_whole(file)
            return "catalogue"
        if is_votable(start):
            check_votable_whole(file)
            return "catalogue"
        if is_tigger_page(start):
            return "catalogue"
        if not (is_image_name(path) or is_catalogue_name(path)):
            return None
        if not start.strip(b"\0"):
            raise file.incomplete("it is empty")
        if is_image_name(path):
            return "image"
        named_so = plain_name(path).lower().endswith(_TABLE_SUFFIXES)
        return "catalogue" if named_so or _looks_like_sources(file) else None


def _fits_kind(file: InputFile) -> Kind:
    for hdu in scan_hdus(file):
        if hdu.is_image or is_source_table(hdu):
            if not file.is_packed:
                hdu.check_whole(file)
            return "image" if hdu.is_image else "catalogue"
    raise file.incomplete("it holds neither an image nor a table")


def _looks_like_sources(file: InputFile) -> bool:
    """Tell a catalogue in a .txt file from a log or a note."""
    try:
        lines = first_lines(file)
        if published_format("\n".join(lines)):
            return True
        layout = read_header(lines, file.name)
    except InputError:
        return False
    keys = {name_key(field.name) for field in layout.fields}
    return bool(layout.format) or len(keys & KNOWN) >= min(2, len(layout.fields))
