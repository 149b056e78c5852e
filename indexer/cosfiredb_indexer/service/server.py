"""uvicorn, as `cosfiredb serve` runs it."""

import uvicorn
from fastapi import FastAPI
from uvicorn.protocols.http.httptools_impl import HttpToolsProtocol

MAX_HEAD_BYTES = 1 << 20

_SHUTDOWN_SECONDS = 5


class _BoundedHeads(HttpToolsProtocol):
    """The fast parser would gather an endless URL or header before the app could refuse it."""

    _head_bytes = 0

    def data_received(self, data: bytes) -> None:
        self._head_bytes += len(data)
        super().data_received(data)
        if self._head_bytes > MAX_HEAD_BYTES:
            self.send_400_response(f"The URL and headers are over {MAX_HEAD_BYTES:,} bytes.")

    def on_body(self, body: bytes) -> None:
        self._head_bytes = 0
        super().on_body(body)

    def on_message_complete(self) -> None:
        self._head_bytes = 0
        super().on_message_complete()


def make_server(app: FastAPI, *, log_requests: bool = False) -> uvicorn.Server:
    config = uvicorn.Config(
        app,
        http=_BoundedHeads,
        ws="none",
        log_level="info" if log_requests else "warning",
        access_log=log_requests,
        server_header=False,
        timeout_graceful_shutdown=_SHUTDOWN_SECONDS,
    )
    return uvicorn.Server(config)
