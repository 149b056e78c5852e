"""The database as requests see it: within limits, and without the columns that name files."""

from collections.abc import Iterable, Sequence
from typing import Any

from cosfiredb.database import Database
from cosfiredb.errors import LimitError, QueryError
from cosfiredb.images.cutout import Cutout
from cosfiredb.images.reading import read_cutout
from cosfiredb.query.filters import parse_filter
from cosfiredb.storage.schema import FIRST_COLUMNS, Column, need_column
from cosfiredb_indexer.catalogues.names import PATHS
from cosfiredb_indexer.service.arguments import Filtering, Reading, Upload
from cosfiredb_indexer.service.limits import Limits


class Served:
    def __init__(self, db: Database, limits: Limits, hide: Iterable[str]) -> None:
        self.db, self.limits = db, limits
        self._hidden = {name.casefold() for name in ([hide] if isinstance(hide, str) else hide)}
        if needed := self._hidden & {column.name for column in FIRST_COLUMNS[:4]}:
            raise QueryError(f"Every answer needs the column {min(needed)!r}. Hide another.")

    def visible(self) -> dict[str, Column]:
        columns = self.db.columns
        # Ingestion keeps a cutout's file name as `path`, and under the catalogue's own heading.
        hidden = self._hidden.union(PATHS) if "path" in columns else self._hidden
        return {
            name: column
            for name, column in columns.items()
            if not name.startswith("_") and name.casefold() not in hidden
        }

    def columns(self, asked: Sequence[str] | None) -> list[str]:
        visible = self.visible()
        if asked is None:
            return list(visible)
        names = (part for one in asked for part in ([one] if one in visible else one.split(",")))
        return [need_column(visible, name.strip()).name for name in dict.fromkeys(names)]

    def filters(self, arguments: Filtering) -> dict[str, Any]:
        if arguments.where:
            self.at_most(
                "characters of filter", len(arguments.where), self.limits.filter_characters
            )
            # Even a filter on a hidden column would give its content away, a letter at a time.
            parse_filter(arguments.where, self.visible())
        given = {name: getattr(arguments, name) for name in Filtering.model_fields}
        return {name: value for name, value in given.items() if value is not None}

    def at_most(self, what: str, count: int, limit: int) -> None:
        if count > limit:
            raise LimitError(f"That is over this server's limit of {limit:,} {what}. Ask for less.")

    def ids(self, given: Sequence[Any], survey: Any = None) -> list[Any]:
        """Put back the plus sign of an IAU name, which a typed URL turns into a space."""

        def restored(text: str) -> str:
            other = "+".join(text.rsplit(" ", 1))
            stored = self.db.lookup([text, other], survey=survey)["place"].to_pylist()
            return other if stored == [1] else text

        return [restored(one) if isinstance(one, str) and " " in one else one for one in given]


class ImageReader:
    """Decodes the images of one request, which share one budget of pixels."""

    def __init__(self, arguments: Reading, limits: Limits) -> None:
        self._arguments, self._pixels_left = arguments, limits.pixels

    def __call__(self, upload: Upload) -> Cutout:
        cutout = read_cutout(
            upload.content,
            name=upload.name,
            plane=self._arguments.plane,
            beam_arcsec=self._arguments.beam_arcsec,
            max_pixels=max(self._pixels_left, 0),
        )
        self._pixels_left -= cutout.pixels.size
        return cutout
