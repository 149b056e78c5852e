"""An atlas as one picture: the map of each survey, over the groups' typical members."""

import base64
import io
import math
from collections.abc import Sequence
from typing import Any

import numpy as np
from matplotlib import colormaps, rc_context
from matplotlib.colors import to_hex
from matplotlib.figure import Figure
from PIL import Image, PngImagePlugin

from cosfiredb.discovery.atlas.chart import Chart
from cosfiredb.discovery.atlas.files import KEY, landmarks_json
from cosfiredb.ranges import Indices
from cosfiredb.results.colours import PALETTE, coloured
from cosfiredb.results.text import printable

MOST_PANELS = 4

_WIDTH, _MARGIN, _DPI = 1600, 24, 100  # The layout is in pixels.
_POINTS = 30_000
_SHOWN, _THUMBNAIL, _CAPTION = 5, 72, 26
_STYLE: Any = {"text.color": PALETTE["text"], "text.parse_math": False, "text.usetex": False}


def group_colour(number: int) -> str:
    """Groups with near numbers are neighbours on the map, so their colours are far apart."""
    index = (number - 1) % 20
    return str(to_hex(colormaps["tab20"](2 * (index % 10) + index // 10)))


def headings(chart: Chart, db: Any, notes: Sequence[str]) -> tuple[str, str]:
    """Return a title, and a line of facts."""
    manifest = chart.view.manifest
    facts = [f"{len(chart.addresses):,} sources in {len(chart.summary)} groups"]
    facts += [f"version {manifest.version}"]
    facts += [f"model {manifest.fingerprint}"] if manifest.fingerprint else []
    return printable(f"Atlas of {db.path.name}"), printable(" · ".join([*facts, *notes]))


def panels(chart: Chart) -> list[tuple[str, Indices]]:
    """Return a name and rows for each survey, or for all together if they are one or many."""
    if not 1 < len(chart.totals) <= MOST_PANELS:
        return [("", chart.rows())]
    return [(printable(name), chart.rows(survey=name)) for name in chart.totals]


def count_text(chart: Chart, group: dict[str, Any]) -> str:
    """Say how large a group is: in all, and as a share of each panel."""
    pairs = [(group["count"], len(chart.addresses))]
    if 1 < len(chart.totals) <= MOST_PANELS:
        pairs = [(group["surveys"][name], total) for name, total in chart.totals.items()]
    return " | ".join(f"{count:,} ({count / max(total, 1):.1%})" for count, total in pairs)


def thumbnails(chart: Chart, db: Any, rows: Indices) -> list[Image.Image | None]:
    keys = chart.view.split(chart.addresses[rows]).read_named(["id", "survey"])
    found = db.thumbnails(keys["id"], survey=keys["survey"]) if len(rows) else []
    return list(map(coloured, found))


def render(chart: Chart, db: Any, notes: Sequence[str] = ()) -> bytes:
    """Return a PNG file, which carries the landmarks as text."""
    with rc_context(_STYLE):
        content = io.BytesIO()
        _figure(chart, db, notes).savefig(content, format="png", dpi=_DPI)
    text, whole = PngImagePlugin.PngInfo(), io.BytesIO()
    text.add_text(KEY, landmarks_json(chart.layout.landmarks), zip=True)
    Image.open(content).convert("RGB").save(whole, "PNG", pnginfo=text)
    return whole.getvalue()


def notebook_html(chart: Chart, db: Any) -> str:
    content = base64.b64encode(render(chart, db)).decode()
    return f'<img alt="An atlas" style="max-width: 100%" src="data:image/png;base64,{content}">'


def _figure(chart: Chart, db: Any, notes: Sequence[str]) -> Figure:
    shown, inner = panels(chart), _WIDTH - 2 * _MARGIN
    tile_width, tile_height = inner // 4, _THUMBNAIL + _CAPTION + 12
    # One map has the first groups beside it. Several take the whole width.
    side = 2 * tile_width - 16 if len(shown) == 1 else inner // len(shown) - 8
    top, beside = 92, 2 * math.ceil(side / tile_height) if len(shown) == 1 else 0
    below = top + (beside // 2 * tile_height if beside else side + 16)
    places = [(2 + n % 2, top + n // 2 * tile_height) for n in range(beside)]
    places += [(n % 4, below + n // 4 * tile_height) for n in range(len(chart.summary))]
    height = max(top + side, places[len(chart.summary) - 1][1] + tile_height) + _MARGIN
    figure = Figure((_WIDTH / _DPI, height / _DPI), _DPI, facecolor=PALETTE["page"])

    def write(x: float, y: float, text: str, size: float, **style: Any) -> None:
        figure.text(x / _WIDTH, 1 - y / height, text, size=size, va="center", **style)

    title, facts = headings(chart, db, notes)
    write(_MARGIN, 36, title, 17, weight="bold")
    write(_MARGIN, 66, facts[:190], 10, color=PALETTE["muted"])
    for index, (name, rows) in enumerate(shown):
        left = _MARGIN + index * (side + 8)
        box = (left / _WIDTH, 1 - (top + side) / height, side / _WIDTH, side / height)
        _draw_map(figure.add_axes(box), chart, name, rows)
    for group, (column, y) in zip(chart.summary, places, strict=False):
        x, number = _MARGIN + column * tile_width, group["group"]
        write(x, y + 11, str(number), 11, weight="bold", color=group_colour(number))
        write(x + 40, y + 11, count_text(chart, group), 10 if len(shown) < 3 else 7.5)
        for index, picture in enumerate(thumbnails(chart, db, chart.typical(number, _SHOWN))):
            if picture is not None:
                pixels = np.asarray(picture.resize((_THUMBNAIL,) * 2, Image.Resampling.BICUBIC))
                left = x + index * (_THUMBNAIL + 2)
                figure.figimage(pixels, left, height - y - _CAPTION - _THUMBNAIL, origin="upper")
    return figure


def _draw_map(axes: Any, chart: Chart, name: str, rows: Indices) -> None:
    axes.set(xlim=(0, 1), ylim=(0, 1), xticks=[], yticks=[], facecolor=PALETTE["card"])
    axes.spines[:].set_visible(False)
    groups, xy, _ = chart.placement.take(chart.scattered(rows, _POINTS))
    colours = np.array([group_colour(n) for n in range(chart.layout.numbers[-1] + 1)])
    size = np.clip(16_000 / max(len(chart.addresses), 1), 1.5, 24)
    axes.scatter(*xy.T, s=size, c=colours[groups], linewidths=0, alpha=0.85)
    for group in chart.summary:
        edge = colours[group["group"]]
        badge = {"boxstyle": "round,pad=0.22", "fc": PALETTE["page"], "ec": edge, "alpha": 0.9}
        style = {"ha": "center", "va": "center", "weight": "bold", "bbox": badge, "size": 9}
        axes.text(group["x"], group["y"], str(group["group"]), **style)
    if name:
        axes.text(0.015, 0.985, f"{name[:40]} · {len(rows):,}", va="top", size=12, weight="bold")
