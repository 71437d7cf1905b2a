"""What a run and its sub-agents did, read from their journals."""

import contextlib
from dataclasses import dataclass

from pydantic import ValidationError

from surefoot.activities.agent.grounding import Sources
from surefoot.activities.values.results import unpack
from surefoot.client.client import Client, internals
from surefoot.client.reader import RunHistory
from surefoot.client.views import Run
from surefoot.core import entries as e
from surefoot.core.base import Json, digest
from surefoot.core.built_ins import FinalAnswer, GiveUp, UpdatePlan
from surefoot.core.errors import SurefootError
from surefoot.core.state import Call
from surefoot.storage.store import Store


async def read_family(client: Client, run: str) -> list[RunHistory]:
    """The run's history first, and then those of its sub-agents."""
    histories = [await internals(client).reader.read(run)]
    for child in dict.fromkeys(entry.run for entry in histories[0].entries if isinstance(entry, e.ChildStarted)):
        with contextlib.suppress(SurefootError):  # The child is in the journal, but was never started.
            histories += await read_family(client, child)
    return histories


def ran(call: Call) -> bool:
    return call.result is not None or call.started_at is not None


@dataclass
class Observation:
    run: Run
    histories: list[RunHistory]

    @property
    def status(self) -> str:
        return "asleep" if self.run.asleep_until and self.run.status == "running" else self.run.status

    def calls(self) -> list[Call]:
        """Every call but those that end a run, in the order of their decisions."""
        timed = []
        for history in self.histories:
            first = {entry.call: entry.at for entry in reversed(history.entries) if isinstance(entry, e.CallEntry)}
            at = 0.0
            for call in history.calls.values():
                at = max(at, first.get(call.id, at))
                timed.append((at, call))
        ordered = sorted(timed, key=lambda pair: pair[0])
        return [call for _, call in ordered if call.tool not in (FinalAnswer.name, GiveUp.name)]

    def effects(self) -> list[Call]:
        """The writes that changed something or may have, without the calls that only start a sub-agent."""
        return [call for call in self.calls() if call.effect not in (None, "failed") and not call.children]

    def steps(self) -> list[bool]:
        """For each decision, whether it was a backtrack."""
        return [step for history in self.histories for step in _backtracks(history)]

    def unsupported(self, store: Store) -> list[str]:
        """The figures, ids and quotations of the answer that appear nowhere in the run's inputs or results."""
        if self.run.status != "ok":
            return []
        own = self.histories[0]
        said = [message.content for message in self.run.conversation if message.role == "user"]
        values: list[Json] = [*said, own.state.request.input, own.state.agent_spec.instructions]
        values += [memory.text for entry in own.entries if isinstance(entry, e.Recalled) for memory in entry.memories]
        for call in self.calls():
            values += [unpack(call.result, store), call.arguments] if call.result else []
            values += [call.failure.message] if call.failure else []
        final = FinalAnswer(answer=None)
        for call in own.calls.values():
            with contextlib.suppress(ValidationError):
                final = FinalAnswer.model_validate(call.arguments) if call.tool == FinalAnswer.name else final
        return Sources(values).unsupported(self.run.answer, final.derived, own.calls)


def _backtracks(history: RunHistory) -> list[bool]:
    steps: list[bool] = []
    seen: set[str] = set()
    planned = False
    for entry in history.entries:
        if isinstance(entry, e.Decided):
            calls = [history.calls[each.id] for each in entry.decision.calls if each.id in history.calls]
            digests = {digest(each.tool, each.arguments) for each in entry.decision.calls}
            plans = any(call.tool == UpdatePlan.name for call in calls)
            steps.append(
                any(call.failure and not ran(call) for call in calls) or bool(digests & seen) or (plans and planned)
            )
            seen, planned = seen | digests, planned or plans
        elif isinstance(entry, e.Corrected) and steps:
            steps[-1] = True
        elif isinstance(entry, e.Messaged):
            seen = set()
    return steps
