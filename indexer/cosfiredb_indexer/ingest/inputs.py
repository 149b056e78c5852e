"""Work out which of the three shapes of input was given, and read it."""

import os
from collections.abc import Callable, Iterable, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path

from cosfiredb.errors import InputError
from cosfiredb.images.reading import find_images
from cosfiredb_indexer.catalogues import CatalogueOptions, file_kind, open_catalogue
from cosfiredb_indexer.ingest.files import Failure, ImageFile
from cosfiredb_indexer.ingest.sources import cone_of, listed_paths, real_path
from cosfiredb_indexer.ingest.spool import Spool
from cosfiredb_indexer.ingest.summary import Summary

PathLike = str | os.PathLike[str]
Inspect = Callable[[Sequence[str]], list[ImageFile]]

MAX_BARE_MAP_PX = 3000
_MAX_BESIDE_TABLE_PX = 300


@dataclass
class Inputs:
    """Images that can be read, and their catalogue if they have one.

    Attributes
    ----------
    listed
        For a catalogue that names each row's cutout, every file it names. Otherwise None.
    recognised
        What was understood of the catalogue, as lines of text.
    """

    images: list[ImageFile]
    spool: Spool | None = None
    listed: list[str] | None = None
    recognised: list[str] = field(default_factory=list)


def unfit_as_cutout(image: ImageFile) -> Failure | None:
    """Return why an image given alone is not one source, if it plainly is not."""
    if image.map_px <= MAX_BARE_MAP_PX:
        return None
    return Failure(
        f"{image.path} is over {MAX_BARE_MAP_PX:,} pixels a side, so a mosaic and not one source. "
        "Give it with its catalogue."
    )


def unfit_as_mosaic(image: ImageFile) -> Failure | None:
    if image.footprint:
        return None
    return Failure(
        f"{image.path} has no celestial WCS, so rows cannot be found on it. "
        "Give it as a cutout, or name it in the catalogue's path column."
    )


def read_inputs(
    images: PathLike | Iterable[PathLike],
    catalogue: PathLike | None,
    options: CatalogueOptions | None,
    *,
    inspect: Inspect,
    summary: Summary,
    scratch: Path | None = None,
) -> Inputs:
    """Read the catalogue and the images' headers. Unreadable images go to `summary.failed`."""
    given = [images] if isinstance(images, str | os.PathLike) else list(images)
    paths = list(dict.fromkeys(map(real_path, find_images(given))))
    if catalogue is not None:  # a pattern such as *.fits takes the catalogue in too
        paths = [path for path in paths if path != real_path(catalogue)]
    if given and not paths:
        raise InputError(
            f"There are no FITS, PNG or JPEG images in {', '.join(map(str, given))}. "
            "Check the path."
        )

    def readable(unfit: Callable[[ImageFile], Failure | None]) -> list[ImageFile]:
        found = inspect(paths)
        tables = _set_tables_aside(summary, named={*map(real_path, given)})
        large = [one.path for one in found if one.map_px > _MAX_BESIDE_TABLE_PX]
        if tables and large and catalogue is None:
            raise InputError(
                f"{large[0]} looks like a mosaic, and {tables[0]} like its catalogue. Name that "
                "with --catalogue, or leave it out to take each image as one source."
            )
        summary.failed |= {one.path: why.message for one in found if (why := unfit(one))}
        return [one for one in found if one.path not in summary.failed]

    if catalogue is None:
        if not paths:
            raise InputError("Nothing was given. Name images, a catalogue, or both.")
        return Inputs(readable(unfit_as_cutout))

    path = real_path(catalogue)
    with open_catalogue(catalogue, options) as opened:
        recognised = opened.recognised
        if not recognised.has_paths:
            if not paths:
                raise InputError(
                    f"{catalogue} has no path column, and no images were given. "
                    "Name the mosaics that its rows lie on, or pass --path-column."
                )
            mosaics = readable(unfit_as_mosaic)
            near = [*map(cone_of, mosaics)]
            spool = Spool(opened, path, summary, near=near, folder=scratch)
            return Inputs(mosaics, spool, recognised=recognised.lines())
        spool = Spool(opened, path, summary, folder=scratch)

    listed = [name for rows in spool.blocks() for name in listed_paths(spool, rows)]
    wanted = {*paths}.intersection(listed) if paths else {*listed}
    if paths and not wanted:  # The column is about something else, and the images are mosaics.
        if not recognised.has_positions and spool.count:
            raise InputError(
                f"{catalogue} has no positions, and its path column names none of the images "
                "given. Leave the images out: paths are read relative to the catalogue."
            )
        return Inputs(readable(unfit_as_mosaic), spool, recognised=recognised.lines())
    cutouts = inspect([name for name in dict.fromkeys(listed) if name in wanted])
    summary.outside += sum(name not in wanted for name in listed)
    summary.unread += sum(name in summary.failed for name in listed)
    return Inputs(cutouts, spool, listed, recognised.lines())


def _set_tables_aside(summary: Summary, *, named: set[str]) -> list[str]:
    """Return the failed images that are tables. One that only lay in a folder is no error."""
    tables = []
    for path in sorted(summary.failed):
        with suppress(InputError):
            if file_kind(path) == "catalogue":
                tables.append(path)
    remedy = "To cut its rows from the images, put --catalogue before it."
    for path in tables:
        if path in named:
            summary.failed[path] = f"{path} is a table, not an image. {remedy}"
        else:
            del summary.failed[path]
            summary.note(f"{path} is a table, and was passed over. {remedy}")
    return tables


def count_far_rows(spool: Spool, near: int, summary: Summary) -> None:
    """Tally the rows that lie near no mosaic, and say so if there were no rows at all."""
    summary.outside += spool.count - near
    if not spool.count and not summary.rejected:
        summary.note(f"{spool.path} is empty: it has no rows.")
