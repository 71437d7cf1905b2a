"""Builds the view of a run from its history, with its secrets masked."""

import time
from typing import Literal

from surefoot.client.ask_views import open_asks, queued_signals
from surefoot.client.reader import RunHistory
from surefoot.client.views import CallView, Effect, IgnoredSignal, Message, Run, Usage, file_views, utc_time
from surefoot.core import entries as e
from surefoot.core.asks import StoredAsk
from surefoot.core.base import Json
from surefoot.core.built_ins import FinalAnswer, GiveUp
from surefoot.core.calls import UNCONFIRMED
from surefoot.core.effects import count_in_effect, effect_of, undoable
from surefoot.core.fold_files import files_in
from surefoot.core.masking import Mask, describe_call, masked, masked_arguments, masked_result
from surefoot.core.memo import hold_reason
from surefoot.core.names import run_of
from surefoot.core.prompt.state_card import state_card
from surefoot.core.run_outcomes import RunOutcome
from surefoot.core.state import Call, State

_ENDINGS = (FinalAnswer.name, GiveUp.name)


def _masked_fields(state: State, call: Call, mask: Mask) -> dict[str, Json]:
    result = mask.value(masked_result(state, call.tool, call.result.value)) if call.result else None
    arguments = masked_arguments(state, call.tool, call.arguments)
    own = state.accepted_spec is not None and call.tool in state.accepted_spec.tools
    return {"arguments": arguments if own else mask.value(arguments), "result": result}


def effect_view(state: State, call: Call, mask: Mask) -> Effect:
    failure = call.unknown_cause or call.failure
    return Effect(
        **dict(effect_of(call)) | _masked_fields(state, call, mask),
        undoable=undoable(state, call),
        origin=_origin(call),
        approved_by=call.approval.by if call.approval else None,
        note=mask.text(failure.message if failure else call.note),
    )


def run_view(history: RunHistory, link: str | None) -> Run:
    state, workflow = history.state, history.workflow
    outcome, spent, mask = state.outcome, state.spent, history.mask()
    seconds = round(state.worked(history.entries[-1].at) + _seconds_finishing_writes(history), 3)
    secret_input = state.accepted_spec.secret_input if state.accepted_spec else [[]]
    return Run(
        id=state.run,
        agent=state.agent,
        goal=mask.text(state.request.goal),
        status=state.status,
        stop_reason=outcome.reason if outcome else None,
        stop_detail=(mask.text(outcome.detail) or None) if outcome else None,
        answer=mask.value(outcome.answer) if outcome else None,
        started_at=utc_time(state.started_at),
        closed_at=None if state.closed_at is None else utc_time(state.closed_at),
        held=mask.value(hold_reason(state)),
        pending=open_asks(history),
        effects=[effect_view(state, call, mask) for call in state.written()],
        usage=Usage(**dict(spent) | {"usd": spent.usd if spent.steps else None, "seconds": seconds}),
        calls=[_call_view(call, history, mask) for call in history.calls.values() if call.tool not in _ENDINGS],
        ignored=[
            IgnoredSignal.model_validate(dict(entry) | {"reason": mask.text(entry.reason)})
            for entry in history.entries
            if isinstance(entry, e.SignalIgnored)
        ],
        conversation=[
            message.model_copy(update={"content": mask.value(message.content)})
            for entry in history.entries
            if (message := _message(entry))
        ],
        card=mask.value(state_card(_without_secrets(state))) if state.accepted_spec else {},
        warnings=[mask.text(warning) for warning in [*_warnings(state), *history.warnings]],
        user=state.request.user,
        tenant=state.request.tenant,
        version=state.accepted_spec.version_label() if state.accepted_spec else None,
        role=state.request.role,
        started_by=state.request.by,
        environment=state.environment if state.accepted_spec else state.request.environment,
        parent=run_of(state.request.parent.workflow) if state.request.parent else None,
        forked_from=state.origin.run if state.origin else None,
        workspace={name: item.version for name, item in state.workspace.items()},
        asleep_until=utc_time(state.asleep_until) if state.asleep_until else None,
        model=state.accepted_spec.model if state.accepted_spec else None,
        workflow=workflow,
        link=link,
        in_effect=0 if history.open else count_in_effect(state),
        waits_for_worker=history.stalled,
        input=mask.value(masked(state.request.input, secret_input)),
        guard=bool(state.request.guard),
        queued_signals=queued_signals(history),
        files=file_views(files_in(history.entries, state)),
    )


