"""Sends one MCP call to the guard, and replies before the client gives up."""

import asyncio
from collections.abc import Callable
from dataclasses import astuple, dataclass
from datetime import datetime

from mcp.types import CallToolResult

from surefoot.activities.host import Host
from surefoot.client.calls import Outcome
from surefoot.client.client import Client
from surefoot.core.agent_spec import ToolDefinition
from surefoot.core.base import Arguments, digest
from surefoot.core.errors import SurefootError, TemporalUnavailable
from surefoot.gateway import replies
from surefoot.gateway.tickets import Call, Ticket, Tickets
from surefoot.storage.database.engine import DatabaseUnavailable

# The client returns this long before the reply is due, so that it has time to say what holds the call.
_MARGIN_SECONDS = 0.5


@dataclass(frozen=True)
class Identity:
    """Whom calls are made for. Two identities never share a run or a call."""

    user: str | None
    role: str | None = None
    tenant: str | None = None
    by: str | None = None


class Gateway:
    def __init__(self, client: Client, host: Host, wait: float) -> None:
        self.host = host
        self._client = client
        self._tickets = Tickets(host.store.database)
        self._wait = wait
        self._sending: set[asyncio.Task[tuple[Ticket, Outcome | SurefootError]]] = set()

    async def call(
        self, who: Identity, tool: str, arguments: Arguments, inbox: str | None, gave_up: Callable[[], bool]
    ) -> CallToolResult:
        definition = self.host.agent_spec.tools.get(tool)
        caller = digest(self.host.agent.name, *astuple(who))
        call = Call(caller, digest(caller, tool, arguments), _is_plain_read(definition))
        # This is a task, so that neither the deadline nor the client's cancel stops a call before it is stored.
        sending = asyncio.create_task(self._send(who, call, tool, arguments))
        self._sending.add(sending)
        sending.add_done_callback(self._sending.discard)
        await asyncio.wait([sending], timeout=self._wait)
        if not sending.done() or gave_up():
            return replies.waiting(tool, None, inbox)
        try:
            ticket, outcome = sending.result()
            if isinstance(outcome, Outcome) and outcome.status == "pending":
                return replies.waiting(tool, outcome, inbox)
            wrote = (
                isinstance(outcome, Outcome) and outcome.status != "refused" and bool(definition and definition.writes)
            )
            await asyncio.to_thread(self._tickets.mark_delivered, call, ticket, wrote=wrote)
        except (TemporalUnavailable, DatabaseUnavailable) as error:
            return replies.unavailable(tool, error)
        return replies.ended(outcome) if isinstance(outcome, Outcome) else replies.error(str(outcome))

    async def _send(
        self, who: Identity, call: Call, tool: str, arguments: Arguments
    ) -> tuple[Ticket, Outcome | SurefootError]:
        """An error that a retry would not change is returned. Such an error is the call's result."""
        clock, guard = asyncio.get_running_loop().time, self.host.agent.name
        due = clock() + self._wait - _MARGIN_SECONDS
        run = f"{guard[:40]}-{datetime.now().astimezone():%Y%m%d}-{call.caller[:12]}"
        ticket = await asyncio.to_thread(self._tickets.take, call, run)
        try:
            return ticket, await self._client.call(
                guard,
                tool,
                arguments,
                run=ticket.run,
                key=ticket.key,
                **vars(who),
                goal=f"Calls from {who.user or 'an MCP client'} through the gateway",
                wait=max(due - clock(), 0.01),
            )
        except (TemporalUnavailable, DatabaseUnavailable):
            raise
        except SurefootError as error:
            return ticket, error


def _is_plain_read(tool: ToolDefinition | None) -> bool:
    return tool is None or not (tool.writes or tool.approval or tool.approver or "approval" in tool.hooks)
