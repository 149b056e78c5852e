"""A picture of the filters that sources share: a row for each source, a column for each filter."""

import os
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.patches import Circle
from matplotlib.patheffects import AbstractPathEffect, withStroke
from numpy.typing import NDArray

from cosfiredb.encoders.cosfire.preprocessing.preparation import PreparedSource
from cosfiredb.encoders.cosfire.shared_filters import FilterMatch, SharedFilter
from cosfiredb.errors import InputError
from cosfiredb.results.colours import PALETTE
from cosfiredb.results.files import replacing
from cosfiredb.results.text import printable

FORMATS = ("png", "pdf", "svg")

_ON, _OFF = "#7CFFCB", "#6CB6FF"
_SHADOW: list[AbstractPathEffect] = [withStroke(linewidth=2.8, foreground="black", alpha=0.6)]
_PANEL_INCHES = 2.5
_LONGEST_NAME = 36
_KEY = (
    "Outline: the emission that was taken for the source. Crosses: its catalogue rows. "
    "σ: the filter's response, above a typical source's.\n"
    "Green rings: the filter wants a bright spot. Blue dots: it wants a dark area beside emission."
)


def save_figure(figure: Figure, path: str | os.PathLike[str]) -> None:
    """Write a figure, in the format that the extension names."""
    kind = Path(path).suffix.lower().removeprefix(".")
    if kind not in FORMATS:
        raise InputError(f"Cannot tell how to write {path}. End its name in .png, .pdf or .svg.")
    with replacing(path) as file:
        figure.savefig(file, format=kind, dpi=100)


def draw_explanation(
    title: str,
    names: Sequence[str],
    sources: Sequence[PreparedSource],
    members: Sequence[NDArray[np.float64] | None],
    shared: Sequence[SharedFilter],
) -> Figure:
    size = (_PANEL_INCHES * max(len(shared) + 1, 4), (_PANEL_INCHES + 0.15) * len(sources) + 0.9)
    figure = Figure(size, facecolor=PALETTE["page"], layout="constrained")
    grid = figure.subplots(len(sources), len(shared) + 1, squeeze=False)
    for row, (name, source) in enumerate(zip(names, sources, strict=True)):
        fits = [shown.fits[row] for shown in shared]
        for axes in grid[row]:
            _draw_sky(axes, source, fits)
        _draw_outline(grid[row, 0], source)
        _draw_members(grid[row, 0], source, members[row])
        _draw_scale(grid[row, 0], source.patch.beam_px)
        name = printable(name)
        _caption(grid[row, 0], name if len(name) <= _LONGEST_NAME else f"…{name[-_LONGEST_NAME:]}")
        for axes, shown, fit in zip(grid[row, 1:], shared, fits, strict=True):
            _draw_fit(axes, fit)
            _caption(axes, f"Bank {shown.bank + 1}, filter {shown.number + 1}: {fit.excess:+.1f}σ")
    figure.suptitle(title, color=PALETTE["text"], weight="bold", parse_math=False)
    figure.supxlabel(_KEY, color=PALETTE["muted"], size=9)
    return figure


def _caption(axes: Axes, text: str) -> None:
    axes.set_title(text, color=PALETTE["text"], size=9, parse_math=False)


def _draw_sky(axes: Axes, source: PreparedSource, fits: Sequence[FilterMatch]) -> None:
    patch = source.patch
    above = np.nan_to_num(patch.pixels - patch.level) / max(source.brightness, 1e-30)
    grey = np.sqrt(above.clip(0, 1))
    axes.imshow(grey, "inferno", vmin=0, vmax=1, origin="lower", interpolation="bilinear")
    middle = complex(*patch.centre) + complex(*source.pose[:2])
    reaches = [np.abs(fit.keypoints - middle).max() + fit.sigma_px for fit in fits]
    reach = 1.1 * max(1.2 * source.radius_px, 4 * patch.beam_px, *reaches)
    axes.set(facecolor="black", xticks=[], yticks=[])
    axes.set_xlim(middle.real - reach, middle.real + reach)
    axes.set_ylim(middle.imag - reach, middle.imag + reach)


def _draw_outline(axes: Axes, source: PreparedSource) -> None:
    # A margin closes the outline where the source reaches the side of its patch.
    kept = np.zeros(np.add(source.patch.pixels.shape, 2))
    x, y = np.rint(source.points[:, :2] + source.patch.centre).astype(int).T + 1
    kept[y.clip(1, len(kept) - 2), x.clip(1, len(kept) - 2)] = 1
    at = np.arange(len(kept)) - 1
    axes.contour(at, at, kept, [0.5], colors="white", linewidths=0.7, alpha=0.8)


def _draw_members(axes: Axes, source: PreparedSource, members: NDArray[np.float64] | None) -> None:
    if members is not None:
        x, y = (members[:, :2] / source.patch.binning + source.patch.centre).T
        axes.plot(x, y, "x", color=_ON, markersize=7, path_effects=_SHADOW)


def _draw_scale(axes: Axes, beam_px: float) -> None:
    width_beams = np.ptp(axes.get_xlim()) / beam_px
    beams = max(length for length in (2, 5, 10, 20, 50, 100) if length <= max(width_beams / 3, 2))
    style: dict[str, Any] = {"color": "white", "transform": axes.transAxes}
    axes.plot([0.05, 0.05 + beams / width_beams], [0.05, 0.05], **style)
    axes.text(0.05, 0.07, f"{beams} beams", size=8, **style)


def _draw_fit(axes: Axes, fit: FilterMatch) -> None:
    for keypoint, is_on in zip(fit.keypoints.tolist(), fit.is_on, strict=True):
        at = (keypoint.real, keypoint.imag)
        if is_on:
            ring = Circle(at, 0.7 * fit.sigma_px, fill=False, color=_ON, linewidth=1.4)
            axes.add_patch(ring).set_path_effects(_SHADOW)
        else:
            axes.plot(*at, ".", color=_OFF, markersize=6, path_effects=_SHADOW)
    axes.plot(fit.centre.real, fit.centre.imag, "+", color="white", markersize=7)
