"""The app factory."""

from collections.abc import Iterable
from pathlib import Path

from fastapi import FastAPI
from starlette.requests import Request
from starlette.responses import FileResponse, RedirectResponse, Response
from starlette.staticfiles import StaticFiles

import cosfiredb
from cosfiredb.database import Database, PathLike
from cosfiredb.opening import origin
from cosfiredb.originals.finding import Folders
from cosfiredb_indexer.service.access import Access
from cosfiredb_indexer.service.endpoints import Endpoints
from cosfiredb_indexer.service.following import Follower
from cosfiredb_indexer.service.gate import Gate
from cosfiredb_indexer.service.limits import Limits
from cosfiredb_indexer.service.metrics import Metrics
from cosfiredb_indexer.service.openapi import describe
from cosfiredb_indexer.service.privacy import is_private
from cosfiredb_indexer.service.routes import (
    anomalies,
    atlas,
    cone_search,
    samples,
    search,
    sources,
    status,
)
from cosfiredb_indexer.service.routes.close_look import close_look_routes
from cosfiredb_indexer.service.routes.cutouts import cutout_routes

_WEB = Path(__file__).parent / "web"


def create_app(
    db: Database | PathLike | Iterable[PathLike],
    *,
    scheduler: str | None = None,
    token: str | None = None,
    public: bool | None = None,
    writable: bool = False,
    hosts: Iterable[str] = (),
    hide: Iterable[str] = (),
    limits: Limits | None = None,
    images: Folders = None,
    cutouts: bool = True,
) -> FastAPI:
    """Return the service as an ASGI app, to run alone or to mount under any prefix.

    Parameters
    ----------
    db
        A path, or an open database. The app opens its own reader, and holds no writer's lock.
        Several paths are served as one database, and only for reading.
    scheduler
        The Dask scheduler whose workers have those paths, as in `cosfiredb.open`.
    token
        The secret that a request sends as ``Authorization: Bearer TOKEN``.
    public
        Who may read without the token: anyone (True), no one (False), or by default only this
        machine, and only if ``hosts`` is empty. If the database's permissions keep some local
        users out, the default admits only the user who runs the app.
    writable
        Whether requests that have the token may store labels.
    hosts
        The names under which a proxy on this machine offers the service; "*" for any.
    hide
        Catalogue columns to keep back, besides those that name files.
    images, cutouts
        Where to look for images that have moved, and whether to show their pixels at all.
    """
    follower = Follower(*origin(db, scheduler), limits or Limits(), hide)
    if writable:
        follower.require_one()
    access = Access(
        token=token,
        public=public,
        writable=writable,
        hosts=hosts,
        is_private=lambda: bool(follower.scheduler) or any(map(is_private, follower.folders)),
    )
    metrics, endpoints = Metrics(), Endpoints(follower, access)
    metrics.active.set_function(lambda: endpoints.active)

    app = FastAPI(
        title="cosfiredb",
        summary="Similarity search for radio surveys",
        version=cosfiredb.__version__,  # type: ignore[attr-defined]
        docs_url=None,  # FastAPI's own pages load their scripts from a CDN.
        redoc_url=None,
    )
    app.state.access, app.state.limits = access, follower.limits
    app.add_middleware(Gate, access=access, metrics=metrics, page=_WEB / "index.html")
    for module in (search, sources, anomalies, atlas, samples, cone_search):
        for route in module.ROUTES:
            endpoints.add(app, route)
    for route in cutout_routes(follower.current().db, images) if cutouts else ():
        endpoints.add(app, route)
    for route in close_look_routes(images, originals=cutouts):
        endpoints.add(app, route)
    status.add_routes(app, follower, access, metrics, endpoints)
    _add_page(app)
    describe(app, endpoints.paths)
    return app


def _add_page(app: FastAPI) -> None:
    async def page(_: Request) -> Response:
        return FileResponse(_WEB / "index.html")

    async def docs(_: Request) -> Response:
        return RedirectResponse("./?view=api")

    app.add_route("/", page, include_in_schema=False)
    app.add_route("/docs", docs, include_in_schema=False)
    app.mount("/web", StaticFiles(directory=_WEB))
