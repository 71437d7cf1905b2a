"""A guard's writes run one at a time, so each hook sees the writes before it. Others may overtake a waiting write."""

from temporalio import workflow

from surefoot.core.archive import identities
from surefoot.core.state import Call
from surefoot.workflows.guard.calls import Calls
from surefoot.workflows.guard.executor import LiveExecutor
from surefoot.workflows.guard.parts import GuardParts


class WriteOrder:
    def __init__(self, guard: GuardParts) -> None:
        self._guard = guard
        self._state = guard.state
        self._queue: dict[str, tuple[Call, set[str]]] = {}
        """The approved writes that have not ended, oldest first, each with its identities."""
        self._blocked: set[str] = set()

    async def wait_for_earlier_writes(self, call: Call) -> None:
        self._queue.pop(call.fallback_for or "", None)
        self._queue[call.id] = call, identities(self._state, call)
        self._blocked.add(call.id)
        while self._must_wait(call):
            await workflow.wait_condition(lambda: not self._must_wait(call))
        self._blocked.discard(call.id)

    def leave(self, call: Call) -> None:
        self._queue.pop(call.id, None)

    def is_blocked(self, call: Call) -> bool:
        return call.id in self._blocked and self._must_wait(call)

    def _must_wait(self, call: Call) -> bool:
        same, is_earlier = self._queue[call.id][1], True
        for other, its in self._queue.values():
            if other is call:
                is_earlier = False
            elif other.id in self._blocked:
                if is_earlier and (other.tool == call.tool or same & its):
                    return True
            elif same & its or not self._lets_pass(other, call):
                return True
        return False

    def _lets_pass(self, other: Call, call: Call) -> bool:
        if other.unknown_cause or self._state.ask_about(other):
            return True
        # A write that a pause or a rate limit holds is not among the effects yet. A hook that sums the effects of its
        # tool would miss it, so later writes of that tool wait. The same limit would hold them anyway.
        return other.tool != call.tool and bool(other.held or other.id in self._guard.writes.waiting_for_permit)


class SingleCall(Calls):
    """One call from a caller, with its fallbacks."""

    def __init__(self, guard: GuardParts, executor: LiveExecutor, order: WriteOrder) -> None:
        super().__init__(guard, executor, None)
        self._order = order
        self._began_at = workflow.time()

    async def run_batch(self, names: list[str]) -> None:
        await super().run_batch(names)
        for call in self._state.with_fallbacks(names):
            self._order.leave(call)

    async def _wait_for_earlier_writes(self, call: Call, first: Call, effects_before: int) -> bool:
        await self._order.wait_for_earlier_writes(call)
        return self._state.wrote_at >= self._began_at
