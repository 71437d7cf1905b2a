"""Runs one decision's calls. Their asks open together, their reads run concurrently, and their writes run in order."""

import asyncio

from temporalio import workflow

from surefoot.core.calls import Failure
from surefoot.core.entries import Failed, FellBack
from surefoot.core.state import Call
from surefoot.workflows.guard.executor import LiveExecutor
from surefoot.workflows.guard.extensions import BuiltinActions
from surefoot.workflows.guard.joint_approval import JointApproval
from surefoot.workflows.guard.parts import GuardParts
from surefoot.workflows.guard.patches import patched
from surefoot.workflows.guard.refused import Refused, if_withdrawn, refuse_if
from surefoot.workflows.guard.skipping import failed_write, outdated, reason_to_skip


class Calls:
    """In the methods below, `first` is a call of the decision, and `call` is either `first` or its fallback."""

    def __init__(self, guard: GuardParts, executor: LiveExecutor, built_ins: BuiltinActions | None) -> None:
        self._guard = guard
        self._state = guard.state
        self._executor = executor
        self._built_ins = built_ins
        self._unscreened: set[str] = set()
        self._unfinished: list[Call] = []
        self._writing: Call | None = None
        self._failed_before: dict[str, list[Call]] = {}

    async def run_batch(self, names: list[str]) -> None:
        self._unfinished = [self._state.calls[name] for name in names]
        self._unscreened = set(names)
        self._failed_before = {name: [] for name in names}
        self._joint = JointApproval(self._guard, lambda call: bool(reason_to_skip(call, self._failed_before[call.id])))
        await asyncio.gather(*(self._run_with_fallbacks(call) for call in self._unfinished))

    async def _run_with_fallbacks(self, first: Call) -> None:
        call: Call | None = first
        while call:
            try:
                if self._built_ins and self._built_ins.handles(call):
                    await self._run_built_in(self._built_ins, call)
                else:
                    await self._run(call, first)
                break
            except Refused as refused:
                await self._guard.writes.release(call)
                # "changed" means that the worker has another version of the tool, so the call starts again under it.
                failure = if_withdrawn(call) or refused.failure
                if failure.code != "changed" or not await self._guard.intake.refresh(call):
                    self._guard.journal.record(Failed(call=call.id, failure=failure))
                    call = self._fall_back(call, failure)
        self._note_failed_write(first)
        self._unscreened.discard(first.id)
        self._unfinished = [other for other in self._unfinished if other is not first]
        if self._writing is first:
            self._writing = None

    async def _run(self, call: Call, first: Call) -> None:
        """The path of one call: validate, gate, check, ask, and execute."""
        effects_before, failed = len(self._state.effects), self._failed_before[first.id]
        await self._guard.authorizer.admit(call)
        need = await self._executor.screen(call)
        checked_at, needed_a_person = workflow.time(), need is not None
        may_join = self._state.agent_spec.approve == "together" and call.writes and call is first
        is_joint = may_join and self._joint.join(call, need)
        self._unscreened.discard(first.id)
        if need or is_joint:
            await workflow.wait_condition(lambda: not self._unscreened)
        if is_joint:
            need = await self._joint.wait(call)
        await self._guard.authorizer.approve(
            call, need, lambda: reason_to_skip(call, failed, can_be_approved=True) or outdated(self._state, call)
        )
        if call.writes:
            others_wrote = await self._wait_for_earlier_writes(call, first, effects_before)
            refuse_if(reason_to_skip(call, failed) or outdated(self._state, call))
            needed_a_person = await self._executor.prepare_write(call, need, others_wrote=others_wrote)
        refuse_if(if_withdrawn(call))
        await self._executor.execute(call, waited=needed_a_person or workflow.time() > checked_at)

    async def _run_built_in(self, built_ins: BuiltinActions, call: Call) -> None:
        self._unscreened.discard(call.id)
        if built_ins.asks_a_person(call):
            await workflow.wait_condition(lambda: not self._unscreened)
        await built_ins.perform(call)

    async def _wait_for_earlier_writes(self, call: Call, first: Call, effects_before: int) -> bool:
        """Wait until the earlier writes have ended. Returns whether any was attempted since this call was screened."""
        await workflow.wait_condition(lambda: self._next_write() is first or bool(call.withdrawn))
        refuse_if(if_withdrawn(call))
        self._writing = first
        return len(self._state.effects) > effects_before

    def _next_write(self) -> Call | None:
        """The call that is writing now, or else the first call that is a write or may turn out to be one."""
        if self._writing:
            return self._writing
        for first in self._unfinished:
            # A deploy can turn a read, or its fallback, into a write.
            if first.id in self._unscreened or any(call.writes for call in self._state.with_fallbacks([first.id])):
                return first
        return None

    def _note_failed_write(self, first: Call) -> None:
        """If this call was a write that failed, pass that on to the decision's later calls, which may depend on it."""
        state = self._state
        if state.agent_spec.after_failed_write == "continue" or state.outcome:
            return
        later = state.batch[state.batch.index(first.id) + 1 :]
        tools = (state.agent_spec.tools.get(state.calls[name].tool) for name in later)
        failed = failed_write(state, first) if any(tool and tool.writes for tool in tools) else None
        if failed and patched("skip-after-failed-write", first.id):
            for name in later:
                self._failed_before[name].append(failed)

    def _fall_back(self, call: Call, failure: Failure) -> Call | None:
        name = self._state.definition(call).fallback if call.started_at is not None and failure.is_transient else None
        if name is None or self._state.outcome:
            return None
        wanted = self._state.agent_spec.tools[name].parameters.get("properties", {})
        arguments = {field: value for field, value in call.arguments.items() if field in wanted}
        reason = f"Fallback for {call.id}, {call.tool}, which failed."
        proposal = call.proposal.model_copy(
            update={"id": f"{call.id}f", "tool": name, "arguments": arguments, "reason": reason}
        )
        self._guard.journal.record(FellBack(call=call.id, to=proposal))
        return self._state.calls[proposal.id]
