"""Text tables: CSV and its kin, and what survey software writes."""

import re
from collections.abc import Collection, Iterator
from dataclasses import replace

import pyarrow as pa

from cosfiredb.errors import InputError, LimitError
from cosfiredb.images.files import InputFile
from cosfiredb_indexer.catalogues.cells import matches, widen_type
from cosfiredb_indexer.catalogues.dialects.headers import read_header, vizier_sections
from cosfiredb_indexer.catalogues.readers import raw
from cosfiredb_indexer.catalogues.readers.layout import MAX_LINES_ABOVE, SEPARATORS, is_content
from cosfiredb_indexer.catalogues.readers.published import published_format, read_published
from cosfiredb_indexer.catalogues.readers.raw import Batch, RawTable, Span
from cosfiredb_indexer.catalogues.readers.rows import row_pattern, split_rows, text_blocks

WHOLE_FILE = (0, 2**62)
KEPT_BYTES = 2**24  # a table up to this size is split once, and a longer one twice


def first_lines(file: InputFile, span: Span = WHOLE_FILE) -> list[str]:
    """The comments at the top of a table, and enough other lines to show its layout.

    A row that runs over several lines is whole in its first, and the others are left blank.
    """
    lines, chars, content = [""], 0, 0
    for block in text_blocks(file, span, 2**13):
        lines += (new := (lines.pop() + block).split("\n"))
        content += sum(map(is_content, new[:-1]))
        chars += len(block) + 16 * len(new)  # so that a file of line ends alone is refused quickly
        if len(lines[-1]) > raw.MAX_ROW_BYTES:
            raise raw.row_too_long(file)
        if content > (2 * MAX_LINES_ABOVE if chars <= raw.MAX_HEADER_BYTES else 1):
            lines.pop()
            break
        if chars > raw.MAX_HEADER_BYTES:
            raise LimitError(
                f"{file.name} has over {raw.MAX_HEADER_BYTES:,} bytes above its first row. "
                "Shorten its comments."
            )
    for n, line in enumerate(lines):
        if line.count('"') % 2 and is_content(line):
            row = re.match(row_pattern(",;|\t"), "\n".join([*lines[n:], ""]))
            if row and (count := row[0].count("\n")) > 1:
                lines[n : n + count] = [row[0][:-1]] + [""] * (count - 1)
    return lines


def read_text(file: InputFile, decimal: str | None, hints: Collection[str]) -> list[RawTable]:
    lines = first_lines(file)
    if not any(line.strip(" \t\0") for line in lines):
        raise file.incomplete("it is empty")
    if form := published_format("\n".join(lines)):
        return [read_published(file, form)]
    spans, is_partial = vizier_sections(file, lines)
    parts = [(span, first_lines(file, span)) for span in spans]
    heads = [(span, head) for span, head in parts if any(map(is_content, head))]
    tables = [_table(file, *head, decimal, hints) for head in heads or [(WHOLE_FILE, lines)]]
    return [replace(table, is_partial=is_partial) for table in tables]


def _table(
    file: InputFile, span: Span, lines: list[str], decimal: str | None, hints: Collection[str]
) -> RawTable:
    layout = read_header(lines, file.name, hints)
    if layout.format == "ECSV":
        return RawTable("ECSV", layout.fields, lambda rows: split_rows(file, span, layout))
    # A first pass settles each column's type, so that it is the same in every batch.
    kinds, count, kept, swallowed = [pa.null()] * len(layout.fields), 0, list[Batch](), 0
    is_small = file.size(KEPT_BYTES + 1) <= KEPT_BYTES
    for batch in split_rows(file, span, layout):
        decimal = decimal or _decimal_mark(file, batch)
        kinds = [widen_type(*pair, decimal) for pair in zip(kinds, batch.columns, strict=True)]
        swallowed += _rows_in_quotes(batch, kinds, layout.separator)
        count += len(batch)
        is_small = is_small and count * len(kinds) <= KEPT_BYTES
        kept = [*kept, batch] if is_small else []
    # A separator at the start or end of each line makes a column with neither name nor values.
    fields = {}
    for at, (field, kind) in enumerate(zip(layout.fields, kinds, strict=True)):
        if field.name or kind != pa.null():
            if_empty = pa.float64() if field.unit else pa.string()
            fields[at] = replace(field, kind=if_empty if kind == pa.null() else kind)

    def batches(rows: int) -> Iterator[Batch]:
        file.check_unshrunk()
        seen = 0
        for batch in kept or split_rows(file, span, layout):
            seen += len(batch)
            yield replace(batch, columns=[batch.columns[at] for at in fields])
        if seen != count:
            raise file.incomplete("it changed while it was being read")

    how = f"separated by {word}" if (word := SEPARATORS.get(layout.separator)) else "one column"
    form = (layout.format or f"text, {how}") + (", decimal commas" if decimal == "," else "")
    doubt = f"{swallowed:,} of its quoted cells hold lines that look like rows. Check its quotes."
    above = "\n".join(lines[: layout.first_line])
    table = RawTable(form, [*fields.values()], batches, count, layout.name, above, layout.frame)
    return replace(table, decimal=decimal or ".", messages=(doubt,) if swallowed else ())


def _rows_in_quotes(batch: Batch, kinds: list[pa.DataType], separator: str) -> int:
    """Two stray quotes make a valid cell of all the rows between them."""
    mark = f"\\x{ord(separator):02x}"
    row = rf"\n(?:[^\n{mark}]*{mark}){{{min(len(kinds) - 1, 20)}}}"
    texts = [cells for cells, kind in zip(batch.columns, kinds, strict=True) if kind == pa.string()]
    suspects = (cells for cells in texts if b"\n" in cells.buffers()[2].to_pybytes())
    return sum(int((matches(c, row) & matches(c, rf"\d *{mark} *[+-]?\d")).sum()) for c in suspects)


def _decimal_mark(file: InputFile, batch: Batch) -> str:
    """Whichever mark more numbers use. One like 1,234 has no vote: it could be either."""
    cells = pa.concat_arrays([column[:1000] for column in batch.columns])
    if b"," not in cells.buffers()[2].to_pybytes():
        return "."
    votes, doubtful = {}, {}
    for mark in ".,":
        doubtful[mark] = matches(cells, rf"^[+-]?[1-9]\d{{0,2}}[{mark}]\d{{3}}$")
        numbers = matches(cells, rf"^[+-]?[\d:.,'\xa0]*[{mark}]\d+(?:[eE][+-]?\d+)?$")
        votes[mark] = int((numbers & ~doubtful[mark]).sum())
    if not any(votes.values()) and doubtful[","].any():
        raise InputError(
            f"{file.name} has numbers like {cells.filter(doubtful[','])[0]}, where the comma may "
            "be a decimal mark or count thousands. Pass --decimal comma or --decimal point."
        )
    return "," if votes[","] > votes["."] else "."
