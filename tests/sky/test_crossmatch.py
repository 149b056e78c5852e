import numpy as np
import pytest

import cosfiredb
from cosfiredb.sky import separation_deg
from cosfiredb.sky.crossmatch import Sightings, one_to_one, possible_pairs


def scattered(random, centre, spread_deg, count):
    """Positions around a centre, which may be a pole."""
    from astropy import units
    from astropy.coordinates import SkyCoord

    angle, distance = random.uniform(0, 360, count), random.uniform(0, spread_deg, count)
    found = SkyCoord(*centre, unit="deg").directional_offset_by(
        angle * units.deg, distance * units.deg
    )
    return found.ra.deg, found.dec.deg


@pytest.mark.parametrize("centre", [(0, 0), (45, 41.81), (90, 89.99), (359.99, -66)])
def test_pairs_are_those_of_brute_force_nearest_first(centre):
    random = np.random.default_rng(0)
    first, second = (
        Sightings.of([f"{side}{n}" for n in range(300)], *scattered(random, centre, 0.02, 300))
        for side in "ab"
    )
    apart = 3600 * separation_deg(first.ra_deg[:, None], first.dec_deg[:, None], *second[1:3])
    expected = set()
    while apart.min() <= 3:
        row, column = np.unravel_index(apart.argmin(), apart.shape)
        expected.add((row, column))
        apart[row], apart[:, column] = np.inf, np.inf
    pairs = one_to_one(possible_pairs(first, second))
    assert set(zip(pairs.first, pairs.second, strict=True)) == expected != set()


@pytest.mark.parametrize("radius", [0.002, 0.05, 3])
def test_a_database_finds_every_source_around_some_positions(tmp_path, radius):
    random = np.random.default_rng(1)
    corners = [(0, 90), (0, -90), (0, 41.8103), (45, 0), (90, 41.8103), (180, 66.4435), (0, 0)]
    ra, dec = np.hstack([scattered(random, at, min(30 * radius, 90), 3000) for at in corners])
    with cosfiredb.create(tmp_path / "db", bits=8) as db:
        db.add({"id": np.arange(len(ra)), "ra": ra, "dec": dec}, codes=np.zeros((len(ra), 1), "u1"))
        for row in random.integers(0, len(ra), 300):
            found = db.around(ra[row], dec[row], radius, columns=[])["id"].to_pylist()
            near = np.flatnonzero(separation_deg(ra[row], dec[row], ra, dec) <= radius)
            assert set(map(str, near)) <= set(found)
