"""The public face: an open database. Each method documents a job, and hands it to a lower layer.

In the examples, ``db`` is "survey.db", open for writing. It holds 24 simulated sources in the
survey "sim". ``source_id`` is the id of one of them, and "source.fits" is a cutout.
"""

import os
import weakref
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import AbstractContextManager, contextmanager, nullcontext
from functools import lru_cache, partial
from pathlib import Path
from typing import TYPE_CHECKING, Any, Literal, Self, Unpack

import numpy as np
import pyarrow as pa
from numpy.typing import ArrayLike

from cosfiredb import storage
from cosfiredb.codes import CodeLayout, Codes, Vectors
from cosfiredb.columns.schema import Column
from cosfiredb.columns.tables import read_columns
from cosfiredb.discovery import labels as stored_labels
from cosfiredb.discovery.elsewhere import Spread, score_here
from cosfiredb.discovery.kinds.examples import kind_examples, list_kinds, previews
from cosfiredb.discovery.labels import DEFAULT_PROJECT
from cosfiredb.discovery.lookup import Anomaly, look_up
from cosfiredb.discovery.methods import Discovery
from cosfiredb.discovery.ranking import Page
from cosfiredb.discovery.reference import Method
from cosfiredb.discovery.renewal import ScoreRenewal
from cosfiredb.discovery.scores import score_arrivals
from cosfiredb.errors import InputError, ModelError, NotFoundError, QueryError
from cosfiredb.progress import Report, report_nothing
from cosfiredb.query import requests
from cosfiredb.query.examples import (
    MATCH_RADIUS_ARCSEC,
    ExampleReader,
    encode_images,
    nearest_address,
)
from cosfiredb.query.exporting import FaissIndex, to_faiss
from cosfiredb.query.matching import TableRows, match_rows
from cosfiredb.query.namesakes import locate_named
from cosfiredb.query.recall import measure_recall
from cosfiredb.query.requests import CHUNK_ROWS, DEFAULT_K, SourceChunk
from cosfiredb.query.searching import Options, whole_number
from cosfiredb.query.selection import Filters, Selection, number
from cosfiredb.query.tables import chosen_columns, to_astropy
from cosfiredb.ranges import Indices
from cosfiredb.storage import Derive, Findings, OnConflict, ReadSnapshot, Store, Transaction

if TYPE_CHECKING:
    from cosfiredb.discovery.atlas.table import Atlas
    from cosfiredb.discovery.samples.lists import Project
    from cosfiredb.encoders.model import Encoded, Model
    from cosfiredb.originals.cutouts import Cutouts
    from cosfiredb.originals.finding import Folders
    from cosfiredb.results.table import Lender, Results

PathLike = str | os.PathLike[str]


def resolved(path: PathLike) -> Path:
    try:
        return Path(os.path.realpath(Path(os.fsdecode(path)).expanduser()))
    except (TypeError, ValueError, RuntimeError) as error:
        raise InputError(f"{path!r:.100} is not a usable path. Name a folder.") from error


def _matching(view: ReadSnapshot, filters: Mapping[str, Any]) -> Indices:
    return Selection(view, filters).addresses()


@lru_cache(2)
def _stored_model(content: bytes, name: str) -> "Model":
    from cosfiredb.encoders.model import Model

    return Model.from_bytes(content, name=name)


