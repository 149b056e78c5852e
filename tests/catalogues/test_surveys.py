"""Real files, and the column names and units of the surveys."""

import numpy as np
import pytest
from astropy.table import Table

from cosfiredb.images.reading import open_image
from cosfiredb_indexer.catalogues import file_kind

PYBDSF = "formats/pybdsf/tbdsf_process_image.in_fits.pybdsf"
RACS = "image.i.SB9602.cont.taylor.0.restored"
LOTSS = "lotss/catalog_shimwell_reduced.srl.fits"
FIRST_ROWS = {
    f"{PYBDSF}.srl": (43, "0", 258.249526, 64.158956, 37.4974, 20.5211, 78.6439),
    f"{PYBDSF}.srl.FITS": (43, "0", 258.249526, 64.158956, 37.4974, 20.5211, 78.6439),
    f"formats/racs/selavy-{RACS}.components.txt":
        (6, "SB9602_component_26188a", 12.68313, -25.304433, 0.168, 0.16, 13.14),
    "formats/askap/VAST_1237+00A.EPOCH08.I.selavy.components.xml":
        (13, "SB11410_component_1000a", 190.076816, -4.632783, 15.514, 17.005, 12.96),
    "formats/aegean/1904_comp.fits":
        (51, "0d673203-1f90-4b39-a133-9fdf895bb7a4", 293.15643, -65.26267, 559.58, 489.66, 955.15),
    "formats/vlass/VLASS2.1.se.T13t10.J063820+113000.06.2048.v1.I.catalog.csv":
        (6, "0", 100.076321, 11.631328, 6.16817, 5.91876, 2.57495),
    "formats/topcat/Mingo19_LoMorph_Cat.fits":
        (5805, "ILTJ104416.22+524037.3", 161.0676, 52.677027, 301.631, None, 102.846),
    LOTSS: (12093, "ILTJ144318.03+540259.9", 220.825117, 54.049975, 0.526242, 0.602423, 6.33226),
}  # fmt: skip


@pytest.mark.parametrize("name", FIRST_ROWS)
def test_public_catalogues(data, read, name):
    got = read(data / name)
    count, first_id, *numbers = FIRST_ROWS[name]
    assert (len(got.id), got.id[0]) == (count, first_id)
    assert [cells[0] for cells in list(got.columns.values())[1:6]] == [
        value and pytest.approx(value, rel=1e-5) for value in numbers
    ]
    assert (got.rejected, file_kind(data / name)) == ([], "catalogue")
    assert "is taken from LM_Flux" in got.messages if "topcat" in name else not got.messages


@pytest.mark.parametrize(
    ("catalogue", "image", "count"),
    [
        (f"{PYBDSF}.srl", f"{PYBDSF}.ch0_I.fits", 43),
        (f"formats/racs/selavy-{RACS}.components.txt", f"formats/racs/{RACS}.fits", 5),
        ("formats/aegean/1904_comp.fits", "formats/aegean/1904-66_SIN.fits", 51),
        (LOTSS, "lotss/P205+55-mosaic.fits", 27),
        (LOTSS, "lotss/P218+55-mosaic.fits", 7),
    ],
)
def test_rows_land_on_their_sources(data, read, catalogue, image, count):
    got = read(data / catalogue)
    with open_image(data / image) as sky:
        x, y = sky.to_pixels(got.ra, got.dec)
        on = np.flatnonzero(sky.contains(x, y))
        peaks_mjy = [1000 * np.nanmax(sky.cut(x[row], y[row], 3).pixels) for row in on]
    assert len(on) == count
    assert np.median(peaks_mjy / np.array(got.peak_mjy)[on]) == pytest.approx(1, abs=0.15)


def test_selavy_units_are_matched_to_columns_across_blanks(data, read):
    schema = read(data / f"formats/racs/selavy-{RACS}.components.txt").table.schema
    units = {field.name: (field.metadata or {}).get(b"unit") for field in schema}
    assert (units["ra_hms_cont"], units["freq"], units["rms_image"]) == (None, b"MHz", b"mJy/beam")


@pytest.mark.parametrize("name", [LOTSS, f"{PYBDSF}.srl.FITS", "formats/aegean/1904_comp.fits"])
def test_the_same_names_without_units_follow_their_own_convention(data, read, tmp_path, name):
    Table.read(data / name)[:40].write(tmp_path / "bare.csv")
    bare, whole = read(tmp_path / "bare.csv"), read(data / name)
    assert bare.flux_mjy == pytest.approx(whole.flux_mjy[:40], rel=1e-5)
    assert bare.size_arcsec == pytest.approx(whole.size_arcsec[:40], rel=1e-5)


@pytest.mark.parametrize(
    "text",
    [
        "Source_Name,RA,DEC,Total_flux,Maj\na,1,2,0.004,0.002",
        # LoTSS's columns, but sizes that cannot be its arcsec.
        "Source_Name,RA,DEC,Total_flux,Maj,S_Code,Mosaic_ID\na,1,2,0.004,0.002,S,P1",
    ],
)
def test_units_that_cannot_be_known_are_never_guessed(read, text):
    got = read(text)
    assert (got.flux_mjy, got.size_arcsec, got.columns["Total_flux"]) == ([None], [None], [0.004])
    assert "--flux-unit" in got.messages
    assert "--size-unit" in got.messages
    got = read(text, flux_unit="Jy", size_unit="deg")
    assert (got.flux_mjy, got.size_arcsec, got.messages) == ([4], [7.2], "")


