import bz2
import gzip
import os
import pickle
import warnings

import numpy as np
import pytest
from astropy.coordinates import SkyCoord
from astropy.io import fits
from astropy.table import Table
from astropy.wcs import WCS

from cosfiredb.errors import IncompleteError, InputError
from cosfiredb.images.reading import image_extensions, open_image, read_cutout

pytestmark = pytest.mark.filterwarnings("error::astropy.utils.exceptions.AstropyUserWarning")

# Whole numbers, so that every encoding holds them exactly.
SKY = np.random.default_rng(0).integers(-500, 500, (64, 48)).astype("f4")
SKY[5, 7] = np.nan
PIXEL_DEG = 1.5 / 3600


def cards(lon=1, lat=2, **changes):
    values = {
        f"CTYPE{lon}": "RA---SIN", f"CRVAL{lon}": 180.0, f"CRPIX{lon}": 20.0,
        f"CTYPE{lat}": "DEC--SIN", f"CRVAL{lat}": 45.0, f"CRPIX{lat}": 30.0,
        f"CDELT{lon}": -PIXEL_DEG, f"CDELT{lat}": PIXEL_DEG,
        "BMAJ": 8 / 3600, "BMIN": 4.5 / 3600, "BPA": 30.0,
    } | changes  # fmt: skip
    return fits.Header([(key, value) for key, value in values.items() if value is not None])


def primary(data=SKY, **changes):
    return [fits.PrimaryHDU(data, cards(**changes))]


def scaled(kind):
    hdu = kind(np.nan_to_num(2 * (SKY - 100), nan=-32768).astype("i2"), cards())
    hdu.header.update(BSCALE=0.5, BZERO=100, BLANK=-32768)
    return [hdu] if kind is fits.PrimaryHDU else [fits.PrimaryHDU(), hdu]


def tiled(data=SKY, **options):
    return [
        fits.PrimaryHDU(),
        fits.CompImageHDU(data, cards(), compression_type="GZIP_2", quantize_level=0, **options),
    ]


NO_CDELT = {"CDELT1": None, "CDELT2": None}
FORMS = {
    "float64": lambda: primary(SKY.astype("f8")),
    "freq, stokes": lambda: primary(SKY[None, None], CTYPE3="FREQ", CTYPE4="STOKES"),
    "stokes, freq": lambda: primary(SKY[None, None], CTYPE3="STOKES", CTYPE4="FREQ"),
    "leftover axes": lambda: primary(CTYPE3="FREQ-LSR", CDELT3=0.0, CUNIT3="HZ", WCSAXES=4),
    "sky axes last": lambda: primary(SKY[:, :, None], lon=2, lat=3, CTYPE1="FREQ"),
    "dec first": lambda: primary(SKY.T, lon=2, lat=1),
    "east right": lambda: primary(SKY[:, ::-1], CDELT1=PIXEL_DEG, CRPIX1=29.0),
    "north down": lambda: primary(SKY[::-1], CDELT2=-PIXEL_DEG, CRPIX2=35.0),
    "turned": lambda: primary(SKY[::-1].T, lon=2, lat=1, CDELT1=-PIXEL_DEG, CRPIX1=35.0),
    "cd": lambda: primary(**NO_CDELT, CD1_1=-PIXEL_DEG, CD2_2=PIXEL_DEG),
    "pc": lambda: primary(CDELT1=1.0, CDELT2=1.0, PC1_1=-PIXEL_DEG, PC2_2=PIXEL_DEG),
    "old pc": lambda: primary(CDELT1=1.0, CDELT2=1.0, PC001001=-PIXEL_DEG, PC02_02=PIXEL_DEG),
    "DEGREES": lambda: primary(CUNIT1="DEGREES", CUNIT2="DEGREES", EQUINOX="J2000"),
    "int16": lambda: scaled(fits.PrimaryHDU),
    "extension": lambda: [fits.PrimaryHDU(), fits.BinTableHDU(), fits.ImageHDU(SKY, cards())],
    "beam in primary": lambda: [
        fits.PrimaryHDU(header=cards()),
        fits.ImageHDU(SKY, cards(BMAJ=None, BMIN=None, BPA=None)),
    ],
    "tiled": tiled,
    "square tiles, four axes": lambda: tiled(SKY[None, None], tile_shape=(1, 1, 20, 20)),
    "tiled int16": lambda: scaled(fits.CompImageHDU),
}


@pytest.fixture
def save(tmp_path):
    def write(hdus, name="sky.fits"):
        fits.HDUList(hdus).writeto(tmp_path / name, overwrite=True)
        return tmp_path / name

    return write


