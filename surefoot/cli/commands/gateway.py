"""The `gateway` command."""

import asyncio
import contextlib
import logging
import os
from collections.abc import AsyncIterator
from typing import TYPE_CHECKING, Annotated

from typer import Argument, Option

from surefoot.cli.gc_tuning import tune_for_serving
from surefoot.cli.interrupts import finishes, stoppable
from surefoot.cli.options import Role, Tenant, UsageError, User, sender_name
from surefoot.core.errors import SurefootError
from surefoot.environment import extras

if TYPE_CHECKING:
    from socket import socket

    from surefoot import Agent, Client
    from surefoot.gateway.calls import Gateway, Identity
    from surefoot.gateway.stdio import ProtocolStreams


def gateway(
    file: Annotated[
        str, Argument(metavar="FILE", help="A guard or an agent in Python or YAML, or an MCP client's JSON file.")
    ],
    port: Annotated[
        int | None, Option("--port", metavar="PORT", min=0, max=65535, help="Serve HTTP here, and not stdio.")
    ] = None,
    host: Annotated[
        str | None, Option("--host", metavar="ADDRESS", help="With --port: where to listen. 127.0.0.1 unless given.")
    ] = None,
    wait: Annotated[
        float,
        Option("--wait", metavar="SECONDS", min=1, max=3600, help="Reply that a call still waits after this long."),
    ] = 4,
    user: User = None,
    role: Role = None,
    tenant: Tenant = None,
) -> None:
    """Serve a guard as an MCP server, with a worker of its own.

    With --port it serves streamable HTTP at /mcp, and also the HTTP API and the inbox. Callers need the same tokens as
    for `surefoot serve`. Keep --wait below the client's timeout, which is 5 seconds in some clients.
    """
    if port is None and host:
        raise UsageError("--host needs a port. Add one, such as --port 8000.")
    if port is not None and (user or role or tenant):
        raise UsageError("With --port, a caller's token names its user. Its address can add ?role=NAME&tenant=NAME.")
    extras.require("mcp", "The gateway")
    from surefoot.cli import logs
    from surefoot.gateway.calls import Identity
    from surefoot.gateway.guards import load_guard
    from surefoot.gateway.stdio import ProtocolStreams

    levels = logs.FULL | dict.fromkeys(("alembic", "httpx2", "mcp", "uvicorn"), logging.WARNING)
    streams = ProtocolStreams() if port is None else None
    with logs.to_stderr(levels):
        guard = load_guard(file, port)
    if streams:
        logs.execute(
            _over_stdio(guard, wait, streams, Identity(sender_name(user), role, tenant, by=sender_name())), levels
        )
    else:
        from surefoot.web.server import listen

        with listen(host or "127.0.0.1", port or 0) as listener:
            logs.execute(_over_http(guard, wait, listener), levels)


async def _over_stdio(guard: "Agent", wait: float, streams: "ProtocolStreams", who: "Identity") -> None:
    import structlog

    from surefoot import Client
    from surefoot.activities.notify.channels import inbox_url
    from surefoot.gateway.protocol import Origin, mcp_server

    log, origin = structlog.get_logger("surefoot"), Origin(who, inbox_url())
    ready: asyncio.Future[Gateway] = asyncio.Future()

    async def work() -> None:
        async with _serving(await Client.connect(), guard, wait, ready):
            log.info("ready", guard=guard.name, pid=os.getpid())
            await asyncio.Future()

    with stoppable(lambda notice: log.info("stopping", note=notice)) as stop:
        await stop.interrupts(finishes(streams.serve(mcp_server(guard.name, ready, lambda _: origin)), before=work()))


async def _over_http(guard: "Agent", wait: float, listener: "socket") -> None:
    import structlog

    from surefoot import Client
    from surefoot.activities.notify.channels import inbox_url
    from surefoot.cli.commands.serve import configured_access, print_sign_in
    from surefoot.gateway import http
    from surefoot.web import app, server

    log, url = structlog.get_logger("surefoot"), server.url_of(listener)
    access, made = configured_access()
    client = await Client.connect()
    api = app.build(client, access)
    ready: asyncio.Future[Gateway] = asyncio.Future()
    with stoppable(lambda notice: log.info("stopping", note=notice)) as stop:
        async with (
            _serving(client, guard, wait, ready),
            http.mounted(api, guard.name, ready, inbox_url()),
            server.running(api, listener),
        ):
            log.info("ready", guard=guard.name, url=url + http.PATH, inbox=url)
            print_sign_in(url, made)
            await stop.asked.wait()


@contextlib.asynccontextmanager
async def _serving(
    client: "Client", guard: "Agent", wait: float, ready: "asyncio.Future[Gateway]"
) -> AsyncIterator[None]:
    from surefoot.client.client import internals
    from surefoot.gateway.calls import Gateway
    from surefoot.runtime.worker import serve

    async with serve(internals(client).temporal, [guard]) as (host,):
        if not host.agent_spec.tools:
            raise SurefootError("No server started with a tool, so there is nothing to serve. The log says why.")
        await asyncio.to_thread(host.store.database.open)
        ready.set_result(Gateway(client, host, wait))
        tune_for_serving()
        yield
