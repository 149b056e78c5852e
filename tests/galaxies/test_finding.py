import io

import numpy as np
import pyarrow as pa
import pytest
from astropy.io import fits
from scipy import ndimage

from cosfiredb.errors import InputError
from cosfiredb.galaxies.deblending import ISLAND, deblend
from cosfiredb.galaxies.finding import find_sources, iau_name
from cosfiredb.galaxies.recognition import is_associated, is_field
from cosfiredb.images.reading import open_image
from cosfiredb.sky import separation_deg

POINTS = [(40 + 55 * (n % 5), 30 + 70 * (n // 5) + 3 * n, 20) for n in range(15)]


def found(image, **options):
    return pa.concat_tables(find_sources(image, **options)).sort_by("id")


def rewritten(image, **cards):
    header = fits.Header({key: image.header[key] for key in image.header if key != "HISTORY"})
    for key, value in cards.items():
        header.remove(key) if value is None else header.set(key, value)
    content = io.BytesIO()
    fits.writeto(content, image.read(slice(None), slice(None)), header)
    return open_image(content.getvalue())


def test_a_source_is_measured_as_it_was_drawn(draw):
    image, rows = draw([(120.3, 170.6, 900, 9, 3, 30)])
    table = found(image)
    (source,) = table.to_pylist()
    assert 3600 * separation_deg(source["ra"], source["dec"], rows.ra, rows.dec) < 0.3
    assert source["flux_mjy"] == pytest.approx(900e3, rel=0.05)
    assert source["noise_mjy"] == pytest.approx(1e3, rel=0.1)
    assert source["size_arcsec"] == pytest.approx(rows.major_arcsec[0], rel=0.05)
    assert source["minor_arcsec"] == pytest.approx(rows.minor_arcsec[0], rel=0.05)
    assert source["angle_deg"] == pytest.approx(30, abs=2)
    assert source["id"] == iau_name(source["ra"], source["dec"])
    assert table.field("flux_mjy").metadata == {b"unit": b"mJy"}


def test_names_are_truncated():
    assert iau_name(359.9999999, -0.50001) == "J235959.99-003000.0"


def test_tiles_neither_lose_nor_double_a_source(draw, crowd):
    image, _ = draw(crowd, 900)
    whole, tiled = found(image), found(image, tile_px=170)
    assert len(whole) > 230
    assert whole["id"] == tiled["id"]
    np.testing.assert_allclose(whole["flux_mjy"], tiled["flux_mjy"], rtol=1e-4)


@pytest.mark.parametrize("fill", [np.nan, 0])
def test_noise_is_local_and_blanks_and_edges_hide_nothing(draw, fill):
    def change(pixels):
        pixels *= np.geomspace(1, 6, 300, dtype=np.float32)
        pixels[245:] = fill
        return pixels

    image, _ = draw([*POINTS, (0, 100, 30), (150, 243, 30)], change=change)
    assert len(found(image)) == len(POINTS) + 2


@pytest.mark.parametrize(
    ("unit", "mjy"),
    [("mJy/beam", 20), ("JY/BEAM", 2e4), ("uJy beam-1", 0.02), ("Jy/pixel", 2.04e5), ("K", None)],
)
def test_fluxes_follow_the_unit(draw, unit, mjy):
    flux = found(rewritten(draw(POINTS)[0], BUNIT=unit))["flux_mjy"]
    assert len(flux) == len(POINTS)
    if mjy is None:
        assert flux.null_count == len(flux)
    else:
        assert np.median(flux) == pytest.approx(mjy, rel=0.1)


def test_a_missing_beam_is_taken_from_the_noise(draw):
    table = found(rewritten(draw(POINTS)[0], BMAJ=None, BMIN=None))
    assert np.median(table["flux_mjy"]) == pytest.approx(2e4, rel=0.2)


def test_blank_maps_have_no_sources_and_arrays_no_positions(draw):
    for fill in (0, 5, np.nan):
        assert not list(find_sources(draw([], change=lambda pixels, f=fill: pixels * 0 + f)[0]))
    with pytest.raises(InputError, match="no usable celestial WCS"):
        list(find_sources(open_image(np.ones((50, 50)))))


@pytest.mark.parametrize("seed", range(3))
def test_components_divide_the_islands(seed):
    noise = np.random.default_rng(seed).standard_normal((60, 70), np.float32)
    pixels = np.round(40 * ndimage.gaussian_filter(noise, 1.5))
    places, owners, table = deblend(pixels, 0.0, 3.0)
    islands, count = ndimage.label(pixels > 3, np.ones((3, 3)))
    assert sorted(places) == np.flatnonzero(islands).tolist()
    assert len(set(zip(islands.flat[places], table[owners, ISLAND], strict=True))) == count
    assert len(table) > count


def test_a_field_has_many_sources_and_no_subject(draw, crowd):
    giant = [(90, 150, 3000, 20, 9, 90), (215, 150, 2500, 20, 9, 90)]
    assert is_field(draw(POINTS[:5])[0])
    assert is_field(draw([*crowd, (450, 450, 500)], 900)[0])
    assert not is_field(draw([*POINTS, (150, 150, 12)])[0])
    assert not is_field(draw([*POINTS, *giant])[0])
    assert not is_field(draw(POINTS[:2])[0])
    assert not is_field(open_image(draw(POINTS)[0].read(slice(None), slice(None))))


@pytest.mark.parametrize(
    ("columns", "expected"),
    [
        ("Source_Name RA DEC Maj LGZ_Size", True),
        ("id ra dec LAS", True),
        ("island_id island_name n_components", True),
        ("Source_id Isl_id RA DEC Maj S_Code N_Gaus", False),
        ("Component_Name Parent_Source RA DEC Assoc", False),
        ("id ra dec size_arcsec class glass", False),
    ],
)
def test_associated_catalogues_are_told_by_their_columns(columns, expected):
    assert is_associated(columns.split()) is expected
