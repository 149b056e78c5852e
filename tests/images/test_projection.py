"""Positions agree with astropy.wcs, and one sky gives one cutout in any projection."""

import io

import numpy as np
import pytest
from astropy.coordinates import FK5, BarycentricMeanEcliptic, SkyCoord
from astropy.io import fits
from astropy.wcs import WCS

from cosfiredb.errors import InputError
from cosfiredb.images.reading import open_image

pytestmark = pytest.mark.filterwarnings("ignore::astropy.wcs.FITSFixedWarning")

PIXEL_DEG = 1.5 / 3600
SIDE = 120
PROJECTIONS = "SIN TAN NCP ZEA ARC STG CAR SFL GLS AIT MOL MER CEA HPX".split()  # noqa: SIM905
FRAMES = [
    ("RA", "DEC", {}, "icrs"),
    ("RA", "DEC", {"EQUINOX": 2000.0}, "fk5"),
    ("RA", "DEC", {"EPOCH": 1950.0}, "fk4"),
    ("RA", "DEC", {"RADESYS": "FK4-NO-E"}, "fk4noeterms"),
    ("RA", "DEC", {"RADECSYS": "FK5", "EQUINOX": 1975.0}, FK5(equinox="J1975")),
    ("GLON", "GLAT", {"EQUINOX": 1950.0}, "galactic"),
    ("SLON", "SLAT", {}, "supergalactic"),
    ("ELON", "ELAT", {}, BarycentricMeanEcliptic()),
    ("ELON", "ELAT", {"EQUINOX": 1950.0}, BarycentricMeanEcliptic(equinox="B1950")),
]  # fmt: skip
SIP = {"A_ORDER": 2, "B_ORDER": 2, "A_2_0": 2e-4, "B_1_1": -3e-4}
SCAMP = {"PV1_0": 0.002, "PV1_1": 1.01, "PV1_5": 0.3, "PV2_1": 0.99, "PV2_4": 0.2}
SCAMP |= {"CDELT1": None, "CDELT2": None, "CD1_1": -PIXEL_DEG, "CD2_2": PIXEL_DEG}


def header(projection="SIN", lon="RA", lat="DEC", **changes):
    types = [f"{axis:-<4}-{projection}" if projection else axis for axis in (lon, lat)]
    cards = {
        "CTYPE1": types[0], "CRVAL1": 205.0, "CRPIX1": 60.0, "CDELT1": -PIXEL_DEG,
        "CTYPE2": types[1], "CRVAL2": 55.0, "CRPIX2": 60.0, "CDELT2": PIXEL_DEG,
    } | changes  # fmt: skip
    return fits.Header([(key, value) for key, value in cards.items() if value is not None])


def opened(cards, pixels=None):
    file = io.BytesIO()
    fits.writeto(file, np.ones((SIDE, SIDE), "f4") if pixels is None else pixels, cards)
    return open_image(file.getvalue())


def assert_agrees(cards, frame="icrs", meant=None):
    x, y = np.random.default_rng(0).uniform(0, SIDE - 1, (2, 30))
    wcs = WCS(cards if meant is None else meant)
    world = wcs.all_pix2world(x, y, 0)
    lon, lat = world[::-1] if wcs.wcs.lng == 1 else world
    sky = SkyCoord(lon, lat, unit="deg", frame=frame).icrs
    with opened(cards) as image:
        np.testing.assert_allclose(image.to_pixels(sky.ra.deg, sky.dec.deg), (x, y), atol=0.1)
        ours = SkyCoord(*image.projection.to_sky(x, y), unit="deg")
        assert ours.separation(sky).arcsec.max() < 0.05
        assert not image.contains(*image.to_pixels(sky.ra.deg + 180, -sky.dec.deg)).any()
        np.testing.assert_allclose(image.wcs.all_pix2world(x, y, 0), world, rtol=0, atol=1e-8)


def scale_cards(random):
    """One of the ways in which a header can give the pixels' size and rotation."""
    angle = random.uniform(-180, 180)
    cos, sin = np.cos(np.radians(angle)), np.sin(np.radians(angle))
    cells = {(1, 1): cos, (1, 2): -sin, (2, 1): sin, (2, 2): cos}
    return [
        {"CROTA2": angle},
        {f"PC{i}_{j}": cell for (i, j), cell in cells.items()},
        {f"PC{i:03}{j:03}": cell for (i, j), cell in cells.items()},
        {f"CD{i}_{j}": cell * PIXEL_DEG for (i, j), cell in cells.items()}
        | {"CDELT1": None, "CDELT2": None},
        {"CDELT2": 2.5 * PIXEL_DEG},
    ][random.integers(5)]


@pytest.mark.parametrize("seed", range(126))
def test_any_projection_frame_and_cards_agree_with_astropy(seed):
    random = np.random.default_rng(seed)
    lon, lat, frame_cards, frame = FRAMES[seed % len(FRAMES)]
    cards = scale_cards(random) | frame_cards
    cards |= {"CRVAL1": random.choice([0, random.uniform(0, 360)])}
    cards |= {"CRVAL2": random.choice([-1, 1]) * random.uniform(25, 89)}
    cards |= {f"CRPIX{n}": random.uniform(-3000, 3000) for n in (1, 2)}
    projection = PROJECTIONS[seed % len(PROJECTIONS)]
    if projection in PROJECTIONS[:6]:
        cards |= [{}, {"LONPOLE": 150.0}, {"PV1_3": 170.0}][random.integers(3)]
    assert_agrees(header(projection, lon, lat, **cards), frame)


