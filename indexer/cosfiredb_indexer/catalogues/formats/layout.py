"""How a text table is laid out, worked out from its first lines."""

import csv
import re
from dataclasses import dataclass, field, replace

from cosfiredb.errors import InputError
from cosfiredb_indexer.catalogues.formats.raw import MAX_COLUMNS, MAX_ROW_BYTES, check_column_count
from cosfiredb_indexer.catalogues.names import KNOWN, name_key
from cosfiredb_indexer.catalogues.units import bare_unit, is_unit

SPACES = " "  # any run of blanks
ONE_COLUMN = "\x1f"  # a separator that no file has
SEPARATORS = {"\t": "tabs", ";": "semicolons", "|": "bars", ",": "commas"}
MAX_LINES_ABOVE = 100  # that are not comments
_SAMPLE_LINES = 50
# A number, sexagesimal or IAU name: what marks a line as a row and not as names.
_NUMERIC = re.compile(r"[+-]?[.,]?[0-9][0-9.,: ]*(?:[eE][+-]?[0-9]+)?|.{0,20}J[0-9]{4}.*")
_TOKEN = re.compile(r'"((?:[^"]|"")*)"(?=\s|$)|(\S+)')

# Aegean's screen output has six columns headed "err", and two each headed "RA" and "DEC".
_AEGEAN = re.compile(r"#\s*isle?,src\s+bkg\s+rms\s", re.IGNORECASE)
_AEGEAN_NAMES = (
    "id background local_rms ra_str dec_str ra err_ra dec err_dec peak_flux err_peak_flux "
    "int_flux err_int_flux a err_a b err_b pa err_pa flags"
)


@dataclass(frozen=True)
class Layout:
    """Where a table's rows start, and how each splits into cells."""

    separator: str
    names: list[str]
    first_line: int  # of the rows, counted from 0
    units: list[str] = field(default_factory=list)
    header: list[str] = field(default_factory=list)  # the line of names, as a row would split
    spans: list[tuple[int, int]] = field(default_factory=list)  # of columns of fixed width
    spaced_position: int | None = None  # the RA column, if RA and Dec are three words each

    def split(self, line: str) -> list[str]:
        if self.spans:
            return [line[start:stop].strip() for start, stop in self.spans]
        return split_line(line, self.separator)

    def fit(self, cells: list[str]) -> list[str] | None:
        """A row's cells, one for each name, or None if there are too many or too few."""
        count = len(self.names)
        if (at := self.spaced_position) is not None and len(cells) >= at + 6:
            ra, dec = " ".join(cells[at : at + 3]), " ".join(cells[at + 3 : at + 6])
            cells = [*cells[:at], ra, dec, *cells[at + 6 :]]
        if self.ends_in_comment and len(cells) >= count - 1:
            return [*cells[: count - 1], " ".join(cells[count - 1 :])]
        if any(cells[count:]) or any(self.names[len(cells) :]):
            return None
        return cells[:count] + [""] * (count - len(cells))

    @property
    def ends_in_comment(self) -> bool:
        """Selavy's last column is free text, and mostly blank."""
        return self.separator == SPACES and self.names[-1].lower() == "comment"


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


def is_comment(line: str) -> bool:
    return line.lstrip().startswith("#")


@dataclass(frozen=True)
class _Candidate:
    """A line that might hold the names, given a separator."""

    layout: Layout
    known: int  # names that we recognise
    fits: bool  # whether the rows below have as many cells
    rank: tuple[float, ...]
    below: int  # cells in the first of those rows


def find_layout(lines: list[str], name: str) -> Layout:
    """Choose the separator and the line of names that best explain the first lines of a file."""
    content = [n for n, line in enumerate(lines) if not is_filler(line) and not is_comment(line)]
    content = content[: MAX_LINES_ABOVE + _SAMPLE_LINES]
    # Of the comments, only those just above a row, or at the end, can be the names.
    near = {n for row in content or [len(lines)] for n in range(max(0, row - 20), row)}
    comments = sorted(n for n in near if is_comment(lines[n]))[-MAX_LINES_ABOVE:]
    for n in comments:
        if _AEGEAN.match(lines[n]):
            return Layout(SPACES, _AEGEAN_NAMES.split(), n + 2)
    for n in content[-1:]:
        counts = [len(split_line(lines[n], separator)) for separator in SEPARATORS]
        check_column_count(name, max(counts) if max(counts) > 1 else len(lines[n].split()))
    starts = sorted(content[:MAX_LINES_ABOVE] + comments)

    def best(*separators: str) -> _Candidate | None:
        found = [c for mark in separators for c in _candidates(lines, starts, content, mark)]
        return max(found, key=lambda c: c.rank, default=None)

    marked, spaced, single = best(*SEPARATORS), best(SPACES), best(ONE_COLUMN)
    chosen = _choose(marked, spaced, single)
    if chosen is None:
        raise InputError(
            f"{name} has no line of column names above its rows. Add one, such as: id,ra,dec"
        )
    layout = _with_units(_with_spans(chosen.layout, lines), lines)
    if not chosen.fits and not layout.spans:
        raise InputError(
            f"{name}: line {chosen.layout.first_line} names {len(layout.names)} columns, but the "
            f"rows below it have {chosen.below} cells. Put quotes round values that hold the "
            "separator (decimal commas, spaces), or use another separator."
        )
    return layout


