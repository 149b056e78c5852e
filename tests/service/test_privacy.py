"""No file names, no more for local users than the folder gives them, and swapped folders."""

import os
import re
import shutil
import subprocess
import sys
import tempfile
from pathlib import Path

import httpx
import numpy as np
import pytest
from fastapi.testclient import TestClient

import cosfiredb
from cosfiredb_indexer.ingest import ingest
from cosfiredb_indexer.service import create_app
from cosfiredb_indexer.service.privacy import is_private
from tests.service.constants import TOKEN
from tests.storage.helpers import LAYOUT, add, in_child

BEARER = {"Authorization": f"Bearer {TOKEN}"}


def made(path, count):
    with cosfiredb.create(path, **LAYOUT) as db:
        add(db, count)
    return db.path


@pytest.fixture
def open_path():
    """A database that every local user can read, which none in pytest's own folders is."""
    mask = os.umask(0o022)
    with tempfile.TemporaryDirectory(dir="/tmp") as folder:
        Path(folder).chmod(0o755)
        yield made(Path(folder, "open.db"), 30)
    os.umask(mask)


def test_no_route_shows_or_probes_a_file_name(cutout, tmp_path):
    (tmp_path / "embargoed").mkdir()
    (tmp_path / "embargoed" / "a.fits").write_bytes(cutout)
    ingest(tmp_path / "own.db", [tmp_path / "embargoed"], workers=1)
    with cosfiredb.open(tmp_path / "own.db", "w") as db:
        codes, vectors = (np.repeat(array, 3, axis=0) for array in db.codes("a"))
        records = {
            "id": ["b", "c", "d"],
            "stamp": [None, "embargoed/c.FITS.gz", None],
            "origin": ["/data/embargoed/night1"] * 3,
            "MosaicFile": ["embargoed"] * 3,
            "profile": ["wide"] * 3,
            "preview": ["https://example.org/b.png"] * 3,
        }
        db.add(records, codes=codes, vectors=vectors, fingerprint=db.fingerprint)
        db.label({"a": 5, "b": 1})
        ra, dec = db.get("a")["ra", "dec"][0]
    client = TestClient(create_app(tmp_path / "own.db"))
    tables = ["sources?", "search?id=b&", "anomalies?", "anomalies/next?", "labels?"]
    tables += ["anomalies/ordinary?id=b&", "anomalies?project=default&"]
    urls = [f"/v1/{url}format={to}" for url in tables for to in ("json", "votable", "ecsv", "fits")]
    urls += ["/v1/sources/a", "/v1/info", "/v1/anomalies/score?id=b", "/v1/resolve?text=a"]
    for url in [*urls, f"/scs?RA={ra}&DEC={dec}&SR=1", "/metrics", "/healthz"]:
        reply = client.get(url)
        assert reply.status_code == 200, url
        assert b"embargoed" not in reply.content and os.fsencode(tmp_path) not in reply.content, url
    assert {"profile", "preview"} < client.get("/v1/sources/b").json()["source"].keys()
    for name in ("file", "FILE", "stamp", "origin", "MosaicFile"):
        for asked in (
            {"where": f"{name} LIKE 'e%'"},
            {"where": f'"{name}" > id'},
            {"columns": name},
        ):
            reply = client.get("/v1/sources", params=asked)
            assert reply.status_code == 400 and "embargoed" not in reply.text


@pytest.mark.parametrize(
    ("part", "mode"), [(".", 0o700), (".", 0o750), ("..", 0o700), ("data.mdb", 0o600)]
)
def test_what_makes_a_database_private(open_path, part, mode):
    assert not is_private(open_path)
    (open_path / part).chmod(mode)
    assert is_private(open_path)


@pytest.mark.parametrize("mode", [0o755, 0o700])
def test_serve_makes_a_token_for_a_private_database(open_path, tmp_path, mode):
    open_path.chmod(mode)
    command = [sys.executable, "-m", "cosfiredb_indexer", "serve", open_path, "--port", "0"]
    settings = os.environ | {"XDG_CONFIG_HOME": str(tmp_path), "COSFIREDB_TOKEN": ""}
    with subprocess.Popen(command, stderr=subprocess.PIPE, text=True, env=settings) as server:
        try:
            url = re.search(r"http://\S+", server.stderr.readline())[0]
            with httpx.Client(base_url=url, trust_env=False, timeout=60) as client:
                assert client.get("v1/sources").status_code == (401 if mode == 0o700 else 200)
                if mode == 0o700:
                    assert str(tmp_path) in server.stderr.readline()
                    code = server.stderr.readline().partition(f"{url}#in=")[2].strip()
                    token = client.post("v1/access", headers={"X-Invitation": code}).json()["token"]
                    client.headers["Authorization"] = f"Bearer {token}"
                    assert client.get("v1/sources").status_code == 200
        finally:
            server.terminate()


def test_an_app_without_a_token_keeps_a_private_database_to_its_user(open_path, listen):
    url = listen(create_app(open_path))

    def status(**headers):
        return httpx.get(f"{url}/v1/info", headers=headers, trust_env=False).status_code

    def as_another_user(expected):
        os.setuid(65534)
        assert status() == expected

    assert status() == 200
    assert os.geteuid() or in_child(lambda: as_another_user(200)) == 0
    open_path.chmod(0o700)
    assert status() == 200 and status(**{"X-Forwarded-For": "me"}) == 403
    assert os.geteuid() or in_child(lambda: as_another_user(403)) == 0


@pytest.mark.parametrize("is_link", [False, True])
def test_the_server_follows_a_swapped_folder(tmp_path, is_link, caplog):
    old, new, path = made(tmp_path / "old", 30), made(tmp_path / "new", 40), tmp_path / "live"
    path.symlink_to(old) if is_link else old.rename(path)
    client = TestClient(create_app(path, token=TOKEN, writable=True), headers=BEARER)
    label = {"labels": [{"id": "s35", "score": 4}]}
    assert client.get("/v1/info").json()["sources"] == 30

    path.unlink() if is_link else path.rename(old)
    for reply in map(client.get, ("/v1/info", "/healthz")), [client.post("/v1/labels", json=label)]:
        assert {(each.status_code, "moved" in each.text) for each in reply} == {(503, True)}
    assert caplog.text.count("has gone") == 1 and not path.exists()

    path.symlink_to(new) if is_link else shutil.move(new, path)
    assert client.post("/v1/labels", json=label).json() == {"labelled": 1}
    assert client.get("/v1/projects").json() == {"projects": {"default": 1}}
    assert "cosfiredb_sources 40.0" in client.get("/metrics").text
    with cosfiredb.open(old) as db:
        assert db.projects() == {}


def test_anomalies_over_http_change_nothing(tmp_path):
    records = made(tmp_path / "own.db", 30) / "data.mdb"
    before = records.read_bytes()
    client = TestClient(create_app(records.parent, token=TOKEN, writable=True), headers=BEARER)
    for route in ("", "/next", "/score?id=s1", "/ordinary?id=s1"):
        assert client.get(f"/v1/anomalies{route}").status_code == 200
    assert records.read_bytes() == before
