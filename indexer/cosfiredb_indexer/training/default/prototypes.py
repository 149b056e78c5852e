"""The default banks of filters, configured from prototype shapes."""

from collections.abc import Sequence
from itertools import islice

import numpy as np

from cosfiredb.encoders.cosfire import reference
from cosfiredb.encoders.cosfire.centred import CentredBank, FieldOfView
from cosfiredb.encoders.cosfire.encoder import GalaxyEncoder, shipped_preparation
from cosfiredb.encoders.cosfire.filters import FilterBank, FilterSettings
from cosfiredb.encoders.cosfire.preprocessing.patch import BEAM_PX
from cosfiredb.encoders.cosfire.preprocessing.preparation import SourceFrame, prepare
from cosfiredb.images.cutout import Cutout
from cosfiredb_indexer.training.default.scribbles import scribble

FILTERS = 80
_LEAST_KEYPOINTS, _PROTOTYPES = 3, 200
_WIDE, _NARROW = (0, 2, 4, 6, 8, 11, 14), (0, 2, 4, 6, 8, 10, 13)

# Each bank's view, the σ of its DoG, and its circles.
_BANKS = (
    (FieldOfView(stride=1, side=40, stretch=False), 1.4, _WIDE),
    (FieldOfView(stride=1, side=40, stretch=True, on_host=True), 1.6, _WIDE),
    (FieldOfView(stride=2, side=36, stretch=True, on_host=True), 1.4, _NARROW),
    (FieldOfView(stride=3, side=36, stretch=False), 1.2, _WIDE),
    (FieldOfView(stride=1, side=36, stretch=True, fitted=True), 1.5, _NARROW),
    (FieldOfView(stride=1, side=36, stretch=False, fitted=True), 1.4, _NARROW),
)


def configure_encoder(seed: int) -> GalaxyEncoder:
    """Make filters from scribbles, so that they favour no class and no survey.

    The preparation, and so the grouper, is the shipped model's.
    """
    rng, preparation = np.random.default_rng(seed), shipped_preparation()
    drawn = (Cutout(scribble(rng), beam_px=BEAM_PX) for _ in range(_PROTOTYPES))
    frames = [prepare(cutout, preparation).frame for cutout in drawn]
    return GalaxyEncoder(tuple(_configure(*bank, frames, rng) for bank in _BANKS), preparation)


def _configure(
    view: FieldOfView,
    sigma: float,
    radii: tuple[float, ...],
    frames: Sequence[SourceFrame],
    rng: np.random.Generator,
) -> CentredBank:
    """Take random prototypes, passing over those that are too plain at this scale."""
    settings = FilterSettings(
        sigma=sigma,
        radii=radii,
        threshold=0.01,
        floor=0.02,
        angle_steps=16,
        rotations=16,
        mirrored=True,
    )
    made = (reference.configure(view.of(frames[n]), settings) for n in rng.permutation(len(frames)))
    filters = list(
        islice((keypoints for keypoints in made if len(keypoints) >= _LEAST_KEYPOINTS), FILTERS)
    )
    return CentredBank(view, FilterBank(settings, filters))
