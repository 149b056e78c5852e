import json
import os
import signal
import subprocess
import sys
import time
from contextlib import suppress

import numpy as np
import pytest
from astropy.io import fits
from astropy.wcs import WCS

import cosfiredb
from cosfiredb_indexer.ingest import ingest
from cosfiredb_indexer.simulation import simulate_field


class Sky:
    """A simulated field, and the files that can be made of it."""

    def __init__(self, sources, **options):
        self.field = simulate_field(sources, faintest_snr=20, **options)
        self.rows = self.field.catalogue
        self.ids = [str(name) for name in self.rows["Source_Name"]]
        self.side = len(self.field.image)
        self.x, self.y = WCS(self.field.header).all_world2pix(self.rows["RA"], self.rows["DEC"], 0)

    def mosaic(self, path, columns=slice(0, None), rows=slice(0, None), pixels=None):
        header = self.field.header.copy()
        header["CRPIX1"] -= columns.start
        header["CRPIX2"] -= rows.start
        path.parent.mkdir(parents=True, exist_ok=True)
        pixels = self.field.image if pixels is None else pixels
        fits.writeto(path, pixels[rows, columns], header, overwrite=True)
        return path

    def catalogue(self, path, which=slice(None), /, **columns):
        rows = self.rows.copy()
        for name, values in columns.items():
            rows[name] = values
        path.parent.mkdir(parents=True, exist_ok=True)
        rows[which].write(path, overwrite=True)
        return path

    def inner(self):
        """The rows whose whole window is on the field."""
        margin = np.minimum(np.minimum(self.x, self.y), self.side - np.maximum(self.x, self.y))
        return np.flatnonzero(margin > 80)

    def cutout(self, path, number=0):
        row = self.inner()[number]
        x, y = round(self.x[row]), round(self.y[row])
        return self.mosaic(path, slice(x - 75, x + 76), slice(y - 75, y + 76))

    def noisier(self):
        noise = np.random.default_rng(1).normal(0, 3e-4, self.field.image.shape)
        return (self.field.image + noise).astype(np.float32)


@pytest.fixture(scope="session")
def sky():
    return Sky(60)


@pytest.fixture(scope="session")
def other_sky():
    return Sky(40, seed=1, centre_deg=(0.0, -30.0))


@pytest.fixture(scope="session")
def big_sky():
    """Enough sources for a pool, on a mosaic that is large enough to be memory-mapped."""
    return Sky(2500, seed=2, density_per_deg2=1500)


def read_records(path):
    with cosfiredb.open(path) as db:
        rows = [row for chunk in db.scan() for row in chunk.to_pylist()]
        for row in rows:  # It is relative to the sources that had come by then.
            row.pop("anomaly_score", None)
        ids, surveys = [row["id"] for row in rows], [row["survey"] for row in rows]
        codes, vectors = db.codes(ids, survey=surveys) if rows else ([], [])
        pictures = db.thumbnails(ids, survey=surveys) if rows else []
    extras = zip(codes, vectors, pictures, strict=True)
    return {
        row["id"] if row["survey"] == "default" else (row["survey"], row["id"]): row
        | {"code": code.tobytes(), "vector": vector.tobytes(), "thumbnail": picture}
        for row, (code, vector, picture) in zip(rows, extras, strict=True)
    }


@pytest.fixture(scope="session")
def records():
    """Everything that a database shows of each source, by id, or by (survey, id)."""
    return read_records


@pytest.fixture(scope="session")
def big_survey(big_sky, tmp_path_factory):
    """Two overlapping mosaics, their catalogue, and the database that one process makes of them."""
    folder = tmp_path_factory.mktemp("survey")
    big_sky.mosaic(folder / "in" / "west.fits", slice(0, big_sky.side - 300))
    big_sky.mosaic(folder / "in" / "east.fits", slice(300, None))
    catalogue = big_sky.catalogue(folder / "in" / "rows.fits")
    ingest(folder / "db", folder / "in", catalogue=catalogue, workers=1)
    return folder / "in", catalogue, folder / "db"


def wait_until(condition, seconds=180):
    deadline = time.monotonic() + seconds
    while not (result := condition()):
        assert time.monotonic() < deadline, "waited in vain"
        time.sleep(0.02)
    return result


@pytest.fixture(scope="session")
def until():
    return wait_until


@pytest.fixture
def spawn(tmp_path):
    """Start a Python module in a process group of its own, which ends with the test."""
    started = []

    def start(module, *arguments):
        log = tmp_path / f"process{len(started)}.log"
        with log.open("wb") as file:
            command = [sys.executable, "-m", module, *map(str, arguments)]
            process = subprocess.Popen(command, stdout=file, stderr=file, start_new_session=True)
        process.output = log.read_text
        process.events = lambda: [json.loads(line) for line in log.read_text().splitlines()]
        started.append(process)
        return process

    yield start
    for process in started:
        with suppress(ProcessLookupError, PermissionError):
            os.killpg(process.pid, signal.SIGKILL)
        process.wait()
