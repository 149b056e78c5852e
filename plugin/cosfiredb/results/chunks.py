"""What every writer reads: Arrow chunks with one schema, and notes on each column."""

import itertools
import json
import tempfile
from collections.abc import Callable, Iterable, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass, replace
from typing import IO, Any

import pyarrow as pa
import pyarrow.compute as pc

from cosfiredb.columns.cells import stored_values
from cosfiredb.columns.schema import STANDARD_UNITS
from cosfiredb.results.text import printable

_BATCH_ROWS = 8192
_SPOOL_BYTES = 32 << 20

# The UCD and description of each column whose meaning we know.
_MEANINGS = {
    "query": ("meta.id.assoc", "The image or source that was searched for"),
    "rank": ("stat.rank", "Place in the ranking, from 1"),
    "id": ("meta.id;meta.main", "Source identifier, unique within its survey"),
    "ra": ("pos.eq.ra;meta.main", "Right ascension (ICRS)"),
    "dec": ("pos.eq.dec;meta.main", "Declination (ICRS)"),
    "distance": ("stat.value", "Hamming distance from the query's code, in bits"),
    "dissimilarity": ("stat.value", "Distance from the query that the hits are ordered by"),
    "score": ("stat.value", "Score that the rows are ranked by"),
    "percentile": ("stat.rank", "Share of its survey with a lower anomaly score, in per cent"),
    "anomaly_score": ("stat.value", "How unusual the shape is in this database"),
    "survey": ("meta.dataset", "Survey that the source belongs to"),
    "flux_mjy": ("phot.flux.density;em.radio", "Total flux density"),
    "peak_mjy": ("phot.flux.density;em.radio;stat.max", "Peak flux density, per beam"),
    "size_arcsec": ("phys.angSize", "Major axis"),
    "label": ("src.class", "Class given in the catalogue"),
    "likely_class": ("src.morph.type", "Class that the model finds most likely"),
    "snr": ("stat.snr", "Peak over the local noise"),
}
_NUMPY_NAMES = {"string": "str", "float": "float32"}  # Arrow's other names are NumPy's too.
_TYPES_BY_DTYPE = {"b": pa.bool_(), "i": pa.int64(), "u": pa.int64(), "f": pa.float64()}


@dataclass(frozen=True)
class Chunks:
    """A table that is read once, a few thousand rows at a time.

    Columns are bool, int64, float32, float64 or string, and hold no NaN. A field's metadata has
    its ``unit``, ``description`` and ``ucd`` where they are known.
    """

    schema: pa.Schema
    batches: Iterable[pa.RecordBatch]
    meta: dict[str, Any]
    scratch: str | None = None

    @property
    def facts(self) -> dict[str, str | float | bool]:
        """The single values of ``meta``, which fit in any header."""
        return {k: v for k, v in self.meta.items() if isinstance(v, str | int | float)}


def note(field: pa.Field, key: str) -> str:
    """Return a column's unit, description or ucd, or an empty string."""
    return str((field.metadata or {}).get(key.encode(), b"").decode())


def empty_table(schema: pa.Schema, meta: Mapping[str, Any]) -> Any:
    """Return an astropy table with no rows, from which astropy can write a header."""
    from astropy.table import Column, Table

    columns = [
        Column(
            name=field.name,
            dtype=_NUMPY_NAMES.get(str(field.type), str(field.type)),
            unit=note(field, "unit") or None,
            description=note(field, "description") or None,
            meta={"ucd": note(field, "ucd")} if note(field, "ucd") else None,
        )
        for field in schema
    ]
    return Table(columns, meta=dict(meta))


def to_arrow(table: Any) -> pa.Table:
    """Return an astropy table, or a dict of columns, as Arrow. Masked values and NaN are null."""
    if isinstance(table, pa.Table | pa.RecordBatch):
        return pa.table(table)
    fields, arrays = [], []
    for name in table.keys():  # noqa: SIM118
        column = table[name]
        try:
            values = stored_values(column)
        except UnicodeError:  # A query is named after its file, whose name need not be UTF-8.
            values = stored_values([text and printable(text) for text in column.tolist()])
        if values.null_count == len(values) and hasattr(column, "dtype"):
            values = pa.nulls(len(values), _TYPES_BY_DTYPE.get(column.dtype.kind, pa.string()))
        notes = {key: str(getattr(column, key, None) or "") for key in ("unit", "description")}
        notes["ucd"] = (getattr(column, "meta", None) or {}).get("ucd", "")
        fields.append(pa.field(name, values.type, metadata=notes))
        arrays.append(values)
    return pa.table(arrays, pa.schema(fields))


