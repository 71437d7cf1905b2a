"""The loop of a guard's run: record each call that arrives, run the calls concurrently, and close when idle."""

import asyncio
from collections.abc import Callable

from temporalio import workflow

from surefoot.core import guard_calls as g
from surefoot.core.calls import Decision, Proposal
from surefoot.core.entries import CallEnded, Decided
from surefoot.core.model import Usage
from surefoot.core.run_outcomes import RunOutcome
from surefoot.workflows.caller.inbox import CallInbox
from surefoot.workflows.caller.resume import resume
from surefoot.workflows.caller.write_order import SingleCall, WriteOrder
from surefoot.workflows.guard.executor import LiveExecutor
from surefoot.workflows.guard.parts import GuardParts

# A busy run may always have a call in progress. At this length of history, new calls wait until the run rolls over.
_MAX_EVENTS = 8000


class CallerLoop:
    """The `Decider` of a guard's run."""

    def __init__(
        self, guard: GuardParts, executor: LiveExecutor, inbox: CallInbox, notices_starting: Callable[[], bool]
    ) -> None:
        self._notices_starting = notices_starting
        self._guard = guard
        self._state = guard.journal.state
        self._executor = executor
        self._inbox = inbox
        self._order = WriteOrder(guard)
        self._errors: list[Exception] = []
        self._running: dict[asyncio.Task[None], str] = {}
        self._active_at = 0.0

    def has_work(self) -> bool:
        return bool(self._inbox.requests)

    async def work(self, should_roll_over: Callable[[], bool]) -> None:
        state, inbox = self._state, self._inbox
        inbox.after_outcome.clear()
        for name in state.open_calls:
            self._start(name, resumed=True)
        idle = asyncio.create_task(self._close_when_idle())

        def is_full() -> bool:
            return should_roll_over() and self._guard.journal.history_size.events >= _MAX_EVENTS

        def can_roll_over() -> bool:
            # The workflow would wait for a notice to start, and an answer that arrived meanwhile would be lost.
            return should_roll_over() and not self._notices_starting() and all(map(self._only_waits, state.open_calls))

        while not (state.outcome or self._errors):
            if inbox.requests and not is_full():
                self._record(next(iter(inbox.requests)))
            elif can_roll_over():
                for task in self._running:
                    task.cancel()
                break
            else:
                await workflow.wait_condition(
                    lambda: bool(state.outcome or self._errors or (inbox.requests and not is_full()) or can_roll_over())
                )
        idle.cancel()
        if state.outcome:
            # A cancel also ends the calls that arrived before it.
            for key in [key for key in inbox.requests if key not in inbox.after_outcome and state.accepted_spec]:
                self._record(key)
            await workflow.wait_condition(lambda: bool(self._errors) or not state.open_calls)
        if self._errors:
            raise self._errors[0]

    def _record(self, key: str) -> None:
        request = self._inbox.requests.pop(key)
        name = f"c{self._state.proposed + 1}"
        call = Proposal(id=name, tool=request.tool, arguments=request.arguments, wire_id=key, reason=request.reason)
        decision = Decision(context="", model=g.CALLER, calls=[call], usage=Usage(usd=0))
        self._guard.journal.record(Decided(decision=decision))
        self._start(name, resumed=False)

    def _start(self, name: str, *, resumed: bool) -> None:
        task = asyncio.create_task(self._run(name, resumed=resumed))
        self._running[task] = name
        task.add_done_callback(self._running.pop)

    async def _run(self, name: str, *, resumed: bool) -> None:
        state = self._state
        try:
            if g.earlier_duplicate(state, name):
                await workflow.wait_condition(lambda: not g.earlier_duplicate(state, name))
            call = state.current_call(name)
            if call.tool not in state.agent_spec.tools and not state.outcome:
                await self._guard.intake.refresh()  # A deploy may have added the tool since the run began.
            if not resumed or await resume(self._guard, call):
                await SingleCall(self._guard, self._executor, self._order).run_batch([call.id])
            self._active_at = workflow.time()
            self._guard.journal.record(CallEnded(call=name))
        except Exception as error:
            # Nobody awaits this task. The loop raises the error, so that it fails the workflow task and is seen.
            self._errors.append(error)

    def _only_waits(self, name: str) -> bool:
        """Whether the call only waits, so that the next workflow can resume it from a checkpoint."""
        call = self._state.current_call(name)
        if ask := self._state.ask_about(call):
            return not self._guard.asks.is_being_answered(ask)
        return bool(
            (call.held and not call.in_flight) or self._order.is_blocked(call) or g.earlier_duplicate(self._state, name)
        )

    async def _close_when_idle(self) -> None:
        """One timer serves many calls. A timer for each call would add two events to its history."""
        state = self._state
        self._active_at = workflow.time()
        while not state.outcome:
            left = self._active_at + state.agent_spec.idle_timeout - workflow.time()
            if left > 0:
                await workflow.sleep(left, summary="Close when idle")
            elif state.open_calls or state.undos or self._inbox.requests:
                await workflow.wait_condition(lambda: not (state.open_calls or state.undos or self._inbox.requests))
            else:
                self._guard.journal.conclude(RunOutcome(status="ok"))
