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


class PauseTarget(Record):
    """The writes that match every field which is set. With none set, that is every write."""

    agent: Name | None = None
    tool: Name | None = None
    tenant: Name | None = None

    def covers(self, write: PausableWrite) -> bool:
        tools = [*write.tools, *write.agents[1:]]  # A sub-agent is a tool of the agent above it.
        return (
            self.agent in (None, *write.agents) and self.tool in (None, *tools) and self.tenant in (None, write.tenant)
        )

    def describe(self) -> str:
        named = [f"the {kind} {name!r}" for kind in PauseTarget.model_fields if (name := getattr(self, kind))]
        return f"Writes of {' and '.join(named)}" if named else "All writes"


class Pause(PauseTarget):
    """An order to begin no write that matches its `agent`, `tool` and `tenant`. None matches any."""

    reason: str = ""
    by: Name | None = None
    since: datetime
    warnings: list[str] = []
    """Why the pause may not hold everywhere, such as a worker of Surefoot 0.1 that has started since."""

    def explain(self) -> str:
        by = f" by {self.by}" if self.by else ""
        return f"{self.describe()} are paused{by}" + (f": {self.reason}" if self.reason else ".")


class CapRule(Record):
    """A cap of a tool, or of an agent's model."""

    kind: Literal["tool", "model"]
    name: str
    """The name of the tool, or of the agent."""
    limit: Decimal
    of: str | None
    """What is summed. None counts calls."""
    per: str
    seconds: float
    by: str | None
    """`user`, `tenant`, the name of a function, or None."""
    over: Literal["ask", "refuse"]

    @property
    def counter(self) -> str:
        """Names what is counted. It leaves out the limit and the window, so that changing them keeps what was used."""
        return digest(self.kind, self.name, self.of, self.by)

    @property
    def id(self) -> str:
        return digest(self.counter, str(self.limit), self.seconds)[:12]

    def holder(self, tenant: str | None, key: object) -> str:
        """Whose total a call adds to. A cap with no `by` has one total. Any other is kept apart by tenant."""
        return digest(tenant, key)[:20] if self.by else ""

    def describe(self) -> str:
        by = f" by {self.by}" if self.by else ""
        return f"{self.name}'s cap of {figure(self.limit)} {self.of or 'calls'} per {self.per}{by}"


class CapUse(Record):
    """One total of a cap, in the window that ends now."""

    tenant: str | None
    holder: str
    """A digest of the user, or of the key that the `by` function gave."""
    run: str
    """One of the runs that added to the total. It shows whose total this is."""
    used: Decimal


class CapStatus(CapRule):
    """A cap that workers have declared, with its largest totals."""

    agents: list[str]
    uses: list[CapUse]
    """The largest totals, largest first."""
    warnings: list[str] = []


def figure(amount: Decimal) -> str:
    return f"{amount.normalize():,f}"
