import io
import pickle
import shutil

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from PIL import Image

from cosfiredb.errors import InputError
from cosfiredb.results.cards import cards_of
from cosfiredb.results.colours import coloured
from cosfiredb.results.gallery import HTML_CARDS, Card, Gallery, Row, cards_to_show


def test_each_query_leads_its_own_hits(db):
    first, second = db.search(id=["s0", "s39"], k=3).gallery().rows
    assert (first.lead.name, first.lead.corner, second.lead.name) == ("s0", "Query", "s39")
    assert [(card.corner, card.name) for card in second.cards] == [
        ("#1", "s38"),
        ("#2", "s37"),
        ("#3", "s36"),
    ]
    card = second.cards[0]
    assert card.details == ["distance 1", "likely FRII", "57.0 mJy", "48.0000°  -19.0000°"]
    assert np.asarray(Image.open(io.BytesIO(card.thumbnail))).mean() == pytest.approx(152, abs=2)
    assert not any("mJy" in line for line in first.cards[0].details)


def test_one_id_in_two_surveys_makes_two_rows(db):
    db.add({"id": ["s0"]}, codes=np.full((1, 8), 255, np.uint8), survey="other")
    rows = db.search(id=["default:s0", "other:s0"], k=1).gallery().rows
    assert [(row.lead.details[-1], row.cards[0].name) for row in rows] == [
        ("default", "s1"),
        ("other", "s39"),
    ]


def test_examples_plain_tables_and_no_hits(db):
    examples, hits = db.search(like=["s10", "s12"], unlike=["s0"], k=4).gallery().rows
    assert [card.corner for card in examples.cards] == ["Like", "Like", "Unlike"]
    assert len(hits.cards) == 4
    assert [len(row.cards) for row in db.select(limit=9).gallery().rows] == [9]
    nothing = db.search(id="s0", where="flux_mjy < 0").gallery()
    assert nothing.rows[0].lead.name == "s0" and "No sources" in nothing.to_html()
    assert nothing.to_png().startswith(b"\x89PNG")


def test_a_browser_shows_pictures_and_runs_no_catalogue_text(db, tmp_path):
    playwright = pytest.importorskip("playwright.sync_api")
    if not (chromium := shutil.which("chromium")):
        pytest.skip("chromium is not on PATH")
    hostile = db.select(limit=3)["id"][2]
    db.search(id=hostile, k=8).gallery(notes=[hostile]).save(tmp_path / "hits.HTML")
    with playwright.sync_playwright() as driver:
        page = driver.chromium.launch(executable_path=chromium).new_page()
        page.set_viewport_size({"width": 380, "height": 800})
        events = []
        page.on("console", events.append)
        page.goto((tmp_path / "hits.HTML").as_uri())
        shown = hostile.replace("\x1b", r"\x1b")
        assert page.locator(".cf-lead .cf-name").inner_text() == shown and shown in page.title()
        assert page.locator("script").count() == 0 and not events
        assert page.evaluate("[...document.images].map(one => one.naturalWidth)") == [64] * 7
        assert page.get_by_text("No thumbnail").count() == 2
        assert page.evaluate("document.documentElement.scrollWidth") <= 380


def test_the_png_holds_the_coloured_thumbnails(db, tmp_path):
    hits = db.search(id="s30", k=4)
    hits.save(tmp_path / "hits.png")
    counts = {colour: n for n, colour in Image.open(tmp_path / "hits.png").getcolors(1 << 20)}
    for card in cards_of(hits, db):
        red, green, blue = coloured(card.thumbnail).getpixel((32, 32))
        assert red > green and counts[red, green, blue] > 150**2
    with pytest.raises(InputError, match="html or"):
        hits.gallery().save(tmp_path / "hits.pdf")


def test_thousands_of_rows_are_bounded():
    card = Card({"id": "x", "rank": 1, "score": 0.5})
    gallery = Gallery("Many", [Row(card, [card] * 100)] * 1000)
    page = gallery.to_html()
    assert HTML_CARDS * 0.9 < page.count("<figure") < HTML_CARDS * 1.2
    assert "93 more not shown" in page and "715 more rows not shown" in page
    assert Image.open(io.BytesIO(gallery.to_png())).height < 10_000


@given(st.lists(st.integers(0, 300), max_size=40), st.integers(1, 500))
def test_cards_are_shared_within_the_limit(lengths, limit):
    counts = cards_to_show(lengths, limit)
    assert sum(counts) <= limit and bool(counts) == bool(lengths)
    assert all(count <= length for count, length in zip(counts, lengths, strict=False))
    if sum(max(length, 1) for length in lengths) <= limit:
        assert counts == lengths


def test_a_notebook_shows_a_gallery_even_after_closing(db):
    hits = db.search(id="s20", k=30)
    db.close()
    assert hits._repr_html_().count("<figure") == 31 and "<script" not in hits._repr_html_()
    assert hits[hits["distance"] < 3].copy()._repr_html_().count("<figure") == 5
    assert hits["id", "ra"][:2]._repr_html_().count("<figure") == 2
    assert pickle.loads(pickle.dumps(hits))["id"].tolist() == hits["id"].tolist()  # noqa: S301
    assert "<figure" not in hits["ra", "dec"]._repr_html_()
    shutil.rmtree(db.path)
    assert "<table" in hits._repr_html_() and "<figure" not in hits._repr_html_()
