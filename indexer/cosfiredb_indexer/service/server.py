"""uvicorn, as `cosfiredb serve` runs it: no client can hold a connection by doing nothing."""

import asyncio
import resource
from typing import Any, ClassVar

import uvicorn
from fastapi import FastAPI
from uvicorn.protocols.http.httptools_impl import HttpToolsProtocol

from cosfiredb_indexer.service.limits import Limits

MAX_HEAD_BYTES = 1 << 20

_SHUTDOWN_SECONDS = 5


class _Connection(HttpToolsProtocol):
    """Bounds the size of a request's head, and how long a client may keep the server waiting.

    Attributes
    ----------
    awaited
        The connections on which it is the client's turn, the longest silent first.
    """

    idle_seconds: ClassVar[float]
    most: ClassVar[int]
    awaited: ClassVar[dict["_Connection", None]]

    _head_bytes = _unsent_bytes = 0
    _timer: asyncio.TimerHandle | None = None

    def connection_made(self, transport: Any) -> None:
        super().connection_made(transport)
        if len(self.connections) > self.most and self.awaited:
            next(iter(self.awaited))._drop()
        self._await_client()

    def connection_lost(self, exc: Exception | None) -> None:
        super().connection_lost(exc)
        self._stop_waiting()

    def data_received(self, data: bytes) -> None:
        # The parser would gather an endless URL or header before the app could refuse it.
        self._head_bytes += len(data)
        super().data_received(data)
        if self._head_bytes > MAX_HEAD_BYTES:
            self.send_400_response(f"The URL and headers are over {MAX_HEAD_BYTES:,} bytes.")

    def on_headers_complete(self) -> None:
        super().on_headers_complete()
        self._heard()

    def on_body(self, body: bytes) -> None:
        self._head_bytes = 0
        super().on_body(body)
        self._heard()

    def on_message_complete(self) -> None:
        self._head_bytes = 0
        super().on_message_complete()
        if self._is_answering():
            self._stop_waiting()

    def on_response_complete(self) -> None:
        super().on_response_complete()  # type: ignore[no-untyped-call, unused-ignore]
        if not self._is_answering():
            self._await_client()

    def pause_writing(self) -> None:
        super().pause_writing()
        self._await_client()

    def resume_writing(self) -> None:
        super().resume_writing()
        if self._is_answering():
            self._stop_waiting()

    def _is_answering(self) -> bool:
        return bool(self.cycle and not self.cycle.response_complete and not self.flow.write_paused)

    def _heard(self) -> None:
        """The app times a body and says why it gave up, but a stalled one may still be dropped."""
        if self._is_answering():
            self._stop_waiting()
            self.awaited[self] = None

    def _await_client(self) -> None:
        self._stop_waiting()
        self.awaited[self] = None
        self._unsent_bytes = self.transport.get_write_buffer_size()
        self._timer = self.loop.call_later(self.idle_seconds, self._time_out)

    def _stop_waiting(self) -> None:
        self.awaited.pop(self, None)
        if self._timer:
            self._timer.cancel()
            self._timer = None

    def _time_out(self) -> None:
        if self.transport.get_write_buffer_size() < self._unsent_bytes:
            self._await_client()  # It is still taking a large answer.
        else:
            self._drop()

    def _drop(self) -> None:
        self._stop_waiting()
        self.connections.discard(self)
        self.transport.abort()


def make_server(app: FastAPI, *, log_requests: bool = False) -> uvicorn.Server:
    """Return a server for an app from `create_app`, or for one that has such an app mounted."""
    limits: Limits = getattr(app.state, "limits", Limits())
    open_files, _ = resource.getrlimit(resource.RLIMIT_NOFILE)

    class Connection(_Connection):
        idle_seconds = limits.idle_seconds
        # The other half is left for uploads and the database.
        most = min(limits.connections, open_files // 2) if open_files > 0 else limits.connections
        awaited: ClassVar[dict[_Connection, None]] = {}

    config = uvicorn.Config(
        app,
        http=Connection,
        ws="none",
        log_level="info" if log_requests else "warning",
        access_log=log_requests,
        server_header=False,
        timeout_graceful_shutdown=_SHUTDOWN_SECONDS,
    )
    return uvicorn.Server(config)
