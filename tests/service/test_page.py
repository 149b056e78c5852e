"""The web page, in Chromium."""

import csv
import os
import re
import shutil

import pytest
from fastapi import FastAPI
from playwright.sync_api import expect, sync_playwright

import cosfiredb
from cosfiredb_indexer.service import create_app
from tests.service.constants import HOSTILE, TOKEN

FLAGS = ["--disable-background-networking", "--disable-component-update", "--disable-sync"]
NAMES = ".card:not(.waiting) h3"
DROP = """([name, text]) => {
    const dataTransfer = new DataTransfer();
    dataTransfer.items.add(new File([text], name));
    document.body.dispatchEvent(new DragEvent("drop", { dataTransfer, bubbles: true }));
}"""

expect.set_options(timeout=30_000)


@pytest.fixture(scope="module")
def browser():
    if not (chromium := shutil.which("chromium") or shutil.which("chromium-browser")):
        stop = pytest.fail if os.environ.get("CI") else pytest.skip
        stop("Chromium is not on PATH; install Debian's chromium package")
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=chromium, args=[*FLAGS, "--no-first-run"])


@pytest.fixture
def errors():
    """The console's errors. A test that expects some takes them out."""
    found = []
    yield found
    assert not found


@pytest.fixture
def page(browser, errors):
    with browser.new_context(reduced_motion="reduce") as context:
        page = context.new_page()
        page.on("console", lambda one: one.type == "error" and errors.append(one.text))
        page.on("pageerror", lambda error: errors.append(str(error)))
        yield page


def shows(page, table):
    expect(page.locator(NAMES)).to_have_text(table["id"].tolist())


def find(page, text):
    page.get_by_role("searchbox").fill(text)
    page.keyboard.press("Enter")


def test_upload_filter_steer_download_and_share(page, listen, db, name, cutout, tmp_path):
    host = FastAPI()
    host.mount("/radio", create_app(db))
    page.goto(listen(host) + "/radio")
    with page.expect_file_chooser() as chooser:
        page.get_by_role("button", name="Drop a cutout").click()
    chooser.value.set_files({"name": "mine.fits", "mimeType": "image/fits", "buffer": cutout})
    shows(page, db.search(image=cutout, k=48))
    expect(page.get_by_role("heading", level=1)).to_have_text("Sources like mine")
    assert page.locator(".card img").first.evaluate("image => image.decode().then(() => true)")

    page.get_by_label("Flux, mJy, min").fill("5")
    page.get_by_label("Condition").fill("label = 'FRII' or label = 'Bent'")
    page.keyboard.press("Enter")
    where = "flux_mjy >= 5 and label in ('FRII', 'Bent')"
    shows(page, db.search(image=cutout, k=48, where=where))
    page.keyboard.press("Escape")
    expect(page.locator(".card .face").first).to_be_focused()

    page.get_by_role("link", name=f"Search from {name}").click()
    hits = db.search(id=name, k=48, where=where)
    shows(page, hits)
    expect(page.locator(".sky .dot")).to_have_count(len(hits))

    page.locator(".card").nth(1).get_by_role("button", name="More like this").click()
    page.keyboard.press("ArrowRight")
    page.keyboard.press("-")
    page.get_by_role("button", name="Search again").click()
    steered = db.search(like=[name, hits["id"][1]], unlike=[hits["id"][2]], k=48, where=where)
    shows(page, steered)

    page.get_by_role("button", name="Download").click()
    with page.expect_download() as download:
        page.get_by_role("button", name="CSV").click()
    with download.value.path().open() as file:
        assert [row["id"] for row in csv.DictReader(file)] == steered["id"].tolist()

    page.evaluate("sessionStorage.clear()")
    page.reload()
    shows(page, steered)
    page.go_back()
    shows(page, hits)
    page.go_back()
    shows(page, db.search(image=cutout, k=48, where=where))


def test_scoring_by_keyboard_after_the_printed_link(page, listen, own_path):
    app = create_app(own_path, token=TOKEN, writable=True)
    url = listen(app)
    page.goto(f"{url}/#in={app.state.access.invite()}")
    expect(page.get_by_role("button", name="Sign out")).to_be_visible()
    assert page.url == f"{url}/"
    page.get_by_role("link", name="Anomalies").click()
    with cosfiredb.open(own_path) as db:
        ranked = db.anomalies(top=60)
        shows(page, ranked)
        for key in ("5", "1", "ArrowRight", "4", "2", "ArrowLeft", "Backspace"):
            page.keyboard.press(key)
        for key in ("3", "Backspace"):  # The score has moved the eye on, and is still taken back.
            page.keyboard.press(key)
        expect(page.locator(".neighbours a")).to_have_count(5)
        page.keyboard.press("r")
        expect(page).to_have_url(re.compile("order=next"))
        ids = ranked["id"].tolist()
        assert dict(db.labels().iterrows("id", "score")) == {ids[0]: 5, ids[1]: 1, ids[3]: 4}
        shows(page, db.suggest(top=60))
    expect(page.get_by_text("3 sources scored")).to_be_visible()
    page.get_by_role("button", name="Most unusual").click()
    expect(page.locator(".judging h3")).to_have_text(ids[2])
    expect(page.locator(".neighbours a")).to_have_count(5)


def test_a_private_server_on_a_phone_with_hostile_text(page, listen, db, errors):
    page.set_viewport_size({"width": 360, "height": 740})
    page.goto(listen(create_app(db, token=TOKEN, public=False)))
    page.get_by_role("button", name="Enter the token").click()
    for token, outcome in (("wrong", "not this server's token"), (TOKEN, "look alike")):
        page.get_by_label("Token").fill(token)
        page.keyboard.press("Enter")
        expect(page.get_by_text(outcome)).to_be_visible()

    find(page, HOSTILE)
    expect(page.get_by_role("heading", level=1)).to_have_text(f"Sources like {HOSTILE}")
    page.get_by_text("Filters", exact=True).click()
    page.get_by_label("Cone").fill("0 0 2")
    page.keyboard.press("Enter")
    shows(page, db.search(id=HOSTILE, cone=(0, 0, 2)))
    page.get_by_role("button", name="All columns").first.click()
    for text in (HOSTILE, str(2**62 + 1)):
        expect(page.get_by_role("dialog")).to_contain_text(text)
    page.keyboard.press("Escape")
    assert page.locator("img[src=x], main script").count() == 0 and TOKEN not in page.url
    assert page.evaluate("document.documentElement.scrollWidth") <= 360

    page.get_by_label("Condition").fill("ra < 0")
    page.keyboard.press("Enter")
    expect(page.get_by_role("heading", name="No hits")).to_be_visible()
    page.get_by_role("link", name="API").click()
    expect(page.get_by_text("IVOA Simple Cone Search")).to_be_visible()
    assert not errors

    page.evaluate(DROP, ["notes.txt", "not an image"])
    expect(page.get_by_role("alert")).to_contain_text("notes.txt is not a FITS, PNG or JPEG")
    assert "400" in errors.pop()
    find(page, "0 -0.6")
    page.get_by_role("button", name="Take the nearest").click()
    expect(page.get_by_role("heading", level=1)).to_have_text("Sources like ..")
    assert "404" in errors.pop()
