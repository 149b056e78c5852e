import io
import os
import shutil
import socket
import threading
from contextlib import ExitStack

import numpy as np
import pytest
from astropy.coordinates import SkyCoord
from astropy.io import fits
from astropy.nddata import Cutout2D
from astropy.wcs import WCS
from fastapi.testclient import TestClient
from playwright.sync_api import expect, sync_playwright

import cosfiredb
from cosfiredb_indexer.ingest import ingest, join
from cosfiredb_indexer.service import create_app
from cosfiredb_indexer.service.server import make_server
from cosfiredb_indexer.simulation import simulate_field
from tests.service.constants import HOSTILE, ODD_IDS

MIX = {"Compact": 0.5, "FRI": 0.15, "FRII": 0.2, "Bent": 0.15}
FLAGS = ["--disable-background-networking", "--disable-component-update", "--disable-sync"]

expect.set_options(timeout=30_000)


@pytest.fixture(scope="session")
def field():
    return simulate_field(120, seed=3, mix=MIX, faintest_snr=15)


@pytest.fixture(scope="session")
def name(field):
    """The id of the brightest double."""
    doubles = field.catalogue[field.catalogue["label"] == "FRII"]
    return str(doubles["Source_Name"][doubles["Peak_flux"].argmax()])


@pytest.fixture(scope="session")
def cutout(field, name):
    """That double as a FITS file's bytes."""
    (row,) = field.catalogue[field.catalogue["Source_Name"] == name]
    wcs = WCS(field.header)
    piece = Cutout2D(field.image, wcs.world_to_pixel_values(row["RA"], row["DEC"]), 81, wcs=wcs)
    header, content = field.header.copy(), io.BytesIO()
    header.update(piece.wcs.to_header())
    fits.writeto(content, piece.data, header)
    return content.getvalue()


@pytest.fixture(scope="session")
def path(field, name, tmp_path_factory):
    """A simulated field with one joined pair, and copies under odd ids, with hostile text."""
    folder = tmp_path_factory.mktemp("served")
    mosaic, catalogue = field.write(folder)
    ingest(folder / "field.db", [mosaic], catalogue=catalogue, group=False, workers=1)
    others = field.catalogue[field.catalogue["Source_Name"] != name]
    places = SkyCoord(others["RA"], others["DEC"])
    nearest, apart, _ = places.match_to_catalog_sky(places, nthneighbor=2)
    join(
        folder / "field.db", list(others["Source_Name"][[apart.argmin(), nearest[apart.argmin()]]])
    )
    with cosfiredb.open(folder / "field.db", "w") as db:
        count = len(ODD_IDS)
        originals = db.select(limit=count)["id"].tolist()
        codes, vectors = db.codes(originals)
        records = {
            "id": ODD_IDS,
            "ra": [None, *(359.9 + 0.01 * np.arange(1, count))],
            "dec": [None, *[-0.5] * (count - 1)],
            "flux_mjy": [np.inf, *[np.nan] * (count - 1)],
            "likely_class": [HOSTILE] * count,
            "gaia": [2**62 + 1] * count,
            "path": [str(folder / "cutouts" / "a.fits")] * count,
            "Filename": [str(folder / "cutouts" / "a.fits")] * count,
        }
        db.add(
            records,
            codes=codes,
            vectors=vectors,
            thumbnails=db.thumbnails(originals),
            fingerprint=db.fingerprint,
        )
    return folder / "field.db"


@pytest.fixture
def own_path(path, tmp_path):
    """A copy that a test may change."""
    return shutil.copytree(path, tmp_path / "own.db")


@pytest.fixture(scope="session")
def db(path):
    with cosfiredb.open(path) as database:
        yield database


@pytest.fixture(scope="session")
def client(path):
    return TestClient(create_app(path))


@pytest.fixture
def listen():
    """Run an app on a free loopback port, and return its URL."""

    def start(app):
        listener = stack.enter_context(socket.create_server(("127.0.0.1", 0)))
        server = make_server(app)
        thread = threading.Thread(target=server.run, args=([listener],))
        thread.start()
        stack.callback(thread.join)
        stack.callback(setattr, server, "should_exit", True)
        return f"http://127.0.0.1:{listener.getsockname()[1]}"

    with ExitStack() as stack:
        yield start


@pytest.fixture(scope="session")
def program():
    """Find a program that Debian packages under the same name. CI must have them all."""

    def find(name):
        if not (found := shutil.which(name) or shutil.which(name, path="/usr/sbin")):
            stop = pytest.fail if os.environ.get("CI") else pytest.skip
            stop(f"{name} is not on PATH; install Debian's {name} package")
        return found

    return find


@pytest.fixture(scope="module")
def browser(program):
    """Playwright keeps an event loop running in this thread, so it must not outlive a module."""
    chromium = shutil.which("chromium-browser") or program("chromium")
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(
            executable_path=chromium, args=[*FLAGS, "--no-first-run", "--disable-gpu"]
        )


@pytest.fixture
def open_page(browser):
    """Open an address in a new profile. A fault in the page's code or policy fails the test."""
    faults = []

    def on_console(message):
        # Refusals are logged, as are the styles that miss before the page adds a final slash.
        is_expected = "Failed to load resource" in message.text or "/proxy/web/" in message.text
        if message.type == "error" and not is_expected:
            faults.append(message.text)

    def opened(url, **options):
        context = stack.enter_context(browser.new_context(reduced_motion="reduce", **options))
        page = context.new_page()
        page.on("console", on_console)
        page.on("pageerror", lambda error: faults.append(str(error)))
        page.on("dialog", lambda dialog: dialog.accept())
        page.goto(url)
        return page

    with ExitStack() as stack:
        yield opened
    assert not faults
