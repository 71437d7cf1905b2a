"""`while_waiting="reply"`: the model answers messages while a decision's calls wait, and may withdraw those calls."""

import asyncio
import contextlib

from temporalio import workflow

from surefoot.core import entries as e
from surefoot.core import messages as m
from surefoot.core.built_ins import FinalAnswer, Withdraw
from surefoot.core.calls import Failure, ToolResult
from surefoot.core.masking import Mask
from surefoot.core.state import Call, StepState
from surefoot.core.waiting import calls_wait, open_calls, reason_not_to_withdraw, status_of, withdrawn_together
from surefoot.workflows.agent import rules
from surefoot.workflows.agent.built_ins import parsed
from surefoot.workflows.agent.decisions import Decisions
from surefoot.workflows.guard.calls import Calls
from surefoot.workflows.guard.parts import GuardParts
from surefoot.workflows.guard.refused import Refused
from surefoot.workflows.guard.reply_wait import replies_are_known

_MAX_DECISIONS = 3
"""For one reply: a withdrawal, a mistake, and the reply itself."""
_WITHDRAWAL_SECONDS = 10.0
_ONLY_WITHDRAW = f"While calls wait, you can only reply in plain text, or call {Withdraw.name}."


class Replies:
    def __init__(self, guard: GuardParts, calls: Calls, decisions: Decisions) -> None:
        self._journal = guard.journal
        self._state = guard.journal.state
        self._activities = guard.activities
        self._reply_wait = guard.writes.reply_wait
        self._calls = calls
        self._decisions = decisions

    async def run_batch(self) -> None:
        """Run the decision's calls, and reply to messages while they wait. A reply in progress ends first."""
        state, has_replied = self._state, False
        batch = asyncio.create_task(self._calls.run_batch(state.batch))

        def is_due() -> bool:
            # After one reply, answer each message: this run cannot see a sub-agent's write that waits for a reply.
            waits = calls_wait(state) or self._reply_wait.waiting or has_replied
            return bool(state.inbox and waits) and not self._is_over()

        while True:
            await workflow.wait_condition(lambda: batch.done() or is_due())
            if batch.done() or not replies_are_known(state):
                break
            has_replied = True
            if problem := await self._reply():
                self._journal.record(e.NotReplied(reason=problem))
        await batch
        if has_replied:
            self._journal.record(e.WaitEnded())

    def _is_over(self) -> bool:
        """Whether the reply is left to the run's next decision, which knows how the calls ended."""
        return self._state.outcome is not None or not open_calls(self._state)

    async def _reply(self) -> str | None:
        """Returns why the user got no reply, if the calls still wait."""
        state, before = self._state, self._state.on_replies.model_copy()
        for _ in range(_MAX_DECISIONS):
            if state.inbox:
                self._journal.record(e.Delivered())
            if problem := rules.reason_not_to_reply(state, before):
                return problem
            self._journal.record(e.ReplyStarted())
            step = await self._decisions.while_waiting()
            if isinstance(step, Failure):
                return None if self._is_over() else step.message
            if step.calls:
                await self._withdraw_all([state.calls[name] for name in step.calls])
            elif problem := await self._problem_with(step):
                self._journal.record(e.Corrected(text=f"That reply was not sent. {problem}"))
            else:
                self._journal.record(e.Replied(text=step.decision.text))
                return None
            if self._is_over():
                return None
        return f"The model gave no reply that could be used in {_MAX_DECISIONS} decisions."

    async def _problem_with(self, step: StepState) -> str | None:
        agent_spec, problem = self._state.agent_spec, step.decision.problem
        # The validators of an agent with an output type take that type, and a reply is text.
        if not (problem or agent_spec.output) and (agent_spec.evidence or agent_spec.validators):
            arguments = FinalAnswer(answer=step.decision.text).model_dump()
            checked = await self._activities.run_on_state(m.CHECK_ANSWER, "Check the reply", arguments)
            problem = checked.failure.message if checked.failure else None
        return "The calls ended meanwhile." if self._is_over() else problem

    async def _withdraw_all(self, requests: list[Call]) -> None:
        for request in requests:
            try:
                result = ToolResult(value=self._withdraw(request))
                self._journal.record(e.Returned(call=request.id, result=result, source="engine"))
            except Refused as refused:
                self._journal.record(e.Failed(call=request.id, failure=refused.failure))
        # If the withdrawal ends the last open call, the next decision gives the reply, and none is needed here.
        with contextlib.suppress(TimeoutError):
            await workflow.wait_condition(
                lambda: not any(call.withdrawn for call in open_calls(self._state).values()),
                timeout=_WITHDRAWAL_SECONDS,
                timeout_summary="Wait for the withdrawn calls to end",
            )

    def _withdraw(self, request: Call) -> dict[str, str]:
        state = self._state
        if request.tool != Withdraw.name:
            raise Refused(Failure(code="forbidden", message=_ONLY_WITHDRAW))
        action = parsed(Withdraw, request)
        if problem := reason_not_to_withdraw(state, action.call):
            raise Refused(Failure(code="not_withdrawn", message=problem))
        names = withdrawn_together(state, open_calls(state)[action.call])
        for name in names:
            self._journal.record(e.Withdrawn(call=name, reason=Mask(state).text(action.reason)))
        return {name: status_of(state, state.calls[name]) for name in names}
