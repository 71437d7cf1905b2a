"""A run as its users see it. `model_dump(mode="json")` of a `Run` is what `show --json` prints."""

from datetime import UTC, datetime
from typing import Literal

from surefoot.client.reader import RunHistory
from surefoot.core import entries as e
from surefoot.core import messages
from surefoot.core.base import Arguments, Json, Record, Risk
from surefoot.core.built_ins import FinalAnswer, GiveUp
from surefoot.core.effects import effect_of, undoable
from surefoot.core.masking import Mask, describe_call, masked_arguments, masked_result
from surefoot.core.memo import short_goal
from surefoot.core.prompt.state_card import state_card
from surefoot.core.request import run_of
from surefoot.core.signals import AskResponse
from surefoot.core.state import Call, State

_ENDINGS = (FinalAnswer.name, GiveUp.name)


class Basis(Record):
    """A tool result that is evidence for an ask."""

    id: str
    tool: str
    read_at: datetime
    expires_at: datetime | None


class Ask(Record):
    id: str
    run: str
    workflow: str
    """The Temporal workflow to signal: the run's id, or RUN~2 and so on once it has been reopened."""
    agent: str
    goal: str
    """The run's goal, as one line of at most 200 bytes."""
    kind: e.AskKind
    subject: e.Subject
    """What the ask is about. Only an `approval` whose subject is `call` asks whether a call may run."""
    prompt: str
    call: str | None
    tool: str | None
    arguments: Arguments
    reason: str
    """The reason that the model gave."""
    risk: Risk | None
    approver: str | None
    """The role that must approve it."""
    not_by: list[str]
    """The people whose approval does not count, because they requested the action."""
    undoable: bool
    evidence: list[Basis]
    opened_at: datetime
    expires_at: datetime | None
    queued: str | None = None
    """The name of a signal that answers the ask, but waits for a worker or is being checked."""


class Effect(messages.Effect):
    undoable: bool
    origin: Literal["own", "stub", "inherited"]
    """A stub changed nothing. An inherited effect was made by the run that this one was forked from."""
    approved_by: str | None
    note: str
    """Why the write failed, has an unknown outcome, failed its verification, or could not be undone."""


class CallView(Record):
    id: str
    step: int
    tool: str
    arguments: Arguments
    reason: str
    state: Literal["waiting", "running", "ok", "failed", "refused"]
    origin: Literal["own", "stub", "inherited"] = "own"
    """`stub` or `inherited` if this run is a fork that did not really make the call."""
    result: Json = None
    error: str | None = None
    """The error code, if the call failed."""
    message: str = ""
    progress: str | None = None
    children: list[str] = []
    """The runs of its sub-agents."""
    finished_at: datetime | None = None
    expires_at: datetime | None = None


class IgnoredSignal(Record):
    signal: str
    ask: str | None
    by: str | None
    reason: str
    at: datetime


class Message(Record):
    role: Literal["user", "agent"]
    content: Json
    at: datetime


class Usage(Record):
    steps: int
    calls: int
    tokens: int
    usd: float | None
    """None where the price is not known."""
    seconds: float
    """Time spent waiting for a person is left out."""
    estimated: bool


class RunSummary(Record):
    """A row of `list`."""

    id: str
    agent: str
    goal: str
    status: e.Status
    stop_reason: str | None
    started_at: datetime
    closed_at: datetime | None
    tenant: str | None = None


class Run(RunSummary):
    stop_detail: str | None
    answer: Json
    pending: list[Ask]
    effects: list[Effect]
    usage: Usage
    calls: list[CallView]
    ignored: list[IgnoredSignal]
    conversation: list[Message]
    card: dict[str, list[str]]
    """The current state card, which is the engine's summary of the run for the model."""
    warnings: list[str]
    user: str | None
    role: str | None
    started_by: str | None
    environment: str | None
    parent: str | None
    forked_from: str | None
    workspace: dict[str, int]
    """The version of each workspace item, by name."""
    asleep_until: datetime | None
    model: str | None
    """None until a worker has accepted the run."""
    workflow: str
    link: str | None
    """The run's page in the Temporal Web UI."""


class Receipt(Record):
    """The outcome of a signal. `queued` means that it is stored, and that no worker has read it yet."""

    status: Literal["accepted", "ignored", "queued"]
    reason: str = ""


def utc_time(at: float) -> datetime:
    return datetime.fromtimestamp(at, UTC)


def ask_view(each: e.ChildAsk, queued: str | None = None) -> Ask:
    where = {"run": run_of(each.workflow), "workflow": each.workflow, "agent": each.agent, "goal": each.goal}
    return Ask.model_validate(each.ask.model_dump() | where | {"queued": queued})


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
    queued = {signal.ask: signal.name for signal in reversed(history.queued) if isinstance(signal, AskResponse)}
    queued |= state.vetting
    seconds = round(state.worked(history.entries[-1].at), 3)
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
        pending=[ask_view(each, queued.get(each.ask.id)) for each in state.all_asks(workflow, short_goal(state))],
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
    )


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
            return Message(role="user", content=entry.request.goal, at=utc_time(entry.at))
        case e.Messaged() | e.Answered(verdict="answered"):
            return Message(role="user", content=entry.text, at=utc_time(entry.at))
        case e.Asked(ask=e.StoredAsk(kind="question")):
            return Message(role="agent", content=entry.ask.prompt, at=utc_time(entry.at))
        case e.Concluded(outcome=e.RunOutcome(status="ok")):
            return Message(role="agent", content=entry.outcome.answer, at=utc_time(entry.at))
    return None


def _call_view(call: Call, history: RunHistory, mask: Mask) -> CallView:
    started = call.started_at is not None
    ended: Literal["ok", "failed", "refused"] = "ok" if call.result else "failed" if started else "refused"
    return CallView(
        id=call.id,
        step=call.step,
        tool=call.tool,
        **_masked_fields(history.state, call, mask),
        reason=mask.text(call.proposal.reason),
        state=ended if call.finished else "running" if started else "waiting",
        origin=_origin(call),
        error=call.failure.code if call.failure else None,
        message=mask.text(call.failure.message) if call.failure else "",
        children=list(call.children),
        progress=mask.value(history.progress.get(call.id)),
        finished_at=utc_time(call.finished_at) if call.finished_at else None,
        expires_at=utc_time(call.expires_at) if call.expires_at else None,
    )


def _origin(call: Call) -> Literal["own", "stub", "inherited"]:
    return "own" if call.own else "stub" if call.source == "stub" else "inherited"


def _warnings(state: State) -> list[str]:
    warnings = [step.decision.warning for step in state.steps if step.decision.warning][-1:]
    if outage := state.outage:
        until = utc_time(outage.gives_up_at)
        warnings.append(f"The model is unavailable, and the run keeps trying until {until:%H:%M} UTC. {outage.reason}")
    unconfirmed = [call for call in state.written() if call.unconfirmed]
    return warnings + [f"{call.id} {describe_call(state, call)} failed. {e.UNCONFIRMED}" for call in unconfirmed]
