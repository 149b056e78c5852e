"""A bank of filters, laid out for sources that are already centred."""

from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
from numpy.typing import NDArray

from cosfiredb.encoders.cosfire import kernels
from cosfiredb.encoders.cosfire.filters import FilterBank, gaussian_taps
from cosfiredb.encoders.cosfire.kernels import GRID
from cosfiredb.encoders.cosfire.preprocessing.preparation import FITTED_PX, FRAME_PX, SourceFrame
from cosfiredb.encoders.cosfire.simd import LANES
from cosfiredb.images.cutout import Pixels


@dataclass(frozen=True, kw_only=True)
class FieldOfView:
    """The part of a prepared frame that a bank sees.

    Attributes
    ----------
    stride
        Blocks of this many frame pixels a side become one pixel.
    side
        How many such pixels the bank sees.
    stretch
        Whether to take the square root first, which brings out faint lobes.
    on_host
        Whether the view is centred on the source's given position, and not on its centroid.
    fitted
        Whether it is of the frame that is shrunk to one size.
    """

    stride: int
    side: int
    stretch: bool
    on_host: bool = False
    fitted: bool = False

    def __post_init__(self) -> None:
        room = FITTED_PX if self.fitted else FRAME_PX
        if self.stride < 1 or not 0 < self.side * self.stride <= room:
            raise ValueError("a bank looks beyond the frame")

    def place(self, frame: SourceFrame) -> tuple[Pixels, tuple[int, int]]:
        """Return the image that the view is of, and the (x, y) of its corner there."""
        image = frame.fitted if self.fitted else frame.pixels
        margin = (len(image) - self.side * self.stride) // 2
        if not self.on_host:
            return image, (margin, margin)
        x, y = (margin + min(max(round(at), -margin), margin) for at in frame.host)
        return image, (x, y)

    def of(self, frame: SourceFrame) -> Pixels:
        image, (x, y) = self.place(frame)
        part = image[y : y + self.side * self.stride, x : x + self.side * self.stride]
        blocks = (np.sqrt(part) if self.stretch else part).reshape(2 * (self.side, self.stride))
        return np.asarray(blocks.sum(axis=(1, 3)))

    @property
    def centres(self) -> NDArray[np.float64]:
        """The (y, x) at which filters are tried."""
        return np.asarray(np.indices((GRID, GRID)) + (self.side - GRID) / 2, float)


@dataclass(frozen=True)
class CentredBank:
    """Filters that are tried on a small grid of centres, in every orientation at once.

    Each circle's responses are sampled at every angle step, and stored twice in a row. A keypoint's
    responses in all rotations and at all centres are then one contiguous run of those samples.
    """

    view: FieldOfView
    bank: FilterBank

    def __post_init__(self) -> None:
        settings = self.bank.settings
        if settings.rotations != settings.angle_steps or self._run % LANES or settings.floor <= 0:
            raise ValueError("a centred bank needs a floor, and a multiple of 8 rotations")
        if (
            min(settings.radii) < 0
            or self.view.centres.max() + max(settings.radii) >= self.view.side - 1
        ):
            raise ValueError("a bank's circles must lie inside its view")

    def respond(self, frame: SourceFrame, out: NDArray[np.float32]) -> None:
        """Write each filter's strongest response to a prepared frame."""
        kernels.strongest_responses(self.costs(frame), *self.sums, out)

    def costs(self, frame: SourceFrame) -> NDArray[np.uint16]:
        return kernels.centred_costs(*self.view.place(frame), *self._sampling)

    @property
    def _run(self) -> int:
        return self.bank.settings.angle_steps * GRID * GRID

    @cached_property
    def sums(self) -> tuple[NDArray[np.int32], NDArray[np.int32], int, int, int]:
        """Which rows of costs each filter adds, as ``kernels.strongest_responses`` takes them."""
        settings = self.bank.settings
        hands = (1, -1) if settings.mirrored else (1,)
        rows = []
        for keypoints in self.bank.filters:
            polarity, circle, step = keypoints.T.astype(np.int32)
            for hand in hands:
                turned = hand * step % settings.angle_steps
                rows.append((circle * 2 + polarity) * 2 * self._run + turned * GRID * GRID)
        starts = np.cumsum([0, *map(len, rows)], dtype=np.int32)
        return np.concatenate(rows, dtype=np.int32), starts, len(hands), self._run, 0

    @cached_property
    def _sampling(self) -> tuple[Any, ...]:
        view, settings = self.view, self.bank.settings
        sigmas = [settings.sigma / 2, settings.sigma, *map(settings.blur, settings.radii)]
        taps = [gaussian_taps(sigma) for sigma in sigmas]
        pad = max(map(len, taps)) // 2 + 1
        width = view.side + pad
        inside = np.pad(np.ones((view.side, view.side), np.float32), ((pad + 1, pad), (0, pad)))
        along = np.concatenate([np.arange(len(row)) - len(row) // 2 for row in taps])
        angles = 2 * np.pi * np.arange(settings.angle_steps) / settings.angle_steps
        first = view.centres.min()
        y, down = np.divmod(first + np.outer(settings.radii, np.sin(angles)) + pad + 1, 1)
        x, right = np.divmod(first + np.outer(settings.radii, np.cos(angles)), 1)
        weights = [(1 - down) * (1 - right), (1 - down) * right, down * (1 - right), down * right]
        # The DoG covers the image. A circle's blur covers only the rows that the circle reads.
        whole = [pad + 1, pad + 1 + view.side]
        rows = np.array([whole, whole, *zip(y.min(axis=1), y.max(axis=1) + GRID + 1, strict=True)])
        ends = np.cumsum([0, *map(len, taps)])
        return (
            (view.stride, view.side, width, view.stretch),
            (float(settings.threshold), float(settings.floor)),
            inside.ravel(),
            np.concatenate(taps),
            np.array([along * width, along], np.int32),
            np.column_stack([ends[:-1], ends[1:], rows * width]).astype(np.int32),
            np.add.outer(y * width + x, [0, 1, width, width + 1]).astype(np.int32).ravel(),
            np.stack(weights, axis=-1).astype(np.float32).ravel(),
        )
