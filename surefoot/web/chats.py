"""A chat as one caller of the API may use it."""

from collections.abc import AsyncGenerator
from typing import Any

from fastapi import Request
from sse_starlette import ServerSentEvent

from surefoot.client.chat.following import OpenTurn
from surefoot.client.chat.turns import TurnRequest
from surefoot.client.client import Client, internals
from surefoot.client.uploads import Uploads
from surefoot.core.state import State
from surefoot.web.callers import Caller
from surefoot.web.errors import ApiError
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
        fields = self._fields | {"by": self.caller.name}
        request = await TurnRequest.of(
            internals(self.client), self._agent, self.id, text, files, key, after, self._need_access, **fields
        )
        return await OpenTurn.of(request)

    def _need_access(self, state: State) -> None:
        """A chat belongs to its user, so a new token or another server can go on with it."""
        caller, begun = self.caller, state.request
        is_users_chat = begun.user is not None and bool(state.chat_keys)
        if not (is_users_chat or begun.by == caller.name or "approve" in caller.rights):
            remedy = "Another token can go on only with a chat that began with a `user`."
            raise ApiError(403, f"{caller.name!r} did not start this run. {remedy}")
        caller.need_identity(begun.role, begun.user, begun.environment)

    def stream(self, events: AsyncGenerator[ServerSentEvent]) -> EventStream:
        return stream(self._request, events, "start", self._stream_name)
