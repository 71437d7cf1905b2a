"""How a run's calls are made. A dry run and a fork replace parts of this with subclasses, in `workflows/run/`."""

from dataclasses import dataclass

from surefoot.core.calls import Failure
from surefoot.core.state import Call
from surefoot.workflows.guard.ask_details import ApprovalNeeded
from surefoot.workflows.guard.extensions import SubAgentRunner
from surefoot.workflows.guard.parts import GuardParts
from surefoot.workflows.guard.refused import Refused, if_withdrawn, refuse_if


@dataclass
class LiveExecutor:
    """Makes real calls. `Calls` uses the methods in this order, and each raises `Refused` to end the call."""

    guard: GuardParts
    sub_agents: SubAgentRunner

    async def screen(self, call: Call) -> ApprovalNeeded | None:
        """Run the check of an admitted call, and say whether the call needs a person."""
        need = await self.guard.authorizer.screen(call)
        await self._before_asking(call, need)
        return need

    async def prepare_write(self, call: Call, need: ApprovalNeeded | None, *, others_wrote: bool) -> bool:
        """Look at what changed while the write waited for earlier writes. Returns whether it needed a person."""
        authorizer = self.guard.authorizer
        if others_wrote and (again := await self._rescreen(call)):
            need = again
            await authorizer.approve(call, need)
        # If the evidence has changed, whoever decided must decide again: the approver, or else the decision's author.
        while change := await self.guard.reads.renew_evidence(call):
            if need is None:
                raise Refused(Failure(code="evidence_changed", message=change))
            await authorizer.check(call)
            await authorizer.approve(call, ApprovalNeeded(change, call.approval.roles if call.approval else ()))
        while call.approval and await authorizer.preview(call):
            await authorizer.check(call)
            await authorizer.approve(call, ApprovalNeeded(roles=call.approval.roles))
        return need is not None

    async def execute(self, call: Call, *, waited: bool) -> None:
        child = self.guard.state.definition(call).child
        if call.writes and not child:
            await self.guard.writes.perform(call, waited=waited)
            return
        if waited:
            await self.guard.authorizer.check(call)
        while call.writes and await self.guard.writes.reply_wait.wait(call):
            await self.guard.authorizer.check(call)
        refuse_if(if_withdrawn(call))
        await (self.sub_agents.perform(call, child) if child else self.guard.reads.perform(call))

    async def _rescreen(self, call: Call) -> ApprovalNeeded | None:
        need = await self.guard.authorizer.rescreen(call)
        await self._before_asking(call, need)
        return need

    async def _before_asking(self, call: Call, need: ApprovalNeeded | None) -> None:
        if need and self.guard.authorizer.must_ask(call, need):
            await self.guard.claims.refuse_if_taken(call)
            await self.guard.controls.look_at_caps(call)
            await self.guard.standing.apply(call, need)
