"""Builds the FastAPI app from the routers and the authentication middleware."""

from functools import lru_cache
from importlib.metadata import version
from pathlib import Path

from fastapi import APIRouter, Depends, FastAPI
from fastapi.exceptions import RequestValidationError
from fastapi.responses import FileResponse, Response
from fastapi.security import HTTPBearer
from fastapi.staticfiles import StaticFiles
from starlette.exceptions import HTTPException

from surefoot.client.client import Client, internals
from surefoot.core.errors import SurefootError
from surefoot.core.restriction import Restriction
from surefoot.runtime.telemetry import fleet
from surefoot.web import (
    call_routes,
    chat_routes,
    codec,
    control_routes,
    erasure_routes,
    event_routes,
    record_routes,
    run_routes,
    signal_routes,
    signin,
    standing_routes,
    undo_routes,
)
from surefoot.web.access import Access
from surefoot.web.ask_poller import AskPoller
from surefoot.web.auth_middleware import AuthMiddleware
from surefoot.web.bodies import Me
from surefoot.web.callers import RIGHTS
from surefoot.web.errors import documented, error_response
from surefoot.web.parameters import STRICT, VIEW, CallerDep, ClientDep
from surefoot.web.streams import OpenStreams

_STATIC = Path(__file__).parent / "static"
_MAX_SCOPED_CLIENTS = 256
_TEXT = {"text/plain": {"schema": {"type": "string"}}}

_router = APIRouter(tags=["server"])


@_router.get("/api/me", response_model_exclude_defaults=True)
async def me(caller: CallerDep) -> Me:
    """The caller's name, rights and roles. The role `*` means every role."""
    tenants = caller.restriction.tenants
    return Me(
        name=caller.name,
        rights=[each for each in RIGHTS if each in caller.rights],
        roles=sorted(caller.roles),
        tenants=None if tenants is None else sorted(tenants),
        own_runs=caller.restriction.own is not None,
    )


@_router.get("/metrics", dependencies=VIEW, response_class=Response, responses={200: {"content": _TEXT}})
async def metrics(client: ClientDep) -> Response:
    """Gauges for the runs that the caller may see, in Prometheus's format. Needs `view`."""
    with internals(client).rpc_errors():
        return Response(await fleet.exposition(client), media_type=fleet.CONTENT_TYPE)


async def health() -> dict[str, str]:
    """Whether this process answers. It needs no token, and does not ask Temporal."""
    return {"status": "ok"}


async def _inbox() -> FileResponse:
    return FileResponse(_STATIC / "index.html")


def build(client: Client, access: Access) -> FastAPI:
    app = FastAPI(
        title="Surefoot",
        version=version("surefoot"),
        # FastAPI's documentation pages load from a CDN, and its trace spans would record a sign-in link's token.
        docs_url=None,
        redoc_url=None,
        telemetry={"tracing": False, "metrics": False, "logs": False, "auto_configure": False},
        redirect_slashes=False,
        generate_unique_id_function=lambda route: route.name,
        exception_handlers=dict.fromkeys(
            (HTTPException, RequestValidationError, SurefootError, Exception), error_response
        ),
    )
    shared = internals(client)

    @lru_cache(_MAX_SCOPED_CLIENTS)  # A client caches what it has read.
    def client_for(restriction: Restriction) -> Client:
        return Client(shared.connection, shared.scope, restriction) if restriction else client

    app.state.client_for, app.state.access = client_for, access
    app.state.streams, app.state.ask_poller = OpenStreams(), AskPoller(client)
    app.add_middleware(AuthMiddleware, access=access, ui=internals(client).connection.ui)
    app.get("/health", tags=["server"])(health)
    app.head("/health", include_in_schema=False)(health)
    # This only describes the token in OpenAPI. `AuthMiddleware` checks it.
    bearer = Depends(HTTPBearer(auto_error=False))
    errors = documented(400, 401, 403, 422, 503)
    of_runs = chat_routes, event_routes, run_routes, signal_routes, call_routes
    for routes in (*of_runs, record_routes, control_routes, standing_routes, erasure_routes, undo_routes):
        app.include_router(routes.router, dependencies=[bearer, STRICT], responses=errors)
    # Prometheus and the Web UI may add query parameters of their own.
    for router in (_router, codec.router):
        app.include_router(router, dependencies=[bearer], responses=errors)
    app.include_router(signin.router)
    for page in ("/", "/runs", "/runs/{id:path}", "/controls"):
        app.get(page, include_in_schema=False)(_inbox)
    app.mount("/static", StaticFiles(directory=_STATIC))
    return app
