"""The web page in Chromium: searching, scoring, and state that lasts."""

import re
import subprocess
from urllib.parse import quote

import pytest
from astropy.table import Table
from fastapi import FastAPI
from playwright.sync_api import expect
from pyarrow import parquet

import cosfiredb
from cosfiredb_indexer.service import create_app
from cosfiredb_indexer.service.routes import anomalies
from tests.service.constants import HOSTILE, TOKEN
from tests.service.pages import (
    NAMES,
    PHONE,
    button,
    download,
    downloaded_rows,
    find,
    selects,
    shows,
    stores,
)
from tests.service.writers import add_copies

DROP = """([name, text]) => {
    const dataTransfer = new DataTransfer();
    dataTransfer.items.add(new File([text], name));
    document.body.dispatchEvent(new DragEvent("drop", { dataTransfer, bubbles: true }));
}"""


@pytest.fixture
def scoring(open_page, listen, own_path):
    """Open the anomalies through the printed link."""

    def opened(**options):
        app = create_app(own_path, token=TOKEN, writable=True)
        page = open_page(f"{listen(app)}/?view=anomalies#in={app.state.access.invite()}", **options)
        expect(page.locator(".card.current")).to_be_attached()
        assert "#" not in page.url
        return page, page.locator(NAMES).all_text_contents()

    return opened


def test_upload_filter_steer_download_and_share(open_page, listen, db, name, cutout):
    host = FastAPI()
    host.mount("/radio", create_app(db))
    page = open_page(listen(host) + "/radio?view=search")
    with page.expect_file_chooser() as chooser:
        page.get_by_role("button", name="Drop a cutout").click()
    chooser.value.set_files({"name": "mine.fits", "mimeType": "image/fits", "buffer": cutout})
    shows(page, db.search(image=cutout, k=48))
    expect(page.get_by_role("heading", level=1)).to_have_text("Sources like mine")
    assert {row["query"] for row in downloaded_rows(page)} == {"mine"}

    page.get_by_label("Flux, mJy, min").fill("5")
    page.get_by_label("Condition").fill("size_arcsec > 3) or (dec > 89")
    page.keyboard.press("Enter")
    expect(page.get_by_role("alert")).to_contain_text("condition is wrong at character 16")
    page.get_by_label("Condition").fill("label = 'FRII' or label = 'Bent'")
    page.keyboard.press("Enter")
    where = "flux_mjy >= 5 and label in ('FRII', 'Bent')"
    shows(page, db.search(image=cutout, k=48, where=where))
    page.keyboard.press("Escape")
    expect(page.locator(".card .face").first).to_be_focused()

    page.get_by_role("link", name=f"Search from {name}").click()
    hits = db.search(id=name, k=48, where=where)
    shows(page, hits)
    page.locator(".card").nth(1).get_by_role("button", name="More like this").click()
    page.keyboard.press("ArrowRight")
    page.keyboard.press("-")
    page.get_by_label("Flux, mJy, max").fill("900")
    page.reload()
    expect(page.locator(".marks")).to_contain_text("1 like, 1 unlike")
    button(page, "Search again").click()
    examples = {"like": [name, hits["id"][1]], "unlike": [hits["id"][2]]}
    steered = db.search(**examples, k=48, where=f"{where} and flux_mjy <= 900")
    shows(page, steered)
    assert "flux_max=900" in page.url

    page.goto(f"{page.url}&like=nobody")
    button(page, "Search without nobody").click()
    shows(page, steered)


