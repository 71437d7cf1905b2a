"""Routes that start and read runs."""

import contextlib
from typing import Annotated
from urllib.parse import quote

from fastapi import APIRouter, Query, Request, Response
from temporalio.service import RPCError

from surefoot.client.ancestors import read_messages_above
from surefoot.client.answers import AskStatus, ask_status
from surefoot.client.client import internals
from surefoot.client.views import Ask, Effect, Run, RunSummary
from surefoot.core.base import Json
from surefoot.core.file_formats import PDF, media_type_of
from surefoot.core.files import File
from surefoot.core.filters import RunFilters
from surefoot.core.run_outcomes import Status
from surefoot.web import bodies
from surefoot.web.browser_security import POLICY
from surefoot.web.errors import documented
from surefoot.web.parameters import (
    PAGED,
    VIEW,
    CallerDep,
    ClientDep,
    Cursor,
    FiltersDep,
    Limit,
    OfAgent,
    OfTenant,
    OfUser,
    Segment,
    page_items,
)

router = APIRouter(prefix="/api", tags=["runs"])


@router.post("/runs", status_code=201, responses=documented(409, 413))
async def start_run(body: bodies.Start, client: ClientDep, caller: CallerDep, response: Response) -> Run:
    """Start a run, which waits, and says so in `warnings`, if its agent has no worker. Needs `start`."""
    caller.need("start", "start a run")
    caller.need_identity(body.role, body.user, body.environment)
    run = await client.start(**dict(body), by=caller.name)
    if run.started_by != caller.name:
        caller.need("view", "read a run that it did not start")
    # Clients would resolve "." and ".." as path segments. A "~" prevents that, and is ignored when an id is read.
    response.headers["Location"] = f"/api/runs/{quote(run.id, safe='')}{'~' if run.id in ('.', '..') else ''}"
    # The run has started, so a failure to check for workers must not fail the request.
    with contextlib.suppress(RPCError):
        if run.model is None and not await internals(client).has_pollers(run.agent):
            warning = f"No worker serves {run.agent!r}, so the run waits. Check the name, or start `surefoot worker`."
            return run.model_copy(update={"warnings": [warning]})
    return run


@router.get("/runs", dependencies=VIEW, responses={200: PAGED})
async def list_runs(
    client: ClientDep,
    request: Request,
    response: Response,
    filters: FiltersDep,
    status: Annotated[Status | None, Query(description="Only runs with this status.")] = None,
    stop_reason: Annotated[
        str | None, Query(max_length=500, description="Only runs that ended for this reason.")
    ] = None,
    search: Annotated[str | None, Query(max_length=500, description="Only runs that have these words.")] = None,
    limit: Limit = 50,
    cursor: Cursor = None,
) -> list[RunSummary]:
    """Open runs first, then the most recently closed."""
    wanted = RunFilters(**dict(filters), status=status, stop_reason=stop_reason or None, search=search or None)
    with internals(client).rpc_errors():
        page = await internals(client).fleet.runs_page(wanted, limit=limit, cursor=cursor or None)
    return page_items(page, request, response)


@router.get("/asks", dependencies=VIEW, responses={200: PAGED})
async def list_asks(
    client: ClientDep,
    request: Request,
    response: Response,
    agent: OfAgent = None,
    user: OfUser = None,
    tenant: OfTenant = None,
    limit: Limit = 50,
    cursor: Cursor = None,
) -> list[Ask]:
    """The open asks of all runs."""
    filters = RunFilters(agent=agent or None, user=user or None, tenant=tenant or None)
    with internals(client).rpc_errors():
        page = await internals(client).fleet.asks_page(filters, limit=limit, cursor=cursor or None)
    return page_items(page, request, response)


@router.get(
    "/runs/{id:path}/trace", dependencies=VIEW, responses=documented(404), response_model=list[bodies.TraceEvent]
)
async def trace_run(id: Segment, client: ClientDep) -> list[dict[str, Json]]:
    """All that has happened in the run."""
    return await client.trace(id)


@router.get("/runs/{id:path}/rollback", dependencies=VIEW, responses=documented(404))
async def plan_rollback(id: Segment, client: ClientDep, to: str | None = None) -> list[Effect]:
    """The writes still in effect, newest first: all of them, or those after the call `to`."""
    return await client.rollback_plan(id, to=to)


@router.get("/runs/{id:path}/asks/{ask}", dependencies=VIEW, responses=documented(404))
async def show_ask(id: Segment, ask: Segment, client: ClientDep) -> AskStatus:
    """One of the run's own asks, open or closed: which answer counted, and what its call has done since."""
    history = await internals(client).read(id)
    with internals(client).rpc_errors():
        await read_messages_above(internals(client).reader, history)
    return ask_status(history, ask)


@router.get(
    "/runs/{id:path}/files/{file}",
    dependencies=VIEW,
    response_class=Response,
    responses={200: {"content": {"image/*": {}, PDF: {}}}, **documented(404)},
)
async def read_file(id: Segment, file: Segment, client: ClientDep) -> Response:
    """One of the run's `files`, by its id, as it was sent."""
    found = await client.file(id, file)
    media_type = media_type_of(found.data)
    # A PDF can hold scripts, so the browser must save it, and never open it as a page of this site.
    disposition = (
        f"{'attachment' if media_type == PDF else 'inline'}; filename*=UTF-8''{quote(_saved_name(found), safe='')}"
    )
    headers = {"Content-Disposition": disposition, "Content-Security-Policy": f"{POLICY}; sandbox"}
    return Response(found.data, media_type=media_type, headers=headers)


def _saved_name(file: File) -> str:
    """The name ends as its content says, so that a saved "receipt.html" does not open as a page."""
    kind = (media_type_of(file.data) or "").partition("/")[2]
    return file.name if file.name.lower().replace(".jpg", ".jpeg").endswith(f".{kind}") else f"{file.name}.{kind}"


# This route comes last, because it also matches every path above.
@router.get("/runs/{id:path}", dependencies=VIEW, responses=documented(404))
async def show_run(id: Segment, client: ClientDep) -> Run:
    """What `surefoot show --json` prints."""
    return await client.show(id)
