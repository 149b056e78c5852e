"""A source's class and split, from the many ways that people write them."""

import unicodedata
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

from cosfiredb.errors import InputError

TRAIN, VALIDATION, TEST = SPLITS = ("train", "validation", "test")

SPLIT_NAMES = {
    **dict.fromkeys(["train", "training"], TRAIN),
    **dict.fromkeys(["val", "valid", "validate", "validation", "dev"], VALIDATION),
    **dict.fromkeys(["test", "testing"], TEST),
}
_NO_LABEL = {"", "?", "-", "--", "n/a", "nan", "null", "unlabelled", "unlabeled"}


@dataclass(frozen=True)
class LabelledSource:
    """What is known of a source besides its pixels. One with no split is a training source."""

    id: str
    label: str | None = None
    split: str = TRAIN
    ra: float | None = None
    dec: float | None = None


class LabelReader:
    """Turns rows into sources. Labels that differ only in case keep their first spelling."""

    def __init__(self, origin: object) -> None:
        self._origin = origin
        self._spellings: dict[str, str] = {}

    def __call__(self, row: Mapping[str, Any]) -> LabelledSource:
        split = next((value for name, value in row.items() if name.lower() == "split"), None)
        label = self._label(row.get("label"))
        return LabelledSource(row["id"], label, self._split(split), row.get("ra"), row.get("dec"))

    def _label(self, value: object) -> str | None:
        if isinstance(value, float) and value.is_integer():
            value = int(value)
        text = "" if value is None else " ".join(str(value).split())
        # macOS spells an accent in a folder's name as two characters.
        key = unicodedata.normalize("NFKC", text).casefold()
        return None if key in _NO_LABEL else self._spellings.setdefault(key, text)

    def _split(self, value: object) -> str:
        text = "" if value is None else str(value).strip()
        if text and text.lower() not in SPLIT_NAMES:
            raise InputError(
                f"The split column of {self._origin} holds {text[:40]!r}. "
                "Write train, validation or test there, or rename the column."
            )
        return SPLIT_NAMES.get(text.lower(), TRAIN)
