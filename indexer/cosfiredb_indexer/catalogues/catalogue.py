"""A catalogue, streamed as rows with our columns first and its own after."""

import os
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Self

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from cosfiredb.images.files import InputFile
from cosfiredb_indexer.catalogues.cells import Numbers, is_missing, to_numbers, to_text
from cosfiredb_indexer.catalogues.columns import Columns
from cosfiredb_indexer.catalogues.formats.raw import Batch
from cosfiredb_indexer.catalogues.ids import UniqueIds, ids_from_paths, ids_from_positions
from cosfiredb_indexer.catalogues.options import DECIMAL_MARKS, CatalogueOptions
from cosfiredb_indexer.catalogues.recognition import recognise
from cosfiredb_indexer.catalogues.tables import (
    CHUNK_ROWS,
    bounded_batches,
    open_table,
    typed_cells,
    unique_names,
)

MAX_ID_CHARS = 256
REJECTED_SCHEMA = pa.schema([("row", pa.int64()), ("id", pa.string()), ("reason", pa.string())])
_UNITS = {
    "ra": "deg",
    "dec": "deg",
    "flux_mjy": "mJy",
    "peak_mjy": "mJy",
    "size_arcsec": "arcsec",
}
_RESERVED = ("id", *_UNITS, "survey", "path", "label")
_STAND_INS = (-99.0, -999.0, -9999.0, -99.99, -999.9, -999.99)  # for a value that is missing
_SAMPLE_ROWS = 1000


@dataclass(frozen=True)
class Chunk:
    """Some consecutive rows of a catalogue.

    Attributes
    ----------
    rows
        The usable ones, with the catalogue's `schema`. `_row` counts rows from 1, blank ones aside.
    rejected
        The others: `row`, `id` and `reason`. Before any colon, a reason is the same for many rows.
    """

    rows: pa.Table
    rejected: pa.Table


