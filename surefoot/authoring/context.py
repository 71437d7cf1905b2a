"""What a tool or a hook knows of the run that calls it."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from datetime import UTC, datetime
from typing import Any

from surefoot.authoring.remembering import UserMemory
from surefoot.authoring.workspace import Workspace
from surefoot.core.messages import Effect


@dataclass(kw_only=True)
class ToolContext:
    """Given to any tool or hook with a parameter named `ctx`. Make one yourself to test a tool as a plain function."""

    goal: str = ""
    """What the user said last: the run's goal, or the newest message of its conversation."""
    input: Any = None
    """The run's input, as the agent's `input` type."""
    user: str | None = None
    role: str | None = None
    environment: str | None = None
    deps: Any = field(default=None, repr=False)
    """What the agent's `lifespan` yields on this worker. Never serialised."""
    memory: UserMemory = field(default_factory=UserMemory, repr=False)
    """Long-term memory for this user and agent, where the agent has `memory=True`."""
    workspace: Workspace = field(default_factory=Workspace, repr=False)
    run: str = ""
    effects: Sequence[Effect] = ()
    """The run's other writes so far, oldest first."""
    idempotency_key: str = ""
    """The same for each attempt at one write, and for its `reconcile` and `verify`. Its undo has another."""
    deadline: datetime = datetime.max.replace(tzinfo=UTC)  # noqa: RUF009
    cancelled: bool = False
    """Turns true when the run is cancelled or the deadline passes. A long tool should look, and stop if it can."""
    _progress: str | None = field(default=None, init=False, repr=False)

    def progress(self, message: object) -> None:
        """Say how far a long tool has come. It shows in `surefoot show` and in the Web UI."""
        self._progress = str(message)
