"""COSFIRE filters as data: what they look for, and with what tolerance."""

from collections.abc import Sequence
from dataclasses import asdict, dataclass, replace
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray

CENTRE_ON, CENTRE_OFF = 0, 1

Keypoints = NDArray[np.int16]
"""One filter: a row of (polarity, circle, angle step) for each tuple of the paper's equation 1."""


@dataclass(frozen=True, kw_only=True)
class FilterSettings:
    """What the filters of one bank share. Lengths are in the pixels that the bank sees.

    Attributes
    ----------
    sigma
        Standard deviation of the DoG's outer Gaussian. The inner one has half of it.
    radii
        The concentric circles on which keypoints lie, starting with 0.
    threshold
        The paper's t1: DoG responses under this fraction of the strongest become 0.
    blur_base, blur_growth
        The paper's σ' and α: a circle of radius ρ is blurred by σ' + αρ.
    floor
        Added to each response, so that one missing part weakens a filter and does not veto it.
    angle_steps
        How many directions a keypoint can take.
    rotations
        How many evenly spaced orientations of each filter are tried.
    mirrored
        Whether each filter's mirror image is tried too.
    """

    sigma: float = 5.0
    radii: tuple[float, ...] = (0, 5, 10, 15, 20, 25, 30)
    threshold: float = 0.05
    blur_base: float = 0.5
    blur_growth: float = 0.1
    floor: float = 0.0
    angle_steps: int = 360
    rotations: int = 12
    mirrored: bool = False

    def blur(self, radius: float) -> float:
        return self.blur_base + self.blur_growth * radius


@dataclass(frozen=True)
class FilterBank:
    """Filters with one set of settings."""

    settings: FilterSettings
    filters: Sequence[Keypoints]

    def to_parts(self) -> tuple[dict[str, Any], NDArray[np.int16]]:
        """Return the settings, and a row of (filter, polarity, circle, angle step) a keypoint."""
        owners = np.repeat(np.arange(len(self.filters)), list(map(len, self.filters)))
        table = np.column_stack([owners, np.concatenate(self.filters)]).astype(np.int16)
        return asdict(self.settings), table

    @classmethod
    def from_parts(cls, stored: dict[str, Any], table: NDArray[np.int16]) -> Self:
        settings = replace(FilterSettings(**stored), radii=tuple(stored["radii"]))
        # The kernels do not check bounds, so a malformed model must be refused here.
        limits = (len(table), 2, len(settings.radii), settings.angle_steps)
        if (table < 0).any() or (table >= limits).any():
            raise ValueError("a filter has a keypoint outside its circles")
        return cls(settings, np.split(table[:, 1:], np.flatnonzero(np.diff(table[:, 0])) + 1))


def gaussian_taps(sigma: float) -> NDArray[np.float32]:
    """Return a Gaussian that sums to 1, cut off at three standard deviations."""
    reach = int(3 * sigma + 0.5)
    taps = np.exp(-0.5 * (np.arange(-reach, reach + 1) / sigma) ** 2)
    return np.asarray(taps / taps.sum(), np.float32)
