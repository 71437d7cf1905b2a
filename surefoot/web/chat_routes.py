"""The routes of a chat: Surefoot's own server-sent events, and the AG-UI protocol."""

import contextlib
from collections.abc import AsyncGenerator
from typing import Annotated

from fastapi import APIRouter, Header, Query, Request, Response
from pydantic import Field
from sse_starlette import ServerSentEvent

from surefoot.client.chat.following import OpenTurn
from surefoot.core.base import Json
from surefoot.core.request import Name
from surefoot.environment import extras
from surefoot.web.bodies import WithFiles
from surefoot.web.chats import Chat
from surefoot.web.errors import documented
from surefoot.web.parameters import ClientDep, Segment
from surefoot.web.streams import EVENTS, event

_AFTER = "Send the events after this id. If the request has a `Last-Event-ID` header, that id is used instead."

router = APIRouter(prefix="/api", tags=["chat"], responses={200: EVENTS, **documented(404, 409, 429)})

_NO_MORE: dict[int | str, dict[str, Json]] = {204: {"description": "The chat has no newer event."}}
_Key = Annotated[str | None, Header(max_length=500, description="The same key is always the same turn.")]
_User = Annotated[str | None, Query(max_length=500, description="The chat's user, the same in every request.")]
_Tenant = Annotated[str | None, Query(max_length=500, description="The chat's tenant, the same in every request.")]
_LastId = Annotated[str | None, Header(max_length=200, description="Leave out the events up to this one.")]


class ChatMessage(WithFiles):
    agent: Annotated[str, Field(min_length=1, max_length=100, examples=["support"])]
    """The agent's name."""
    text: str = ""
    """The customer's message. It may be empty if there are `files`."""
    user: Name | None = None
    """The chat's user, the same in every request."""
    tenant: Name | None = None
    """The chat's tenant, the same in every request."""
    input: Json = None
    """Only the first message sets this and the fields below. They mean the same as in `POST /api/runs`."""
    role: Name | None = None
    allow: list[Name] | None = None
    forbid: list[Name] = []
    environment: Name | None = None
    model: Name | None = None


@router.post("/runs/{id:path}/chat", response_class=Response, responses=_NO_MORE | documented(413))
async def send_chat(
    id: Segment,
    body: ChatMessage,
    client: ClientDep,
    request: Request,
    idempotency_key: _Key = None,
    last_event_id: _LastId = None,
) -> Response:
    """Send a message, which starts the run or continues it, and get the events of its turn. Needs `start`."""
    chat = Chat(request, client, id=id, **body.model_dump(exclude={"text", "files"}))
    key = idempotency_key.strip('"') if idempotency_key else None
    if last_event_id and not key:  # The client has an event of this turn, so its message was sent.
        return _response(chat, await chat.open(after=last_event_id))
    return _response(chat, await chat.open(body.text, body.files, key=key, after=last_event_id or None))


@router.get("/runs/{id:path}/chat", response_class=Response, responses=_NO_MORE)
async def follow_chat(
    id: Segment,
    agent: Annotated[str, Query(min_length=1, max_length=100, description="The agent's name.")],
    client: ClientDep,
    request: Request,
    user: _User = None,
    tenant: _Tenant = None,
    after: Annotated[str | None, Query(max_length=200, description=_AFTER)] = None,
    last_event_id: _LastId = None,
) -> Response:
    """The events after the given one, or else the chat's history and its newest turn. Needs `start`."""
    chat = Chat(request, client, agent, id, user=user or None, tenant=tenant or None)
    return _response(chat, await chat.open(after=last_event_id or after or None))


@router.post("/ag-ui/{agent}", response_class=Response, responses=documented(413))
async def run_ag_ui(
    agent: Segment,
    body: dict[str, Json],
    client: ClientDep,
    request: Request,
    user: _User = None,
    tenant: _Tenant = None,
) -> Response:
    """One run of the AG-UI protocol. The body is its `RunAgentInput`, whose thread is a chat. Needs `start`."""
    request.state.caller.need("start", "chat")
    extras.require("ag-ui", "The AG-UI endpoint")
    from surefoot.web.ag_ui import runs

    input = runs.read_input(body)
    chat = Chat(request, client, agent, input.thread_id, user=user or None, tenant=tenant or None)
    return chat.stream(runs.events(chat, input))


def _response(chat: Chat, turn: OpenTurn) -> Response:
    # A 204 stops a browser from reconnecting.
    return Response(status_code=204) if turn.is_empty else chat.stream(_events(turn))


async def _events(turn: OpenTurn) -> AsyncGenerator[ServerSentEvent]:
    async with contextlib.aclosing(turn.events()) as events:
        async for each in events:
            yield event(each.model_dump(mode="json", exclude_defaults=True), id=each.id)
