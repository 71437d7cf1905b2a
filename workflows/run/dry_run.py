"""A dry run, such as an eval with stubs. Writes are checked and approved as usual, but a stub gives the result."""

from surefoot.core import built_ins as b
from surefoot.core.calls import ToolResult
from surefoot.core.entries import Attempted, Returned
from surefoot.core.state import Call, GuardState
from surefoot.workflows.agent.built_ins import Builtins
from surefoot.workflows.guard.ask_details import ApprovalNeeded
from surefoot.workflows.guard.executor import LiveExecutor
from surefoot.workflows.guard.refused import STOPPED, Refused


def stub_for(state: GuardState, call: Call) -> ToolResult | None:
    """The result of a write that must not run. A sub-agent does run, and stubs its own writes."""
    stubs = state.request.stubs
    if stubs is None or not call.writes or state.definition(call).child:
        return None
    return ToolResult(value=stubs.get(call.tool), absent=call.tool not in stubs)


class DryExecutor(LiveExecutor):
    async def execute(self, call: Call, *, waited: bool) -> None:
        if (stub := stub_for(self.guard.state, call)) is None:
            await super().execute(call, waited=waited)
            return
        if waited:
            await self.guard.authorizer.check(call)
        self._record_without_running(Returned(call=call.id, result=stub, source="stub"), self._would_ask(call))

    async def _before_asking(self, call: Call, need: ApprovalNeeded | None) -> None:
        """A stubbed write claims no `once` key, so a real run's claim must not refuse it."""
        if stub_for(self.guard.state, call) is None:
            await super()._before_asking(call, need)

    def _would_ask(self, call: Call) -> bool:
        """Whether an approval was skipped. An eval skips none, because its asks are under test."""
        return False

    def _record_without_running(self, returned: Returned, would_ask: bool = False) -> None:
        if self.guard.state.outcome:
            raise Refused(STOPPED)
        self.guard.journal.record(Attempted(call=returned.call, stood_in=True, would_ask=would_ask))
        self.guard.journal.record(returned)


class DryBuiltins(Builtins):
    async def _remember(self, call: Call, action: b.Remember) -> None:
        if self._state.request.stubs is None:
            await super()._remember(call, action)
        else:
            result = ToolResult(value={"remembered": action.key})
            self._journal.record(Returned(call=call.id, result=result, source="stub"))
