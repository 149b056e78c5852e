"""Ingest a set of files, once."""

from functools import partial
from typing import Any

from cosfiredb.errors import InputError
from cosfiredb.progress import Report
from cosfiredb_indexer.arguments import PathLike
from cosfiredb_indexer.catalogues import CatalogueOptions
from cosfiredb_indexer.ingest.encode.scoring import score_on
from cosfiredb_indexer.ingest.executors.workers import Workers
from cosfiredb_indexer.ingest.galaxies.regrouping import regroup
from cosfiredb_indexer.ingest.given import read_inputs
from cosfiredb_indexer.ingest.inputs.images import ImageOptions
from cosfiredb_indexer.ingest.plan.reconciler import reconcile
from cosfiredb_indexer.ingest.plan.session import Policy, Session
from cosfiredb_indexer.ingest.plan.writer import ModelSource, Writer
from cosfiredb_indexer.ingest.summary import Summary


def ingest(
    db_path: PathLike | None,
    images: Any = (),
    *,
    catalogue: Any = None,
    options: CatalogueOptions | None = None,
    survey: str | None = None,
    model: ModelSource = None,
    workers: int | None = None,
    scheduler: str | None = None,
    thumbnails: bool = True,
    plane: int | None = None,
    beam_arcsec: float | None = None,
    replace: bool = False,
    sync: bool = False,
    restore: bool = False,
    dry_run: bool = False,
    find_sources: bool = False,
    group: bool = True,
    object_column: str | None = None,
    wait_s: float = 10.0,
    report: Report | None = None,
) -> Summary:
    """Index mosaics with a catalogue, a catalogue whose `path` column names cutouts, or cutouts.

    The database is created with the first source that goes in. Running this again adds nothing
    twice, and after an interruption it does only what is left. Of two versions of a row or an
    image, the later one given wins. Labels and the user's own values stay with their source.

    Parameters
    ----------
    db_path
        The database's folder. A dry run may have None, to plan against an empty one.
    images
        Files, folders to search for them, or images in memory: an HDU, an array with or without
        its WCS, a ``Cutout2D`` or ``NDData``. One of these, or a list.
    catalogue
        A file, or a table in memory: an astropy or Arrow table, a DataFrame or a table HDU.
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
        Cut and store again the sources that are already present, under their rows' ids.
    sync
        Also remove the sources of these images that the catalogue no longer lists, and let a new
        release take over the sources of an earlier one. Their labels and columns are remembered.
    restore
        Bring back the sources of this input that were removed with ``remove``.
    dry_run
        Count what would be done to the database, and write nothing.
    find_sources
        Take the images for mosaics, and find their sources, in place of a catalogue.
    group, object_column
        Whether the rows of a catalogue of components are grouped into galaxies; and a column
        whose equal values mark a galaxy's rows, in place of the learned rule.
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

    Examples
    --------
    >>> mosaic, catalogue = "simulated-mosaic.fits", "simulated-catalogue.fits"
    >>> ingest("new.db", mosaic, catalogue=catalogue, survey="sim", workers=1).ingested
    24
    """
    if workers is not None and workers < 1:
        raise InputError(f"There must be at least one worker, not {workers}.")
    with (
        Writer(db_path, model, wait_s=wait_s) as writer,
        Workers(lambda: writer.model, count=workers, scheduler=scheduler) as pool,
    ):
        session = Session(
            writer,
            pool,
            survey=survey,
            policy=Policy(
                sync, replace, restore, thumbnails, dry_run, group, object_column, find_sources
            ),
            image_options=ImageOptions(plane, beam_arcsec),
            report=report,
        )
        with read_inputs(session, images, catalogue, options) as inputs:
            for given in inputs:
                reconcile(session, given)
            if not dry_run and (session.summary.accepted or session.summary.removed):
                session.commit_ledger()
                regroup(session)
                writer.renew_scores(report, partial(score_on, pool))
    return session.summary
