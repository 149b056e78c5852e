"""FITS cutouts from the original images. A request names sources, and never a file."""

import io
import logging
import zipfile
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import pyarrow as pa
from starlette.responses import Response

from cosfiredb.database import Database
from cosfiredb.errors import InputError, LimitError, NotFoundError
from cosfiredb.originals.cutouts import INDEX_NAME, Cutouts, fits_content
from cosfiredb.originals.finding import Folders, Originals
from cosfiredb.results.writers import table_bytes
from cosfiredb_indexer.service.arguments import Arcsec, Arguments, Name, Names, about
from cosfiredb_indexer.service.endpoints import Route
from cosfiredb_indexer.service.served import Served

_log = logging.getLogger("cosfiredb.serve")
_FITS, _ZIP = "application/fits", "application/zip"
_NO_IMAGE = "The server does not have the image of this source."


class Sized(Arguments):
    size_arcsec: Arcsec | None = about("A cutout's side. By default it is sized to the galaxy.")


class OneCutout(Sized):
    id: Name = about("The source's id.", ...)
    survey: Name | None = about("Its survey, if several use the id.")


class ManyCutouts(Sized):
    id: Names = about("The sources.", ...)
    survey: Names | None = about("Their survey, or one for each id.")


@contextmanager
def naming_no_file() -> Iterator[None]:
    """What goes wrong with an image names its path, and so goes only to the log."""
    try:
        yield
    except LimitError:
        raise
    except InputError as error:
        _log.error("%s", error)
        raise NotFoundError("The server cannot read an image. Its log says why.") from None


def _attachment(content: bytes, name: str, media_type: str) -> Response:
    saved_as = {"Content-Disposition": f'attachment; filename="{name}"'}
    return Response(content, 200, saved_as, media_type)


def cutout_routes(db: Database, images: Folders) -> list[Route]:
    """Return the routes, which look in ``images`` for the images that have moved."""
    images = Originals(db, images).folders  # A folder that is not there stops the server now.

    def find(served: Served, ids: list[str], survey: Any, size_arcsec: float | None) -> Cutouts:
        served.at_most("cutouts", len(ids), served.limits.thumbnails)
        named = served.db.get(served.ids(ids, survey), survey=survey, columns=["id", "survey"])
        with naming_no_file():
            found = Cutouts(
                served.db,
                named,
                size_arcsec=size_arcsec,
                images=images,
                missing_ok=True,
                max_pixels=served.limits.pixels,
            )
        for line in found.missing_lines():
            _log.warning("%r Name the images' folder with --images.", line)
        if not len(found):
            raise NotFoundError("The server does not have the original image.")
        return found

    def cutout(served: Served, arguments: OneCutout) -> Response:
        """Return a source's FITS cutout, with its original image's own pixels"""
        found = find(served, [arguments.id], arguments.survey, arguments.size_arcsec)
        with naming_no_file():
            return _attachment(fits_content(found[0]), found.names[0], _FITS)

    def cutouts(served: Served, arguments: ManyCutouts) -> Response:
        """Return a zip of sources' FITS cutouts, with a table of them

        The table gives each source's file or, if the server lacks its image, says so.
        """
        surveys = arguments.survey
        survey = surveys[0] if surveys and not surveys[1:] else surveys
        found, content = find(served, arguments.id, survey, arguments.size_arcsec), io.BytesIO()
        table = found.table()
        problems = [None if name else _NO_IMAGE for name in table["file"].to_pylist()]
        table = table.drop_columns("problem").append_column("problem", pa.array(problems, "str"))
        with naming_no_file(), zipfile.ZipFile(content, "w") as archive:
            archive.writestr(INDEX_NAME, table_bytes(table, "csv"))
            for at, hdu in found.by_image():
                archive.writestr(found.names[at], fits_content(hdu))
        return _attachment(content.getvalue(), "cutouts.zip", _ZIP)

    return [
        Route("GET", "/v1/cutouts", cutouts, {_ZIP: {}}, is_slow=True),
        Route("POST", "/v1/cutouts", cutouts, {_ZIP: {}}, is_slow=True),
        Route("GET", "/v1/cutouts/{id:path}", cutout, {_FITS: {}}, is_slow=True),
    ]