def _choose(
    marked: _Candidate | None, spaced: _Candidate | None, single: _Candidate | None
) -> _Candidate | None:
    """Blanks split any line into something, so they count for less than a real separator."""
    if marked and marked.known:
        beaten = spaced and spaced.fits and spaced.known > (2 if marked.fits else 1) * marked.known
        if not beaten and (marked.fits or marked.known > 1):
            return marked
    if single and single.known:
        # "Source Name" is one name, and "RA DEC" is two.
        is_one_name = (
            spaced
            and spaced.layout.first_line == single.layout.first_line
            and not (spaced.fits and name_key(single.layout.names[0]) == "radec")
        )
        if not spaced or spaced.known < 2 or is_one_name:
            return single
    if spaced and spaced.known > (0 if spaced.fits else 1):
        return spaced
    return next((c for c in (marked, spaced) if c and c.fits), None) or (
        single if not (marked or spaced) else None
    )


def _candidates(
    lines: list[str], starts: list[int], content: list[int], separator: str
) -> list[_Candidate]:
    found = []
    rows: dict[int, list[str]] = {}
    for n in starts:
        line, commented = lines[n], is_comment(lines[n])
        if separator not in line and separator in SEPARATORS:
            continue
        # A lone # before a separator heads a column of row numbers.
        names = split_line(re.sub(r"^\s*#+", " ", line), separator)
        words = [name for name in names[: MAX_COLUMNS + 1] if name]
        known = len({name_key(word) for word in words} & KNOWN)
        numeric = sum(_NUMERIC.fullmatch(word) is not None for word in words)
        if len(words) < 1 + (separator != ONE_COLUMN) or numeric > 3 * known:
            continue
        if (
            separator == ONE_COLUMN
            and not known
            and (n not in content[:1] or re.search(r"\d", line))
        ):
            continue
        rows = rows or {row: split_line(lines[row], separator) for row in content}
        below = [cells for row, cells in rows.items() if row > n][:_SAMPLE_LINES]
        layout = Layout(separator, names, n + 1, header=names)
        if commented and names[0] == "" and below and len(below[0]) == len(names) - 1:
            layout = replace(layout, names=names[1:])
        share = _share_that_fit(layout, below)
        if share < 0.5 and separator == SPACES:
            layout, share = _with_spaced_position(layout, below, share)
        fits = share > 0 if known > 1 else share >= 0.5
        rank = (
            known if known > 1 else 0,
            fits,
            not commented,
            known,
            len(set(words)) / len(names) > 0.5,
            n if commented else -n,
        )
        if commented and not fits:  # a remark that happens to mention RA and Dec
            rank = (0, *rank[1:])
        found.append(_Candidate(layout, known, fits, rank, len(below[-1]) if below else 0))
    return found


def _share_that_fit(layout: Layout, rows: list[list[str]]) -> float:
    return sum(layout.fit(cells) is not None for cells in rows) / len(rows) if rows else 1.0


def _with_spaced_position(
    layout: Layout, rows: list[list[str]], share: float
) -> tuple[Layout, float]:
    """Try reading `RA Dec` as the six words of 12 30 00.0 +45 00 00."""
    keys = [name_key(name) for name in layout.names]
    for at in range(len(keys) - 1):
        if keys[at].startswith("ra") and keys[at + 1].startswith("de") and keys[at] in KNOWN:
            joined = replace(layout, spaced_position=at)
            if (better := _share_that_fit(joined, rows)) >= 0.5:
                return joined, better
    return layout, share


def _with_spans(layout: Layout, lines: list[str]) -> Layout:
    """A broken rule under the names marks out columns whose cells may hold spaces, or nothing."""
    at = layout.first_line
    for line in filter(is_rule, lines[at : at + 2] if layout.separator == SPACES else []):
        spans = [found.span() for found in re.finditer(r"\S+", line)]
        names = [lines[at - 1][start:stop].strip() for start, stop in spans]
        if len(spans) > 1 and " ".join(names).split() == lines[at - 1].split():
            spans[-1] = (spans[-1][0], MAX_ROW_BYTES)
            return Layout(SPACES, names, at, header=names, spans=spans)
    return layout


def _with_units(layout: Layout, lines: list[str]) -> Layout:
    """Take in a line of units below the names."""
    at = layout.first_line
    line, after = [*lines[at : at + 2], "", ""][:2]
    if is_rule(line):
        at, line, after = at + 1, after, ""
    line = re.sub(r"^(\s*)#", r"\1 ", line)
    cells = layout.split(line)
    words = [cell for cell in cells if bare_unit(cell)]
    known = [word for word in words if is_unit(word) or word[0] + word[-1] in ("[]", "()")]
    # A source can be called K, so a single letter is not enough to go on.
    looks_so = 2 * len(known) >= len(words) and any(len(word) > 1 for word in known)
    if any(map(_NUMERIC.fullmatch, words)) or not (looks_so or (known and is_rule(after))):
        return layout
    if layout.separator == SPACES and not layout.spans and len(cells) != len(layout.names):
        cells = _units_by_alignment(lines[layout.first_line - 1].replace("#", " ", 1), line)
    elif any(cells[len(layout.names) :]):
        cells = []
    return replace(layout, first_line=at + 1, units=cells)


def _units_by_alignment(names_line: str, units_line: str) -> list[str]:
    """Where some units are blank, each of the others ends (or starts) where its name does."""
    units = list(re.finditer(r"\S+", units_line))
    for edge in (1, 0):
        at = {unit.span()[edge]: unit[0] for unit in units}
        edges = [name.span()[edge] for name in re.finditer(r"\S+", names_line)]
        if at.keys() <= set(edges):
            return [at.get(place, "") for place in edges]
    return []
