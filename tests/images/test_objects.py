"""Images as a notebook holds them, and the options and positions of a search by image."""

from types import SimpleNamespace

import numpy as np
import pytest
from astropy import units
from astropy.io import fits
from astropy.nddata import CCDData, Cutout2D, NDData, NDDataRef
from astropy.table import Table
from astropy.wcs import WCS
from click.testing import CliRunner
from PIL import Image

import cosfiredb
from cosfiredb.errors import InputError, QueryError
from cosfiredb.images.reading import is_image_object, open_image, read_cutout, write_image
from cosfiredb_indexer.cli import main

HEADER = fits.Header({
    "CTYPE1": "RA---SIN", "CRVAL1": 180.0, "CRPIX1": 150.0, "CDELT1": 1.5 / 3600,
    "CTYPE2": "DEC--SIN", "CRVAL2": 45.0, "CRPIX2": 150.0, "CDELT2": 1.5 / 3600,
    "BMAJ": 6 / 3600, "BMIN": 6 / 3600, "EQUINOX": 2000.0,
})  # fmt: skip
AT = [(80, 90), (210, 120), (140, 220)]
POSITIONS = WCS(HEADER).wcs_pix2world(AT, 0)
_Y, _X = np.indices((300, 300))
SKY = np.random.default_rng(0).normal(0, 0.01, (300, 300)).astype("f4")
for _n, (_x, _y) in enumerate(AT):
    for _right, _peak in ((0, 1), (5 + 4 * _n, 0.6)):
        SKY += _peak * np.exp(-((_X - _x - _right) ** 2 + (_Y - _y) ** 2) / 6)
BEAM = SimpleNamespace(major=6 * units.arcsec, minor=6 * units.arcsec, pa=0 * units.deg)

WITH_BEAM = {
    "primary": lambda: fits.PrimaryHDU(SKY, HEADER),
    "extension": lambda: fits.ImageHDU(SKY[None, None], HEADER),
    "compressed": lambda: fits.CompImageHDU(SKY, HEADER),
    "list": lambda: fits.HDUList([fits.PrimaryHDU(), fits.ImageHDU(SKY, HEADER)]),
    "array and header": lambda: (SKY, HEADER),
    "CCDData": lambda: CCDData(SKY, wcs=WCS(HEADER), unit="Jy/beam", meta=HEADER),
    "beam object": lambda: NDData(SKY, wcs=WCS(HEADER), meta={"beam": BEAM}),
    "lower-case meta": lambda: NDData(SKY, wcs=WCS(HEADER), meta={"bmaj": 6 * units.arcsec}),
}
WITHOUT_BEAM = {
    "array and WCS": lambda: (SKY * units.Jy, WCS(HEADER)),
    "Cutout2D": lambda: Cutout2D(SKY, (100, 100), 150, wcs=WCS(HEADER)),
    "sliced": lambda: NDDataRef(SKY, wcs=WCS(HEADER))[20:, 30:],
}


@pytest.mark.parametrize("form", WITH_BEAM | WITHOUT_BEAM)
def test_an_object_reads_as_its_fits_file_does(form, tmp_path):
    given = (WITH_BEAM | WITHOUT_BEAM)[form]()
    assert is_image_object(given)
    write_image(given, tmp_path / "saved.fits")
    for source in (given, tmp_path / "saved.fits"):
        with open_image(source) as image:
            cutout = image.cut(*image.to_pixels(*POSITIONS[0]), 21)
            assert image.beam_arcsec == (pytest.approx(6) if form in WITH_BEAM else None)
        np.testing.assert_array_equal(cutout.pixels, SKY[80:101, 70:91][:, ::-1])


def test_masks_are_blank_and_the_callers_pixels_are_untouched():
    mask, before = SKY > 0.5, SKY.copy()
    for given in (NDData(SKY, mask=mask), (np.ma.array(SKY, mask=mask), fits.Header())):
        np.testing.assert_array_equal(np.isnan(read_cutout(given).pixels), mask)
    np.testing.assert_array_equal(SKY, before)


