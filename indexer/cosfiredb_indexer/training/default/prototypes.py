"""The default banks of filters, configured from prototype sources."""

from collections.abc import Iterable, Sequence
from itertools import islice

import numpy as np

from cosfiredb.encoders.cosfire import reference
from cosfiredb.encoders.cosfire.centred import CentredBank, FieldOfView
from cosfiredb.encoders.cosfire.filters import FilterBank, FilterSettings
from cosfiredb.encoders.cosfire.preprocessing.patch import BEAM_PX
from cosfiredb.encoders.cosfire.preprocessing.preparation import (
    Preparation,
    PreparedSource,
    SourceFrame,
    prepare,
)
from cosfiredb.images.cutout import Cutout
from cosfiredb_indexer.training.default.scribbles import scribble
from cosfiredb_indexer.training.default.source_images import is_compact

FILTERS = 96
_LEAST_KEYPOINTS = 3
_REAL_PROTOTYPES, _SCRIBBLED_PROTOTYPES, _COMPACT_SHARE = 900, 300, 1 / 6


def _settings(sigma: float, radii: tuple[float, ...]) -> FilterSettings:
    return FilterSettings(
        sigma=sigma,
        radii=radii,
        threshold=0.01,
        floor=0.02,
        angle_steps=16,
        rotations=16,
        mirrored=True,
    )


_RADII = (0, 2, 4, 6, 8, 11, 14)
BANKS = (
    (FieldOfView(stride=1, side=40, stretch=False), _settings(1.4, _RADII)),
    (FieldOfView(stride=1, side=40, stretch=True, on_host=True), _settings(1.6, _RADII)),
    (
        FieldOfView(stride=2, side=36, stretch=True, on_host=True),
        _settings(1.4, (0, 2, 4, 6, 8, 10, 13)),
    ),
    (FieldOfView(stride=3, side=36, stretch=False), _settings(1.2, _RADII)),
    (
        FieldOfView(stride=1, side=36, stretch=True, fitted=True),
        _settings(1.5, (0, 2, 4, 6, 8, 10, 13)),
    ),
)
# The descriptor's columns: from the four banks at a fixed scale in beams, from the two widest of
# those, and from the bank that scales each source to fit.
SIZED_COLUMNS = slice(0, 4 * FILTERS)
WIDE_COLUMNS = slice(2 * FILTERS, 4 * FILTERS)
FITTED_COLUMNS = slice(4 * FILTERS, 5 * FILTERS)
DEPTH_COLUMN = slice(5 * FILTERS, None)


def configure_banks(
    sources: Iterable[PreparedSource], preparation: Preparation, rng: np.random.Generator
) -> tuple[CentredBank, ...]:
    """Make filters from scribbles and from the first sources, passing over most compact ones."""
    chosen = (
        source for source in sources if not is_compact(source) or rng.uniform() < _COMPACT_SHARE
    )
    frames = [source.frame for source in islice(chosen, _REAL_PROTOTYPES)]
    drawn = (Cutout(scribble(rng), beam_px=BEAM_PX) for _ in range(_SCRIBBLED_PROTOTYPES))
    scribbled = [prepare(cutout, preparation).frame for cutout in drawn]
    # The fitted bank is for finding anomalies, so it takes its filters from scribbles alone.
    return tuple(
        _configure(view, settings, scribbled if view.fitted else frames + scribbled, rng)
        for view, settings in BANKS
    )


def _configure(
    view: FieldOfView,
    settings: FilterSettings,
    frames: Sequence[SourceFrame],
    rng: np.random.Generator,
) -> CentredBank:
    """Take random prototypes, passing over those that are too plain at this scale."""
    made = (reference.configure(view.of(frames[n]), settings) for n in rng.permutation(len(frames)))
    filters = list(
        islice((keypoints for keypoints in made if len(keypoints) >= _LEAST_KEYPOINTS), FILTERS)
    )
    return CentredBank(view, FilterBank(settings, filters))
