"""Frames, cross-matches, fill values, logarithms and options."""

import io

import astropy.units as u
import numpy as np
import pytest
from astropy.coordinates import FK5, SkyCoord
from astropy.io import fits
from astropy.table import MaskedColumn, Table

from cosfiredb.errors import InputError

PLACE = SkyCoord(187.5, -0.5, unit="deg")
OLD = PLACE.fk4


def fits_file(columns, cards=None, primary=None):
    hdus = fits.HDUList([fits.PrimaryHDU(), fits.BinTableHDU(Table(columns))])
    hdus[0].header.update(primary or {})
    hdus[1].header.update(cards or {})
    hdus.writeto(data := io.BytesIO())
    return data.getvalue()


def votable(fields, cells, above=""):
    """`fields` maps each name to its further attributes, and to any elements after a >."""
    described = "".join(
        f'<FIELD name="{name}" datatype="double" {more}{"" if ">" in more else ">"}</FIELD>'
        for name, more in fields.items()
    )
    row = "".join(f"<TD>{cell}</TD>" for cell in cells)
    return (
        f"<VOTABLE><!-- <TABLEDATA> --><RESOURCE>{above}<TABLE>{described}<DATA><TABLEDATA>"
        f"<TR>{row}</TR></TABLEDATA></DATA></TABLE></RESOURCE></VOTABLE>"
    )


NEW_COLUMNS = {"RA": [187.5], "DEC": [-0.5]}
OLD_COLUMNS = {"RA": [OLD.ra.deg], "DEC": [OLD.dec.deg]}
OLD_CELLS = [OLD.ra.deg, OLD.dec.deg]
FK4 = '<COOSYS ID="old" system="eq_FK4" equinox="B1950">{}</COOSYS><COOSYS ID="new" system="ICRS"/>'
LISTED = '<FIELDref ref="r"/><FIELDref ref="d"/>'
FRAMES = {
    "EQUINOX": fits_file(OLD_COLUMNS, {"EQUINOX": 1950.0}),
    "EPOCH as an equinox": fits_file(OLD_COLUMNS, {"EPOCH": 1950.0}),
    "EPOCH as a date": fits_file(NEW_COLUMNS, {"EPOCH": 2019.5, "TIMESYS": "UTC"}),
    "EPOCH as an old date": fits_file(NEW_COLUMNS, {"EPOCH": "1979-03-02"}),
    "INHERIT": fits_file(OLD_COLUMNS, {"INHERIT": True}, {"EQUINOX": 1950.0}),
    "INHERIT overridden": fits_file(
        NEW_COLUMNS, {"INHERIT": True, "RADESYS": "ICRS"}, {"EQUINOX": 1950}
    ),
    "a column's cards": fits_file(OLD_COLUMNS, {"RADE1": "FK4", "EQUI1": 1950, "RADESYS": "ICRS"}),
    "a name over the header": fits_file({"RAJ2000": [187.5], "DEJ2000": [-0.5]}, {"EQUINOX": 1950}),
    "FIELDref": votable({"ra": 'ID="r"', "dec": 'ID="d"'}, OLD_CELLS, FK4.format(LISTED)),
    "GROUP": votable(
        {"ra": 'ID="r"', "dec": 'ID="d"'},
        OLD_CELLS,
        FK4.format("") + f'<GROUP ref="old">{LISTED}</GROUP>',
    ),
    "another column's COOSYS": votable(
        {"ra": 'ref="new"', "dec": 'ref="new"', "x": 'ref="old"'}, [187.5, -0.5, 1], FK4.format("")
    ),
    "a description": votable(
        {"ra": "><DESCRIPTION>Right ascension (B1950)</DESCRIPTION>", "dec": ""}, OLD_CELLS
    ),
    "a year in a description": votable(
        {"ra": "><DESCRIPTION>From the plates of 1950</DESCRIPTION>", "dec": ""}, [187.5, -0.5]
    ),
}


@pytest.mark.parametrize("case", FRAMES)
def test_frames_come_from_the_metadata_of_each_column(read, case):
    got = read(FRAMES[case])
    assert (got.ra + got.dec, got.messages) == (pytest.approx([187.5, -0.5], abs=1e-6), "")


def test_a_frame_that_is_not_inherited_is_mentioned(read):
    got = read(fits_file(NEW_COLUMNS, primary={"EQUINOX": 1950.0}))
    assert got.ra == [187.5]
    assert "--frame" in got.messages


