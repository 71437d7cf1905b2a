"""What a tool or a hook knows of the run that calls it."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from datetime import UTC, datetime
from typing import Any, NoReturn

from surefoot.authoring.outcomes import ToolError
from surefoot.authoring.remembering import UserMemory
from surefoot.authoring.workspace import Workspace
from surefoot.core.archive import KEPT_CALLS
from surefoot.core.calls import WorkspaceItem
from surefoot.core.memory import Memory
from surefoot.core.messages import Effect


@dataclass(kw_only=True)
class ToolContext:
    """Given to any tool or hook with a parameter named `ctx`. Make one yourself to test a tool as a plain function."""

    goal: str = ""
    """What the user said last: the run's goal, or the newest message of its conversation."""
    input: Any = None
    """The run's input, as the agent's `input` type."""
    user: str | None = None
    """Whom the run acts for. Whoever starts the run sets this, and its `tenant`, `role` and `environment`."""
    tenant: str | None = None
    """The customer that the run belongs to. Use it to limit what the tool reads and writes."""
    role: str | None = None
    environment: str | None = None
    deps: Any = field(default=None, repr=False)
    """What the agent's `lifespan` yields on this worker. Never serialised."""
    memory: UserMemory = field(default_factory=UserMemory, repr=False)
    """Long-term memory for this user, tenant and agent, where the agent has `memory=True`."""
    workspace: Workspace = field(default_factory=Workspace, repr=False)
    """The named items that the run shares with its sub-agents."""
    run: str = ""
    """The run's id."""
    effects: Sequence[Effect] = ()
    """The run's other writes so far, oldest first. A long result is only a preview here."""
    idempotency_key: str = ""
    """The same for each attempt at one write, and for its `reconcile` and `verify`. The undo has its own key."""
    deadline: datetime = datetime.max.replace(tzinfo=UTC)  # noqa: RUF009
    """When this attempt times out."""
    cancelled: bool = False
    """Becomes true when the run is cancelled or the deadline passes. A long tool should check it and stop."""

    def progress(self, message: object) -> None:
        """Say how far a long tool has come. It shows in `surefoot show` and in the Web UI."""


@dataclass(kw_only=True)
class ActivityContext(ToolContext):
    """The context that a worker passes. It also collects what the activity must report."""

    last_progress: str | None = field(default=None, repr=False)
    recalled: list[Memory] = field(default_factory=list, repr=False)
    items_read: list[WorkspaceItem] = field(default_factory=list, repr=False)
    pending_items: dict[str, object] = field(default_factory=dict, repr=False)

    def progress(self, message: object) -> None:
        self.last_progress = str(message)


class TooManyEffects(Sequence[Effect]):
    """`ctx.effects` of a guard's run that has archived writes. A total over part of them would let too much through."""

    def __len__(self) -> NoReturn:
        raise ToolError(
            f"ctx.effects is not available, because this run has over {KEPT_CALLS} writes. "
            "Use a Cap to limit a total, or use shorter runs."
        )

    def __getitem__(self, index: object) -> NoReturn:
        self.__len__()
