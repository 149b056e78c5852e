"""The part of a figure or screenshot that holds the data."""

from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray
from scipy import ndimage

from cosfiredb.images.cutout import Pixels

Window = tuple[slice, slice]

_SAME_COLOUR = 10  # of 255; JPEG moves a flat colour by less
_LEAST_SIDE_PX = 24
_LEAST_LABELS = 6
_MOST_NESTING = 3  # a window, the page in it, and the panel on that


class Panel(NamedTuple):
    """Rows and columns of the data, and whether labels stand around them, as around axes."""

    window: Window
    has_labels: bool


def rim(values: NDArray[Any]) -> NDArray[Any]:
    """Return the outermost pixels."""
    return np.concatenate([values[0], values[-1], values[1:-1, 0], values[1:-1, -1]])


def find_panel(colours: Pixels) -> Panel:
    """Strip margins, axes, colour bars and window bars from colours indexed [y, x, channel]."""
    top = left = 0
    has_labels = False
    for _ in range(_MOST_NESTING):
        before = colours.shape
        for find in (_largest_rectangle, _inside_bars):
            if (found := find(colours)) is not None:
                rows, columns = found.window
                colours, top, left = colours[rows, columns], top + rows.start, left + columns.start
                has_labels |= found.has_labels
        if colours.shape == before:
            break
    height, width = colours.shape[:2]
    return Panel((slice(top, top + height), slice(left, left + width)), has_labels)


def _apart(colours: Pixels, colour: Pixels) -> Pixels:
    """Return the largest difference in any channel."""
    differences = np.moveaxis(np.abs(colours - colour), -1, 0)
    return np.asarray(np.maximum.reduce(list(differences)))


def _largest_rectangle(colours: Pixels) -> Panel | None:
    """Find the largest filled or framed rectangle on a page of one colour."""
    apart = _apart(colours, np.median(rim(colours), axis=0))
    if np.mean(rim(apart) <= _SAME_COLOUR) < 0.5:
        return None
    # JPEG's ringing blurs a panel's edge, so a clear difference from the page is tried first.
    for least in (6 * _SAME_COLOUR, _SAME_COLOUR):
        ink = apart > least
        marks, count = ndimage.label(ink, np.ones((3, 3)))
        boxes = ndimage.find_objects(marks)
        for index in sorted(range(count), key=lambda at: -ink[boxes[at]].size)[:1]:
            rows, columns = boxes[index]
            gaps, _ = ndimage.label(np.pad(marks[rows, columns] != index + 1, 1, constant_values=1))
            solid = (gaps != 1)[1:-1, 1:-1]
            # Ticks and labels that touch the frame fill little of their rows and columns.
            y, x = (np.flatnonzero(n > 0.7 * n.max()) for n in (solid.sum(1), solid.sum(0)))
            area, solid = solid.sum(), solid[y[0] : y[-1] + 1, x[0] : x[-1] + 1]
            short, long = sorted(solid.shape)
            is_large = short >= max(_LEAST_SIDE_PX, long / 4) and solid.size > 0.03 * ink.size
            # The lines of a grid enclose a rectangle too, but they run on to every edge.
            is_grid = ink[rows, columns].size == ink.size and solid.size < 0.9 * ink.size
            is_grid = is_grid and ink.sum() < solid.size / 2
            if is_large and not is_grid and solid.mean() > 0.98 and solid.sum() > 0.88 * area:
                top, left = rows.start + int(y[0]), columns.start + int(x[0])
                window = slice(top, top + len(solid)), slice(left, left + solid.shape[1])
                outside = count - int(np.count_nonzero(np.unique(marks[window])))
                return Panel(window, outside >= _LEAST_LABELS)
    return None


def _inside_bars(colours: Pixels) -> Panel | None:
    """Peel off frames and bars: outer rows and columns that are mostly unlike the background."""
    height, width = colours.shape[:2]
    if min(height, width) < _LEAST_SIDE_PX:
        return None
    inner = rim(colours[height // 5 : -height // 5, width // 5 : -width // 5])
    background = np.median(inner, axis=0)
    scatter = np.median(_apart(inner, background))
    unlike = _apart(colours, background) > _SAME_COLOUR + 4 * scatter

    def thickness(shares: Pixels) -> int:
        bars = np.flatnonzero(shares[: len(shares) // 5] > 0.8)
        # A line that does not start at the edge belongs to a grid, and is passed over.
        bars = bars[np.cumsum(np.diff(bars, prepend=-1) > 4) == 0]
        ends_sharply = len(bars) and shares[bars[-1] + 2 : bars[-1] + 5].min() < 0.55
        return int(bars[-1]) + 1 if ends_sharply else 0

    rows, columns = unlike.mean(1), unlike.mean(0)
    top, bottom, left, right = map(thickness, (rows, rows[::-1], columns, columns[::-1]))
    if not top + bottom + left + right:
        return None
    return Panel((slice(top, height - bottom), slice(left, width - right)), False)