def test_what_is_no_image_object():
    for value in (SKY, (SKY, SKY), "a.fits", Table({"a": [1]}), fits.BinTableHDU()):
        assert not is_image_object(value)
    for empty in (fits.PrimaryHDU(), fits.HDUList(), NDData(SKY.astype(complex))):
        with pytest.raises(InputError, match="the image"):
            open_image(empty)


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    folder = tmp_path_factory.mktemp("mosaic")
    fits.writeto(folder / "mosaic.fits", SKY, HEADER)
    Image.fromarray((SKY[40:140, 30:130].clip(0, 1) * 255).astype("u1")).save(folder / "p.png")
    Table({"id": list("abc"), "ra": POSITIONS[:, 0], "dec": POSITIONS[:, 1]}).write(
        folder / "t.csv"
    )
    run("ingest", folder / "db", folder / "mosaic.fits", "--catalogue", folder / "t.csv")
    return folder


@pytest.fixture
def db(folder):
    with cosfiredb.open(folder / "db") as database:
        yield database


def run(*words):
    result = CliRunner().invoke(main, [str(word) for word in words])
    assert result.exit_code == 0, result.output
    return result.output


def test_a_position_on_a_mosaic_is_cut_as_ingest_cut_it(folder, db):
    elsewhere = fits.ImageHDU(SKY, HEADER)
    elsewhere.header["CRVAL1"] = 10.0
    fields = fits.HDUList([fits.PrimaryHDU(), elsewhere, fits.ImageHDU(SKY, HEADER)])
    for mosaic in (folder / "mosaic.fits", (SKY, HEADER), fields):
        hits = db.search(image=mosaic, position=POSITIONS, k=1)
        assert (list(hits["id"]), list(hits["distance"])) == (list("abc"), [0, 0, 0])
    words = ["--image", folder / "mosaic.fits", "--position", *POSITIONS[1], "-k", 1]
    query, _, found = run("search", folder / "db", *words).splitlines()[1].split()[:3]
    assert (query[:10], found) == ("mosaic@180", "b")
    with pytest.raises(InputError, match=r"not on .*mosaic\.fits"):
        db.search(image=folder / "mosaic.fits", position=(10, 10))
    with pytest.raises(QueryError, match="one image"):
        db.search(image=folder, position=POSITIONS[0])


def test_a_file_of_several_images_needs_an_extension(db):
    fields = fits.HDUList([fits.PrimaryHDU(SKY[:180, :160]), fits.ImageHDU(SKY[70:170, 160:260])])
    with pytest.raises(InputError, match=r"2 images, in HDUs 0, 1.*--extension"):
        db.search(image=fields)
    assert db.search(image=fields, extension=1, beam_px=4)["id"][0] == "b"


def test_an_option_is_used_or_refused(folder, db):
    part = SKY[40:140, 30:130]
    assert (db.encode(part, beam_px=8)[1].codes != db.encode(part)[1].codes).any()
    for image in (part, folder / "p.png", read_cutout(part)):
        with pytest.raises(InputError, match="--beam-px"):
            db.search(image=image, beam_arcsec=2.5)
    with pytest.raises(InputError, match="no cube"):
        db.search(image=part, plane=2)
    with pytest.raises(InputError, match="not both"):
        db.search(image=part, beam_px=4, beam_arcsec=6)
    with pytest.raises(QueryError, match="beam_px is for images"):
        db.search(id="a", beam_px=4)
    mixed = db.search(image=[folder / "p.png", (part, WCS(HEADER))], beam_arcsec=6, k=1)
    assert list(mixed["query"]) == ["p", "image"]


def test_a_search_tells_of_a_beam_that_it_passed_over(folder, tmp_path):
    header = HEADER.copy()
    header.update(BMAJ=6.0, BMIN=6.0)
    fits.writeto(tmp_path / "c.fits", SKY[40:140, 30:130], header)
    assert "BMAJ = 6 " in run("search", folder / "db", "--image", tmp_path / "c.fits")
