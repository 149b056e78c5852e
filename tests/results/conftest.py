import numpy as np
import pytest
from astropy.table import MaskedColumn, Table

import cosfiredb
from cosfiredb.images.thumbnail import compress_thumbnail

HOSTILE = "<script>alert(1)</script>\"'&\x1b[31m[bold]{x};"


@pytest.fixture
def table():
    """Every type of column, each with a null."""
    last = [False, False, True]
    return Table(
        {
            "id": ["007", "Véron, α", 'a "b" <c> & d'],
            "ra": MaskedColumn([0.1 + 0.2, 359.9999999, 0], mask=last),
            "dec": [-0.5, 89.0, np.nan],
            "flux_mjy": MaskedColumn(np.float32([0.1, 1e20, 0]), mask=last),
            "count": MaskedColumn([2**62 + 1, -1, 0], mask=last, unit="s", description="A count"),
            "flag": MaskedColumn([True, False, False], mask=last),
            "note": MaskedColumn(["#one", "two words", ""], mask=last),
        },
        meta={"model": "0123abcd", "database_version": 7, "exact": True, "queries": [{"q": 1}]},
    )


@pytest.fixture
def db(tmp_path):
    """Source n is n bits from source 0, and has a flat thumbnail of grey level 4 n."""
    count = 40
    numbers = np.arange(count)
    records = {
        "id": [HOSTILE if n == 2 else f"s{n}" for n in numbers],
        "ra": 10.0 + numbers,
        "dec": -numbers / 2,
        "flux_mjy": np.where(numbers == 1, np.nan, 1.5 * numbers),
        "likely_class": [HOSTILE if n == 3 else "FRII" for n in numbers],
    }
    pictures = [compress_thumbnail(np.full((64, 64), 4 * n, np.uint8)) for n in numbers]
    pictures[4], pictures[5] = None, b"not a picture"
    with cosfiredb.create(tmp_path / "own.db", bits=64) as database:
        codes = np.packbits(np.arange(64) < numbers[:, None], axis=1)
        database.add(records, codes=codes, thumbnails=pictures)
        yield database
