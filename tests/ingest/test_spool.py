import numpy as np
import pytest
from astropy.coordinates import SkyCoord
from astropy.table import Table

from cosfiredb.images.reading import Footprint
from cosfiredb_indexer.catalogues import open_catalogue
from cosfiredb_indexer.ingest.inputs.spool import Cones, spool_catalogue

COUNT = 70_000  # more than one chunk


@pytest.fixture(scope="module")
def everywhere(tmp_path_factory):
    rng, path = np.random.default_rng(0), tmp_path_factory.mktemp("spool") / "c.fits"
    ra, dec = rng.uniform(0, 360, COUNT), rng.uniform(-90, 90, COUNT)
    ra[:3], dec[:3] = (0, 0, 359.9999999), (90, -90, 0)
    Table({"id": np.arange(COUNT), "ra": ra, "dec": dec}).write(path)
    with open_catalogue(path) as catalogue:
        return spool_catalogue(catalogue, str(path)), SkyCoord(ra, dec, unit="deg")


def cones(count):
    rng = np.random.default_rng(1)
    awkward = [(0, 0, 2), (359.5, 60, 3), (10, 89, 2), (0, -90, 1), (180, 0, 89.9), (0, 0, 180)]
    drawn = rng.uniform((0, -90, -1), (360, 90, 1.5), (count, 3))
    return [Footprint(*one) for one in awkward] + [Footprint(a, d, 10**r) for a, d, r in drawn]


def test_a_cone_holds_the_rows_that_astropy_finds(everywhere):
    spool, places = everywhere
    for cone in cones(20):
        apart = places.separation(SkyCoord(cone.ra_deg, cone.dec_deg, unit="deg")).deg
        rows, ra, _ = spool.within(cone)
        assert np.array_equal(np.sort(rows), np.flatnonzero(apart <= cone.radius_deg))
        assert np.array_equal(ra, places.ra.deg[rows])
    assert spool.reach.contains(places.ra.deg, places.dec.deg).all()


def test_rows_come_back_in_the_order_asked(everywhere):
    spool, _ = everywhere
    rows = np.random.default_rng(2).permutation(COUNT)[:20_000]
    assert [*map(int, spool.take(rows)["id"].to_pylist())] == [*rows]


def test_cones_touch_as_by_brute_force():
    many = cones(200)[4:]
    for some in (many, many[2:]):
        index = Cones(some)
        centres = SkyCoord([c.ra_deg for c in some], [c.dec_deg for c in some], unit="deg")
        radii = np.array([cone.radius_deg for cone in some])
        for place in range(0, len(some), 9):
            touching = centres.separation(centres[place]).deg <= radii + radii[place]
            assert index.touching(some[place]) == [*np.flatnonzero(touching)]
