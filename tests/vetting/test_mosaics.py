import json
from dataclasses import replace

import numpy as np
import pytest
from astropy.coordinates import SkyCoord

from cosfiredb_indexer.simulation import simulate_field
from cosfiredb_indexer.vetting import MapTraits, Verdict


def paths(maps):
    return [mosaic.path for mosaic in maps]


def band(mhz, width_mhz):
    return {"CTYPE3": "FREQ", "CRVAL3": mhz * 1e6, "CDELT3": width_mhz * 1e6, "CRPIX3": 1}


@pytest.mark.parametrize("has_peaks", [False, True])
def test_the_image_wins_even_with_the_names_swapped(field, kind, has_peaks):
    product, image = field.write("image.fits", *field.product(kind)), field.write("x.rms.fits")
    columns = {"peak_mjy": 1e3 * field.peak_jy} if has_peaks else {}
    for maps in ((product, image), (image, product)):
        verdict = field.vet(*maps, **columns)
        assert (verdict.used, verdict.refused, verdict.notes) == ([image], {}, {})
        assert "passed over for x.rms.fits" in verdict.passed_over["image.fits"]


def test_a_later_product_does_not_displace_a_stored_image(field, kind):
    stored, product = field.write("old.fits"), field.write("new.fits", *field.product(kind))
    if kind != "smoothed, old header":  # which only the pixels of both can show
        stored = replace(stored, open=None)
    assert list(field.vet(product, earlier=[stored]).passed_over) == ["new.fits"]


@pytest.mark.parametrize("is_at_hand", [False, True])
def test_a_later_map_that_is_as_good_or_better_is_used(field, is_at_hand):
    new = field.write("new.fits", field.sources() + field.noise())
    for pixels, cards in ((None, None), field.product("smoothed"), field.product("model")):
        old = field.write("old.fits", pixels, cards)
        old = old if is_at_hand else replace(old, open=None)
        assert field.vet(new, earlier=[old]) == Verdict(used=[new])


@pytest.mark.parametrize("has_widths", [False, True])
def test_the_full_band_beats_even_a_sharper_sub_band(field, has_widths):
    maps = [field.write("c.fits", cards=band(1284, 800 * has_widths))]
    for name, mhz, beam_px in (("a.fits", 1584, 3.2), ("b.fits", 984, 5.2)):
        cards = band(mhz, 200 * has_widths) | dict.fromkeys(("BMAJ", "BMIN"), beam_px / 2400)
        maps.append(field.write(name, field.sources(1, beam_px) + 2 * field.noise(beam_px), cards))
    assert paths(field.vet(*maps).used) == ["c.fits"]


def test_the_corrected_map_wins_and_the_uncorrected_serves_past_its_rim(field):
    apparent = field.write("a.fits", field.image * field.primary_beam())
    assert paths(field.vet(apparent, field.write("b.fits")).used) == ["b.fits"]
    blanked = field.write("b.fits", np.where(field.primary_beam() > 0.6, field.image, np.nan))
    verdict = field.vet(apparent, blanked)
    assert (len(verdict.used), list(verdict.second_choice)) == (2, ["a.fits"])


def test_a_map_of_signal_to_noise_loses_to_the_image(field):
    ratio = field.write("a.fits", field.image / 1e-4, {"BUNIT": ""})
    assert paths(field.vet(ratio, field.write("b.fits")).used) == ["b.fits"]


def test_a_wider_smoothed_map_is_only_a_second_choice(field):
    sharp = field.write("sharp.fits", columns=slice(60, 240), rows=slice(60, 240))
    verdict = field.vet(field.write("wide.fits", *field.product("smoothed")), sharp)
    assert (len(verdict.used), list(verdict.second_choice)) == (2, ["wide.fits"])


def test_a_toss_up_is_a_question_unless_a_name_settles_it(field):
    again = field.sources() + field.noise()
    verdict = field.vet(field.write("a.fits"), field.write("b.fits", again))
    assert not verdict.used
    assert "Give only that one" in verdict.refused["a.fits"] == verdict.refused["b.fits"]
    verdict = field.vet(field.write("a.fits"), field.write("a-0001-image.fits", again))
    assert paths(verdict.used) == ["a.fits"]


def test_copies_and_neighbours_are_no_rivals(field):
    maps = [
        field.write("a.fits"),
        field.write("copy.fits"),
        field.write("mjy.fits", 1e3 * field.image, {"BUNIT": "mJy/beam"}),
        field.write("piece.fits", columns=slice(40, 200)),
    ]
    assert field.vet(*maps) == Verdict(used=maps)
    east = field.write("east.fits", columns=slice(0, 200))
    west = field.write("west.fits", *field.product("smoothed"), columns=slice(100, None))
    assert field.vet(east, west) == Verdict(used=[east, west])


