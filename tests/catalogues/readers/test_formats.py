"""The formats that carry types and units, as astropy and pyarrow write them."""

import contextlib
import datetime
import gzip

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from astropy.coordinates import SkyCoord
from astropy.io import fits
from astropy.table import Column, MaskedColumn, Table

from cosfiredb.errors import IncompleteError, InputError
from cosfiredb_indexer.catalogues import open_catalogue

pytestmark = pytest.mark.filterwarnings("ignore::astropy.utils.exceptions.AstropyWarning")

FORMATS = {
    "fits": {"format": "fits"},
    "ecsv": {"format": "ascii.ecsv"},
    "ecsv with commas": {"format": "ascii.ecsv", "delimiter": ","},
    "parquet": {"format": "parquet"},
    "tabledata": {"format": "votable"},
    "binary": {"format": "votable", "tabledata_format": "binary"},
    "binary2": {"format": "votable", "tabledata_format": "binary2"},
    "ipac": {"format": "ascii.ipac"},
    "mrt": {"format": "ascii.mrt"},
}


def sources():
    table = Table({"name": ["007", "3C 48", "c"], "RA": [1.5, 359.5, 20], "DEC": [-0.5, 2, 3.0]})
    table["Total_flux"] = MaskedColumn([0.5, 9, 0.25], mask=[0, 1, 0], unit="Jy")
    table["Maj"] = Column([0.5, 2, 1], unit="arcmin")
    table["count"] = MaskedColumn([2**62 + 1, 0, 5], mask=[0, 0, 1], unit="s")
    return table


@pytest.mark.parametrize("pack", [bytes, gzip.compress])
@pytest.mark.parametrize("form", FORMATS)
def test_one_table_in_every_format(read, tmp_path, form, pack):
    table = sources()
    if form == "binary":  # which has no way to mask an integer unless the writer declares one
        table["count"] = table["count"].filled(7)
    table.write(tmp_path / "t", **FORMATS[form])
    got = read(pack((tmp_path / "t").read_bytes()))
    assert (got.id, got.ra, got.dec) == (["007", "3C 48", "c"], [1.5, 359.5, 20], [-0.5, 2, 3])
    assert (got.flux_mjy, got.size_arcsec) == ([500, None, 250], [30, 120, 60])
    assert got.columns["count"] == [2**62 + 1, 0, 7 if form == "binary" else None]
    assert got.table.schema.field("count").metadata[b"unit"] == b"s"
    assert (got.rejected, got.messages) == ([], "")


@pytest.mark.parametrize("form", ["fits", "ecsv", "parquet", "tabledata", "binary2"])
def test_no_rows_and_many_rows(read, tmp_path, form):
    many = Table({"id": np.arange(3000), "ra": np.linspace(0, 359, 3000), "dec": np.ones(3000)})
    for table in (many[:0], many):
        table.write(tmp_path / "t", overwrite=True, **FORMATS[form])
        got = read(tmp_path / "t")
        assert (got.id, got.ra) == ([str(n) for n in table["id"]], table["ra"].tolist())


