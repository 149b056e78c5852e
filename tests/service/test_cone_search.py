import pytest
import pyvo
from astropy import units
from astropy.coordinates import SkyCoord

from cosfiredb_indexer.service import Limits, create_app
from tests.service.constants import ODD_IDS


@pytest.fixture
def service(path, listen):
    return pyvo.dal.SCSService(listen(create_app(path, limits=Limits(rows=100))) + "/scs")


def test_pyvo_finds_what_astropy_does(service, field):
    catalogue, centre = field.catalogue, SkyCoord(180, 45, unit="deg")
    inside = SkyCoord(catalogue["RA"], catalogue["DEC"]).separation(centre) <= 6 * units.arcmin
    found = service.search(centre, 6 * units.arcmin)
    assert 0 < len(found) < len(catalogue)
    assert {record.id for record in found} == set(catalogue["Source_Name"][inside])
    assert all(record.pos.separation(centre) <= 6 * units.arcmin for record in found)
    assert found.getdesc("flux_mjy").unit == "mJy"

    across_zero = service.search((0.05, -0.5), 0.5, verbosity=1)
    assert across_zero.fieldnames == ("id", "ra", "dec")
    assert {record.id for record in across_zero} == set(ODD_IDS[1:])
    assert len(service.search((10, 10), 1)) == 0


def test_errors_and_overflow(service):
    for options in ({}, {"maxrec": 500}):
        with pytest.raises(pyvo.dal.DALQueryError, match="over 100 sources"):
            service.search((180, 45), 5, **options)
    cut = service.search((180, 45), 5, maxrec=100)
    assert len(cut) == 100 and cut.votable.resources[0].infos[-1].value == "OVERFLOW"


@pytest.mark.parametrize("query", ["", "RA=1&DEC=91&SR=1", "RA=<&DEC=1&SR=1", "RA=1&DEC=1&SR=nan"])
def test_the_error_form(client, query):
    response = client.get(f"/scs?{query}")
    assert response.status_code == 200 and response.headers["content-type"].startswith("text/xml")
    assert '<INFO ID="Error" name="Error" value=' in response.text


def test_a_radius_of_zero_gives_the_columns(client):
    text = client.get("/scs?ra=180&Dec=45&sr=0&RUNID=7").text
    assert "<TR>" not in text
    for ucd in ("ID_MAIN", "POS_EQ_RA_MAIN", "POS_EQ_DEC_MAIN"):
        assert text.count(f'ucd="{ucd}"') == 1
