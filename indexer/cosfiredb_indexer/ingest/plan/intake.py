"""Enter files in the ledger, and make an `Input` of those that are fit to use."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from functools import partial

import numpy as np

from cosfiredb.images.reading import image_stem
from cosfiredb.images.stamps import read_stamp
from cosfiredb_indexer.ingest.inputs.cutouts import BareInput, ListedInput
from cosfiredb_indexer.ingest.inputs.files import Failure, spelled
from cosfiredb_indexer.ingest.inputs.images import ImageEntry, ImageFile, inspect_files
from cosfiredb_indexer.ingest.inputs.membership import Membership
from cosfiredb_indexer.ingest.inputs.mosaics import MosaicInput
from cosfiredb_indexer.ingest.inputs.sources import Edition
from cosfiredb_indexer.ingest.inputs.spool import ROW_NUMBER, Spool
from cosfiredb_indexer.ingest.plan.fields import Fields
from cosfiredb_indexer.ingest.plan.session import Session
from cosfiredb_indexer.ingest.recognition import describe_images
from cosfiredb_indexer.ingest.summary import Summary
from cosfiredb_indexer.vetting import vet_cutouts

MAX_BARE_MAP_PX = 3000

_FILES_A_TASK, _BYTES_A_TASK = 256, 1 << 27


def inspect(
    session: Session, paths: Sequence[str], *, as_cutouts: bool = False
) -> dict[str, ImageEntry]:
    """Return the entries of the image files that can be read. Only changed ones are opened."""
    found: dict[str, ImageEntry] = {}
    ledger, options = session.ledger, spelled(session.image_options)
    # A digest is slow to take, and serves only to compare a file with a database.
    digests = not session.policy.dry_run or session.writer.db is not None
    function = partial(
        inspect_files, options=session.image_options, digests=digests, as_cutouts=as_cutouts
    )

    def tasks() -> Iterator[list[str]]:
        task, size = [], 0
        for path in paths:
            entry, stamp = ledger.image(path), read_stamp(path)
            if entry and entry.describes(stamp, options, as_cutout=as_cutouts):
                found[path] = entry
                continue
            task.append(path)
            size += stamp[0] if stamp else 0
            if len(task) == _FILES_A_TASK or size > _BYTES_A_TASK:
                yield task
                task, size = [], 0
        if task:
            yield task

    def run(tasks: Iterable[list[str]]) -> None:
        for task, results in session.workers.map(function, ((task, task) for task in tasks)):
            if results is None and len(task) > 1:
                run([path] for path in task)
                continue
            for path, result in zip(task, results or [Failure.fatal(task[0])], strict=True):
                if isinstance(result, Failure):
                    session.fail(path, result)
                else:
                    found[path] = ledger.note_image(path, result)
            session.report("Reading images", len(found), len(paths))

    run(tasks())
    return {path: found[path] for path in paths if path in found}


def with_wcs(images: Sequence[ImageFile], summary: Summary) -> list[ImageFile]:
    """Return the images that can serve as mosaics. The others count as failed."""
    for image in images:
        if image.facts.footprint is None:
            summary.failed[image.path] = (
                f"{image.name} has no celestial WCS, so rows cannot be found on it. "
                "Give it as a cutout, or name it in the catalogue's path column."
            )
    return [image for image in images if image.facts.footprint]


def membership(
    session: Session, edition: Edition, spool: Spool, *, learns: bool = True
) -> Membership:
    """Return how a catalogue's rows make galaxies, and say so."""
    policy, found = session.policy, Membership()
    if session.writer.model.encoder.grouper is None:
        return found
    if policy.object_column:
        found = Membership.by_column(
            spool.schema, policy.object_column, edition.lineage, spool.path
        )
    elif learns and policy.group:
        found = Membership.learned(spool.schema)
    if (line := f"{'galaxies':<12} {found}") not in session.summary.recognised:
        session.summary.recognised.append(line)
    return found


def mosaic_input(
    session: Session, edition: Edition, spool: Spool, images: Sequence[ImageFile]
) -> MosaicInput:
    """Return a catalogue's rows on those of some mosaics that are the right ones for them."""
    summary = session.summary
    fields = Fields(session)
    used = fields.choose(with_wcs(images, summary), spool)
    given = MosaicInput(edition, spool, used, summary)
    given.membership = membership(session, edition, spool)
    # A catalogue that has no row on a mosaic says nothing of that mosaic's sources.
    given.scope = fields.versions([image for image in used if len(spool.within(image.cone)[0])])
    for image in filter(lambda own: own.is_at_hand and session.policy.dry_run, used):
        with image.open() as mosaic:
            pixels = mosaic.to_pixels(*spool.within(image.cone)[1:])
            summary.rows_by_mosaic[image.name] = int(mosaic.contains(*pixels).sum())
    summary.recognised += describe_images(used, summary, are_mosaics=True)
    return given


def listed_input(
    session: Session,
    edition: Edition,
    spool: Spool,
    listed: Mapping[str, list[int]],
    images: Sequence[ImageFile],
) -> ListedInput:
    """Return the rows of a catalogue whose ``path`` is one of some images.

    The catalogue has chosen its files, so none is passed over for another.
    """
    summary = session.summary
    unfit = {image.path: why for image in images if (why := image.facts.traits.not_sky)}
    usable = [image for image in images if not image.facts.traits.not_sky]
    for path in unfit.keys() - {image.path for image in usable}:
        for row in spool.take(np.array(listed[path]), ["id", ROW_NUMBER]).to_pylist():
            summary.reject(spool.path, row[ROW_NUMBER], row["id"], _unfit_reason(unfit[path]))
    given = ListedInput(edition, spool, listed, usable, summary)
    given.membership = membership(session, edition, spool, learns=False)
    if session.policy.sync or edition.void:
        given.hold_back_the_rest()
    given.scope = None if spool.count else set()
    summary.recognised += describe_images(usable, summary, are_mosaics=False)
    return given


def bare_input(session: Session, images: Sequence[ImageFile]) -> BareInput:
    """Return each of some images as a source, but for the by-products among them."""
    summary, cutouts = session.summary, []
    for image in images:
        is_huge = not image.facts.is_picture and min(image.facts.traits.shape) > MAX_BARE_MAP_PX
        if not (is_huge or image.facts.is_field):
            cutouts.append(image)
        else:
            summary.failed[image.path] = (
                f"{image.name} is a field of many sources, and not one source's cutout. Give its "
                "--catalogue, or pass --find-sources. To store it as one source, name it in a "
                "catalogue's path column."
            )
    verdict = vet_cutouts([image.as_map() for image in cutouts])
    summary.note_some(verdict.passed_over.values(), "more cutouts were passed over")
    for image in cutouts:
        if message := verdict.refused.get(image.name):
            reason = message.removeprefix(f"{image.name} is not used: ")
            summary.reject(image.path, None, image_stem(image.path), reason)
    used = {own.path for own in verdict.used}
    cutouts = [image for image in cutouts if image.name in used]
    given = BareInput(Edition(None, 0, session.ledger.now()), cutouts, summary)
    # A file that is now of no use must not cost its earlier version's source.
    given.scope = {old for image in given.images for old in image.former}
    summary.recognised += describe_images(cutouts, summary, are_mosaics=False)
    return given


def _unfit_reason(cause: str) -> str:
    return f"{cause}. Give the total-intensity image of that sky."