@pytest.mark.parametrize("form", ["fits", "parquet", "tabledata", "binary2"])
def test_half_a_file_is_incomplete(read, tmp_path, form):
    sources().write(tmp_path / "t", **FORMATS[form])
    whole = (tmp_path / "t").read_bytes().rstrip(b"\0")
    for length in (len(whole) // 2, len(whole) - 10):
        with pytest.raises(IncompleteError):
            read(whole[:length])


@pytest.mark.parametrize("form", ["fits", "ecsv", "parquet", "tabledata", "binary2"])
def test_damage_is_an_input_error_and_nothing_worse(read, tmp_path, form):
    sources().write(tmp_path / "t", **FORMATS[form])
    whole = (tmp_path / "t").read_bytes()
    places = [at for at, byte in enumerate(whole) if byte not in b" \0"]
    random = np.random.default_rng(0)
    for _ in range(100):
        damaged = bytearray(whole)
        damaged[random.choice(places)] = random.choice(list(b"09-*\xff\0AP "))
        with contextlib.suppress(InputError):
            assert None not in read(bytes(damaged)).id


def test_odd_fits_columns(read, tmp_path):
    columns = [
        fits.Column("id", "D", array=[1e15, 2.5]),
        fits.Column("ra", "J", array=[10, 20]),
        fits.Column("dec", "E", array=[1, 2]),
        fits.Column("text", "4A", array=[b"a\0z", b"Q"]),
        fits.Column("flag", "L", array=[True, False]),
        fits.Column("pair", "2E", array=[[1, np.nan], [3, 4]]),
        fits.Column("ragged", "PJ()", array=np.array([[1], [2, 3]], object)),
        fits.Column("unsigned", "I", bzero=32768, array=np.array([0, 65535], "u2")),
        fits.Column("huge", "K", bzero=2**63, array=np.array([1, 2**64 - 1], "u8")),
        fits.Column("complex", "C", array=[1j, 2]),
    ]
    hdu = fits.BinTableHDU.from_columns(columns)
    hdu.writeto(tmp_path / "t.fits")
    fits.setval(tmp_path / "t.fits", "TSCAL2", value=0.5, ext=1)
    got = read((tmp_path / "t.fits").read_bytes().replace(b"Q\0\0\0", b"\xe9\0\0\0"))
    assert (got.id, got.ra) == (["1000000000000000", "2.5"], [5, 10])
    assert dict(list(got.columns.items())[6:-1]) == {
        "text": ["a", "\\xe9"],
        "flag": [True, False],
        "pair": ["[1.0, null]", "[3.0, 4.0]"],
        "ragged": ["[1]", "[2, 3]"],
        "unsigned": [0, 65535],
        "huge": ["1", str(2**64 - 1)],
        "complex": ["1j", "(2+0j)"],
    }


def test_a_fits_text_table(read, tmp_path):
    columns = [
        fits.Column("id", "I3", array=[7, 8]),
        fits.Column("RAJ2000", "A11", array=["12 30 00.00", "01 00 00.00"]),
        fits.Column("DEJ2000", "F8.3", array=[-0.5, 2]),
        fits.Column("Fint", "D12.4", unit="Jy", array=[0.5, 2]),
    ]
    fits.TableHDU.from_columns(columns).writeto(tmp_path / "t.fits")
    got = read(tmp_path / "t.fits")
    assert (got.id, got.ra, got.dec) == (["7", "8"], [187.5, 15], [-0.5, 2])
    assert got.flux_mjy == [500, 2000]


def test_long_repeated_parquet_values_come_in_small_chunks(tmp_path):
    notes = pa.DictionaryArray.from_arrays(np.zeros(300, "i4"), ["x" * 100_000])
    table = pa.table({"ra": np.arange(300), "dec": np.zeros(300), "note": notes})
    pq.write_table(table, tmp_path / "t.parquet", store_schema=False)
    with open_catalogue(tmp_path / "t.parquet") as catalogue:
        sizes = [chunk.rows.nbytes for chunk in catalogue.chunks()]
    assert max(sizes) < 10e6 < 30e6 < sum(sizes)


def test_odd_parquet_columns(read, tmp_path):
    table = pa.table(
        {
            "id": pa.array([2**64 - 1], pa.uint64()),
            "ra": pa.array([1], pa.int16()),
            "dec": pa.array(["-00:30:00"], pa.large_string()),
            "kind": pa.array(["S"]).dictionary_encode(),
            "day": [datetime.date(2020, 1, 2)],
            "spectrum": [[1.0, None]],
            "nothing": [None],
        }
    )
    table = table.append_column(pa.field("flux", pa.float64(), metadata={"unit": "Jy"}), [[0.5]])
    pq.write_table(table, tmp_path / "t.parquet")
    row = [cells[0] for cells in read(tmp_path / "t.parquet").columns.values()]
    assert row[:4] == [str(2**64 - 1), 1, -0.5, 500]
    assert row[6:10] == ["S", "2020-01-02", "[1.0, null]", None]


@pytest.mark.parametrize("frame", ["icrs", "fk4", "galactic"])
@pytest.mark.parametrize("form", ["ecsv", "parquet", "fits"])
def test_a_skycoord_column(read, tmp_path, frame, form):
    table = Table({"coord": SkyCoord([187.5], [-0.5], unit="deg").transform_to(frame)})
    table.write(tmp_path / "t", **FORMATS[form])
    got = read(tmp_path / "t")
    assert got.ra + got.dec == pytest.approx([187.5, -0.5])


def test_a_votable_is_understood_by_its_ucds_and_coosys(read):
    old = SkyCoord(187.5, -0.5, unit="deg").fk4
    got = read(f"""<v:VOTABLE xmlns:v="x"><v:COOSYS ID="c" system="eq_FK4" equinox="B1950"/>
        <v:TABLE><v:FIELD name="key" datatype="long" ucd="meta.id;meta.main"/>
        <v:FIELD name="u" datatype="double" ucd="pos.eq.ra;meta.main" ref="c"/>
        <v:FIELD name="v" datatype="double" ucd="pos.eq.dec;meta.main" ref="c"/>
        <v:FIELD name="n" datatype="int"><v:VALUES null="-1"/></v:FIELD>
        <v:FIELD name="w" datatype="float" unit="arcsec">
        <v:DESCRIPTION>Semi-major axis</v:DESCRIPTION></v:FIELD><v:DATA><v:TABLEDATA>
        <v:TR><v:TD>12</v:TD><v:TD>{old.ra.deg}</v:TD><v:TD>{old.dec.deg}</v:TD>
        <v:TD>-1</v:TD><v:TD>4</v:TD></v:TR><v:TR><v:TD/></v:TR>
        </v:TABLEDATA></v:DATA></v:TABLE></v:VOTABLE>""")
    assert got.ra + got.dec == pytest.approx([187.5, -0.5])
    assert (got.id, got.size_arcsec, got.columns["n"]) == (["12"], [8], [None])
    assert got.rejected == [(2, None, "has 1 cells for 5 columns")]
