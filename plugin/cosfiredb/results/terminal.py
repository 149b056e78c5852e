"""A table for a terminal or a pipe."""

from collections.abc import Iterator, Mapping, Sequence
from typing import Any, NamedTuple

from cosfiredb.results.text import printable, short_number

__all__ = ["TextTable", "printable", "text_table"]

NULL = "--"

_NARROW = 96
_LONGEST_TEXT = 40
_IDENTITY = ("query", "rank", "id", "survey")
_MEASURES = ("distance", "dissimilarity", "score", "probability", "given", "percentile")
# After those, the most useful first.
_USUAL = ("likely_class", "flux_mjy", "ra", "dec", "size_arcsec", "label")


class TextTable(NamedTuple):
    lines: list[str]
    left_out: list[str]


def text_table(
    columns: Mapping[str, Sequence[Any]],
    *,
    width: int | None,
    wanted: Sequence[str] = (),
    every_column: bool = False,
) -> TextTable:
    """Lay plain values out under a line of names. Ids are never shortened.

    With a ``width``, the layout is for people: it has the columns that fit, and a heading for
    each query. Without one it is for programs: the usual columns, one line a row, no empty cell,
    and double quotes around text with spaces. ``wanted`` columns come before the usual ones.
    """
    for_people = width is not None
    gap = " " if width is not None and width < _NARROW else "  "
    names = list(columns) if every_column else _by_priority(columns, wanted, for_people)
    headings = columns.get("query") if for_people else None
    cells: dict[str, list[str]] = {}
    room = width if width is not None and not every_column else float("inf")
    for name in names:
        if name in cells or (headings is not None and name == "query"):
            continue
        pair = ("ra", "dec") if name in ("ra", "dec") else (name,)
        laid = {key: _column(key, columns[key], for_people) for key in pair if key in names}
        needed = sum(_width(texts[0]) + len(gap) for texts in laid.values())
        if needed <= room + len(gap) or name in _IDENTITY + _MEASURES:
            cells |= laid
            room -= needed
    shown = [cells[name] for name in columns if name in cells]
    lines = [gap.join(row).rstrip() for row in zip(*shown, strict=True)]
    if headings is not None and len(headings):
        lines = list(_grouped(lines, headings))
    return TextTable(lines, [name for name in columns if name not in {*cells, "query"}])


def _by_priority(
    columns: Mapping[str, Sequence[Any]], wanted: Sequence[str], for_people: bool
) -> list[str]:
    names = [*_IDENTITY, *_MEASURES, *wanted, *_USUAL]
    if for_people or "id" not in columns:
        names += columns
    names = [name for name in dict.fromkeys(names) if name in columns]
    if "survey" in names and "survey" not in wanted and len(set(columns["survey"])) < 2:
        names.remove("survey")
    if for_people:
        return [name for name in names if any(value is not None for value in columns[name])]
    return names


def _grouped(lines: list[str], queries: Sequence[Any]) -> Iterator[str]:
    for index, (line, query) in enumerate(zip(lines[1:], queries, strict=True)):
        if not index or query != queries[index - 1]:
            if index:
                yield ""
            yield f"Query: {printable(str(query))}"
            yield lines[0]
        yield line


def _column(name: str, values: Sequence[Any], for_people: bool) -> list[str]:
    """Return the name and the values, padded to one width."""
    texts = [_text(name, for_people), *(_cell(name, value, for_people) for value in values)]
    widths = [_width(text) for text in texts]
    widest = max(widths)
    pads = (" " * (widest - width) for width in widths)
    if any(isinstance(value, str) for value in values):
        return [text + pad for text, pad in zip(texts, pads, strict=True)]
    return [pad + text for text, pad in zip(texts, pads, strict=True)]


def _cell(name: str, value: Any, for_people: bool) -> str:
    if value is None:
        return NULL
    if isinstance(value, float):
        if name in ("ra", "dec"):
            return f"{value:.5f}"
        is_rough = for_people and name in _USUAL
        return short_number(value) if is_rough else f"{value:.6g}"
    text = _text(str(value), for_people)
    if for_people and name not in _IDENTITY and len(text) > _LONGEST_TEXT:
        return text[: _LONGEST_TEXT - 3] + "..."
    return text


def _text(text: str, for_people: bool) -> str:
    text = printable(text)
    if for_people or (text.split() == [text] and text != NULL and '"' not in text):
        return text
    return '"{}"'.format(text.replace('"', '""'))


def _width(text: str) -> int:
    if text.isascii():
        return len(text)
    from rich.cells import cell_len

    return cell_len(text)
