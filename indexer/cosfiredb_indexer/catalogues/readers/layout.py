"""Where a text table's names are, and what separates its cells."""

import csv
import re
from collections.abc import Callable, Collection, Iterator
from dataclasses import dataclass, replace

from cosfiredb.errors import InputError
from cosfiredb.sky.frames import Frame
from cosfiredb_indexer.catalogues.names import KNOWN, name_key
from cosfiredb_indexer.catalogues.readers.raw import MAX_COLUMNS, RawField, check_column_count
from cosfiredb_indexer.catalogues.units import bare_unit, is_unit

SPACES = " "  # any run of blanks
ONE_COLUMN = "\x1f"  # a separator that no file has
SEPARATORS = {"\t": "tabs", ";": "semicolons", "|": "bars", ",": "commas", SPACES: "spaces"}
MAX_LINES_ABOVE = 100  # that are not comments
_SAMPLE_LINES = 50
# A number, sexagesimal or IAU name: what marks a line as a row and not as names.
NUMERIC = re.compile(r"[+-]?[.,]?\d[\d.,: ]*(?:[eE][+-]?\d+)?|.{0,20}J\d{4}[\d.]*[+-]\d.*")
_TOKEN = re.compile(r'"((?:[^"]|"")*)"(?=\s|$)|(\S+)')


@dataclass(frozen=True)
class Layout:
    """Where a table's rows start, and how each splits into cells."""

    separator: str
    fields: list[RawField]
    first_line: int  # of the rows, counted from 0
    format: str = ""
    name: str = ""
    frame: Frame | None = None
    # For rows that no separator splits. It gives no cells for a line that is not a row.
    splitter: Callable[[str], list[str]] | None = None

    @property
    def ends_in_comment(self) -> bool:
        """Selavy's last column is free text, and mostly blank."""
        return self.separator == SPACES and self.fields[-1].name.lower() == "comment"

    def split(self, line: str) -> list[str]:
        return self.splitter(line) if self.splitter else split_line(line, self.separator)

    def fit(self, cells: list[str]) -> list[str] | None:
        """A row's cells, one for each field, or None if there are too many or too few."""
        count = len(self.fields)
        if self.ends_in_comment and len(cells) >= count - 1:
            return [*cells[: count - 1], " ".join(cells[count - 1 :])]
        if any(cells[count:]) or any(field.name for field in self.fields[len(cells) :]):
            return None
        return cells[:count] + [""] * (count - len(cells))


def split_line(line: str, separator: str) -> list[str]:
    if '"' not in line:
        cells = line.split(None if separator == SPACES else separator)
    elif separator == SPACES:
        cells = [quoted.replace('""', '"') or bare for quoted, bare in _TOKEN.findall(line)]
    else:
        try:
            cells = next(csv.reader([line], delimiter=separator, skipinitialspace=True))
        except csv.Error:
            cells = line.split(separator)
    return [cell.strip() for cell in cells]


def is_rule(line: str) -> bool:
    return ("---" in line or "===" in line) and not line.strip("-=+|:;,# \t")


def is_filler(line: str) -> bool:
    """Whether a line is blank, a row of bare separators or dashes, a rule or a code fence."""
    line = line.strip()
    return not line.strip('-,;|"\t \0\x1a') or is_rule(line) or line.startswith(("```", "~~~"))


def is_content(line: str) -> bool:
    return not (is_filler(line) or line.lstrip().startswith("#"))


def find_layout(lines: list[str], name: str, hints: Collection[str] = ()) -> Layout:
    """The line and separator that give the most known names, and as many cells as the rows below.

    `hints` are further names to know, such as those that the user's options give.
    """
    content = [n for n, line in enumerate(lines) if is_content(line)][: 2 * MAX_LINES_ABOVE]
    # Of the comments, only those just above a row, or at the end, can be the names.
    tops = content[:MAX_LINES_ABOVE] or [len(lines) - 1]
    near = {n for top in tops for n in range(max(0, top - 20), top + 1)}
    starts = [n for n in sorted(near) if not is_filler(lines[n])]
    known, marks = KNOWN | {name_key(hint) for hint in hints}, (*SEPARATORS, ONE_COLUMN)
    found = (header for mark in marks for header in _headers(lines, starts, content, mark, known))
    if not (best := max(found, key=lambda candidate: candidate[0], default=None)):
        raise InputError(
            f"{name} has no line of column names above its rows. Add one, such as: id,ra,dec"
        )
    _, layout, misfit = best
    check_column_count(name, len(layout.fields))
    layout = _with_fixed_columns(layout, lines)
    if misfit and not layout.splitter:
        raise InputError(
            f"{name}: line {layout.first_line} names {len(layout.fields)} columns, but the rows "
            f"below it have {misfit} cells. Put quotes round values that hold the separator "
            "(decimal commas, spaces), or use another separator."
        )
    return _with_units(layout, lines)