def test_a_list_outlasts_back_reload_and_a_writer(open_page, listen, own_path, db, name, program):
    url = listen(create_app(own_path)) + "/?view=search"
    page = open_page(url, viewport={"width": 1200, "height": 650})
    find(page, page.locator(".hero code").last.text_content())
    expect(page.locator(NAMES)).to_have_count(48)
    find(page, name)
    hits = db.search(id=name, k=500)
    shows(page, hits[:48])
    expect(page.locator(".sky > svg")).to_be_in_viewport(ratio=1)
    add_copies(own_path, hits["id"][:20].tolist())
    for rows in (96, 144):
        page.locator(".end").scroll_into_view_if_needed()
        shows(page, hits[:rows])

    page.locator(".card .face").nth(100).click()
    expect(page.locator(NAMES)).to_have_count(48)
    assert page.evaluate("scrollY") == 0
    for come_back in (page.go_back, page.reload):
        come_back()
        selects(page, hits["id"][100])
        expect(page.locator(".card.current")).to_be_in_viewport()
    expect(button(page, "Refresh")).to_be_attached()

    formats = {"CSV": "csv", "VOTable": "votable", "FITS table": "fits"}
    words = [program("stilts"), "tcatn", f"nin={len(formats)}", "ofmt=csv-noheader"]
    for number, (label, kind) in enumerate(formats.items(), 1):
        words += [f"in{number}={download(page, label).path()}", f"ifmt{number}={kind}"]
        words.append(f"icmd{number}=addcol place 1.0*rank; keepcols place")
    read = subprocess.check_output(words).split()
    assert list(map(float, read)) == hits["rank"].tolist() * len(formats)
    # Debian builds STILTS without Parquet.
    assert parquet.read_table(download(page, "Parquet").path())["id"].to_pylist() == list(
        hits["id"]
    )
    ids = [row["id"].removeprefix("'") for row in downloaded_rows(page)]
    assert ids == hits["id"].tolist() == page.locator(NAMES).all_text_contents()

    dot = page.locator(".sky .dot").last
    before = dot.get_attribute("cx")
    button(page, "Zoom in").click()
    expect(dot).not_to_have_attribute("cx", before)
    dot.dispatch_event("click")
    expect(page.locator(".card.current .rank")).to_have_text(dot.text_content().partition(".")[0])
    expect(page.locator(".card.current")).to_be_in_viewport()


def test_scores_go_to_the_source_and_project_on_the_screen(scoring, own_path):
    page, ids = scoring()
    for key in ("1", "3", "ArrowLeft", "ArrowLeft", "5"):
        page.keyboard.press(key)
    selects(page, ids[2])
    stores(own_path, "default", {ids[0]: 5, ids[1]: 3})
    page.keyboard.press("Backspace")
    selects(page, ids[0])
    stores(own_path, "default", {ids[0]: 1, ids[1]: 3})

    page.get_by_label("Project").fill("Anna's tails")
    expect(page.get_by_text("A project's name has")).to_be_visible()
    button(page, "Score 2").click()
    page.get_by_label("Project").fill("tails")
    button(page, "Score 4").dblclick()
    selects(page, ids[1])
    stores(own_path, "tails", {ids[0]: 4})
    stores(own_path, "default", {ids[0]: 1, ids[1]: 3})

    page.locator(".end").scroll_into_view_if_needed()
    expect(page.locator(NAMES).nth(70)).to_be_attached()
    page.locator(".card .face").nth(70).click()
    far = page.locator(NAMES).nth(70).text_content()
    page.keyboard.press("s")
    expect(page.get_by_role("heading", level=1)).to_have_text(f"Sources like {far}")
    page.get_by_role("link", name="Anomalies").click()
    selects(page, far)
    expect(page.locator(".card.current")).to_be_in_viewport()
    expect(page.get_by_label("Project")).to_have_value("tails")

    page.keyboard.press("r")
    expect(page).to_have_url(re.compile("order=next"))
    with cosfiredb.open(own_path) as db:
        shows(page, db.suggest("tails", top=60))
    assert page.evaluate("scrollY") == 0


def test_scores_wait_for_a_writer_the_network_and_signing_in(scoring, own_path, monkeypatch):
    monkeypatch.setattr(anomalies, "WRITER_WAIT_S", 0.1)
    page, ids = scoring()
    with cosfiredb.open(own_path, "w"):
        page.keyboard.press("5")
        expect(page.locator("#saving")).to_contain_text("Another program is writing")
        page.reload()
        expect(page.locator(".given").first).to_have_text("saving 5")
        selects(page, ids[1])
        page.context.set_offline(True)
        page.keyboard.press("2")
        expect(page.locator("#saving")).to_contain_text("2 changes not saved. The server does not")
        page.context.set_offline(False)
        button(page, "Sign out").click()
        button(page, "Sign out anyway").click()
        expect(page.locator("#saving")).to_contain_text("Sign in to save")
    button(page, "Sign in").click()
    page.get_by_label("Token").fill(TOKEN)
    page.keyboard.press("Enter")
    expect(page.locator("#saving")).to_be_hidden()
    stores(own_path, "default", {ids[0]: 5, ids[1]: 2})

    selects(page, ids[2])
    with cosfiredb.open(own_path, "w") as db:  # A long ingest gives way between its commits.
        db.remove([ids[2]])
        monkeypatch.setattr(anomalies, "WRITER_WAIT_S", 30)
        page.keyboard.press("3")
        page.keyboard.press("4")
        for _ in range(600):
            db.give_way()
            if len(db.labels()) == 3:
                break
            page.wait_for_timeout(50)
    stores(own_path, "default", {ids[0]: 5, ids[1]: 2, ids[3]: 4})
    expect(page.locator("#saving")).to_contain_text("1 change not saved")