VIZIER = """#
#   VizieR Astronomical Server
#Coosys\tJ2000:\teq_FK5 J2000

#RESOURCE=yCat_8092
#Table\tVIII_92_first14:
#Column\t_RAJ2000\t(F10.6)\tRight ascension (FK5)\t[ucd=pos.eq.ra;meta.main]
#Column\tFIRST\t(a16)\tSource designation\t[ucd=meta.id;meta.main]
_RAJ2000|_DEJ2000|FIRST|RAJ2000|DEJ2000|Fpeak|Fint|Maj|fMaj|c1
deg|deg| |"h:m:s"|"d:m:s"|mJy|mJy|arcsec|arcsec|
----------|----------|-|------------|------------|--------|---------|------|------|-
187.500000|-00.500000|a|12 30 00.000|-00 30 00.00|    2.00|     4.00|  7.20|  9.00|

"""
AEGEAN = """#Aegean version 2
#isl,src   bkg rms RA DEC RA err DEC err Peak err S_int err a err b err pa err flags
#         Jy/beam   Jy/beam  deg deg deg deg Jy/beam Jy/beam Jy Jy '' '' '' '' deg deg ZWNCPES
#=====================
(0001,00) 0 1 12:30:00 -00:30:00 187.5 0 -0.5 0 0.002 0 0.004 0 9.00 0 5 0 1 0 0000000
"""
SURVEYS = {
    "VizieR bars": VIZIER,
    "VizieR semicolons": VIZIER.replace("|", ";"),
    "VizieR tabs": VIZIER.replace("|", "\t"),
    "Aegean's screen": AEGEAN,
    "FIRST": "RA,DEC,FPEAK,FINT,MAJOR,FITTED_MAJOR\n187.5,-0.5,2,4,7.2,9",
    "FIRST text": "#  RA  Dec  Fpeak Fint Maj fMaj\n12 30 00.000 -00 30 00.00 2.00 4.00 7.2 9.0",
    "GLEAM": "Name,RAJ2000,DEJ2000,peak_flux_wide,int_flux_wide,a_wide\na,187.5,-.5,.002,.004,9",
    "VLASS": "Component_name,Component_id,RA,DEC,Total_flux,Peak_flux,Maj,DC_Maj,Duplicate_flag\n"
    "a,7,187.5,-0.5,4,2,9,7,0",
    "RACS": "source_name,tile_id,ra,dec,total_flux_source,peak_flux,maj_axis\na,t,187.5,-.5,4,2,9",
    "EMU": "col_island_id,col_component_id,col_ra_deg_cont,col_dec_deg_cont,col_flux_peak,"
    "col_flux_int,col_maj_axis\ni,a,187.5,-0.5,2,4,9",
    "TGSS": "Source_name\tRA\tDEC\tTotal_flux\tPeak_flux\tMaj\tSource_code\tMosaic_name\n"
    "a\t187.5\t-0.5\t4\t2\t9\tS\tR1",
    "MGCLS": "Src_name,RA_deg,Dec_deg,Stot_mJy,Speak_mJyb,smax_asec\na,187.5,-0.5,4,2,9",
    "LoTSS at VizieR": "Source,RAJ2000,DEJ2000,Speak,SpeakTot,Maj\na,187.5,-0.5,2,4,9",
    "LoTSS value-added": "Source_Name,RA,DEC,Total_flux,Peak_flux,S_Code,Mosaic_ID,Maj,optRA,LAS\n"
    "a,187.5,-0.5,4,2,S,P1,9,187.6,2",
    "GLEAM's semi-axis": "#Column\tawide\t(F3.1)\tSemi-major axis\n"
    "GLEAM|ra|dec|Fintwide|Fpwide|awide\na|187.5|-0.5|0.004|0.002|9",
    "a beam in a description": "#Column\tS150\t(F3.1)\tTotal flux, with a 25 arcsec beam\n"
    "ra|dec|S150|peak|size\ndeg|deg|mJy|mJy|arcsec\n187.5|-0.5|4|2|9",
    "MIGHTEE": "NAME,RA,DEC,S_INT,S_PEAK,IM_MAJ\n,deg,deg,Jy,Jy/b,deg\na,187.5,-.5,.004,.002,.0025",
    "units in names": "RA [deg];Dec [deg];Flux (µJy);peak_jy;Size (arcmin)\n"
    "187,5;-0,5;4000;0,002;0,15",
    "a semi-axis": "ra,dec,flux_mjy,peak_mjy,semi_major_arcsec\n187.5,-0.5,4,2,4.5",
}


@pytest.mark.parametrize("survey", SURVEYS)
def test_each_surveys_usual_columns(read, survey):
    got = read(SURVEYS[survey])
    values = got.ra + got.dec + got.flux_mjy + got.peak_mjy + got.size_arcsec
    assert values == pytest.approx([187.5, -0.5, 4, 2, 9])
    assert got.id[0] in ("a", "(0001,00)", "J123000.000-003000.00")
    assert (got.rejected, bool(got.messages)) == ([], "S150" in got.columns)
    assert not any(name.startswith("_") for name in list(got.columns)[:-1])


def test_a_composite_source_takes_its_whole_extent(read):
    names = "Source_Name,RA,DEC,Total_flux,Maj,S_Code,Mosaic_ID,LGZ_Size\n"
    got = read(names + "a,1,2,3,7,S,P1,\nb,2,2,3,NaN,Z,P1,95\nc,3,2,3,8,M,P1,40")
    assert got.size_arcsec == [7, 95, 40]


def test_two_possible_fluxes_are_not_chosen_between(read):
    text = "ra,dec,S150 (mJy),S1400 (Jy),e_S150 (mJy)\n1,2,3,4,5"
    assert read(text).flux_mjy == [None]
    assert "--flux-column" in read(text).messages
    assert read(text, flux_column="s1400 (jy)").flux_mjy == [4000]