@pytest.mark.parametrize("pack", [bytes, gzip.compress, bz2.compress])
@pytest.mark.parametrize("form", FORMS)
def test_one_sky_gives_one_cutout_however_it_is_stored(save, form, pack):
    path = save(FORMS[form]())
    path.write_bytes(pack(path.read_bytes()))
    ra, dec = WCS(cards()).wcs_pix2world(8.25, 9.5, 0)
    for source in (path, path.read_bytes()):
        with open_image(source) as image:
            cutout = image.cut(*image.to_pixels(ra, dec), 10, size_arcsec=15)
            np.testing.assert_array_equal(image.whole().pixels, SKY)
            middle = WCS(cards()).wcs_pix2world([[23.5, 31.5]], 0)[0]
            assert image.centre_position() == pytest.approx(middle, abs=1e-9)
        np.testing.assert_array_equal(cutout.pixels, SKY[5:15, 3:13])
        assert cutout.pixels.dtype == np.float32
        assert cutout.centre == pytest.approx((5.25, 4.5))
        assert (cutout.beam_px, cutout.size_px) == pytest.approx((4, 10))
        # 30 degrees east of north, where east is -x.
        assert (cutout.beam_ratio, np.degrees(cutout.beam_angle_rad)) == pytest.approx(
            (8 / 4.5, 120)
        )


@pytest.mark.parametrize("form", ["float64", "turned", "east right", "tiled int16"])
def test_cuts_match_a_padded_array_at_and_past_the_edges(save, form):
    padded = np.pad(SKY, 200, constant_values=np.nan)
    random = np.random.default_rng(1)
    with open_image(save(FORMS[form]())) as image:
        for x, y, side in random.integers((-40, -40, 1), (100, 100, 120), (100, 3)).tolist():
            at = image.to_pixels(*WCS(cards()).wcs_pix2world(x, y, 0))
            left, bottom = x + 200 - side // 2, y + 200 - side // 2
            expected = padded[bottom : bottom + side, left : left + side]
            np.testing.assert_array_equal(image.cut(*at, side).pixels, expected)
            assert image.contains(*at) == (0 <= x < 48 and 0 <= y < 64)


def kind(lon, lat, projection):
    return {"CTYPE1": f"{lon:-<4}-{projection}", "CTYPE2": f"{lat:-<4}-{projection}"}


@pytest.mark.filterwarnings("ignore::astropy.wcs.FITSFixedWarning")
@pytest.mark.parametrize(
    "changes",
    [
        *(kind("RA", "DEC", name) for name in ("TAN", "NCP", "ZEA", "ARC", "GLS", "CAR", "AIT")),
        kind("GLON", "GLAT", "CAR") | {"CRVAL1": 0.001, "CRVAL2": 0.0},
        kind("RA", "DEC", "TAN-SIP") | {"A_ORDER": 2, "B_ORDER": 2, "A_2_0": 1e-3, "B_1_1": 1e-3},
        {"PV2_1": 0.1, "PV2_2": 0.7, "CRPIX1": -3000.0},
        {"EPOCH": 1950.0},
        {"RADESYS": "FK4", "EQUINOX": 1950.0},
        {"RADESYS": "FK5", "EQUINOX": 1990.0},
        {"CROTA2": 35.0, "CDELT2": 2 * PIXEL_DEG},
        {"CRVAL1": 0.0},
        {"CRVAL2": -90.0},
        {"CRVAL2": 90.0},
    ],
    ids=str,
)
def test_positions_agree_with_astropy(save, changes):
    x, y = np.random.default_rng(2).uniform(-0.5, (47.5, 63.5), (50, 2)).T
    sky = WCS(cards(**changes)).pixel_to_world(x, y).icrs
    with open_image(save(primary(**changes))) as image:
        projection = pickle.loads(pickle.dumps(image.projection))  # noqa: S301
        np.testing.assert_allclose(projection.to_pixels(sky.ra.deg, sky.dec.deg), (x, y), atol=0.01)
        assert image.footprint().contains(sky.ra.deg, sky.dec.deg).all()
        assert image.footprint().radius_deg < 0.05
        opposite = ((sky.ra.deg + 180) % 360, -sky.dec.deg)
        assert not image.contains(*image.to_pixels(*opposite)).any()
        assert not image.contains(*image.to_pixels([np.nan, 10], [0, 95])).any()
        assert image.to_pixels([], [])[0].shape == (0,)


