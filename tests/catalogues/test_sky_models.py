import math

import pytest

from cosfiredb.errors import IncompleteError
from cosfiredb_indexer.catalogues import file_kind, is_catalogue_name


def part(kind, *values, name=""):
    cells = "".join(f'<A mdltype=float mdlval="{value}"><A>x:{value}</A> </A>' for value in values)
    return f"<TD mdltype={kind} {name and f'mdlattr={name}'}>{cells}</TD>"


def tigger_source(name, dec_deg, flux_jy, more=""):
    return (
        f"<TR mdltype=Source ><TD mdltype=str mdlval=\"'{name}'\"><A>name:{name}</A> </TD>"
        + part("Position", math.radians(187.5), math.radians(dec_deg))
        + part("Polarization", flux_jy, 0, 0, 0)
        + f'{more}<TD mdltype=bool mdlattr="dE" mdlval="True"></TD></TR>\n'
    )


MODELS = {
    "wsclean-sources.txt": """\
Format = Name, Type, Ra, Dec, I, SpectralIndex, LogarithmicSI, ReferenceFrequency='1e8', MajorAxis
a,POINT,12:30:00.0,-00.30.00.0,0.02,[0.1,-0.8],false,1.4e8,
b,GAUSSIAN,12:30:00.0,45.00.00.0,0.5,[],false,1.4e8,20
""",
    "lsmtool.skymodel": """\
FORMAT = Name, Type, Patch, Ra, Dec, I='0.02', SpectralIndex='[-0.7, 0]', MajorAxis, MinorAxis

# LSMTool history:
 , , Patch_1, 12:30:00, 20.00.00
a, POINT, Patch_1, 12:30:0.0, -0.30.0.0, , [-0.8, 0.1]
b, GAUSSIAN, Patch_1, 187.5deg, +45.00.00, 0.5, , 20, 10
""",
    "bbs.sky": """\
# (Name, Type, Ra, Dec, I, MajorAxis) = format
a, POINT, 12h30m00s, -0d30m00s, 2e-2
b, GAUSSIAN, 12:30:00, 0.7853981633974483rad, 0.5, 20
""",
    "tigger.txt": """\
#format: name ra_h ra_m ra_s dec_d dec_m dec_s i emaj_s emin_s pa_d tags...
a 12 30 0.0 -0 30 0.0 0.02
b 12 30 0.0 45 0 0.0 0.5 20 10 0 +dE cluster="A"  # bright
""",
    "tigger.lsm": """\
#format:name ra_d dec_d i emaj_m emin_m pa_d
a 187.5 -0.5 0.02 0 0 0
b 187.5 45 0.5 0.33333333 0.1 0
""",
    "tigger.lsm.html": "<HTML><BODY mdltype=SkyModel>\n<TABLE>"
    + tigger_source("a", -0.5, 0.02)
    + tigger_source("b", 45, 0.5, part("Gaussian", math.radians(20 / 3600), 0, 0, name="shape"))
    + '</TABLE><P><A mdltype=float mdlattr="ra0" mdlval="1"></A></P></BODY></HTML>\n',
}


@pytest.mark.parametrize("name", MODELS)
def test_sky_models(read, tmp_path, name):
    (path := tmp_path / name).write_text(MODELS[name])
    got = read(path)
    assert (got.id, got.flux_mjy, got.rejected, got.messages) == (["a", "b"], [20, 500], [], "")
    assert got.ra + got.dec == pytest.approx([187.5, 187.5, -0.5, 45])
    assert got.size_arcsec == [None, pytest.approx(20)]
    assert (is_catalogue_name(path), file_kind(path)) == (True, "catalogue")


def test_defaults_fill_empty_cells_and_brackets_stay_whole(read):
    assert read(MODELS["lsmtool.skymodel"]).columns["SpectralIndex"] == ["[-0.8, 0.1]", "[-0.7, 0]"]


def test_a_sky_model_that_is_cut_short(read):
    assert "has 3 cells" in read(MODELS["bbs.sky"] + "c, POINT, 12:3").rejected[0][2]
    with pytest.raises(IncompleteError):
        read(MODELS["tigger.lsm.html"][:-30])
