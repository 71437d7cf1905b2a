"""The routes, put together behind the door."""

from importlib.metadata import version
from pathlib import Path

from fastapi import APIRouter, Depends, FastAPI
from fastapi.exceptions import RequestValidationError
from fastapi.responses import FileResponse, Response
from fastapi.security import HTTPBearer
from fastapi.staticfiles import StaticFiles
from starlette.exceptions import HTTPException

from surefoot.client.client import Client
from surefoot.core.errors import SurefootError
from surefoot.runtime.telemetry import fleet
from surefoot.web import codec, events, runs, signals, signin
from surefoot.web.access import Access
from surefoot.web.bodies import Me
from surefoot.web.callers import RIGHTS
from surefoot.web.door import Door
from surefoot.web.lookout import Lookout
from surefoot.web.parameters import STRICT, VIEW, Engine, Who
from surefoot.web.refusals import documented, respond
from surefoot.web.streams import Streams

_STATIC = Path(__file__).parent / "static"
_TEXT = {"text/plain": {"schema": {"type": "string"}}}

_router = APIRouter(tags=["server"])


@_router.get("/api/me")
async def me(caller: Who) -> Me:
    """Who the server takes the caller for. The role `*` is every role."""
    return Me(name=caller.name, rights=[each for each in RIGHTS if each in caller.rights], roles=sorted(caller.roles))


@_router.get("/metrics", dependencies=VIEW, response_class=Response, responses={200: {"content": _TEXT}})
async def metrics(client: Engine) -> Response:
    """Gauges for all runs, in Prometheus's format. Needs `view`."""
    with client._talking():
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
        # FastAPI's own pages of documentation load from a CDN, and its spans would hold a sign-in link's token.
        docs_url=None,
        redoc_url=None,
        telemetry={"tracing": False, "metrics": False, "logs": False, "auto_configure": False},
        redirect_slashes=False,
        generate_unique_id_function=lambda route: route.name,
        exception_handlers=dict.fromkeys((HTTPException, RequestValidationError, SurefootError, Exception), respond),
    )
    app.state.client, app.state.access = client, access
    app.state.streams, app.state.lookout = Streams(), Lookout(client)
    app.add_middleware(Door, access=access, ui=client._connection.ui)
    app.get("/health", tags=["server"])(health)
    app.head("/health", include_in_schema=False)(health)
    # This only describes the token in OpenAPI. The door checks it.
    bearer = Depends(HTTPBearer(auto_error=False))
    refusals = documented(400, 401, 403, 422, 503)
    for router in (events.router, runs.router, signals.router):
        app.include_router(router, dependencies=[bearer, STRICT], responses=refusals)
    # Prometheus and the Web UI may add query parameters of their own.
    for router in (_router, codec.router):
        app.include_router(router, dependencies=[bearer], responses=refusals)
    app.include_router(signin.router)
    for page in ("/", "/runs", "/runs/{id:path}"):
        app.get(page, include_in_schema=False)(_inbox)
    app.mount("/static", StaticFiles(directory=_STATIC))
    return app
