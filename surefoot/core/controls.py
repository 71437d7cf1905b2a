"""Pauses and caps as plain data."""

from datetime import datetime
from decimal import Decimal
from typing import Literal

from surefoot.core.base import Record, digest
from surefoot.core.request import Name

PAUSE_LEASE = 2.0
"""A worker starts a write only within this many seconds of reading the pauses. So `pause` waits this long."""
MAX_AMOUNT = 10**15


class PausableWrite(Record):
    agents: list[str]
    """The agents above the run, and then its own."""
    tools: list[str]
    """The write's tool and, for a fallback, the tools that it replaces."""
    tenant: str | None


class Pause(Record):
    """An order to begin no write that matches its `agent`, `tool` and `tenant`. None matches any."""

    agent: Name | None = None
    tool: Name | None = None
    tenant: Name | None = None
    reason: str = ""
    by: Name | None = None
    since: datetime
    warnings: list[str] = []
    """Why the pause may not hold everywhere, such as a worker of Surefoot 0.1 that has started since."""


def is_paused_by(pause: Pause, write: PausableWrite) -> bool:
    tools = [*write.tools, *write.agents[1:]]  # A sub-agent is a tool of the agent above it.
    return (
        pause.agent in (None, *write.agents) and pause.tool in (None, *tools) and pause.tenant in (None, write.tenant)
    )


def paused_writes(pause: Pause) -> str:
    named = [f"the {kind} {name!r}" for kind in ("agent", "tool", "tenant") if (name := getattr(pause, kind))]
    return f"Writes of {' and '.join(named)}" if named else "All writes"


def explain_pause(pause: Pause) -> str:
    by = f" by {pause.by}" if pause.by else ""
    return f"{paused_writes(pause)} are paused{by}" + (f": {pause.reason}" if pause.reason else ".")


class DeclaredCap(Record):
    """A cap of a tool, or of an agent's model."""

    kind: Literal["tool", "model"]
    name: str
    """The name of the tool, or of the agent."""
    limit: Decimal
    of: str | None
    """What is summed. None counts calls."""
    per: str
    by: str | None
    """`user`, `tenant`, the name of a function, or None."""
    over: Literal["ask", "refuse"]


class CapRule(DeclaredCap):
    seconds: float
    """The length of `per`."""

    @property
    def counter(self) -> str:
        """The key of the total. It leaves out the limit and the window, so that changing them does not reset it."""
        return digest(self.kind, self.name, self.of, self.by)

    @property
    def id(self) -> str:
        return digest(self.counter, str(self.limit), self.seconds)[:12]

    def holder(self, tenant: str | None, key: object) -> str:
        """Whose total a call adds to. A cap with no `by` has one total. With `by`, tenants never share a total."""
        return digest(tenant, key)[:20] if self.by else ""

    def describe(self) -> str:
        by = f" by {self.by}" if self.by else ""
        return f"{self.name}'s cap of {figure(self.limit)} {self.of or 'calls'} per {self.per}{by}"


class CapUse(Record):
    """One total of a cap, in the window that ends now."""

    tenant: str | None
    run: str
    """One of the runs that added to the total. It shows whose total this is."""
    used: Decimal


class CapStatus(DeclaredCap):
    """A cap that workers have declared, with its largest totals."""

    agents: list[str]
    uses: list[CapUse]
    """The largest totals, largest first."""
    warnings: list[str] = []


def figure(amount: Decimal) -> str:
    return f"{amount.normalize():,f}"
