"""What one request may cost."""

from dataclasses import dataclass


@dataclass(frozen=True)
class Limits:
    """A request past one of these is refused before the work is done.

    Attributes
    ----------
    upload_bytes, json_bytes
        The size of a multipart body, and of a JSON one, which is parsed in memory.
    pixels
        The decoded pixels of a request, shared equally among its images.
    k
        The hits of one query.
    examples
        The ids, positions, codes and images of a search.
    rows
        The rows of any answer, and how far down a ranking a page may end.
    thumbnails
        The pictures inside one answer.
    filter_characters
        The length of ``where``. The library bounds its depth and its terms.
    requests
        The requests that have arrived whole, and are running or queued. Further ones get 503.
    body_seconds
        How long a body may take to arrive.
    idle_seconds
        How long a client may take over a request's head, or stall in sending or receiving.
    connections
        Open connections. Past this, or half the limit on open files, the longest silent is closed.
    """

    upload_bytes: int = 128 << 20
    json_bytes: int = 8 << 20
    pixels: int = 32_000_000
    k: int = 10_000
    examples: int = 100
    rows: int = 50_000
    thumbnails: int = 500
    filter_characters: int = 100_000
    requests: int = 1024
    body_seconds: float = 120.0
    idle_seconds: float = 15.0
    connections: int = 4096
