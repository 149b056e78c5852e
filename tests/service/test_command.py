import os
import pty
import re
import signal
import socket
import subprocess
import sys
from types import SimpleNamespace

import httpx
import pytest
import uvicorn
from fastapi.testclient import TestClient

from cosfiredb_indexer.cli.commands import demo, serve
from tests.service.constants import TOKEN


@pytest.fixture(autouse=True)
def own_home(tmp_path, monkeypatch):
    for variable in ("HOME", "XDG_CONFIG_HOME"):
        monkeypatch.setenv(variable, str(tmp_path))
    monkeypatch.delenv("COSFIREDB_TOKEN", raising=False)


@pytest.mark.parametrize("is_terminal", [False, True])
def test_a_writable_server_from_start_to_stop(own_path, tmp_path, is_terminal):
    ours, theirs = pty.openpty() if is_terminal else os.pipe()
    words = ["serve", own_path, "--port", "0", "--writable", "--log-requests", "--limit", "k=7"]
    words.append("--public")
    command = [sys.executable, "-m", "cosfiredb_indexer", *words]
    with subprocess.Popen(command, stdout=theirs, stderr=theirs) as server, os.fdopen(ours) as log:
        os.close(theirs)
        try:
            said = "".join(log.readline() for _ in range(3))
            url = re.search(r"http://127\.0\.0\.1:\d+/", said)[0]
            (file,) = tmp_path.rglob("token")
            token = file.read_text().strip()
            assert str(file) in said and file.stat().st_mode & 0o077 == 0
            with httpx.Client(base_url=url, trust_env=False, timeout=60) as client:
                assert client.get("v1/info").json()["limits"]["k"] == 7
                assert ("#in=" in said) == is_terminal
                if is_terminal:
                    invited = {"X-Invitation": said.partition("#in=")[2].strip()}
                    assert client.post("v1/access", headers=invited).json() == {"token": token}
                label = {"labels": [{"id": "007", "score": 4}]}
                assert client.post("v1/labels", json=label).status_code == 401
                client.headers["Authorization"] = f"Bearer {token}"
                assert client.post("v1/labels", json=label).status_code == 200
            while "200" not in (line := log.readline()) or "/v1/labels" not in line:
                said += line
            assert token not in said + line
        finally:
            server.send_signal(signal.SIGINT)
        assert server.wait() == 0


@pytest.mark.parametrize(
    "words",
    [("--host", "0.0.0.0"), ("--host", ""), ("--host", "::"), ("--allow-host", "a.example")],
)
def test_other_machines_are_let_in_only_by_name(cli, path, words, monkeypatch):
    def instead_of_listening(host, port):
        sys.exit(77)

    monkeypatch.setattr(serve, "_listen", instead_of_listening)
    for more in ((), ("--writable",)):
        refused = cli("serve", path, *words, *more)
        assert refused.exit_code == 2 and "--public" in refused.stderr
    assert cli("serve", path, *words, "--public").exit_code == 77
    assert cli("serve", path, *words, env={"COSFIREDB_TOKEN": TOKEN}).exit_code == 77
    assert "too weak" in cli("serve", path, *words, env={"COSFIREDB_TOKEN": "1234"}).stderr


def test_what_stops_it_from_starting_takes_one_line(cli, path, tmp_path, monkeypatch):
    assert "does not exist" in cli("serve", tmp_path / "missing.db").stderr
    assert "The names: upload_bytes" in cli("serve", path, "--limit", "hits=3").stderr
    with socket.create_server(("127.0.0.1", 0)) as taken:
        assert (
            "Choose another --port" in cli("serve", path, "--port", taken.getsockname()[1]).stderr
        )
    monkeypatch.setitem(sys.modules, "uvicorn", None)
    assert "Install the 'serve' extra" in cli("serve", path).stderr


@pytest.fixture
def served_apps(monkeypatch):
    """Gathers the apps that would be served, so that the command returns."""
    apps = []
    monkeypatch.setattr(uvicorn.Server, "run", lambda server, _: apps.append(server.config.app))
    monkeypatch.setattr(serve.gc, "freeze", lambda: None)
    return apps


def test_the_demo_leads_to_the_page(cli, db, name, tmp_path, served_apps, monkeypatch):
    hits = db.search(id=name)
    made = SimpleNamespace(db_path=db.path, hits=hits, gallery=tmp_path / "gallery.html")
    monkeypatch.setattr(demo, "demo", lambda *_, **__: made)
    assert cli("demo", tmp_path).exit_code == 0 and not served_apps
    assert re.search(
        r"Serving .* at http://127.0.0.1:\d+/", cli("demo", tmp_path, "--serve").stderr
    )
    assert TestClient(served_apps[0]).get("/v1/access").json()["writable"]


def test_inside_jupyter_it_makes_a_token(cli, path, tmp_path, served_apps):
    hub = {"JUPYTERHUB_SERVICE_PREFIX": "/user/me/"}
    said = cli("serve", path, "--port", 0, "--public", env=hub).stderr
    assert re.search(r"/user/me/proxy/\d+/", said)
    token = next(tmp_path.rglob("token")).read_text().strip()
    headers = {"Host": "hub.example", "Cosfiredb-Token": token}
    assert TestClient(served_apps[0]).get("/v1/info", headers=headers).status_code == 200
