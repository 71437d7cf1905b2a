"""Gets a decision from the model. It compacts a packet that is too long, and handles a model that gives no decision."""

from temporalio import workflow

from surefoot.core import messages as m
from surefoot.core.calls import Failure, OverCap
from surefoot.core.chat import deciding_timing
from surefoot.core.entries import Decided, FilesLeftOut, ModelUnavailable, Routed, Withheld
from surefoot.core.prompt.files import is_from_user
from surefoot.core.state import StepState
from surefoot.workflows.agent.context import Context
from surefoot.workflows.guard.asks import describe_rejection
from surefoot.workflows.guard.parts import GuardParts
from surefoot.workflows.guard.patches import patched

_MAX_OVERFLOWS = 3
_FALLBACK_SECONDS = 300
OUTAGE_SECONDS = 3600.0
_OUTAGE_PAUSE = 30.0
_TEMPORARY = ("retry", "timeout", "lost")


class Decisions:
    def __init__(self, guard: GuardParts, context: Context) -> None:
        self._journal = guard.journal
        self._state = guard.journal.state
        self._activities = guard.activities
        self._asks = guard.asks
        self._intake = guard.intake
        self._context = context
        self._turn_over_cap: int | None = None

    async def next(self) -> StepState | None:
        """The next step, or None if the run concluded instead."""
        state, overflows, tried = self._state, 0, dict[str, Failure]()
        await self._context.prepare()
        while not state.outcome:
            began = workflow.time()
            model = state.model(began)
            reply = await self._ask(model)
            if isinstance(reply, Failure):
                tried[model] = reply
                if not self._switch_model(model, reply, tried):
                    # Judge by the main model's failure, so that a broken fallback model does not end the wait.
                    if not await self._wait_out_outage(tried.get(state.agent_spec.model, reply), began):
                        await self._recover(reply)
                    tried.clear()
            elif reply.decision:
                self._journal.record(Decided(decision=reply.decision, seconds=workflow.time() - began))
                return state.steps[-1]
            elif reply.left_out:
                self._leave_out(reply.left_out)
            elif reply.over_cap and patched("pauses-and-caps", state.spent.steps):
                await self._handle_over_cap(reply.over_cap)
            elif (overflows := overflows + bool(reply.overflow)) > _MAX_OVERFLOWS:
                remedy = "Compaction did not help. Use a model with a larger window, or give the run fewer tools."
                self._journal.stop("context_overflow", f"{reply.overflow} {remedy}")
            elif reply.cut:
                await self._context.compact(reply.cut)
        return None

    def _leave_out(self, entry: FilesLeftOut) -> None:
        """A user must learn that the model did not see their file. For a tool's file, the model is told and goes on."""
        state = self._state
        names = [file.name for file in state.files if file.id in entry.files and is_from_user(state, file.id)]
        self._journal.record(entry)
        if names:
            later = f"Later turns go on without {'that file' if len(names) == 1 else 'those files'}."
            self._journal.fail(
                "model_error", f"The model could not be given {', '.join(names)}. {entry.reason} {later}"
            )

    async def while_waiting(self) -> StepState | Failure:
        """A decision while calls are open. A write may wait for it, so an outage or a cap ends it at once."""
        state, tried = self._state, dict[str, Failure]()
        while True:
            began = workflow.time()
            reply = await self._ask(model := state.model(began))
            if isinstance(reply, Failure):
                tried[model] = reply
                if not self._switch_model(model, reply, tried):
                    return reply
            elif reply.decision:
                seconds = workflow.time() - began
                self._journal.record(Decided(decision=reply.decision, while_waiting=True, seconds=seconds))
                return state.steps[-1]
            elif reply.left_out:  # The run must not fail while its calls wait. The packet tells the model instead.
                self._journal.record(reply.left_out)
            elif reply.over_cap:
                return Failure(code=m.OVER_CAP, message=reply.over_cap.message)
            # The step of the open calls must stay in the packet.
            elif (
                reply.cut
                and (through := min(reply.cut.through, state.calls[state.batch[0]].step - 1)) > state.compacted
            ):
                await self._context.compact(reply.cut.model_copy(update={"through": through}))
            else:
                return Failure(code="overflow", message="The open calls and the messages since do not fit the window.")

    async def _ask(self, model: str) -> m.DecideResult | Failure:
        state = self._state
        approved = self._turn_over_cap == state.earlier.steps
        deciding = m.DecideRequest(tail=self._journal.take_unsent(), model=model, over_cap_approved=approved)
        summary = f"Step {state.spent.steps + 1}: decide with {model}"
        return await self._activities.run(m.DECIDE, deciding, m.DecideResult, deciding_timing(state), summary)

    async def _handle_over_cap(self, over: OverCap) -> None:
        """An approval covers the rest of this turn, which the run's own budget still limits."""
        if not over.ask_for:
            self._journal.stop(m.OVER_CAP, over.message)
            return
        prompt = f"{over.message} Approve to let this run go on, or reject to stop it."
        if (answer := await self._asks.ask("blocked", "model", prompt)).verdict == "approved":
            self._turn_over_cap = self._state.earlier.steps
        else:
            self._journal.stop(m.OVER_CAP, f"{over.message} {describe_rejection(answer)}")

    def _switch_model(self, model: str, failure: Failure, tried: dict[str, Failure]) -> bool:
        agent_spec = self._state.agent_spec
        other = next(
            (name for name in (agent_spec.model, agent_spec.fallback_model) if name and name not in tried), None
        )
        # If the main model rejects the request as bad, that is no outage. Another model's answer would hide the fault.
        is_bad_request = failure.code in ("fatal", "overflow", "filtered")
        if other is None or self._state.outcome or (is_bad_request and model == agent_spec.model):
            return False
        reason = f"{model} gave no decision: {failure.message}"
        if other == agent_spec.model:
            self._journal.record(Routed(model=None, reason=reason))
        else:
            self._journal.record(Routed(model=other, reason=reason, until=workflow.time() + _FALLBACK_SECONDS))
        return True

    async def _wait_out_outage(self, failure: Failure, began: float) -> bool:
        """Pause before the next round of attempts. Returns False if the run should not try again."""
        state, agent_spec = self._state, self._state.agent_spec
        waits = agent_spec.waits_out_outage
        if waits is None:
            waits = (agent_spec.deciding.attempts, agent_spec.deciding.backoff) == (6, 1)
        if not waits or failure.code not in _TEMPORARY or not patched("wait-out-outage", state.spent.steps):
            return False
        gives_up_at = state.outage.gives_up_at if state.outage else workflow.time() + OUTAGE_SECONDS
        if began >= gives_up_at:
            return False
        if not state.outage or state.outage.reason != failure.message:
            self._journal.record(ModelUnavailable(reason=failure.message, gives_up_at=gives_up_at))
        # The jitter keeps a fleet of runs from returning to the model at the same moment.
        pause = max(failure.retry_after or 0, _OUTAGE_PAUSE / 2) + workflow.random().random() * _OUTAGE_PAUSE / 2
        await self._activities.sleep(pause, f"The model is unavailable: {failure.message}")
        return True

    async def _recover(self, failure: Failure) -> None:
        if failure.code == "blocked":
            prompt = f"The model cannot be used: {failure.message} Approve to try again, or reject to stop the run."
            answer = await self._asks.ask("blocked", "model", prompt)
            if answer.verdict == "approved":
                # The remedy may have been to start the worker with another model.
                await self._intake.refresh()
            else:
                self._journal.stop(
                    "blocked", f"The model cannot be used: {failure.message} {describe_rejection(answer)}"
                )
        elif failure.code == "filtered":
            self._journal.record(Withheld())
            self._journal.fail("model_error", f"{failure.message} Later turns leave out what was new in that request.")
        elif failure.code == "overflow":
            self._journal.stop("context_overflow", failure.message)
        elif failure.code == "fatal":
            self._journal.fail("model_error", failure.message)
        else:
            tried = "an hour" if self._state.outage else f"{self._state.agent_spec.deciding.attempts} attempts"
            self._journal.fail("model_unavailable", f"No decision after {tried}. {failure.message}")
