"""The guards. Other machines are only named in the in-process client; no socket reaches one."""

import base64
import gzip
import io
import os
import socket
from urllib.parse import urlsplit

import numpy as np
import pytest
from astropy.io import fits
from fastapi.testclient import TestClient
from PIL import Image

import cosfiredb
from cosfiredb_indexer.service import Limits, create_app
from cosfiredb_indexer.service.server import MAX_HEAD_BYTES
from tests.service.constants import BEARER, TOKEN

ELSEWHERE = "192.0.2.1"
LOOPBACK = "http://127.0.0.1:8000"
LABEL = {"labels": [{"id": "007", "score": 5}]}
READING = [
    "/v1/info",
    "/v1/search?id=007",
    "/v1/thumbnails/007",
    "/scs?RA=1&DEC=1&SR=1",
    "/metrics",
]


def statuses(client, **options):
    return {client.get(url, **options).status_code for url in READING}


def test_no_path_is_opened(client, name, cutout, tmp_path):
    image, moc, known = (tmp_path / one for one in ("a.fits", "moc.txt", "known.csv"))
    image.write_bytes(cutout)
    moc.write_text("0/0-11")
    best = client.get("/v1/search", params={"id": name}).json()["hits"][0]["id"]
    known.write_text(f"id\n{best}\n")
    for text in (str(image), image.as_uri(), str(tmp_path)):
        for query in ({"image": text}, {"like": text}, {"id": name, "unlike": [text]}):
            assert client.post("/v1/search", json=query).status_code in (400, 404, 422)
            assert client.get("/v1/search", params=query).status_code in (400, 404, 422)
        for url in ("/v1/encode", "/v1/anomalies/score"):
            assert client.post(url, json={"image": text}).status_code in (400, 422)
        assert client.post("/v1/search", json={"like": {"image": text}}).status_code in (400, 422)
    assert client.post("/v1/search", json={"id": name, "moc": "0/0-11"}).status_code == 200
    assert client.post("/v1/search", json={"id": name, "moc": str(moc)}).status_code == 400
    hits = client.post("/v1/search", json={"id": name, "exclude": str(known)}).json()["hits"]
    assert hits[0]["id"] == best
    assert client.get("/web/%2E%2E/app.py").status_code == 404


def test_no_answer_shows_a_server_path(client, path):
    broken_moc = base64.b64encode(b"SIMPLE  =".ljust(3000)).decode()
    urls = [*READING, "/v1/sources?limit=200", "/v1/sources/007", "/scs?RA=0&DEC=0&SR=2"]
    urls += [f"/v1/search?id=007&k=200&format={one}" for one in ("json", "csv", "votable", "fits")]
    urls += ["/v1/anomalies?top=200", "/v1/anomalies/next?top=200", "/openapi.json"]
    urls += ["/v1/anomalies/score?id=007&k=200", "/v1/anomalies/ordinary?id=007&k=200"]
    answers = [client.get(url) for url in urls]
    assert {one.status_code for one in answers} == {200}
    refused = [
        client.post("/v1/search", json={"id": "007", **more})
        for more in ({"columns": "path"}, {"where": "filename like '/%'"}, {"moc": broken_moc})
    ]
    assert {one.status_code for one in refused} == {400}
    assert not [one.url for one in answers + refused if path.parent.name in one.text]


def test_errors_about_the_database_name_no_path(tmp_path, cutout, caplog):
    with cosfiredb.create(tmp_path / "own.db", bits=64) as db:
        db.add(
            {"id": ["a"], "secret": [1]},
            codes=np.zeros((1, 8), np.uint8),
            fingerprint=db.fingerprint,
        )
    client = TestClient(create_app(db, hide=["Secret"]))
    refused = client.post("/v1/search", files={"image": cutout})
    assert refused.status_code == 400 and refused.json()["detail"].startswith("The database holds")
    assert "secret" not in client.get("/v1/sources").text + client.get("/v1/info").text

    assert client.get("/healthz").json() == {"status": "ok"}
    db.path.rename(tmp_path / "moved")
    gone = client.get("/healthz")
    assert gone.status_code == 503 and "own.db" not in gone.text and "own.db" in caplog.text


