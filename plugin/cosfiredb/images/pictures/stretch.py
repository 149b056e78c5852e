"""A figure's stretch, read from how the ticks of its colour bar are spaced."""

from collections.abc import Callable
from functools import partial
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray
from scipy import ndimage

from cosfiredb.images.cutout import Pixels

from .panel import Window, rim

_LOG_GAPS = np.diff(np.log10([1, 2, 3, 4]))
_MOST_DECADES = 6


class Stretch(NamedTuple):
    """A stretch's name, and the function from a position in the colour map to brightness."""

    name: str
    undo: Callable[[Pixels], Pixels]


def read_stretch(grey: Pixels, panel: Window) -> Stretch | None:
    """Return the stretch of a bar to the right of the panel or below it; None if it is linear."""
    ink = np.abs(grey - np.median(rim(grey))) > 60
    rows, columns = panel
    upright = _ticks(ink[::-1, columns.stop :], rows.stop - rows.start)
    level = _ticks(ink[rows.stop :].T, columns.stop - columns.start)
    ticks = max(upright, level, key=len)
    if len(ticks) < 4 or _is_even(ticks):
        return None
    if _is_even(ticks**2):
        return Stretch("square-root", np.square)
    # Ticks at 1, 2, 3 and 4 times any number give the length of a decade.
    for gaps in np.lib.stride_tricks.sliding_window_view(np.diff(ticks), len(_LOG_GAPS)):
        decades = _LOG_GAPS.sum() / gaps.sum()
        if decades < _MOST_DECADES and np.allclose(gaps * decades, _LOG_GAPS, rtol=0.15):
            return Stretch("log", partial(_undo_log, ratio=10 ** float(decades)))
    return None


def _undo_log(values: Pixels, ratio: float) -> Pixels:
    return np.asarray((ratio**values - 1) / (ratio - 1), np.float32)


def _is_even(ticks: NDArray[np.float64]) -> bool:
    gaps = np.diff(ticks)
    return bool(np.ptp(gaps) < 0.2 * gaps.mean())


def _ticks(ink: NDArray[np.bool_], panel_px: int) -> NDArray[np.float64]:
    """Return where ticks stand on the far side of a bar along the first axis, from 0 to 1."""
    sides = np.flatnonzero(ink.sum(axis=0) > 0.6 * panel_px)
    if not len(sides) or not 4 < sides[-1] < ink.shape[1] - 2:
        return np.empty(0)
    start, end = np.flatnonzero(ink[:, sides[-1]])[[0, -1]]
    beside = ink[:, sides[-1] + 2]
    marks, count = ndimage.label(beside)
    middles = np.ravel(ndimage.center_of_mass(beside, marks, range(1, count + 1)))
    return np.asarray(np.clip((middles - start) / (end - start), 0, 1))
