"""Slow, idle and heavy clients, against our own server on loopback."""

import json
import re
import socket
import subprocess
import sys
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, suppress
from urllib.parse import urlsplit

import httpx
import pytest

from cosfiredb.discovery.scores import Scores
from cosfiredb_indexer.service import Limits, create_app

STALLED = b"POST /v1/search HTTP/1.1\r\nHost: localhost\r\nContent-Length: 10\r\n\r\n"
SEARCH = b"GET /v1/search?id=007 HTTP/1.1\r\nHost: localhost\r\n\r\n"


@pytest.fixture
def connect():
    def opened(url, sent=b""):
        address = "127.0.0.1", urlsplit(url).port
        connection = stack.enter_context(socket.create_connection(address, timeout=30))
        connection.sendall(sent)
        return connection

    with ExitStack() as stack:
        yield opened


def get(url):
    return httpx.get(url, trust_env=False, timeout=60)


def read_to_the_end(connection):
    pieces = []
    with suppress(ConnectionResetError):
        pieces.extend(iter(lambda: connection.recv(1 << 20), b""))
    return b"".join(pieces)


def wait_until_active(url, count):
    deadline = time.monotonic() + 30
    while f"cosfiredb_active_requests {count}.0" not in get(f"{url}/metrics").text:
        assert time.monotonic() < deadline


@pytest.fixture
def rescoring(monkeypatch):
    """Hold each scoring by LOF until `released` is set, and count them."""
    released, compute = threading.Event(), Scores.compute
    released.count = 0

    def held(*arguments, **options):
        if "lof" in arguments:
            released.count += 1
            released.wait(60)
        return compute(*arguments, **options)

    monkeypatch.setattr(Scores, "compute", held)
    yield released
    released.set()


def test_stalled_uploads_take_no_turns(path, listen, connect):
    url = listen(create_app(path, limits=Limits(requests=2)))
    for _ in range(64):
        connect(url, STALLED)
    assert get(f"{url}/v1/search?id=007").status_code == get(f"{url}/healthz").status_code == 200


def test_idle_and_stalled_clients_are_timed_out(path, listen, connect):
    url = listen(create_app(path, limits=Limits(idle_seconds=0.3)))
    silent, half, stalled = (connect(url, sent) for sent in (b"", b"GET / HT", STALLED))
    assert read_to_the_end(silent) == read_to_the_end(half) == b""
    assert read_to_the_end(stalled).startswith(b"HTTP/1.1 408")

    trickling = connect(url, b"GET / HTTP/1.1\r\nX: ")
    with pytest.raises(ConnectionError):
        for _ in range(200):
            trickling.sendall(b"a")
            time.sleep(0.05)


def test_a_client_that_does_not_read_is_dropped(path, listen, connect):
    url = listen(create_app(path, limits=Limits(idle_seconds=0.2)))
    body = json.dumps({"id": ["007"] * 40_000}).encode()
    head = b"POST /v1/sources HTTP/1.1\r\nHost: localhost\r\nContent-Length: %d\r\n\r\n" % len(body)
    connection = connect(url, head + body)
    length = int(re.search(rb"content-length: (\d+)", connection.recv(4096))[1])
    time.sleep(1.5)
    assert len(read_to_the_end(connection)) < length - 4096


def test_a_burst_is_queued(path, listen, connect):
    url = listen(create_app(path))
    connections = [connect(url) for _ in range(200)]
    for connection in connections:
        connection.sendall(SEARCH)
    assert {connection.recv(12) for connection in connections} == {b"HTTP/1.1 200"}


def test_more_idle_connections_than_open_files(path, connect):
    serve = [sys.executable, "-m", "cosfiredb_indexer", "serve", path, "--port", "0", "--public"]
    command = ["sh", "-c", 'ulimit -n 128 && exec "$@"', "sh", *serve, "--limit=idle_seconds=600"]
    with subprocess.Popen(command, stderr=subprocess.PIPE, text=True) as server:
        try:
            url = re.search(r"(http://\S+)/", server.stderr.readline())[1]
            assert get(f"{url}/healthz").status_code == 200
            for number in range(150):
                connect(url, STALLED if number % 2 else b"")
                time.sleep(0.002)
            assert get(f"{url}/v1/search?id=007").status_code == 200
        finally:
            server.kill()


def test_equal_rankings_score_once_and_hold_nothing_up(path, listen, rescoring):
    url = listen(create_app(path))
    with ThreadPoolExecutor(4) as pool:
        urls = [f"{url}/v1/anomalies?method=lof&top={top}" for top in (5, 5, 5, 9)]
        answers = pool.map(get, urls)
        wait_until_active(url, 4)
        for cheap in ("scs?RA=0&DEC=0&SR=1", "v1/search?id=007", "v1/anomalies", "healthz"):
            assert get(f"{url}/{cheap}").status_code == 200
        rescoring.set()
        assert [len(answer.json()["anomalies"]) for answer in answers] == [5, 5, 5, 9]
    assert rescoring.count == 1


def test_health_fails_while_searches_are_refused(path, listen, connect, rescoring):
    url = listen(create_app(path, limits=Limits(requests=1)))
    held = connect(url, SEARCH.replace(b"search?id=007", b"anomalies?method=lof"))
    wait_until_active(url, 1)
    for route in ("v1/search?id=007", "healthz"):
        busy = get(f"{url}/{route}")
        assert (busy.status_code, busy.headers["retry-after"]) == (503, "1")
    rescoring.set()
    assert held.recv(12) == b"HTTP/1.1 200" and get(f"{url}/healthz").status_code == 200
