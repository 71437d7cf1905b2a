"""Gets the packet ready for a decision: messages, expiry, context providers, memories, and the choice of model."""

from temporalio import workflow

from surefoot.core import messages as m
from surefoot.core.agent_spec import Timing
from surefoot.core.entries import Compacted, ContextRequested, Delivered, Expired, Proposal, Recalled, Routed
from surefoot.core.evidence import evidence_for, newly_expired
from surefoot.workflows.guard import gate
from surefoot.workflows.guard.activities import Activities
from surefoot.workflows.guard.calls import Calls
from surefoot.workflows.guard.journal import Journal


class Context:
    def __init__(self, journal: Journal, dispatch: Activities, calls: Calls) -> None:
        self._journal = journal
        self._state = journal.state
        self._dispatch = dispatch
        self._calls = calls

    async def prepare(self) -> None:
        state, agent_spec = self._state, self._state.agent_spec
        beginning = state.spent.steps == state.earlier.steps
        if spoke := bool(state.inbox):
            self._journal.record(Delivered())
        if expired := newly_expired(state, workflow.time()):
            self._journal.record(Expired(calls=expired))
        if due := [name for name in agent_spec.context if state.reaches(name) and (beginning or self._stale(name))]:
            calls = [Proposal(id=f"x{state.prepared + n}", tool=name) for n, name in enumerate(due, 1)]
            self._journal.record(ContextRequested(calls=calls))
            await self._calls.perform()
        if beginning or spoke:
            await self._recall()
        if agent_spec.route and agent_spec.small_model and beginning:
            await self._route(agent_spec.small_model)
        elif state.routed and state.routed.model and state.routed.until is None and gate.went_wrong(state):
            self._journal.record(Routed(model=None, reason="A step of the small model's went wrong."))

    async def compact(self, cut: m.Compaction) -> None:
        """Only a whole summary is kept. With none, the state card still holds the goal, answers and effects."""
        aside = None
        if cut.through > self._state.compacted:
            summary = f"Summarise steps {self._state.compacted + 1} to {cut.through}"
            aside = await self._aside(m.SUMMARISE, summary, dict(cut))
        text, usage = (aside.text, aside.usage) if aside else (None, None)
        self._journal.record(Compacted(through=cut.through, window=cut.window, summary=text, usage=usage))
        await self._recall()

    def _stale(self, provider: str) -> bool:
        found = evidence_for(self._state, self._state.context.get(provider, ""))
        return found is None or found.call.stale

    async def _recall(self) -> None:
        """A run goes on without its memories if their database is down."""
        if self._state.agent_spec.memory:
            report = await self._dispatch.errand(m.RECALL, "Recall memories")
            if report.failure is None:
                self._journal.record(Recalled(memories=report.recalled))

    async def _route(self, small: str) -> None:
        if aside := await self._aside(m.ROUTE, "Choose a model", {}):
            simple = (aside.text or "").upper().strip(" .*\"'") == "SIMPLE"
            reason = f"{small} found the task {'simple' if simple else 'hard'}."
            self._journal.record(Routed(model=small if simple else None, reason=reason, usage=aside.usage))

    async def _aside(self, name: str, summary: str, arguments: dict[str, int]) -> m.TextReply | None:
        deciding = self._state.agent_spec.deciding
        timing = Timing(timeout=deciding.timeout, attempts=min(deciding.attempts, 2), backoff=deciding.backoff)
        errand = m.BuiltinRequest(tail=self._journal.take_unsent(), arguments=arguments)
        aside = await self._dispatch.run(name, errand, m.TextReply, timing, summary)
        return aside if isinstance(aside, m.TextReply) else None