class Database:
    """An open database, from `open` or `create`. Threads may share it, and it survives a fork.

    Each call that reads sees one commit. Each call that writes makes one commit, unless it is
    inside a `batch`, and raises `StorageError` if the database is open only for reading.

    ``**filters`` are ``where``, ``cone``, ``box``, ``moc``, ``galactic_latitude``, ``survey``,
    ``exclude`` and ``exclude_radius_arcsec``: see `Filters`. A wrong one raises `QueryError`.
    ``columns`` names the catalogue columns to return, and ``report`` is called with
    (stage, done, total) as a long job goes on.

    Attributes
    ----------
    path : pathlib.Path
        The database's folder.
    layout : CodeLayout
        The sizes of its codes and vectors.
    fingerprint : str or None
        That of its model. It is None if the codes are their owner's.
    derive : list
        Functions of (batch, codes, vectors, table) that return further columns for the sources
        being added, so that those are stored in the same commit.

    Examples
    --------
    >>> len(db), db.surveys, db.columns["flux_mjy"].unit
    (24, {'sim': 24}, 'mJy')
    """

    def __init__(self, store: Store, *, frozen_from: "Database | None" = None) -> None:
        self._opened, self._origin = store, frozen_from
        self._frozen_view = None if frozen_from is None else frozen_from._current()
        self._discovered = Discovery(store)
        self._model: Model | None = None
        self.path = store.folder
        self.layout: CodeLayout = store.first_manifest.layout
        self.fingerprint: str | None = store.first_manifest.fingerprint
        self.derive: list[Derive] = [score_arrivals]

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def __repr__(self) -> str:
        return f"<cosfiredb.Database {str(self.path)!r}, {self.layout.bits} bits>"

    def __reduce__(self) -> tuple[Any, ...]:
        """Another process gets the same database, open for reading."""
        return _reader, (self._store.folder,)

    def __len__(self) -> int:
        return self._current().count

    def __bool__(self) -> bool:
        return True

    def _require_live(self) -> None:
        if self._origin is not None:
            raise QueryError(
                "A frozen database only searches and reads records. Use the one that it came from."
            )

    @property
    def _store(self) -> Store:
        self._require_live()
        return self._opened

    @property
    def _discovery(self) -> Discovery:
        self._require_live()
        return self._discovered

    def _current(self) -> ReadSnapshot:
        return self._frozen_view or self._opened.view()

    def _records(
        self, view: ReadSnapshot, addresses: Indices, columns: Iterable[str] | None
    ) -> "Results":
        return to_astropy(view.split(addresses), chosen_columns(view, columns)).attach(self)

    def close(self) -> None:
        """Release the files and a writer's lock. Tables of results stay usable."""
        if self._origin is None:
            self._opened.close()

    def lender(self) -> "Lender":
        """Return a function that lends this database for a ``with`` block, even after `close`."""
        if self._origin is not None:
            return self._origin.lender()
        # The reference is weak so that a table of results does not keep a writer's lock.
        return partial(_lend, weakref.ref(self), self.path)

    def frozen(self) -> "Database":
        """Return a reader that keeps seeing this commit, whatever is written afterwards.

        It searches and reads records. Writing, labels, anomalies and thumbnails raise `QueryError`.

        Examples
        --------
        >>> before = db.frozen()
        >>> db.remove(source_id), len(db), len(before)
        (1, 23, 24)
        """
        return Database(self._opened, frozen_from=self)

    @property
    def version(self) -> int:
        """A number that goes up by one with each commit that changes sources."""
        return self._current().manifest.version

    @property
    def columns(self) -> Mapping[str, Column]:
        """Each column's kind, unit and description, by its name."""
        return dict(self._current().columns)

    @property
    def surveys(self) -> dict[str, int]:
        """The number of sources in each survey."""
        return dict(self._current().manifest.surveys)

    @property
    def model(self) -> "Model":
        """The model that made the codes. Without one, this raises `ModelError`."""
        if self._origin is not None:
            return self._origin.model
        if self._model is None:
            content = self._store.model_file()
            if content is None:
                raise ModelError(
                    f"{self.path} holds its owner's codes and no model, so it cannot encode "
                    "images. Search it by code, id or position."
                )
            self._model = _stored_model(content, f"the model in {self.path}")
        return self._model

    def info(self) -> dict[str, Any]:
        """Describe the database, in JSON values: its sources, columns, index and size in bytes.

        Examples
        --------
        >>> db.info()["index"]
        'flat'
        """
        return storage.describe(self._current())

    # Searching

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
        kind: Any = None,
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
        kind
            The name of a project, or of a built-in kind such as "wide-angle tail", whose examples
            are simulated. `kinds` lists them. It may go with ``like`` and ``unlike``.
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

        Raises
        ------
        InputError
            If an image or a code cannot be used.
        NotFoundError
            If no source has the id, or lies at the position.
        ModelError
            If an image is given to a database that has no model.

        Examples
        --------
        >>> hits = db.search(image="source.fits", k=3, where="flux_mjy > 0.1")
        >>> hits["rank"].tolist()
        [1, 2, 3]
        >>> source_id in db.search(id=source_id)["id"]
        False
        """
        k = DEFAULT_K if k is None and max_distance is None else k
        options = Options(
            k, offset, max_distance, rerank, approximate, nprobe, distinct_arcsec, components
        )
        query = {"image": image, "id": id, "position": position, "code": code, "vector": vector}
        reading: dict[str, Any] = {"plane": plane, "extension": extension, "crop": crop}
        reading |= {"beam_arcsec": beam_arcsec, "beam_px": beam_px}
        with self._current().diagnosing() as view:
            read = ExampleReader(view, lambda: self.model, id_survey, match_radius_arcsec, reading)
            named = None if kind is None else kind_examples(kind, read, self._opened)
            hits = requests.search(
                read, options, columns, filters, like=like, unlike=unlike, kind=named, **query
            )
            return hits.attach(self, previews(read, named))

    def kinds(self) -> list[dict[str, Any]]:
        """List what ``search(kind=...)`` takes: name, description, spellings and simulated.

        Examples
        --------
        >>> db.kinds()[0]["name"], db.search(kind="WAT").meta["simulated_examples"]
        ('wide-angle tail', True)
        """
        return list_kinds(self._opened, has_model=self.fingerprint is not None)

    def atlas(
        self,
        groups: int | None = None,
        *,
        seed: int | None = None,
        base: Any = None,
        components: bool = False,
        columns: Iterable[str] | None = (),
        report: Report = report_nothing,
        **filters: Unpack[Filters],
    ) -> "Atlas":
        """Map the shapes of the galaxies that pass the filters, and put them in groups.

        Parameters
        ----------
        groups, seed
            How many groups to make, from 1 to 200, and which random draw. They are 20 and 0 by
            default. The same sources and seed give the same atlas.
        base
            An earlier atlas, or the picture, page or table that it was saved as. Its map and its
            groups' numbers are kept, and sources that it did not have are placed on it.
        components
            List every row of a galaxy. Counts and typical members still take it once.

        Returns
        -------
        Atlas
            An astropy table of id, group, x, y, ra, dec, landmark and survey, which can also
            describe its groups, search from one, and save itself as a picture or a page.

        Raises
        ------
        QueryError
            If there is no source to fit a map to.
        InputError
            If ``base`` is not an atlas.

        Examples
        --------
        >>> atlas = db.atlas(groups=3)
        >>> atlas.summary()["group"].tolist()
        [1, 2, 3]
        >>> hits = atlas.search(2, k=5)
        >>> _ = db.label(atlas.examples(2), project="doubles")
        """
        from cosfiredb.discovery.atlas.table import Atlas, make_chart, whole_table

        chart = make_chart(self, filters, groups, seed, base, report)
        return Atlas.of(chart, whole_table(chart, filters, columns, components), self)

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
        """Encode images as a search does, without storing them.

        Parameters
        ----------
        image, plane, beam_arcsec, beam_px, extension, crop
            As in `search`, with its errors.
        thumbnails
            Also make a JPEG of each.

        Returns
        -------
        names : list of str
            Those of the usable images.
        encoded : Encoded
            Their codes, vectors and measured columns, a row each.

        Examples
        --------
        >>> names, encoded = db.encode("source.fits")
        >>> names, encoded.codes.shape == (1, db.layout.bits // 8)
        (['source'], True)
        """
        from cosfiredb.images.reading import CutoutReader

        reader = CutoutReader(extension, plane, beam_arcsec, beam_px, crop=crop)
        return encode_images(self.model, image, reader, thumbnails=thumbnails)[:2]

    # Reading records

    def get(
        self, ids: Any, *, survey: Any = None, columns: Iterable[str] | None = None
    ) -> "Results":
        """Return the records of one id or several, in that order.

        Parameters
        ----------
        ids
            One id or a sequence. Without ``survey``, an id may be written ``"SURVEY:ID"``.
        survey
            The survey of all the ids, or a sequence with that of each.

        Raises
        ------
        NotFoundError
            If an id is unknown.
        QueryError
            If an id is in several surveys, and none is named.

        Examples
        --------
        >>> db.get(source_id)["ra"].unit
        Unit("deg")
        """
        with self._current().diagnosing() as view:
            return self._records(view, locate_named(view, ids, survey), columns)

    def codes(self, ids: Any, *, survey: Any = None) -> tuple[Codes, Vectors]:
        """Return stored codes (uint8) and vectors (int8), a row for each id. See `get`.

        Examples
        --------
        >>> codes, vectors = db.codes(source_id)
        >>> db.search(code=codes[0], k=1)["distance"].tolist()
        [0]
        """
        with self._current().diagnosing() as view:
            row_set = view.split(view.locate(ids, survey))
            return row_set.codes(), row_set.vectors()

    def to_faiss(self, **filters: Unpack[Filters]) -> FaissIndex:
        """Copy the codes of the sources that pass the filters into a FAISS index.

        Returns
        -------
        index, ids
            An ``IndexBinaryFlat`` or, if the database has one, an ``IndexBinaryIVF``. Its label
            ``n`` stands for ``ids[n]``. An id that is in several surveys is written ``SURVEY:ID``.

        Examples
        --------
        >>> index, ids = db.to_faiss()
        >>> distances, labels = index.search(db.codes(source_id)[0], 3)
        >>> int(distances[0, 0]), source_id in ids[labels[0]]
        (0, True)
        """
        with self._current().diagnosing() as view:
            return to_faiss(Selection(view, filters))

    def thumbnails(self, ids: Any, *, survey: Any = None) -> list[bytes | None]:
        """Return each source's JPEG, or None if it has none or is not here. See `get`.

        Examples
        --------
        >>> [jpeg is None for jpeg in db.thumbnails([source_id, "nobody"])]
        [False, True]
        """
        return storage.read_thumbnails(self._store, ids, survey)

    def cutouts(
        self,
        ids: Any,
        *,
        survey: Any = None,
        size_arcsec: float | None = None,
        images: "Folders" = None,
        missing_ok: bool = False,
    ) -> "Cutouts":
        """Return FITS cutouts of sources, with their original images' own pixels.

        Parameters
        ----------
        ids, survey
            One id or several, or any table that has the column ``id``, such as a search's hits.
        size_arcsec
            The side of every cutout. By default each is sized to its galaxy.
        images
            One folder or several, in which to look for images that have moved.
        missing_ok
            Leave out the sources whose images cannot be found, and list them in ``missing``.

        Returns
        -------
        Cutouts
            A sequence of astropy HDUs in the order of ``ids``, with `save` and `save_sheet`.

        Raises
        ------
        InputError
            If images have moved, changed or gone. It names them.

        Examples
        --------
        >>> cutouts = db.cutouts(db.search(id=source_id, k=3), size_arcsec=90)
        >>> cutouts[0].header["BUNIT"].lower(), len(cutouts.save("cutouts"))
        ('jy/beam', 3)
        """
        from cosfiredb.originals.cutouts import Cutouts

        return Cutouts(
            self, ids, survey=survey, size_arcsec=size_arcsec, images=images, missing_ok=missing_ok
        )

    def lookup(self, ids: Any, *, survey: Any = None, columns: Sequence[str] = ()) -> pa.Table:
        """Say quickly which of many ids exist. The arguments are those of `get`.

        Returns
        -------
        pyarrow.Table
            For each id that exists: ``place``, its index in ``ids``; ``id``; and ``columns``.

        Examples
        --------
        >>> db.lookup(["nobody", source_id])["place"].to_pylist()
        [1]
        """
        with self._current().diagnosing() as view:
            return view.lookup(ids, survey, columns)

    def match(self, table: Any, *, radius_arcsec: float = 5.0) -> pa.Table:
        """Find the sources that a table's rows mean, even if the ids have since changed.

        A row is the source that its position matches by the rule of `cosfiredb.sky.crossmatch`.
        Failing that, an equal id counts if either has no position or they lie within the radius.
        An equal name that is not a number counts within 10 arcmin, unless some row shows that
        the ids have shifted.

        Parameters
        ----------
        table
            It has ``id``, or ``ra`` and ``dec`` in ICRS degrees, or all three. A ``survey`` cell
            that names a survey of this database limits its row to that one.
        radius_arcsec
            How far from a row the source with its id may lie.

        Returns
        -------
        pyarrow.Table
            ``place``, the row's index in ``table``, and the source's ``id`` and ``survey``. A row
            that is matched by an id that several surveys have appears once for each.

        Raises
        ------
        QueryError
            If the table has neither ids nor positions.

        Examples
        --------
        >>> record = db.get(source_id)
        >>> old = {"id": ["17"], "ra": record["ra"], "dec": record["dec"]}
        >>> db.match(old)["id"].to_pylist() == [source_id]
        True
        """
        with self._current().diagnosing() as view:
            rows = TableRows.of(view, read_columns(table))
            indices, addresses = match_rows(view, rows, number("radius_arcsec", radius_arcsec))
            return pa.table({"place": indices} | view.split(addresses).read_named(["id", "survey"]))

    def around(
        self, ra_deg: ArrayLike, dec_deg: ArrayLike, radius_deg: float, *, columns: Sequence[str]
    ) -> pa.Table:
        """Return quickly the sources within a radius of many positions, and some a little beyond.

        Returns
        -------
        pyarrow.Table
            ``id``, ``survey`` and ``columns``, as candidates for a cross-match.

        Examples
        --------
        >>> len(db.around([180.0], [45.0], 2.0, columns=["ra", "dec"]))
        24
        """
        ra, dec = np.atleast_1d(np.asarray(ra_deg, float), np.asarray(dec_deg, float))
        with self._current().diagnosing() as view:
            row_set = view.split(storage.addresses_around(view, ra, dec, radius_deg))
            return pa.table(row_set.read_named(["id", "survey", *columns]))

    def nearest(
        self, position: Any, *, radius_arcsec: float = MATCH_RADIUS_ARCSEC, survey: Any = None
    ) -> "Results":
        """Return the record of the source that is nearest on the sky.

        Parameters
        ----------
        position
            Text, ``(ra, dec)`` in ICRS degrees, or a ``SkyCoord``.
        radius_arcsec, survey
            How far to look, and in which surveys.

        Raises
        ------
        NotFoundError
            If no source lies within the radius.

        Examples
        --------
        >>> len(db.nearest("12:00:00 +45:00:00", radius_arcsec=3600))
        1
        """
        with self._current().diagnosing() as view:
            address = nearest_address(view, position, radius_arcsec, survey)
            return self._records(view, np.array([address]), None)

    def count(self, **filters: Unpack[Filters]) -> int:
        """Count the sources that pass the filters.

        Examples
        --------
        >>> db.count(cone=(180.0, 45.0, 2.0))
        24
        """
        with self._current().diagnosing() as view:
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
        """Return up to ``limit`` records that pass the filters, in the order that they were added.

        Examples
        --------
        >>> len(db.select(columns=["id", "flux_mjy"], limit=5, survey="sim"))
        5
        """
        limit = None if limit is None else whole_number("limit", limit, 0)
        with self._current().diagnosing() as view:
            return self._records(view, Selection(view, filters).addresses(limit), columns)

    def scan(
        self,
        *,
        columns: Iterable[str] | None = None,
        chunk_rows: int = CHUNK_ROWS,
        **filters: Unpack[Filters],
    ) -> Iterator[pa.Table]:
        """Like `select` in bounded memory: one Arrow table or more, all with the same schema.

        Examples
        --------
        >>> sum(len(table) for table in db.scan(chunk_rows=10))
        24
        """
        pieces = requests.in_chunks(self._current(), columns, chunk_rows, filters)
        return (table for _, table in pieces)

    def chunks(
        self,
        *,
        columns: Iterable[str] | None = (),
        chunk_rows: int = CHUNK_ROWS,
        **filters: Unpack[Filters],
    ) -> Iterator[SourceChunk]:
        """Like `scan`, in chunks of ``rows`` (row numbers), ``codes``, ``vectors`` and ``table``.

        Examples
        --------
        >>> np.concatenate([chunk.codes for chunk in db.chunks()]).dtype
        dtype('uint8')
        """
        return (
            SourceChunk(row_set.numbers(), row_set.codes(), row_set.vectors(), table)
            for row_set, table in requests.in_chunks(self._current(), columns, chunk_rows, filters)
        )

    def take(self, rows: ArrayLike, *, columns: Iterable[str] | None = None) -> "Results":
        """Return the records that have these row numbers, from `chunks`, in that order.

        Raises
        ------
        NotFoundError
            If a source has since been removed, updated or replaced.
        """
        with self._current().diagnosing() as view:
            addresses = view.addresses_of(np.asarray(rows, np.int64).reshape(-1))
            if (addresses == storage.MISSING).any():
                raise NotFoundError("A source has been removed or replaced. Read the rows again.")
            return self._records(view, addresses, columns)

    # Anomalies and labels

    def anomalies(
        self,
        *,
        top: int = 20,
        offset: int = 0,
        project: str | None = None,
        method: Method | None = None,
        for_size: bool = False,
        k: int | None = None,
        exact: bool = False,
        keep_flagged: bool = False,
        components: bool = False,
        distinct_arcsec: float | None = None,
        columns: Iterable[str] | None = None,
        report: Report | None = None,
        **filters: Unpack[Filters],
    ) -> "Results":
        """Rank the sources that pass the filters by how unusual they are in the whole database.

        Parameters
        ----------
        project
            Rank instead by the interest, from 1 to 5, that is learnt from this project's labels.
        method
            "knn" is the mean distance to a source's neighbours, "lof" its local outlier factor,
            and "balanced" lies between them. By default, the stored score: that is "knn".
        for_size
            Rank by how odd a source is for its size: its score less the median score of the
            sources that have a like ``extent_beams``.
        k, exact
            Rank by the mean distance to the ``k`` nearest sources of the whole database, and not
            of its sample. Only the most unusual are measured, unless ``exact``.
        keep_flagged
            Do not lower the scores of noise, sidelobes, stripes and sources cut by a blank edge.
        components
            List every row of a galaxy, and not just its main row.
        distinct_arcsec
            Also leave out sources this close to a listed one, or within its size.

        Returns
        -------
        astropy.table.Table
            rank, id, ra, dec, score, percentile, flag, survey and the catalogue's columns.

        Raises
        ------
        NotFoundError
            If the project has no labels.
        QueryError
            If the arguments do not go together.

        Examples
        --------
        >>> db.anomalies(top=3)["rank"].tolist()
        [1, 2, 3]
        """
        page = Page(top, offset, distinct_arcsec, columns, components)
        return self._discovery.anomalies(
            page,
            filters,
            project=project,
            method=method,
            for_size=for_size,
            k=k,
            exact=exact,
            keep_flagged=keep_flagged,
            report=report,
        ).attach(self)

    def anomaly(
        self,
        *,
        image: Any = None,
        id: Any = None,
        position: Any = None,
        code: Any = None,
        vector: ArrayLike | None = None,
        k: int = 10,
        id_survey: str | None = None,
        match_radius_arcsec: float = MATCH_RADIUS_ARCSEC,
        plane: int | None = None,
        beam_arcsec: float | None = None,
        beam_px: float | None = None,
        extension: int | None = None,
        components: bool = False,
        columns: Iterable[str] | None = None,
    ) -> Anomaly:
        """Return one source's anomaly score, its percentile, and its ``k`` nearest sources.

        The source is named as in `search`. A stored one's percentile is in its own survey; an
        image's is in ``id_survey`` if that is given, and otherwise in the whole database.

        Returns
        -------
        Anomaly
            Its ``score``, ``percentile`` (0 to 100), ``flag`` and table of ``neighbours``.

        Examples
        --------
        >>> found = db.anomaly(id=source_id, k=3)
        >>> 0 <= found.percentile <= 100, len(found.neighbours)
        (True, 3)
        """
        scores = self._discovery.scores()
        query = {"image": image, "id": id, "position": position, "code": code, "vector": vector}
        reading = {"plane": plane, "beam_arcsec": beam_arcsec}
        reading |= {"extension": extension, "beam_px": beam_px}
        with scores.view.diagnosing() as view:
            read = ExampleReader(view, lambda: self.model, id_survey, match_radius_arcsec, reading)
            found = look_up(scores, read, query, k, columns, components)
        if image is not None and (notes := read.finish()):
            found.neighbours.meta["notes"] = notes
        found.neighbours.attach(self, read.previews())
        return found

    def ordinary_neighbours(
        self, ids: Any, *, survey: Any = None, k: int = 5, components: bool = False
    ) -> "Results":
        """Return the ``k`` ordinary sources nearest in shape to each id, as the hits of a search.

        ``ids`` and ``survey`` are as in `get`, with its errors. ``components`` is as in `search`.

        Examples
        --------
        >>> len(db.ordinary_neighbours(source_id, k=2))
        2
        """
        return self._discovery.ordinary_neighbours(ids, survey, k, components).attach(self)

    def scores_are_due(self) -> bool:
        """Say whether `store_scores` has anything to do."""
        return self._discovery.scores_are_due()

    def store_scores(
        self, *, force: bool = False, report: Report | None = None, spread: Spread = score_here
    ) -> bool:
        """Store every source's ``anomaly_score``, if it is due. Say whether it was.

        From then on, sources are scored as they are added. It is due again when the database has
        changed by half, or at any change while it is small. Ingestion calls this by itself.
        A writer that waits meanwhile gets its turn, and the sources that it adds are scored too.
        Ingestion passes a ``spread`` that hands the work to its workers.

        Examples
        --------
        >>> db.store_scores(force=True), db.count(where="anomaly_score is not null")
        (True, 24)
        """
        return self._discovery.store_scores(self, force, report, spread)

    def renew_scores(
        self, *, report: Report | None = None, spread: Spread = score_here
    ) -> ScoreRenewal:
        """Start the work of `store_scores`, for a caller that has other things to do meanwhile.

        This handle may be a reader. Call the result's ``step()`` until it returns True, and then
        its ``store(writer)``. Only that last call needs the writer's lock.
        """
        return self._discovery.renew_scores(report, spread)

    def label(
        self,
        scores: Any,
        *,
        project: str = DEFAULT_PROJECT,
        survey: Any = None,
        missing_ok: bool = False,
    ) -> int:
        """Store scores from 1 (dull) to 5 in one commit, over earlier ones. Return how many.

        A score counts for every row of its galaxy, and replaces the galaxy's earlier one.

        Parameters
        ----------
        scores
            A mapping from id to score, or a table with ``id``, ``score`` and perhaps ``survey``.
        missing_ok
            Accept ids that are not in the database. Their labels wait for them if their survey
            is given, and are otherwise passed over.

        Raises
        ------
        InputError
            If a score is not a whole number from 1 to 5, or a source is given two.
        NotFoundError
            If an id is unknown, unless ``missing_ok``.

        Examples
        --------
        >>> db.label({source_id: 5}, project="rings")
        1
        >>> db.projects(), db.labels("rings")["score"].tolist()
        ({'rings': 1}, [5])
        >>> db.unlabel(source_id, project="rings")
        1
        """
        with self.batch() as batch:
            return stored_labels.put_labels(batch, scores, project, survey, missing_ok=missing_ok)

    def unlabel(self, ids: Any, *, project: str = DEFAULT_PROJECT, survey: Any = None) -> int:
        """Take back the labels of these rows' galaxies, in one commit. Return how many."""
        with self.batch() as batch:
            return stored_labels.drop_labels(batch, ids, project, survey)

    def labels(
        self,
        project: str = DEFAULT_PROJECT,
        *,
        ids: Any = None,
        survey: Any = None,
        components: bool = False,
    ) -> "Results":
        """Return a project's labels: id, survey, score, ra, dec and present.

        Parameters
        ----------
        ids
            Give only the label that counts for each one's galaxy, which may be another row's.
        components
            List every row of a labelled galaxy, with the score that counts for it.
        """
        view, labels = self._current(), stored_labels.read_labels(self._store, project)
        labels = stored_labels.chosen_labels(view, labels, ids, survey, components)
        return stored_labels.labels_table(view, labels, project).attach(self)

    def projects(self) -> dict[str, int]:
        """Return the number of labels in each project."""
        return stored_labels.count_projects(self._store)

    def suggest(
        self,
        project: str = DEFAULT_PROJECT,
        *,
        top: int = 10,
        keep_flagged: bool = False,
        components: bool = False,
        distinct_arcsec: float | None = None,
        columns: Iterable[str] | None = None,
        **filters: Unpack[Filters],
    ) -> "Results":
        """Propose unlabelled sources to look at next. With no labels yet, the most unusual.

        The arguments and the table are those of `anomalies`.

        Examples
        --------
        >>> _ = db.label({source_id: 5}, project="rings")
        >>> source_id in db.suggest("rings", top=5)["id"]
        False
        """
        page = Page(top, 0, distinct_arcsec, columns, components)
        return self._discovery.by_interest(project, page, True, keep_flagged, filters).attach(self)

    # Samples

    def sample(
        self,
        project: str = DEFAULT_PROJECT,
        top: int | None = None,
        purity: float | None = None,
        *,
        columns: Iterable[str] | None = None,
        **filters: Unpack[Filters],
    ) -> "Results":
        """List galaxies by the probability that they are a project's members, scored 4 or 5.

        Parameters
        ----------
        top, purity
            List this many, or as many as have this mean probability. With neither, list all.

        Returns
        -------
        astropy.table.Table
            rank, id, ra, dec, probability, given, survey and the catalogue's columns. Its ``meta``
            has the method and, after an `audit`, the purity and completeness.

        Raises
        ------
        NotFoundError
            If the project has no labels.
        QueryError
            If it has no member, or both cuts are given.

        Examples
        --------
        >>> _ = db.label({source_id: 5}, project="rings")
        >>> float(db.sample("rings", top=5)["probability"][0])
        1.0
        """
        from cosfiredb.discovery.samples.audits import sample

        with self._project(project, filters) as learnt:
            return sample(learnt, top, purity, columns).attach(self)

    def sample_next(
        self,
        project: str = DEFAULT_PROJECT,
        *,
        top: int = 10,
        columns: Iterable[str] | None = None,
        **filters: Unpack[Filters],
    ) -> "Results":
        """Propose the galaxies whose labels would teach `sample` most, in a table like its own.

        ``meta["settled"]`` says whether more labels have stopped helping.

        Examples
        --------
        >>> _ = db.label({source_id: 5}, project="rings")
        >>> db.sample_next("rings", top=3).meta["settled"]
        False
        """
        with self._project(project, filters) as learnt:
            return learnt.proposals(top, columns).attach(self)

    def audit(
        self,
        project: str = DEFAULT_PROJECT,
        count: int = 100,
        top: int | None = None,
        purity: float | None = None,
        *,
        columns: Iterable[str] | None = None,
        **filters: Unpack[Filters],
    ) -> "Results":
        """Draw ``count`` random galaxies to judge with `label`, and store the draw.

        Their labels never train. Once all have one, `sample` gives its purity and completeness.
        The other arguments and the errors are those of `sample`. With no cut, the draw suits a
        list of the expected number of members.

        Examples
        --------
        >>> _ = db.label({source_id: 5}, project="rings")
        >>> drawn = db.audit("rings", 8, top=5)
        >>> _ = db.label(dict.fromkeys(drawn["id"], 1), project="rings")
        >>> db.sample("rings", top=5).meta["purity"]
        0.2
        """
        from cosfiredb.discovery.samples.audits import draw_audit

        with self.batch() as batch, self._project(project, filters) as learnt:
            return draw_audit(batch, learnt, count, top, purity, columns).attach(self)

    @contextmanager
    def _project(self, name: str, filters: Filters) -> Iterator["Project"]:
        from cosfiredb.discovery.samples.lists import Project

        with self._store.view().diagnosing():
            yield Project(self._store, name, filters)

    # Writing

    def batch(self) -> AbstractContextManager[Transaction]:
        """Group changes into one durable commit, which an exception in the block abandons.

        Inside the block, this thread's calls of `add` and the like join the batch.

        Examples
        --------
        >>> with db.batch() as batch:
        ...     removed = batch.remove(source_id)
        ...     batch.put_state("cleaned", {"removed": removed})
        >>> db.get_state("cleaned")
        {'removed': 1}
        """
        return storage.open_transaction(self._store, match=_matching, derive=self.derive)

    def add(
        self,
        table: Any,
        *,
        codes: ArrayLike,
        vectors: ArrayLike | None = None,
        thumbnails: Sequence[bytes | None] | None = None,
        survey: str | None = None,
        on_conflict: OnConflict = "error",
        fingerprint: str | None = None,
    ) -> int:
        """Add sources with their codes, and return how many were written.

        Parameters
        ----------
        table
            An astropy, Arrow or pandas table, or a dict of columns. It needs ``id``. ``ra`` and
            ``dec`` are ICRS degrees. NaN and masked values are null.
        codes, vectors
            uint8 (n, bits / 8), and int8 (n, vector_bytes) if the database has vectors.
        thumbnails
            A JPEG, or None, for each row.
        survey
            The survey of all rows. Otherwise a ``survey`` column gives it, or it is "default".
        on_conflict : {"error", "skip", "replace"}
            What to do with a (survey, id) that is already there, or that the table repeats.
        fingerprint
            That of the model which made the codes. A database that has a model needs it.

        Raises
        ------
        InputError
            If the table, codes or vectors do not fit, or an id conflicts.
        ModelError
            If the fingerprint is not the database's.

        Examples
        --------
        >>> with cosfiredb.create("mine.db", bits=16) as mine:
        ...     mine.add({"id": ["a", "b"]}, codes=np.uint8([[0, 1], [255, 1]]))
        2
        """
        with self.batch() as batch:
            return batch.add(
                table,
                codes=codes,
                vectors=vectors,
                thumbnails=thumbnails,
                survey=survey,
                on_conflict=on_conflict,
                fingerprint=fingerprint,
            )

    def update(
        self,
        table: Any,
        *,
        survey: str | None = None,
        codes: ArrayLike | None = None,
        vectors: ArrayLike | None = None,
        fingerprint: str | None = None,
    ) -> int:
        """Change the table's columns, and the codes if given, of sources that exist.

        A value that is set here is the user's own, and outlasts later versions of its catalogue.
        The arguments are those of `add`. It returns how many sources it changed.

        Raises
        ------
        NotFoundError
            If an id is unknown.

        Examples
        --------
        >>> db.update({"id": [source_id], "redshift": [0.3]}), db.count(where="redshift > 0")
        (1, 1)
        """
        with self.batch() as batch:
            return batch.update(
                table, survey=survey, codes=codes, vectors=vectors, fingerprint=fingerprint
            )

    def remove(
        self, ids: Any = None, *, missing_ok: bool = False, **filters: Unpack[Filters]
    ) -> int:
        """Remove the sources that have these ids and pass these filters. Return how many.

        A database that has a model remembers them, so that ingesting does not bring them back.

        Raises
        ------
        NotFoundError
            If an id is unknown, unless ``missing_ok``.
        QueryError
            If neither ids nor a filter is given.

        Examples
        --------
        >>> db.remove([source_id, "nobody"], missing_ok=True)
        1
        """
        with self.batch() as batch:
            return batch.remove(ids, missing_ok=missing_ok, **filters)

    def set_scores(self, name: str, rows: ArrayLike, values: ArrayLike) -> None:
        """Set a float32 column by row number, without rewriting records. NaN is null.

        Row numbers come from `chunks`. Those of sources since removed are passed over.

        Examples
        --------
        >>> for chunk in db.chunks():
        ...     db.set_scores("first_byte", chunk.rows, chunk.codes[:, 0])
        >>> db.count(where="first_byte >= 0")
        24
        """
        with self.batch() as batch:
            batch.set_scores(name, rows, values)

    def put_state(self, key: str, value: Any) -> None:
        """Store a JSON value under a name, or delete it with None.

        Examples
        --------
        >>> db.put_state("notes/a", [1, 2])
        >>> db.get_state("notes/a"), db.state("notes/")
        ([1, 2], {'notes/a': [1, 2]})
        """
        with self.batch() as batch:
            batch.put_state(key, value)

    def get_state(self, key: str, default: Any = None) -> Any:
        """Return the JSON value that is stored under a name, or the default."""
        return self.get_states([key]).get(key, default)

    def get_states(self, names: Iterable[str]) -> dict[str, Any]:
        """Return the stored JSON values of those names that have one."""
        return self._store.get_states(names)

    def state(self, prefix: str = "") -> dict[str, Any]:
        """Return the stored JSON values whose names start with ``prefix``."""
        return self._store.state(prefix)

    def put_blob(self, name: str, content: bytes | None) -> None:
        """Store bytes under a name, or delete them with None.

        Examples
        --------
        >>> db.put_blob("notes", b"checked")
        >>> db.blob("notes"), "notes" in db.blob_names()
        (b'checked', True)
        """
        with self.batch() as batch:
            batch.put_blob(name, content)

    def blob(self, name: str) -> bytes | None:
        """Return the bytes that are stored under a name, or None."""
        return self._store.blob(name)

    def blob_names(self) -> list[str]:
        """Return the names of the stored blobs."""
        return self._store.blob_names()

    def writer_waiting(self) -> bool:
        """Say whether another writer is waiting, so that a long job can `give_way` soon."""
        return self._store.require_writer().is_wanted()

    def give_way(self) -> bool:
        """Let a waiting writer have its turn. A long job calls this between its batches.

        It takes the lock back afterwards, however long that takes. Inside a batch it does nothing.

        Returns
        -------
        bool
            Whether the lock was let go, in which case anything in the database may have changed.
        """
        return self._store.give_way()

    def is_at_path(self) -> bool:
        """Say whether `path` still leads to this database: it was not moved, swapped or deleted."""
        return self._store.is_at_path()

    # Maintenance

    def reindex(
        self,
        index: Literal["flat", "ivf"] | None = None,
        *,
        lists: int | None = None,
        report: Report = report_nothing,
    ) -> None:
        """Merge segments and purge removed sources. No exact result changes.

        Other writers get turns meanwhile.

        Parameters
        ----------
        index
            The type to have afterwards; by default the present one.
        lists
            How many inverted lists to train for "ivf". Their recall is then measured.

        Raises
        ------
        StorageError
            If a batch is open, or an empty database is to be given lists.

        Examples
        --------
        >>> db.reindex("ivf", lists=2)
        >>> db.info()["index"]
        'ivf'
        """
        lists = None if lists is None else whole_number("lists", lists, 1)
        storage.reindex(self._store, index, lists, measure_recall, report)

    def snapshot(self, path: PathLike) -> int:
        """Copy the latest commit to a new folder, even under a writer. Return its version.

        Raises
        ------
        StorageError
            If the folder is in use, or cannot be written.

        Examples
        --------
        >>> db.snapshot("backup.db") == db.version
        True
        """
        return storage.write_snapshot(self._store, resolved(path)).version

    def check(self, *, repair: bool = False, report: Report = report_nothing) -> Findings:
        """Verify every checksum, and that the segments agree with the records.

        Parameters
        ----------
        repair
            Rebuild damaged segments from the records. This needs ``mode="w"``.

        Returns
        -------
        Findings
            ``ok``, the ``problems`` that remain, and the files that were ``repaired``.

        Examples
        --------
        >>> db.check().ok
        True
        """
        if not repair:
            return storage.check(self._store, report)
        with self._store.maintaining():
            return storage.repair(self._store, report)


def _lend(handle: Callable[[], Database | None], folder: Path) -> AbstractContextManager[Database]:
    database = handle()
    return nullcontext(database) if database and database._store.is_open else _reader(folder)


def _reader(folder: Path) -> Database:
    return Database(Store(folder, writable=False, wait_s=0))