def _seconds_finishing_writes(history: RunHistory) -> float:
    """The state's clock stops when a run concludes, but the run still waits for its writes in progress."""
    seconds, concluded_at = 0.0, 0.0
    running: set[str] = set()
    for entry in history.entries:
        if isinstance(entry, e.Attempted) and entry.action == "do" and not concluded_at:
            running.add(entry.call)
        elif isinstance(entry, e.Concluded):
            concluded_at = concluded_at or entry.at
        elif isinstance(entry, e.Continued):
            concluded_at = 0
        elif isinstance(entry, e.Returned | e.Failed | e.OutcomeUnknown | e.NotApplied) and entry.call in running:
            running.remove(entry.call)
            if concluded_at:
                seconds, concluded_at = seconds + entry.at - concluded_at, entry.at
    return seconds


def _without_secrets(state: State) -> State:
    """Mask secrets before the state card is rendered, because a short secret cannot be found in its text."""

    def hidden(call: Call) -> Call:
        result = call.result and call.result.model_copy(
            update={"value": masked_result(state, call.tool, call.result.value)}
        )
        return call.model_copy(
            update={"arguments": masked_arguments(state, call.tool, call.arguments), "result": result}
        )

    if not state.agent_spec.has_secrets:
        return state
    return state.model_copy(update={"calls": {name: hidden(call) for name, call in state.calls.items()}})


def _message(entry: e.Entry) -> Message | None:
    match entry:
        case e.Requested():
            files = file_views(entry.request.files)
            return Message(role="user", content=entry.request.goal, at=utc_time(entry.at), files=files)
        case e.Messaged() | e.Answered(verdict="answered"):
            return Message(role="user", content=entry.text, at=utc_time(entry.at), files=file_views(entry.files))
        case e.Asked(ask=StoredAsk(kind="question")):
            return Message(role="agent", content=entry.ask.prompt, at=utc_time(entry.at))
        case e.Replied():
            return Message(role="agent", content=entry.text, at=utc_time(entry.at))
        case e.Concluded(outcome=RunOutcome(status="ok")):
            return Message(role="agent", content=entry.outcome.answer, at=utc_time(entry.at))
    return None


def _call_view(call: Call, history: RunHistory, mask: Mask) -> CallView:
    return CallView(
        id=call.id,
        step=call.step,
        tool=call.tool,
        **_masked_fields(history.state, call, mask),
        reason=mask.text(call.proposal.reason),
        state=_call_state(call),
        held=mask.value(call.held) if call.id in history.state.holds else None,
        origin=_origin(call),
        error=call.failure.code if call.failure else None,
        message=mask.text(call.failure.message) if call.failure else "",
        children=list(call.children),
        progress=mask.value(history.progress.get(call.id)),
        finished_at=utc_time(call.finished_at) if call.finished_at else None,
        expires_at=utc_time(call.expires_at) if call.expires_at else None,
    )


def _call_state(call: Call) -> Literal["waiting", "running", "ok", "failed", "refused", "withdrawn"]:
    started = call.started_at is not None
    if not call.finished:
        return "running" if started and not call.held else "waiting"
    if call.result or started:
        return "ok" if call.result else "failed"
    return "withdrawn" if call.failure and call.failure.code == "withdrawn" else "refused"


def _origin(call: Call) -> Literal["own", "stub", "inherited"]:
    return "own" if call.own else "stub" if call.source == "stub" else "inherited"


def _warnings(state: State) -> list[str]:
    warnings = [step.decision.warning for step in state.steps if step.decision.warning][-1:]
    if outage := state.outage:
        until = utc_time(outage.gives_up_at)
        warnings.append(f"The model is unavailable, and the run keeps trying until {until:%H:%M} UTC. {outage.reason}")
    warnings += [f"{name} is held. {reason}" for name, reason in list(state.holds.items())[:10]]
    warnings += [
        f"The undo of {call.id} waits until {utc_time(call.settles_at):%H:%M:%S} UTC, because an interrupted attempt "
        "at that write could still take effect."
        for call in state.written()
        if call.in_effect and (state.rollbacks or call.id in state.undos) and call.settles_at > time.time()
    ]
    unconfirmed = [call for call in state.written() if call.unconfirmed]
    return warnings + [f"{call.id} {describe_call(state, call)} failed. {UNCONFIRMED}" for call in unconfirmed]
