"""A catalogue, streamed as rows with our columns first and its own after."""

import functools
import itertools
from collections.abc import Iterator
from contextlib import ExitStack
from dataclasses import dataclass
from typing import Any, Self

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from cosfiredb_indexer.catalogues.cells import Numbers, is_missing, to_numbers, to_text
from cosfiredb_indexer.catalogues.columns import Columns
from cosfiredb_indexer.catalogues.ids import UniqueIds, ids_from_paths, ids_from_positions
from cosfiredb_indexer.catalogues.options import CatalogueOptions
from cosfiredb_indexer.catalogues.readers.raw import Batch, RawTable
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
    unfinished_row
        The `_row` of a text table's last row if that has no line end, and so may have been cut
        short. It is known once its chunk has been read, and is otherwise None.
    """

    def __init__(
        self, name: str, table: RawTable, options: CatalogueOptions, held: ExitStack
    ) -> None:
        self.name, self._table, self._held = name, table, held
        self.unfinished_row: int | None = None
        first = next(bounded_batches(table, _SAMPLE_ROWS), None)
        sample = first.columns if first else [pa.array([], field.kind) for field in table.fields]
        self._roles, self.recognised = recognise(Columns(name, table, sample, options))
        self._standing_messages = list(self.recognised.messages)
        self._others = [index for index in range(len(table.fields)) if not self._is_ours(index)]
        own = [table.fields[index] for index in self._others]
        given = [table.fields[index].name or f"col{index + 1}" for index in self._others]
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

    def _is_ours(self, index: int) -> bool:
        """Whether one of our columns has this one's name and contents, and so stands for it."""
        roles = self._roles
        sources = {"id": roles.id, **roles.texts}
        sources |= {ours: used[0].index for ours, used in roles.measures.items() if used}
        if roles.positions and roles.positions.form == "pair":
            sources["ra"], sources["dec"] = roles.positions.indices
        return sources.get(self._table.fields[index].name.lower()) == index

    def chunks(self, rows: int = CHUNK_ROWS) -> Iterator[Chunk]:
        """The rows from the top, at most so many at a time, and fewer if they are wide."""
        unique, unread, done = UniqueIds(), _Unread(), 0
        for count, batch in enumerate(bounded_batches(self._table, rows)):
            converted, reasons = self._convert(batch, done, unread)
            earlier = functools.partial(self._usable_rows, rows, count)
            ids, repeats = unique.settle(reasons.usable(converted), earlier)
            repeated = np.zeros(len(batch), bool)
            repeated[reasons.clear] = repeats
            reasons.add(repeated, "repeats an earlier row")
            numbers = pa.array(np.arange(done + 1, done + len(batch) + 1))
            done += len(batch)
            self.unfinished_row = done if batch.unfinished else None
            kept = reasons.usable(converted.append_column("_row", numbers)).columns[1:]
            rejected = REJECTED_SCHEMA.empty_table()
            if not reasons.clear.all():
                shown = pc.utf8_slice_codeunits(converted["id"], 0, MAX_ID_CHARS)
                every = pa.table([numbers, shown, reasons.text], schema=REJECTED_SCHEMA)
                rejected = every.filter(~reasons.clear)
            yield Chunk(pa.table([ids.filter(~repeats), *kept], schema=self.schema), rejected)
        self.recognised.rows = done
        messages = unread.messages()
        if unique.renamed:
            messages.append(
                f"{unique.renamed:,} of its rows differ from an earlier row with the same id. "
                f"Those that are other sources are kept under ids like {unique.example!r}. "
                "Choose other ids with --id-column."
            )
        self.recognised.messages = self._standing_messages + [f"{self.name}: {m}" for m in messages]

    def read(self) -> Chunk:
        """Every row at once."""
        chunks = [Chunk(self.schema.empty_table(), REJECTED_SCHEMA.empty_table()), *self.chunks()]
        return Chunk(
            pa.concat_tables(chunk.rows for chunk in chunks),
            pa.concat_tables(chunk.rejected for chunk in chunks),
        )

    def _usable_rows(self, rows: int, batches: int) -> Iterator[pa.RecordBatch]:
        """The first so many batches again."""
        for batch in itertools.islice(bounded_batches(self._table, rows), batches):
            converted, reasons = self._convert(batch, 0, _Unread())
            yield reasons.usable(converted)

    def _convert(
        self, batch: Batch, done: int, unread: "_Unread"
    ) -> tuple[pa.RecordBatch, "_Reasons"]:
        """Every row with our columns but `_row`, and why any of them cannot be used."""
        table, count = self._table, len(batch)
        typed = {
            index: typed_cells(self.name, table, table.fields[index], batch.columns[index])
            for index in self._others
        }
        texts = {ours: to_text(batch.columns[index]) for ours, index in self._roles.texts.items()}
        reasons = _Reasons(count)
        faults = np.zeros(count, bool)
        faults[list(batch.faults)] = True
        reasons.add(faults, pa.array([why for _, why in sorted(batch.faults.items())], pa.string()))

        ra, dec = self._read_positions(batch, texts.get("path"), reasons)
        ids = self._read_ids(batch, ra, dec, texts.get("path"))
        too_long = np.asarray(pc.greater(pc.utf8_length(ids), MAX_ID_CHARS).fill_null(False))
        reasons.add(too_long & reasons.clear, f"has an id of over {MAX_ID_CHARS} characters")
        measures = [
            self._measure(ours, batch, typed, unread, done) for ours in self._roles.measures
        ]
        columns = [pa.array(values, from_pandas=True) for values in (ra, dec, *measures)]
        columns = [ids, *columns, *texts.values(), *typed.values()]
        return pa.record_batch(columns, names=self.schema.names[:-1]), reasons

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
        index = self._roles.id
        ids = pa.nulls(len(batch), pa.string()) if index is None else to_text(batch.columns[index])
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
            index = measure.index
            field, cells = self._table.fields[index], batch.columns[index]
            is_parsed = cells.type == pa.string() and field.kind != pa.string()
            source = typed.get(index, cells) if is_parsed else cells
            written, values = measure.read(source, self._table.decimal)
            if cells.type == pa.string() and (gaps := np.flatnonzero(np.isnan(written))).size:
                left = cells.take(gaps)
                wrong = gaps[~is_missing(left) & np.isnan(to_numbers(left, self._table.decimal))]
                for row in wrong[:1]:
                    unread.add(ours, field.name, len(wrong), done + row + 1, cells[row].as_py())
            result = np.fmax(result, values)
        return np.where(result > 0, result, np.nan) if ours == "size_arcsec" else result

    def close(self) -> None:
        self._held.close()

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

    def usable(self, rows: pa.RecordBatch) -> pa.RecordBatch:
        return rows if self.clear.all() else rows.filter(pa.array(self.clear))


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
    path: Any, options: CatalogueOptions | None = None, *, name: str | None = None
) -> Catalogue:
    """Open a catalogue and recognise its columns. Close it, or use `with`.

    Parameters
    ----------
    path
        A file in any of the formats, or a table in memory: an astropy Table or QTable, a SkyCoord,
        a DataFrame, an Arrow table, a FITS table HDU, a structured array or a dict of columns.
    options
        Columns, units and a frame, where they cannot be recognised.
    name
        What messages call it. By default its path, or "the table".

    Raises
    ------
    InputError
        If it cannot be read, has neither positions nor paths, or an option cannot apply to it.
        `IncompleteError` if it ends early, and `LimitError` if it is past a limit. Reading its
        chunks can raise these too.

    Examples
    --------
    >>> with open_catalogue({"RA": [187.5], "Dec": [-0.5], "Flux (Jy)": [0.2]}) as catalogue:
    ...     catalogue.read().rows.select(["id", "flux_mjy"]).to_pylist()
    [{'id': 'J123000.000-003000.00', 'flux_mjy': 200.0}]
    """
    options = options or CatalogueOptions()
    with ExitStack() as stack:
        held = stack.enter_context(ExitStack())
        catalogue = Catalogue(*held.enter_context(open_table(path, options, name)), options, held)
        stack.pop_all()
        return catalogue
