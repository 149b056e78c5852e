"""Catalogue text and numbers, made safe and short for people to read."""

import re
from collections.abc import Mapping
from typing import Any

RERANKED_NOTE = "Hits are ranked by dissimilarity, so Hamming distances need not rise."

# Control codes, line separators, direction overrides, and the surrogates of undecodable names.
_UNPRINTABLE = re.compile("[\x00-\x1f\x7f-\x9f\u2028-\u202e\u2066-\u2069\ud800-\udfff\ufffe\uffff]")


def escaped(text: str) -> str:
    r"""Spell everything but printable ASCII as Python does: ``\n``, ``\xe9``, ``\u03b1``."""
    return text.encode("unicode_escape").decode().replace("\x7f", r"\x7f")


def printable(text: str) -> str:
    """Spell out the characters that a terminal would obey instead of showing."""
    return _UNPRINTABLE.sub(lambda match: escaped(match[0]), text)


def short_number(value: float) -> str:
    """Three significant digits, with no exponent for everyday sizes."""
    return f"{value:.0f}" if 100 <= abs(value) < 1e7 else f"{value:#.3g}".removesuffix(".")


def counted(count: int, noun: str, plural: str | None = None) -> str:
    return f"{count:,} {noun if count == 1 else plural or noun + 's'}"


def approximation_note(meta: Mapping[str, Any]) -> str | None:
    """Say that a result is approximate, if it is."""
    if meta.get("exact", True):
        return None
    recall = meta.get("recall")
    measured = "" if recall is None else f", with a measured recall of {recall:.3f}"
    return f"These hits are approximate{measured}."
