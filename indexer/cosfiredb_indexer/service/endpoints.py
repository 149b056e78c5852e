"""Runs a plain function as an endpoint: check access, take a turn, read, and work in a thread."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from typing import Any, get_type_hints

from fastapi import FastAPI
from pydantic import ValidationError
from starlette.datastructures import FormData
from starlette.exceptions import HTTPException
from starlette.requests import Request
from starlette.responses import Response

from cosfiredb.errors import CosfireError
from cosfiredb.notices import catching_warnings
from cosfiredb.results.text import escaped
from cosfiredb_indexer.service import openapi
from cosfiredb_indexer.service.access import Access
from cosfiredb_indexer.service.arguments import Arguments, Showing
from cosfiredb_indexer.service.bodies import given_values, read_body
from cosfiredb_indexer.service.failures import busy, error_reply, refusal
from cosfiredb_indexer.service.following import Follower
from cosfiredb_indexer.service.gate import ROUTE_KEY
from cosfiredb_indexer.service.lanes import Lanes
from cosfiredb_indexer.service.replies import accepted_format
from cosfiredb_indexer.service.served import Served

_SMALL_BODY_BYTES = 1 << 16
_WARNING_LENGTH = 400


@dataclass(frozen=True)
class Route:
    """``answer`` takes the served database and its own kind of `Arguments`.

    Attributes
    ----------
    is_slow
        Whether it may take seconds.
    """

    method: str
    path: str
    answer: Callable[[Served, Any], Response]
    returns: dict[str, Any]
    is_slow: bool = False
    writes: bool = False
    refuse: Callable[[HTTPException], Response] = error_reply


class Endpoints:
    def __init__(self, follower: Follower, access: Access) -> None:
        self._follower, self._access = follower, access
        self._lanes = Lanes()
        self.active = 0
        self.paths: dict[str, dict[str, Any]] = {}

    def add(self, app: FastAPI, route: Route) -> None:
        model: type[Arguments] = get_type_hints(route.answer)["arguments"]

        async def endpoint(request: Request) -> Response:
            request.scope[ROUTE_KEY] = route
            try:
                (self._access.check_write if route.writes else self._access.check_read)(request)
                return await self._take_turn(request, route, model)
            except HTTPException as error:
                return route.refuse(error)

        # A plain route: FastAPI's own would resolve dependencies, of which we have none.
        app.add_route(route.path, endpoint, [route.method], include_in_schema=False)
        described = openapi.operation(route.method, route.path, route.answer, model, route.returns)
        self.paths.setdefault(route.path.replace(":path", ""), {})[route.method.lower()] = described

    async def _take_turn(self, request: Request, route: Route, model: type[Arguments]) -> Response:
        limits = self._follower.limits
        if self.active >= limits.requests:
            raise busy("The server is answering as many requests as it may.")
        self.active += 1
        body: FormData | bytes = b""
        try:
            if route.method == "POST":
                body = await read_body(request, limits)
            is_slow = route.is_slow or isinstance(body, FormData) or len(body) > _SMALL_BODY_BYTES
            work = partial(self._answer, request, body, route, model)
            return await self._lanes.run(work, is_slow=is_slow)
        finally:
            self.active -= 1
            if isinstance(body, FormData):
                await body.close()

    def _answer(
        self, request: Request, body: FormData | bytes, route: Route, model: type[Arguments]
    ) -> Response:
        values = given_values(request, body)
        if issubclass(model, Showing):
            values.setdefault("format", accepted_format(request.headers.get("accept", "")))
        try:
            served = self._follower.current()
            if not route.writes:  # A private database may have come in while the request waited.
                self._access.check_read(request)
            with catching_warnings() as caught:
                response = route.answer(served, model.model_validate(values))
            for message in caught:
                response.headers.append("Cosfiredb-Warning", escaped(message[:_WARNING_LENGTH]))
            return response
        except (CosfireError, ValidationError) as error:
            raise refusal(error, self._follower.folder) from error
