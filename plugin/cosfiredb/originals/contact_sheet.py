"""Cutouts side by side, as a figure for a paper."""

import math
import os
import warnings
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np
from matplotlib import rc_context
from matplotlib.axes import Axes
from matplotlib.backends.backend_pdf import PdfPages
from matplotlib.colors import AsinhNorm
from matplotlib.figure import Figure
from matplotlib.patches import Ellipse

from cosfiredb.errors import InputError
from cosfiredb.images.cutout import Cutout
from cosfiredb.images.reading import SkyImage, open_image
from cosfiredb.images.windows import has_wcs
from cosfiredb.originals.cutouts import USUAL_BEAM_PX, fits_content, source_size_px
from cosfiredb.results.files import check_writable, replacing
from cosfiredb.results.pictures import scale_bar
from cosfiredb.results.subjects import Subject
from cosfiredb.results.text import printable

if TYPE_CHECKING:
    from cosfiredb.originals.cutouts import Cutouts

MOST_PANELS = 100

_WIDTH_INCHES = 7.1  # the two columns of a journal's page
_DPI = 300
_ROWS_A_COLUMN = 1.25
_LEAST_BEAMS, _SIZES_A_SIDE = 14, 1.8
_LONGEST_LABEL = 26
_UPRIGHT_RAD = math.radians(3)
_MARK = "#d55e00"


def check_sheet_path(path: str | os.PathLike[str]) -> None:
    """Raise ``InputError`` now for a name that `save_sheet` would refuse."""
    if Path(path).suffix.lower() not in (".pdf", ".png"):
        raise InputError(f"Cannot write a contact sheet to {path}. End the name in .pdf or .png.")


def save_sheet(cutouts: "Cutouts", path: str | os.PathLike[str], columns: int) -> int:
    """Draw up to `MOST_PANELS` cutouts. A PDF has as many pages as it needs."""
    check_sheet_path(path)
    check_writable(path)
    if not (len(cutouts) and 1 <= columns <= 12):
        raise InputError("A contact sheet needs at least one cutout, and 1 to 12 columns.")
    shown = range(min(len(cutouts), MOST_PANELS))
    # Matplotlib warns of each letter that its font lacks, and draws a box for it.
    with replacing(path) as file, warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Glyph")
        if Path(path).suffix.lower() == ".png":
            _page(cutouts, shown, columns).savefig(file, format="png", dpi=_DPI)
            return len(shown)
        step = columns * int(_ROWS_A_COLUMN * columns)
        with rc_context({"pdf.fonttype": 42}), PdfPages(file) as pages:  # Journals refuse Type 3.
            for start in shown[::step]:
                pages.savefig(_page(cutouts, shown[start : start + step], columns), dpi=_DPI)
    return len(shown)


def _page(cutouts: "Cutouts", shown: range, columns: int) -> Figure:
    across, down = min(columns, len(shown)), math.ceil(len(shown) / columns)
    inches = _WIDTH_INCHES / columns
    figure = Figure((across * inches, down * inches))
    for at, hdu in cutouts.by_image(shown):
        row, column = divmod(at - shown.start, columns)
        box = (column + 0.015) / across, (down - row - 0.985) / down, 0.97 / across, 0.97 / down
        axes = figure.add_axes(box, xticks=[], yticks=[])
        with open_image(fits_content(hdu)) as image:
            _panel(axes, image, cutouts.subjects[at], cutouts.size_arcsec, min(4 * inches, 9))
    return figure


def _shown_part(image: SkyImage, subject: Subject, size_arcsec: float | None) -> Cutout:
    """Cut the source with a margin. Its members are its position, and a point north of that."""
    beam_px, side = image.beam_px or USUAL_BEAM_PX, max(image.shape)
    if size_arcsec is None:
        wanted = max(_LEAST_BEAMS * beam_px, _SIZES_A_SIDE * source_size_px(image, subject))
        side = min(side, math.ceil(wanted))
    members, (ra, dec) = None, subject.position
    if has_wcs(image) and not math.isnan(ra):
        members = np.column_stack([*image.to_pixels(ra, [dec, min(dec + 1e-3, 90)]), [0, 0]])
    middle = (image.shape[1] - 1) / 2, (image.shape[0] - 1) / 2
    return image.cut(*middle, side, members=members)


def _panel(
    axes: Axes, image: SkyImage, subject: Subject, size_arcsec: float | None, points: float
) -> None:
    cutout = _shown_part(image, subject, size_arcsec)
    side, sky = len(cutout.pixels), image.read(slice(None), slice(None))
    low, level = (
        np.percentile(sky[np.isfinite(sky)], [16, 50]) if np.isfinite(sky).any() else (0, 0)
    )
    peak = float(np.fmax.reduce(cutout.pixels - level, axis=None, initial=0)) or 1
    noise = max(level - low, peak / 1000)
    stretch = AsinhNorm(max(4 * noise, peak / 40), -noise, max(peak, 8 * noise))
    axes.imshow(cutout.pixels - level, "gray_r", stretch, origin="lower", interpolation="bilinear")
    text: dict[str, Any] = {"fontsize": points, "transform": axes.transAxes, "parse_math": False}
    text["bbox"] = {"facecolor": "white", "alpha": 0.75, "linewidth": 0, "pad": 1}
    label = printable(subject.id)
    if len(label) > _LONGEST_LABEL:
        label = f"{label[: _LONGEST_LABEL // 2]}…{label[1 - _LONGEST_LABEL // 2 :]}"
    axes.text(0.04, 0.96, label, va="top", clip_on=True, **text)
    if image.pixel_arcsec:
        share, length = scale_bar(side * image.pixel_arcsec)
        axes.plot([0.94 - share, 0.94], [0.06, 0.06], "k", lw=1.2, transform=axes.transAxes)
        axes.text(0.94 - share / 2, 0.09, length, ha="center", va="bottom", **text)
    if cutout.beam_px:
        major = cutout.beam_px * math.sqrt(cutout.beam_ratio)
        corner, angle = 0.05 * side + major / 2, math.degrees(cutout.beam_angle_rad)
        beam = Ellipse((corner, corner), major, major / cutout.beam_ratio, angle=angle)
        beam.set(facecolor="white", edgecolor="black", linewidth=0.6)
        axes.add_patch(beam)
    if cutout.members is not None:
        position, beyond = cutout.members[:, :2]
        x, y = position + (cutout.centre or (side - 1) / 2)
        axes.plot(x, y, "+", color=_MARK, ms=6, mew=0.8, scalex=False, scaley=False)
        if abs(turn := math.atan2(*(beyond - position))) > _UPRIGHT_RAD:
            tip = 0.84 + 0.12 * math.sin(turn), 0.72 + 0.12 * math.cos(turn)
            arrow = {"arrowstyle": "<-", "linewidth": 0.6, "shrinkA": 0}
            axes.annotate(
                "N",
                (0.84, 0.72),
                tip,
                "axes fraction",
                arrowprops=arrow,
                size=points,
                ha="center",
                va="center",
            )
