"""The methods that search and read a database's sources."""

from abc import ABC, abstractmethod
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import TYPE_CHECKING, Any, NamedTuple, Unpack

import numpy as np
import pyarrow as pa
from numpy.typing import ArrayLike

from cosfiredb.codes import Codes, Vectors
from cosfiredb.columns.schema import Column
from cosfiredb.columns.tables import key_texts
from cosfiredb.errors import NotFoundError, QueryError
from cosfiredb.query import searching
from cosfiredb.query.examples import (
    MATCH_RADIUS_ARCSEC,
    ExampleReader,
    encode_images,
    nearest_address,
)
from cosfiredb.query.namesakes import locate_named
from cosfiredb.query.searching import Options, whole_number
from cosfiredb.query.selection import Filters, Selection
from cosfiredb.query.tables import arrow_schema, chosen_columns, to_arrow, to_astropy
from cosfiredb.ranges import Indices
from cosfiredb.storage import MISSING, ReadSnapshot, RowSet, addresses_around

if TYPE_CHECKING:
    from cosfiredb.encoders.model import Encoded, Model
    from cosfiredb.results.table import Lender, Results

CHUNK_ROWS = 65_536
DEFAULT_K = 10


class SourceChunk(NamedTuple):
    """Some sources. Each keeps its number in ``rows`` until it is updated or replaced."""

    rows: Indices
    codes: Codes
    vectors: Vectors
    table: pa.Table


