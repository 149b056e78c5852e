"""The built-in kinds, and the ways that people spell them."""

import re
import unicodedata
from typing import NamedTuple


class BuiltInKind(NamedTuple):
    name: str
    description: str
    spellings: tuple[str, ...] = ()


BUILT_IN = (
    BuiltInKind(
        "wide-angle tail",
        "Two jets that flare, and bend into an open C",
        ("WAT", "wide-angle tailed", "wide-angled tail", "wide tail", "C-shaped"),
    ),
    BuiltInKind(
        "narrow-angle tail",
        "Two jets that are swept back side by side",
        ("NAT", "narrow-angle tailed", "narrow-angled tail", "narrow tail", "head-tail"),
    ),
    BuiltInKind(
        "X-shaped",
        "A double with a pair of fainter wings across it",
        ("X", "X-shape", "XRG", "winged"),
    ),
    BuiltInKind(
        "ring",
        "A limb-brightened shell",
        ("ORC", "odd radio circle", "shell", "ring-like", "ring-shaped"),
    ),
    BuiltInKind("double-double", "An inner double on the axis of an outer one", ("DDRG", "DD")),
    BuiltInKind("one-sided jet", "A core with a jet on one side", ("one-sided", "core-jet")),
    BuiltInKind(
        "FRI",
        "Two jets that are brightest near the core",
        ("FR 1", "Fanaroff-Riley I", "Fanaroff-Riley 1", "edge-darkened"),
    ),
    BuiltInKind(
        "FRII",
        "Two lobes that are brightest at their far ends",
        ("FR 2", "Fanaroff-Riley II", "Fanaroff-Riley 2", "edge-brightened"),
    ),
)

_FILLERS = {"radio", "galaxy", "galaxies", "source", "sources", "type", "class"}


def _key(text: str) -> str:
    """Drop what does not tell kinds apart: case, signs, words such as "galaxy", and a plural."""
    words = re.findall(r"[^\W_]+", unicodedata.normalize("NFKC", text).casefold())
    return "".join(word for word in words if word not in _FILLERS).removesuffix("s")


_BY_KEY = {_key(text): kind for kind in BUILT_IN for text in (kind.name, *kind.spellings)}


def built_in_kind(text: str) -> BuiltInKind | None:
    """Return the kind that some text names, if any.

    >>> built_in_kind("FR-II radio galaxies").name, built_in_kind("WATs").name
    ('FRII', 'wide-angle tail')
    """
    return _BY_KEY.get(_key(text))
