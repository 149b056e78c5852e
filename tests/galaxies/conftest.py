import numpy as np
import pytest

from cosfiredb.galaxies.components import Components
from cosfiredb_indexer.simulation import beam_noise
from cosfiredb_indexer.simulation.canvas import Canvas


@pytest.fixture(scope="session")
def draw():
    """Draw rows of (x, y, flux in σ, deconvolved major, minor, angle) at 3 pixels a 6″ beam."""

    def drawn(rows, side=300, change=lambda pixels: pixels):
        canvas = Canvas(side, beam_px=3.0, beam_arcsec=6.0)
        rows = np.array([[*row, 0, 0, 0][:6] for row in rows], float).reshape(-1, 6)
        for row in rows:
            canvas.add_gaussian(row, 0)
        noise = beam_noise((side, side), 3.0, np.random.default_rng(0))
        image = canvas.observe(change(canvas.pixels + noise))
        x, y, flux, major, minor, angle = rows.T
        axes = 2 * np.hypot([major, minor], 3)
        return image, Components(*image.projection.to_sky(x, y), flux, *axes, angle)

    return drawn


@pytest.fixture(scope="session")
def crowd():
    """Rows of a crowded field of 900 pixels: points, doubles, and a chain that crosses it all."""
    rng = np.random.default_rng(1)
    rows = [(*rng.uniform(5, 895, 2), rng.uniform(10, 60)) for _ in range(150)]
    for x, y in rng.uniform(30, 850, (25, 2)):
        rows += [(x, y, 400, 8, 4, 90), (x + rng.uniform(12, 30), y, 300, 8, 4, 90)]
    return rows + [(x, 450 + rng.normal(), 300, 9, 4, 90) for x in range(20, 880, 14)]
