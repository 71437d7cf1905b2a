"""The model's loop: decide, and then either run the decision's calls or judge its answer."""

import asyncio
import contextlib
from collections.abc import Callable

from temporalio import workflow

from surefoot.workflows.agent import rules
from surefoot.workflows.agent.answers import Answers, ends_the_run
from surefoot.workflows.agent.context import Context
from surefoot.workflows.agent.decisions import Decisions
from surefoot.workflows.agent.replies import Replies
from surefoot.workflows.guard.calls import Calls
from surefoot.workflows.guard.parts import GuardParts


class ModelLoop:
    """The `Decider` of an agent's run."""

    def __init__(self, guard: GuardParts, calls: Calls) -> None:
        self._journal = guard.journal
        self._state = guard.journal.state
        self._calls = calls
        self._decisions = Decisions(guard, Context(guard, calls))
        self._answers = Answers(guard)
        self._replies = Replies(guard, calls, self._decisions)

    def has_work(self) -> bool:
        return self._state.wake

    async def work(self, should_roll_over: Callable[[], bool]) -> None:
        clock = asyncio.create_task(self._enforce_seconds())
        while not self._state.outcome:
            if outcome := rules.reason_to_stop(self._state):
                self._journal.conclude(outcome)
            elif should_roll_over():
                break
            elif self._state.undos:
                await workflow.wait_condition(lambda: not self._state.undos or self._state.outcome is not None)
            elif step := await self._decisions.next():
                if ends_the_run(step):
                    await self._answers.finish(step)
                    continue
                if outcome := rules.overspent(self._state):
                    self._journal.conclude(outcome)
                if self._state.agent_spec.while_waiting == "reply":
                    await self._replies.run_batch()
                else:
                    await self._calls.run_batch(self._state.batch)
        clock.cancel()

    async def _enforce_seconds(self) -> None:
        """Stop the run when it has used its budget of seconds. Time that the run spends waiting does not count."""
        state = self._state
        while not state.outcome and (budget := state.agent_spec.budget.seconds) is not None:
            if (left := budget - state.worked(workflow.time()) + state.earlier.seconds) <= 0:
                self._journal.stop("budget_seconds", f"The run used its budget of {budget:g} seconds.")
                return
            with contextlib.suppress(TimeoutError):
                await workflow.wait_condition(
                    lambda: bool(state.waiting or state.outcome), timeout=left, timeout_summary="Budget of seconds"
                )
            await workflow.wait_condition(lambda: not state.waiting or state.outcome is not None)
