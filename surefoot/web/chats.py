"""A chat as one caller of the API may use it."""

import contextlib
from collections.abc import AsyncGenerator
from typing import Any

from fastapi import Request
from sse_starlette import ServerSentEvent

from surefoot.client.chat.following import OpenTurn
from surefoot.client.chat.turns import TurnRequest
from surefoot.client.client import Client, internals
from surefoot.client.uploads import Uploads
from surefoot.core.errors import RunNotFound
from surefoot.web.callers import Caller
from surefoot.web.signal_routes import run_to_direct
from surefoot.web.streams import EventStream, stream


class Chat:
    """It needs `start` and not `view`, so a customer's token can chat without reading the run."""

    def __init__(self, request: Request, client: Client, agent: str, id: str, **fields: Any) -> None:
        self.client, self.id = client, id
        self.caller: Caller = request.state.caller
        self._request, self._agent, self._fields = request, agent, fields
        # One token often serves all of a shop's customers, so each customer has a limit of streams.
        self._stream_name = f"{self.caller.name} for {fields['user']}"
        self.caller.need("start", "chat")
        self.caller.need_identity(fields.get("role"), fields["user"], fields.get("environment"))
        request.app.state.streams.require_room(self._stream_name)

    async def open(
        self, text: str | None = None, files: Uploads = (), *, key: str | None = None, after: str | None = None
    ) -> OpenTurn:
        with contextlib.suppress(RunNotFound):
            await run_to_direct(self.client, self.caller, self.id, "chat in")
        fields = self._fields | {"by": self.caller.name}
        shared = internals(self.client)
        return await OpenTurn.of(await TurnRequest.of(shared, self._agent, self.id, text, files, key, after, **fields))

    def stream(self, events: AsyncGenerator[ServerSentEvent]) -> EventStream:
        return stream(self._request, events, "start", self._stream_name)
