"""The ways in which people render a map. Each takes values from 0 to 1, row 0 at the top."""

import io
from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np
from matplotlib import colormaps
from matplotlib.colors import LinearSegmentedColormap, LogNorm, Normalize, PowerNorm
from matplotlib.figure import Figure
from matplotlib.patches import Ellipse
from numpy.random import Generator
from numpy.typing import NDArray
from PIL import Image, ImageOps

Map = NDArray[np.float32]
Style = Callable[[Map, Generator], bytes]

COLOUR_MAPS = ("viridis", "inferno", "jet", "cubehelix", "hot", "magma_r", "gray", "gray_r")
_UNKNOWN_MAP = LinearSegmentedColormap.from_list("own", ["#102030", "teal", "orchid", "wheat"])
_RESAMPLING = [Image.Resampling[name] for name in ("NEAREST", "BILINEAR", "BICUBIC", "LANCZOS")]


def saved(picture: Image.Image, form: str = "PNG") -> bytes:
    buffer = io.BytesIO()
    picture.save(buffer, form, quality=85, compress_level=1)
    return buffer.getvalue()


def _grey(values: Map) -> Image.Image:
    return Image.fromarray(np.round(255 * values).astype(np.uint8))


def _resized(picture: Image.Image, rng: Generator) -> Image.Image:
    factor = rng.choice([2, 3, 4, rng.uniform(2, 6)])
    return ImageOps.scale(picture, factor, _RESAMPLING[rng.integers(len(_RESAMPLING))])


def enlarged(values: Map, rng: Generator, form: str = "PNG") -> bytes:
    return saved(_resized(_grey(values), rng), form)


def inverted(values: Map, rng: Generator) -> bytes:
    return saved(_grey(1 - values))


def with_margin(values: Map, rng: Generator, colour_map: Any = None) -> bytes:
    colour_map = colour_map or colormaps[rng.choice(COLOUR_MAPS[:6])]
    picture = Image.fromarray(colour_map(values, bytes=True)[..., :3])
    picture = _resized(picture, rng) if rng.random() < 0.5 else picture
    return saved(ImageOps.expand(picture, tuple(rng.integers(8, 60, 4).tolist()), "white"))


def figure(
    values: Map,
    rng: Generator,
    *,
    norm: Callable[[], Normalize] = Normalize,
    contours: bool = False,
    form: str = "png",
) -> bytes:
    """Draw a figure with axes, labels, a title, a colour bar and a beam."""
    page = Figure(figsize=(rng.uniform(5, 7), rng.uniform(4, 6)), dpi=rng.choice([80, 100, 150]))
    axes = page.subplots()
    colour_map = str(rng.choice(COLOUR_MAPS))
    ink = "black" if colour_map.endswith("_r") else "white"
    smoothing = rng.choice(["auto", "nearest", "bicubic"])
    shown = axes.imshow(values, cmap=colour_map, norm=norm(), interpolation=smoothing)
    page.colorbar(shown, label="mJy / beam", pad=rng.choice([0, 0.02, 0.05]))
    axes.set(title="A radio galaxy at 1.4 GHz", xlabel="Right ascension", ylabel="Declination")
    axes.tick_params(direction=rng.choice(["in", "out"]))
    axes.add_patch(Ellipse((8, len(values) - 8), 3, 3, color=ink))
    if contours:
        axes.contour(values, [0.1, 0.4], colors=rng.choice([ink, "lime"]), linewidths=0.7)
    buffer = io.BytesIO()
    page.savefig(buffer, format=form, transparent=form == "png" and rng.random() < 0.25)
    return buffer.getvalue()


_log_figure = partial(figure, norm=lambda: LogNorm(0.005, 1))

STYLES: dict[str, Style] = {
    "enlarged": enlarged,
    "inverted": inverted,
    "in colour with a white margin": with_margin,
    "enlarged, as JPEG": partial(enlarged, form="JPEG"),
    "in an unknown colour map": partial(with_margin, colour_map=_UNKNOWN_MAP),
    "a figure with axes and a colour bar": figure,
    "a figure, as JPEG": partial(figure, form="jpeg"),
    "a figure with contours": partial(figure, contours=True),
    "a figure with a square-root stretch": partial(figure, norm=lambda: PowerNorm(0.5)),
    "a figure with a log stretch": lambda values, rng: _log_figure(values.clip(0.005), rng),
    "a figure with a log stretch that leaves zeros white": _log_figure,
    "in colour, with a square-root stretch and no bar": lambda values, rng: with_margin(
        np.sqrt(values), rng
    ),
}
