"""The parts of a request's filter as one condition. Each is checked alone, so none can escape."""

from collections import defaultdict
from collections.abc import Callable, Iterable, Mapping
from itertools import pairwise

from cosfiredb.columns.schema import Column, find_column, need_column
from cosfiredb.discovery.labels import HIGHEST, LOWEST
from cosfiredb.errors import QueryError
from cosfiredb.query.filters import quote, quote_name
from cosfiredb.query.filters.parser import parse_filter
from cosfiredb.query.filters.tokens import tokenise

GIVEN = "given"

Range = tuple[float | None, float | None]
# A project's scores, by survey and id.
Given = Mapping[tuple[str, str], int]

_NULL = "(0 / 0)"


def condition(
    where: str | None,
    ranges: Mapping[str, Range],
    columns: Mapping[str, Column],
    given: Callable[[], Given],
) -> str | None:
    """Return the condition that ``where`` and all ``ranges`` hold.

    Unless the database has such a column, ``given`` stands for a source's score in a project.
    """
    has_own = find_column(columns, GIVEN) is not None
    known = columns if has_own else {**columns, GIVEN: Column(GIVEN, "float")}
    parts = [where] if where and parse_filter(where, known) else []
    parts += [bound for name, ends in ranges.items() for bound in _bounds(known, name, *ends)]
    if not has_own:
        parts = [_with_scores(part, given) for part in parts]
    return " and ".join(f"({part})" for part in parts) if parts[1:] else next(iter(parts), None)


def _bounds(
    columns: Mapping[str, Column], name: str, least: float | None, most: float | None
) -> list[str]:
    column = need_column(columns, name)
    if column.kind == "text":
        raise QueryError(f"{column.name} holds text, and has no range. Use a condition.")
    if least is not None and most is not None and least > most:
        raise QueryError(
            f"The minimum of {column.name}, {least:g}, is above its maximum, {most:g}. Swap them."
        )
    ends = ((">=", least), ("<=", most))
    return [f"{quote_name(column.name)} {sign} {end!r}" for sign, end in ends if end is not None]


def among(keys: Iterable[tuple[str, str]]) -> str:
    """Return the condition that a source has one of these surveys and ids."""
    ids = defaultdict(list)
    for survey, id_ in keys:
        ids[survey].append(quote(id_))
    each = (f"survey = {quote(name)} and id in ({', '.join(own)})" for name, own in ids.items())
    return f"({' or '.join(each) or 'false'})"


def _with_scores(part: str, given: Callable[[], Given]) -> str:
    """Spell out a condition on ``given`` once for each score, and once for sources with none."""
    if GIVEN not in part.casefold():
        return part
    tokens = tokenise(part)
    pieces, start = [], 0
    for token, following in pairwise(tokens):
        if token.kind != "text" and token.text.casefold() == GIVEN:
            pieces.append(part[start : token.at - 1])
            start = following.at - 1
    if not pieces:
        return part
    pieces.append(part[start:])
    scores = given()
    cases = [f"not {among(scores)} and ({f' {_NULL} '.join(pieces)})"]
    for score in range(LOWEST, HIGHEST + 1):
        sources = among(key for key, own in scores.items() if own == score)
        cases.append(f"{sources} and ({f' ({score} + 0) '.join(pieces)})")
    return " or ".join(cases)
