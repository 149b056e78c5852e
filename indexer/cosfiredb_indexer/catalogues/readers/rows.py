"""The rows of a text table, split into cells by Arrow a block at a time.

The few lines that Arrow cannot take, such as comments and ragged rows, are looked at one by one.
"""

import codecs
import functools
import io
import itertools
import re
from collections.abc import Iterator
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.csv as arrow_csv
from numpy.typing import NDArray

from cosfiredb.errors import InputError
from cosfiredb.images.files import InputFile
from cosfiredb_indexer.catalogues.cells import matches, tidy
from cosfiredb_indexer.catalogues.last_row import check_last_row
from cosfiredb_indexer.catalogues.names import KNOWN, name_key
from cosfiredb_indexer.catalogues.readers import raw
from cosfiredb_indexer.catalogues.readers.layout import NUMERIC, SPACES, Layout, is_filler
from cosfiredb_indexer.catalogues.readers.raw import Batch

BLOCK_BYTES = 2**22
_MAYBE_NO_ROW = r'^\s*(?:#|```|~~~|[-=+|:;,"\s\x00\x1a]*$)'


def text_blocks(file: InputFile, span: raw.Span, size: int) -> Iterator[str]:
    """Part of a file as text, with every kind of line end made the same."""
    decoder = io.IncrementalNewlineDecoder(codecs.getincrementaldecoder("utf-8-sig")(), True)
    try:
        yield from map(decoder.decode, raw.blocks(file, span, size))
        yield decoder.decode(b"", final=True)
    except UnicodeDecodeError as error:
        raise InputError(
            f"{file.name} is not UTF-8 text, nor a FITS, VOTable or Parquet table. "
            "Save it as CSV in UTF-8."
        ) from error


@functools.cache
def row_pattern(marks: str, *, padding: str = "", after: str = "") -> str:
    """A row of RFC 4180, where a quote inside a bare cell is text. Other slack is optional."""
    marks = "".join(f"\\x{ord(mark):02x}" for mark in marks.replace(" ", " \t"))
    bare = rf'[^" \n{marks}][^\n{marks}]*'
    space = "" if r"\x20" in marks else " *"
    padding, after = padding and space, after and f"(?:{bare})?"
    cell = rf'(?:{padding}"[^"]*(?:""[^"]*)*"{padding}{after}|{space}(?:{bare})?)'
    return rf"{cell}(?:[{marks}]{cell})*\n"