def test_an_all_sky_map_covers_every_position(save):
    header = kind("RA", "DEC", "AIT") | {"CDELT1": -8.0, "CDELT2": 8.0, "CRVAL2": 0.0}
    with open_image(save(primary(**header))) as image:
        assert image.footprint().contains([0, 180, 90], [0, -89, 45]).all()


@pytest.mark.parametrize("changes", [{"CDELT1": -2 * PIXEL_DEG}, {"CDELT2": 1.5 * PIXEL_DEG}])
def test_oblong_pixels_are_made_square(save, changes):
    wcs = WCS(cards(**changes))
    y, x = np.indices(SKY.shape)
    apart = wcs.pixel_to_world(x, y).separation(wcs.pixel_to_world(23.5, 31.5)).arcsec
    with open_image(save(primary(np.exp(-0.5 * (apart / 9) ** 2), **changes))) as image:
        assert image.pixel_arcsec == pytest.approx(1.5)
        for cutout in (image.cut(23.5, 31.5, 31), image.whole()):
            y, x = np.indices(cutout.pixels.shape)
            round_source = np.exp(-((x - x.mean()) ** 2 + (y - y.mean()) ** 2) / 72)
            np.testing.assert_allclose(np.nan_to_num(cutout.pixels), round_source, atol=0.03)
            assert cutout.centre is None


NO_BEAM = {"BMAJ": None, "BMIN": None, "BPA": None}


@pytest.mark.parametrize(
    ("changes", "history", "beam_arcsec"),
    [
        ({}, [], None),
        ({"BMAJ": 0.0, "BMIN": 0.0}, [], None),
        ({"BMAJ": 1e-4, "BMIN": 1e-4}, [], None),
        ({"BMAJ": 6.0, "BMIN": 6.0}, [], None),
        ({"BMAJ": -0.002, "BMIN": 0.002}, [], None),
        ({"BMAJ": 0.002}, [], 7.2),
        ({"CLEANBMJ": 0.002, "CLEANBMN": 0.002}, [], 7.2),
        ({"SURVEY": "VLA FIRST (1.4 GHz)"}, [], 5.4),
        ({"SURVEY": "FIRST", "BMAJ": 0.002}, [], 7.2),
        ({}, [f"AIPS   CLEAN BMAJ=  {b}E-03 BMIN=  {b}E-03 BPA=   0.00" for b in (1.0, 2.0)], 7.2),
        ({}, ["RESTOR: Beam =  9.000E+00 x  4.000E+00 arcsec, pa =  0.000E+00 degrees"], 6),
    ],
)
def test_beams(save, changes, history, beam_arcsec):
    hdus = primary(**NO_BEAM | changes)
    for line in history:
        hdus[0].header.add_history(line)
    assert read_cutout(save(hdus)).beam_px == (beam_arcsec and pytest.approx(beam_arcsec / 1.5))
    assert read_cutout(save(hdus), beam_arcsec=3).beam_px == pytest.approx(2)


def test_a_cube_needs_a_plane_and_takes_that_planes_beam(save):
    cube = SKY + np.arange(6, dtype="f4").reshape(2, 3, 1, 1)
    sizes = np.arange(6, dtype="f4") + 6
    beams = Table({"BMAJ": sizes, "BMIN": sizes, "CHAN": [0, 1, 2] * 2, "POL": [0, 0, 0, 1, 1, 1]})
    hdus = primary(cube, **NO_BEAM, CTYPE3="FREQ", CTYPE4="STOKES", CASAMBM=True)
    path = save([*hdus, fits.BinTableHDU(beams[::-1], name="BEAMS")])
    for plane in (None, 6, -1):
        with pytest.raises(InputError, match=r"6 planes.*--plane"):
            open_image(path, plane=plane)
    for plane in range(6):
        cutout = read_cutout(path, plane=plane)
        np.testing.assert_array_equal(cutout.pixels, SKY + plane)
        assert cutout.beam_px == pytest.approx(sizes[plane] / 1.5)


@pytest.mark.parametrize("header", [fits.Header(), cards(**NO_CDELT)])
def test_an_image_without_a_wcs_is_still_a_cutout(save, header):
    with open_image(save([fits.PrimaryHDU(np.where(SKY > 400, np.inf, SKY), header)])) as image:
        np.testing.assert_array_equal(image.whole().pixels, np.where(SKY > 400, np.nan, SKY))
        assert (image.wcs, image.centre_position(), image.footprint()) == (None, None, None)
        with pytest.raises(InputError, match="WCS"):
            image.to_pixels(1, 2)


