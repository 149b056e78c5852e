"""A stored source's pixels again: from its image if that is where it was, or from its thumbnail."""

from collections.abc import Sequence
from contextlib import suppress
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from cosfiredb.database import Database
from cosfiredb.encoders.cosfire.encoder import preview_beams
from cosfiredb.errors import InputError
from cosfiredb.galaxies.components import Components, measure_galaxies
from cosfiredb.images.cutout import Cutout
from cosfiredb.images.noise import CLIP_SIGMAS
from cosfiredb.images.reading import read_cutout
from cosfiredb.images.stamps import read_stamp
from cosfiredb_indexer.ingest.encode.cutting import ANY_CUT, Cutter, Task, is_own_cutout
from cosfiredb_indexer.ingest.inputs.images import ImageEntry, ImageFile, inspect_file
from cosfiredb_indexer.ingest.plan.ledger import Ledger
from cosfiredb_indexer.ingest.plan.records import Record, Survey
from cosfiredb_indexer.ingest.plan.writer import Writer
from cosfiredb_indexer.vetting import locate


class Recut(NamedTuple):
    cutout: Cutout
    is_thumbnail: bool


def recut(db: Database, name: str, *, survey: str | None = None) -> Recut:
    """Raises ``NotFoundError`` for an unknown id, and ``InputError`` if no pixels are left."""
    found = db.get(name, survey=survey, columns=["id", "survey"])
    name, survey = str(found["id"][0]), str(found["survey"][0])
    with Writer(db.path) as reader:
        rows = Survey(reader, survey).with_fellows([name])
    for path, entry in Ledger(db, survey).images().items():
        if image := _unchanged_image(path, entry, rows[0].image):
            cutter = Cutter(_task(rows, image), db.model.encoder.window_px)
            cuts = list(cutter.cuts([0]))
            cutter.finish()
            if cuts:
                return Recut(cuts[0].cutout, is_thumbnail=False)
    (row,) = db.lookup([name], survey=survey, columns=["extent_beams", "snr"]).to_pylist()
    (thumbnail,) = db.thumbnails([name], survey=survey)
    with suppress(InputError):
        cutout = _from_thumbnail(thumbnail or b"", row["extent_beams"] or 0, row["snr"])
        return Recut(cutout, is_thumbnail=True)
    raise InputError(
        f"The image of {name} has moved or changed, and {db.path} has no thumbnail of it. "
        "Give a cutout's file in place of the id."
    )


def _unchanged_image(path: str, entry: ImageEntry, content: int | None) -> ImageFile | None:
    """Digesting a large mosaic is slow, and needed only if it has been touched."""
    if content is None or content not in entry.digests:
        return None
    options = entry.image_options
    now = inspect_file(path, options, digests=read_stamp(path) != entry.stamp)
    if not isinstance(now, ImageEntry) or (entry.stamp != now.stamp and entry.digest != now.digest):
        return None
    return now.files(path, options)[entry.digests.index(content)]


def _task(rows: Sequence[Record], image: ImageFile) -> Task:
    """Return how the first of a galaxy's rows was cut."""
    own = rows[0]
    is_own, is_centred = is_own_cutout(own.fit or 0), False
    if is_own:
        position = None if own.ra is None or own.dec is None else (own.ra, own.dec)
        rows, is_centred = rows[:1], not locate(image.as_map(), position=position).is_off_centre
    members = np.array([(row.ra, row.dec, row.size_arcsec) for row in rows], float)
    ra, dec, size = members.T
    if len(rows) > 1:
        fluxes = np.array([row.flux_mjy for row in rows], float)
        ra, dec, _, size, _ = measure_galaxies(Components(ra, dec, fluxes, size), [0] * len(rows))
    first, is_component = np.zeros((1, 1), np.int32), np.array([bool(own.grouping) and not is_own])
    arrays = (ra, dec, size, np.array([is_centred]), first, first)
    return Task({0: image}, *arrays, [ANY_CUT], is_component, {0: members} if rows[1:] else {})


def _from_thumbnail(jpeg: bytes, extent_beams: float, snr: float | None) -> Cutout:
    """A thumbnail has too little empty sky to measure noise on, so the stored ``snr`` clips it."""
    picture = replace(read_cutout(jpeg), rendering=None)
    pixels = np.square(picture.pixels)
    beam_px = len(pixels) / preview_beams(extent_beams)
    if snr and snr > CLIP_SIGMAS:
        pixels[pixels < CLIP_SIGMAS / snr * pixels.max()] = 0
        pixels = np.pad(pixels, len(pixels))
    return replace(picture, pixels=pixels, beam_px=beam_px, size_px=extent_beams * beam_px)
