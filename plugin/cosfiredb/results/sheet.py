"""A gallery as one PNG picture."""

import io
from collections.abc import Iterator, Sequence
from functools import cache
from pathlib import Path

import numpy as np
from PIL import Image, ImageDraw, ImageFont, ImageOps

from cosfiredb.results.colours import PALETTE, coloured
from cosfiredb.results.gallery import Card, Gallery, Row
from cosfiredb.results.pictures import Picture
from cosfiredb.results.text import printable

_CARD, _GAP, _MARGIN, _PADDING = 192, 12, 24, 8
_ACROSS = 7
_FINER = 3
_NO_PICTURE = 76
_LONGEST_TEXT = 600


def render_sheet(gallery: Gallery) -> bytes:
    longest = max((len(row.cards) for row in gallery.rows), default=0)
    lines = max(-(-longest // _ACROSS), 1)
    across = max(-(-longest // lines), 3)
    indent = _CARD + 2 * _GAP if any(row.lead for row in gallery.rows) else 0
    width = indent + across * (_CARD + _GAP) - _GAP
    strips = [_paragraph(gallery.title, width, 21, "text", bold=True)]
    strips += [_paragraph(note, width, 13, "muted") for note in gallery.notes]
    for row in gallery.rows:
        rule = _blank(width, 2 * _GAP + 1)
        rule.paste(PALETTE["line"], (0, _GAP, width, _GAP + 1))
        strips += [rule, _paragraph(row.caption, width, 15, "text", bold=True)]
        strips.append(_row(row, width, across))
    strips.append(_paragraph(gallery.remark, width, 13, "muted"))
    buffer = io.BytesIO()
    ImageOps.expand(_stacked(strips), _MARGIN, PALETTE["page"]).save(buffer, "PNG")
    return buffer.getvalue()


def _row(row: Row, width: int, across: int) -> Image.Image:
    indent = _CARD + 2 * _GAP if row.lead else 0
    cards = [_card(card) for card in row.cards]
    strips = []
    for start in range(0, len(cards), across):
        line = cards[start : start + across]
        height = max(card.height for card in line)
        strips.append(_blank(width - indent, height + (_GAP if cards[start + across :] else 0)))
        for index, card in enumerate(line):
            strips[-1].paste(_rounded(card, height), (index * (_CARD + _GAP), 0))
    others = _stacked([*strips, _paragraph(row.remark, width - indent, 13, "muted")])
    if row.lead is None:
        return others
    lead = _card(row.lead)
    whole = _blank(width, max(others.height, lead.height))
    whole.paste(_rounded(lead, lead.height, outline=PALETTE["accent"]))
    whole.paste(others, (indent, 0))
    return whole


def _card(card: Card) -> Image.Image:
    if picture := coloured(card.thumbnail):
        top = ImageOps.pad(picture, (_CARD, _CARD), Image.Resampling.BICUBIC)
        _draw_marks(top, card.picture)
    else:
        top = Image.new("RGB", (_CARD, _NO_PICTURE))
        middle = (_CARD / 2, _NO_PICTURE / 2 + _PADDING)
        ImageDraw.Draw(top).text(middle, "No thumbnail", PALETTE["muted"], _font(12), "mm")
    if card.corner:
        draw, font = ImageDraw.Draw(top), _font(12, bold=True)
        fill, ink = ("accent", "page") if card.badge else ("line", "text")
        draw.rounded_rectangle((7, 7, 21 + font.getlength(card.corner), 26), 5, PALETTE[fill])
        draw.text((14, 17), card.corner, PALETTE[ink], font, "lm")
    inner = _CARD - 2 * _PADDING
    lines = [_paragraph(card.name, inner, 12, "text", on="card")]
    lines += [_paragraph(line, inner, 12, "muted", on="card") for line in card.details]
    return _stacked([top, ImageOps.expand(_stacked(lines), _PADDING, PALETTE["card"])])


def _draw_marks(top: Image.Image, picture: Picture) -> None:
    """Draw the scale bar, the beam and the position. Pillow's lines are smooth only once shrunk."""
    side = _FINER * _CARD
    layer = Image.new("RGBA", (side, side))
    draw = ImageDraw.Draw(layer)
    if bar := picture.bar:
        end = 0.95 * side
        draw.line((end - bar.length * side, end, end, end), "white", 2 * _FINER)
        place, font = (end, 0.92 * side), _font(12 * _FINER)
        draw.text(place, bar.label, "white", font, "rs", stroke_width=_FINER, stroke_fill="black")
    if beam := picture.beam:
        around = np.linspace(0, 2 * np.pi, 48)
        outline = (beam.major * np.cos(around) + 1j * beam.minor * np.sin(around)) / 2
        outline = side * (
            outline * np.exp(1j * np.radians(beam.angle_deg)) + (0.04 + beam.major / 2) * (1 + 1j)
        )
        draw.polygon([(at.real, side - at.imag) for at in outline], "#fff4", "white", _FINER)
    for way in (1, -1, 1j, -1j) if picture.position else ():
        ends = (side * (complex(*picture.position or ()) + way * far) for far in (0.02, 0.05))
        draw.line([(at.real, at.imag) for at in ends], PALETTE["mark"], _FINER + 1)
    layer = layer.reduce(_FINER)
    top.paste(layer, mask=layer)


def _rounded(card: Image.Image, height: int, *, outline: str | None = None) -> Image.Image:
    body, mask = _blank(_CARD, height, "card"), Image.new("L", (_CARD, height))
    body.paste(card)
    box = (0, 0, _CARD - 1, height - 1)
    ImageDraw.Draw(mask).rounded_rectangle(box, 8, 255)
    if outline:
        ImageDraw.Draw(body).rounded_rectangle(box, 8, outline=outline, width=2)
    return Image.composite(body, _blank(_CARD, height), mask)


def _blank(width: int, height: int, colour: str = "page") -> Image.Image:
    return Image.new("RGB", (width, height), PALETTE[colour])


def _stacked(strips: Sequence[Image.Image]) -> Image.Image:
    whole, top = _blank(strips[0].width, sum(strip.height for strip in strips)), 0
    for strip in strips:
        whole.paste(strip, (0, top))
        top += strip.height
    return whole


def _paragraph(
    text: str, width: int, size: int, colour: str, *, bold: bool = False, on: str = "page"
) -> Image.Image:
    font, pitch = _font(size, bold=bold), round(1.5 * size)
    lines = list(_wrapped(printable(text)[:_LONGEST_TEXT], font, width))
    strip = _blank(width, pitch * len(lines), on)
    for index, line in enumerate(lines):
        ImageDraw.Draw(strip).text((0, pitch * (index + 0.5)), line, PALETTE[colour], font, "lm")
    return strip


def _wrapped(text: str, font: ImageFont.FreeTypeFont, width: int) -> Iterator[str]:
    """Break text at spaces where it has them, and otherwise anywhere."""
    while text:
        end = len(text)
        while end > 1 and (length := font.getlength(text[:end])) > width:
            end = max(min(end - 1, int(end * width / length) + 1), 1)
        if end < len(text):
            end = text.rfind(" ", 0, end + 1) + 1 or end
        yield text[:end]
        text = text[end:]


@cache
def _font(size: int, *, bold: bool = False) -> ImageFont.FreeTypeFont:
    """Matplotlib ships DejaVu, so a sheet looks the same on every machine."""
    import matplotlib

    name = "DejaVuSans-Bold.ttf" if bold else "DejaVuSans.ttf"
    return ImageFont.truetype(Path(matplotlib.get_data_path(), "fonts", "ttf", name), size)
