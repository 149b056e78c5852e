from functools import partial

import numpy as np
import pyarrow as pa
import pytest
from astropy.coordinates import SkyCoord

from cosfiredb.images.reading import find_images, open_image
from cosfiredb.sky import separation_deg
from cosfiredb_indexer.vetting import (
    Location,
    Map,
    Verdict,
    check_names,
    locate,
    read_traits,
    vet_cutouts,
)

CENTRE = (183.73461, 45.21234)
NAME = "J121456.30+451244.4"


@pytest.fixture
def named(make_field):
    return make_field(side=80, count=1, snr=(40, 40), centre=CENTRE)


def test_products_are_passed_over_whatever_their_names(source, kind):
    # Faint leakage differs from a variable source only by its date.
    date = {"DATE-OBS": "2020-01-01"} if kind == "leakage" else {}
    pixels, cards = source.product(kind)
    image, product = (
        source.write("b.fits", cards=date),
        source.write("a.fits", pixels, cards | date),
    )
    verdict = vet_cutouts([product, image])
    assert (verdict.used, verdict.refused) == ([image], {})
    assert "passed over for b.fits" in verdict.passed_over["a.fits"]


def test_epochs_surveys_and_overlapping_cutouts_all_stay(source):
    coarse = {"BMAJ": 12 / 3600, "BMIN": 12 / 3600}
    maps = [
        source.write("1.fits", cards={"DATE-OBS": "2017-10-16"}),
        source.write("2.fits", source.noise(), {"DATE-OBS": "2020-08-31"}),
        source.write("3.fits", source.noise(), columns=slice(12, None)),
    ]
    assert vet_cutouts(maps) == Verdict(used=maps)
    maps = [
        source.write("1.fits"),
        source.write("2.fits", source.sources(0.6) + 1.3 * source.noise()),
        source.write("3.fits", source.sources(1, 8) + source.noise(8), coarse),
        source.write("4.fits"),
    ]
    assert vet_cutouts(maps) == Verdict(used=maps)


def test_a_lone_cutout_is_judged_by_its_pixels_before_its_name(source):
    assert vet_cutouts([source.write("rms.fits")]).used
    assert vet_cutouts([source.write("faint.fits", source.noise())]).used
    assert (
        "no source" in vet_cutouts([source.write("rms.fits", source.noise())]).refused["rms.fits"]
    )
    assert "negative" in vet_cutouts([source.write("a.fits", -source.image)]).refused["a.fits"]


@pytest.mark.parametrize(
    ("position", "cause"),
    [
        ((CENTRE[0] / 15, CENTRE[1]), "hours"),
        ((CENTRE[0], -CENTRE[1]), "sign"),
        ((0, 0), "0, 0"),
        ((183.10981, 45.49014), "B1950"),
        ((183.7, 45.2), "rounded"),
        ((183.73, 45.21), "rounded"),
        ((15 * (14 + 56.3 / 60), 12 + 44.4 / 60), "spreadsheet"),
        ((10.1, 20.2), "right file"),
    ],
)
def test_a_row_off_its_source_is_rejected_with_the_cause(named, position, cause):
    assert cause in locate(named.write("a.fits"), position=position).problem


def test_a_row_on_its_cutout_is_cut_where_it_says(named):
    cutout = named.write(f"{NAME}.fits")
    assert locate(cutout, position=CENTRE) == Location(*CENTRE)
    aside = CENTRE[0], CENTRE[1] + 0.008
    assert locate(cutout, position=aside) == Location(*aside, is_off_centre=True)
    found = locate(named.write("a.fits"), row_id="J101456.30+451244.4", position=CENTRE)
    assert "IAU name" in found.problem


def test_a_cutout_without_a_wcs_is_checked_against_its_name():
    with open_image(np.eye(9, dtype=np.uint8)) as image:
        picture = Map("a", read_traits(image, f"{NAME}.png"), None, None)
    assert separation_deg(*locate(picture)[:2], *CENTRE) < 1e-4
    assert not locate(picture, position=(CENTRE[0], CENTRE[1] + 1 / 60)).problem
    assert "B1950" in locate(picture, position=(183.10981, 45.49014)).problem


@pytest.mark.parametrize("rows", [slice(0, None), slice(25, None)])
@pytest.mark.parametrize("name", [NAME, "ILTJ121456+451244", "J1214+4512", "B1212+4529", "a"])
def test_a_trimmed_cutout_is_centred_on_its_source(named, name, rows):
    found = locate(named.write(f"{name}.fits", columns=slice(25, None), rows=rows))
    assert found.is_off_centre
    assert separation_deg(found.ra, found.dec, *CENTRE) < 0.1 / 3600


def test_the_reference_pixel_of_a_mosaic_is_not_taken_for_the_source(named):
    cutout = named.write("J121500+450000.fits", cards={"CRPIX1": 20, "CRPIX2": 20})
    assert locate(cutout) == Location(*cutout.traits.centre)


def test_a_name_off_its_cutout_is_rejected(named):
    assert "sign" in locate(named.write(f"{NAME.replace('+', '-')}.fits")).problem
    assert "B1950" in locate(named.write("J121226.35+452924.5.fits")).problem


def test_a_catalogue_is_checked_against_its_own_names():
    rng = np.random.default_rng(0)
    sky = SkyCoord(rng.uniform(0, 360, 200), rng.uniform(-80, 80, 200), unit="deg")
    ids = ["J" + text.replace(" ", "") for text in sky.to_string("hmsdms", sep="", precision=1)]

    def check(ra, dec):
        return check_names(pa.table({"id": ids, "ra": ra, "dec": dec}))

    assert check(sky.ra.deg, sky.dec.deg + 1.5 / 60) is None
    assert check(sky.ra.deg[::-1], sky.dec.deg[::-1]) is None
    assert "--frame b1950" in check(sky.fk4.ra.deg, sky.fk4.dec.deg)
    assert "--ra-unit hour" in check(sky.ra.hour, sky.dec.deg)
    assert check_names(pa.table({"id": ids, "ra": sky.ra.deg, "dec": sky.dec.deg})[:0]) is None


@pytest.mark.parametrize("folder", ["vlass-epochs", "first-fits", "lotss-cutouts"])
def test_real_cutouts_raise_no_alarm(data, folder):
    maps = []
    for path in find_images([data / folder]):
        with open_image(path) as image:
            traits = read_traits(image, path.name)
        maps.append(Map(str(path), traits, None, partial(open_image, path)))
    assert maps
    assert vet_cutouts(maps) == Verdict(used=maps)
    assert all(locate(cutout) == Location(*cutout.traits.centre) for cutout in maps)
