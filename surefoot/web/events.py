"""Routes that stream."""

import contextlib
from collections.abc import AsyncGenerator
from typing import Annotated, Any

from fastapi import APIRouter, Header, Query, Request, Response

from surefoot.client.client import Client
from surefoot.web.door import identify
from surefoot.web.lookout import Lookout
from surefoot.web.parameters import VIEW, Engine, Segment
from surefoot.web.refusals import Refusal, documented
from surefoot.web.streams import Stream, event

_EVENTS: dict[str, Any] = {"description": "Events.", "content": {Stream.media_type: {"schema": {"type": "string"}}}}

router = APIRouter(prefix="/api", tags=["events"], dependencies=VIEW, responses={200: _EVENTS, **documented(429)})


@router.get("/events", response_class=Response)
async def watch_asks(request: Request) -> Response:
    """An `asks` event, with their `count`: at once, and whenever the set of open asks changes."""
    return _stream(request, _asks(request.app.state.lookout))


@router.get(
    "/runs/{id:path}/events",
    response_class=Response,
    responses={204: {"description": "The run has closed, and nothing is newer."}, **documented(404)},
)
async def watch_run(
    id: Segment,
    client: Engine,
    request: Request,
    after: Annotated[int, Query(ge=0, description="Leave out the events up to this `seq`.")] = 0,
    last_event_id: Annotated[int, Header(ge=0, description="As `after`. Browsers send it to resume.")] = 0,
) -> Response:
    """The events of the trace, each with its `seq` as its id, then new ones, and `end` when the run closes."""
    after = max(after, last_event_id)
    with client._talking():
        if not after:
            await client._reader.chain(id)
        elif not (reading := await client._reader.read(id)).open and len(reading.entries) <= after:
            return Response(status_code=204)  # This is what stops a browser from reconnecting.
    return _stream(request, _trace(client, id, after))


async def _asks(lookout: Lookout) -> AsyncGenerator[str]:
    async with contextlib.aclosing(lookout.counts()) as counts:
        async for count in counts:
            yield event({"count": count}, name="asks")


async def _trace(client: Client, run: str, after: int) -> AsyncGenerator[str]:
    async with contextlib.aclosing(client.watch(run)) as trace:
        async for each in trace:
            if each["seq"] > after:
                yield event(each, id=each["seq"])
    yield event({}, name="end")


def _stream(request: Request, events: AsyncGenerator[str]) -> Stream:
    def allowed() -> bool:
        """A stream must not outlive its token."""
        try:
            return "view" in identify(request.app.state.access, request)[0].rights
        except Refusal:
            return False

    return Stream(request.app.state.streams, request.state.caller.name, events, allowed)
