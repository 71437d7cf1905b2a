"""Server-sent events: how many streams there may be, how long they last, and what ends them."""

import asyncio
import contextlib
import json
import time
from collections.abc import AsyncGenerator, Callable

import anyio
from starlette.responses import StreamingResponse
from starlette.types import Receive, Scope, Send

from surefoot.core.base import Json
from surefoot.core.errors import SurefootError
from surefoot.web.refusals import Refusal

MAX_STREAMS = 500
MAX_STREAMS_EACH = 100
KEEP_ALIVE_SECONDS = 15.0
LIFE_SECONDS = 900.0


def event(data: Json, *, name: str | None = None, id: int | None = None) -> str:
    # In ASCII, because some clients also break lines at U+2028.
    fields = {"event": name, "id": id, "data": json.dumps(data, separators=(",", ":"))}
    return "".join(f"{field}: {value}\n" for field, value in fields.items() if value is not None) + "\n"


class Streams:
    def __init__(self) -> None:
        self.callers: list[str] = []
        self.closing = asyncio.Event()


class Stream(StreamingResponse):
    media_type = "text/event-stream"

    def __init__(self, streams: Streams, name: str, events: AsyncGenerator[str], allowed: Callable[[], bool]) -> None:
        self._streams, self._name = streams, name
        self._lines = self._paced(events, allowed)
        super().__init__(self._lines, headers={"X-Accel-Buffering": "no"})

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        callers = self._streams.callers
        if len(callers) >= MAX_STREAMS or callers.count(self._name) >= MAX_STREAMS_EACH:
            limits = f"{MAX_STREAMS_EACH} for one name, and {MAX_STREAMS} in all"
            raise Refusal(429, f"Too many event streams are open: the limit is {limits}. Close one, or try later.")
        callers.append(self._name)
        try:
            # A reader that has stopped reading blocks the stream, which then never sees its own deadline.
            with anyio.move_on_after(LIFE_SECONDS + 2 * KEEP_ALIVE_SECONDS):
                await super().__call__(scope, receive, send)
        finally:
            callers.remove(self._name)
            await self._lines.aclose()

    async def _paced(self, events: AsyncGenerator[str], allowed: Callable[[], bool]) -> AsyncGenerator[str]:
        deadline = time.monotonic() + LIFE_SECONDS
        closing = asyncio.ensure_future(self._streams.closing.wait())
        coming = asyncio.ensure_future(anext(events, None))
        try:
            yield "retry: 2000\n\n"
            while time.monotonic() < deadline:
                await asyncio.wait([coming, closing], timeout=KEEP_ALIVE_SECONDS, return_when=asyncio.FIRST_COMPLETED)
                if closing.done() or not allowed():
                    return
                if not coming.done():
                    yield ": alive\n\n"
                elif (text := coming.result()) is None:
                    return
                else:
                    yield text
                    coming = asyncio.ensure_future(anext(events, None))
        except SurefootError as error:
            yield event({"detail": str(error)}, name="problem")
        finally:
            closing.cancel()
            coming.cancel()
            with anyio.CancelScope(shield=True), contextlib.suppress(SurefootError):
                await asyncio.gather(closing, coming, return_exceptions=True)
                await events.aclose()
