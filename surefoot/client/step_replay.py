"""Replays an exported run step by step, and reports where this version of Surefoot differs from the recording."""

import json
import re
from collections import defaultdict

from temporalio.api.enums.v1 import EventType
from temporalio.client import WorkflowHistory
from temporalio.converter import DataConverter

from surefoot.client.details import Step
from surefoot.client.exports import Execution, Export, ExportedStore
from surefoot.client.reader import RunHistory
from surefoot.client.replay import Replayed, replay
from surefoot.client.run_views import run_view
from surefoot.client.trace import Tracer
from surefoot.client.views import Run
from surefoot.core import entries as e
from surefoot.core.base import Json, Record
from surefoot.core.errors import SurefootError
from surefoot.core.fold import apply
from surefoot.core.model import Packet
from surefoot.core.prompt.packet import build, version
from surefoot.core.state import State
from surefoot.storage.payloads import converter


class ReplayedStep(Step):
    packet: Packet
    digest: str
    """The digest of the packet as this version builds it. `decision.context` is the digest that was recorded."""
    events: list[dict[str, Json]]
    """The trace from this decision up to the next."""


class ReplayedRun(Record):
    run: Run
    """The run, up to the last event that replays."""
    executions: int
    steps: list[ReplayedStep]


class Replay(Record):
    """The steps of a run and its sub-agents, built again from history with no model or tool."""

    run: str
    ok: bool
    problems: list[str]
    """Each place where a history does not replay, or a packet is not the one that the model saw."""
    missing: list[str]
    runs: list[ReplayedRun]
    """The run first, and then its sub-agents."""


async def replay_steps(export: Export) -> Replay:
    store, runs, problems, missing = ExportedStore(export), [], [], list(export.missing)
    for run, parts in export.runs.items():
        history, broken = await _read(parts, converter(store))
        # A guard has no model, so its run has no packets to rebuild.
        steps = _steps(history, export) if history.entries and not history.state.request.guard else []
        if wrong := [step for step in steps if step.digest != step.decision.context]:
            later = f" So do those of {len(wrong) - 1} later steps." if wrong[1:] else ""
            problems.append(
                f"{run}, step {wrong[0].step}: the rebuilt packet differs from the one that the model saw. "
                f"Its digest is {wrong[0].digest}, and {wrong[0].decision.context} was recorded.{later}"
            )
        if broken:
            problems.append(f"{run}, after step {history.state.spent.steps}: {broken}")
        first = history.state.origin.step if history.state.origin else 1
        if steps and steps[0].step > first:
            missing.append(f"The steps of {run} before {steps[0].step} are no longer on the server.")
        if history.entries:
            runs.append(ReplayedRun(run=run_view(history, None), executions=len(parts), steps=steps))
    return Replay(run=export.run, ok=not problems, problems=problems, missing=missing, runs=runs)


async def _read(parts: list[Execution], converter: DataConverter) -> tuple[RunHistory, str | None]:
    history = RunHistory(parts[-1].workflow, "")
    for part in parts:
        events = part.events()
        try:
            history.add(await replay(events, part.execution, converter))
        except SurefootError as error:
            good, event = await _longest_replayable_prefix(events, part.execution, converter)
            if good:
                history.add(good)
            return history, f"from event {event} of execution {part.execution}. {_failure_reason(str(error))}"
    return history, None


def _failure_reason(error: str) -> str:
    """Extract the reason from Temporal's dump of the whole failure."""
    reason = re.search(r'message: "((?:[^"\\]|\\.)*)"', error)
    return f"{reason[1].rstrip('.')}. Use the version of Surefoot that the run's worker had." if reason else error


async def _longest_replayable_prefix(
    history: WorkflowHistory, execution: str, converter: DataConverter
) -> tuple[Replayed | None, int]:
    """Find the longest prefix that replays, by bisection. Return it with the id of the next event."""
    events = list(history.events)
    ends = [n for n, event in enumerate(events) if event.event_type == EventType.EVENT_TYPE_WORKFLOW_TASK_SCHEDULED]
    good, length = None, 0
    while ends:
        middle = len(ends) // 2
        try:
            good = await replay(WorkflowHistory(history.workflow_id, events[: ends[middle]]), execution, converter)
            length, ends = ends[middle], ends[middle + 1 :]
        except SurefootError:
            ends = ends[:middle]
    return good, length + 1


def _steps(history: RunHistory, export: Export) -> list[ReplayedStep]:
    calls = defaultdict(list)
    for call in run_view(history, None).calls:
        calls[call.step].append(call)
    state, tracer = State(), Tracer(history)
    steps: list[ReplayedStep] = []
    for entry in history.entries:
        if isinstance(entry, e.Decided):
            packet = build(state)
            steps.append(
                ReplayedStep(
                    run=state.run,
                    step=packet.step,
                    decision=entry.decision,
                    calls=calls[packet.step],
                    correction="",
                    packet=packet,
                    digest=version(packet),
                    events=[],
                )
            )
        apply(state, entry)
        event = tracer.event(entry)
        if isinstance(entry, e.Returned) and (name := entry.result.stored) and name in export.stored:
            event["result"] = json.loads(ExportedStore(export).get(name))
        if steps:
            steps[-1].events.append(event)
            if isinstance(entry, e.Corrected):
                steps[-1] = steps[-1].model_copy(update={"correction": entry.text})
    return steps
