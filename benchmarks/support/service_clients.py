"""HTTP clients that cost almost nothing, so that the server has the cores."""

import itertools
import json
import re
import selectors
import socket
import time
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from typing import Any

_LENGTH = re.compile(rb"content-length: (\d+)\r\n.*?\r\n\r\n", re.DOTALL | re.IGNORECASE)
_SILENCE_S = 30


@dataclass
class Load:
    """The latencies of right answers, the number of others, and a sample for each second."""

    seconds: float = 0.0
    latencies_s: list[float] = field(default_factory=list)
    errors: int = 0
    samples: list[float] = field(default_factory=list)

    @property
    def rate(self) -> float:
        return len(self.latencies_s) / self.seconds


def _request(query: dict[str, Any]) -> bytes:
    body = json.dumps(query)
    return (
        "POST /v1/search HTTP/1.1\r\nHost: localhost\r\nContent-Type: application/json\r\n"
        f"Content-Length: {len(body)}\r\n\r\n{body}"
    ).encode()


def drive(
    port: int,
    queries: Sequence[tuple[dict[str, Any], int]],
    *,
    clients: int,
    seconds: float,
    sample: Callable[[], float],
) -> Load:
    """Keep one search in flight on each connection. An answer needs its query's number of hits."""
    requests = itertools.cycle([(_request(query), hits) for query, hits in queries])
    load, start = Load(), time.perf_counter()

    def ask(connection: socket.socket) -> None:
        request, hits = next(requests)
        pending[connection] = (time.perf_counter(), hits, bytearray())
        connection.sendall(request)

    pending: dict[socket.socket, tuple[float, int, bytearray]] = {}
    with selectors.DefaultSelector() as selector:
        for _ in range(clients):
            connection = socket.create_connection(("127.0.0.1", port))
            selector.register(connection, selectors.EVENT_READ, connection)
            ask(connection)
        while pending and (ready := selector.select(_SILENCE_S)):
            for key, _ in ready:
                connection = key.data
                sent, hits, answer = pending[connection]
                answer += (piece := connection.recv(1 << 20))
                head = _LENGTH.search(answer, 0, 2048)
                if piece and not (head and len(answer) >= head.end() + int(head[1])):
                    continue
                now = time.perf_counter()
                if piece and answer.startswith(b"HTTP/1.1 200") and answer.count(b'"rank"') >= hits:
                    load.latencies_s.append(now - sent)
                else:
                    load.errors += 1
                if now - start > len(load.samples):
                    load.samples.append(sample())
                if piece and now - start < seconds:
                    ask(connection)
                else:
                    selector.unregister(connection)
                    del pending[connection]
                    connection.close()
    load.errors += len(pending)
    load.seconds = time.perf_counter() - start
    return load