def test_hidden_columns_stay_hidden_under_other_spellings(tmp_path, caplog):
    with cosfiredb.create(tmp_path / "own.db", bits=8) as db:
        db.add(
            {"id": ["a"], "Path": ["/srv/a"], "score": [271828], "note": ["x"]},
            codes=[[0]],
            fingerprint=db.fingerprint,
        )
    client = TestClient(create_app(db, hide=["score", "ntoe"]))
    shown = client.get("/v1/sources").text
    assert "/srv/a" not in shown and "271828" not in shown
    assert "'ntoe'" in caplog.text and "'score'" not in caplog.text
    for where, status in (('note > "path"', 400), ("note > 'path'", 200), ('note = "x"', 200)):
        assert client.get("/v1/sources", params={"where": where}).status_code == status


def test_another_name_for_loopback_is_refused(path):
    client = TestClient(create_app(path), base_url=LOOPBACK)
    for host in ("127.0.0.1:8000", "LOCALHOST:9", "[::1]:8000"):
        assert statuses(client, headers={"Host": host}) == {200}
    for host in ("rebound.example", "localhost.example:8000", "127.0.0.1.example"):
        assert statuses(client, headers={"Host": host}) == {421}

    for public in (None, True):
        signing = TestClient(create_app(path, token=TOKEN, public=public), base_url=LOOPBACK)
        hub = {"Host": "hub.example"}
        assert statuses(signing, headers=hub) == {421}
        assert statuses(signing, headers=hub | {"Cosfiredb-Token": TOKEN}) == {200}

    proxied = TestClient(create_app(path, hosts=["radio.example"], token=TOKEN), base_url=LOOPBACK)
    assert statuses(proxied, headers={"Host": "radio.example"}) == {401}
    assert statuses(proxied, headers={"Host": "radio.example", **BEARER}) == {200}


@pytest.mark.parametrize("end", [{"base_url": f"http://{ELSEWHERE}"}, {"client": (ELSEWHERE, 1)}])
def test_other_machines_need_a_token_or_public_reading(path, end):
    assert statuses(TestClient(create_app(path), **end)) == {403}
    assert statuses(TestClient(create_app(path, public=True), **end)) == {200}
    client = TestClient(create_app(path, token=TOKEN), **end)
    assert statuses(client) == statuses(client, headers={"Authorization": b"Bearer \xe9"}) == {401}
    assert statuses(client, headers=BEARER) == {200}
    assert client.get("/healthz").status_code == client.get("/").status_code == 200


@pytest.mark.parametrize(
    "options", [{"writable": True}, {"public": False}, {"hosts": ["a.example"]}, {"token": ""}]
)
def test_an_unsafe_app_cannot_be_made(path, options):
    with pytest.raises(cosfiredb.InputError, match="token"):
        create_app(path, **options)


def test_writes_need_a_writable_server_the_token_and_our_own_page(own_path):
    read_only = TestClient(create_app(own_path, token=TOKEN))
    assert read_only.post("/v1/labels", json=LABEL, headers=BEARER).status_code == 403
    client = TestClient(create_app(own_path, token=TOKEN, writable=True, public=True))
    for headers, status in (
        ({}, 401),
        ({"Authorization": f"Bearer {TOKEN}x"}, 401),
        ({"Origin": "https://other.example", **BEARER}, 403),
        ({"Sec-Fetch-Site": "same-site", **BEARER}, 403),
    ):
        assert client.post("/v1/labels", json=LABEL, headers=headers).status_code == status
        assert client.delete("/v1/labels?id=007", headers=headers).status_code == status
    assert client.get("/v1/projects").json() == {"projects": {}}
    own = {"Origin": "http://testserver", **BEARER}
    assert client.post("/v1/labels", json=LABEL, headers=own).json() == {"labelled": 1}


def test_an_invitation_works_once(path):
    app = create_app(path, token=TOKEN, public=False)
    client, invited = TestClient(app), {"X-Invitation": app.state.access.invite()}
    assert client.post("/v1/access", headers={"X-Invitation": "guess"}).status_code == 403
    assert client.post("/v1/access", headers=invited).json() == {"token": TOKEN}
    assert client.post("/v1/access", headers=invited).status_code == 403


