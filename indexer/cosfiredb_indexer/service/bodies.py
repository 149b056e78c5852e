"""A request's query string and body, within limits, as one dict of arguments."""

import asyncio
from collections.abc import Iterable
from typing import Any

from pydantic_core import from_json
from starlette.datastructures import FormData
from starlette.exceptions import HTTPException
from starlette.requests import ClientDisconnect, Request
from starlette.types import Message

from cosfiredb_indexer.service.limits import Limits


async def read_body(request: Request, limits: Limits) -> FormData | bytes:
    """Read a multipart form, whose files wait on disk, or else what should be JSON."""
    is_form = request.headers.get("content-type", "").lower().startswith("multipart/form-data")
    most = limits.upload_bytes if is_form else limits.json_bytes
    received = 0

    def check(size: int) -> None:
        if size > most:
            remedy = "Send a smaller cutout" if is_form else "Send images as multipart files"
            raise HTTPException(413, f"The request is over the limit of {most:,} bytes. {remedy}.")

    async def receive() -> Message:
        nonlocal received
        message = await request.receive()
        received += len(message.get("body", b""))
        check(received)
        return message

    declared = request.headers.get("content-length", "")
    check(int(declared[:20]) if declared.isdecimal() else 0)
    counted = Request(request.scope, receive)
    try:
        async with asyncio.timeout(limits.body_seconds):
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