def test_a_frame_that_cannot_be_converted_is_refused(read):
    with pytest.raises(InputError, match="ecl_fk5"):
        read(votable({"ra": "", "dec": ""}, [1, 2], '<COOSYS ID="e" system="ecl_FK5"/>'))


@pytest.mark.parametrize("form", ["ascii.ecsv", "fits", "parquet"])
@pytest.mark.parametrize("first", ["icrs", FK5(equinox="J1975")])
def test_each_skycoord_and_mask_that_astropy_wrote_is_its_own(read, tmp_path, form, first):
    both = SkyCoord([187.5, 187.5], [-0.5, -0.5], unit="deg")
    table = Table({"id": ["a", "b"], "coord": both.transform_to(first), "old": both.fk4})
    table["flux"] = MaskedColumn([4.0, 5.0], mask=[False, True], unit="mJy")
    more = {} if form == "parquet" else {"serialize_method": "data_mask"}
    table.write(tmp_path / "t", format=form, **more)
    got = read(tmp_path / "t")
    assert got.ra + got.dec == pytest.approx([187.5, 187.5, -0.5, -0.5], abs=1e-5)
    assert (got.flux_mjy, got.messages, "flux.mask" in got.columns) == ([4, None], "", False)


@pytest.mark.parametrize(
    ("ra", "dec"), [("core_RAJ2000", "core_DEJ2000"), ("x_1950MHz", "y_1950MHz")]
)
def test_years_in_column_names_are_neither_sources_nor_frames(read, ra, dec):
    assert read(f"thing,{ra},{dec}\na,187.5,-0.5\n", ra_column=ra, dec_column=dec).ra == [187.5]


RADIO, HOST = "r,187.5,-0.5,4", "h,187.503,-0.502,17"


@pytest.mark.parametrize(
    ("names", "cells"),
    [
        ("Name_1,RA_1,DEC_1,flux_mjy,Name_2,RA_2,DEC_2,mag", (RADIO, HOST)),
        ("Name_1,RA_1,DEC_1,mag,Name_2,RA_2,DEC_2,flux_mjy", (HOST, RADIO)),
        ("id_x,ra_x,dec_x,mag,id_y,ra_y,dec_y,flux_mjy", (HOST, RADIO)),
        ("Name_1,RA_1,DEC_1,flux_mjy_1,Name_2,RA_2,DEC_2,flux_mjy_2", (RADIO, HOST)),
        ("id,ra,dec,mag,Name_LoTSS,RA_LoTSS,DEC_LoTSS,flux_mjy_LoTSS", (HOST, RADIO)),
        ("angDist,FIRST,RAJ2000,DEJ2000,flux_mjy,source_id,ra,dec,Gmag", ("9", RADIO, HOST)),
        ("angDist,id,ra,dec,Gmag,FIRST,RAJ2000,DEJ2000,flux_mjy", ("9", HOST, RADIO)),
        ("Source_Name,RA,DEC,flux_mjy,id,ra,dec,mag", (RADIO, HOST)),
        ("component_id,ra_deg_cont,dec_deg_cont,flux_mjy,designation,ra,dec,w1", (RADIO, ",,,")),
    ],
)
def test_a_cross_matched_table_gives_the_radio_source(read, names, cells):
    got = read(f"{names}\n{','.join(cells)}\n")
    assert (got.id, got.ra, got.dec, got.flux_mjy) == (["r"], [187.5], [-0.5], [4])
    assert "is taken as the radio source's" in got.messages


def test_a_cross_match_with_nothing_radio_in_it_is_a_question(read):
    text = "RA_1,DEC_1,RA_2,DEC_2\n1,2,1.01,2.01\n"
    with pytest.raises(InputError, match=r"several positions.*--ra-column"):
        read(text)
    assert read(text, ra_column="RA_2").dec == [2.01]


@pytest.mark.parametrize("dtype", ["f4", "f8"])
def test_fill_values_are_null(read, dtype):
    values = {
        "flux_mjy": [1e20, -99.99, 3e38, 7, 2],
        "z": [1e20, 1, 1, 1, 1],
        "N_H": [1e20] + [3e20] * 4,
    }
    columns = {name: np.array(cells, dtype) for name, cells in values.items()}
    got = read(fits_file(columns | {"ra": np.arange(5), "dec": np.ones(5)}, {"TNULL1": 7}))
    assert (got.flux_mjy, got.columns["z"][0]) == ([None] * 4 + [2], None)
    assert None not in got.columns["N_H"]
    null = {"ra": "", "dec": "", "flux": 'unit="mJy"><VALUES null="-1"/>'}
    assert read(votable(null, [1, 2, "-1.00"])).flux_mjy == [None]


