"""The rows of a text table, split into cells a block at a time.

Regular blocks go through Arrow. A block with comments, ragged rows or unusual quoting goes through
Python line by line, which is slower and can say what is wrong with each row.
"""

import functools
import io
import re
from collections.abc import Iterator
from contextlib import contextmanager
from typing import TextIO

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.csv as arrow_csv

from cosfiredb.errors import InputError
from cosfiredb.images.files import InputFile
from cosfiredb_indexer.catalogues.cells import keep, matches, tidy
from cosfiredb_indexer.catalogues.formats.layout import SPACES, Layout, is_comment, is_filler
from cosfiredb_indexer.catalogues.formats.raw import (
    BATCH_CELLS,
    MAX_ROW_BYTES,
    Batch,
    Cursor,
    row_too_long,
)

BLOCK_CHARS = 2**22
_MAX_QUOTED_CHARS = 2**14  # in a row that runs over several lines
_TOTALS = r"(?i)^(?:grand )?(?:totals?|sum):?$"


@contextmanager
def open_text(file: InputFile) -> Iterator[TextIO]:
    """The file as text, with every kind of line end made the same."""
    try:
        yield io.TextIOWrapper(io.BufferedReader(Cursor(file), 2**20), encoding="utf-8-sig")
    except UnicodeDecodeError as error:
        raise InputError(
            f"{file.name} is not UTF-8 text, nor a FITS, VOTable or Parquet table. "
            "Save it as CSV in UTF-8."
        ) from error


def split_rows(file: InputFile, layout: Layout) -> Iterator[Batch]:
    """Every row but blank ones, comments and repeats of the names."""
    with open_text(file) as text:
        for _ in range(layout.first_line):
            text.readline()
        while block := text.read(BLOCK_CHARS):
            block += _next_line(file, text)
            _check_line_lengths(file, block)
            regular = split_regular(block, layout)
            for batch in [regular] if regular else split_irregular(file, block, text, layout):
                yield _without_totals(batch) if len(block) < BLOCK_CHARS else batch


def _next_line(file: InputFile, text: TextIO) -> str:
    line = text.readline(MAX_ROW_BYTES + 1)
    if len(line) > MAX_ROW_BYTES:
        raise row_too_long(file)
    return line


def _check_line_lengths(file: InputFile, block: str) -> None:
    at = 0
    while len(block) - at > MAX_ROW_BYTES:
        at = block.rfind("\n", at, at + MAX_ROW_BYTES + 1) + 1
        if not at:
            raise row_too_long(file)


def split_regular(block: str, layout: Layout) -> Batch | None:
    """The quick way, or None if the block needs more care."""
    if layout.spans or layout.spaced_position is not None:
        return None
    # Single spaces, as in ECSV, are a separator like any other.
    is_padded = layout.separator == SPACES and (
        layout.ends_in_comment or any(gap in f"\n{block}\n" for gap in ("  ", "\t", "\n ", " \n"))
    )
    columns = _split_spaces(block, layout) if is_padded else _split_marks(block, layout)
    if columns is None:
        return None
    # Comments, rules, empty rows and repeated names all show in the first column that is named.
    first = next((place for place, name in enumerate(layout.names) if name), 0)
    cells = columns[first]
    suspect = matches(cells, r'^(?:#|[`~]{3}|[-=+|:;,"\s\x1a]*$)') | np.asarray(cells.is_null())
    suspect |= np.asarray(pc.equal(cells, layout.names[first]).fill_null(False))
    suspect |= matches(columns[0], "^#") if first else False
    return None if suspect.any() else Batch(columns)


def _split_marks(block: str, layout: Layout) -> list[pa.Array] | None:
    if '"' in block:
        mark = f"\\x{ord(layout.separator):02x}"
        cell = rf'(?:"(?:[^"\n]|"")*"|[^"\n{mark}]*)'
        if not matches(pa.array([block]), rf"\A{cell}(?:[\n{mark}]{cell})*\z")[0]:
            return None
    names, data = [str(place) for place in range(len(layout.names))], block.encode()
    try:
        table = arrow_csv.read_csv(
            pa.BufferReader(data),
            arrow_csv.ReadOptions(column_names=names, use_threads=False, block_size=len(data) + 1),
            arrow_csv.ParseOptions(delimiter=layout.separator),
            arrow_csv.ConvertOptions(
                column_types=dict.fromkeys(names, pa.string()), check_utf8=False
            ),
        )
    except pa.ArrowInvalid:
        return None
    return [tidy(column.combine_chunks()) for column in table.columns]


