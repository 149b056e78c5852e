"""A request's query string and body, within limits, as one dict of arguments."""

import asyncio
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from typing import Any

from pydantic_core import from_json
from starlette.datastructures import FormData
from starlette.exceptions import HTTPException
from starlette.requests import ClientDisconnect, Request
from starlette.types import Message

from cosfiredb_indexer.service.failures import busy
from cosfiredb_indexer.service.limits import Limits

SMALL_BODY_BYTES = 1 << 16

_LARGEST_BODIES_HELD = 8


class BodyBudget:
    """Bounds the bytes that all requests hold together. A small body always fits."""

    def __init__(self, limits: Limits) -> None:
        self._free = _LARGEST_BODIES_HELD * max(limits.upload_bytes, limits.json_bytes)

    @contextmanager
    def share(self) -> Iterator[Callable[[int], None]]:
        """Yield a function that claims more bytes, until the block ends."""
        held = 0

        def claim(size: int) -> None:
            nonlocal held
            held, self._free = held + size, self._free - size
            if self._free < 0 and held > SMALL_BODY_BYTES:
                raise busy("The server holds as many uploads as it may.")

        try:
            yield claim
        finally:
            self._free += held


async def read_body(
    request: Request, limits: Limits, claim: Callable[[int], None]
) -> FormData | bytes:
    """Read a multipart form, whose files wait on disk, or else what should be JSON."""
    is_form = request.headers.get("content-type", "").lower().startswith("multipart/form-data")
    most = limits.upload_bytes if is_form else limits.json_bytes
    now = asyncio.get_running_loop().time
    received, deadline = 0, now() + limits.body_seconds

    def check(size: int) -> None:
        if size > most:
            remedy = "Send a smaller cutout" if is_form else "Send images as multipart files"
            raise HTTPException(413, f"The request is over the limit of {most:,} bytes. {remedy}.")

    async def receive() -> Message:
        nonlocal received
        async with asyncio.timeout_at(min(deadline, now() + limits.idle_seconds)):
            message = await request.receive()
        size = len(message.get("body", b""))
        received += size
        check(received)
        claim(size)
        return message

    declared = request.headers.get("content-length", "")
    check(int(declared[:20]) if declared.isdecimal() else 0)
    counted = Request(request.scope, receive)
    try:
        if is_form:
            return await counted.form(max_files=limits.examples + 1, max_fields=200)
        return await counted.body()
    except TimeoutError:
        raise HTTPException(408, "The request took too long to arrive. Send it again.") from None
    except (ClientDisconnect, ValueError, LookupError):
        raise HTTPException(400, "The request's body is malformed or cut short.") from None


def _gathered(pairs: Iterable[tuple[str, Any]]) -> dict[str, Any]:
    """A repeated name makes a list. An empty value, as a form sends it, is no value."""
    lists: dict[str, list[Any]] = {}
    for name, value in pairs:
        if value != "":
            lists.setdefault(name, []).append(value)
    return {name: values if values[1:] else values[0] for name, values in lists.items()}


def given_values(request: Request, body: FormData | bytes) -> dict[str, Any]:
    values = _gathered(request.query_params.multi_items()) if request.scope["query_string"] else {}
    if isinstance(body, FormData):
        values |= _gathered(body.multi_items())
    elif body:
        try:
            content = from_json(body.removeprefix(b"\xef\xbb\xbf"))
        except ValueError as error:
            raise HTTPException(
                400, f"The body is not JSON: {error}. Send JSON, or a multipart form."
            ) from None
        if not isinstance(content, dict):
            raise HTTPException(400, 'The body is not a JSON object. Write it like {"id": "A"}.')
        values |= content
    return values | request.path_params
