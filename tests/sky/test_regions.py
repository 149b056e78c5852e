import gzip
import io

import astropy.units as u
import numpy as np
import pytest
from astropy.coordinates import SkyCoord
from astropy.io import fits
from mocpy import MOC

from cosfiredb.errors import QueryError
from cosfiredb.images.moc_files import read_moc
from cosfiredb.sky import healpix
from cosfiredb.sky.regions import Box, Cone, GalacticLatitude


def whole_sky(count=20_000):
    rng = np.random.default_rng(0)
    ra = np.concatenate([rng.uniform(0, 360, count), [0, 90, 0, 123]])
    return ra, np.concatenate([np.degrees(np.arcsin(rng.uniform(-1, 1, count))), [0, 0, 90, -90]])


def assert_covered(region, ra, dec):
    inside = region.contains(ra, dec)
    starts, stops = region.cover()
    assert (starts[1:] > stops[:-1]).all()
    cells = healpix.index_cells(ra[inside], dec[inside]).astype(np.int64)
    assert (starts.searchsorted(cells, "right") > stops.searchsorted(cells, "right")).all()
    return (stops - starts).sum() / (12 * 4**healpix.INDEX_ORDER)


@pytest.mark.parametrize("order", [0, 5, 14, 20])
def test_cells_are_those_of_mocpy(order):
    ra, dec = (values[:-4] for values in whole_sky(2000))
    wanted = MOC.from_lonlat(ra * u.deg, dec * u.deg, max_norder=order).flatten()
    assert np.array_equal(np.unique(healpix.cells(ra, dec, order)), np.sort(wanted))


@pytest.mark.parametrize("dec", [0, 41.8, -41.8, 60, -85, 89.999, 90, -90])
@pytest.mark.parametrize("radius", [0.2 / 3600, 50 / 3600, 0.3, 1, 20, 120, 160])
def test_cone_agrees_with_astropy_and_is_covered(dec, radius):
    rng = np.random.default_rng(1)
    for ra in (0.0, 359.99, 90.0, rng.uniform(0, 360)):
        apart = radius * rng.choice([0.3, 0.9, 0.999, 1.001, 1.3], 600)
        centre = SkyCoord(ra, dec, unit="deg")
        points = centre.directional_offset_by(rng.uniform(0, 360, 600) * u.deg, apart * u.deg)
        cone = Cone(ra, dec, radius)
        wanted = centre.separation(points).deg <= radius
        assert np.array_equal(cone.contains(points.ra.deg, points.dec.deg), wanted)
        share = assert_covered(cone, points.ra.deg, points.dec.deg)
        assert share < 3 * np.sin(np.radians(min(max(radius, 0.02), 180)) / 2) ** 2


@pytest.mark.parametrize(
    "box",
    [(350, 10, -5, 5), (10, 350, 60, 90), (0, 360, -90, -70), (-10, 10, 30, 50), (5, 6, -80, 80)],
)
def test_box(box):
    ra, dec = whole_sky()
    west, east = box[0] % 360, box[1]
    in_ra = (ra >= west) & (ra <= east) if west < east else (ra >= west) | (ra <= east)
    assert np.array_equal(
        Box.parse(box).contains(ra, dec), in_ra & (dec >= box[2]) & (dec <= box[3])
    )
    assert_covered(Box.parse(box), ra, dec)


def test_galactic_latitude_agrees_with_astropy():
    ra, dec = whole_sky()
    latitude = np.abs(SkyCoord(ra, dec, unit="deg").galactic.b.deg)
    for limits, wanted in (
        (20, latitude >= 20),
        ((2, "300arcmin"), (latitude >= 2) & (latitude <= 5)),
    ):
        region = GalacticLatitude.parse(limits)
        assert np.array_equal(region.contains(ra, dec), wanted)
        assert_covered(region, ra, dec)


@pytest.mark.parametrize("form", ["fits", "json", "ascii"])
def test_a_moc_agrees_with_mocpy(tmp_path, form):
    moc = MOC.from_cone(1 * u.deg, 40 * u.deg, radius=25 * u.deg, max_depth=7)
    moc.save(str(tmp_path / "area"), format=form)
    ra, dec = whole_sky()
    for given in (moc, tmp_path / "area", (tmp_path / "area").read_bytes()):
        region = read_moc(given)
        assert np.array_equal(
            region.contains(ra, dec), moc.contains_lonlat(ra * u.deg, dec * u.deg)
        )
    assert_covered(region, ra, dec)
    assert not region.contains(np.array([np.nan]), np.array([40.0]))[0]


@pytest.mark.parametrize(
    "content",
    [b"", b"id,ra\n1,2", b"SIMPLE  = T", b"{", b"\xff\xfe", b'{"40": [1]}', b"3/99999", b"3/9-2"],
)
def test_what_is_no_moc_is_refused(content):
    with pytest.raises(QueryError, match="not a sky MOC"):
        read_moc(content)


