"""A gallery as plain data: rows of cards, each row perhaps led by the source that it is about."""

import os
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

from cosfiredb.errors import InputError
from cosfiredb.results.files import replacing
from cosfiredb.results.pictures import Picture
from cosfiredb.results.text import counted, printable, short_number
from cosfiredb.results.writers import is_gallery_path

HTML_CARDS = 2000
PNG_CARDS = 160
NOTEBOOK_CARDS = 60

_FEWEST_IN_A_ROW = 7
_LONGEST_DETAIL = 60


@dataclass(frozen=True)
class Card:
    """One source.

    Attributes
    ----------
    record
        Its columns as plain values, with None for null. Only ``id`` is needed.
    badge
        A word on the picture, such as "Query". By default, the record's rank.
    picture
        What to draw over the thumbnail, and the links to put under it.
    """

    record: Mapping[str, Any]
    thumbnail: bytes | None = None
    badge: str = ""
    picture: Picture = field(default_factory=Picture)

    @property
    def name(self) -> str:
        return printable(str(self.record["id"]))

    @property
    def corner(self) -> str:
        return printable(self.badge or self._text("rank", "#{}"))

    @property
    def details(self) -> list[str]:
        """The lines under the name. Each is left out if nothing on it is known."""
        ra, dec, label = (self.record.get(name) for name in ("ra", "dec", "label"))
        is_placed = isinstance(ra, int | float) and isinstance(dec, int | float)
        lines = [
            [self._text("distance", "distance {}"), self._text("score", "score {}")],
            [self._text("probability", "probability {}")],
            [self._percentile, self._text("given", "given {}") if "score" in self.record else ""],
            [
                self._text("likely_class", "likely {}"),
                "" if label == self.record.get("likely_class") else self._text("label", "label {}"),
            ],
            self._measures,
            [f"{ra:.4f}°  {dec:+.4f}°" if is_placed else ""],
            [self._text("survey", "{}")],
        ]
        return [" · ".join(filter(None, parts)) for parts in lines if any(parts)]

    @property
    def _measures(self) -> list[str]:
        """The picture shows a whole galaxy, so these are the galaxy's and not the row's."""
        if not self.record.get("object_size_arcsec") or self.record.get("n_components") == 1:
            return [self._text("flux_mjy", "{} mJy"), self._text("size_arcsec", "{}″")]
        forms = {
            "object_flux_mjy": "{} mJy",
            "object_size_arcsec": "{}″",
            "n_components": "{} rows",
        }
        return [self._text(*pair) for pair in forms.items()]

    @property
    def _percentile(self) -> str:
        """A catalogue may have a column of this name, and of ``flag``, but none named score."""
        value = self.record.get("percentile")
        if "score" not in self.record or not isinstance(value, float):
            return ""
        return f"percentile {value:.2f}" + self._text("flag", " ({})")

    def _text(self, column: str, form: str) -> str:
        value = self.record.get(column)
        if value is None or value != value:
            return ""
        text = short_number(value) if isinstance(value, float) else printable(str(value))
        return form.format(text[:_LONGEST_DETAIL])


@dataclass(frozen=True)
class Row:
    """A source (``lead``) beside others. ``left_out`` counts those that there was no room for."""

    lead: Card | None
    cards: Sequence[Card]
    caption: str = ""
    left_out: int = 0

    @property
    def remark(self) -> str:
        if self.left_out:
            return f"{self.left_out:,} more not shown"
        return "" if self.cards else "No sources"


@dataclass(frozen=True)
class Gallery:
    """Rows of cards under a title and notes. A notebook displays it."""

    title: str
    rows: Sequence[Row]
    notes: Sequence[str] = ()
    rows_left_out: int = 0

    @property
    def remark(self) -> str:
        return f"{counted(self.rows_left_out, 'more row')} not shown" if self.rows_left_out else ""

    def trimmed(self, max_cards: int) -> "Gallery":
        """Return the first rows and the first cards of each, and count what is left out."""
        counts = cards_to_show([len(row.cards) for row in self.rows], max_cards)
        rows = [
            replace(row, cards=row.cards[:count], left_out=row.left_out + len(row.cards) - count)
            for row, count in zip(self.rows, counts, strict=False)
        ]
        left_out = self.rows_left_out + len(self.rows) - len(rows)
        return replace(self, rows=rows, rows_left_out=left_out)

    def to_html(self) -> str:
        """Return a page that needs no other file, no script and no network."""
        from cosfiredb.results.page import render_page

        return render_page(self.trimmed(HTML_CARDS))

    def to_png(self) -> bytes:
        from cosfiredb.results.sheet import render_sheet

        return render_sheet(self.trimmed(PNG_CARDS))

    def save(self, path: str | os.PathLike[str]) -> None:
        """Write an ``.html`` or ``.png`` file. An older one is replaced once this is whole."""
        if not is_gallery_path(path):
            raise InputError(f"Cannot write a gallery to {path}. End the name in .html or .png.")
        with replacing(path) as file:
            is_png = Path(path).suffix.lower() == ".png"
            file.write(self.to_png() if is_png else self.to_html().encode())

    def _repr_html_(self) -> str:
        from cosfiredb.results.page import render_fragment

        return render_fragment(self.trimmed(HTML_CARDS))


def cards_to_show(lengths: Sequence[int], max_cards: int) -> list[int]:
    """Share a number of cards among rows of these lengths. The last rows may get no entry."""
    most, room = 0, max_cards
    for done, length in enumerate(sorted(lengths)):
        most = max(most, room // (len(lengths) - done))
        room -= min(length, most)
    counts, room = [], max_cards
    for length in lengths:
        count = min(length, max(most, _FEWEST_IN_A_ROW), max_cards)
        room -= max(count, 1)
        if room < 0:
            break
        counts.append(count)
    return counts