def as_chunks(
    table: Any, *, meta: Mapping[str, Any] | None = None, ucds: Mapping[str, str] | None = None
) -> Chunks:
    """Take an astropy or Arrow table, a dict of columns, or at least one Arrow table in a row."""
    is_whole = hasattr(table, "keys") or isinstance(table, pa.Table | pa.RecordBatch)
    parts = map(to_arrow, [table] if is_whole else table)
    first = next(parts)
    schema = pa.schema([_described(field, ucds or {}) for field in first.schema])
    batches = (
        pa.record_batch(
            [stored_values(values).cast(f.type) for values, f in zip(batch, schema, strict=True)],
            schema=schema,
        )
        for part in itertools.chain([first], parts)
        for batch in part.to_batches(_BATCH_ROWS)
        if len(batch)
    )
    return Chunks(schema, batches, _plain({**getattr(table, "meta", {}), **(meta or {})}))


def _plain(meta: Mapping[str, Any]) -> dict[str, Any]:
    text = json.dumps(
        meta, default=lambda value: value.tolist() if hasattr(value, "tolist") else str(value)
    )
    return dict(json.loads(text, parse_constant=lambda _: None))


def _described(field: pa.Field, ucds: Mapping[str, str]) -> pa.Field:
    ucd, description = _MEANINGS.get(field.name, ("", ""))
    notes = {
        "unit": note(field, "unit") or STANDARD_UNITS.get(field.name),
        "description": note(field, "description") or description,
        "ucd": ucds.get(field.name) or note(field, "ucd") or ucd,
    }
    if pa.types.is_integer(field.type):
        type_ = pa.int64()
    elif pa.types.is_floating(field.type):
        type_ = pa.float64() if field.type.bit_width == 64 else pa.float32()
    else:
        type_ = field.type if pa.types.is_boolean(field.type) else pa.string()
    return pa.field(field.name, type_, metadata={key: text for key, text in notes.items() if text})


def rewrite(values: pa.Array, pattern: str, change: Callable[[str], str]) -> pa.Array:
    """Apply ``change`` to the texts that hold ``pattern``. The others never reach Python."""
    found = pc.match_substring_regex(values, pattern).fill_null(False)
    if not found.true_count:
        return values
    changed = pa.array([change(text) for text in values.filter(found).to_pylist()], pa.string())
    return pc.replace_with_mask(values, found, changed)


def change_texts(batch: pa.RecordBatch, pattern: str, change: Callable[[str], str]) -> Any:
    """``rewrite`` every text column of a batch."""
    columns = [rewrite(col, pattern, change) if col.type == pa.string() else col for col in batch]
    return pa.record_batch(columns, schema=batch.schema)


@dataclass(frozen=True)
class Measured:
    """What the header of a FITS, VOTable or Parquet file must say before the first row."""

    chunks: Chunks
    rows: int
    longest_bytes: dict[str, int]
    with_nulls: set[str]
    with_unicode: set[str]


@dataclass(frozen=True)
class _Spooled:
    file: IO[bytes]

    def __iter__(self) -> Iterator[pa.RecordBatch]:
        self.file.seek(0)
        yield from pa.ipc.open_stream(self.file)


@contextmanager
def measured(chunks: Chunks) -> Iterator[Measured]:
    """Read the chunks through, and keep them (on disk, if they are many) to be read again."""
    longest = {field.name: 0 for field in chunks.schema if field.type == pa.string()}
    rows, with_nulls, with_unicode = 0, set(), set()
    with tempfile.SpooledTemporaryFile(_SPOOL_BYTES, dir=chunks.scratch) as spool:
        with pa.ipc.new_stream(spool, chunks.schema) as writer:
            for batch in chunks.batches:
                writer.write_batch(batch)
                rows += len(batch)
                with_nulls |= {name for name in batch.schema.names if batch[name].null_count}
                for name, length in longest.items():
                    longest[name] = max(length, pc.max(pc.binary_length(batch[name])).as_py() or 0)
                    if pc.string_is_ascii(batch[name]).false_count:
                        with_unicode.add(name)
        again = replace(chunks, batches=_Spooled(spool))
        yield Measured(again, rows, longest, with_nulls, with_unicode)


def unit_text(field: pa.Field, standard: str) -> str:
    """Spell a column's unit as a standard wants it. One that it does not know stays as given."""
    import warnings

    from astropy.units import Unit

    given = note(field, "unit")
    with warnings.catch_warnings(action="ignore"):
        try:
            return str(Unit(given).to_string(standard)) if given else ""
        except (ValueError, TypeError):
            return given
