"""The web page in Chromium: the close look, the atlas, samples, and more ways to ask."""

import base64
import csv
import re
import zipfile
from urllib.parse import parse_qs, quote, urlsplit

import numpy as np
from astropy.io import fits
from playwright.sync_api import expect

import cosfiredb
from cosfiredb_indexer.service import create_app
from tests.service.constants import TOKEN
from tests.service.pages import (
    FIGURE_CROP,
    NAMES,
    PHONE,
    button,
    downloaded_rows,
    figure_of,
    find,
    selects,
    shows,
    stores,
)
from tests.service.writers import add_copies

FITS_THE_PHONE = """[document.documentElement, ...document.querySelectorAll("dialog")]
    .every((box) => box.scrollWidth <= Math.min(box.clientWidth, 360))"""
PAINTED = "(canvas) => canvas.toDataURL()"


def signed_in(open_page, listen, path, address="", **options):
    app = create_app(path, token=TOKEN, writable=True)
    return open_page(f"{listen(app)}/{address}#in={app.state.access.invite()}", **options)


def test_the_close_look(open_page, listen, db, name):
    url, hit = listen(create_app(db)), db.search(id=name, where="n_components > 1")[0]
    page = open_page(f"{url}/?id={quote(name)}&where=n_components>1", **PHONE)
    asked = []
    page.on("request", lambda request: asked.append(request.url))
    page.locator(".card .face").first.focus()
    page.keyboard.press("c")
    dialog = page.get_by_role("dialog", name=hit["id"])
    expect(dialog.get_by_text("Original pixels")).to_have_count(2)
    own = dialog.locator(".stage").first
    for parts in (own.locator(".component"), dialog.locator(".components li")):
        expect(parts).to_have_count(int(hit["n_components"]))
    expect(own.locator(".compass")).to_have_text("NE")
    expect(own.locator(".beam")).to_be_visible()
    expect(dialog).to_contain_text(re.compile(r"\d\d:\d\d:\d\d\.\d\d \+\d\d:\d\d:\d\d"))
    link = dialog.get_by_role("link", name="Legacy Survey")
    expect(link).to_have_attribute("href", re.compile("^https://www.legacysurvey.org/"))

    bar, painted = own.locator(".bar").text_content(), own.locator("canvas").evaluate(PAINTED)
    for _ in range(2):
        own.press("+")
    expect(own.locator(".bar")).not_to_have_text(bar)
    dialog.get_by_label("Stretch").select_option("log")
    assert own.locator("canvas").evaluate(PAINTED) != painted
    dialog.get_by_label("Contours").check()
    expect(own.locator(".contours")).to_be_visible()
    with page.expect_download() as started:
        button(page, "FITS cutout").click()
    expected = db.cutouts([hit["id"]])[0].data
    assert np.array_equal(fits.getdata(started.value.path()), expected, equal_nan=True)
    button(page, "Why they match").click()
    expect(dialog.get_by_alt_text(f"Hamming distance {hit['distance']} of")).to_be_visible()
    assert page.evaluate(FITS_THE_PHONE)
    assert all(address.startswith((url, "data:", "blob:")) for address in asked)
    page.keyboard.press("Escape")
    expect(page.locator(".card .face").first).to_be_focused()


def test_from_the_atlas_to_a_search_and_a_project(open_page, listen, own_path, db):
    atlas, page = db.atlas(), signed_in(open_page, listen, own_path)
    expect(page.get_by_text(f"{len(atlas)} galaxies in view")).to_be_visible()
    canvas = page.locator(".atlas canvas")
    box = canvas.bounding_box()

    def place(x, y):
        """The map starts with a margin of 0.03 on each side."""
        right, down = (x + 0.03) / 1.06, (1.03 - y) / 1.06
        return box["x"] + right * box["width"], box["y"] + down * box["height"]

    last = atlas.chart.summary[-1]
    page.mouse.click(*place(float(last["x"]), float(last["y"])))
    shows(page, atlas.members(last["group"], limit=48))
    page.keyboard.down("Shift")
    page.mouse.move(*place(-0.01, 1.01))
    page.mouse.down()
    page.mouse.move(*place(0.5, 0.3))
    page.mouse.up()
    page.keyboard.up("Shift")
    expect(page.get_by_role("heading", name="Region")).to_be_visible()
    region = [float(edge) for edge in parse_qs(urlsplit(page.url).query)["region"][0].split()]
    assert np.allclose(region, [-0.01, 0.5, 0.3, 1.01], atol=0.01)
    shows(page, atlas.members(region=region, limit=48))

    canvas.press("+")
    button(page, "Pick all in view").press("Enter")
    middle = atlas.members(region=(0.235, 0.765, 0.235, 0.765), limit=48)
    shows(page, middle)
    page.get_by_role("link", name="All groups").click()
    page.get_by_role("link", name="Group 2,").press("Enter")
    page.get_by_role("link", name="Search from these").click()
    typical = atlas.typical(2)["id"].tolist()
    shows(page, db.search(like=typical, k=48))
    page.go_back()
    shows(page, atlas.members(2, limit=48))
    add_copies(own_path, typical[:3])
    assert [row["id"] for row in downloaded_rows(page)] == page.locator(NAMES).all_text_contents()
    button(page, "Start a project").click()
    page.keyboard.type("second\n")
    expect(page.get_by_role("heading", level=1)).to_have_text("A sample of second")
    stores(own_path, "second", dict.fromkeys(typical, 5))


