"""Read the three shapes of input without a database: for training, and for a dry run."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from cosfiredb.encoders.model import load_model
from cosfiredb.errors import InputError
from cosfiredb.images.cutout import Cutout
from cosfiredb_indexer.catalogues import CatalogueOptions
from cosfiredb_indexer.ingest.cutting import Cutter, Window, close_images
from cosfiredb_indexer.ingest.files import Failure, ImageFile, ImageOptions, inspect_image
from cosfiredb_indexer.ingest.inputs import Inputs, PathLike, count_far_rows, read_inputs
from cosfiredb_indexer.ingest.sources import (
    ROW_NUMBER,
    MosaicSources,
    Source,
    bare_sources,
    batches,
    cone_of,
    listed_sources,
)
from cosfiredb_indexer.ingest.summary import Summary


def _read(
    images: PathLike | Iterable[PathLike],
    catalogue: PathLike | None,
    options: CatalogueOptions | None,
    image_options: ImageOptions,
    summary: Summary,
) -> Inputs:
    def inspect(paths: Sequence[str]) -> list[ImageFile]:
        results = {path: inspect_image(path, image_options, quick=True) for path in paths}
        summary.failed |= {p: one.message for p, one in results.items() if isinstance(one, Failure)}
        return [one for one in results.values() if isinstance(one, ImageFile)]

    return read_inputs(images, catalogue, options, inspect=inspect, summary=summary)


def read_sources(
    images: PathLike | Iterable[PathLike] = (),
    *,
    catalogue: PathLike | None = None,
    options: CatalogueOptions | None = None,
    window_px: Window | None = None,
    plane: int | None = None,
    beam_arcsec: float | None = None,
    summary: Summary | None = None,
) -> Iterator[tuple[dict[str, Any], Cutout]]:
    """Yield each source's row and cutout, as `ingest` would cut it from the same arguments.

    Parameters
    ----------
    window_px
        An encoder's method of that name, for cutting from mosaics; by default the default model's.
    summary
        Takes the tally of what was left out. Without one, an unreadable file raises `InputError`.
    """
    tally = Summary() if summary is None else summary

    def check() -> None:
        if summary is None and tally.failed:
            raise InputError(next(iter(tally.failed.values())))

    inputs = _read(images, catalogue, options, ImageOptions(plane, beam_arcsec), tally)
    check()
    sources: Iterable[Source]
    if inputs.spool is None:
        sources = bare_sources(inputs.images)
    elif inputs.listed is None:
        sources = MosaicSources(inputs.spool, inputs.images)
        count_far_rows(inputs.spool, len(sources), tally)
    else:
        sources = listed_sources(inputs.spool, {image.path: image for image in inputs.images})
    try:
        for batch in batches(sources):
            cutter = Cutter([source.target for source in batch], window_px or _default_window)
            rows = batch[0].rows.take([source.place for source in batch]).to_pylist()
            uncut = dict(enumerate(batch))
            for cut in cutter.cuts(range(len(batch))):
                del uncut[cut.place]
                rows[cut.place].pop(ROW_NUMBER, None)
                yield rows[cut.place], cut.cutout
            cutter.finish()
            tally.failed |= {path: why.message for path, why in cutter.failed.items()}
            check()
            unread = sum(source.image.path in cutter.failed for source in uncut.values())
            tally.unread += unread
            tally.outside += len(uncut) - unread
    finally:
        close_images()


def _default_window(*, beam_px: float | None, size_px: float | None) -> int:
    return load_model().encoder.window_px(beam_px=beam_px, size_px=size_px)


@dataclass(frozen=True)
class DryRun:
    """What `ingest` would find.

    Attributes
    ----------
    recognised
        What was understood of the catalogue, as lines of text.
    rows_by_mosaic
        How many rows lie on each mosaic, by path. A row on two counts in both.
    summary
        Its `ingested` is the sources that would go to the encoder, which may still reject some.
    """

    recognised: list[str]
    rows_by_mosaic: dict[str, int]
    summary: Summary


def dry_run(
    images: PathLike | Iterable[PathLike] = (),
    *,
    catalogue: PathLike | None = None,
    options: CatalogueOptions | None = None,
    plane: int | None = None,
    beam_arcsec: float | None = None,
) -> DryRun:
    """Read the catalogue and the images' headers, and say what would be ingested."""
    summary = Summary()
    inputs = _read(images, catalogue, options, ImageOptions(plane, beam_arcsec), summary)
    spool, counts = inputs.spool, {}
    if spool is None:
        summary.ingested = len(inputs.images)
    elif inputs.listed is None:
        covered = np.zeros(len(spool), bool)
        for mosaic in inputs.images:
            rows, ra, dec = spool.within(cone_of(mosaic))
            with mosaic.options.open(mosaic.path, lazy=True) as image:
                rows = rows[image.contains(*image.to_pixels(ra, dec))] if len(rows) else rows
            covered[rows], counts[mosaic.path] = True, len(rows)
        summary.ingested = int(covered.sum())
        count_far_rows(spool, summary.ingested, summary)
    else:
        summary.ingested = spool.count - summary.outside - summary.unread
        count_far_rows(spool, spool.count, summary)
    return DryRun(inputs.recognised, counts, summary)