def test_limits_on_what_is_asked(path, cutout):
    limits = Limits(k=20, rows=50, examples=3, thumbnails=5, pixels=10_000, filter_characters=200)
    client = TestClient(create_app(path, limits=limits))
    assert client.get("/v1/search?id=007&k=20&offset=30").status_code == 200
    assert client.post("/v1/search", files={"image": cutout}).status_code == 200
    for query in (
        {"k": 21},
        {"k": 20, "offset": 31},
        {"max_distance": 256},
        {"id": ["007"] * 3, "k": 20},
        {"like": ["007"] * 3},
        {"thumbnails": True},
        {"where": "(" * 40 + "ra > 1" + ")" * 40},
        {"where": "ra > 1" + " " * 200},
    ):
        assert client.post("/v1/search", json={"id": "007", **query}).status_code == 413, query
    for url in ("/v1/sources?limit=51", "/v1/anomalies?top=21", "/v1/anomalies?offset=40"):
        assert client.get(url).status_code == 413

    picture, packed = io.BytesIO(), io.BytesIO()
    Image.new("L", (101, 100)).save(picture, "PNG")
    fits.writeto(packed, np.zeros((101, 100), np.uint8))
    for images in ([picture.getvalue()], [gzip.compress(packed.getvalue())], [cutout, cutout]):
        response = client.post("/v1/search", files=[("image", one) for one in images])
        assert response.status_code == 413 and "pixels" in response.text


def begin_post(url, *headers):
    """Send a request's head, and leave its body to the test."""
    connection = socket.create_connection(("127.0.0.1", urlsplit(url).port), timeout=20)
    lines = ["POST /v1/search HTTP/1.1", "Host: localhost", *headers, "", ""]
    connection.sendall("\r\n".join(lines).encode())
    return connection


def test_a_large_body_is_refused_before_it_has_all_arrived(path, listen):
    url = listen(create_app(path, limits=Limits(upload_bytes=5000, json_bytes=1000)))
    with begin_post(url, "Content-Length: 1001") as connection:
        assert connection.recv(12) == b"HTTP/1.1 413"
    form = "Content-Type: multipart/form-data; boundary=b"
    start = b'--b\r\nContent-Disposition: form-data; name="image"; filename="a"\r\n\r\n'
    for headers, piece in (((), b" " * 1001), ((form,), start + os.urandom(5000))):
        with begin_post(url, "Transfer-Encoding: chunked", *headers) as connection:
            connection.sendall(b"%x\r\n%s\r\n" % (len(piece), piece))
            assert connection.recv(12) == b"HTTP/1.1 413"


def test_an_endless_header_is_cut_off(path, listen):
    port = urlsplit(listen(create_app(path))).port
    with socket.create_connection(("127.0.0.1", port), timeout=20) as connection:
        connection.sendall(b"GET / HTTP/1.1\r\nX: ".ljust(MAX_HEAD_BYTES + 1, b"a"))
        assert connection.recv(12) == b"HTTP/1.1 400"


def test_a_stalled_body_gives_up_its_turn(path, listen):
    url = listen(create_app(path, limits=Limits(body_seconds=0.05)))
    with begin_post(url, "Content-Length: 10") as connection:
        assert connection.recv(12) == b"HTTP/1.1 408"


def test_metric_labels_are_bounded(path):
    client = TestClient(create_app(path))
    for number in range(3):
        client.get(f"/v1/sources/name{number}")
        client.request(f"ODD{number}", f"/name{number}")
    text = client.get("/metrics").text
    assert 'method="GET",route="/v1/sources/{id:path}",status="404"} 3.0' in text
    assert 'method="other",route="other",status="404"} 3.0' in text


def test_the_page_may_load_nothing_from_elsewhere(client):
    for url in ("/", "/docs", "/web/js/main.js", "/v1/info", "/missing"):
        response = client.get(url)
        policy = response.headers["content-security-policy"]
        assert "default-src 'none'" in policy and "unsafe" not in policy
        assert "https:" not in response.text + policy
