"""A run as its users see it. `model_dump(mode="json")` of a `Run` is what `show --json` prints."""

from datetime import UTC, datetime
from typing import Literal, TypeAlias

from surefoot.client.reader import RunHistory
from surefoot.core import entries as e
from surefoot.core import messages
from surefoot.core.approvers import open_places, reason_not_to_count, signature_for, waiting_for
from surefoot.core.base import Arguments, Json, Record, Risk
from surefoot.core.built_ins import FinalAnswer, GiveUp
from surefoot.core.effects import count_in_effect, effect_of, undoable
from surefoot.core.fold_files import files_in
from surefoot.core.masking import Mask, describe_call, masked, masked_arguments, masked_result
from surefoot.core.memo import hold_reason, short_goal
from surefoot.core.model import Attachment
from surefoot.core.prompt.state_card import state_card
from surefoot.core.request import run_of
from surefoot.core.signals import Approve, AskResponse, Cancel, Signal, reason_to_ignore
from surefoot.core.state import Call, State

_ENDINGS = (FinalAnswer.name, GiveUp.name)
_MAX_IGNORED = 5
_MAX_ASK_FILES = 20


class Basis(Record):
    """A tool result that is evidence for an ask."""

    id: str
    tool: str
    read_at: datetime
    expires_at: datetime | None


class FileView(Record):
    """An image or a PDF of a run. `Client.file` takes its id."""

    id: str
    name: str
    media_type: str
    size: int


def file_views(files: list[Attachment]) -> list[FileView]:
    return [FileView.model_validate(file, from_attributes=True) for file in files]


class SentSignal(Record):
    """A signal that waits for a worker, or that the run ignored."""

    signal: str
    by: str | None
    at: datetime | None
    ask: str | None = None
    arguments: Arguments | None = None
    """The arguments that an approval edits."""
    edits: dict[str, Arguments] = {}
    """In an ask for several calls: such arguments, by the id of the call."""
    strike: list[str] = []
    partial: bool = False
    """This approval waits for a worker, and the ask will still need another person after it."""
    text: str = ""
    """The sender's reason, answer or message."""
    reason: str = ""
    """Why the run ignored the signal."""


class Escalation(Record):
    role: str
    at: datetime
    """From this time, someone in the role may approve too."""


class AskMessage(Record):
    text: str
    by: str | None
    at: datetime


class Ask(Record):
    """Something that waits for a person: an approval, a question, a write with an unknown outcome or a blocked call."""

    id: str
    run: str
    workflow: str
    """The Temporal workflow to signal: the run's id, or RUN~2 and so on once it has been reopened."""
    agent: str
    goal: str
    """The run's goal, as one line of at most 200 bytes."""
    kind: e.AskKind
    subject: e.Subject
    """What the ask is about. Only an `approval` whose subject is `call` or `calls` asks whether a call may run."""
    prompt: str
    """What the person is asked."""
    call: str | None
    """The id of the call that the ask is about, such as `c3`."""
    tool: str | None
    arguments: Arguments
    reason: str
    """The reason that the model gave."""
    risk: Risk | None
    approver: str | None
    """The role that must approve it. If it needs several, this is the first."""
    approvers: list[str] = []
    """The role of each person that it needs."""
    approved_by: list[str] = []
    """Who has approved it so far, if it needs several people."""
    waiting_for: list[str] = []
    """The roles in which one more approval would count."""
    escalation: list[Escalation] = []
    """The roles that may approve too, each from its own time."""
    approve_own_edit: bool = True
    """If False, another person must approve an edit."""
    allows_standing: bool = False
    """The approver may also grant a standing approval, for later calls of the tool."""
    preview: e.Preview | None = None
    """What the write would change, from its tool's `preview` hook."""
    origins: list[e.Origin] = []
    """Where the run has seen each value of the call."""
    calls: list[e.AskedCall] = []
    """If the subject is `calls`: the writes of one decision, in the order that they will run."""
    not_by: list[str]
    """The people whose approval does not count, because they requested the action."""
    undoable: bool
    over_cap: bool = False
    """Approving the call lets it exceed a cap. The prompt has the figures."""
    evidence: list[Basis]
    """The results that the call depends on."""
    opened_at: datetime
    expires_at: datetime | None
    """When the ask counts as rejected, if the agent has an `ask_timeout`."""
    queued: str | None = None
    """The name of a signal that answers the ask, but waits for a worker or is being checked."""
    checking: bool = False
    """A worker has read an answer, and is checking it."""
    queued_signals: list[SentSignal] = []
    """The answers, cancels and rollbacks that wait for a worker, in the order that the run will read them."""
    ignored: list[SentSignal] = []
    """The answers that did not count, such as an edit that is not valid."""
    user: str | None = None
    """Whom the run acts for."""
    guard: bool = False
    """The run is a guard's, so `reason` comes from its caller and not from a model."""
    messages: list[AskMessage] = []
    """While the ask is open: what the user has written since the model decided, to this run or to one above it."""
    approved_before_message: list[str] = []
    """Those in `approved_by` who approved before the newest of `messages` arrived."""
    files: list[FileView] = []
    """The run's newest files, from its user and its tools."""


