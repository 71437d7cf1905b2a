"""Prepares the packet for a decision: new messages, expired results, context providers, memories and the model."""

from temporalio import workflow

from surefoot.core import messages as m
from surefoot.core.agent_spec import Timing
from surefoot.core.calls import Proposal
from surefoot.core.entries import Compacted, ContextRequested, Delivered, Expired, Recalled, Routed, UndosShown
from surefoot.core.evidence import evidence_for, newly_expired
from surefoot.workflows.agent import rules
from surefoot.workflows.guard.calls import Calls
from surefoot.workflows.guard.parts import GuardParts


class Context:
    def __init__(self, guard: GuardParts, calls: Calls) -> None:
        self._journal = guard.journal
        self._state = guard.journal.state
        self._activities = guard.activities
        self._calls = calls

    async def prepare(self) -> None:
        state, agent_spec = self._state, self._state.agent_spec
        beginning = state.spent.steps == state.earlier.steps
        if has_messages := bool(state.inbox):
            self._journal.record(Delivered())
        if state.unseen_undos:
            self._journal.record(UndosShown())
        if expired := newly_expired(state, workflow.time()):
            self._journal.record(Expired(calls=expired))
        if due := [name for name in agent_spec.context if state.reaches(name) and (beginning or self._is_stale(name))]:
            calls = [Proposal(id=f"x{state.prepared + n}", tool=name) for n, name in enumerate(due, 1)]
            self._journal.record(ContextRequested(calls=calls))
            await self._calls.run_batch(state.batch)
        if beginning or has_messages:
            await self._recall()
        if agent_spec.route and agent_spec.small_model and beginning:
            await self._route(agent_spec.small_model)
        elif state.routed and state.routed.model and state.routed.until is None and rules.last_step_failed(state):
            self._journal.record(Routed(model=None, reason="A step of the small model's went wrong."))

    async def compact(self, cut: m.Compaction) -> None:
        """Replace old steps with a summary. If the summary fails, the state card still has the goal and the effects."""
        reply = None
        if cut.through > self._state.compacted:
            summary = f"Summarise steps {self._state.compacted + 1} to {cut.through}"
            reply = await self._ask_model(m.SUMMARISE, summary, dict(cut))
        text, usage = (reply.text, reply.usage) if reply else (None, None)
        self._journal.record(Compacted(through=cut.through, window=cut.window, summary=text, usage=usage))
        await self._recall()

    def _is_stale(self, provider: str) -> bool:
        found = evidence_for(self._state, self._state.context.get(provider, ""))
        return found is None or found.call.stale

    async def _recall(self) -> None:
        """A run goes on without its memories if their database is down."""
        if self._state.agent_spec.memory:
            report = await self._activities.run_on_state(m.RECALL, "Recall memories")
            if report.failure is None:
                self._journal.record(Recalled(memories=report.recalled))

    async def _route(self, small: str) -> None:
        if reply := await self._ask_model(m.ROUTE, "Choose a model", {}):
            simple = (reply.text or "").upper().strip(" .*\"'") == "SIMPLE"
            reason = f"{small} found the task {'simple' if simple else 'hard'}."
            self._journal.record(Routed(model=small if simple else None, reason=reason, usage=reply.usage))

    async def _ask_model(self, name: str, summary: str, arguments: dict[str, int]) -> m.TextReply | None:
        deciding = self._state.agent_spec.deciding
        timing = Timing(timeout=deciding.timeout, attempts=min(deciding.attempts, 2), backoff=deciding.backoff)
        request = m.BuiltinRequest(tail=self._journal.take_unsent(), arguments=arguments)
        reply = await self._activities.run(name, request, m.TextReply, timing, summary)
        return reply if isinstance(reply, m.TextReply) else None
