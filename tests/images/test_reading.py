import io
import os

import numpy as np
import pytest
from astropy import units
from PIL import Image

from cosfiredb.errors import IncompleteError, InputError, LimitError
from cosfiredb.images.reading import find_images, image_stem, open_image, read_cutout

GREY = np.random.default_rng(0).integers(0, 256, (20, 30), np.uint8)
EXPECTED = GREY[::-1] / 255


def encoded(picture, form="PNG", **options):
    buffer = io.BytesIO()
    picture.save(buffer, form, **options)
    return buffer.getvalue()


@pytest.mark.parametrize("mode", ["L", "RGB", "RGBA", "LA", "P", "I;16"])
def test_pictures_are_grey_from_0_to_1_with_row_0_at_the_bottom(mode):
    picture = Image.fromarray(GREY)
    picture = Image.fromarray(GREY * np.uint16(257)) if mode == "I;16" else picture.convert(mode)
    cutout = read_cutout(encoded(picture))
    np.testing.assert_allclose(cutout.pixels, EXPECTED, atol=1e-6)
    assert (cutout.is_picture, cutout.centre, cutout.beam_px) == (True, None, None)


def test_transparent_pixels_are_blank():
    alpha = np.where(GREY > 200, 0, 255).astype(np.uint8)
    pixels = read_cutout(encoded(Image.fromarray(np.dstack([GREY] * 3 + [alpha])))).pixels
    np.testing.assert_array_equal(np.isnan(pixels), GREY[::-1] > 200)


def test_a_jpeg_is_turned_as_its_exif_says():
    exif = Image.Exif()
    exif[0x0112] = 6  # to be shown turned a quarter clockwise
    jpeg = encoded(Image.fromarray(np.rot90(GREY)), "JPEG", quality=100, exif=exif)
    np.testing.assert_allclose(read_cutout(jpeg).pixels, EXPECTED, atol=0.02)


@pytest.mark.parametrize("form", ["PNG", "JPEG"])
def test_a_half_written_picture_is_incomplete(form):
    whole = encoded(Image.fromarray(GREY), form)
    for length in (2, 10, 40, len(whole) // 2, len(whole) - 40):
        with pytest.raises(IncompleteError):
            open_image(whole[:length])


def test_arrays():
    sky = np.arange(12.0).reshape(3, 4)
    for array in (sky, sky.astype(">f4"), sky.astype("<i2"), sky[None, None], sky * units.Jy):
        cutout = read_cutout(array, beam_px=2.5)
        np.testing.assert_array_equal(cutout.pixels, sky)
        assert (cutout.is_picture, cutout.beam_px) == (False, 2.5)
    masked = read_cutout(np.ma.masked_equal(sky.astype(int), 5)).pixels
    np.testing.assert_array_equal(np.isnan(masked), sky == 5)
    np.testing.assert_array_equal(read_cutout(np.stack([sky, -sky]), plane=1).pixels, -sky)
    for picture in (GREY, np.dstack([GREY] * 3)):
        np.testing.assert_allclose(read_cutout(picture).pixels, EXPECTED, atol=1e-6)


def test_a_cutout_never_shares_the_callers_array():
    sky = np.full((4, 4), np.inf, np.float32)
    assert np.isnan(read_cutout(sky).pixels).all()
    assert np.isinf(sky).all()


@pytest.mark.parametrize(
    ("source", "cause"),
    [
        (np.zeros(9), "two-dimensional"),
        (np.zeros((0, 4)), "two-dimensional"),
        (np.zeros((3, 3), complex), "real numbers"),
        (np.zeros((2, 3, 3)), "plane"),
        (b"id,ra,dec\n1,2,3\n", "not a FITS, PNG or JPEG"),
        ("missing.fits", "no such file"),
        (".", "folder"),
        (7, "path, bytes or an array"),
    ],
)
def test_what_is_no_image_is_refused(source, cause):
    with pytest.raises(InputError, match=cause):
        open_image(source)


def test_a_pipe_is_refused_without_waiting_for_a_writer(tmp_path):
    os.mkfifo(tmp_path / "pipe.fits")
    with pytest.raises(InputError, match="pipe"):
        open_image(tmp_path / "pipe.fits")


def test_a_service_can_set_a_lower_limit():
    for source in (encoded(Image.fromarray(GREY)), GREY):
        assert read_cutout(source, max_pixels=600).pixels.shape == (20, 30)
        with pytest.raises(LimitError, match="upload is 30 by 20"):
            read_cutout(source, max_pixels=599, name="upload")


def test_find_images(tmp_path):
    wanted = ["a.FITS", "b.fits.gz", "c.fz", "sub/d.jpeg", "sub/e.imfits"]
    for name in [*wanted, "notes.txt", "._a.FITS", ".hidden/f.fits", "g.fits.part"]:
        (tmp_path / name).parent.mkdir(exist_ok=True)
        (tmp_path / name).touch()
    (tmp_path / "sub" / "loop").symlink_to(tmp_path)
    found = find_images([tmp_path, tmp_path / "a.FITS", tmp_path / "missing"])
    assert found == [tmp_path / name for name in [*wanted, "missing"]]


def test_a_stem_keeps_the_points_in_an_iau_name():
    for suffix in ("", ".fits", ".FITS.gz", ".fits.fz", ".jpeg"):
        assert image_stem(f"x/J000121.46+001140.3{suffix}") == "J000121.46+001140.3"
