import numpy as np
import pytest

from cosfiredb.encoders.model import load_model
from cosfiredb.images.cutout import Cutout
from cosfiredb_indexer.simulation import KINDS, beam_noise, draw_source


@pytest.fixture(scope="session")
def model():
    return load_model()


@pytest.fixture(scope="session")
def cutouts():
    """Bright sources of every kind, in noise."""
    rng = np.random.default_rng(0)
    return [
        Cutout(80 * draw_source(kind, rng) + beam_noise((150, 150), 3, rng), beam_px=3)
        for kind in 6 * KINDS
    ]
