"""Gets the agent's spec from a worker: when a run starts, and again when a deploy has changed the agent."""

from collections import Counter
from dataclasses import dataclass, field

from temporalio import workflow

from surefoot.core import messages as m
from surefoot.core.agent_spec import Timing
from surefoot.core.calls import Failure
from surefoot.core.entries import SpecAccepted
from surefoot.core.names import ID_CHECKED
from surefoot.core.state import Call, GuardState
from surefoot.workflows.guard.activities import Activities
from surefoot.workflows.guard.journal import Journal

_TIMING = Timing(timeout=10, attempts=10, backoff=0.5)
_MAX_REFRESHES = 8


@dataclass
class Intake:
    journal: Journal
    state: GuardState
    activities: Activities
    spec_overrides: dict[str, object]
    removed_tools: set[str] = field(default_factory=set)
    """The tools that the run knows of, and that the worker which answered last does not have."""
    _refreshes: Counter[str] = field(default_factory=Counter)

    async def accept(self) -> None:
        intake = m.IntakeRequest(request=self.state.request, id_checked=workflow.memo_value(ID_CHECKED, False) is True)
        if failure := await self._fetch(intake, "Validate the request", cancel_on_stop=True):
            self.journal.fail("invalid_request" if failure.code == "refused" else "intake_failed", failure.message)

    async def refresh(self, call: Call | None = None, *, only_tool: str | None = None) -> bool:
        """Get the spec again. The tries for one call are limited, because old and new workers may both be serving.

        With `only_tool`, the run takes that tool's new definition, and keeps its instructions, model and version.
        """
        if call:
            self._refreshes[call.id] += 1
            count = self._refreshes[call.id]
            if count > _MAX_REFRESHES:
                return False
            if count > 1:
                await self.activities.sleep(_TIMING.delay_after(count - 1), "Workers disagree about the agent")
        request = self.state.request.model_copy(update={"goal": "(unchanged)", "input": None})
        return not await self._fetch(
            m.IntakeRequest(request=request, refresh=True), "Read the agent again", only_tool, cancel_on_stop=False
        )

    def reset_refreshes(self, call: Call) -> None:
        del self._refreshes[call.id]

    async def _fetch(
        self, intake: m.IntakeRequest, summary: str, only_tool: str | None = None, *, cancel_on_stop: bool
    ) -> Failure | None:
        accepted = await self.activities.run(
            m.INTAKE, intake, m.IntakeResult, _TIMING, summary, cancel_on_stop=cancel_on_stop
        )
        if isinstance(accepted, Failure):
            return accepted
        agent_spec = accepted.agent_spec
        if before := self.state.accepted_spec:
            # Calls and effects may name a tool that was removed. So its definition stays, and is no longer offered.
            gone = (tool for name, tool in before.tools.items() if name not in agent_spec.tools)
            kept = {tool.name: tool.model_copy(update={"offered": False}) for tool in gone}
            self.removed_tools = set(kept)
            agent_spec = agent_spec.model_copy(update={"tools": agent_spec.tools | kept})
            if only_tool:
                tools = before.tools | {only_tool: agent_spec.tools[only_tool]}
                agent_spec = before.model_copy(update={"tools": tools, "version": before.version_label()})
        agent_spec = agent_spec.model_copy(update=self.spec_overrides)
        if agent_spec != before or not self.state.is_accepted:
            self.journal.record(SpecAccepted(agent_spec=agent_spec, nonce=accepted.nonce))
        return None