class Catalogue:
    """An open catalogue. Get one from `open_catalogue`.

    Attributes
    ----------
    recognised
        What was understood of it, and what the user should be told.
    schema
        id, ra, dec, flux_mjy, peak_mjy, size_arcsec; path and label if it has them; its other
        columns, with any unit in the field's metadata; and _row.
    """

    def __init__(self, file: InputFile, options: CatalogueOptions) -> None:
        self._file, self.name = file, file.name
        self._table = table = open_table(file, decimal=DECIMAL_MARKS.get(options.decimal or ""))
        first = next(bounded_batches(table, _SAMPLE_ROWS), None)
        sample = first.columns if first else [pa.array([], field.kind) for field in table.fields]
        self._roles, self.recognised = recognise(Columns(file.name, table, sample, options))
        self._standing_messages = list(self.recognised.messages)
        self._others = [place for place in range(len(table.fields)) if not self._is_ours(place)]
        own = [table.fields[place] for place in self._others]
        given = [table.fields[place].name or f"col{place + 1}" for place in self._others]
        names = unique_names(given, reserved=_RESERVED)
        self.schema = pa.schema(
            [
                pa.field("id", pa.string()),
                *(pa.field(name, pa.float64(), metadata={"unit": u}) for name, u in _UNITS.items()),
                *(pa.field(name, pa.string()) for name in self._roles.texts),
                *(field.to_arrow(name) for field, name in zip(own, names, strict=True)),
                pa.field("_row", pa.int64()),
            ]
        )

    def _is_ours(self, place: int) -> bool:
        """Whether one of our columns has this one's name and contents, and so stands for it."""
        roles = self._roles
        sources = {"id": roles.id, **roles.texts}
        sources |= {ours: used[0].place for ours, used in roles.measures.items() if used}
        if roles.positions and roles.positions.form == "pair":
            sources["ra"], sources["dec"] = roles.positions.places
        return sources.get(self._table.fields[place].name.lower()) == place

    def chunks(self, rows: int = CHUNK_ROWS) -> Iterator[Chunk]:
        """The rows from the top, at most so many at a time, and fewer if they are wide."""
        unique, unread, done = UniqueIds(), _Unread(), 0
        for batch in bounded_batches(self._table, rows):
            yield self._convert(batch, done, unique, unread)
            done += len(batch)
        self.recognised.rows = done
        messages = unread.messages()
        if unique.renamed:
            messages.append(
                f"{unique.renamed:,} of its rows have the id of another source above them, and "
                f"are kept under ids like {unique.example!r}. Choose other ids with --id-column."
            )
        self.recognised.messages = self._standing_messages + [f"{self.name}: {m}" for m in messages]

    def read(self) -> Chunk:
        """Every row at once."""
        chunks = [Chunk(self.schema.empty_table(), REJECTED_SCHEMA.empty_table()), *self.chunks()]
        return Chunk(
            pa.concat_tables(chunk.rows for chunk in chunks),
            pa.concat_tables(chunk.rejected for chunk in chunks),
        )

    def _convert(self, batch: Batch, done: int, unique: UniqueIds, unread: "_Unread") -> Chunk:
        table, count = self._table, len(batch)
        numbers = np.arange(done + 1, done + count + 1)
        typed = {
            place: typed_cells(self._file, table, table.fields[place], batch.columns[place])
            for place in self._others
        }
        texts = {ours: to_text(batch.columns[place]) for ours, place in self._roles.texts.items()}
        reasons = _Reasons(count)
        faults = np.zeros(count, bool)
        faults[list(batch.faults)] = True
        reasons.add(faults, pa.array([why for _, why in sorted(batch.faults.items())], pa.string()))

        ra, dec = self._read_positions(batch, texts.get("path"), reasons)
        ids = self._read_ids(batch, ra, dec, texts.get("path"))
        too_long = np.asarray(pc.greater(pc.utf8_length(ids), MAX_ID_CHARS).fill_null(False))
        reasons.add(too_long & reasons.clear, f"has an id of over {MAX_ID_CHARS} characters")
        clear = reasons.clear.copy()
        paths = texts["path"].filter(clear) if "path" in texts else None
        settled, repeats = unique.settle(ids.filter(clear), ra[clear], dec[clear], paths)
        repeated = np.zeros(count, bool)
        repeated[clear] = repeats
        reasons.add(repeated, "repeats an earlier row")

        measures = [
            self._measure(ours, batch, typed, unread, done) for ours in self._roles.measures
        ]
        columns = [pa.array(values, from_pandas=True) for values in (ra, dec, *measures)]
        columns += [*texts.values(), *typed.values(), pa.array(numbers)]
        if reasons.clear.all():
            rows = pa.table([settled, *columns], schema=self.schema)
            return Chunk(rows, REJECTED_SCHEMA.empty_table())
        kept = [settled.filter(~repeats), *(cells.filter(reasons.clear) for cells in columns)]
        rejected = [numbers, pc.utf8_slice_codeunits(ids, 0, MAX_ID_CHARS), reasons.text]
        return Chunk(
            pa.table(kept, schema=self.schema),
            pa.table(rejected, schema=REJECTED_SCHEMA).filter(~reasons.clear),
        )

    def _read_positions(
        self, batch: Batch, paths: pa.Array | None, reasons: "_Reasons"
    ) -> tuple[Numbers, Numbers]:
        positions, count = self._roles.positions, len(batch)
        ra, dec = np.full((2, count), np.nan)
        if positions:
            ra, dec = positions.read(batch.columns, self._table.decimal)
        unplaced = np.isnan(ra) & reasons.clear
        if unplaced.any():
            has_path = np.asarray(paths.is_valid()) if paths is not None else np.zeros(count, bool)
            if positions:
                wrong = unplaced & ~positions.are_blank(batch.columns)
                if positions.form == "name":  # a cutout needs no position, whatever its name
                    wrong &= ~has_path
                reasons.add(wrong, positions.explain(batch.columns, wrong))
            lacking = "position" if paths is None else "path"
            reasons.add(unplaced & ~has_path & reasons.clear, f"has no {lacking}")
        return ra, dec

    def _read_ids(
        self, batch: Batch, ra: Numbers, dec: Numbers, paths: pa.Array | None
    ) -> pa.Array:
        place = self._roles.id
        ids = pa.nulls(len(batch), pa.string()) if place is None else to_text(batch.columns[place])
        if pc.any(pc.starts_with(ids, '="')).as_py():  # how an export keeps Excel off long ids
            ids = pc.replace_substring_regex(ids, '^="(.+)"$', r"\1")
        if ids.null_count and paths is not None:
            ids = pc.coalesce(ids, ids_from_paths(paths))
        return pc.coalesce(ids, ids_from_positions(ra, dec)) if ids.null_count else ids

    def _measure(
        self, ours: str, batch: Batch, typed: dict[int, pa.Array], unread: "_Unread", done: int
    ) -> Numbers:
        result = np.full(len(batch), np.nan)
        for measure in self._roles.measures[ours]:
            place = measure.place
            field, cells = self._table.fields[place], batch.columns[place]
            source = cells if field.kind == pa.string() else typed.get(place, cells)
            values = to_numbers(source, self._table.decimal, either_mark=True)
            if cells.type == pa.string() and (gaps := np.flatnonzero(np.isnan(values))).size:
                for row in (wrong := gaps[~is_missing(cells.take(gaps))])[:1]:
                    unread.add(ours, field.name, len(wrong), done + row + 1, cells[row].as_py())
            absent = values <= 0 if ours == "size_arcsec" else np.isin(values, _STAND_INS)
            with np.errstate(over="ignore"):
                values = values * measure.factor
            result = np.where(np.isnan(result) & ~absent & np.isfinite(values), values, result)
        return result

    def close(self) -> None:
        self._file.close()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        self.close()


class _Reasons:
    """Why each row of a batch is rejected; null for those that are still clear."""

    def __init__(self, count: int) -> None:
        self.text = pa.nulls(count, pa.string())
        self.clear = np.ones(count, bool)

    def add(self, rows: NDArray[np.bool_], reasons: str | pa.Array) -> None:
        if rows.any():
            reasons = pa.scalar(reasons) if isinstance(reasons, str) else reasons
            self.text = pc.replace_with_mask(self.text, pa.array(rows), reasons)
            self.clear &= ~rows


class _Unread:
    """Counts the fluxes and sizes that were written, but not as numbers."""

    def __init__(self) -> None:
        self._found: dict[tuple[str, str], tuple[int, int, str]] = {}

    def add(self, ours: str, column: str, count: int, row: int, cell: str) -> None:
        before, row, cell = self._found.get((ours, column), (0, row, cell))
        self._found[ours, column] = (before + count, row, cell)

    def messages(self) -> list[str]:
        return [
            f"{count:,} of the values in column {column!r} cannot be read as numbers (row {row} "
            f"has {cell[:40]!r}), so {ours} is left empty there. Write them as plain numbers."
            for (ours, column), (count, row, cell) in self._found.items()
        ]


def open_catalogue(
    path: str | os.PathLike[str], options: CatalogueOptions | None = None
) -> Catalogue:
    """Open a catalogue in any of the formats, and recognise its columns. Close it, or use `with`.

    Raises
    ------
    InputError
        If it cannot be read, or has neither positions nor paths. `IncompleteError` if it ends
        early, and `LimitError` if it is past a limit. Reading its chunks can raise these too.
    """
    file = InputFile(path)
    try:
        return Catalogue(file, options or CatalogueOptions())
    except BaseException:
        file.close()
        raise
