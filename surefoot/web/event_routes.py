"""The routes that send server-sent events."""

import contextlib
from collections.abc import AsyncGenerator
from typing import Annotated

from fastapi import APIRouter, Header, Query, Request, Response
from sse_starlette import ServerSentEvent

from surefoot.client.changes import run_changes
from surefoot.client.client import Client, internals
from surefoot.client.reader import NEWEST
from surefoot.core.restriction import Restriction
from surefoot.web.ask_poller import AskPoller
from surefoot.web.errors import documented
from surefoot.web.parameters import VIEW, ClientDep, Segment
from surefoot.web.streams import EVENTS, event, stream

router = APIRouter(prefix="/api", tags=["events"], dependencies=VIEW, responses={200: EVENTS, **documented(429)})


@router.get("/events", response_class=Response)
async def watch_asks(request: Request) -> Response:
    """An `asks` event, with their `count`: at once, and whenever the set of open asks changes."""
    return stream(request, _asks(request.app.state.ask_poller, request.state.caller.restriction))


@router.get(
    "/runs/{id:path}/events",
    response_class=Response,
    responses={204: {"description": "The run has closed, and nothing is newer."}, **documented(404)},
)
async def watch_run(
    id: Segment,
    client: ClientDep,
    request: Request,
    after: Annotated[int, Query(ge=0, description="Leave out the events up to this `seq`.")] = 0,
    last_event_id: Annotated[int, Header(ge=0, description="As `after`. Browsers send it to resume.")] = 0,
) -> Response:
    """The events of the trace, each with its `seq` as its id, then new ones, and `end` when the run closes."""
    after = max(after, last_event_id)
    if not after:
        await internals(client).read(id, NEWEST)  # An unknown run must get a 404 before the stream starts.
    elif not (history := await internals(client).read(id)).open and len(history.entries) <= after:
        return Response(status_code=204)  # A 204 stops a browser from reconnecting.
    return stream(request, _trace(client, id, after))


@router.get("/runs/{id:path}/changes", response_class=Response, responses=documented(404))
async def watch_changes(id: Segment, client: ClientDep, request: Request) -> Response:
    """A `changed` event: at once, and whenever the run may read differently. It goes on after the run has closed."""
    return stream(request, _changes(client, (await internals(client).read(id, NEWEST)).workflow))


async def _changes(client: Client, workflow: str) -> AsyncGenerator[ServerSentEvent]:
    with internals(client).rpc_errors():
        async with contextlib.aclosing(run_changes(internals(client).temporal, workflow)) as changes:
            async for _ in changes:
                yield event({}, name="changed")


async def _asks(ask_poller: AskPoller, restriction: Restriction) -> AsyncGenerator[ServerSentEvent]:
    async with contextlib.aclosing(ask_poller.counts(restriction)) as counts:
        async for count in counts:
            yield event({"count": count}, name="asks")


async def _trace(client: Client, run: str, after: int) -> AsyncGenerator[ServerSentEvent]:
    async with contextlib.aclosing(client.watch(run)) as trace:
        async for each in trace:
            if each["seq"] > after:
                yield event(each, id=each["seq"])
    yield event({}, name="end")
