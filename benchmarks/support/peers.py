"""Frozen image networks, as peers: a feature vector for each grey picture, cached on disk."""

import hashlib
import sys
from collections.abc import Sequence
from functools import cache
from typing import Any

import numpy as np
from astropy.stats import sigma_clipped_stats
from numpy.typing import NDArray
from PIL import Image

from benchmarks.support.common import CACHE

DINOV2 = "facebook/dinov2-small"
RESNET50 = "microsoft/resnet-50"
PEERS = {"DINOv2-small": DINOV2, "ResNet-50": RESNET50}

# Both networks were trained on 224-pixel pictures with ImageNet's channel statistics.
_SIDE_PX = 224
_MEAN = np.array([0.485, 0.456, 0.406], np.float32)[:, None, None]
_STD = np.array([0.229, 0.224, 0.225], np.float32)[:, None, None]
_BATCH = 8

Picture = NDArray[np.uint8]


def render(pixels: NDArray[np.floating[Any]]) -> Picture:
    """Draw a map as the first-galaxies JPEGs are drawn: cut at 3σ, linear, and south up.

    Those files hold the map's first row at the top. Turning ours north up would mirror every
    query, which the peers do not tolerate.
    """
    _, level, noise = sigma_clipped_stats(pixels[np.isfinite(pixels)], sigma=3)
    signal = np.nan_to_num(pixels - level)
    signal[signal < 3 * noise] = 0
    picture: Picture = np.rint(255 * signal / (signal.max() or 1)).astype(np.uint8)
    return picture


def peer_features(name: str, pictures: Sequence[Picture]) -> NDArray[np.float32]:
    """Return the pooled, L2-normalised features of the network ``name``, a row a picture."""
    folder = CACHE / "features" / name.replace("/", "--")
    folder.mkdir(parents=True, exist_ok=True)
    paths = [
        folder / f"{hashlib.sha256(repr(one.shape).encode() + one.tobytes()).hexdigest()[:32]}.npy"
        for one in pictures
    ]
    missing = list(
        {path: one for path, one in zip(paths, pictures, strict=True) if not path.exists()}.items()
    )
    if missing:
        print(f"{name}: {len(missing)} pictures are not in the cache yet", file=sys.stderr)
    for start in range(0, len(missing), _BATCH):
        batch = dict(missing[start : start + _BATCH])
        for path, row in zip(batch, _forward(name, list(batch.values())), strict=True):
            partial = path.with_suffix(".partial.npy")
            np.save(partial, row)
            partial.replace(path)
    features = np.stack([np.load(path) for path in paths])
    unit: NDArray[np.float32] = features / np.linalg.norm(features, axis=1, keepdims=True)
    return unit


@cache
def _network(name: str) -> Any:
    from transformers import AutoModel

    return AutoModel.from_pretrained(name).eval()


def _forward(name: str, pictures: Sequence[Picture]) -> NDArray[np.float32]:
    import torch

    # No centre crop: it would cut the lobes off the largest sources.
    resized = [
        Image.fromarray(one).resize((_SIDE_PX, _SIDE_PX), Image.Resampling.BICUBIC)
        for one in pictures
    ]
    grey = np.array(resized, np.float32)[:, None] / 255
    with torch.inference_mode():
        output = _network(name)(pixel_values=torch.from_numpy((grey - _MEAN) / _STD))
    features: NDArray[np.float32] = output.pooler_output.flatten(1).numpy()
    return features