@pytest.mark.parametrize("dtype", ["f4", "f8"])
def test_a_change_of_unit_keeps_round_numbers_round(read, dtype):
    jy = (np.arange(1, 2000) / 10000).astype(dtype)
    got = read(fits_file({"ra": jy, "dec": jy, "flux": jy * u.Jy}))
    assert got.flux_mjy == (np.arange(1, 2000) / 10).tolist()


@pytest.mark.parametrize(
    ("unit", "value"),
    [("[mJy]", 2), ("log(Jy)", -1), ("dex(mJy)", 2), ("ln(mJy)", np.log(100)), ("mag(AB)", 11.4)],
)
def test_logarithmic_units_are_converted(read, unit, value):
    got = read(votable({"ra": 'unit="deg"', "dec": "", "flux": f'unit="{unit}"'}, [1, 2, value]))
    assert got.flux_mjy == pytest.approx([100])
    assert "logarithm" in got.recognised.columns["flux_mjy"]


def test_brackets_that_only_enclose_a_unit_are_no_logarithm(read):
    fields = {"ra": 'unit="[deg]"', "dec": 'unit="[deg]"', "flux": 'unit="[mJy]"'}
    assert read(votable(fields, [1, 2, 2])).flux_mjy == [2]
    assert read("ra,dec,flux\n,,[mJy]\n1,2,2\n").flux_mjy == [2]
    assert read(
        "#Column\tflux\t(F3.1)\tFlux\nra\tdec\tflux\ndeg\tdeg\t[mJy]\n1\t2\t2\n"
    ).flux_mjy == [100]


@pytest.mark.parametrize(
    ("cells", "dec"),
    [(",-5,30,0", -5.5), ("–,5,30,0", -5.5), ("-,-5,30,0", -5.5), (",-00,30,0", -0.5),
     ("+,5,30,0", 5.5), ("?,5,30,0", None), ("+,-5,30,0", None), (",0,-30,0", None)],
)  # fmt: skip
def test_the_sign_of_a_declination_in_parts(read, cells, dec):
    got = read(f"RAh,RAm,RAs,DE-,DEd,DEm,DEs\n12,0,0,{cells}\n")
    assert (got.dec, len(got.rejected)) == (([], 1) if dec is None else ([dec], 0))


@pytest.mark.parametrize(
    ("source", "options"),
    [
        ("ra,dec,S150\n1,2,3\n", {"flux_unit": "Jy"}),
        ("ra,dec,S150\n1,2,3\n", {"flux_column": "S150"}),
        ("ra,dec,flux_mjy\n1,2,3\n", {"peak_unit": "Jy"}),
        ("ra,dec\n1,2\n", {"size_unit": "deg"}),
        ("ra,dec\n12:30:00,2\n", {"ra_unit": "rad"}),
        ("name\nJ123000-003000\n", {"ra_unit": "hour"}),
        ("name\nJ123000-003000\n", {"frame": "b1950"}),
        ("path\na.fits\n", {"frame": "icrs"}),
        (fits_file(NEW_COLUMNS), {"decimal": "comma"}),
        (fits_file(NEW_COLUMNS), {"decimal": "point"}),
    ],
    ids=lambda value: str(value)[:20],
)
def test_an_option_that_cannot_apply_is_an_error(read, source, options):
    with pytest.raises(InputError, match=f"--{next(iter(options)).replace('_', '-')} cannot apply"):
        read(source, **options)


def test_what_is_missing_is_listed_with_what_was_found(read):
    assert read("ra,dec,Flux (Jy)\n1,2,3\n").recognised.lines() == [
        "format       text, separated by commas, 1 row",
        "id           made from the position",
        "ra, dec      ra, dec (deg, ICRS)",
        "flux_mjy     Flux (Jy) (Jy)",
        "left empty   peak_mjy, size_arcsec (see --peak-column, --size-column)",
    ]


@pytest.mark.parametrize("unit", ["mJy beam-1", "beam-1 mJy", "mJy.beam**-1", "MJY/BEAM", "mJyb"])
def test_spellings_of_a_brightness(read, unit):
    assert read(votable({"ra": "", "dec": "", "x": f'unit="{unit}"'}, [1, 2, 3])).peak_mjy == [3]
