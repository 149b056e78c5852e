import numpy as np
import pyarrow as pa
import pytest
from astropy.coordinates import SkyCoord
from hypothesis import given, settings
from hypothesis import strategies as st

from cosfiredb.errors import InputError
from cosfiredb.sky import position_from_name
from cosfiredb_indexer.catalogues.positions import from_names, to_degrees

PLACE = SkyCoord(187.5, -0.5, unit="deg")
OLD, GALACTIC = PLACE.fk4, PLACE.galactic


@pytest.mark.parametrize(
    ("text", "options"),
    [
        ("ra,dec\n12:30:00,-00:30:00", {}),
        ("ra,dec\n12 30 00.0,-00 30 00", {}),
        ("ra dec\n12 30 00.0 -00 30 00", {}),
        ("ra,dec\n12h30m00s,-0d30m00s", {}),
        ("ra,dec\n12h 30m 00s,−00° 30′ 00″", {}),
        ("ra,dec\n12:30:00,-00°30'00\"", {}),
        ("ra,dec\n12:30,-0:30.0", {}),
        ("ra,dec\n12:30:00.0,-000.30.00.0", {}),
        ("ra;dec\n12:30:00,0;-00:30:00,0", {}),
        ("ra,dec\n187d30m,-0.5°", {}),
        ("ra,dec\n187:30:00,-00:30:00", {"ra_unit": "deg"}),
        ("ra,dec\n-172.5,-0.5", {}),
        ("ra,dec\n12.5,-0.5", {"ra_unit": "hour"}),
        ("RA (h),Dec\n12.5,-0.5", {}),
        (f"ra_rad,dec_rad\n{PLACE.ra.rad},{PLACE.dec.rad}", {}),
        (f"ra,dec\n{PLACE.ra.rad},{PLACE.dec.rad}", {"ra_unit": "rad"}),
        ("RAh,RAm,RAs,DE-,DEd,DEm,DEs\n12,30,0,-,0,30,0", {}),
        ("position\n12:30:00 -00:30:00", {}),
        ("Source Name\nNVSS J123000-003000", {}),
        ("id,thing\n1,ILTJ123000.00-003000.0", {}),
        (f"GLON,GLAT\n{GALACTIC.l.deg},{GALACTIC.b.deg}", {}),
        (f"id,l,b\n1,{GALACTIC.l.deg},{GALACTIC.b.deg}", {}),
        (f"id,lon,lat\n1,{GALACTIC.l.deg},{GALACTIC.b.deg}", {"frame": "galactic"}),
        ("GLON,GLAT,RA,DEC\n1,2,187.5,-0.5", {}),
        (f"RAB1950,DEB1950\n{OLD.ra.deg},{OLD.dec.deg}", {}),
        (f"ra,dec\n{OLD.ra.deg},{OLD.dec.deg}", {"frame": "b1950"}),
        (f"# Equinox : 1950.0\n# RA DEC\n{OLD.ra.deg} {OLD.dec.deg}", {}),
    ],
)
def test_every_way_to_write_one_position(read, text, options):
    got = read(text, **options)
    assert got.ra + got.dec == pytest.approx([187.5, -0.5], abs=1e-6)


@pytest.mark.parametrize(
    "cells",
    [
        "25:00:00,0",
        "1,91",
        "12:61:00,0",
        "1,-00:30:61",
        "-99,0",
        "1,",
        "x,1",
        "1,12:30.5:10",
        "1,--5",
    ],
)
def test_impossible_positions_are_rejected(read, cells):
    got = read(f"ra,dec\n1,2\n{cells}\n3,4")
    assert got.ra == [1, 3]
    assert got.rejected[0][2].startswith("bad position")


def test_sexagesimal_degrees_are_not_half_read_as_hours(read):
    with pytest.raises(InputError, match="--ra-unit deg"):
        read("ra,dec\n12:30:00,0\n187:30:00,0\n200:00:00,0")


def test_a_name_too_rough_to_find_the_source_is_rejected(read):
    got = read("name\nJ123000-003000\nPKS J1230-0030")
    assert got.id == ["J123000-003000"]
    assert "no position to the arcsecond" in got.rejected[0][2]


def test_columns_of_positions_agree_with_astropy_and_with_single_names():
    random = np.random.default_rng(0)
    sky = SkyCoord(random.uniform(0, 360, 300), random.normal(0, 2, 300), unit="deg")
    for separator in (":", " ", "dms"):
        cells = pa.array(sky.dec.to_string(sep=separator, precision=4).tolist())
        np.testing.assert_allclose(
            to_degrees(cells, ".", 1, in_hours=False), sky.dec.deg, atol=1e-7
        )
    names = ["J" + text.replace(" ", "") for text in sky.to_string("hmsdms", sep="", precision=2)]
    expected = np.array([position_from_name(name) for name in names]).T
    np.testing.assert_allclose(from_names(pa.array(names)), expected, atol=1e-10)


@settings(max_examples=150, deadline=None, derandomize=True, database=None)
@given(st.lists(st.none() | st.text("0159+-−:., hdms°'\"eJ٣", max_size=18), max_size=6))
def test_a_cell_means_the_same_whatever_its_neighbours(cells):
    def degrees(some):
        return to_degrees(pa.array(some, pa.string()), ".", 1, in_hours=True)

    np.testing.assert_array_equal(degrees(cells), [degrees([cell])[0] for cell in cells])
