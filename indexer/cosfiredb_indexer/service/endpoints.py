"""Runs a plain function as an endpoint: check access, read, take a turn, and work in a thread."""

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
from cosfiredb_indexer.service.bodies import SMALL_BODY_BYTES, BodyBudget, given_values, read_body
from cosfiredb_indexer.service.failures import busy, error_reply, refusal
from cosfiredb_indexer.service.following import Follower
from cosfiredb_indexer.service.gate import ROUTE_KEY
from cosfiredb_indexer.service.lanes import Lane, Lanes
from cosfiredb_indexer.service.replies import accepted_format
from cosfiredb_indexer.service.served import Served

_WARNING_LENGTH = 400


@dataclass(frozen=True)
class Route:
    """``answer`` takes the served database and its own kind of `Arguments`.

    Attributes
    ----------
    is_slow
        Whether it may take seconds.
    lane
        Chooses the threads from the request's values, for work that may take longer still.
    """

    method: str
    path: str
    answer: Callable[[Served, Any], Response]
    returns: dict[str, Any]
    is_slow: bool = False
    writes: bool = False
    lane: Callable[[dict[str, Any]], Lane] | None = None
    refuse: Callable[[HTTPException], Response] = error_reply

    def lane_for(self, values: dict[str, Any], *, is_large: bool) -> Lane:
        if self.lane:
            return self.lane(values)
        return "writing" if self.writes else "slow" if self.is_slow or is_large else "quick"


class Endpoints:
    def __init__(self, follower: Follower, access: Access) -> None:
        self._follower, self._access = follower, access
        self._lanes, self._bodies = Lanes(), BodyBudget(follower.limits)
        self.active = 0
        self.paths: dict[str, dict[str, Any]] = {}

    def add(self, app: FastAPI, route: Route) -> None:
        model: type[Arguments] = get_type_hints(route.answer)["arguments"]

        async def endpoint(request: Request) -> Response:
            request.scope[ROUTE_KEY] = route
            try:
                (self._access.check_write if route.writes else self._access.check_read)(request)
                return await self._respond(request, route, model)
            except HTTPException as error:
                return route.refuse(error)

        # A plain route: FastAPI's own would resolve dependencies, of which we have none.
        app.add_route(route.path, endpoint, [route.method], include_in_schema=False)
        described = openapi.operation(route.method, route.path, route.answer, model, route.returns)
        self.paths.setdefault(route.path.replace(":path", ""), {})[route.method.lower()] = described

    async def take_turn(self, work: Callable[[], Any], lane: Lane, key: Any = None) -> Any:
        """Queue for a thread. Only requests that have arrived whole count towards the limit."""
        if self.active >= self._follower.limits.requests:
            raise busy("The server has as many requests waiting as it may.")
        self.active += 1
        try:
            return await self._lanes.run(work, lane, key)
        finally:
            self.active -= 1

    async def _respond(self, request: Request, route: Route, model: type[Arguments]) -> Response:
        body: FormData | bytes = b""
        with self._bodies.share() as claim:
            try:
                if route.method == "POST":
                    body = await read_body(request, self._follower.limits, claim)
                values = given_values(request, body)
                if issubclass(model, Showing):
                    values.setdefault("format", accepted_format(request.headers.get("accept", "")))
                is_large = isinstance(body, FormData) or len(body) > SMALL_BODY_BYTES
                lane = route.lane_for(values, is_large=is_large)
                is_shared = not (is_large or lane in ("quick", "writing"))
                key = (route.answer, repr(values)) if is_shared else None
                work = partial(self._answer, request, values, route, model)
                response: Response = await self.take_turn(work, lane, key)
                if is_shared:  # The work may have been done, and allowed, for another request.
                    self._access.check_read(request)
                return response
            finally:
                if isinstance(body, FormData):
                    await body.close()

    def _answer(
        self, request: Request, values: dict[str, Any], route: Route, model: type[Arguments]
    ) -> Response:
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
            raise refusal(error, self._follower.folders) from error
