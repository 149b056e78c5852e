"""What every request passes through: the host check, security headers and metrics."""

import base64
import hashlib
import re
import time
from pathlib import Path

from starlette.exceptions import HTTPException
from starlette.requests import Request
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from cosfiredb_indexer.service.access import Access
from cosfiredb_indexer.service.failures import error_reply
from cosfiredb_indexer.service.metrics import Metrics

ROUTE_KEY = "cosfiredb.route"

_POLICY = (
    b"default-src 'none'; script-src 'self'%s; style-src 'self'; img-src 'self' data:; "
    b"connect-src 'self'; base-uri 'none'; form-action 'none'; frame-ancestors 'self'; "
    b"require-trusted-types-for 'script'"
)
_HEADERS = [
    (b"x-content-type-options", b"nosniff"),
    (b"referrer-policy", b"no-referrer"),
    (b"cross-origin-resource-policy", b"same-origin"),
    (b"cache-control", b"private, no-cache"),
]


def _policy(page: Path) -> bytes:
    """Return a Content-Security-Policy that allows the page's own inline script, by its hash."""
    scripts = re.findall(rb"<script>(.*?)</script>", page.read_bytes(), re.DOTALL)
    hashes = (base64.b64encode(hashlib.sha256(script).digest()) for script in scripts)
    return _POLICY % b"".join(b" 'sha256-%s'" % digest for digest in hashes)


class Gate:
    def __init__(self, app: ASGIApp, *, access: Access, metrics: Metrics, page: Path) -> None:
        self._app, self._access, self._metrics = app, access, metrics
        self._headers = [(b"content-security-policy", _policy(page)), *_HEADERS]

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        if scope["type"] != "http":
            await self._app(scope, receive, send)
            return
        start, status = time.perf_counter(), 500

        async def send_with_headers(message: Message) -> None:
            nonlocal status
            if message["type"] == "http.response.start":
                status = message["status"]
                message["headers"] = [*message["headers"], *self._headers]
            await send(message)

        app = self._app
        try:
            self._access.check_host(Request(scope))
        except HTTPException as refusal:
            app = error_reply(refusal)
        try:
            await app(scope, receive, send_with_headers)
        finally:
            route = getattr(scope.get(ROUTE_KEY) or scope.get("route"), "path", "other")
            self._metrics.record(route, scope["method"], status, time.perf_counter() - start)