def fits_moc(cells, form="K", **cards):
    table = fits.BinTableHDU.from_columns([fits.Column("UNIQ", form, array=cells)])
    table.header.update({"ORDERING": "NUNIQ", "COORDSYS": "C"} | cards)
    buffer = io.BytesIO()
    table.writeto(buffer)
    return buffer.getvalue()


def test_every_fits_form_of_a_moc_gives_its_ranges(tmp_path):
    moc = MOC.from_cone(200 * u.deg, -70 * u.deg, radius=9 * u.deg, max_depth=8)
    cells = moc.uniq_hpx.astype(np.int64)
    moc.save(str(tmp_path / "first.fits"), v1_compatible=True)
    overlapping = np.concatenate([cells[::-1], 4 * cells[:9] + 1])
    for given in (
        tmp_path / "first.fits",
        fits_moc(cells, "J"),
        gzip.compress(fits_moc(overlapping)),
        fits_moc(moc.to_depth29_ranges.ravel(), ORDERING="RANGE", MOCDIM="SPACE"),
    ):
        region = read_moc(given)
        assert np.array_equal(np.c_[region.starts, region.stops], moc.to_depth29_ranges)


@pytest.mark.parametrize(
    "content",
    [
        b"SIMPLE  =" + b" " * 3000,
        fits_moc([20]).replace(b"NAXIS2  =" + b"1".rjust(21), b"NAXIS2  =%21d" % 10**12),
        fits_moc(np.arange(1024, 2024))[:7000],
        fits_moc([2]),
        fits_moc([20.5], "D"),
        fits_moc([9, 3], ORDERING="RANGE"),
        fits_moc([3, 9, 11], ORDERING="RANGE"),
        fits_moc([3, 9], ORDERING="RANGE", MOCDIM="TIME"),
        fits_moc([20], COORDSYS="G"),
        fits_moc([20], ORDERING="RING"),
    ],
    ids=len,
)
def test_a_false_fits_moc_is_refused(content):
    with pytest.raises(QueryError, match="not a sky MOC"):
        read_moc(content)


def test_cone_spellings():
    centre = SkyCoord(187.5, -0.5, unit="deg")
    for value in (
        ("12:30:00", "-00:30:00", "120arcmin"),
        "187.5, -0.5, 2",
        "12 30 00 -00 30 00 2deg",
        (centre, 2 * u.deg),
    ):
        assert Cone.parse(value) == Cone(187.5, -0.5, 2)


@pytest.mark.parametrize(
    "value", [(1, 2), (1, 95, 1), (1, 2, -1), (1, 2, float("nan")), 5, "", (None,) * 3]
)
def test_bad_cones(value):
    with pytest.raises(QueryError):
        Cone.parse(value)


def test_cells_on_borders_are_those_that_databases_hold():
    ra = np.array([0, 180, 45, 90, 11.25, 360, 180, 270, 0, 123, 22.5, 0], float)
    dec = np.array([0, 0, 0, 30, -30, 30, 45, -60, 90, -90, 0, -30], float)
    assert healpix.index_cells(ra, dec).tolist() == [
        1185589930, 1722460842, 1521134250, 1600826026, 2343217834, 1332390570,
        716876459, 3095429642, 268435455, 2415919104, 1168812714, 1080732330,
    ]  # fmt: skip


def test_random_boxes_are_covered_to_their_corners():
    rng = np.random.default_rng(2)
    for _ in range(300):
        width, height = 10 ** rng.uniform(-3, (2.55, 2.2))
        south = rng.choice([-90, 90 - height, rng.uniform(-90, 90 - height)])
        box = Box(rng.choice([0, rng.uniform(0, 360)]), width, south, south + height)
        across, up = rng.uniform(-0.2, 1.2, (2, 300)).clip(0, 1)
        assert_covered(box, (box.ra_min_deg + width * across) % 360, south + height * up)


@pytest.mark.parametrize(
    "text",
    [
        "4/7 9-10 6/500",
        "#MOCORDER 6\r\n4/7 9-10\r\n6/500\r\n",
        "4/7,9-10 6/500",
        "4/7, 9, 10;6/500",
        "s4/7 9 10 6/500 8/",
        '#MOCORDER 6\n{"4": [7, 9, 10], "6": [500]}',
    ],
)
def test_every_text_form_of_a_moc_gives_its_cells(text):
    region = read_moc(text.encode())
    cells = np.c_[region.starts, region.stops] >> 2 * (healpix.MOC_ORDER - 6)
    assert cells.tolist() == [[112, 128], [144, 176], [500, 501]]


def test_cones_that_graze_a_pole_are_covered_to_their_rims():
    rng = np.random.default_rng(3)
    for ra, dec, radius in ((135, -89.816112, 0.276928), (315, -89.939206, 0.105255)):
        centre = SkyCoord(ra, dec, unit="deg")
        rim = centre.directional_offset_by(
            rng.uniform(0, 360, 3000) * u.deg, 0.9999 * radius * u.deg
        )
        assert_covered(Cone(ra, dec, radius), rim.ra.deg, rim.dec.deg)