class OwnEffect(messages.Effect):
    undoable: bool
    origin: Literal["own", "stub", "inherited"]
    """A stub changed nothing. An inherited effect was made by the run that this one was forked from."""
    approved_by: str | None
    note: str
    """Why the write failed, has an unknown outcome, failed its verification, or could not be undone."""


class ChildEffect(OwnEffect):
    """A write that a sub-agent made, at any depth."""

    run: str
    agent: str


class Effect(OwnEffect):
    """A write that was attempted, with its present state."""

    child_effects: list[ChildEffect] = []
    """For a call to sub-agents: the writes that they made."""
    unread_children: list[str] = []
    """The sub-agents that may have written, and whose writes are not in `child_effects`."""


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
    held: str | None = None
    """Why the write waits, if a pause holds it or its worker cannot read the pauses and caps."""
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
    files: list[FileView] = []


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
    """A code for why the run stopped or failed, such as `budget_steps`."""
    started_at: datetime
    closed_at: datetime | None
    tenant: str | None = None
    in_effect: int = 0
    """For a run that has closed: how many of its writes are in effect. A call to sub-agents counts as one."""
    waits_for_worker: bool = False
    """No worker has taken the run's next task."""
    held: str | None = None
    """Why a write waits, if a pause holds it or its worker cannot read the pauses and caps."""
    version: str | None = None
    """The agent's version. None until a worker has accepted the run, and in a list that Temporal gave."""


class Run(RunSummary):
    """One run, as it was when it was read. `surefoot show --json` prints it."""

    stop_detail: str | None
    """Why the run stopped or failed, in words."""
    answer: Json
    """Text, or plain JSON if the agent has an `output` type."""
    pending: list[Ask]
    """The open asks, including those of sub-agents."""
    effects: list[Effect]
    """The writes that were attempted."""
    usage: Usage
    calls: list[CallView]
    ignored: list[IgnoredSignal]
    """The signals that changed nothing, each with the reason."""
    conversation: list[Message]
    card: dict[str, list[str]]
    """The current state card, which is the engine's summary of the run for the model."""
    warnings: list[str]
    user: str | None
    """Whom the run acts for."""
    role: str | None
    started_by: str | None
    """Who started the run."""
    environment: str | None
    parent: str | None
    """For a sub-agent's run: the id of its parent's run."""
    forked_from: str | None
    workspace: dict[str, int]
    """The version of each workspace item, by name."""
    asleep_until: datetime | None
    model: str | None
    """None until a worker has accepted the run."""
    workflow: str
    link: str | None
    """The run's page in the Temporal Web UI."""
    links: dict[str, str] = {}
    """The page of each of the run's workflows, by its id. A run gains a workflow each time that it is reopened."""
    input: Json = None
    guard: bool = False
    """The run is a guard's, so it has no model."""
    queued_signals: list[SentSignal] = []
    """The signals that no worker has read yet."""
    files: list[FileView] = []
    """The images and PDFs from its user and its tools, oldest first."""


