import numpy as np
import pytest

import cosfiredb
from cosfiredb_indexer.ingest import ingest
from tests.ingest.test_galaxies import Field


@pytest.fixture(scope="session")
def field():
    """Two galaxies of several rows and four points, under an elliptical beam."""
    made = Field()
    made.header.update(BMAJ=6.6 / 3600, BMIN=5.5 / 3600, BPA=30.0, TELESCOP="LOFAR")
    made.header["HISTORY"] = "imaged from /secret/place/field.ms"
    made.pixels = made.pixels.astype(np.float32)
    return made


@pytest.fixture
def folder(field, tmp_path):
    (tmp_path / "in").mkdir()
    mosaic = field.mosaic(tmp_path / "in" / "mosaic.fits")
    ingest(tmp_path / "db", mosaic, catalogue=field.catalogue(tmp_path / "rows.fits"), workers=1)
    return tmp_path


@pytest.fixture
def db(folder):
    with cosfiredb.open(folder / "db") as database:
        yield database
