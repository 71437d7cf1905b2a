"""Routes that start and read runs."""

import contextlib
from urllib.parse import quote

from fastapi import APIRouter, Request, Response
from temporalio.service import RPCError

from surefoot.client.views import Ask, Effect, Run, RunSummary
from surefoot.client.workers import pollers
from surefoot.core.base import Json
from surefoot.core.entries import Status
from surefoot.core.request import task_queue
from surefoot.web import bodies
from surefoot.web.parameters import (
    PAGED,
    VIEW,
    Cursor,
    Engine,
    Limit,
    OfAgent,
    Segment,
    Who,
    link_next,
    name_unreadable,
)
from surefoot.web.refusals import documented

router = APIRouter(prefix="/api", tags=["runs"])


@router.post("/runs", status_code=201, responses=documented(409, 413))
async def start_run(body: bodies.Start, client: Engine, caller: Who, response: Response) -> Run:
    """Start a run, which waits, and says so in `warnings`, if its agent has no worker. Needs `start`."""
    caller.need("start", "start a run")
    caller.need_identity(body.role, body.user, body.environment)
    run = await client.start(**dict(body), by=caller.name)
    if run.started_by != caller.name:
        caller.need("view", "read a run that it did not start")
    # Clients resolve "." and ".." before sending. What follows a "~" is no part of an id.
    response.headers["Location"] = f"/api/runs/{quote(run.id, safe='')}{'~' if run.id in ('.', '..') else ''}"
    # The run has started, so a failure to look must not be reported as a failure to start.
    with contextlib.suppress(RPCError):
        if run.model is None and not await pollers(client._temporal, task_queue(run.agent, client._scope)):
            warning = f"No worker serves {run.agent!r}, so the run waits. Check the name, or start `surefoot worker`."
            return run.model_copy(update={"warnings": [warning]})
    return run


@router.get("/runs", dependencies=VIEW, responses={200: PAGED})
async def list_runs(
    client: Engine,
    request: Request,
    response: Response,
    agent: OfAgent = None,
    status: Status | None = None,
    limit: Limit = 50,
    cursor: Cursor = None,
) -> list[RunSummary]:
    """Open runs first, then the most recently closed."""
    with client._talking():
        page = await client._listing.runs_page(agent=agent or None, status=status, limit=limit, cursor=cursor or None)
    link_next(request, response, page.cursor)
    name_unreadable(response, page.unreadable)
    return page.items


@router.get("/asks", dependencies=VIEW, responses={200: PAGED})
async def list_asks(
    client: Engine,
    request: Request,
    response: Response,
    agent: OfAgent = None,
    limit: Limit = 50,
    cursor: Cursor = None,
) -> list[Ask]:
    """The open asks of all runs."""
    with client._talking():
        page = await client._listing.asks_page(agent=agent or None, limit=limit, cursor=cursor or None)
    link_next(request, response, page.cursor)
    name_unreadable(response, page.unreadable)
    return page.items


@router.get(
    "/runs/{id:path}/trace", dependencies=VIEW, responses=documented(404), response_model=list[bodies.TraceEvent]
)
async def trace_run(id: Segment, client: Engine) -> list[dict[str, Json]]:
    """All that has happened in the run."""
    return await client.trace(id)


@router.get("/runs/{id:path}/rollback", dependencies=VIEW, responses=documented(404))
async def plan_rollback(id: Segment, client: Engine, to: str | None = None) -> list[Effect]:
    """The effects that still stand, newest first: all of them, or those after the call `to`."""
    return await client.rollback_plan(id, to=to)


# Last, since it matches every path above.
@router.get("/runs/{id:path}", dependencies=VIEW, responses=documented(404))
async def show_run(id: Segment, client: Engine) -> Run:
    """What `surefoot show --json` prints."""
    return await client.show(id)