CostGroup: TypeAlias = Literal["agent", "day", "model", "user", "tenant"]


class CostRow(Record):
    """A row of `costs`. Of its first five fields, only those that it is grouped by are set."""

    agent: str | None = None
    day: str | None = None
    """A date in UTC, such as 2026-03-01."""
    model: str | None = None
    user: str | None = None
    tenant: str | None = None
    runs: int
    tokens: int
    usd: float | None
    """What the model calls with a known price cost. None if no price is known."""
    unpriced_tokens: int
    """The tokens that `usd` leaves out, because their price is not known."""


class Reindexed(Record):
    added: int
    """How many histories were replayed into the record."""
    rebuilt: int
    """How many runs had their rows made again."""
    unreadable: dict[str, str]
    """The runs that could not be read, each with the reason."""


class Receipt(Record):
    """The outcome of a signal. `queued` means that it is stored, and that no worker has read it yet."""

    status: Literal["accepted", "ignored", "queued"]
    reason: str = ""
    """Why the signal was ignored."""


def utc_time(at: float) -> datetime:
    return datetime.fromtimestamp(at, UTC)


def ask_view(each: e.ChildAsk) -> Ask:
    where = {"run": run_of(each.workflow), "workflow": each.workflow, "agent": each.agent, "goal": each.goal}
    return Ask.model_validate(each.ask.model_dump() | _approval_fields(each.ask) | where)


def open_asks(history: RunHistory) -> list[Ask]:
    state = history.state
    of_children = (each for asks in state.child_asks.values() for each in asks)
    below = [ask_view(each).model_copy(update=_message_fields(history, each.ask)) for each in of_children]
    own = [ask_in(history, ask) for ask in state.asks.values()]
    return own + [ask.model_copy(update={"user": state.request.user}) for ask in below]


def asks_for_staff(history: RunHistory) -> list[Ask]:
    """The run's own asks as a list keeps them, with no answer. A chat's question is for its customer."""
    unanswered: dict[str, object] = {"queued": None, "checking": False, "queued_signals": [], "ignored": []}
    return [
        ask_in(history, ask).model_copy(update=unanswered) for ask in history.state.asks.values() if not ask.in_chat
    ]


def ask_in(history: RunHistory, ask: e.StoredAsk) -> Ask:
    """One of the run's own asks, with the answers that wait and those that were ignored."""
    state = history.state
    waiting = [each for each in _queued(history) if each.ask == ask.id or each.signal in ("cancel", "rollback")]
    answers = [each.name for each in history.queued if isinstance(each, AskResponse) and each.ask == ask.id]
    ignored = [entry for entry in history.entries if isinstance(entry, e.SignalIgnored) and entry.ask == ask.id]
    view = ask_view(e.ChildAsk(ask=ask, workflow=history.workflow, agent=state.agent, goal=short_goal(state)))
    return view.model_copy(
        update={
            "queued": state.validating_answers.get(ask.id) or next(iter(answers), None),
            "checking": ask.id in state.validating_answers,
            "queued_signals": waiting if ask.id in state.asks else [],
            "ignored": [_ignored(history, entry, ask.tool) for entry in ignored[-_MAX_IGNORED:]],
            "user": state.request.user,
            "guard": bool(state.request.guard),
            **(_message_fields(history, ask) if ask.id in state.asks else {}),
            "files": file_views(state.files[-_MAX_ASK_FILES:]),
        }
    )