def test_own_scores_are_listed_changed_and_undone_by_touch(scoring, own_path):
    page, ids = scoring(**PHONE)
    for number, score in enumerate((2, 5), 1):
        button(page, f"Score {score}").tap()
        selects(page, ids[number])
        page.wait_for_timeout(400)  # or it would be a double tap
    button(page, "Your scores").tap()
    expect(page.locator(NAMES)).to_have_text([ids[1], ids[0]])
    button(page, "Clear score").tap()
    stores(own_path, "default", {ids[0]: 2})
    button(page, "Undo").tap()
    stores(own_path, "default", {ids[0]: 2, ids[1]: 5})

    button(page, "Most unusual").tap()
    expect(page.locator(NAMES)).to_have_count(60)
    page.get_by_text("Filters", exact=True).tap()
    page.get_by_label("Your score, min").fill("4")
    button(page, "Apply").tap()
    expect(page.locator(NAMES)).to_have_text([ids[1]])
    expect(button(page, "Score 1")).to_be_disabled()
    assert page.evaluate("document.documentElement.scrollWidth") <= 360


def test_a_private_server_on_a_phone_with_hostile_text(open_page, listen, db):
    page = open_page(listen(create_app(db, token=TOKEN, public=False)), **PHONE)
    button(page, "Enter the token").click()
    for token, outcome in (("wrong", "not this server's token"), (TOKEN, "The shapes in")):
        page.get_by_label("Token").fill(token)
        page.keyboard.press("Enter")
        expect(page.get_by_text(outcome)).to_be_visible()

    find(page, HOSTILE)
    expect(page.get_by_role("heading", level=1)).to_have_text(f"Sources like {HOSTILE}")
    expect(page.get_by_text("On the sky", exact=True)).to_be_in_viewport()
    page.get_by_text("Filters", exact=True).click()
    page.get_by_label("Cone").fill("0 0 120 arcmin")
    page.keyboard.press("Enter")
    shows(page, db.search(id=HOSTILE, cone=(0, 0, 2)))
    button(page, "Close look").first.click()
    for text in (HOSTILE, str(2**62 + 1)):
        expect(page.get_by_role("dialog")).to_contain_text(text)
    page.keyboard.press("Escape")
    assert page.locator("img[src=x], main script").count() == 0 and TOKEN not in page.url
    assert page.evaluate("document.documentElement.scrollWidth") <= 360

    page.get_by_label("Condition").fill("colour < 0")
    page.keyboard.press("Enter")
    expect(page.get_by_role("alert")).to_contain_text("colour")
    expect(page.get_by_role("alert")).not_to_contain_text("/v1")
    page.get_by_role("link", name="API").click()
    expect(page.get_by_text("IVOA Simple Cone Search")).to_be_visible()

    page.evaluate(DROP, ["notes.txt", "not an image"])
    expect(page.get_by_role("alert")).to_contain_text("notes.txt is not a FITS, PNG or JPEG")
    find(page, "0 -0.6")
    page.get_by_role("button", name="Take the nearest").click()
    expect(page.get_by_role("heading", level=1)).to_have_text("Sources like ..")


def test_the_servers_warnings_are_shown(open_page, listen, own_path, name):
    with cosfiredb.open(own_path, "w") as db:
        codes, vectors = db.codes([name])
        for survey, unit in (("a", "Jy"), ("b", "deg")):
            table = Table({"id": [survey], "odd": [1.0]}, units={"odd": unit})
            db.add(table, codes=codes, vectors=vectors, survey=survey, fingerprint=db.fingerprint)
    page = open_page(f"{listen(create_app(own_path))}/?id={quote(name)}")
    expect(page.locator(".notes")).to_contain_text("in its own unit")
