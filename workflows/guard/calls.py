"""One decision's calls. Their asks open together, their reads run side by side, and their writes go in order."""

import asyncio

from temporalio import workflow

from surefoot.core.built_ins import AskUser, built_ins
from surefoot.core.entries import Failed, Failure, FellBack
from surefoot.core.state import Call
from surefoot.workflows.agent.built_ins import Builtins
from surefoot.workflows.agent.children import Children
from surefoot.workflows.guard import gate
from surefoot.workflows.guard.authorizer import ApprovalNeeded, CallAuthorizer
from surefoot.workflows.guard.intake import Intake
from surefoot.workflows.guard.journal import Journal
from surefoot.workflows.guard.patches import patched
from surefoot.workflows.guard.reads import Reads
from surefoot.workflows.guard.refused import Refused
from surefoot.workflows.guard.repeats import failed_write, reason_to_skip
from surefoot.workflows.guard.writes import Writes
from surefoot.workflows.run import dry_run


class Calls:
    def __init__(
        self,
        journal: Journal,
        intake: Intake,
        clearance: CallAuthorizer,
        reads: Reads,
        effects: Writes,
        actions: Builtins,
        children: Children,
    ) -> None:
        self._journal = journal
        self._state = journal.state
        self._intake = intake
        self._clearance = clearance
        self._reads = reads
        self._effects = effects
        self._actions = actions
        self._children = children
        self._unscreened: set[str] = set()
        self._unfinished: list[Call] = []
        self._writer: Call | None = None
        self._failed_before: dict[str, list[Call]] = {}

    async def perform(self) -> None:
        self._unfinished = [self._state.calls[call] for call in self._state.batch]
        self._unscreened = set(self._state.batch)
        self._failed_before = {call: [] for call in self._state.batch}
        await asyncio.gather(*(self._see_through(call) for call in self._unfinished))

    async def _see_through(self, first: Call) -> None:
        call: Call | None = first
        while call:
            try:
                await self._use(call, first)
                break
            except Refused as refused:
                if refused.failure.code != "changed" or not await self._intake.refresh(call):
                    self._journal.record(Failed(call=call.id, failure=refused.failure))
                    call = self._fall_back(call, refused.failure)
        self._tell_later_writes(first)
        self._unscreened.discard(first.id)
        self._unfinished = [other for other in self._unfinished if other is not first]
        if self._writer is first:
            self._writer = None

    def _tell_later_writes(self, first: Call) -> None:
        """If this write has failed, the decision's later writes must know: they may depend on it."""
        state = self._state
        if state.agent_spec.after_failed_write == "continue" or state.outcome:
            return
        later = state.batch[state.batch.index(first.id) + 1 :]
        cards = (state.agent_spec.tools.get(state.calls[name].tool) for name in later)
        failed = failed_write(state, first) if any(card and card.writes for card in cards) else None
        if failed and patched("skip-after-failed-write", first.id):
            for name in later:
                self._failed_before[name].append(failed)

    async def _use(self, call: Call, first: Call) -> None:
        action = built_ins(self._state.agent_spec).get(call.tool)
        effects_before = len(self._state.effects)
        need = None if action else await self._clearance.screen(call)
        # In an eval the asks are under test. In a fork, nobody need approve what changes nothing.
        harmless = not action and self._state.inherited_writes is not None and gate.stub(self._state, call) is not None
        if would_ask := bool(need and harmless):
            need = None
        checked_at = workflow.time()
        self._unscreened.discard(first.id)
        if need or action is AskUser:
            await workflow.wait_condition(lambda: not self._unscreened)
        failed = self._failed_before[first.id]
        await self._clearance.approve(call, need, lambda: reason_to_skip(call, failed, can_be_approved=True))
        if action:
            await self._actions.perform(action, call)
            return
        if call.writes:
            await workflow.wait_condition(lambda: self._next_write() is first)
            self._writer = first
            if skipped := reason_to_skip(call, failed):
                raise Refused(skipped)
            if not gate.made_already(self._state, call):
                if len(self._state.effects) > effects_before and (anew := await self._clearance.reconsider(call)):
                    would_ask, need = harmless, None if harmless else anew
                    await self._clearance.approve(call, need)
                await self._renew_evidence(call, need)
        if made := gate.made_already(self._state, call):
            dry_run.inherit(self._journal, call, made)
            return
        waited, child = need is not None or workflow.time() > checked_at, self._state.agent_spec.tools[call.tool].child
        stub = gate.stub(self._state, call)
        if call.writes and not child and not stub:
            await self._effects.perform(call, waited=waited)
            return
        if waited:
            await self._clearance.check(call)
        if stub:
            dry_run.stub(self._journal, call, stub, would_ask=would_ask)
            return
        await (self._children.perform(call, child) if child else self._reads.perform(call))

    async def _renew_evidence(self, call: Call, need: ApprovalNeeded | None) -> None:
        """An approval stands if its evidence reads the same again. If not, whoever decided decides again."""
        while change := await self._reads.renew(call):
            if need is None:
                raise Refused(Failure(code="evidence_changed", message=change))
            await self._clearance.check(call)
            await self._clearance.approve(
                call, ApprovalNeeded(change, call.approval.approver if call.approval else None)
            )

    def _next_write(self) -> Call | None:
        """The call that has the turn, or else the first that is, or may yet turn out to be, a write."""
        if self._writer:
            return self._writer
        for first in self._unfinished:
            # A deploy can make a write of a read, or of its fallback.
            if first.id in self._unscreened or any(call.writes for call in gate.calls_of(self._state, [first.id])):
                return first
        return None

    def _fall_back(self, call: Call, failure: Failure) -> Call | None:
        cards = self._state.agent_spec.tools
        name = cards[call.tool].fallback if call.started_at is not None and failure.is_transient else None
        if name is None or self._state.outcome:
            return None
        wanted = cards[name].parameters.get("properties", {})
        arguments = {field: value for field, value in call.arguments.items() if field in wanted}
        reason = f"Fallback for {call.id}, {call.tool}, which failed."
        proposal = call.proposal.model_copy(
            update={"id": f"{call.id}f", "tool": name, "arguments": arguments, "reason": reason}
        )
        self._journal.record(FellBack(call=call.id, to=proposal))
        return self._state.calls[proposal.id]