def test_building_a_sample(open_page, listen, own_path, db, name):
    page = signed_in(open_page, listen, own_path, f"?id={quote(name)}&project=doubles", **PHONE)
    page.get_by_role("link", name="Build a sample").click()
    given = {}

    def label(ids, keys):
        for id_, key in zip(ids, keys, strict=False):
            selects(page, id_)
            page.keyboard.press(key)
            given[id_] = 5 if key == "y" else 1
        stores(own_path, "doubles", given)

    label(db.search(id=name)["id"], "yyyn")
    button(page, "Propose more").click()
    with cosfiredb.open(own_path) as own:
        proposed = own.sample_next("doubles", top=12)
        shows(page, proposed)
        label(proposed["id"], "ny")
        page.get_by_label("Cut at a size").fill("10")
        button(page, "Cut").click()
        expected = own.sample("doubles", top=10).meta["expected_purity"]
        expect(page.locator(".purity")).to_have_text(f"Purity {expected:.0%} a rough guess")

        button(page, "3 Audit").click()
        page.get_by_label("Galaxies to judge").fill("6")
        button(page, "Draw the audit").click()
        expect(page.locator(NAMES)).to_have_count(6)
        drawn = page.locator(NAMES).all_text_contents()
        page.reload()
        label(drawn, "ynynyn")
        sample = own.sample("doubles", top=10)
    expect(page.locator(".purity")).to_contain_text(f"{sample.meta['purity']:.0%} audited")
    assert page.evaluate(FITS_THE_PHONE)

    button(page, "4 List").click()
    shows(page, sample)
    button(page, "Download").click()
    with (
        page.expect_download(lambda file: file.suggested_filename == "doubles.csv") as table,
        page.expect_download(lambda file: file.suggested_filename.endswith(".zip")) as cutouts,
    ):
        button(page, "CSV with FITS cutouts").click()
    rows = csv.DictReader(table.value.path().read_text().splitlines())
    assert [row["id"] for row in rows] == sample["id"].tolist()
    with zipfile.ZipFile(cutouts.value.path()) as archive:
        index = list(csv.DictReader(archive.read("cutouts-index.csv").decode().splitlines()))
        assert [row["id"] for row in index] == sample["id"].tolist()
        assert archive.read(index[0]["file"]).startswith(b"SIMPLE")


def test_asking_by_kind_sketch_and_crop(open_page, listen, db, cutout):
    page = open_page(listen(create_app(db)) + "/?view=search")
    page.get_by_role("link", name="wide-angle tail").click()
    shows(page, db.search(kind="WAT", k=48))
    page.get_by_role("link", name="Build a sample").click()
    expect(page.get_by_label("Project")).to_have_value("sample")
    find(page, "FR-II galaxies")
    shows(page, db.search(kind="FRII", k=48))

    button(page, "Sketch").click()
    for key in ["Space", *["ArrowRight"] * 9, *["ArrowUp"] * 9, "Space"]:
        page.keyboard.press(key)
    expect(page.locator(".understood")).to_contain_text("a sketch")
    sketch = page.get_by_label("Sketch pad").evaluate(PAINTED).partition(",")[2]
    button(page, "Search").click()
    shows(page, db.search(image=base64.b64decode(sketch), k=48))

    figure = figure_of(cutout)
    page.locator("#file").set_input_files(
        {"name": "figure.png", "mimeType": "image/png", "buffer": figure}
    )
    expect(page.get_by_text("figure", exact=False).first).to_be_visible()
    button(page, "Crop").click()
    box = page.get_by_role("img", name="figure.png").bounding_box()
    corners = np.reshape(FIGURE_CROP, (2, 2)) * box["width"] / 540 + (box["x"], box["y"])
    page.mouse.move(*corners[0])
    page.mouse.down()
    page.mouse.move(*corners[1])
    page.mouse.up()
    crop = [int(field.input_value()) for field in page.locator(".edges input").all()]
    assert np.allclose(crop, FIGURE_CROP, atol=2)
    expect(page.locator(".understood")).to_contain_text("inferno")
    button(page, "Search").click()
    hits = db.search(image=figure, crop=crop, k=48)
    shows(page, hits)
    button(page, "Close look").first.click()
    button(page, "Why they match").click()
    expect(page.get_by_alt_text(f"Hamming distance {hits['distance'][0]} of")).to_be_visible()
