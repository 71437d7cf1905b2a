"""Parts of a run that `Run` leaves out: one step in full, and how each sub-agent stands."""

from collections.abc import Sequence

from surefoot.client.reader import RunHistory
from surefoot.client.run_views import run_view
from surefoot.client.views import CallView
from surefoot.core import entries as e
from surefoot.core.base import Record
from surefoot.core.calls import Decision
from surefoot.core.errors import SurefootError
from surefoot.core.masking import masked_arguments
from surefoot.core.run_outcomes import Status


class Step(Record):
    """One decision of the model, and what became of its calls."""

    run: str
    step: int
    decision: Decision
    calls: list[CallView]
    """The step's calls with their outcomes, including those that the engine added, such as a fallback."""
    correction: str
    """Why the engine did not accept the step's answer."""


class Child(Record):
    """The run of a sub-agent, with the id of the call that started it."""

    id: str
    call: str
    status: Status


def no_such_step(run: str, step: int, steps: Sequence[int]) -> str:
    known = f"Its steps are {steps[0]} to {steps[-1]}." if steps else "It has made no decision yet."
    return f"The run {run} has no step {step}. {known}"


def step_view(history: RunHistory, number: int) -> Step:
    decided = [at for at, entry in enumerate(history.entries) if isinstance(entry, e.Decided)]
    steps = history.state.spent.steps
    first = steps - len(decided) + 1
    if not first <= number <= steps:
        raise SurefootError(no_such_step(history.state.run, number, range(first, steps + 1)))
    start, end = [*decided, len(history.entries)][number - first : number - first + 2]
    entries = history.entries[start:end]
    assert isinstance(entries[0], e.Decided)
    refusals = [entry.text for entry in entries if isinstance(entry, e.Corrected)] or [
        entry.problem or "" for entry in entries if isinstance(entry, e.Validated) and entry.what == "answer"
    ]
    mask, decision = history.mask(), entries[0].decision
    if history.state.agent_spec.has_secrets:
        calls = [
            call.model_copy(update={"arguments": masked_arguments(history.state, call.tool, call.arguments)})
            for call in decision.calls
        ]
        decision = Decision.model_validate(
            mask.value(decision.model_copy(update={"calls": calls, "native": None}).model_dump())
        )
    return Step(
        run=history.state.run,
        step=number,
        decision=decision,
        calls=[call for call in run_view(history, None).calls if call.step == number],
        correction=mask.text(" ".join(refusals)),
    )


def child_views(history: RunHistory, current: dict[str, Status]) -> list[Child]:
    ended = {entry.run: entry.status for entry in history.entries if isinstance(entry, e.ChildEnded)} | current
    # A terminated parent never records how its children ended, but Temporal cancels them.
    fallback: Status = "running" if history.open else "stopped"
    return [
        Child(
            id=run, call=call.id, status="needs_human" if run in history.state.child_asks else ended.get(run, fallback)
        )
        for call in history.calls.values()
        for run in call.children
    ]