def _split_spaces(block: str, layout: Layout) -> list[pa.Array] | None:
    if '"' in block:
        return None
    lines = tidy(pc.split_pattern(pa.array([block]), "\n").flatten()).drop_null()
    rows, count = pc.utf8_split_whitespace(lines), len(layout.names)
    lengths = np.unique(pc.list_value_length(rows)).tolist()
    if lengths != [count] and not (layout.ends_in_comment and lengths == [count - 1]):
        return None
    columns = [tidy(pc.list_element(rows, place)) for place in range(lengths[0])]
    return columns + [pa.nulls(len(rows), pa.string())] * (count - lengths[0])


def split_irregular(file: InputFile, block: str, text: TextIO, layout: Layout) -> Iterator[Batch]:
    """The careful way. It reads on from `text` if the block ends inside quotes."""
    rows: list[list[str]] = []
    faults: dict[int, str] = {}
    count = len(layout.names)
    lines = iter(block.removesuffix("\n").split("\n"))
    for line in lines:
        if is_filler(line):
            continue
        if line.startswith(("#Table\t", "#RESOURCE=")):
            raise InputError(f"{file.name} holds several tables. Save each in a file of its own.")
        commented = is_comment(line)
        if '"' in line and not commented and not layout.spans:
            line = _close_quotes(file, line, lines, text, layout)
        cells = layout.split(line.lstrip().lstrip("#") if commented else line)
        fitted = layout.fit(cells)
        if cells == layout.header or (commented and not _is_row_of_data(fitted, layout)):
            continue
        if commented or fitted is None:
            wrong = "starts with #" if commented else f"has {len(cells)} cells for {count} columns"
            faults[len(rows)], fitted = f"{wrong}: {line.strip()[:60]!r}", [""] * count
        rows.append(fitted)
        if len(rows) * count >= BATCH_CELLS:
            yield _to_batch(rows, faults)
            rows, faults = [], {}
    if rows:
        yield _to_batch(rows, faults)


def _to_batch(rows: list[list[str]], faults: dict[int, str]) -> Batch:
    columns = zip(*rows, strict=True)
    return Batch([tidy(pa.array(cells, pa.string())) for cells in columns], faults)


def _is_row_of_data(cells: list[str] | None, layout: Layout) -> bool:
    """A commented line with a row's shape may be a source whose id starts with #, so report it."""
    if cells is None or len(cells) < 2:
        return False
    return layout.separator != SPACES or sum(c[-1:].isdigit() for c in cells) >= 2


def _close_quotes(
    file: InputFile, line: str, lines: Iterator[str], text: TextIO, layout: Layout
) -> str:
    """A row with the further lines that a quoted cell runs over."""
    is_closed = _row_pattern(layout.separator, strict=False).fullmatch
    row = line
    while not is_closed(row):
        more = next(lines, None)
        if more is None and (more := _next_line(file, text) or None):
            more = more.removesuffix("\n")
        row += f"\n{more}"
        # Left alone, a stray quote would swallow the rows below it, up to the next quote.
        if (
            more is None
            or len(row) > _MAX_QUOTED_CHARS
            or len(layout.split(more.partition('"')[0])) >= len(layout.names)
            or (is_closed(row) and not _row_pattern(layout.separator, strict=True).fullmatch(row))
        ):
            raise InputError(
                f"{file.name} has a quote that is not closed, in the row that starts "
                f"{line[:40]!r}. Close it or remove it."
            )
    return row


@functools.cache
def _row_pattern(separator: str, *, strict: bool) -> re.Pattern[str]:
    """A row whose quotes all close; if strict, only at the ends of cells."""
    mark = re.escape(separator)
    after = "" if strict else f"[^{mark}]*+"
    cell = rf' *+(?:"(?:[^"]|"")*+"{after}|(?!")[^{mark}]*+)'
    return re.compile(rf"{cell}(?:{mark}{cell})*+")


def _without_totals(batch: Batch) -> Batch:
    """A spreadsheet's last row may add the others up, and the sums may look like a position."""
    last = len(batch) - 1
    if not last or not any(matches(cells[last:], _TOTALS)[0] for cells in batch.columns[:2]):
        return batch
    others = np.arange(len(batch)) < last
    columns = [keep(cells, others) for cells in batch.columns]
    return Batch(columns, batch.faults | {last: "is a row of totals"})
