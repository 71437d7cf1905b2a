"""Fixes the agent's contract at the start of a run, and again when the agent is found to have changed."""

from collections import Counter

from temporalio import workflow

from surefoot.core import messages as m
from surefoot.core.agent_spec import Timing
from surefoot.core.entries import Failure, SpecAccepted
from surefoot.core.request import ID_CHECKED
from surefoot.core.state import Call
from surefoot.workflows.guard.activities import Activities
from surefoot.workflows.guard.journal import Journal

_TIMING = Timing(timeout=10, attempts=10, backoff=0.5)
_MAX_REFRESHES = 8


class Intake:
    def __init__(self, journal: Journal, dispatch: Activities) -> None:
        self._journal = journal
        self._state = journal.state
        self._dispatch = dispatch
        self._refreshes: Counter[str] = Counter()
        self.removed_tools: set[str] = set()
        """Those that the run knows, and that the worker which answered last does not have."""

    async def accept(self) -> None:
        intake = m.IntakeRequest(request=self._state.request, id_checked=workflow.memo_value(ID_CHECKED, False) is True)
        if failure := await self._fetch(intake, "Validate the request", cancel_on_stop=True):
            self._journal.fail("invalid_request" if failure.code == "refused" else "intake_failed", failure.message)

    async def refresh(self, call: Call | None = None) -> bool:
        """Take the worker's contract. Bounded for a call, since old and new workers may take turns for a while."""
        if call:
            self._refreshes[call.id] += 1
            count = self._refreshes[call.id]
            if count > _MAX_REFRESHES:
                return False
            if count > 1:
                await self._dispatch.pause(_TIMING.pause(count - 1), "Workers disagree about the agent")
        request = self._state.request.model_copy(update={"goal": "(unchanged)", "input": None})
        return not await self._fetch(
            m.IntakeRequest(request=request, refresh=True), "Read the agent again", cancel_on_stop=False
        )

    def reset_refreshes(self, call: Call) -> None:
        del self._refreshes[call.id]

    async def _fetch(self, intake: m.IntakeRequest, summary: str, *, cancel_on_stop: bool) -> Failure | None:
        accepted = await self._dispatch.run(
            m.INTAKE, intake, m.IntakeResult, _TIMING, summary, cancel_on_stop=cancel_on_stop
        )
        if isinstance(accepted, Failure):
            return accepted
        agent_spec = accepted.agent_spec
        if before := self._state.accepted_spec:
            # A tool that has gone keeps its card, unoffered, for the sake of the calls and effects that name it.
            gone = (card for name, card in before.tools.items() if name not in agent_spec.tools)
            kept = {card.name: card.model_copy(update={"offered": False}) for card in gone}
            self.removed_tools = set(kept)
            agent_spec = agent_spec.model_copy(update={"cards": agent_spec.tools | kept})
        origin = self._state.origin
        if origin and origin.instructions is not None:
            agent_spec = agent_spec.model_copy(update={"instructions": origin.instructions})
        if agent_spec != before or (origin and not origin.contracted):
            self._journal.record(SpecAccepted(agent_spec=agent_spec, nonce=accepted.nonce))
        return None
