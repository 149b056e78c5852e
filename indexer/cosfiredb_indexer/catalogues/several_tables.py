"""What to read of a file that holds several tables."""

from collections.abc import Iterator
from dataclasses import replace

import pyarrow as pa

from cosfiredb.errors import InputError
from cosfiredb_indexer.catalogues.names import LOCATORS, join_tag, name_key
from cosfiredb_indexer.catalogues.options import CatalogueOptions
from cosfiredb_indexer.catalogues.readers.raw import Batch, RawField, RawTable


def choose_table(name: str, tables: list[RawTable], options: CatalogueOptions) -> RawTable:
    """The table that the user asks for, or else all that list sources, if they are alike."""
    labels = [
        f"{n} {table.name[:40]!r}" if table.name else f"{n}" for n, table in enumerate(tables, 1)
    ]
    if options.table is not None:
        wanted = str(options.table).lower()
        chosen = [t for n, t in enumerate(tables, 1) if wanted in (str(n), t.name.lower())]
        if not chosen:
            raise InputError(
                f"{name} has no table {options.table!r} for --table. It has: {', '.join(labels)}."
            )
        return _stack(name, chosen, labels)
    filled = [table for table in tables if table.rows != 0] or tables[:1]
    keys = LOCATORS | {name_key(column) for column in options.column_names}
    chosen = [table for table in filled if any(_locates(field, keys) for field in table.fields)]
    table = _stack(name, chosen or filled, labels)
    left = [
        label for label, t in zip(labels, tables, strict=True) if t in filled and t not in chosen
    ]
    if not (chosen and left):
        return table
    message = f"table {', '.join(left)} lists no positions, and is not read. Choose with --table."
    return replace(table, messages=(*table.messages, message))


def _locates(field: RawField, keys: frozenset[str]) -> bool:
    return name_key(join_tag(field.name)[0]) in keys or field.ucd.startswith(("pos.eq", "pos.gal"))


def _stack(name: str, tables: list[RawTable], labels: list[str]) -> RawTable:
    """Tables with the same columns, units and frames, in any order, as one."""
    first, count = tables[0], len(tables)
    if count == 1:
        return first
    orders = [
        sorted(range(len(t.fields)), key=lambda at: t.fields[at].name.lower()) for t in tables
    ]
    columns = [[t.fields[at] for at in order] for t, order in zip(tables, orders, strict=True)]
    meanings = {
        (table.decimal, *((f.name.lower(), f.unit, f.frame or table.frame) for f in fields))
        for table, fields in zip(tables, columns, strict=True)
    }
    if len(meanings) > 1:
        raise InputError(
            f"{name} holds several tables with different columns, units or frames: "
            f"{', '.join(labels)}. Choose one by its number or name with --table."
        )
    ranks = [orders[0].index(at) for at in range(len(first.fields))]
    fields = [
        replace(field, kind=_common_kind({own[rank].kind for own in columns}))
        for field, rank in zip(first.fields, ranks, strict=True)
    ]

    def batches(rows: int) -> Iterator[Batch]:
        for table, order in zip(tables, orders, strict=True):
            for batch in table.batches(rows):
                yield replace(batch, columns=[batch.columns[order[rank]] for rank in ranks])

    rows = None if any(t.rows is None for t in tables) else sum(t.rows or 0 for t in tables)
    return replace(
        first, format=f"{first.format}, {count} tables", fields=fields, batches=batches, rows=rows
    )


def _common_kind(kinds: set[pa.DataType]) -> pa.DataType:
    if len(kinds) == 1:
        return kinds.pop()
    return pa.string() if kinds & {pa.string(), pa.bool_()} else pa.float64()
