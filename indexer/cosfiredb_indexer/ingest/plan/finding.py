"""Mosaics that come without a catalogue: find their sources, and take those as its rows."""

from collections.abc import Iterator, Sequence
from dataclasses import replace

import pyarrow as pa

from cosfiredb.galaxies.finding import find_sources
from cosfiredb_indexer.catalogues import open_catalogue
from cosfiredb_indexer.ingest.inputs.files import Failure, check_unchanged
from cosfiredb_indexer.ingest.inputs.images import ImageFile
from cosfiredb_indexer.ingest.inputs.mosaics import MosaicInput
from cosfiredb_indexer.ingest.inputs.sources import Edition
from cosfiredb_indexer.ingest.inputs.spool import Cones, Spool, spool_catalogue
from cosfiredb_indexer.ingest.plan import intake
from cosfiredb_indexer.ingest.plan.fields import Fields
from cosfiredb_indexer.ingest.plan.session import Session
from cosfiredb_indexer.ingest.recognition import describe_images

FOUND = 1  # the lineage of the rows that the source finder gives
_MOSAICS_AT_ONCE = 8
_NO_ROWS = pa.schema({"id": pa.string(), "ra": pa.float64(), "dec": pa.float64()}).empty_table()


def found_inputs(session: Session, images: Sequence[ImageFile]) -> Iterator[MosaicInput]:
    """Yield the sources of each mosaic that is the right one for its field."""
    summary, used = session.summary, list[ImageFile]()
    for some in _by_field(intake.with_wcs(images, summary)):
        tables = dict(_find(session, some))
        fields, readable = Fields(session), [image for image in some if image.digest in tables]
        everything = pa.concat_tables(tables.values() or [_NO_ROWS], promote_options="default")
        for image in fields.choose(readable, _spool(everything, "the sources found")):
            if image.digest in tables:
                used.append(image)
                yield _input(session, fields, image, tables[image.digest])
    summary.recognised += describe_images(used, summary, are_mosaics=True)


def _input(session: Session, fields: Fields, image: ImageFile, table: pa.Table) -> MosaicInput:
    summary, spool = session.summary, _spool(table, image.name)
    edition = Edition(image.name, FOUND, image.standing.given)
    given = MosaicInput(edition, spool, [image], summary)
    given.rows_follow_pixels, given.membership = True, intake.membership(session, edition, spool)
    given.scope = fields.versions([image]) if spool.count else set()
    summary.found += spool.count
    if not spool.count:
        summary.note(f"No source was found in {image.name}.")
    elif "flux_mjy" in spool.lacks:
        summary.note(f"{image.name} has no BUNIT in Jy/beam or the like, so fluxes are left empty.")
    return given


def _by_field(images: Sequence[ImageFile]) -> Iterator[list[ImageFile]]:
    """Yield a few mosaics at a time, with all the maps of one field together."""
    cones, waiting = Cones([image.cone for image in images]), dict.fromkeys(range(len(images)))
    some: list[int] = []
    while waiting:
        field = [next(iter(waiting))]
        del waiting[field[0]]
        for at in field:
            centre = replace(images[at].cone, radius_deg=0)
            for other in filter(waiting.__contains__, cones.touching(centre)):
                del waiting[other]
                field.append(other)
        some += field
        if len(some) >= _MOSAICS_AT_ONCE or not waiting:
            yield [images[at] for at in some]
            some = []


def _find(session: Session, images: Sequence[ImageFile]) -> Iterator[tuple[int, pa.Table]]:
    tasks = ((image, image) for image in images)
    for done, (image, found) in enumerate(session.workers.map(_sources_of, tasks), 1):
        if found is None or isinstance(found, Failure):
            session.fail(image.path, found or Failure.fatal(image.path))
        else:
            yield image.digest, found
        session.report("Finding sources", done, len(images))


def _sources_of(image: ImageFile, _model: object) -> pa.Table | Failure:
    try:
        with image.open() as opened:
            tables = [] if image.facts.traits.not_sky else list(find_sources(opened))
        check_unchanged(image.path, image.stamp)
    except Exception as error:  # whatever is wrong with one file, the others go on
        return Failure.of(image.path, error)
    return pa.concat_tables(tables or [_NO_ROWS])


def _spool(table: pa.Table, name: str) -> Spool:
    with open_catalogue(table, name=name) as catalogue:
        return spool_catalogue(catalogue, name)