@pytest.mark.parametrize(
    "cards",
    [
        header("TAN", PV1_3=170.0),
        header("SIN", PROJP1=0.0, PROJP2=0.7, CRPIX1=-9000.0),
        header("TAN", **SIP),
        header("TAN-SIP", **SIP),
        header("TAN", **SCAMP),
        header("TPV", **SCAMP),
        header("TAN", **SIP, **SCAMP),
        header("TAN-SIP", **SIP, **SCAMP),
        header("TAN", PV2_1=0.0, PV2_2=0.0),
        header("ZPN", PV2_1=1.0, PV2_3=40.0, CRPIX1=-9000.0),
        header("", CRVAL1=0.0),
        header(CUNIT1="arcsec", CDELT1=-1.5, CRVAL1=205 * 3600.0),
    ],
    ids=lambda cards: " ".join([cards["CTYPE1"], *list(cards)[8:]]),
)
def test_rare_cards_agree_with_astropy(cards):
    assert_agrees(cards)


def test_galactic_axes_without_a_projection_are_linear():
    assert_agrees(header("", "GLON", "GLAT", CRVAL1=0.0, CRVAL2=40.0), "galactic")


@pytest.mark.parametrize(
    "changes",
    [
        {"EPOCH": 1979.9},
        {"A_0_0": "none", "AP_ORDER": 10**9, "WAT1_001": "wtype=tan axtype=ra"},
        {"EPOCH": 2015.37},
        {"EPOCH": "2019-03-01"},
        {"CRVAL1": "205.0", "CDELT2": f"{PIXEL_DEG}"},
        {"CTYPE1": "ra---sin", "CTYPE2": "dec--sin", "CUNIT1": "Degree"},
        {"CTYPE3": "FREQ-TAB", "CDELT3": 0.0, "CUNIT3": "?", "WCSAXES": 99999},
        {"CDELT1": None, "CDELT2": None, "PC1_1": 1.0, "CD1_1": -PIXEL_DEG, "CD2_2": PIXEL_DEG},
    ],
    ids=str,
)
def test_loosely_written_cards_are_read_as_meant(changes):
    assert_agrees(header(**changes), meant=header())


@pytest.mark.parametrize(
    "cards", [header("XYZ"), header(CRVAL2=None), header(CRVAL2=120.0), header(CPDIS1="Lookup")]
)
def test_a_wcs_that_gives_no_positions_still_gives_a_scale(cards):
    with opened(cards) as image:
        assert image.whole(size_arcsec=15).size_px == pytest.approx(10)
        with pytest.raises(InputError, match="unusable WCS"):
            image.to_pixels(205, 55)


def galaxy(east, north):
    """Two unequal lobes, so that a mirror image differs. Offsets are in arcseconds."""
    return sum(
        peak * np.exp(-((east - at_east) ** 2 + (north - at_north) ** 2) / 32)
        for peak, at_east, at_north in ((1, 0, 0), (0.6, 14, 9), (0.3, -5, 15))
    )


def map_of_galaxy(projection, reference, **changes):
    source = SkyCoord(205, 55, unit="deg")
    beam = {"BMAJ": 8 / 3600, "BMIN": 4.5 / 3600, "BPA": 30.0}
    cards = header(projection, CRVAL1=reference[0], CRVAL2=reference[1], **beam, **changes)
    x, y = WCS(cards).world_to_pixel(source)
    cards["CRPIX1"] += 59.5 - x
    cards["CRPIX2"] += 59.5 - y
    sky = WCS(cards).pixel_to_world(*np.indices((SIDE, SIDE))[::-1])
    return opened(cards, galaxy(*(part.arcsec for part in source.spherical_offsets_to(sky))))


@pytest.mark.parametrize(
    ("projection", "reference", "changes"),
    [
        ("CAR", (205, 0), {}),
        ("CAR", (180, 0), {"CDELT1": -PIXEL_DEG / np.cos(np.radians(55))}),
        ("HPX", (180, 0), {}),
        ("SFL", (170, 0), {"CDELT1": PIXEL_DEG}),
        ("ZEA", (120, 30), {}),
        ("SIN", (205, 25), {"CROTA2": 80.0}),
    ],
)
def test_cutouts_have_the_scale_and_north_of_the_source(projection, reference, changes):
    with map_of_galaxy(projection, reference, **changes) as image:
        cut = image.cut(*image.to_pixels(205, 55), 35, size_arcsec=30)
        for cutout in (cut, image.whole(size_arcsec=30)):
            y, x = np.indices(cutout.pixels.shape)
            middle_x, middle_y = cutout.centre or (x.mean(), y.mean())
            x, y = 1.5 * (x - middle_x), 1.5 * (y - middle_y)
            np.testing.assert_allclose(np.nan_to_num(cutout.pixels), galaxy(-x, y), atol=0.01)
            assert (cutout.beam_px, cutout.size_px) == pytest.approx((4, 20))
            assert np.degrees(cutout.beam_angle_rad) == pytest.approx(120)


def test_pixels_that_are_only_turned_are_kept_and_the_beam_turns_with_north():
    with map_of_galaxy("ZEA", (195, 55)) as image:
        cutout = image.whole()
        x, y = image.to_pixels([205, 205], [55, 55.001])
    north_deg = np.degrees(np.arctan2(np.diff(y), np.diff(x)))[0]
    assert cutout.pixels.shape == (SIDE, SIDE)
    assert abs(north_deg - 90) > 5
    assert np.degrees(cutout.beam_angle_rad) == pytest.approx(north_deg + 30, abs=0.3)


def test_a_cut_beside_the_pole_of_a_cylindrical_map_stays_small():
    cards = header("CAR", CRVAL2=0.0, CDELT1=-3.0, CDELT2=1.5, CRPIX1=60.5, CRPIX2=60.5)
    with opened(cards) as image:
        assert image.cut(*image.to_pixels(205, 89.9), 20).pixels.shape == (20, 20)