def split_rows(file: InputFile, span: raw.Span, layout: Layout) -> Iterator[Batch]:
    """Every row but blank ones, comments and repeats of the names."""
    blocks = filter(None, text_blocks(file, span, BLOCK_BYTES))
    pending, above, column = b"", layout.first_line, list[str | None]()
    for block, following in itertools.pairwise(itertools.chain(blocks, [""])):
        *skipped, data = (pending + block.encode()).split(b"\n", above)
        above -= len(skipped)
        unfinished = not following and not data.endswith(b"\n")
        lines, odd, pending = _lines(file, data + b"\n" * unfinished, layout, bool(following))
        for first in range(0, len(lines), step := raw.BATCH_CELLS // len(layout.fields)):
            some, is_last = slice(first, first + step), not following and first + step >= len(lines)
            if batch := _split(file, lines[some], odd[some], layout, unfinished and is_last):
                column = column[-1000:] + batch.columns[-1][-1000:].to_pylist()
                yield check_last_row(file, batch, column) if is_last else batch


def _lines(
    file: InputFile, data: bytes, layout: Layout, has_more: bool
) -> tuple[pa.Array, NDArray[np.bool_], bytes]:
    """The whole rows in some text, which of them Arrow would misread, and the text left over."""

    def cut(ends: NDArray[Any]) -> tuple[pa.Array, NDArray[np.bool_]]:
        buffers = map(pa.py_buffer, (ends.astype(np.int32), data))
        lines = pa.StringArray.from_buffers(len(ends) - 1, *buffers)
        if layout.splitter or _has_plain_quotes(data, ends, layout.separator):
            return lines, np.zeros(len(lines), bool)
        return lines, ~matches(lines, f"^{row_pattern(layout.separator)}$")

    ends = np.append(0, np.flatnonzero(np.frombuffer(data, np.uint8) == ord("\n")) + 1)
    lines, odd = cut(ends)
    is_end, reached = np.ones(len(ends), bool), 0
    closed = re.compile(rf"\s*#|{row_pattern(layout.separator, padding=' ', after='.')}".encode())
    running_on = re.compile(row_pattern(layout.separator, padding=" ").encode())
    for at in np.flatnonzero(odd).tolist():
        if (start := ends[at]) < reached or closed.match(data, start, ends[at + 1]):
            continue
        if row := running_on.match(data, start):  # a quoted cell holds line ends
            is_end[at + 1 : np.searchsorted(ends, reached := row.end())] = False
        elif has_more and len(data) - start <= raw.MAX_ROW_BYTES:
            is_end[at + 1 :] = False
            break
        else:
            raise InputError(
                f"{file.name} has a quote that is not closed, in the row that starts "
                f"{lines[at].as_py().strip()[:40]!r}. Close it or remove it."
            )
    if not is_end.all():
        lines, odd = cut(ends := ends[is_end])
    if np.diff(ends, append=len(data)).max() > raw.MAX_ROW_BYTES:
        raise raw.row_too_long(file)
    return lines, odd, data[ends[-1] :]


def _has_plain_quotes(data: bytes, ends: NDArray[Any], separator: str) -> bool:
    """Whether quotes come in pairs round whole cells. This is far quicker than `row_pattern`."""
    letters, edges = np.frombuffer(data, np.uint8, ends[-1]), list(f'\n"{separator}'.encode())
    quotes = np.flatnonzero(letters == ord('"'))
    outside = np.concatenate([letters[quotes[::2] - 1], letters[quotes[1::2] + 1]])
    return bool(np.isin(outside, edges).all() and not (np.searchsorted(quotes, ends) % 2).any())


def _split(
    file: InputFile, lines: pa.Array, odd: NDArray[np.bool_], layout: Layout, is_open: bool
) -> Batch:
    names = [field.name.lower() for field in layout.fields if field.name]
    plain = np.flatnonzero(~(odd | matches(lines, _MAYBE_NO_ROW) | bool(layout.splitter)))
    columns, refused = _by_arrow(lines.take(plain), layout)
    plain = np.delete(plain, refused)
    source = np.full(len(lines), -1)  # each line's row among the columns
    source[plain] = np.arange(len(plain))
    first = next(cells for cells, field in zip(columns, layout.fields, strict=True) if field.name)
    source[plain[np.asarray(pc.is_in(pc.ascii_lower(first), pa.array(names)))]] = -1
    if not (others := np.flatnonzero(source < 0)).size:
        return Batch(columns, unfinished=is_open)
    rows, faults, is_row = list[list[str]](), {}, source >= 0
    for at, line in zip(others.tolist(), lines.take(others).to_pylist(), strict=True):
        cells = _by_hand(file, line.removesuffix("\n"), layout, names)
        is_row[at] = bool(cells)
        if isinstance(cells, str):
            faults[at] = f"{cells}: {line.strip()[:60]!r}"
        elif cells:
            source[at] = len(plain) + len(rows)
            rows.append(cells)
    order, numbers = pa.array(source[is_row], mask=source[is_row] < 0), np.cumsum(is_row) - 1
    parts = zip(columns, raw.from_lists(rows, len(columns)), strict=True)
    columns = [pa.concat_arrays(pair).take(order) for pair in parts]
    faults = {int(numbers[at]): why for at, why in faults.items()}
    return Batch(columns, faults, is_open and bool(is_row[-1]))


def _by_arrow(lines: pa.Array, layout: Layout) -> tuple[list[pa.Array], list[int]]:
    """The cells of the lines that have the right number of them, and the indices of the others."""
    count, mark, refused = len(layout.fields), layout.separator, []
    if not len(lines):
        return raw.from_lists([], count), []
    data = lines.buffers()[2][: pc.sum(pc.binary_length(lines)).as_py()]
    if mark == SPACES and (layout.ends_in_comment or matches(lines, "^ |  |\t| \n").any()):
        most = count - 1 if layout.ends_in_comment else None
        words = pc.ascii_split_whitespace(pc.ascii_trim_whitespace(lines), max_splits=most)
        starts, lengths = np.asarray(words.offsets)[:-1], np.diff(words.offsets)
        fits = np.isin(lengths, (count, most or count))
        fits &= ~np.asarray(pc.match_substring(lines, '"')) if b'"' in data.to_pybytes() else True
        indices = (pa.array(starts[fits] + n, mask=lengths[fits] <= n) for n in range(count))
        return [tidy(words.values.take(at)) for at in indices], np.flatnonzero(~fits).tolist()

    def note(row: Any) -> str:
        refused.append(row.number - 1)
        return "skip"

    names = [str(index) for index in range(count)]
    table = arrow_csv.read_csv(
        pa.BufferReader(data),
        arrow_csv.ReadOptions(column_names=names, use_threads=False, block_size=data.size + 1),
        arrow_csv.ParseOptions(delimiter=mark, newlines_in_values=True, invalid_row_handler=note),
        arrow_csv.ConvertOptions(check_utf8=False, column_types=dict.fromkeys(names, pa.string())),
    )
    return [tidy(column.combine_chunks()) for column in table.columns], refused


def _by_hand(file: InputFile, line: str, layout: Layout, names: list[str]) -> list[str] | str:
    """A line's cells, or what is wrong with it, or no cells if it is not a row."""
    if is_filler(line) or line.startswith("#INFO\t"):
        return []
    commented = line.lstrip().startswith("#")
    cells = layout.split(line.lstrip().lstrip("#") if commented else line)
    words, fitted = [cell.lower() for cell in cells if cell], layout.fit(cells)
    if not cells or words == names:
        return []
    is_names = not (commented or any(map(NUMERIC.fullmatch, cells))) and (
        len({name_key(word) for word in set(words) & set(names)} & KNOWN) > 1
    )
    if is_names or line.startswith("#Table\t"):
        raise InputError(f"{file.name} holds several tables. Save each in a file of its own.")
    if not commented:
        return fitted or f"has {len(cells)} cells for {len(layout.fields)} columns"
    # A commented line with a row's shape may be a source whose id starts with #, so report it.
    numbers = sum(cell[-1:].isdigit() for cell in cells)
    is_row = fitted and len(fitted) > 1 and (layout.separator != SPACES or numbers > 1)
    return "starts with #" if is_row else []
