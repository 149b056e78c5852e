"""The colours of galleries, and of the thumbnails in them."""

import io
from functools import cache

from PIL import Image

PALETTE = {
    "page": "#0f1117",
    "card": "#1a1d27",
    "line": "#2b3040",
    "text": "#eceef4",
    "muted": "#a3aabd",
    "accent": "#fbb040",
    "mark": "#5ee6ff",
}
_LARGEST_PX = 256


@cache
def _colour_map() -> bytes:
    from matplotlib import colormaps

    # Inferno rises evenly in lightness, so it reads right in grey and with any colour vision.
    return bytes(colormaps["inferno"](range(256), bytes=True)[:, :3].tobytes())


def coloured(thumbnail: bytes | None) -> Image.Image | None:
    """Return a grey thumbnail in false colour, another as it is, or None if it is no picture."""
    if not thumbnail:
        return None
    try:
        picture = Image.open(io.BytesIO(thumbnail), formats=("JPEG", "PNG"))
        picture.load()
    except (OSError, SyntaxError, ValueError, Image.DecompressionBombError):
        return None
    picture.thumbnail((_LARGEST_PX, _LARGEST_PX))
    if picture.mode == "L":
        picture.putpalette(_colour_map())
    return picture.convert("RGB")
