import gzip

import numpy as np
import pytest
from astropy.io import fits
from astropy.table import Table
from PIL import Image

from cosfiredb.errors import IncompleteError
from cosfiredb_indexer.catalogues import file_kind

SOURCES = Table({"ra": np.arange(300.0), "dec": np.ones(300)})
PIXELS = np.random.default_rng(0).integers(0, 255, (60, 60), np.uint8)
WRITERS = {
    "a.fits": ("image", lambda path: fits.writeto(path, PIXELS)),
    "a.png": ("image", Image.fromarray(PIXELS).save),
    "a.jpg": ("image", Image.fromarray(PIXELS).save),
    "b.fits": ("catalogue", SOURCES.write),
    "b.xml": ("catalogue", lambda path: SOURCES.write(path, format="votable")),
    "b.parquet": ("catalogue", SOURCES.write),
}


@pytest.mark.parametrize("name", WRITERS)
def test_whole_and_half_written_files(tmp_path, name):
    kind, write = WRITERS[name]
    write(path := tmp_path / name)
    whole = path.read_bytes()
    (tmp_path / "packed.gz").write_bytes(gzip.compress(whole))
    assert file_kind(path) == file_kind(tmp_path / "packed.gz") == kind
    for part in (b"", whole[: len(whole) // 2], bytes(len(whole))):
        path.write_bytes(part)
        with pytest.raises(IncompleteError):
            file_kind(path)


@pytest.mark.parametrize(
    ("name", "text", "kind"),
    [
        ("a.txt", "# id ra dec\n1 2 3\n", "catalogue"),
        ("a.txt", "These are the mosaics of March.\nAsk the team for more.\n", None),
        ("a.log", "ra,dec\n1,2\n", None),
        ("a.xml", "<?xml version='1.0'?><run/>", None),
        ("a.csv", "anything", "catalogue"),
        ("a.fits", "not what it says", "image"),
    ],
)
def test_text_files(tmp_path, name, text, kind):
    (tmp_path / name).write_text(text)
    assert file_kind(tmp_path / name) == kind
