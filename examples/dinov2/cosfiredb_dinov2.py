"""An encoder from outside cosfiredb: DINOv2 (Oquab et al. 2023), which knows nothing of the sky.

pip install ./examples/dinov2
python -m cosfiredb_dinov2 mosaic.fits catalogue.fits dinov2.model
cosfiredb ingest dinov2.db mosaic.fits --catalogue catalogue.fits --model dinov2.model
cosfiredb search dinov2.db --image source.fits
"""

import hashlib
import itertools
import sys
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cache
from typing import Any, ClassVar

import numpy as np
import torch
from astropy.nddata import Cutout2D
from numpy.typing import NDArray
from PIL import Image
from transformers import AutoModel

from cosfiredb import Model, ModelError
from cosfiredb.encoders import Cutout, Description, Encoder, RejectedSourceError

NETWORK = "facebook/dinov2-small"
IMAGENET_MEAN, IMAGENET_STD = torch.tensor([[0.485, 0.456, 0.406], [0.229, 0.224, 0.225]])


@cache
def load_network(name: str) -> tuple[Any, str]:
    """Return the network, and a digest of its weights."""
    network, digest = AutoModel.from_pretrained(name).eval(), hashlib.sha256()
    for weights in network.parameters():
        digest.update(weights.detach().numpy().tobytes())
    return network, digest.hexdigest()


@dataclass(frozen=True)
class Dinov2Encoder(Encoder):
    """The fields are stored in the model file, and so are part of its fingerprint."""

    kind: ClassVar[str] = "dinov2"
    batch_size: ClassVar[int] = 16
    network: str
    weights_digest: str
    side_beams: int = 24
    side_px: int = 112

    def window_px(self, *, beam_px: float | None, size_px: float | None) -> int:
        return round(self.side_beams * (beam_px or 3))

    def describe(self, cutouts: Sequence[Cutout], *, preview: bool = False) -> list[Description]:
        pictures = [self.picture(cutout) for cutout in cutouts]
        network, digest = load_network(self.network)
        if digest != self.weights_digest:
            raise ModelError(f"{self.network} has other weights now. Make a new model.")
        rgb = (torch.from_numpy(np.stack(pictures))[..., None] - IMAGENET_MEAN) / IMAGENET_STD
        with torch.inference_mode():
            embeddings = network(rgb.permute(0, 3, 1, 2)).pooler_output.numpy()
        return [
            Description(embedding, preview=(255 * picture[::2, ::2]).astype(np.uint8))
            for embedding, picture in zip(embeddings, pictures, strict=True)
        ]

    def picture(self, cutout: Cutout) -> NDArray[np.float32]:
        """Return the sky around the source, from 0 at three times the noise to 1 at its peak."""
        middle = (np.array(cutout.pixels.shape[::-1]) - 1) / 2
        side = self.window_px(beam_px=cutout.beam_px, size_px=None)
        sky = Cutout2D(cutout.pixels, cutout.centre or middle, side, mode="partial").data
        if not len(valid := sky[np.isfinite(sky)]):
            raise RejectedSourceError("every pixel is blank")
        level = np.median(valid)
        floor = level + 3 * 1.4826 * np.median(abs(valid - level))
        if valid.max() <= floor:
            raise RejectedSourceError("nothing is brighter than the noise")
        grey = np.nan_to_num((sky - floor) / (valid.max() - floor)).clip(0, 1) ** 0.5
        resized = Image.fromarray(grey).resize((self.side_px,) * 2, Image.Resampling.BILINEAR)
        return np.asarray(resized)


def make_model(mosaic: str, catalogue: str, output: str) -> None:
    """Fit a hasher to the embeddings of a field's first thousand sources, and save the model."""
    from cosfiredb_indexer.ingest import read_sources

    encoder = Dinov2Encoder(NETWORK, load_network(NETWORK)[1])
    sources = read_sources(mosaic, catalogue=catalogue, window_px=encoder.window_px)
    Model.fit(encoder, (cutout for _, cutout in itertools.islice(sources, 1000))).save(output)


if __name__ == "__main__":
    make_model(*sys.argv[1:])
