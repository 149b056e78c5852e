"""A stored source's pixels again: from its image if that is where it was, or from its thumbnail."""

import ast
from contextlib import suppress
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from cosfiredb.database import Database
from cosfiredb.encoders.cosfire.encoder import preview_beams
from cosfiredb.encoders.cosfire.preprocessing.noise import CLIP_SIGMAS
from cosfiredb.errors import InputError
from cosfiredb.images.cutout import Cutout
from cosfiredb.images.reading import read_cutout
from cosfiredb_indexer.ingest.cutting import FULL_COVERAGE, OWN_CUTOUT, Cutter, Target
from cosfiredb_indexer.ingest.files import ImageFile, ImageOptions, inspect_image
from cosfiredb_indexer.ingest.identity import FIT, IMAGE
from cosfiredb_indexer.ingest.ledger import IMAGES, Entry, stored_entries


class Recut(NamedTuple):
    cutout: Cutout
    is_thumbnail: bool


def recut(db: Database, name: str, *, survey: str | None = None) -> Recut:
    """Raises ``NotFoundError`` for an unknown id, and ``InputError`` if no pixels are left."""
    found = db.get(name, survey=survey, columns=["id", "survey"])
    name, survey = str(found["id"][0]), str(found["survey"][0])
    columns = ["ra", "dec", "size_arcsec", "extent_beams", "snr", FIT, IMAGE]
    (row,) = db.lookup([name], survey=survey, columns=columns).to_pylist()
    for path, entry in stored_entries(db, survey, IMAGES).items():
        if entry.digest == row[IMAGE] and (image := _unchanged_image(path, entry)):
            near = OWN_CUTOUT if row[FIT] == FULL_COVERAGE + OWN_CUTOUT else 0
            target = Target(row["ra"], row["dec"], row["size_arcsec"], [(near, image)])
            cutter = Cutter([target], db.model.encoder.window_px)
            cuts = list(cutter.cuts([0]))
            cutter.finish()
            if cuts:
                return Recut(cuts[0].cutout, is_thumbnail=False)
    (thumbnail,) = db.thumbnails([name], survey=survey)
    with suppress(InputError):
        cutout = _from_thumbnail(thumbnail or b"", row["extent_beams"] or 0, row["snr"])
        return Recut(cutout, is_thumbnail=True)
    raise InputError(
        f"The image of {name} has moved or changed, and {db.path} has no thumbnail of it. "
        "Give a cutout's file in place of the id."
    )


def _unchanged_image(path: str, entry: Entry) -> ImageFile | None:
    """Digesting a large mosaic is slow, and needed only if it has been touched."""
    options = ImageOptions(**ast.literal_eval(entry.options))
    image = inspect_image(path, options, quick=True)
    if not isinstance(image, ImageFile):
        return None
    if image.stamp == entry.stamp:
        return image
    image = inspect_image(path, options)
    return image if isinstance(image, ImageFile) and image.digest == entry.digest else None


def _from_thumbnail(jpeg: bytes, extent_beams: float, snr: float | None) -> Cutout:
    """A thumbnail has too little empty sky to measure noise on, so the stored ``snr`` clips it."""
    picture = replace(read_cutout(jpeg), rendering=None)
    pixels = np.square(picture.pixels)
    beam_px = len(pixels) / preview_beams(extent_beams)
    if snr and snr > CLIP_SIGMAS:
        pixels[pixels < CLIP_SIGMAS / snr * pixels.max()] = 0
        pixels = np.pad(pixels, len(pixels))
    return replace(picture, pixels=pixels, beam_px=beam_px, size_px=extent_beams * beam_px)
