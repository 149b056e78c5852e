"""Work out which of the three shapes of input a call was given, and read it."""

import os
from collections.abc import Iterable, Iterator, Sequence
from contextlib import ExitStack, contextmanager, suppress
from dataclasses import replace
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import numpy as np

from cosfiredb.errors import InputError
from cosfiredb.images.reading import find_images, is_image_object, open_image, write_image
from cosfiredb.images.stamps import read_stamp
from cosfiredb.originals.finding import MEMORY_PREFIX
from cosfiredb_indexer.arguments import PathLike
from cosfiredb_indexer.catalogues import CatalogueOptions, file_kind, open_catalogue
from cosfiredb_indexer.catalogues.ids import ids_from_positions
from cosfiredb_indexer.ingest.inputs.cutouts import rows_by_path
from cosfiredb_indexer.ingest.inputs.files import check_unchanged, file_digest, real_path
from cosfiredb_indexer.ingest.inputs.images import ImageFile, ImageOptions, Standing
from cosfiredb_indexer.ingest.inputs.sources import Edition, Input, row_digests
from cosfiredb_indexer.ingest.inputs.spool import Spool, spool_catalogue
from cosfiredb_indexer.ingest.inputs.spool_cache import SpoolCache
from cosfiredb_indexer.ingest.plan import intake
from cosfiredb_indexer.ingest.plan.finding import found_inputs
from cosfiredb_indexer.ingest.plan.session import Policy, Session

_IN_MEMORY = "the table"
_MAX_BESIDE_TABLE_PX = 300


@contextmanager
def read_inputs(
    session: Session, images: Any, catalogue: Any, options: CatalogueOptions | None
) -> Iterator[Iterable[Input]]:
    """Read the catalogue and the images' headers. Unreadable images go to the summary.

    Images in memory are saved to files, which last as long as this context.
    """
    is_pixels = isinstance(images, np.ndarray) and images.ndim > 1
    is_single = is_pixels or is_image_object(images) or isinstance(images, str | bytes)
    items = [images] if is_single or not isinstance(images, Iterable) else list(images)
    items = [item for item in items if item is not None]
    with ExitStack() as stack:
        if not all(isinstance(item, str | os.PathLike) for item in items):
            folder = Path(stack.enter_context(TemporaryDirectory(prefix=MEMORY_PREFIX)))
            items = [_as_file(item, folder / str(at) / "memory") for at, item in enumerate(items)]
        reader = _reader(session, items, catalogue)
        yield reader.inputs(catalogue, options)
        reader.keep_spool()


def _as_file(image: Any, folder: Path) -> PathLike:
    """Save an image in memory, under the name of its position or else of its pixels."""
    if isinstance(image, str | os.PathLike):
        return image
    if not (is_image_object(image) or isinstance(image, np.ndarray)):
        raise InputError(
            "An image is a file or folder, an HDU, an array with or without a WCS, a Cutout2D or "
            f"NDData; not {type(image).__name__}. A table goes in as catalogue=."
        )
    folder.mkdir(parents=True)
    write_image(image, path := folder / "image.fits")
    with open_image(path, plane=0) as opened:
        centre = opened.centre_position()
    name = f"image-{file_digest(str(path), ImageOptions(), path.stat().st_size):013x}"
    if centre:
        name = ids_from_positions(*np.array(centre)[:, None])[0].as_py()
    return path.rename(folder / f"{name}.fits")


def _reader(session: Session, named: list[PathLike], catalogue: Any) -> "_Reader":
    paths = list(dict.fromkeys(map(real_path, find_images(named))))
    # A pattern such as *.fits takes the catalogue in too.
    if isinstance(catalogue, str | os.PathLike):
        paths = [path for path in paths if path != real_path(catalogue)]
    if named and not paths:
        raise InputError(
            f"There are no FITS, PNG or JPEG images in {', '.join(map(str, named))}. "
            "Check the path."
        )
    return _Reader(session, paths, {*map(real_path, named)})


def require_no_options(options: CatalogueOptions | None, policy: Policy) -> None:
    """Refuse options that describe a catalogue, where there is none."""
    given = vars(options or CatalogueOptions()) | {"object_column": policy.object_column}
    if names := [name for name, value in given.items() if value]:
        raise InputError(
            f"--{names[0].replace('_', '-')} describes a catalogue, and none is read. "
            "Give one, or leave the option out."
        )


