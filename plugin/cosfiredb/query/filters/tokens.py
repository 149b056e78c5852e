"""The words of a filter."""

import re
from typing import NamedTuple

from cosfiredb.errors import LimitError, QueryError

MAX_FILTER_CHARACTERS = 1_000_000

_KEYWORDS = {"and", "or", "not", "in", "between", "is", "null", "like", "ilike", "true", "false"}
_SYNONYMS = {"==": "=", "<>": "!=", "&&": "and", "&": "and", "||": "or", "|": "or", "!": "not"}
_SYNONYMS |= {"[": "(", "]": ")", "≥": ">=", "≤": "<=", "≠": "!=", "−": "-"}
_TOKEN = re.compile(
    r"""\s*+(?:
      (?P<number>(?:[0-9]++\.?[0-9]*+|\.[0-9]++)(?:[eE][+-]?[0-9]++)?(?![\w.]))
    | (?P<word>[^\W\d]\w*+)
    | (?P<text>'(?:[^']++|'')*+')
    | (?P<quoted>"(?:[^"]++|"")*+")
    | (?P<name>`(?:[^`]++|``)*+`)
    | (?P<symbol><=|>=|<>|!=|==|&&|\|\||[-+*/()\[\],<>=&|!≥≤≠−])
    | (?P<end>\Z)
    )""",
    re.VERBOSE,
)


class Token(NamedTuple):
    """Keywords have the kind ``symbol``. ``at`` counts characters from 1."""

    kind: str
    text: str
    at: int


def fault(cause: str, at: int, remedy: str = "") -> QueryError:
    remedy = remedy or "Write it like: flux_mjy > 10 and survey = 'lotss'"
    return QueryError(f"The filter is wrong at character {at}: {cause}. {remedy}")


def tokenise(text: str) -> list[Token]:
    if len(text) > MAX_FILTER_CHARACTERS:
        raise LimitError(f"The filter is over {MAX_FILTER_CHARACTERS:,} characters. Shorten it.")
    try:
        text.encode()
    except UnicodeEncodeError as error:
        raise fault("it is not valid Unicode", error.start + 1) from None
    tokens: list[Token] = []
    at = 0
    while not tokens or tokens[-1].kind != "end":
        match = _TOKEN.match(text, at)
        if match is None:
            rest = text[at:].lstrip()
            at = len(text) - len(rest) + 1
            if rest[0] in "'\"`":
                raise fault(f"the {rest[0]} is never closed", at, "Close the quotes.")
            remedy = "Numbers take no units, and a name with odd characters needs double quotes."
            raise fault(f"{rest.split()[0][:30]!r} is not understood", at, remedy)
        kind = match.lastgroup or "end"
        word = match[kind]
        if kind in ("text", "quoted", "name"):
            word = word[1:-1].replace(word[0] * 2, word[0])
        elif kind == "symbol" or (kind == "word" and word.lower() in _KEYWORDS):
            kind, word = "symbol", _SYNONYMS.get(word, word.lower())
        tokens.append(Token(kind, word, match.start(match.lastgroup or 0) + 1))
        at = match.end()
    return tokens
