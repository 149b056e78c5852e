"""Ingest a set of files, once."""

from collections.abc import Iterable

from cosfiredb.errors import InputError
from cosfiredb.progress import Report, report_nothing
from cosfiredb.sky import separation_deg
from cosfiredb_indexer.catalogues import CatalogueOptions
from cosfiredb_indexer.ingest.files import (
    ImageFile,
    ImageOptions,
    Stamp,
    check_unchanged,
    file_digest,
    read_stamp,
    spelled,
)
from cosfiredb_indexer.ingest.inputs import Inputs, PathLike, count_far_rows, read_inputs
from cosfiredb_indexer.ingest.ledger import CATALOGUES, IMAGES, Entry, Ledger
from cosfiredb_indexer.ingest.pipeline import Pipeline
from cosfiredb_indexer.ingest.sources import cone_of, real_path
from cosfiredb_indexer.ingest.spool import BLOCK_ROWS
from cosfiredb_indexer.ingest.summary import Summary
from cosfiredb_indexer.ingest.workers import Workers
from cosfiredb_indexer.ingest.writer import ModelSource, Writer


def ingest(
    db_path: PathLike,
    images: PathLike | Iterable[PathLike] = (),
    *,
    catalogue: PathLike | None = None,
    options: CatalogueOptions | None = None,
    survey: str | None = None,
    model: ModelSource = None,
    workers: int | None = None,
    scheduler: str | None = None,
    thumbnails: bool = True,
    plane: int | None = None,
    beam_arcsec: float | None = None,
    replace: bool = False,
    wait_s: float = 10.0,
    report: Report | None = None,
) -> Summary:
    """Index mosaics with a catalogue, a catalogue whose `path` column names cutouts, or cutouts.

    The database is created with the first source that goes in. Running this again adds nothing
    twice, and after an interruption it does only what is left.

    Parameters
    ----------
    images
        Files, and folders to search for them.
    options
        Names and units of the catalogue's columns, where they cannot be recognised.
    survey
        The name to file the sources under.
    model
        For a new database; by default the one that ships. An existing database keeps its own.
    workers, scheduler
        How many processes encode (by default one a core; 1 is this process), or a Dask scheduler.
    plane, beam_arcsec
        The plane of a cube, and the beam's FWHM in place of the headers'.
    replace
        Cut and store again the sources that are already present.
    wait_s
        How long to wait for another writer.
    report
        Called with (stage, done, total).

    Returns
    -------
    Summary
        An image that cannot be read is in its `failed`, and the others are still ingested.

    Raises
    ------
    CosfireError
        If the catalogue, the model or the database cannot be used. Nothing is then written.
    """
    if workers is not None and workers < 1:
        raise InputError(f"There must be at least one worker, not {workers}.")
    options = options or CatalogueOptions()
    with (
        Writer(db_path, model, survey=survey, wait_s=wait_s) as writer,
        Workers(writer.model, count=workers, scheduler=scheduler) as pool,
        writer.rolling_back(),
    ):
        if writer.exists:
            writer.lock()
        pipeline = Pipeline(
            writer,
            Ledger(writer),
            pool,
            image_options=ImageOptions(plane, beam_arcsec),
            thumbnails=thumbnails,
            replace=replace,
            report=report or report_nothing,
        )
        summary = pipeline.summary
        stamp = None if catalogue is None else read_stamp(real_path(catalogue))
        # The database's disk has room, where /tmp may be small or made of memory.
        scratch = next(
            one for one in (writer.path, *writer.path.absolute().parents) if one.is_dir()
        )
        inputs = read_inputs(
            images, catalogue, options, inspect=pipeline.inspect, summary=summary, scratch=scratch
        )
        if inputs.spool is None:
            _cutouts(pipeline, inputs.images)
        else:
            _with_catalogue(pipeline, inputs, stamp, options)
        if summary.accepted or summary.removed:
            pipeline.commit()
            writer.lock().store_scores(report=pipeline.report)
    return summary


def _cutouts(pipeline: Pipeline, images: list[ImageFile]) -> None:
    for start in range(0, len(images), BLOCK_ROWS):
        block = {one: pipeline.ledger.note_image(one) for one in images[start : start + BLOCK_ROWS]}
        pipeline.cutouts(block, done=start, total=len(images))
        if pipeline.summary.accepted:
            pipeline.commit()


def _with_catalogue(
    pipeline: Pipeline, inputs: Inputs, stamp: Stamp | None, options: CatalogueOptions
) -> None:
    spool, ledger = inputs.spool, pipeline.ledger
    assert spool is not None
    old = ledger.get(CATALOGUES, spool.path)
    is_known = old and (old.stamp, old.options) == (stamp, spelled(options))
    content = old.digest if old and is_known else file_digest(spool.path, options)
    check_unchanged(spool.path, stamp)
    assert stamp is not None
    entry = ledger.note_catalogue(spool.path, stamp, content, options)

    if inputs.listed is None:
        mosaics = {
            one: ledger.note_image(one, is_successor=_same_field(one, ledger.get(IMAGES, one.path)))
            for one in inputs.images
        }
        count_far_rows(spool, pipeline.mosaics(spool, entry.lineage, mosaics), pipeline.summary)
        return
    cutouts = {one: ledger.note_image(one) for one in inputs.images}
    leaving, related = pipeline.outdated(spool, entry.lineage, inputs.listed)
    if leaving and not related:  # another list under an old name, not a new version of the old list
        entry = ledger.note_catalogue(spool.path, stamp, content, options, is_successor=False)
        leaving = set()
    pipeline.listed(spool, entry.lineage, cutouts, leaving)
    count_far_rows(spool, spool.count, pipeline.summary)


def _same_field(mosaic: ImageFile, old: Entry | None) -> bool:
    """Whether a mosaic is a new version of the one that had its path.

    A script may fetch field after field to one name, and must not lose each to the next.
    Cropping half a mosaic moves its centre by 0.35 radii, and a neighbour lies about 1 away.
    """
    if old is None or not old.cones:
        return False
    now, then = cone_of(mosaic), old.cones[0]
    apart = separation_deg(now.ra_deg, now.dec_deg, then.ra_deg, then.dec_deg)
    return bool(apart <= 0.4 * max(now.radius_deg, then.radius_deg))