def _message_fields(history: RunHistory, ask: e.StoredAsk) -> dict[str, object]:
    late = history.late_messages()
    return {
        "messages": [AskMessage(text=each.text, by=each.by, at=utc_time(each.at)) for each in late],
        "approved_before_message": [each.by or "" for each in ask.signatures if each.messages < len(late)],
    }


def _queued(history: RunHistory) -> list[SentSignal]:
    """Leaves out the signals that the run is certain to ignore."""
    state = history.state
    tools = {ask.id: ask.tool for ask in state.asks.values()}
    signals = [*history.queued, *([Cancel()] if history.cancel_requested else [])]
    asks, queued = dict(state.asks), []
    for signal in (each for each in signals if not reason_to_ignore(state, each)):
        sent = _sent(history, signal, tools[signal.ask] if isinstance(signal, AskResponse) else None)
        if isinstance(signal, Approve) and not signal.changes_calls:
            ask = asks[signal.ask] = _signed(asks[signal.ask], signal)
            sent = sent.model_copy(update={"partial": open_places(ask, ask.signatures) > 0})
        queued.append(sent)
    return queued


def _signed(ask: e.StoredAsk, signal: Approve) -> e.StoredAsk:
    """The ask as it will be once a worker has read this approval."""
    person = signature_for(ask, signal.by, signal.roles, (signal.at or datetime.now(UTC)).timestamp())
    counts = not reason_not_to_count(ask, person, changes_calls=False)
    return ask.model_copy(update={"signatures": [*ask.signatures, person]}) if counts else ask


def _ignored(history: RunHistory, entry: e.SignalIgnored, tool: str | None) -> SentSignal:
    why = {"reason": history.mask().text(entry.reason), "at": utc_time(entry.at)}
    for signal in history.read:
        if entry.token and signal.token == entry.token:
            return _sent(history, signal, tool).model_copy(update=why)
    return SentSignal.model_validate({"signal": entry.signal, "by": entry.by, "ask": entry.ask} | why)


def _sent(history: RunHistory, signal: Signal, tool: str | None) -> SentSignal:
    fields = dict(signal)
    return SentSignal(
        signal=signal.name,
        by=signal.by,
        at=signal.at,
        ask=fields.get("ask"),
        arguments=fields.get("arguments") and masked_arguments(history.state, tool or "", fields["arguments"]),
        edits=masked_edits(history, fields.get("edits", {})),
        strike=fields.get("strike", []),
        text=history.mask().text(fields.get("text") or fields.get("reason") or ""),
    )


def masked_edits(history: RunHistory, edits: dict[str, Arguments]) -> dict[str, Arguments]:
    """Leaves out an edit of an unknown call, because nothing says which of its fields are secret."""
    tools = {name: history.calls[name].tool for name in edits if name in history.calls}
    return {name: masked_arguments(history.state, tool, edits[name]) for name, tool in tools.items()}


def _approval_fields(ask: e.StoredAsk) -> dict[str, Json]:
    return {
        "approvers": ask.roles,
        "approve_own_edit": not ask.edit_needs_another,
        "approved_by": [each.by or "" for each in ask.signatures],
        "waiting_for": waiting_for(ask),
        "escalation": [{"role": role, "at": ask.opened_at + after} for after, role in ask.escalation],
    }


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
        queued_signals=_queued(history),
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
        case e.Asked(ask=e.StoredAsk(kind="question")):
            return Message(role="agent", content=entry.ask.prompt, at=utc_time(entry.at))
        case e.Replied():
            return Message(role="agent", content=entry.text, at=utc_time(entry.at))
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
        state=ended if call.finished else "running" if started and not call.held else "waiting",
        held=mask.value(call.held) if call.id in history.state.holds else None,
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
    warnings += [f"{name} is held. {reason}" for name, reason in list(state.holds.items())[:10]]
    unconfirmed = [call for call in state.written() if call.unconfirmed]
    return warnings + [f"{call.id} {describe_call(state, call)} failed. {e.UNCONFIRMED}" for call in unconfirmed]
