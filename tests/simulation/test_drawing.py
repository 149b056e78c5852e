import numpy as np
import pytest
from scipy import ndimage

from cosfiredb.errors import InputError
from cosfiredb_indexer.simulation import KINDS, beam_noise, draw_source
from cosfiredb_indexer.simulation.drawing import FWHM_SIGMAS, render
from cosfiredb_indexer.simulation.shapes import make_cloud


def drawn(kind, count=40):
    rng = np.random.default_rng(0)
    return np.array([draw_source(kind, rng, side_px=101, size_px=40) for _ in range(count)])


RADII = np.hypot(*np.mgrid[-50:51, -50:51])


@pytest.mark.parametrize("kind", KINDS)
def test_sources_are_seeded_varied_and_peak_at_one(kind):
    images = drawn(kind, 5)
    assert images.dtype == np.float32 and images.min() >= 0
    assert (images.max(axis=(1, 2)) == 1).all()
    assert np.array_equal(images, drawn(kind, 5))
    assert not np.allclose(images[0], images[1], atol=0.02)


def test_a_point_is_the_beam():
    image = draw_source("Compact", np.random.default_rng(0), side_px=101, beam_px=4, size_px=0)
    assert np.allclose(image, 0.5 ** ((RADII / 2) ** 2), atol=1e-4)


def test_rendering_equals_convolving_with_the_beam():
    cloud = make_cloud("Ring", np.random.default_rng(0), 60)
    y, x = np.mgrid[:128, :128]
    sky = sum(
        flux * np.exp(-(abs(x + 1j * y - place - (60 + 66j)) ** 2) / 2 / s**2) / (2 * np.pi * s**2)
        for place, s, flux in zip(*cloud, strict=True)
        if s > 0.7
    )
    cloud = cloud._replace(fluxes=cloud.fluxes * (cloud.sigmas > 0.7))
    sigma = 4 / FWHM_SIGMAS
    expected = ndimage.gaussian_filter(sky, sigma) * 2 * np.pi * sigma**2
    where, stamp = render(cloud, 60 + 66j, 4, sky.shape)
    assert np.allclose(stamp, expected[where], atol=0.002 * stamp.max())


def test_fri_is_centre_brightened_and_frii_edge_brightened():
    def peak_radii(kind):
        return RADII.ravel()[drawn(kind).reshape(40, -1).argmax(1)]

    assert np.mean(peak_radii("FRI") < 10) > 0.9
    assert np.mean(peak_radii("FRII") > 10) > 0.8


def test_bent_sources_lie_to_one_side_and_rings_are_hollow():
    def offset(kind):
        return np.median(
            [np.hypot(*np.subtract(ndimage.center_of_mass(i), 50)) for i in drawn(kind)]
        )

    assert offset("Bent") > 1.5 * offset("FRII")
    ring = drawn("Ring").mean(0)
    assert ring[abs(RADII - 17) < 1].mean() > 3 * ring[abs(RADII - 7) < 1].mean()


def test_noise_has_unit_rms_and_the_beam_as_its_autocorrelation():
    noise = beam_noise((700, 600), 4, np.random.default_rng(0))
    assert noise.std() == pytest.approx(1, abs=0.02)
    for values in (noise, noise.T):
        half_a_beam = (values[2:] * values[:-2]).mean(1)
        assert half_a_beam.mean() == pytest.approx(0.5, abs=0.02)
        assert half_a_beam.min() > 0.2  # no seam between bands


def test_an_unknown_kind_is_refused():
    with pytest.raises(InputError, match="Compact, FRI"):
        draw_source("Spiral", np.random.default_rng(0))
