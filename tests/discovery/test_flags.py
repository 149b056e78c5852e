import numpy as np
import pytest

import cosfiredb
from cosfiredb.discovery.flags import FLAG_NAMES, new_flags
from cosfiredb.images.cutout import Cutout
from cosfiredb_indexer.simulation import beam_noise, draw_source

Y, X = np.indices((150, 150)) - 74.5
POINT = np.exp(-(X**2 + Y**2) / 3.25)


def ridge(rng):
    """Return a line through the centre, a beam wide, with a trough on each side."""
    angle = rng.uniform(0, np.pi)
    across = Y * np.cos(angle) - X * np.sin(angle)
    return np.cos(across * 0.7) * np.exp(-(across**2) / 40)


def spokes(rng):
    return 400 * POINT + 22 * sum(ridge(rng) for _ in range(3)) * np.exp(-np.hypot(X, Y) / 25)


SKIES = {
    "noise": (lambda rng: 0, {"noise"}),
    "stripe": (lambda rng: 3.5 * ridge(rng) + 9 * POINT, {"stripe", "sidelobe"}),
    "spokes": (spokes, {"sidelobe"}),
    "galaxy": (lambda rng: 40 * draw_source(rng.choice(["FRI", "FRII", "Bent"]), rng), {""}),
    "diffuse": (lambda rng: 2.6 * np.exp(-((X**2 + Y**2) ** 2) / 14**4), {""}),
}


@pytest.mark.parametrize("name", SKIES)
def test_artefacts_are_flagged_and_sources_are_not(name):
    rng, (draw, expected) = np.random.default_rng(0), SKIES[name]
    skies = [np.float32(draw(rng) + beam_noise((150, 150), 3, rng)) for _ in range(30)]
    columns = cosfiredb.load_model().encode(Cutout(sky, beam_px=3) for sky in skies).columns
    flags = [FLAG_NAMES[flag] for flag in new_flags(columns, 30)]
    assert sum(flag in expected for flag in flags) >= 21, flags
    if name == "diffuse":
        assert any(snr < 5 and not flag for snr, flag in zip(columns["snr"], flags, strict=True))
