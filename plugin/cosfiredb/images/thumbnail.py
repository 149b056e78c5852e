"""Small previews that outlive the mosaics."""

import io

import numpy as np
from numpy.typing import NDArray
from PIL import Image

THUMBNAIL_PX = 64
THUMBNAIL_MEDIA_TYPE = "image/jpeg"


def make_preview(pixels: NDArray[np.float32], *, side_px: int) -> NDArray[np.uint8]:
    """Render the middle of an image that runs from 0 to 1, with a square-root stretch."""
    top, left = (max(0, (length - side_px) // 2) for length in pixels.shape)
    middle = pixels[top : top + side_px, left : left + side_px]
    grey = Image.fromarray((255 * np.sqrt(middle.clip(0, 1))).astype(np.uint8))
    return np.asarray(grey.resize((THUMBNAIL_PX, THUMBNAIL_PX), Image.Resampling.BILINEAR))


def compress_thumbnail(preview: NDArray[np.uint8]) -> bytes:
    """Turn a grey preview, row 0 at the bottom, into a JPEG of about 1 KB with north up."""
    buffer = io.BytesIO()
    Image.fromarray(np.ascontiguousarray(preview[::-1])).save(buffer, "JPEG", quality=70)
    return buffer.getvalue()
