from collections import Counter

import numpy as np
import pytest
from astropy.io import fits
from astropy.table import Table
from astropy.wcs import WCS

from cosfiredb.errors import InputError, LimitError
from cosfiredb.sky import position_from_name, separation_deg
from cosfiredb_indexer.simulation import simulate_field, write_field


@pytest.fixture(scope="module")
def field():
    return simulate_field(400, seed=3, centre_deg=(0.0, -30.0))


def test_a_seed_fixes_the_field(field):
    again = simulate_field(400, seed=3, centre_deg=(0.0, -30.0))
    assert np.array_equal(again.image, field.image) and all(again.catalogue == field.catalogue)
    assert not np.array_equal(simulate_field(400, seed=4).image, field.image)


def test_the_catalogue_describes_the_pixels(field):
    rows = field.catalogue[field.catalogue["label"] == "Compact"]
    y, x = WCS(field.header).world_to_array_index_values(rows["RA"], rows["DEC"])
    assert np.median(field.image[y, x] * 1000 / rows["Peak_flux"]) == pytest.approx(1, abs=0.03)
    assert np.median(rows["Maj"]) == pytest.approx(6.4, abs=0.5)
    beam_area_px = np.pi / 4 / np.log(2) * 3**2
    total_mjy = field.image.sum(dtype=float) / beam_area_px * 1000
    assert total_mjy == pytest.approx(field.catalogue["Total_flux"].sum(), rel=0.05)
    assert 1.48 * np.median(abs(field.image)) == pytest.approx(8e-5, rel=0.05)


def test_position_angles_run_east_of_north():
    one = simulate_field(1, seed=2, mix={"FRII": 1}, faintest_snr=5000)
    y, x = np.nonzero(one.image > 0.02 * one.image.max())
    east, north = np.linalg.eigh(np.cov(-x, y, aweights=one.image[y, x]))[1][:, 1]
    assert np.degrees(np.arctan2(east, north)) % 180 == pytest.approx(one.catalogue["PA"][0], abs=3)


def test_names_give_positions_across_ra_zero(field):
    rows = field.catalogue
    named = np.array([position_from_name(name) for name in rows["Source_Name"]])
    assert len(set(rows["Source_Name"])) == 400 and np.ptp(rows["RA"]) > 359
    assert separation_deg(*named.T, rows["RA"].data, rows["DEC"].data).max() * 3600 < 0.2


def test_most_sources_are_compact_and_faint_and_none_touch(field):
    rows = field.catalogue
    assert Counter(rows["label"]) == {"Compact": 352, "FRI": 16, "FRII": 22, "Bent": 10}
    snr = rows["Peak_flux"][rows["label"] == "Compact"] / 0.08
    assert np.mean(snr > 60) == pytest.approx(10**-0.9, abs=0.05)
    ra, dec = rows["RA"].data, rows["DEC"].data
    apart = separation_deg(ra[:, None], dec[:, None], ra, dec)[np.triu_indices(400, 1)] * 3600
    assert 6 < apart.min() < 25


def test_files_say_that_they_are_simulated(tmp_path):
    mix = {"Ring": 1, "X": 2}
    mosaic, catalogue = write_field(tmp_path / "new", 30, mix=mix, density_per_deg2=50_000)
    header, table = fits.getheader(mosaic), Table.read(catalogue)
    assert header["SIMULATE"] is True and table.meta["SIMULATE"] is True
    assert (header["BUNIT"], header["BMAJ"] * 3600) == ("Jy/beam", pytest.approx(6))
    assert Counter(table["label"]) == {"Ring": 10, "X": 20}
    assert (table["Total_flux"].unit, table["Maj"].unit) == ("mJy", "arcsec")


def test_an_empty_field_is_noise_and_impossible_ones_are_refused():
    assert len(simulate_field(0).catalogue) == 0
    with pytest.raises(LimitError, match="density"):
        simulate_field(10**8)
    for wrong in ({"mix": {}}, {"mix": {"Spiral": 1}}, {"noise_mjy": 0}):
        with pytest.raises(InputError):
            simulate_field(5, **wrong)
