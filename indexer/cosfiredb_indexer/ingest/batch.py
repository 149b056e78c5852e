"""The one batch function, which runs the same in this process, in a pool and on Dask."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field, replace

import numpy as np

from cosfiredb.encoders.model import Encoded, Model
from cosfiredb.images.cutout import Cutout
from cosfiredb_indexer.ingest.cutting import Cutter, Target
from cosfiredb_indexer.ingest.files import Failure


@dataclass
class BatchResult:
    """What became of a batch. A target that is in none of these lies on no image worth cutting.

    Attributes
    ----------
    parts
        Codes, with the (place in the batch, fit, image digest) of each.
    rejected
        The encoder's reason, by place, where it turned down every image's cut.
    failed
        The images that could not be read, by path.
    """

    parts: list[tuple[list[tuple[int, int, int]], Encoded]] = field(default_factory=list)
    rejected: dict[int, str] = field(default_factory=dict)
    failed: dict[str, Failure] = field(default_factory=dict)


def encode_batch(targets: Sequence[Target], model: Model, *, thumbnails: bool) -> BatchResult:
    """Cut and encode sources. It reads images, and never a database."""
    cutter = Cutter(targets, model.encoder.window_px)
    result = BatchResult(failed=cutter.failed)
    places = list(range(len(targets)))
    try:
        while places:
            places = _encode_best(cutter, places, model, thumbnails, result)
    finally:
        cutter.finish()
    # An image that changed under us may have given pixels of both its versions.
    return BatchResult(failed=result.failed) if result.failed else result


def _encode_best(
    cutter: Cutter, places: list[int], model: Model, thumbnails: bool, result: BatchResult
) -> list[int]:
    """Encode each target's best cut, and return the targets that need their next best."""
    cuts = []

    def cutouts() -> Iterator[Cutout]:
        for place, fit, image, cutout in cutter.cuts(places):
            cuts.append((place, fit, image))
            yield cutout

    try:
        encoded = model.encode(cutouts(), thumbnails=thumbnails)
    except (ArithmeticError, LookupError, ValueError) as error:
        # One strange source among millions must not end the run, or keep its batch out.
        if len(places) > 1:
            return [
                again
                for place in places
                for again in _encode_best(cutter, [place], model, thumbnails, result)
            ]
        result.rejected[places[0]] = f"the encoder failed on it ({error!r})"
        return []
    kept = [(place, fit, image.digest) for place, fit, image in (cuts[at] for at in encoded.kept)]
    if kept:  # Descriptors are most of the bytes, and are not stored.
        result.parts.append((kept, replace(encoded, descriptors=np.empty((0, 0), np.float32))))
    for place, _, _ in kept:
        result.rejected.pop(place, None)
    for at, reason in encoded.rejected.items():
        place, _, image = cuts[at]
        result.rejected.setdefault(place, reason)
        cutter.bar(place, image)
    return [cuts[at][0] for at in encoded.rejected]
