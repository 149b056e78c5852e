"""Small previews that outlive the mosaics."""

import functools
import io
import itertools
import re
import struct
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray
from PIL import Image

THUMBNAIL_PX = 64

_QUALITY = 70
_BLOCK_PX = 8
_MAX_JPEG_PX = 65_500
_RESTART = re.compile(b"\xff[\xd0-\xd7]")
_END = b"\xff\xd9"
_LEAST_PREVIEW_BEAMS = 14
# A framing is five half-precision floats in an APP9 segment, after the file's JFIF segment.
_FRAMING, _FRAMING_MARK, _FRAMING_AT = struct.Struct(">5e"), b"\xff\xe9\x00\x0fCF1", 20


class Framing(NamedTuple):
    """How a thumbnail lies on the sky. It is kept inside the JPEG, so the two never part.

    Attributes
    ----------
    x, y
        The position that was cut around, in shares of the side, right and down from the top left.
    beam_ratio, beam_angle_deg
        The beam's major axis over its minor one, and its angle anticlockwise from the right.
    """

    width_beams: float
    x: float
    y: float
    beam_ratio: float
    beam_angle_deg: float


class FramedPreview(np.ndarray):
    """A preview that knows its framing, which `compress_thumbnails` stores with it."""

    framing: Framing | None = None


def preview_beams(extent_beams: float) -> float:
    """Return how many beams wide the preview of such a source is at least."""
    return max(1.5 * extent_beams, _LEAST_PREVIEW_BEAMS)


def framing_of(thumbnail: bytes | None) -> Framing | None:
    """Return the framing that a thumbnail holds. Those of release 0.1.0 hold none."""
    start = _FRAMING_AT + len(_FRAMING_MARK)
    if (
        not thumbnail
        or len(thumbnail) < start + _FRAMING.size
        or thumbnail[_FRAMING_AT:start] != _FRAMING_MARK
    ):
        return None
    framing = Framing(*_FRAMING.unpack_from(thumbnail, start))
    return (
        framing
        if np.isfinite(framing).all() and min(framing.width_beams, framing.beam_ratio) > 0
        else None
    )


def _with_framing(jpeg: bytes, preview: NDArray[np.uint8]) -> bytes:
    if (framing := getattr(preview, "framing", None)) is None:
        return jpeg
    return jpeg[:_FRAMING_AT] + _FRAMING_MARK + _FRAMING.pack(*framing) + jpeg[_FRAMING_AT:]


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
    return _with_framing(_jpeg(preview[::-1]), preview)


def compress_thumbnails(previews: Sequence[NDArray[np.uint8]]) -> list[bytes]:
    """Return `compress_thumbnail` of each, in a third of the time.

    Most of that time is the cost of a call. So previews are stacked into one tall JPEG with a
    restart marker after each, which makes its data the very bytes that it would have alone.
    """
    files: list[bytes] = []
    for (height, _), alike in itertools.groupby(previews, lambda preview: preview.shape):
        if height % _BLOCK_PX:
            files += (_jpeg(grey[::-1]) for grey in alike)
            continue
        while group := [grey[::-1] for grey in itertools.islice(alike, _MAX_JPEG_PX // height)]:
            header, _ = _split(_jpeg(group[0]))
            _, data = _split(_jpeg(np.vstack(group), restart_marker_rows=height // _BLOCK_PX))
            files += [header + own + _END for own in _RESTART.split(data)]
    return list(map(_with_framing, files, previews))


def _jpeg(pixels: NDArray[np.uint8], **options: int) -> bytes:
    buffer = io.BytesIO()
    Image.fromarray(np.ascontiguousarray(pixels)).save(buffer, "JPEG", quality=_QUALITY, **options)
    return buffer.getvalue()


def _split(jpeg: bytes) -> tuple[bytes, bytes]:
    """Return a grey JPEG's header, which ends with its 10-byte start of scan, and its data."""
    start = jpeg.index(b"\xff\xda\x00\x08") + 10
    return jpeg[:start], jpeg[start : -len(_END)]
