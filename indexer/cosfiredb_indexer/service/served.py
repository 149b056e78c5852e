"""The database as requests see it: within limits, and without the columns that name files."""

import hashlib
import logging
import re
from collections.abc import Sequence
from functools import partial
from typing import Any

from cosfiredb.columns.schema import FIRST_COLUMNS, Column, find_column, need_column
from cosfiredb.database import Database
from cosfiredb.discovery.labels import DEFAULT_PROJECT
from cosfiredb.errors import LimitError, QueryError
from cosfiredb.images.cutout import Cutout
from cosfiredb.images.reading import CutoutReader
from cosfiredb.query.filters.tokens import tokenise
from cosfiredb.results.table import Results
from cosfiredb_indexer.service.arguments import Filtering, Pinning, Reading, Upload
from cosfiredb_indexer.service.atlases import Atlases
from cosfiredb_indexer.service.conditions import Given, condition
from cosfiredb_indexer.service.file_columns import FileColumns
from cosfiredb_indexer.service.limits import Limits
from cosfiredb_indexer.service.lists import Find, PinnedLists

_log = logging.getLogger("cosfiredb.serve")
_PAGING = {"version", "offset", "format", "thumbnails"}
_LOST_PLUS = re.compile(r"(J\d{4,6}(?:\.\d+)?) (?=\d{2,6}(?:\.\d+)?[A-Za-z]?$)")


def with_plus(value: Any) -> Any:
    """Put back the plus sign of IAU names, which a typed URL turns into a space."""
    if isinstance(value, list):
        return [with_plus(one) for one in value]
    return _LOST_PLUS.sub(r"\1+", value) if isinstance(value, str) else value


class Served:
    def __init__(self, db: Database, limits: Limits, hide: Sequence[str]) -> None:
        self.db, self.limits = db, limits
        self.atlases = Atlases(db)
        self._file_columns, self._lists = FileColumns(), PinnedLists()
        self._hidden = {name.casefold() for name in hide}
        if needed := self._hidden & {column.name for column in FIRST_COLUMNS[:4]}:
            raise QueryError(f"Every answer needs the column {min(needed)!r}. Hide another.")
        # A catalogue's `score`, for one, is stored as `score_cat`.
        self._hidden |= {f"{name}_cat" for name in self._hidden}
        for name in hide:
            if not (find_column(db.columns, name) or find_column(db.columns, f"{name}_cat")):
                _log.warning("There is no column %r to hide yet. Check its spelling.", name)

    def visible(self) -> dict[str, Column]:
        view = self.db._current()
        files = self._file_columns.of(view)
        return {
            name: column
            for name, column in view.columns.items()
            if not (name.startswith("_") or name in files or name.casefold() in self._hidden)
        }

    def columns(self, asked: Sequence[str] | None) -> list[str]:
        visible = self.visible()
        if asked is None:
            return list(visible)
        names = (part for one in asked for part in ([one] if one in visible else one.split(",")))
        return [need_column(visible, name.strip()).name for name in dict.fromkeys(names)]

    def filters(self, arguments: Filtering) -> dict[str, Any]:
        where = arguments.where or ""
        self.at_most("characters of filter", len(where), self.limits.filter_characters)
        given = {name: getattr(arguments, name) for name in Filtering.model_fields}
        ranges, project = given.pop("ranges"), given.pop("given_in")
        if where or ranges:
            project = project or getattr(arguments, "project", None) or DEFAULT_PROJECT
            # Even a filter on a hidden column would give its content away, a letter at a time.
            given["where"] = condition(
                where, ranges or {}, self.visible(), partial(self.given, project)
            )
            self._check_quoted(where)
        if arguments.exclude and arguments.exclude.keys() == {"id"}:
            ids = arguments.exclude["id"]
            given["exclude"] = {"id": list(dict.fromkeys(ids + with_plus(ids)))}
        return {name: value for name, value in given.items() if value is not None}

    def given(self, project: str, *, components: bool = True) -> Given:
        """Return a project's scores by survey and id, for every row of a galaxy or only one."""
        labels = self.db.labels(project, components=components)
        surveys, ids, scores = (labels[name].tolist() for name in ("survey", "id", "score"))
        return dict(zip(zip(surveys, ids, strict=True), scores, strict=True))

    def page(
        self,
        arguments: Pinning,
        find: Find,
        rows: range,
        *,
        latest: int,
        depth: int,
        count: str = "top",
    ) -> Results:
        """Return rows of a pinned list. A new one starts with ``depth`` rows from ``find``.

        ``count`` names the argument that gives a page's length, which is no part of the list.
        """
        self.at_most("rows", rows.stop, self.limits.rows)
        paging = _PAGING | {count}
        key = repr([type(arguments), *(pair for pair in arguments if pair[0] not in paging)])
        version = None if arguments.version == "latest" else arguments.version
        depth = min(max(depth, rows.stop), self.limits.rows)
        digest = hashlib.sha256(key.encode()).hexdigest()
        pinned = self._lists.get(digest, version, latest, find, depth)
        return pinned.rows(rows.start, rows.stop, self.limits.rows)

    def _check_quoted(self, where: str) -> None:
        if '"' in where:  # Double quotes that hold text here would name a column to the library.
            visible, columns = self.visible(), self.db.columns
            for text in {token.text for token in tokenise(where) if token.kind == "quoted"}:
                if find_column(columns, text):
                    need_column(visible, text, hint="Put text in single quotes.")

    def at_most(self, what: str, count: int, limit: int) -> None:
        if count > limit:
            raise LimitError(f"That is over this server's limit of {limit:,} {what}. Ask for less.")

    def ids(self, given: Sequence[Any], survey: Any = None) -> list[Any]:
        """Read the last space of an id as a plus sign, where only that names a source."""
        texts = [one for one in given if isinstance(one, str)]
        others = ["+".join(text.rsplit(" ", 1)) for text in texts]
        if others == texts:
            return list(given)
        as_typed, as_meant = (
            set(self.db.lookup(ids, survey=survey)["place"].to_pylist()) for ids in (texts, others)
        )
        restored = {texts[place]: others[place] for place in as_meant - as_typed}
        return [restored.get(one, one) if isinstance(one, str) else one for one in given]

    def reader(self, arguments: Reading, *, one_of: int = 1) -> CutoutReader:
        """The images of a request share the limit on pixels equally."""
        return CutoutReader(
            plane=arguments.plane,
            beam_arcsec=arguments.beam_arcsec,
            max_pixels=self.limits.pixels // one_of,
            crop=arguments.crop,
        )

    def cutout(self, upload: Upload, arguments: Reading, *, one_of: int = 1) -> Cutout:
        reader = self.reader(arguments, one_of=one_of)
        cutout = reader.whole(upload.content, name=upload.name)
        reader.check_options()
        return cutout
