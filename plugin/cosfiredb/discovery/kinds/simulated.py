"""The built-in kinds' simulated examples, as a model sees them."""

from functools import lru_cache
from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np
from numpy.typing import NDArray

from cosfiredb.errors import ModelError
from cosfiredb.images.cutout import Cutout
from cosfiredb.query.scoring import Example

if TYPE_CHECKING:
    from cosfiredb.encoders.model import Model

PICTURES = Path(__file__).with_name("pictures.npz")
"""For each kind, bytes indexed [example, y, x]: the square root of the brightness, up to 255."""

BEAM_PX = 3.0


def as_cutouts(pictures: NDArray[np.uint8]) -> list[Cutout]:
    return [Cutout(root**2, beam_px=BEAM_PX) for root in pictures.astype(np.float32) / 255]


@lru_cache(16)
def simulated_examples(model: "Model", kind: str) -> tuple[list[Example], dict[str, bytes]]:
    """Return a kind's examples, and their thumbnails by name."""
    with np.load(PICTURES, allow_pickle=False) as pictures:
        encoded = model.encode(as_cutouts(pictures[kind]), thumbnails=True)
    if not len(encoded.kept):
        raise ModelError(
            f"This database's model can encode no simulated {kind}. Search by your own examples."
        )
    names = [f"simulated {kind} {index + 1}" for index in encoded.kept]
    examples = list(map(Example, names, encoded.codes, encoded.vectors))
    return examples, dict(zip(names, encoded.thumbnails or (), strict=False))