def _headers(
    lines: list[str], starts: list[int], content: list[int], mark: str, known_keys: frozenset[str]
) -> Iterator[tuple[tuple[float, ...], Layout, int]]:
    """Each line that could be names: its rank, its layout, and the rows' length if they differ."""
    is_single, is_marked = mark == ONE_COLUMN, mark not in (SPACES, ONE_COLUMN)
    has_names = False
    for n in starts:
        line, commented = lines[n], n not in content
        if (is_marked and mark not in line) or (is_single and len(line) > 200):
            continue
        # A lone # before a separator heads a column of row numbers.
        names = split_line(re.sub(r"^\s*#+", " ", line), mark)[: MAX_COLUMNS + 1]
        words = [name for name in names if name and not NUMERIC.fullmatch(name)]
        numeric = sum(map(bool, names)) - len(words)
        if numeric and has_names:  # a row below good names, whatever words it holds
            continue
        known = len({name_key(word) for word in words} & known_keys)
        if (numeric > 3 * known and known < 2) or len(words) + numeric < 2 - is_single:
            continue
        if is_single and not known and (n not in content[:1] or re.search(r"\d", line)):
            continue
        if mark == SPACES and name_key(line) in known_keys - {"radec"}:  # as "Source Name" is
            continue
        below = [lines[row] for row in content if row > n][:_SAMPLE_LINES]
        if commented and below and not names[0]:
            names = names[1:] if len(split_line(below[0], mark)) == len(names) - 1 else names
        layout = Layout(mark, [RawField(name) for name in names], n + 1 + line.count("\n"))
        if mark == SPACES and not _fits(layout, below, 0.5):
            joined = replace(layout, splitter=_joining_position(names))
            layout = joined if _fits(joined, below, 0.5) else layout
        fits = _fits(layout, below, 0 if known > 1 else 0.5)
        if commented and not fits:  # a remark that happens to mention RA and Dec
            continue
        # Blanks split any line into something, so they count for less than a real separator.
        score = known * (1 + is_marked) * (1 if fits else 0.45) if known > 1 else 0
        has_names |= fits and known > 1
        rank = (
            *(score, fits and (known > 0 or not is_single), not numeric, not commented),
            *(known, is_marked, not is_single, 2 * len(set(words)) > len(names)),
            n if commented else -n,
        )
        yield rank, layout, 0 if fits else len(layout.split(below[-1]))


def _fits(layout: Layout, rows: list[str], share: float) -> bool:
    """Whether some of the rows, and at least this share of them, have a cell for each name."""
    fitting = 0
    for row in rows:
        fitting += layout.fit(layout.split(row)) is not None
        if fitting >= max(1, share * len(rows)):
            return True
    return not rows


def _joining_position(names: list[str]) -> Callable[[str], list[str]] | None:
    """A splitter that reads `RA Dec` as the six words of 12 30 00.0 +45 00 00."""
    keys = [name_key(name) for name in names] + [""]
    indices = (
        n for n, key in enumerate(keys) if key in KNOWN and key[:2] + keys[n + 1][:2] == "rade"
    )
    if (at := next(indices, None)) is None:
        return None

    def split(line: str) -> list[str]:
        cells = split_line(line, SPACES)
        position = [" ".join(cells[at : at + 3]), " ".join(cells[at + 3 : at + 6])]
        return [*cells[:at], *position, *cells[at + 6 :]] if len(cells) >= at + 6 else cells

    return split


def _with_fixed_columns(layout: Layout, lines: list[str]) -> Layout:
    """A broken rule under the names marks out columns whose cells may hold spaces, or nothing."""
    at = layout.first_line
    rule = next(filter(is_rule, lines[at : at + 2] if layout.separator == SPACES else []), "")
    spans = [slice(*found.span()) for found in re.finditer(r"\S+", rule)]
    names = [lines[at - 1][span].strip() for span in spans]
    if len(spans) < 2 or " ".join(names).split() != lines[at - 1].split():
        return layout
    spans[-1] = slice(spans[-1].start, None)
    fields = [RawField(name) for name in names]
    return Layout(SPACES, fields, at, splitter=lambda line: [line[span].strip() for span in spans])


def _with_units(layout: Layout, lines: list[str]) -> Layout:
    """Take in a line of units below the names."""
    at, count = layout.first_line, len(layout.fields)
    line, after = [*lines[at : at + 2], "", ""][:2]
    if is_rule(line):
        at, line, after = at + 1, after, ""
    units = layout.split(line := re.sub(r"^(\s*)#", r"\1 ", line))
    words = [unit for unit in units if bare_unit(unit)]
    known = [word for word in words if is_unit(word) or word[0] + word[-1] in ("[]", "()")]
    # A source can be called K, so a single letter is not enough to go on.
    looks_so = 2 * len(known) >= len(words) and any(len(word) > 1 for word in known)
    if any(map(NUMERIC.fullmatch, words)) or not (looks_so or (known and is_rule(after))):
        return layout
    if layout.separator == SPACES and len(units) != count:
        # Where some units are blank, each of the others ends (or starts) where its name does.
        units, heading = [], lines[layout.first_line - 1].replace("#", " ", 1)
        for edge in (0, 1):
            found = {unit.span()[edge]: unit[0] for unit in re.finditer(r"\S+", line)}
            edges = [name.span()[edge] for name in re.finditer(r"\S+", heading)]
            units = [found.get(end, "") for end in edges] if found.keys() <= set(edges) else units
    units = ([] if any(units[count:]) else units) + [""] * count
    fields = [replace(field, unit=unit) for field, unit in zip(layout.fields, units, strict=False)]
    return replace(layout, fields=fields, first_line=at + 1)
