"""Parts of a run that `Run` leaves out: one step in full, and how each sub-agent stands."""

from surefoot.client.reader import RunHistory
from surefoot.client.views import CallView, run_view
from surefoot.core import entries as e
from surefoot.core.base import Record
from surefoot.core.errors import SurefootError
from surefoot.core.masking import masked_arguments


class Step(Record):
    run: str
    step: int
    decision: e.Decision
    calls: list[CallView]
    """With their outcomes. The engine's own, such as a fallback, are among them."""
    correction: str
    """Why its answer was not taken."""


class Child(Record):
    id: str
    call: str
    status: e.Status


def step_view(reading: RunHistory, number: int) -> Step:
    decided = [at for at, entry in enumerate(reading.entries) if isinstance(entry, e.Decided)]
    steps = reading.state.spent.steps
    first = steps - len(decided) + 1
    if not first <= number <= steps:
        known = f"Its steps are {first} to {steps}." if decided else "It has made no decision yet."
        raise SurefootError(f"The run {reading.state.run} has no step {number}. {known}")
    start, end = [*decided, len(reading.entries)][number - first : number - first + 2]
    entries = reading.entries[start:end]
    assert isinstance(entries[0], e.Decided)
    refusals = [entry.text for entry in entries if isinstance(entry, e.Corrected)] or [
        entry.problem or "" for entry in entries if isinstance(entry, e.Validated) and entry.what == "answer"
    ]
    mask, decision = reading.mask(), entries[0].decision
    if reading.state.agent_spec.has_secrets:
        calls = [
            call.model_copy(update={"arguments": masked_arguments(reading.state, call.tool, call.arguments)})
            for call in decision.calls
        ]
        decision = e.Decision.model_validate(
            mask.value(decision.model_copy(update={"calls": calls, "native": None}).model_dump())
        )
    return Step(
        run=reading.state.run,
        step=number,
        decision=decision,
        calls=[call for call in run_view(reading, None).calls if call.step == number],
        correction=mask.text(" ".join(refusals)),
    )


def child_views(reading: RunHistory, current: dict[str, e.Status]) -> list[Child]:
    ended = {entry.run: entry.status for entry in reading.entries if isinstance(entry, e.ChildEnded)} | current
    # A parent that was terminated hears no more, and its children are cancelled.
    unheard: e.Status = "running" if reading.open else "stopped"
    return [
        Child(id=run, call=call.id, status="needs_human" if run in reading.state.relayed else ended.get(run, unheard))
        for call in reading.calls.values()
        for run in call.children
    ]
