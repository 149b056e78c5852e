"""Small previews that outlive the mosaics."""

import io

import numpy as np
from numpy.typing import NDArray
from PIL import Image

THUMBNAIL_PX = 64
THUMBNAIL_MEDIA_TYPE = "image/jpeg"


def compress_thumbnail(preview: NDArray[np.uint8]) -> bytes:
    """Turn a grey preview, row 0 at the bottom, into a JPEG of about 1 KB with north up."""
    buffer = io.BytesIO()
    Image.fromarray(np.ascontiguousarray(preview[::-1])).save(buffer, "JPEG", quality=70)
    return buffer.getvalue()
