"""The two kinds of call that the guard does not run itself: built-in actions and sub-agents. See `agent/`."""

from collections.abc import Awaitable, Callable
from typing import Protocol

from surefoot.core.agent_spec import SubAgentSpec
from surefoot.core.state import Call

AskForWorker = Callable[[Call, str, Awaitable[object]], Awaitable[bool]]


class BuiltinActions(Protocol):
    """Calls that are not to a user's tool, such as a question. They do not pass the gate."""

    def handles(self, call: Call) -> bool: ...

    def asks_a_person(self, call: Call) -> bool: ...

    async def perform(self, call: Call) -> None: ...


class SubAgentRunner(Protocol):
    async def perform(self, call: Call, child: SubAgentSpec) -> None: ...


class SubAgentRollback(Protocol):
    async def find_later_writes(self, keeping: list[str | None]) -> None: ...

    async def undo(self, call: Call, ask_for_worker: AskForWorker) -> bool: ...
