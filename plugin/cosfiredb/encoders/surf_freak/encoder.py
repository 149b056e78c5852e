"""The descriptor of Jabeen et al.: a histogram of a picture's visual words."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import ClassVar, Self

import numpy as np
from numpy.typing import NDArray

from cosfiredb.encoders.cosfire.encoder import shipped_preparation
from cosfiredb.encoders.cosfire.preprocessing.patch import window_px
from cosfiredb.encoders.cosfire.preprocessing.preparation import Preparation
from cosfiredb.encoders.protocol import Arrays, Description, Encoder, Settings
from cosfiredb.encoders.surf_freak.dictionary import Dictionary, FeatureSpace
from cosfiredb.encoders.surf_freak.features import KINDS, SURF, Features, extract, take_share
from cosfiredb.encoders.surf_freak.grey import to_grey
from cosfiredb.errors import RejectedSourceError
from cosfiredb.images.cutout import Cutout

NO_KEYPOINTS = "SURF finds no keypoints"


@dataclass(frozen=True)
class SurfFreakEncoder(Encoder):
    """Counts words in each of its dictionaries, and joins the histograms.

    Each histogram is scaled to the same sum, and the descriptor is their square root. The dot
    product of two descriptors is then the paper's Hellinger kernel, Σ sqrt(h h').

    Attributes
    ----------
    feature_percent
        The share of a picture's features that is counted.
    settings
        How maps are prepared. Pictures are not.
    """

    kind: ClassVar[str] = "surf-freak"
    raw_pictures: ClassVar[bool] = True
    dictionaries: tuple[Dictionary, ...]
    feature_percent: float = 100.0
    settings: Preparation = field(default_factory=shipped_preparation)
    window_px = staticmethod(window_px)

    def __post_init__(self) -> None:
        if not self.kinds or not set(self.kinds) <= set(KINDS):
            raise ValueError(f"its dictionaries are not among {', '.join(KINDS)}")

    @property
    def kinds(self) -> tuple[str, ...]:
        return tuple(dictionary.space.kind for dictionary in self.dictionaries)

    def describe(self, cutouts: Sequence[Cutout], *, preview: bool = False) -> list[Description]:
        return [self._describe(cutout, preview) for cutout in cutouts]

    def _describe(self, cutout: Cutout, preview: bool) -> Description:
        grey = to_grey(cutout, self.settings, preview=preview)
        features = extract(grey.pixels, self.kinds)
        measures = {"blank_fraction": grey.blank_fraction}
        if SURF in features:
            measures["keypoints"] = len(features[SURF])
        return Description(self.histogram(features), measures, grey.preview)

    def histogram(self, features: Features) -> NDArray[np.float32]:
        """Return the descriptor, of length 1. Without keypoints, FREAK's grid alone makes it."""
        parts = []
        for kind, dictionary in zip(self.kinds, self.dictionaries, strict=True):
            # The grid runs row by row, so equal runs of its features are bands of the picture.
            bands = np.array_split(features[kind], dictionary.bands)
            counts = np.concatenate(
                [dictionary.count(take_share(rows, kind, self.feature_percent)) for rows in bands]
            )
            parts.append(counts / max(counts.sum(), 1))
        shares = np.concatenate(parts)
        if not shares.any():
            raise RejectedSourceError(NO_KEYPOINTS)
        return np.asarray(np.sqrt(shares / shares.sum()), np.float32)

    def to_parts(self) -> tuple[Settings, Arrays]:
        spaces = []
        maps, arrays = self.settings.to_parts()
        for dictionary in self.dictionaries:
            kind = dictionary.space.kind
            spaces.append({"kind": kind, "surf_weight": dictionary.space.surf_weight})
            arrays |= {f"{kind}/axes": dictionary.space.axes, f"{kind}/words": dictionary.words}
        return {"spaces": spaces, "percent": self.feature_percent, "preparation": maps}, arrays

    @classmethod
    def from_parts(cls, settings: Settings, arrays: Arrays) -> Self:
        dictionaries = tuple(
            Dictionary(
                FeatureSpace(**space, axes=arrays[f"{space['kind']}/axes"]),
                arrays[f"{space['kind']}/words"],
            )
            for space in settings["spaces"]
        )
        maps = Preparation.from_parts(settings["preparation"], arrays)
        return cls(dictionaries, settings["percent"], maps)
