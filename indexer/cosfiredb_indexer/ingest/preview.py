"""Read the three shapes of input without a database: for training, and to see what is there."""

from collections.abc import Iterator
from contextlib import ExitStack
from dataclasses import dataclass
from typing import Any

import numpy as np

from cosfiredb.errors import InputError
from cosfiredb.images.cutout import Cutout
from cosfiredb.ranges import slices
from cosfiredb_indexer.catalogues import CatalogueOptions
from cosfiredb_indexer.ingest.encode.cutting import Cutter, Task, Window, close_images
from cosfiredb_indexer.ingest.executors.workers import Workers
from cosfiredb_indexer.ingest.given import read_inputs
from cosfiredb_indexer.ingest.inputs.images import ImageOptions
from cosfiredb_indexer.ingest.inputs.spool import ROW_NUMBER
from cosfiredb_indexer.ingest.job import ingest
from cosfiredb_indexer.ingest.plan.reconciler import BATCH_ROWS
from cosfiredb_indexer.ingest.plan.session import Policy, Session
from cosfiredb_indexer.ingest.plan.writer import Writer
from cosfiredb_indexer.ingest.summary import Summary


def read_sources(
    images: Any = (),
    *,
    catalogue: Any = None,
    options: CatalogueOptions | None = None,
    window_px: Window | None = None,
    plane: int | None = None,
    beam_arcsec: float | None = None,
    summary: Summary | None = None,
) -> Iterator[tuple[dict[str, Any], Cutout]]:
    """Yield each source's row and cutout, as `ingest` would cut it from the same arguments.

    Each row is a source, as with ``group=False``.

    Parameters
    ----------
    window_px
        An encoder's method of that name, for cutting from mosaics; by default the default model's.
    summary
        Takes the tally of what was left out. Without one, an unreadable file raises `InputError`.
    """
    writer, reading = Writer(None), ImageOptions(plane, beam_arcsec)
    tally = Summary() if summary is None else summary

    def check() -> None:
        if summary is None and tally.failed:
            raise InputError(next(iter(tally.failed.values())))

    with ExitStack() as stack:
        with Workers(lambda: writer.model, count=1) as pool:
            policy = Policy(dry_run=True, group=False)
            session = Session(writer, pool, survey=None, policy=policy, image_options=reading)
            session.summary = tally
            (given,) = stack.enter_context(read_inputs(session, images, catalogue, options))
        stack.callback(close_images)
        check()
        for part in slices(len(given), BATCH_ROWS):
            sources = given.read(np.arange(part.start, part.stop))
            task = Task.of(given, sources)
            cutter = Cutter(task, window_px or writer.model.encoder.window_px)
            uncut = dict(enumerate(sources.rows.to_pylist()))
            for cut in cutter.cuts(list(uncut)):
                row = uncut.pop(cut.at)
                row.pop(ROW_NUMBER, None)
                yield row, cut.cutout
            cutter.finish()
            tally.failed |= {path: why.message for path, why in cutter.failed.items()}
            check()
            unread = sum(task.images[task.choices[at, 0]].path in cutter.failed for at in uncut)
            tally.unread += unread
            tally.outside += len(uncut) - unread


@dataclass(frozen=True)
class DryRun:
    """What `ingest` would find.

    Attributes
    ----------
    recognised, rows_by_mosaic
        Those of the summary.
    summary
        Its `ingested` is the sources that would go to the encoder, which may still reject some.
    """

    recognised: list[str]
    rows_by_mosaic: dict[str, int]
    summary: Summary


def dry_run(images: Any = (), **arguments: Any) -> DryRun:
    """Say what `ingest` would put into a new database. It takes the same arguments, less that.

    To plan against a database that exists, call ``ingest(..., dry_run=True)``.
    """
    summary = ingest(None, images, dry_run=True, **arguments)
    return DryRun(summary.recognised, dict(summary.rows_by_mosaic), summary)
