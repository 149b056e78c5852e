"""What a notebook holds is read as the same table in a file would be."""

import astropy.units as u
import numpy as np
import pyarrow as pa
import pytest
from astropy.coordinates import SkyCoord
from astropy.io import fits
from astropy.table import MaskedColumn, QTable, Table
from astropy.time import Time

from cosfiredb.errors import InputError
from cosfiredb_indexer.catalogues import read_table

SKY = SkyCoord([187.5, 10], [-0.5, 2], unit="deg")
PLAIN = {"name": ["007", " b"], "ra": [187.5, 10], "dec": [-0.5, 2], "flux_jy": [0.5, np.nan]}
FLUX = MaskedColumn([0.5, 9], mask=[False, True], unit="Jy")
TABLE = Table({"name": ["007", "b"], "ra": SKY.ra.hour * u.hourangle, "dec": SKY.dec, "flux": FLUX})
MIXINS = {
    "name": ["007", "b"],
    "at": SKY.galactic,
    "flux": FLUX,
    "seen": Time([5e4, 6e4], format="mjd"),
}
OLD = {"name": ["007", "b"], "ra": SKY.fk4.ra.deg, "dec": SKY.fk4.dec.deg, "flux": FLUX}


def frame():
    return pytest.importorskip("pandas").DataFrame(PLAIN | {"mixed": [1, "x"]})


SOURCES = {
    "dict": lambda: PLAIN | {"mixed": [1, "x"], "pairs": np.ones((2, 2))},
    "dict of astropy's columns": lambda: MIXINS,
    "Table": lambda: TABLE,
    "Table with an equinox": lambda: Table(OLD, meta={"EQUINOX": 1950.0}),
    "QTable": lambda: QTable(MIXINS),
    "Arrow table": lambda: pa.concat_tables([pa.table(PLAIN)[:1], pa.table(PLAIN)[1:]]),
    "Arrow batch": lambda: pa.record_batch(PLAIN),
    "structured array": lambda: Table(PLAIN).as_array(),
    "masked array": lambda: Table(PLAIN | {"flux_jy": FLUX}).as_array(),
    "HDU": lambda: fits.BinTableHDU(Table(OLD, meta={"EQUINOX": 1950.0})),
    "HDU's data": lambda: fits.BinTableHDU(Table(PLAIN)).data,
    "HDUList": lambda: fits.HDUList([fits.PrimaryHDU(), fits.BinTableHDU(Table(PLAIN))]),
    "DataFrame": frame,
    "DataFrame with an index": lambda: frame().set_index("name").convert_dtypes(),
}


@pytest.mark.parametrize("kind", SOURCES)
def test_tables_in_memory(read, kind):
    got = read(SOURCES[kind]())
    assert (got.id, got.flux_mjy, got.messages) == (["007", "b"], [500, None], "")
    assert got.ra + got.dec == pytest.approx([187.5, 10, -0.5, 2])
    assert len(read_table(SOURCES[kind]())) == 2


def test_a_skycoord_alone(read):
    assert read(SKY.fk4).ra == pytest.approx([187.5, 10])


@pytest.mark.parametrize(
    ("source", "cause"),
    [
        ({"ra": [1, 2], "dec": [1]}, "differ in length"),
        ({"ra": 1, "dec": 2}, "single value"),
        ({}, "no columns"),
        (np.ones((3, 2)), "of type ndarray"),
        (fits.PrimaryHDU(np.ones((3, 3))), "holds no table"),
    ],
)
def test_what_is_no_table_is_refused(read, source, cause):
    with pytest.raises(InputError, match=f"the table .*{cause}"):
        read(source)