class _Reader:
    def __init__(self, session: Session, paths: list[str], named: set[str]) -> None:
        self._session, self._summary = session, session.summary
        self._paths, self._named = paths, named
        self._fresh: tuple[SpoolCache, Spool] | None = None

    def inputs(self, catalogue: Any, options: CatalogueOptions | None) -> Iterable[Input]:
        policy = self._session.policy
        if catalogue is not None:
            if policy.find_sources:
                raise InputError("Give --catalogue or --find-sources, not both.")
            return [self._with_catalogue(catalogue, options or CatalogueOptions())]
        if not self._paths:
            raise InputError("Nothing was given. Name images, a catalogue, or both.")
        require_no_options(options, policy)
        return self._found() if policy.find_sources else [self._cutouts()]

    def keep_spool(self) -> None:
        if self._fresh and self._session.writer.db and not self._session.policy.dry_run:
            cache, spool = self._fresh
            cache.keep(spool, self._summary.accepted)

    def _images(self, paths: Sequence[str], *, as_cutouts: bool = False) -> list[ImageFile]:
        """Return the images of some files, as given now."""
        session, options = self._session, self._session.image_options
        entries = intake.inspect(session, paths, as_cutouts=as_cutouts)
        now = Standing(given=session.ledger.now())
        images = [image for path, own in entries.items() for image in own.files(path, options)]
        has_scale = (image.facts.beam_origin == "option" for image in images)
        if options.beam_arcsec and images and not any(has_scale):
            raise InputError(
                f"--beam cannot apply: {images[0].path} has no pixel scale, nor has any other "
                "image given. Leave it out, and the beam is judged from the pixels."
            )
        if options.plane and images and all(image.facts.planes == 1 for image in images):
            raise InputError(
                f"--plane {options.plane} cannot apply: {images[0].path} is no cube, nor is any "
                "other image given. Leave it out."
            )
        return [replace(image, standing=now) for image in images]

    def _found(self) -> Iterator[Input]:
        images = self._images(self._paths)
        self._set_tables_aside()
        return found_inputs(self._session, images)

    def _cutouts(self) -> Input:
        images, tables = self._images(self._paths, as_cutouts=True), self._set_tables_aside()
        maps = [image for image in images if not image.facts.is_picture]
        large = [image for image in maps if min(image.facts.traits.shape) > _MAX_BESIDE_TABLE_PX]
        if tables and large:
            raise InputError(
                f"{large[0].path} looks like a mosaic, and {tables[0]} like its catalogue. Name "
                "that with --catalogue, or leave it out to take each image as one source."
            )
        given = intake.bare_input(self._session, images)
        if self._session.policy.sync:
            given.scope = self._deleted().union(given.scope or ())
        return given

    def _deleted(self) -> set[int]:
        """Return the digests of the files that have left the folders that were named."""
        folders = tuple(os.path.join(os.path.realpath(name), "") for name in self._named)  # noqa: PTH118
        entries = self._session.ledger.images()
        gone = (path for path in entries if path.startswith(folders) and not read_stamp(path))
        return {own for path in gone for own in (*entries[path].digests, *entries[path].former)}

    def _with_catalogue(self, catalogue: Any, options: CatalogueOptions) -> Input:
        session, paths = self._session, self._paths
        spool, edition = self._spool(catalogue, options)
        if spool.has_paths:
            listed = rows_by_path(spool)
            wanted = listed.keys() & paths if paths else listed.keys()
            if wanted or not paths:
                images = self._images([path for path in listed if path in wanted])
                for path, rows in listed.items():
                    self._summary.outside += len(rows) * (path not in wanted)
                    self._summary.unread += len(rows) * (path in session.failures)
                return intake.listed_input(session, edition, spool, listed, images)
            # The column is about something else, and the images are mosaics.
            if not spool.recognised.has_positions and spool.count:
                raise InputError(
                    f"{spool.path} has no positions, and its path column names none of the images "
                    "given. Leave the images out: paths are read relative to the catalogue."
                )
        images = self._images(paths)
        self._set_tables_aside()
        return intake.mosaic_input(session, edition, spool, images)

    def _spool(self, catalogue: Any, options: CatalogueOptions) -> tuple[Spool, Edition]:
        summary, ledger = self._summary, self._session.ledger
        path = real_path(catalogue) if isinstance(catalogue, str | os.PathLike) else _IN_MEMORY
        stamp = read_stamp(path)
        db_path = self._session.writer.path
        cache = SpoolCache(db_path, path, stamp, options) if db_path and stamp else None
        if (spool := cache.read() if cache and self._paths else None) is None:
            with open_catalogue(catalogue, options) as opened:
                if not opened.recognised.has_paths and not self._paths:
                    raise InputError(
                        f"{path} has no path column, and no images were given. "
                        "Name the mosaics that its rows lie on, or pass --path-column."
                    )
                spool = spool_catalogue(opened, path, self._scratch())
            self._fresh = (cache, spool) if cache else None
        spool.report(summary)
        if not spool.count and not summary.rejected:
            summary.note(f"{path} is empty: it has no rows.")
        summary.recognised += spool.recognised.lines()
        if path == _IN_MEMORY:  # It has no path to go by, so each table is a catalogue of its own.
            digests = row_digests(spool.take(np.arange(spool.count)))
            return spool, Edition(path, int(np.bitwise_xor.reduce(digests)) | 1, ledger.now(), True)
        is_known = ledger.catalogue(path) is not None
        entry = ledger.note_catalogue(spool, check_unchanged(path, stamp), options)
        edition = entry.edition(path)
        return spool, replace(edition, given=ledger.now(), is_new=edition.is_new and not is_known)

    def _scratch(self) -> Path | None:
        """The database's disk has room, where /tmp may be small or made of memory."""
        path = self._session.writer.path
        if path is None or self._session.policy.dry_run:
            return None
        return next(folder for folder in (path, *path.absolute().parents) if folder.is_dir())

    def _set_tables_aside(self) -> list[str]:
        """Return the failed images that are tables. One that only lay in a folder is no error."""
        tables, summary = [], self._summary
        for path in sorted(summary.failed):
            with suppress(InputError):
                if file_kind(path) == "catalogue":
                    tables.append(path)
        remedy = "To cut its rows from the images, put --catalogue before it."
        for path in tables:
            if path in self._named:
                summary.failed[path] = f"{path} is a table, not an image. {remedy}"
            else:
                del summary.failed[path]
                summary.note(f"{path} is a table, and was passed over. {remedy}")
        return tables
