import numpy as np
import pytest
from scipy import ndimage

from cosfiredb.encoders.cosfire.encoder import shipped_preparation
from cosfiredb.encoders.cosfire.preprocessing import preparation
from cosfiredb.encoders.cosfire.preprocessing.islands import AREA, FLUX, find_islands
from cosfiredb.encoders.cosfire.preprocessing.patch import beam_of, cut_patch
from cosfiredb.encoders.cosfire.preprocessing.resampling import draw, window
from cosfiredb.errors import RejectedSourceError
from cosfiredb.images.cutout import Cutout
from cosfiredb.images.noise import _ranked, estimate_noise
from cosfiredb_indexer.simulation import beam_noise, draw_source


def prepare(pixels, **known):
    cutout = Cutout(np.ascontiguousarray(pixels, np.float32), **known)
    return preparation.prepare(cutout, shipped_preparation())


def sky(*sources, beam_px=3, noise=1):
    """Draw (x, y, peak, width) in beams from the middle, 50 beams wide."""
    side = round(50 * beam_px) | 1
    y, x = (np.indices((side, side)) - side // 2) / beam_px
    image = noise * beam_noise((side, side), beam_px, np.random.default_rng(0))
    for right, up, peak, width in sources:
        image += peak * np.exp(-2.773 * ((x - right) ** 2 + (y - up) ** 2) / width**2)
    return image


def alike(one, other):
    """The correlation of two frames, whichever end of the major axis points right."""
    one, other = (source.frame.pixels for source in (one, other))
    return max(np.corrcoef(one.flat, np.rot90(other, n).flat)[0, 1] for n in (0, 2))


DOUBLE = (-4, 1, 60, 1.8), (4, -1, 45, 2)


@pytest.mark.parametrize("seed", range(5))
def test_order_statistics_match_sorting(seed):
    rng = np.random.default_rng(seed)
    values = (rng.normal(size=99).round(1) * 10.0 ** rng.integers(-30, 30)).astype(np.float32)
    assert [_ranked(values, rank) for rank in range(99)] == np.sort(values).tolist()


@pytest.mark.parametrize("seed", range(5))
def test_islands_match_scipy(seed):
    pixels = beam_noise((41, 41), 3, np.random.default_rng(seed))
    patch = cut_patch(Cutout(pixels), beam_px=1, side_px=41)._replace(level=0.0)
    labels, count = ndimage.label(pixels > 1, np.ones((3, 3)))
    table = find_islands(patch, 1.0).table
    assert sorted(table[:, AREA]) == sorted(np.bincount(labels.ravel())[1:])
    fluxes = ndimage.sum_labels(pixels, labels, range(1, count + 1))
    assert np.sort(table[:, FLUX]) == pytest.approx(np.sort(fluxes))


@pytest.mark.parametrize("binning", [1, 3])
def test_a_window_is_block_means_with_blanks_outside(binning):
    pixels = np.random.default_rng(0).normal(size=(12, 9)).astype(np.float32)
    pixels[4, 4], pixels[5, 5] = np.nan, np.inf
    padded = np.pad(np.ma.masked_invalid(pixels).filled(np.nan), 30, constant_values=np.nan)
    part = np.ma.masked_invalid(padded[28:, 27:][: 7 * binning, : 7 * binning])
    means = part.reshape(7, binning, 7, binning).mean(axis=(1, 3))
    out, valid, low, high = window(pixels, -3, -2, 7, binning)
    assert out == pytest.approx(means.filled(np.nan), nan_ok=True, abs=1e-6)
    assert (valid, low, high) == pytest.approx((means.count(), means.min(), means.max()))


def test_drawing_is_a_sum_of_gaussians():
    points = np.random.default_rng(0).uniform([-9, -9, 1], [9, 9, 2], (20, 3))
    places = (points[:, 0] + 1j * points[:, 1] - (1 + 2j)) * np.exp(-0.7j) + 23.5 * (1 + 1j)
    y, x = np.indices((48, 48))
    squares = np.abs((x + 1j * y)[..., None] - places) ** 2
    plain = np.exp(-squares / (2 * (3.35**2 - 2.5**2) / 2.355**2)) @ points[:, 2]
    drawn = draw(points, 2, (1.0, 2.0, 0.7), 1.0, (2.5, 2.5, 0.0), 3.35, 48)
    assert drawn == pytest.approx(plain / plain.max(), abs=0.002)


def test_noise_is_measured_past_sources_and_blanks():
    pixels = 5 + 2 * sky((0, 0, 1000, 6), (9, 9, 300, 2))
    pixels[:, :40] = np.nan
    assert estimate_noise(pixels, 4) == pytest.approx((5, 2), rel=0.1)


@pytest.mark.parametrize("size_px", [None, 3.2])
def test_a_point_source_loses_its_brighter_neighbours(size_px):
    crowded = sky((0, 0, 12, 1), (9, 2, 400, 1), (-6, 11, 90, 1), (-14, -12, 200, 3))
    source = prepare(crowded, beam_px=3, size_px=size_px)
    assert source.measures["extent_beams"] < 2.5
    assert source.measures["snr"] == pytest.approx(12, rel=0.25)


@pytest.mark.parametrize("size_px", [None, 28])
def test_a_double_keeps_its_lobes_and_loses_its_neighbour(size_px):
    crowded = prepare(sky(*DOUBLE, (3, 15, 300, 1)), beam_px=3, size_px=size_px)
    assert crowded.measures["extent_beams"] > 8
    assert alike(crowded, prepare(sky(*DOUBLE), beam_px=3)) > 0.99


def test_a_ring_is_kept_around_its_core():
    radii = np.hypot(*(np.indices((151, 151)) - 75)) / 3
    ringed = sky((0, 0, 35, 1)) + 50 * np.exp(-((radii - 9) ** 2))
    assert prepare(ringed, beam_px=3).measures["extent_beams"] > 18


@pytest.mark.parametrize("beam_px", [4, 6.5, 15])
def test_pixels_per_beam_do_not_matter(beam_px):
    fine = prepare(sky(*DOUBLE, beam_px=beam_px), beam_px=beam_px)
    assert alike(fine, prepare(sky(*DOUBLE), beam_px=3)) > 0.98


@pytest.mark.parametrize("scale", [1e-12, 1e3, 1e12])
def test_units_do_not_matter(scale):
    scaled, plain = (prepare(gain * sky(*DOUBLE)).frame.pixels for gain in (scale, 1))
    assert scaled == pytest.approx(plain, abs=1e-4)


@pytest.mark.parametrize("beam_px", [None, 3])
@pytest.mark.parametrize("padding", [np.nan, 0, -999])
def test_a_blank_edge_is_measured_and_changes_nothing(beam_px, padding):
    pixels = sky(*DOUBLE)
    whole = prepare(pixels, beam_px=beam_px)
    pixels[:, :55] = padding
    edged = prepare(pixels, beam_px=beam_px)
    assert 0.2 < edged.measures["blank_fraction"] < 0.4
    assert alike(edged, whole) > 0.99


def test_the_zeros_of_a_clipped_map_are_not_blanks():
    pixels = sky(*DOUBLE)
    for is_kept in (pixels > 3, abs(pixels) > 3):
        assert prepare(pixels * is_kept, beam_px=3).measures["blank_fraction"] == 0


def test_a_faint_source_outlasts_a_neighbour_a_million_times_the_noise():
    source = prepare(sky((0, 0, 8, 1), (20, 0, 1e6, 1)), beam_px=3)
    assert source.measures["snr"] == pytest.approx(8, rel=0.3)


def test_a_row_with_only_noise_is_a_faint_point():
    measures = prepare(sky().clip(max=2.5), beam_px=3, size_px=3).measures
    assert measures["snr"] < 3 and measures["extent_beams"] < 2


@pytest.mark.parametrize("size_px", [None, 700, 1e7])
def test_a_giant_is_shrunk_into_the_frame_whole(size_px):
    rng = np.random.default_rng(0)
    pixels = 100 * draw_source("FRII", rng, side_px=1100, size_px=700)
    source = prepare(pixels + beam_noise(pixels.shape, 3, rng), beam_px=3, size_px=size_px)
    assert source.measures["extent_beams"] == pytest.approx(700 / 3, rel=0.3)
    frame = source.frame.pixels
    assert frame[:, :35].any() and frame[:, -35:].any()
    assert not frame[:, [0, -1]].any()


def test_a_magnified_picture_is_seen_at_its_own_scale():
    small = sky((-1, 0, 1, 1), (1, 0, 0.7, 1), noise=0)
    large = ndimage.zoom(small[66:85, 66:85], 128 / 19).clip(0)
    assert beam_of(Cutout(small, is_picture=True)) == beam_of(Cutout(sky(*DOUBLE))) == 3
    assert beam_of(Cutout(large, is_picture=True)) == pytest.approx(20, rel=0.5)
    seen, true = (prepare(one, is_picture=True).extent_beams for one in (large, small))
    assert true / 2 < seen < 2 * true


@pytest.mark.parametrize("beam_px", [None, 3])
@pytest.mark.parametrize(
    ("value", "reason"), [(np.nan, "blank"), (np.inf, "blank"), (0, "zero"), (7, "the same")]
)
def test_an_empty_cutout_is_rejected(value, reason, beam_px):
    with pytest.raises(RejectedSourceError, match=f"every pixel is {reason}"):
        prepare(np.full((64, 64), value), beam_px=beam_px)


def test_any_array_gives_a_frame_or_a_reason():
    rng, frames = np.random.default_rng(0), 0
    for _ in range(600):
        shape = np.exp(rng.uniform(0, 5.5, 2)).astype(int)
        pixels = rng.normal(size=shape) ** rng.choice([1, 2, 9]) * 10.0 ** rng.integers(-25, 25)
        pixels[rng.random(shape) < rng.choice([0, 0.5, 0.99])] = rng.choice([0, np.nan, -np.inf])
        known = {
            "beam_px": 10 ** rng.uniform(-1, 3),
            "size_px": 10 ** rng.uniform(-1, 6),
            "centre": tuple(rng.uniform(-0.5, shape[::-1] - 0.5).tolist()),
            "beam_ratio": rng.uniform(1, 20),
            "is_picture": True,
        }
        try:
            source = prepare(pixels, **{k: v for k, v in known.items() if rng.random() < 0.5})
        except RejectedSourceError:
            continue
        frames += 1
        for image in source.frame[:2]:
            assert image.min() >= 0 and image.max() == pytest.approx(1)
    assert frames > 300
