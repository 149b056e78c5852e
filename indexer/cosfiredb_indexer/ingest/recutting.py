"""A stored source's pixels again: from its image if that can be found, or from its thumbnail."""

import ast
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from cosfiredb.database import Database
from cosfiredb.errors import InputError
from cosfiredb.galaxies.components import Components, measure_galaxies
from cosfiredb.images.cutout import Cutout
from cosfiredb.images.noise import CLIP_SIGMAS
from cosfiredb.images.reading import read_cutout
from cosfiredb.images.thumbnail import framing_of, preview_beams
from cosfiredb.originals.finding import Folders, Original, Originals
from cosfiredb_indexer.ingest.encode.cutting import ANY_CUT, Cutter, Task, is_own_cutout
from cosfiredb_indexer.ingest.inputs.images import ImageEntry, ImageFile, ImageOptions, inspect_file
from cosfiredb_indexer.ingest.plan.records import Record, with_fellows
from cosfiredb_indexer.vetting import locate


class Recut(NamedTuple):
    cutout: Cutout
    is_thumbnail: bool


def recut(db: Database, name: str, *, survey: str | None = None, images: Folders = None) -> Recut:
    """Cut a source again, looking in the folders ``images`` if its image has moved.

    Raises ``NotFoundError`` for an unknown id, and ``InputError`` if no pixels are left.
    """
    found = db.get(name, survey=survey, columns=["id", "survey"])
    name, survey = str(found["id"][0]), str(found["survey"][0])
    rows = with_fellows(db, survey, [name])
    original = Originals(db, images).find(survey, rows[0].image)
    if isinstance(original, Original) and (image := _image_file(original)):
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
        "Name the image's folder with --images, or give a cutout's file in place of the id."
    )


def _image_file(original: Original) -> ImageFile | None:
    options = ImageOptions(**ast.literal_eval(original.options))
    entry = inspect_file(original.path, options, digests=False)
    if isinstance(entry, ImageEntry) and entry.stamp == original.stamp:
        return entry.files(original.path, options)[original.number]
    return None


def is_cut_whole(record: Record, image: ImageFile) -> bool:
    """Say whether a record's source is the middle of its own cutout, which is taken as it is."""
    position = None if record.ra is None or record.dec is None else (record.ra, record.dec)
    is_own = is_own_cutout(record.fit or 0)
    return is_own and not locate(image.as_map(), position=position).is_off_centre


def _task(rows: Sequence[Record], image: ImageFile) -> Task:
    """Return how the first of a galaxy's rows was cut."""
    own = rows[0]
    is_own, is_centred = is_own_cutout(own.fit or 0), is_cut_whole(own, image)
    rows = rows[:1] if is_own else rows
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
    framing = framing_of(jpeg)
    beam_px = len(pixels) / (framing.width_beams if framing else preview_beams(extent_beams))
    if snr and snr > CLIP_SIGMAS:
        pixels[pixels < CLIP_SIGMAS / snr * pixels.max()] = 0
        pixels = np.pad(pixels, len(pixels))
    return replace(picture, pixels=pixels, beam_px=beam_px, size_px=extent_beams * beam_px)
