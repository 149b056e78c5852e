"""Steps that the tests of the web page share."""

import csv
import io
import time

import numpy as np
from astropy.io import fits
from matplotlib import colormaps
from PIL import Image
from playwright.sync_api import expect

import cosfiredb

NAMES = ".card:not(.waiting) h3"
PHONE = {"viewport": {"width": 360, "height": 740}, "has_touch": True, "is_mobile": True}
FIGURE_CROP = [280, 20, 523, 263]


def figure_of(cutout):
    """Return a PNG with a larger panel of noise, and then a FITS cutout at `FIGURE_CROP`."""
    source = fits.getdata(io.BytesIO(cutout))[::-1]
    noise = np.random.default_rng(0).normal(0.2, 0.03, (86, 86))
    page, content = Image.new("RGB", (540, 290), "white"), io.BytesIO()
    for pixels, corner in ((noise, (10, 10)), (source / source.max(), FIGURE_CROP[:2])):
        panel = Image.fromarray(colormaps["inferno"](pixels, bytes=True)[..., :3])
        page.paste(panel.resize((3 * len(pixels),) * 2, Image.Resampling.NEAREST), corner)
    page.save(content, "PNG")
    return content.getvalue()


def shows(page, table):
    expect(page.locator(NAMES)).to_have_text(table["id"].tolist())


def selects(page, id_):
    expect(page.locator(".card.current h3")).to_have_text(id_)


def button(page, name):
    return page.get_by_role("button", name=name, exact=True)


def find(page, text):
    page.get_by_role("searchbox").fill(text)
    page.keyboard.press("Enter")


def download(page, format_name):
    button(page, "Download").click()
    with page.expect_download() as started:
        button(page, format_name).click()
    return started.value


def downloaded_rows(page):
    with download(page, "CSV").path().open() as file:
        return list(csv.DictReader(file))


def stores(path, project, expected):
    """Wait until a project holds exactly these scores."""
    deadline = time.monotonic() + 30
    with cosfiredb.open(path) as db:
        while (stored := dict(db.labels(project).iterrows("id", "score"))) != expected:
            assert time.monotonic() < deadline, stored
            time.sleep(0.05)