@pytest.mark.parametrize("pack", [bytes, gzip.compress])
@pytest.mark.parametrize("form", ["float64", "extension", "tiled"])
def test_a_file_cut_short_anywhere_is_refused_at_open(save, form, pack):
    whole = pack(save(FORMS[form]()).read_bytes())
    last = len(whole) - 1 if pack is gzip.compress else len(whole.rstrip(b"\0")) - 1
    for length in [0, 5, 80, 2000, len(whole) // 2, last]:
        with pytest.raises(IncompleteError, match=r"half\.fits is truncated"):
            open_image(whole[:length], name="half.fits")


def test_damage_is_an_input_error_and_nothing_worse(save):
    random = np.random.default_rng(3)
    refused = 0
    for form in ("pc", "int16", "tiled"):
        whole = save(FORMS[form]()).read_bytes()
        values = [at + 10 for at in range(0, 8640, 80) if whole[at + 8 : at + 10] == b"= "]
        odd = [
            b"0",
            b"-1",
            b"1E999",
            b"99999999999999999999",
            b"'x'",
            b"",
            b"1E-300",
            b"7",
            b"1E30",
        ]
        for _ in range(150):
            damaged = bytearray(whole)
            at = random.choice(values)
            damaged[at : at + 20] = odd[random.integers(len(odd))].rjust(20)
            try:
                with open_image(bytes(damaged)) as image:
                    image.whole(), image.centre_position(), image.footprint()
            except InputError:
                refused += 1
    assert 0 < refused < 450


def test_a_gzip_with_a_wrong_checksum_is_refused(save):
    packed = bytearray(gzip.compress(save(primary()).read_bytes()))
    packed[-6] ^= 1
    with pytest.raises(InputError, match="CRC"):
        open_image(bytes(packed))


def test_a_mapped_file_that_shrinks_is_an_error_and_no_crash(save):
    path = save(primary(np.zeros((2100, 2100), "f4")))
    with open_image(path) as image:
        assert image.whole().pixels.shape == (2048, 2048)
        os.truncate(path, 5760)
        with pytest.raises(IncompleteError, match="shrank"):
            image.cut(2000, 2000, 50)


@pytest.mark.parametrize("pack", [bytes, lambda data: gzip.compress(data, 1)])
def test_a_large_tiled_image_is_unpacked_where_it_is_cut(save, pack):
    data = np.add.outer(np.arange(2200, dtype="i4") * 3, np.arange(2100, dtype="i4"))
    path = save([fits.PrimaryHDU(), fits.CompImageHDU(data, cards())])
    path.write_bytes(pack(path.read_bytes()))
    with open_image(path) as image:
        for x, y in ((2000, 2150), (60, 500), (900, 490)):
            expected = data[y - 20 : y + 20, x - 20 : x + 20]
            np.testing.assert_array_equal(image.cut(x, y, 40).pixels, expected)


@pytest.mark.parametrize(
    ("name", "beam_arcsec"),
    [
        ("formats/aegean/1904-66_SIN.fits", 864),
        ("formats/askap/test_image_Jy.fits", 12.83),
        ("formats/askap/test_image_mJy.fits", 12.83),
        ("formats/atca/ScorpioExtendedSourceField.fits", 6.5),
        ("formats/magpis/image.fits", 5.79),
        ("formats/nvas/image.imfits", 4.89),
        ("formats/pybdsf/tbdsf_process_image.in_fits.pybdsf.ch0_I.fits", 54),
        ("formats/racs/image.i.SB9602.cont.taylor.0.restored.fits", 11.11),
        ("first-fits/mb0004.fits", 5.4),
        ("lotss/P205+55-mosaic.fits", 6),
        ("vlass-epochs/J015513.60+111918.5_e3.fits", 2.97),
    ],
)
def test_survey_images(data, name, beam_arcsec):
    with warnings.catch_warnings(action="ignore"):
        pixels, header = fits.getdata(data / name, header=True)
        height, width = pixels.shape[-2:]
        middle = WCS(header).celestial.pixel_to_world((width - 1) / 2, (height - 1) / 2)
    with open_image(data / name) as image:
        np.testing.assert_array_equal(image.whole().pixels, pixels.squeeze().astype("f4"))
        assert SkyCoord(*image.centre_position(), unit="deg").separation(middle).arcsec < 0.05
        assert image.beam_px * image.pixel_arcsec == pytest.approx(beam_arcsec, abs=0.01)


def test_survey_files_that_are_not_one_image(data):
    with pytest.raises(InputError, match="--plane"):
        open_image(data / "formats/aegean/1904-66_SIN_cube.fits")
    with pytest.raises(InputError, match="--catalogue"):
        open_image(data / "formats/topcat/Mingo19_LoMorph_Cat.fits")


@pytest.mark.parametrize("seed", range(8))
def test_sin_and_tan_match_astropy_over_the_sky(save, seed):
    random = np.random.default_rng(seed)
    lon, lat = (2, 1) if seed & 2 else (1, 2)
    name, steps = "TAN" if seed & 1 else "SIN", random.normal((-1.5, 0, 0, 1.5), 0.4)
    changes = NO_CDELT | dict(zip(("CD1_1", "CD1_2", "CD2_1", "CD2_2"), steps, strict=True))
    changes |= {f"CTYPE{lon}": f"RA---{name}", f"CTYPE{lat}": f"DEC--{name}"}
    changes |= {f"CRVAL{lon}": random.uniform(-180, 360), f"CRVAL{lat}": random.uniform(-90, 90)}
    x, y = random.uniform(-20, 80, (2, 500))
    world = WCS(cards(**changes)).all_pix2world(x, y, 0)
    ra, dec = world[lon - 1] % 360, world[lat - 1]
    with open_image(save(primary(**changes))) as image:
        np.testing.assert_allclose(image.projection.to_sky(x, y), (ra, dec), rtol=0, atol=1e-9)
        expected = np.where(np.isnan(ra), np.nan, (x, y))
        np.testing.assert_allclose(image.to_pixels(ra, dec), expected, rtol=0, atol=1e-8)


def test_a_weight_map_before_the_image_is_passed_over(tmp_path):
    weight, sky = np.random.default_rng(0).random((2, 32, 32), np.float32)
    hdus = [fits.PrimaryHDU(), fits.ImageHDU(weight, name="WEIGHT"), fits.ImageHDU(sky, name="SCI")]
    for count, expected in ((3, sky), (2, weight)):
        fits.HDUList(hdus[:count]).writeto(tmp_path / f"{count}.fits")
        assert np.array_equal(read_cutout(tmp_path / f"{count}.fits").pixels, expected)


def test_every_science_extension_is_listed_and_can_be_opened(save):
    names = ["SCI", "SCI_WHT", "FIELD2", "RMS map", "UNCERT"]
    hdus = [fits.ImageHDU(SKY + n, cards(), name=name) for n, name in enumerate(names, 1)]
    path = save([fits.PrimaryHDU(header=fits.Header({"TELESCOP": "LOFAR"})), *hdus])
    assert image_extensions(path) == [1, 3]
    with open_image(path, extension=3) as image:
        np.testing.assert_array_equal(image.whole().pixels, SKY + 3)
        assert (image.header["TELESCOP"], image.header["CRVAL2"]) == ("LOFAR", 45)
        assert (image.extension, image.header["EXTNAME"]) == (3, "FIELD2")
    with pytest.raises(InputError, match=r"no image in HDU 0.*\[1, 3\]"):
        open_image(path, extension=0)


@pytest.mark.parametrize(
    ("data", "changes", "stokes"),
    [
        (SKY, {}, None),
        (SKY, {"STOKES": "Q"}, "Q"),
        (SKY, {"CTYPE4": "STOKES", "CRVAL4": 4.0}, "V"),
        (SKY[None], {"CTYPE3": "STOKES", "CRVAL3": -5.0, "CRPIX3": 1.0, "CDELT3": -1.0}, "XX"),
        (np.stack([SKY] * 4), {"CTYPE3": "STOKES", "CRVAL3": 1.0, "CRPIX3": 1.0}, "U"),
    ],
)
def test_the_planes_polarisation(save, data, changes, stokes):
    with open_image(save(primary(data, **changes)), plane=2) as image:
        assert (image.stokes, image.planes) == (stokes, data.size // SKY.size)


def test_a_beam_in_the_wrong_unit_is_reported(save):
    path = save(primary(BMAJ=6.0, BMIN=6.0))
    with open_image(path) as image:
        assert (image.beam_arcsec, image.beam_origin) == (None, None)
        (note,) = image.notes
        assert all(part in note for part in ("sky.fits", "BMAJ = 6 ", "guessed", "--beam"))
    with open_image(path, beam_arcsec=6) as image:
        assert image.beam_arcsec == pytest.approx(6)
        assert (image.beam_origin, image.notes) == ("option", [])
    with open_image(save(primary(EQUINOX=1950.0))) as image:
        assert (image.beam_origin, image.frame_name, image.notes) == ("header", "FK4 B1950", [])
