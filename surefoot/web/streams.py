"""Server-sent event streams: how many may be open, how long they last, and what ends them."""

import asyncio
import contextlib
import json
import time
from collections.abc import AsyncGenerator, Callable
from typing import Any

import anyio
from sse_starlette import EventSourceResponse, ServerSentEvent
from starlette.requests import Request
from starlette.types import Receive, Scope, Send

from surefoot.core.base import Json
from surefoot.core.errors import SurefootError
from surefoot.web.auth_middleware import identify
from surefoot.web.callers import Right
from surefoot.web.errors import ApiError

MAX_STREAMS = 500
MAX_STREAMS_EACH = 100
KEEP_ALIVE_SECONDS = 15.0
LIFE_SECONDS = 900.0
EVENTS: dict[str, Any] = {"description": "Events.", "content": {"text/event-stream": {"schema": {"type": "string"}}}}
"""Describes a stream in OpenAPI."""


def event(data: Json, *, name: str | None = None, id: int | str | None = None) -> ServerSentEvent:
    # The JSON is ASCII, because some clients also break lines at U+2028.
    return ServerSentEvent(json.dumps(data, separators=(",", ":")), event=name, id=str(id) if id else None, sep="\n")


class OpenStreams:
    def __init__(self) -> None:
        self.callers: list[str] = []
        self.closing = asyncio.Event()

    def require_room(self, name: str) -> None:
        if len(self.callers) >= MAX_STREAMS or self.callers.count(name) >= MAX_STREAMS_EACH:
            limits = f"{MAX_STREAMS_EACH} for one name, and {MAX_STREAMS} in all"
            raise ApiError(429, f"Too many event streams are open: the limit is {limits}. Close one, or try later.")


class EventStream(EventSourceResponse):
    def __init__(
        self, streams: OpenStreams, name: str, events: AsyncGenerator[ServerSentEvent], allowed: Callable[[], bool]
    ) -> None:
        self._streams, self._name, self._allowed = streams, name, allowed
        super().__init__(self._until_ended(events), ping=KEEP_ALIVE_SECONDS, sep="\n")

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        callers = self._streams.callers
        self._streams.require_room(self._name)
        callers.append(self._name)
        try:
            # A client that stops reading blocks the stream, which then never checks its own deadline.
            with anyio.move_on_after(LIFE_SECONDS + 2 * KEEP_ALIVE_SECONDS):
                await super().__call__(scope, receive, send)
        finally:
            callers.remove(self._name)

    async def _until_ended(self, events: AsyncGenerator[ServerSentEvent]) -> AsyncGenerator[ServerSentEvent]:
        """Pass the events on until the deadline, the server's shutdown, or the loss of the caller's right."""
        deadline = time.monotonic() + LIFE_SECONDS
        closing = asyncio.ensure_future(self._streams.closing.wait())
        coming = asyncio.ensure_future(anext(events, None))
        try:
            yield ServerSentEvent(retry=2000, sep="\n")
            while time.monotonic() < deadline:
                await asyncio.wait([coming, closing], timeout=KEEP_ALIVE_SECONDS, return_when=asyncio.FIRST_COMPLETED)
                if closing.done() or not self._allowed():
                    return
                if coming.done():
                    if (received := coming.result()) is None:
                        return
                    yield received
                    coming = asyncio.ensure_future(anext(events, None))
        except SurefootError as error:
            yield event({"detail": str(error)}, name="problem")
        finally:
            closing.cancel()
            coming.cancel()
            with anyio.CancelScope(shield=True), contextlib.suppress(SurefootError):
                await asyncio.gather(closing, coming, return_exceptions=True)
                await events.aclose()


def stream(
    request: Request, events: AsyncGenerator[ServerSentEvent], right: Right = "view", name: str | None = None
) -> EventStream:
    """`name` is whose limit the stream counts towards, if not the caller's."""

    def allowed() -> bool:
        """Check the credentials again, so that a stream ends when its token is revoked or bound to other runs."""
        try:
            caller, _ = identify(request.app.state.access, request)
        except ApiError:
            return False
        return right in caller.rights and caller.restriction == request.state.caller.restriction

    return EventStream(request.app.state.streams, name or request.state.caller.name, events, allowed)
