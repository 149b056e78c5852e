"""Text tables: CSV and its kin, ECSV, and what PyBDSF, Selavy, Aegean and VizieR write."""

import re
from collections.abc import Iterator

import pyarrow as pa

from cosfiredb.errors import InputError, LimitError
from cosfiredb.images.files import InputFile
from cosfiredb.images.hdus import Header
from cosfiredb.images.projection import header_frame
from cosfiredb_indexer.catalogues.cells import matches, widen_type
from cosfiredb_indexer.catalogues.formats.ecsv import describe_columns
from cosfiredb_indexer.catalogues.formats.layout import (
    MAX_LINES_ABOVE,
    ONE_COLUMN,
    SEPARATORS,
    SPACES,
    Layout,
    find_layout,
    is_comment,
    is_filler,
    split_line,
)
from cosfiredb_indexer.catalogues.formats.published import published_format, read_published
from cosfiredb_indexer.catalogues.formats.raw import (
    MAX_HEADER_BYTES,
    MAX_ROW_BYTES,
    Batch,
    Field,
    RawTable,
    check_column_count,
    row_too_long,
)
from cosfiredb_indexer.catalogues.formats.splitting import open_text, split_rows

_CUT_IN_EXPONENT = re.compile(rb"[\s,;|][+-]?\d*\.\d+[eE][+-]?\Z")
_HOW_SPLIT = {mark: f"separated by {word}" for mark, word in SEPARATORS.items()} | {
    SPACES: "separated by spaces",
    ONE_COLUMN: "one column",
}


def first_lines(file: InputFile) -> list[str]:
    """The comments at the top of a file, and enough other lines to show its layout."""
    lines: list[str] = []
    chars = content = 0
    with open_text(file) as text:
        while content < 2 * MAX_LINES_ABOVE and (line := text.readline(MAX_ROW_BYTES + 1)):
            if len(line) > MAX_ROW_BYTES:
                raise row_too_long(file)
            chars += len(line) + 16  # so that a file of line ends alone is refused quickly
            if chars > MAX_HEADER_BYTES:
                if content > 1:
                    break
                raise LimitError(
                    f"{file.name} has over {MAX_HEADER_BYTES:,} bytes above its first row. "
                    "Shorten its comments."
                )
            lines.append(line.removesuffix("\n"))
            content += not (is_comment(line) or is_filler(line))
    return lines


def read_text(file: InputFile, decimal: str | None) -> RawTable:
    lines = first_lines(file)
    if not any(line.strip(" \t\0") for line in lines):
        raise file.incomplete("it is empty")
    # The cut would make text of a whole column, and a database never narrows one again.
    if _CUT_IN_EXPONENT.search(file.read(max(0, file.size() - 64), 64)):
        raise file.incomplete("it ends in the middle of a number")
    if form := published_format("\n".join(lines)):
        return read_published(file, form)
    if lines[0].startswith("# %ECSV"):
        return _read_ecsv(file, lines)
    layout = find_layout(lines, file.name)
    check_column_count(file.name, len(layout.names))
    preamble = "\n".join(lines[: layout.first_line])

    # A first pass settles each column's type, so that it is the same in every batch.
    kinds, count = [pa.null()] * len(layout.names), 0
    for batch in split_rows(file, layout):
        decimal = decimal or _decimal_mark(file, batch)
        kinds = [widen_type(*pair, decimal) for pair in zip(kinds, batch.columns, strict=True)]
        count += len(batch)
    # A separator at the start or end of each line makes a column with neither name nor values.
    places = [at for at, name in enumerate(layout.names) if name or kinds[at] != pa.null()]
    units, notes = dict(enumerate(layout.units)), _vizier_notes(preamble)
    fields = [
        Field(
            layout.names[at],
            pa.float64() if kinds[at] == pa.null() and units.get(at) else _or_text(kinds[at]),
            units.get(at, ""),
            *notes.get(layout.names[at], ("", "")),
        )
        for at in places
    ]

    def batches(rows: int) -> Iterator[Batch]:
        seen = 0
        for batch in split_rows(file, layout):
            seen += len(batch)
            yield Batch([batch.columns[at] for at in places], batch.faults)
        if seen != count:
            raise file.incomplete("it changed while it was being read")

    equinox = re.search(r"^# Equinox *: *(\S+)", preamble, re.MULTILINE)  # PyBDSF's
    return RawTable(
        f"text, {_HOW_SPLIT[layout.separator]}" + (", decimal commas" if decimal == "," else ""),
        fields,
        batches,
        rows=count,
        preamble=preamble,
        frame=header_frame(Header(EQUINOX=equinox[1])) if equinox else None,
        decimal=decimal or ".",
    )


def _or_text(kind: pa.DataType) -> pa.DataType:
    return pa.string() if kind == pa.null() else kind


def _decimal_mark(file: InputFile, batch: Batch) -> str:
    """Whichever mark more numbers use. One like 1,234 has no vote: it could be either."""
    cells = pa.concat_arrays([column[:1000] for column in batch.columns])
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


def _vizier_notes(preamble: str) -> dict[str, tuple[str, str]]:
    """Each column's description and UCD, from lines like: #Column, name, format, text, [ucd=]."""
    rows = [line.split("\t") for line in preamble.split("\n") if line.startswith("#Column\t")]
    return {
        row[1]: (row[3].strip(), "".join(row[4:5]).removeprefix("[ucd=").removesuffix("]"))
        for row in rows
        if len(row) > 3
    }


def _read_ecsv(file: InputFile, lines: list[str]) -> RawTable:
    at = next((n for n, line in enumerate(lines) if line.strip() and line[0] != "#"), None)
    if at is None:
        raise file.incomplete("it has no line of column names")
    description = "\n".join(line[2:] for line in lines[1:at] if not line.startswith("##"))
    fields, separator = describe_columns(file, description)
    check_column_count(file.name, len(fields))
    names = split_line(lines[at], separator) if separator in _HOW_SPLIT else []
    if [name.lower() for name in names] != [field.name.strip().lower() for field in fields]:
        raise InputError(
            f"{file.name}: the names on line {at + 1} are not those of its ECSV header. "
            "Make them agree, or remove the header."
        )
    layout = Layout(separator, names, at + 1, header=names)
    return RawTable("ECSV", fields, lambda rows: split_rows(file, layout))
