"""Health, metrics and signing in."""

import asyncio

from fastapi import FastAPI
from prometheus_client import CONTENT_TYPE_LATEST, generate_latest
from starlette.exceptions import HTTPException
from starlette.requests import Request
from starlette.responses import Response

from cosfiredb.errors import CosfireError
from cosfiredb_indexer.service.access import Access
from cosfiredb_indexer.service.endpoints import Endpoints
from cosfiredb_indexer.service.failures import busy, refusal
from cosfiredb_indexer.service.following import Follower
from cosfiredb_indexer.service.metrics import Metrics

HEALTH_SECONDS = 10


def add_routes(
    app: FastAPI, follower: Follower, access: Access, metrics: Metrics, endpoints: Endpoints
) -> None:
    def read_database() -> None:
        try:
            moment = follower.current().db.frozen()
        except CosfireError as error:
            raise refusal(error, follower.folders) from error
        metrics.sources.set(len(moment))
        metrics.version.set(moment.version)

    @app.head("/healthz", include_in_schema=False)
    @app.get("/healthz", summary="Say whether a search would be answered", operation_id="health")
    async def health() -> dict[str, str]:
        try:
            async with asyncio.timeout(HEALTH_SECONDS):
                await endpoints.take_turn(read_database, "quick")
        except TimeoutError:
            raise busy(f"Searches are waiting over {HEALTH_SECONDS} s for their turn.") from None
        return {"status": "ok"}

    @app.get("/metrics", summary="Prometheus metrics", operation_id="metrics")
    def prometheus(request: Request) -> Response:
        access.check_read(request)
        read_database()
        return Response(generate_latest(metrics.registry), media_type=CONTENT_TYPE_LATEST)

    @app.get("/v1/access", summary="Say what this request may do", operation_id="access")
    async def rights(request: Request) -> dict[str, bool]:
        has_token = access.has_token(request)
        return {
            "read": access.may_read(request),
            "write": access.writable and has_token,
            "writable": access.writable,
            "token": has_token,
        }

    @app.post("/v1/access", include_in_schema=False)
    async def sign_in(request: Request) -> dict[str, str]:
        access.check_same_site(request)
        if "x-invitation" not in request.headers:
            raise HTTPException(400, "Open the link that the server printed.")
        return {"token": access.redeem(request.headers["x-invitation"])}
