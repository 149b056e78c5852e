"""Small previews that outlive the mosaics."""

import functools
import io
import itertools
import re
from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray
from PIL import Image

THUMBNAIL_PX = 64

_QUALITY = 70
_BLOCK_PX = 8
_MAX_JPEG_PX = 65_500
_RESTART = re.compile(b"\xff[\xd0-\xd7]")
_END = b"\xff\xd9"


def make_preview(pixels: NDArray[np.float32], *, side_px: int) -> NDArray[np.uint8]:
    """Render the middle of an image that runs from 0 to 1, with a square-root stretch."""
    top, left = (max(0, (length - side_px) // 2) for length in pixels.shape)
    grey = np.sqrt(pixels[top : top + side_px, left : left + side_px].clip(0, 1))
    rows, columns = grey.shape
    return np.asarray(_resizing(rows) @ grey @ _resizing(columns).T * 255.9, np.uint8)


@functools.lru_cache(512)
def _resizing(length: int) -> NDArray[np.float32]:
    """Return the matrix of a bilinear resize, which for so few pixels is quicker than Pillow."""
    step = length / THUMBNAIL_PX
    apart = (np.arange(THUMBNAIL_PX)[:, None] + 0.5) * step - (np.arange(length) + 0.5)
    weights = np.maximum(1 - np.abs(apart) / max(step, 1), 0)
    return np.asarray(weights / weights.sum(axis=1, keepdims=True), np.float32)


def compress_thumbnail(preview: NDArray[np.uint8]) -> bytes:
    """Turn a grey preview, row 0 at the bottom, into a JPEG of about 1 KB with north up."""
    return _jpeg(preview[::-1])


def compress_thumbnails(previews: Sequence[NDArray[np.uint8]]) -> list[bytes]:
    """Return `compress_thumbnail` of each, in a third of the time.

    Most of that time is the cost of a call. So previews are stacked into one tall JPEG with a
    restart marker after each, which makes its data the very bytes that it would have alone.
    """
    files: list[bytes] = []
    for (height, _), alike in itertools.groupby(previews, lambda preview: preview.shape):
        if height % _BLOCK_PX:
            files += map(compress_thumbnail, alike)
            continue
        while group := [grey[::-1] for grey in itertools.islice(alike, _MAX_JPEG_PX // height)]:
            header, _ = _split(_jpeg(group[0]))
            _, data = _split(_jpeg(np.vstack(group), restart_marker_rows=height // _BLOCK_PX))
            files += [header + own + _END for own in _RESTART.split(data)]
    return files


def _jpeg(pixels: NDArray[np.uint8], **options: int) -> bytes:
    buffer = io.BytesIO()
    Image.fromarray(np.ascontiguousarray(pixels)).save(buffer, "JPEG", quality=_QUALITY, **options)
    return buffer.getvalue()


def _split(jpeg: bytes) -> tuple[bytes, bytes]:
    """Return a grey JPEG's header, which ends with its 10-byte start of scan, and its data."""
    start = jpeg.index(b"\xff\xda\x00\x08") + 10
    return jpeg[:start], jpeg[start : -len(_END)]
