"""The gateway on streamable HTTP, as one more route of the HTTP API. The API's middleware checks the tokens."""

import asyncio
import contextlib
import json
from collections.abc import AsyncIterator

from fastapi import FastAPI
from mcp.server.streamable_http_manager import StreamableHTTPSessionManager
from starlette.requests import Request
from starlette.routing import Route
from starlette.types import Message, Receive, Scope, Send

from surefoot.core.base import as_object, compact_json
from surefoot.gateway.calls import Gateway, Identity
from surefoot.gateway.protocol import Context, Origin, mcp_server
from surefoot.web.callers import Caller
from surefoot.web.errors import ApiError

PATH = "/mcp"


@contextlib.asynccontextmanager
async def mounted(app: FastAPI, name: str, ready: "asyncio.Future[Gateway]", inbox: str | None) -> AsyncIterator[None]:
    def origin_of(ctx: Context) -> Origin:
        request = ctx.request
        assert isinstance(request, Request)
        own_inbox = str(request.base_url).rstrip("/")
        return Origin(request.state.identity, inbox or own_inbox, request.state.cancelled.is_set)

    # There are no sessions, so a client goes on working after a restart, and any replica can take any request.
    manager = StreamableHTTPSessionManager(mcp_server(name, ready, origin_of), stateless=True)
    app.router.routes.append(Route(PATH, _Endpoint(manager)))
    async with manager.run():
        yield


class _Endpoint:
    def __init__(self, manager: StreamableHTTPSessionManager) -> None:
        self._manager = manager
        self._in_progress: dict[asyncio.Event, tuple[Identity, str]] = {}

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        request = Request(scope, receive)
        who = request.state.identity = _identity(request)
        body = await request.body()
        message = as_object(json.loads(body or "{}"))
        # An older client cancels with a second request, and leaves the first open. With no session, the `mcp` package
        # cannot connect the two. The result would then count as delivered, although the client has dropped it.
        if message.get("method") == "notifications/cancelled":
            cancelled = who, compact_json(as_object(message.get("params")).get("requestId"))
            for event in (event for event, each in self._in_progress.items() if each == cancelled):
                event.set()
        unread: list[Message] = [{"type": "http.request", "body": body}]

        async def receiving() -> Message:
            return unread.pop() if unread else await receive()

        event = request.state.cancelled = asyncio.Event()
        self._in_progress[event] = who, compact_json(message.get("id"))
        try:
            await self._manager.handle_request(scope, receiving, send)
        finally:
            del self._in_progress[event]


def _identity(request: Request) -> Identity:
    caller: Caller = request.state.caller
    for name in request.query_params.keys() - {"role", "tenant"}:
        raise ApiError(422, f"The gateway has no query parameter {name!r}. It takes role and tenant.")
    role, tenant = (request.query_params.get(name) or None for name in ("role", "tenant"))
    caller.need("start", "use the gateway")
    caller.need_role(role, "make calls in that role")
    return Identity(caller.name, role, caller.restriction.tenant_for(tenant), by=caller.name)
