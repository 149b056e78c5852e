"""A gallery as HTML. Every piece of a user's text passes through `_element`."""

import base64
import html
import io
from importlib import resources

from cosfiredb.results.colours import PALETTE, coloured
from cosfiredb.results.gallery import Card, Gallery, Row
from cosfiredb.results.pictures import Picture
from cosfiredb.results.text import printable

_PAGE = """<!doctype html>
<html lang="en">
<head>
<meta charset="utf-8">
<meta http-equiv="x-dns-prefetch-control" content="off">
<meta name="viewport" content="width=device-width, initial-scale=1">
<meta http-equiv="Content-Security-Policy"
 content="default-src 'none'; img-src data:; style-src 'unsafe-inline'">
{title}
</head>
<body style="margin: 0; background: {background}">
{gallery}
</body>
</html>
"""


def render_page(gallery: Gallery) -> str:
    title = _element("title", gallery.title)
    return _PAGE.format(title=title, background=PALETTE["page"], gallery=render_fragment(gallery))


def render_fragment(gallery: Gallery) -> str:
    """Return HTML whose styles touch nothing outside it."""
    style = resources.files("cosfiredb.results").joinpath("gallery.css").read_text("utf-8")
    colours = "; ".join(f"--cf-{name}: {colour}" for name, colour in PALETTE.items())
    parts = [
        f'<style>{style}</style>\n<div class="cf-gallery" style="{colours}">',
        _element("h1", gallery.title, "title"),
        *(_element("p", note, "note") for note in gallery.notes),
        *map(_row, gallery.rows),
        _element("p", gallery.remark, "remark"),
        "</div>",
    ]
    return "\n".join(filter(None, parts))


def _element(tag: str, text: str, role: str = "") -> str:
    opening = f'{tag} class="cf-{role}"' if role else tag
    return f"<{opening}>{html.escape(printable(text))}</{tag}>" if text else ""


def _row(row: Row) -> str:
    lead = f'<div class="cf-lead">{_card(row.lead)}</div>' if row.lead else ""
    cards = "\n".join(map(_card, row.cards))
    return (
        f'<section class="cf-row">{_element("h2", row.caption, "caption")}{lead}\n'
        f'<div class="cf-cards">{cards}{_element("p", row.remark, "remark")}</div></section>'
    )


def _card(card: Card) -> str:
    corner = _element("span", card.corner, "badge cf-named" if card.badge else "badge")
    details = "".join(_element("div", line) for line in card.details)
    return (
        f'<figure class="cf-card">{_picture(card)}{corner}'
        f"<figcaption>{_element('div', card.name, 'name')}{details}{_links(card)}</figcaption>"
        "</figure>"
    )


def _links(card: Card) -> str:
    links = " ".join(
        f'<a href="{html.escape(address)}" target="_blank" rel="noopener noreferrer">{name}</a>'
        for name, address in card.picture.links.items()
    )
    return f'<div class="cf-links">{links}</div>' if links else ""


def _marks(picture: Picture) -> str:
    """Return the scale bar, the beam and the position, as a drawing 100 units wide."""
    marks = []
    if bar := picture.bar:
        marks.append(f'<path class="cf-bar" d="M95 95h{-100 * bar.length:.1f}"/>')
        marks.append(f'<text x="95" y="92">{html.escape(bar.label)}</text>')
    if beam := picture.beam:
        major, minor = 50 * beam.major, 50 * beam.minor
        place = f"translate({4 + major:.1f} {96 - major:.1f}) rotate({-beam.angle_deg:.0f})"
        marks.append(f'<ellipse rx="{major:.2f}" ry="{minor:.2f}" transform="{place}"/>')
    if picture.position:
        x, y = (100 * share for share in picture.position)
        ticks = "m-5 0h3m4 0h3m-5 -5v3m0 4v3"  # a cross that leaves its middle to be seen
        marks.append(f'<path class="cf-position" d="M{x:.1f} {y:.1f}{ticks}"/>')
    return f'<svg class="cf-marks" viewBox="0 0 100 100">{"".join(marks)}</svg>' if marks else ""


def _picture(card: Card) -> str:
    picture = coloured(card.thumbnail)
    if picture is None:
        return _element("div", "No thumbnail", "picture")
    buffer = io.BytesIO()
    picture.save(buffer, "JPEG", quality=90, subsampling=0, optimize=True)
    source = f"data:image/jpeg;base64,{base64.b64encode(buffer.getvalue()).decode()}"
    image = f'<img class="cf-picture" alt="{html.escape(card.name)}" src="{source}">'
    return image + _marks(card.picture)
