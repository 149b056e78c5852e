"""Remake the pictures of the web page in docs/images, from a simulated field.

python scripts/screenshot.py
"""

import io
import shutil
import socket
import tempfile
import threading
from pathlib import Path
from urllib.parse import urlencode

from PIL import Image
from playwright.sync_api import Page, expect, sync_playwright

import cosfiredb
from cosfiredb_indexer.ingest import ingest
from cosfiredb_indexer.service import create_app
from cosfiredb_indexer.service.server import make_server
from cosfiredb_indexer.simulation import write_field

IMAGES = Path(__file__).parent.parent / "docs" / "images"
MOST_BYTES = 400_000
MIX = {"Compact": 55, "FRI": 13, "FRII": 18.4, "Bent": 13, "Ring": 0.3, "X": 0.3}
TOKEN = "only-for-this-screenshot"
FLAGS = "--disable-background-networking --disable-component-update --disable-sync --no-first-run"


def build(folder: Path) -> tuple[Path, str]:
    """Return a database, and the id of a bright, large bent source."""
    mosaic, catalogue = write_field(folder, 2000, seed=1, mix=MIX, faintest_snr=12)
    path = folder / "simulated.db"
    ingest(path, [mosaic], catalogue=catalogue, workers=1)
    with cosfiredb.open(path) as db:
        bent = db.select(where="label = 'Bent' and size_arcsec > 35 and flux_mjy < 300")
    return path, str(bent["id"][bent["peak_mjy"].argmax()])


def save(page: Page, name: str) -> None:
    """A palette makes the file a third of the size."""
    picture = Image.open(io.BytesIO(page.screenshot())).convert("RGB")
    palette = picture.quantize(256, Image.Quantize.MAXCOVERAGE, kmeans=3)
    palette.save(IMAGES / name, optimize=True)
    size = (IMAGES / name).stat().st_size
    print(f"{IMAGES / name}: {size:,} bytes")
    if size > MOST_BYTES:
        raise SystemExit(f"That is over {MOST_BYTES:,} bytes.")


def photograph(url: str, invitation: str, query: str) -> None:
    with sync_playwright() as playwright:
        chromium = shutil.which("chromium")
        browser = playwright.chromium.launch(executable_path=chromium, args=FLAGS.split())
        page = browser.new_page(viewport={"width": 1440, "height": 840}, reduced_motion="reduce")
        page.goto(f"{url}#in={invitation}")
        page.locator("canvas[aria-busy=false]").wait_for(timeout=120_000)
        expect(page.locator("#toast")).to_be_empty(timeout=10_000)
        save(page, "web-atlas.png")

        page.goto(f"{url}?{urlencode({'id': query, 'flux_min': 10})}")
        page.locator(".card:not(.waiting)").nth(2).hover()
        save(page, "web.png")

        page.get_by_role("button", name="Close look").first.click()
        page.get_by_label("Contours").check()
        save(page, "web-close-look.png")
        page.keyboard.press("Escape")

        page.get_by_role("link", name="Anomalies").click()
        page.locator(".neighbours a").first.wait_for()
        save(page, "web-anomalies.png")


def main() -> None:
    with (
        tempfile.TemporaryDirectory() as folder,
        socket.create_server(("127.0.0.1", 0)) as listener,
    ):
        path, query = build(Path(folder))
        app = create_app(path, token=TOKEN, writable=True)
        server = make_server(app)
        thread = threading.Thread(target=server.run, args=([listener],))
        thread.start()
        try:
            url = f"http://127.0.0.1:{listener.getsockname()[1]}/"
            photograph(url, app.state.access.invite(), query)
        finally:
            server.should_exit = True
            thread.join()


if __name__ == "__main__":
    main()
