"""The paper's descriptor: each filter's maximum over the whole image."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import ClassVar, Self

import numpy as np
from numpy.typing import NDArray

from cosfiredb.encoders.cosfire import kernels, reference
from cosfiredb.encoders.cosfire.filters import FilterBank
from cosfiredb.encoders.cosfire.preprocessing.patch import BEAM_PX
from cosfiredb.encoders.cosfire.preprocessing.preparation import clip_only
from cosfiredb.encoders.cosfire.simd import LANES
from cosfiredb.encoders.protocol import Arrays, Description, Encoder, Settings
from cosfiredb.images.cutout import Cutout, Pixels
from cosfiredb.images.thumbnail import make_preview

SIDE_PX = 150
_PROBE = 4


@dataclass(frozen=True)
class WholeImageEncoder(Encoder):
    """Applies the 3σ clip and nothing more, and looks for each filter everywhere."""

    kind: ClassVar[str] = "cosfire-paper"
    bank: FilterBank

    @staticmethod
    def prepare(cutout: Cutout) -> Pixels:
        """Return the clipped image that filters are configured on and applied to."""
        return clip_only(cutout, side_px=SIDE_PX)

    def window_px(self, *, beam_px: float | None, size_px: float | None) -> int:
        return round(SIDE_PX * (beam_px or BEAM_PX) / BEAM_PX)

    def describe(self, cutouts: Sequence[Cutout], *, preview: bool = False) -> list[Description]:
        described = []
        for image in map(self.prepare, cutouts):
            shown = make_preview(image, side_px=SIDE_PX) if preview else None
            described.append(Description(reference.l2_normalise(self.respond(image)), {}, shown))
        return described

    def respond(self, image: Pixels) -> NDArray[np.float32]:
        """Return each filter's strongest response to a prepared image."""
        settings, pad = self.bank.settings, self._pad
        blurred = reference.blurred_responses(image, settings).reshape(-1, SIDE_PX, SIDE_PX)
        # The extra plane is 1 inside the image and 0 outside, so no centre outside it can respond.
        planes = np.pad([*blurred, np.ones_like(image)], ((0, 0), (pad, pad), (pad, pad)))
        planes[:-1] = (planes[:-1] + settings.floor) / (1 + settings.floor)
        with np.errstate(divide="ignore"):
            costs = np.minimum(0.5 - kernels.COST_PER_NAT * np.log(planes), kernels.NO_RESPONSE)
        flat = np.pad(costs.astype(np.uint16).ravel(), (0, LANES), mode="edge")
        out = np.empty(len(self.bank.filters), np.float32)
        kernels.strongest_responses(flat, *self._sums, SIDE_PX * (SIDE_PX + 2 * pad), _PROBE, out)
        return out

    @property
    def _pad(self) -> int:
        return int(np.abs(self.bank.settings.radii).max()) + 2

    @cached_property
    def _sums(self) -> tuple[NDArray[np.int32], NDArray[np.int32], int]:
        settings, pad = self.bank.settings, self._pad
        width = SIDE_PX + 2 * pad
        origin, inside = pad * width + pad, 2 * len(settings.radii) * width**2
        rows = []
        for keypoints in self.bank.filters:
            planes = keypoints[:, 1].astype(int) * 2 + keypoints[:, 0]
            for y, x in reference.poses(keypoints, settings):
                shifts = reference.whole_pixels(y) * width + reference.whole_pixels(x)
                rows.append(origin + np.append(planes * width**2 + shifts, inside))
        starts = np.cumsum([0, *map(len, rows)], dtype=np.int32)
        return np.concatenate(rows).astype(np.int32), starts, len(rows) // len(self.bank.filters)

    def to_parts(self) -> tuple[Settings, Arrays]:
        settings, keypoints = self.bank.to_parts()
        return settings, {"keypoints": keypoints}

    @classmethod
    def from_parts(cls, settings: Settings, arrays: Arrays) -> Self:
        return cls(FilterBank.from_parts(settings, arrays["keypoints"]))
