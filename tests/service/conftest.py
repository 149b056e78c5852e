import io
import shutil
import socket
import threading
from contextlib import ExitStack

import numpy as np
import pytest
from astropy.io import fits
from astropy.nddata import Cutout2D
from astropy.wcs import WCS
from fastapi.testclient import TestClient

import cosfiredb
from cosfiredb_indexer.ingest import ingest
from cosfiredb_indexer.service import create_app
from cosfiredb_indexer.service.server import make_server
from cosfiredb_indexer.simulation import simulate_field
from tests.service.constants import HOSTILE, ODD_IDS

MIX = {"Compact": 0.5, "FRI": 0.15, "FRII": 0.2, "Bent": 0.15}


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
def path(field, tmp_path_factory):
    """A simulated field, and copies of a few of its sources under odd ids, with hostile text."""
    folder = tmp_path_factory.mktemp("served")
    mosaic, catalogue = field.write(folder)
    ingest(folder / "field.db", [mosaic], catalogue=catalogue, workers=1)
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
