"""A run step by step from its histories alone, and whether today's code still makes the same of them."""

import json
import re
from collections import defaultdict

from temporalio.api.enums.v1 import EventType
from temporalio.client import WorkflowHistory
from temporalio.converter import DataConverter

from surefoot.client.exports import Carried, Execution, Export
from surefoot.client.parts import Step
from surefoot.client.reader import RunHistory
from surefoot.client.replay import Replayed, replay
from surefoot.client.trace import Tracer
from surefoot.client.views import Run, run_view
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
    """Of the packet as it is built today. `decision.context` is the one that was recorded."""
    events: list[dict[str, Json]]
    """The trace from this decision up to the next."""


class ReplayedRun(Record):
    run: Run
    """As far as it replays."""
    executions: int
    steps: list[ReplayedStep]


class Replay(Record):
    run: str
    ok: bool
    problems: list[str]
    """Each place where a history does not replay, or a packet is not the one that the model saw."""
    missing: list[str]
    runs: list[ReplayedRun]
    """The run, and then its sub-agents."""


async def play(export: Export) -> Replay:
    store, runs, problems, missing = Carried(export), [], [], list(export.missing)
    for run, parts in export.runs.items():
        reading, broken = await _read(parts, converter(store))
        steps = _steps(reading, export) if reading.entries else []
        if wrong := [step for step in steps if step.digest != step.decision.context]:
            later = f" So do those of {len(wrong) - 1} later steps." if wrong[1:] else ""
            problems.append(
                f"{run}, step {wrong[0].step}: the rebuilt packet differs from the one that the model saw. "
                f"Its digest is {wrong[0].digest}, and {wrong[0].decision.context} was recorded.{later}"
            )
        if broken:
            problems.append(f"{run}, after step {reading.state.spent.steps}: {broken}")
        first = reading.state.origin.step if reading.state.origin else 1
        if steps and steps[0].step > first:
            missing.append(f"The steps of {run} before {steps[0].step} are no longer on the server.")
        if reading.entries:
            runs.append(ReplayedRun(run=run_view(reading, None), executions=len(parts), steps=steps))
    return Replay(run=export.run, ok=not problems, problems=problems, missing=missing, runs=runs)


async def _read(parts: list[Execution], converter: DataConverter) -> tuple[RunHistory, str | None]:
    reading = RunHistory(parts[-1].workflow, "")
    for part in parts:
        history = part.events()
        try:
            reading.add(await replay(history, part.execution, converter))
        except SurefootError as error:
            good, event = await _as_far_as_it_goes(history, part.execution, converter)
            if good:
                reading.add(good)
            return reading, f"from event {event} of execution {part.execution}. {_plainly(str(error))}"
    return reading, None


def _plainly(error: str) -> str:
    """Temporal gives its reason inside a dump of the whole failure."""
    reason = re.search(r'message: "((?:[^"\\]|\\.)*)"', error)
    return f"{reason[1].rstrip('.')}. Use the version of Surefoot that the run's worker had." if reason else error


async def _as_far_as_it_goes(
    history: WorkflowHistory, execution: str, converter: DataConverter
) -> tuple[Replayed | None, int]:
    """The longest start of the history that replays, and the id of the event after it."""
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


def _steps(reading: RunHistory, export: Export) -> list[ReplayedStep]:
    calls = defaultdict(list)
    for call in run_view(reading, None).calls:
        calls[call.step].append(call)
    state, tracer = State(), Tracer(reading)
    steps: list[ReplayedStep] = []
    for entry in reading.entries:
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
            event["result"] = json.loads(Carried(export).get(name))
        if steps:
            steps[-1].events.append(event)
            if isinstance(entry, e.Corrected):
                steps[-1] = steps[-1].model_copy(update={"correction": entry.text})
    return steps