class QueryMethods(ABC):
    """The reading methods. Each call sees one commit, and any number may run at once."""

    path: Path

    @abstractmethod
    def _current(self) -> ReadSnapshot: ...

    @property
    @abstractmethod
    def model(self) -> "Model":
        """The model that made the codes."""

    @abstractmethod
    def lender(self) -> "Lender":
        """Return a function that lends this database for a ``with`` block, even after `close`."""

    @contextmanager
    def _viewing(self, view: ReadSnapshot | None = None) -> Iterator[ReadSnapshot]:
        view = view or self._current()
        with view.diagnosing():
            yield view

    def __len__(self) -> int:
        return self._current().count

    def __bool__(self) -> bool:
        return True

    @property
    def version(self) -> int:
        """Goes up by one with each commit that changes sources."""
        return self._current().manifest.version

    @property
    def columns(self) -> Mapping[str, Column]:
        return dict(self._current().columns)

    @property
    def surveys(self) -> dict[str, int]:
        """The number of sources in each survey."""
        return dict(self._current().manifest.surveys)

    def search(
        self,
        *,
        image: Any = None,
        id: Any = None,
        position: Any = None,
        code: Any = None,
        vector: ArrayLike | None = None,
        like: Any = None,
        unlike: Any = None,
        k: int | None = None,
        offset: int = 0,
        max_distance: int | None = None,
        rerank: bool = True,
        approximate: bool = False,
        nprobe: int | None = None,
        distinct_arcsec: float | None = None,
        components: bool = False,
        match_radius_arcsec: float = MATCH_RADIUS_ARCSEC,
        id_survey: str | None = None,
        plane: int | None = None,
        beam_arcsec: float | None = None,
        beam_px: float | None = None,
        extension: int | None = None,
        crop: Sequence[float] | None = None,
        columns: Iterable[str] | None = None,
        **filters: Unpack[Filters],
    ) -> "Results":
        """Find the sources that look most like a given one, among those that pass the filters.

        Parameters
        ----------
        image, id, position, code
            What to search for: one of these, or a list for a batch of queries. An image is a
            path, a folder, a file's bytes, an array, a ``Cutout``, an HDU, ``(array, WCS)``, a
            ``Cutout2D`` or an ``NDData``. With ``position`` it is a mosaic, which is cut there as
            ingest would cut it. A stored source, named by id or position, is left out of its own
            hits. ``vector`` goes with ``code``.
        like, unlike
            Ids and images that together make one query. Text is always an id.
        k, offset
            The page of hits to return, for each query. ``k`` is 10, or all within ``max_distance``.
        max_distance
            The greatest Hamming distance.
        rerank
            Whether vectors give the order, or codes. ``distance`` stays the Hamming distance.
        approximate, nprobe
            Use the IVF index, if there is one, and probe this many of its lists.
        distinct_arcsec
            Drop each hit that lies this close to a better one.
        components
            List every row of a galaxy. By default one row stands for it.
        match_radius_arcsec, id_survey
            How near to ``position`` the source must be, and the survey that holds it or the id.
        plane, extension, beam_arcsec, beam_px
            The plane of a cube, the HDU of a file with several images, and the beam's FWHM in
            place of the header's. One that applies to none of the images is an error.
        crop
            The part of a picture to use: left, top, right and bottom, in pixels from its top left.
        columns
            The catalogue columns to return; all by default.

        Returns
        -------
        astropy.table.Table
            query, rank, id, ra, dec, distance, dissimilarity, survey and the catalogue's columns.
            Its ``meta`` gives the model, the database's version, and whether the search was exact.
        """
        k = DEFAULT_K if k is None and max_distance is None else k
        options = Options(
            k, offset, max_distance, rerank, approximate, nprobe, distinct_arcsec, components
        )
        like, unlike = (
            None if isinstance(x, list | tuple) and not x else x for x in (like, unlike)
        )
        together = like is not None or unlike is not None
        given = sum(value is not None for value in (image, id, position, code, like))
        on_mosaic = image is not None and position is not None
        if given - on_mosaic != 1 and not (together and given):
            raise QueryError(
                "Say what to search for with one of image, id, position, code or like."
            )
        if vector is not None and code is None:
            raise QueryError("A vector goes with a code. Give both.")
        with self._viewing() as view:
            selection = Selection(view, filters)
            shown = chosen_columns(view, columns, "id", "ra", "dec", "survey")
            reading = {
                "plane": plane,
                "extension": extension,
                "beam_arcsec": beam_arcsec,
                "beam_px": beam_px,
                "crop": crop,
            }
            read = ExampleReader(view, lambda: self.model, id_survey, match_radius_arcsec, reading)
            if on_mosaic:
                liked, position = read.around(image, position), None
            else:
                liked = [] if image is None else read.images(image)
            liked += [] if id is None else read.ids(id)
            liked += [] if position is None else read.positions(position)
            liked += [] if code is None else read.codes(code, vector)
            liked += [] if like is None else read.mixed(like)
            if together and not liked:
                raise QueryError("There is nothing to be like. Give at least one example.")
            unliked = [] if unlike is None else read.mixed(unlike)
            notes = read.finish()
            hits = searching.search(selection, liked, unliked if together else None, options, shown)
            hits.meta["skipped"] = read.skipped
            if notes:
                hits.meta["notes"] = notes + hits.meta.get("notes", [])
            return hits.attach(self, read.previews())

    def encode(
        self,
        image: Any,
        *,
        plane: int | None = None,
        beam_arcsec: float | None = None,
        beam_px: float | None = None,
        extension: int | None = None,
        crop: Sequence[float] | None = None,
        thumbnails: bool = False,
    ) -> tuple[list[str], "Encoded"]:
        """Encode images as a search does. Return the names of the usable ones, and their codes."""
        from cosfiredb.images.reading import CutoutReader

        reader = CutoutReader(extension, plane, beam_arcsec, beam_px, crop=crop)
        return encode_images(self.model, image, reader, thumbnails=thumbnails)[:2]

    def _records(
        self, view: ReadSnapshot, addresses: Indices, columns: Iterable[str] | None
    ) -> "Results":
        return to_astropy(view.split(addresses), chosen_columns(view, columns)).attach(self)

    def get(
        self, ids: Any, *, survey: Any = None, columns: Iterable[str] | None = None
    ) -> "Results":
        """Return the records of one id or several, in that order."""
        with self._viewing() as view:
            return self._records(view, locate_named(view, ids, survey), columns)

    def codes(self, ids: Any, *, survey: Any = None) -> tuple[Codes, Vectors]:
        """Return the stored codes and vectors of one id or several, a row each."""
        with self._viewing() as view:
            row_set = view.split(view.locate(ids, survey))
            return row_set.codes(), row_set.vectors()

    def lookup(self, ids: Any, *, survey: Any = None, columns: Sequence[str] = ()) -> pa.Table:
        """Say quickly which of many ids exist: ``place`` in ``ids``, ``id``, and ``columns``."""
        with self._viewing() as view:
            return view.lookup(ids, survey, columns)

    def around(
        self, ra_deg: ArrayLike, dec_deg: ArrayLike, radius_deg: float, *, columns: Sequence[str]
    ) -> pa.Table:
        """Return quickly the sources within a radius of many positions, and some a little beyond.

        It has ``id``, ``survey`` and ``columns``, and is for cross-matching.
        """
        ra, dec = np.atleast_1d(np.asarray(ra_deg, float), np.asarray(dec_deg, float))
        with self._viewing() as view:
            row_set = view.split(addresses_around(view, ra, dec, radius_deg))
            return pa.table(row_set.read_named(["id", "survey", *columns]))

    def nearest(
        self, position: Any, *, radius_arcsec: float = MATCH_RADIUS_ARCSEC, survey: Any = None
    ) -> "Results":
        """Return the record of the source that is nearest on the sky."""
        with self._viewing() as view:
            address = nearest_address(view, position, radius_arcsec, survey)
            return self._records(view, np.array([address]), None)

    def count(self, **filters: Unpack[Filters]) -> int:
        """Count the sources that pass the filters."""
        with self._viewing() as view:
            if all(value is None for value in filters.values()):
                return view.count
            selection = Selection(view, filters)
            return sum(len(selection.matching(index)) for index in range(len(view.segments)))

    def select(
        self,
        *,
        columns: Iterable[str] | None = None,
        limit: int | None = None,
        **filters: Unpack[Filters],
    ) -> "Results":
        """Return the records that pass the filters, in the order that they were added."""
        limit = None if limit is None else whole_number("limit", limit, 0)
        with self._viewing() as view:
            return self._records(view, Selection(view, filters).addresses(limit), columns)

    def _pieces(
        self, columns: Iterable[str] | None, chunk_rows: int, filters: Filters
    ) -> Iterator[tuple[RowSet, pa.Table]]:
        """Check the arguments now, and return an iterator over the view of this moment."""
        view, step = self._current(), whole_number("chunk_rows", chunk_rows, 1)
        selection, shown = Selection(view, filters), chosen_columns(view, columns)
        surveys = filters.get("survey")
        names = view.manifest.surveys if surveys is None else key_texts(surveys, "survey").tolist()
        schema = arrow_schema(view, shown, names)

        def tables() -> Iterator[tuple[RowSet, pa.Table]]:
            with self._viewing(view):
                for row_set in map(view.split, selection.in_chunks(step)):
                    yield row_set, to_arrow(row_set, shown, schema)

        return tables()

    def scan(
        self,
        *,
        columns: Iterable[str] | None = None,
        chunk_rows: int = CHUNK_ROWS,
        **filters: Unpack[Filters],
    ) -> Iterator[pa.Table]:
        """Like `select` in bounded memory: one Arrow table or more, all with the same schema."""
        return (table for _, table in self._pieces(columns, chunk_rows, filters))

    def chunks(
        self,
        *,
        columns: Iterable[str] | None = (),
        chunk_rows: int = CHUNK_ROWS,
        **filters: Unpack[Filters],
    ) -> Iterator[SourceChunk]:
        """Like `scan`, with row numbers, codes and vectors."""
        return (
            SourceChunk(row_set.numbers(), row_set.codes(), row_set.vectors(), table)
            for row_set, table in self._pieces(columns, chunk_rows, filters)
        )

    def take(self, rows: ArrayLike, *, columns: Iterable[str] | None = None) -> "Results":
        """Return the records that have these row numbers, in that order."""
        with self._viewing() as view:
            addresses = view.addresses_of(np.asarray(rows, np.int64).reshape(-1))
            if (addresses == MISSING).any():
                raise NotFoundError("A source has been removed or replaced. Read the rows again.")
            return self._records(view, addresses, columns)
