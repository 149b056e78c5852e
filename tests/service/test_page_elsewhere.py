"""The web page behind real proxies on loopback, and in Firefox."""

import json
import os
import socket
import subprocess
import sys
import time
from contextlib import ExitStack, closing
from urllib.parse import urlsplit

import pytest
import websocket
from playwright.sync_api import expect

from cosfiredb_indexer.service import create_app
from tests.service.constants import TOKEN
from tests.service.pages import NAMES, button, downloaded_rows, stores

# Browsers take any name under .localhost for loopback. The server takes it for a stranger's.
HUB = "hub.localhost"
NGINX = """daemon off; master_process off; pid {folder}/pid; events {{}}
http {{
    access_log off;
    client_body_temp_path {folder}; proxy_temp_path {folder}; fastcgi_temp_path {folder};
    uwsgi_temp_path {folder}; scgi_temp_path {folder};
    server {{
        listen 127.0.0.1:{port} ssl;
        ssl_certificate {folder}/pem; ssl_certificate_key {folder}/key;
        location /radio/ {{
            proxy_pass {url}/;
            proxy_set_header Host $http_host;
            proxy_set_header X-Forwarded-For $proxy_add_x_forwarded_for;
            client_max_body_size 128m;
        }}
    }}
}}"""


@pytest.fixture
def port():
    with socket.create_server(("127.0.0.1", 0)) as free:
        return free.getsockname()[1]


@pytest.fixture
def start(port, tmp_path):
    """Start a program, with a home of its own, and wait until it listens on `port`."""

    def started(*command):
        home = os.environ | {"HOME": str(tmp_path)}
        process = stack.enter_context(subprocess.Popen(list(map(str, command)), env=home))
        stack.callback(process.terminate)
        for _ in range(1200):
            with socket.socket() as probe:
                if process.poll() is not None or not probe.connect_ex(("127.0.0.1", port)):
                    return
            time.sleep(0.05)

    with ExitStack() as stack:
        yield started


def scores_and_downloads(page, path):
    expect(page.locator(".card.current")).to_be_visible()
    expect(page.locator(".gallery")).to_have_css("display", "grid")
    ids = page.locator(NAMES).all_text_contents()
    button(page, "Score 5").click()
    stores(path, "default", {ids[0]: 5})
    button(page, "Undo").click()
    stores(path, "default", {})
    assert len(downloaded_rows(page)) == len(ids)


def test_behind_nginx_with_tls(open_page, listen, own_path, tmp_path, program, port, start):
    app = create_app(own_path, token=TOKEN, writable=True)
    words = [
        "req",
        "-x509",
        "-newkey",
        "rsa:2048",
        "-nodes",
        "-subj",
        "/CN=test",
        "-keyout",
        "key",
        "-out",
        "pem",
    ]
    subprocess.run([program("openssl"), *words], cwd=tmp_path, check=True, capture_output=True)
    (tmp_path / "conf").write_text(NGINX.format(folder=tmp_path, port=port, url=listen(app)))
    start(program("nginx"), "-e", "stderr", "-c", tmp_path / "conf")
    url = f"https://{HUB}:{port}/radio?view=anomalies#in={app.state.access.invite()}"
    scores_and_downloads(open_page(url, ignore_https_errors=True), own_path)


def test_behind_jupyter_server_proxy(open_page, listen, own_path, tmp_path, port, start):
    app = create_app(own_path, token=TOKEN, writable=True)
    settings = {"ip": "127.0.0.1", "port": port, "base_url": "/user/me/", "root_dir": tmp_path}
    settings |= {"allow_remote_access": True, "allow_root": True, "log_level": "ERROR"}
    options = [f"--ServerApp.{name}={value}" for name, value in settings.items()]
    start(sys.executable, "-m", "jupyter_server", "--IdentityProvider.token=login", *options)
    hub = f"http://{HUB}:{port}/user/me"
    page = open_page(
        f"{hub}/api/status?token=login", extra_http_headers={"X-Forwarded-For": "192.0.2.1"}
    )
    proxied = f"{hub}/proxy/{urlsplit(listen(app)).port}"
    page.goto(f"{proxied}?view=anomalies#in={app.state.access.invite()}")
    scores_and_downloads(page, own_path)

    # JupyterLab shows a proxied page in a frame.
    page.route(
        f"{hub}/lab",
        lambda route: route.fulfill(content_type="text/html", body=f'<iframe src="{proxied}/">'),
    )
    page.goto(f"{hub}/lab")
    expect(page.frame_locator("iframe").locator(".groups a").first).to_be_attached()


def test_in_firefox(listen, own_path, tmp_path, program, port, start):
    """Playwright drives only its own build of Firefox, so this speaks WebDriver BiDi."""
    app = create_app(own_path, token=TOKEN, writable=True)
    url = f"{listen(app)}/?view=anomalies#in={app.state.access.invite()}"
    start(
        program("firefox-esr"), "--headless", "--profile", tmp_path, "--remote-debugging-port", port
    )
    address = f"ws://127.0.0.1:{port}/session"
    options = {"suppress_origin": True, "timeout": 60, "http_no_proxy": ["127.0.0.1"]}
    with closing(websocket.create_connection(address, **options)) as firefox:

        def call(method, **params):
            firefox.send(json.dumps({"id": 1, "method": method, "params": params}))
            return json.loads(firefox.recv())["result"]

        def text_of(selector):
            expression = f"""(async () => {{
                const find = () => document.querySelector("{selector}");
                while (!find()) await new Promise(requestAnimationFrame);
                return find().textContent;
            }})()"""
            found = call("script.evaluate", expression=expression, target=tab, awaitPromise=True)
            return found["result"]["value"]

        def press(key):
            strokes = [{"type": kind, "value": key} for kind in ("keyDown", "keyUp")]
            call(
                "input.performActions",
                actions=[{"type": "key", "id": "keys", "actions": strokes}],
                **tab,
            )

        call("session.new", capabilities={})
        tab = {"context": call("browsingContext.create", type="tab")["context"]}
        call("browsingContext.navigate", url=url, wait="complete", **tab)
        first = text_of(".card.current h3")
        press("4")
        stores(own_path, "default", {first: 4})
        second = text_of(".card.current h3")
        press("s")
        assert text_of("h1 em") == second != first and text_of(".sky .dot")