@pytest.mark.parametrize(
    "kind",
    ["stokes v", "stokes v, no axis", "stokes q, no axis", "taylor 1", "spectral index", "weights",
     "primary beam", "rms", "mean", "residual", "mask", "psf", "blank"],
)  # fmt: skip
def test_a_product_given_alone_is_refused(field, kind):
    product = field.write("a.fits", *field.product(kind))
    verdict = field.vet(product, peak_mjy=1e3 * field.peak_jy)
    assert not verdict.used
    assert "total-intensity" in verdict.refused["a.fits"]


@pytest.mark.parametrize(
    ("cause", "spoil"),
    [
        ("--frame b1950", lambda c: (c.fk4.ra.deg, c.fk4.dec.deg)),
        ("--frame galactic", lambda c: (c.galactic.l.deg, c.galactic.b.deg)),
        ("--ra-unit hour", lambda c: (c.ra.hour, c.dec.deg)),
        ("--ra-unit rad", lambda c: (c.ra.rad, c.dec.rad)),
        ("Dec has the wrong sign", lambda c: (c.ra.deg, -c.dec.deg)),
        ("swapped", lambda c: (c.dec.deg, c.ra.deg)),
    ],
)
def test_a_mistake_is_found_by_trying_it(make_field, cause, spoil):
    field = make_field(centre=(60.0, 25.0))
    ra, dec = spoil(SkyCoord(field.ra, field.dec, unit="deg"))
    assert cause in field.vet(field.write("a.fits"), ra=ra, dec=dec).refused["a.fits"]


def test_rows_on_noise_are_refused_only_if_they_claim_to_be_bright(field):
    image, count = field.write("a.fits"), len(field.ra)
    moved = {"dec": field.dec + 0.0155, "ra": field.ra + 0.022}
    assert "land on noise" in field.vet(image, **moved, peak_mjy=[90.0] * count).refused["a.fits"]
    for columns in ({}, {"peak_mjy": [0.3] * count}):
        weights = field.write("w.fits", *field.product("weights"))
        verdict = field.vet(image, weights, **moved, **columns)
        assert (verdict.used, verdict.refused, list(verdict.notes)) == ([image], {}, ["a.fits"])


def test_a_faint_catalogue_does_not_let_the_quieter_map_win(field):
    maps = field.write("a.fits", 0.7 * field.noise()), field.write("b.fits")
    assert paths(field.vet(*maps, dec=field.dec + 0.0155).used) == ["b.fits"]


@pytest.mark.parametrize("size_arcsec", [None, 6.0, 70.0])
def test_galaxies_with_nothing_at_their_centres_pass(field, size_arcsec):
    lobes = sum(
        4e-3 * field.blob(x + dx, y, 8)
        for x, y in zip(field.x, field.y, strict=True)
        for dx in (-20, 20)
    )
    image, count = field.write("a.fits", lobes + field.noise()), len(field.x)
    verdict = field.vet(image, flux_mjy=[32.0] * count, size_arcsec=[size_arcsec] * count)
    assert verdict.used == [image]


def test_odd_but_good_maps_pass_alone(field):
    for name, pixels in (
        ("noiseless.fits", field.sources()),
        ("clipped.fits", np.where(field.image > 3e-4, field.image, 0)),
        ("offset.fits", field.image + 0.01),
        ("padded.fits", np.where(field.primary_beam() > 0.7, field.image, 0)),
        ("residual.fits", field.image),
    ):
        image = field.write(name, pixels)
        assert field.vet(image, peak_mjy=1e3 * field.peak_jy) == Verdict(used=[image])


@pytest.mark.parametrize("seed", range(3))
def test_simulated_fields_pass(field, seed):
    sky = simulate_field(60, seed=seed)
    rows = sky.catalogue[np.argsort(-sky.catalogue["Total_flux"])]
    image = field.write("a.fits", sky.image, dict(sky.header))
    names = {"ra": "RA", "dec": "DEC", "peak_mjy": "Peak_flux", "size_arcsec": "Maj"}
    columns = {ours: np.array(rows[theirs], float) for ours, theirs in names.items()}
    assert field.vet(image, **columns) == Verdict(used=[image])


def test_a_large_map_is_blank_only_if_all_of_it_is(field):
    pixels = np.full((700, 1100), np.nan)
    assert field.write("a.fits", pixels).traits.is_blank
    pixels[-8:, -8:] = field.image[:8, :8]
    assert not field.write("a.fits", pixels).traits.is_blank


def test_traits_survive_json(field, kind):
    traits = field.write("a.fits", *field.product(kind)).traits
    stored = json.loads(json.dumps(traits.to_json(), allow_nan=False))
    assert MapTraits.from_json(stored | {"of a later release": 1}) == traits
