"""The journal's entries, and the values that they hold. Times are seconds since the epoch."""

from typing import Annotated, Literal, TypeAlias

from pydantic import Field

from surefoot.core.agent_spec import AgentSpec
from surefoot.core.base import Arguments, Json, Record, Risk, stored_as
from surefoot.core.built_ins import Subtask, TakeNote
from surefoot.core.memory import Memory
from surefoot.core.model import Native, Usage
from surefoot.core.request import Request

Status: TypeAlias = Literal["running", "needs_human", "ok", "stopped", "failed"]
AskKind: TypeAlias = Literal["approval", "question", "resolution", "blocked"]
EffectState: TypeAlias = Literal["running", "done", "failed", "unknown", "undoing", "undone", "undo_failed"]
Action: TypeAlias = Literal["do", "undo"]
ResultSource: TypeAlias = Literal["tool", "cache", "reconcile", "person", "memory", "engine", "stub", "original"]
Verdict: TypeAlias = Literal["approved", "rejected", "answered", "happened", "not_happened", "expired", "withdrawn"]
Subject: TypeAlias = Literal["call", "model", "do", "undo", "result", "unverified", "rollback"]

Fidelity: TypeAlias = Literal["exact", "base64", "lossy"]

BY_POLICY = "on_failure"
UNCONFIRMED = "The service refused one request. It is unconfirmed whether an earlier request changed something."


class ToolResult(Record):
    """What a tool returned. A long one is stored aside, and `value` is then a preview."""

    value: Json = None
    size: int | None = None
    """Set only where `value` is a preview: the bytes in the whole."""
    stored: str | None = None
    absent: bool = False
    """The write is known to have happened, but nobody has its result."""
    hidden: list[str] = []
    """The environment variables whose values were replaced by "[hidden]", in order. An empty name is the plain text."""
    checksum: str | None = None
    """Of the result as the tool returned it. Set only where secrets were hidden, or the whole could not be stored."""
    typed: bool = False
    """A write returned instances of its return type, so that type's validators have run already."""
    fields: Json = None
    """For hooks only: the fields of those instances, where `value` would not validate back to them."""
    unset: list[list[str | int]] = []
    """For hooks only: the paths of the unset fields, where `fields` could not be stored."""
    fidelity: Fidelity = "exact"
    """Of a write's result: "base64" if it holds bytes as text, and "lossy" if part of it had no JSON form."""


class Failure(Record):
    code: str
    message: str
    advice: str = ""
    retry_after: float | None = None
    inferred: bool = False
    """The code comes from an HTTP status. That status describes one request, and the tool may have made others."""
    exception: str | None = None
    """The class of an exception whose meaning the tool could declare with `errors=`, and has not."""
    needs_result: bool = False
    """A hook was not run, because the result of its write is not available as the tool returned it."""

    @property
    def changed_nothing(self) -> bool:
        """Whether a write that ended this way is known to have changed nothing."""
        return self.code in ("refused", "not_found", "unavailable", "permission", "changed", "held_up")

    @property
    def is_transient(self) -> bool:
        """Whether another attempt, or a fallback, could do better."""
        return self.code in ("unavailable", "timeout", "lost", "error", "bad_result", "not_happened")


def errors_hint(exception: str) -> str:
    """For the author of a tool that raised this exception, in asks, logs and `doctor`."""
    return (
        f"If {exception} always means that the tool refused and changed nothing, "
        f'say so with @tool(errors={{{exception}: "refused"}}).'
    )


class Proposal(Record):
    """One call of a decision, before any check."""

    id: str
    tool: str
    arguments: Arguments = {}
    wire_id: str = ""
    remarks: dict[str, Json] | None = None
    """The `_decision` field as it came, which goes back to the model unchanged."""
    reason: str = ""
    evidence: list[str] = []
    risk: Risk | None = None
    confirm: bool = False
    problem: str | None = None


class Decision(Record):
    context: str
    """The digest of the packet that the model saw."""
    model: str
    text: str = ""
    reasoning: str = ""
    native: Native | None = None
    calls: list[Proposal] = []
    usage: Usage = Usage()
    problem: str | None = None
    warning: str | None = None


class EvidenceRef(Record):
    """A piece of evidence that an ask rests on."""

    id: str
    tool: str
    read_at: float
    expires_at: float | None = None


class StoredAsk(Record):
    id: str
    kind: AskKind
    subject: Subject
    prompt: str
    call: str | None = None
    tool: str | None = None
    arguments: Arguments = {}
    reason: str = ""
    risk: Risk | None = None
    approver: str | None = None
    not_by: list[str] = []
    undoable: bool = False
    evidence: list[EvidenceRef] = []
    opened_at: float = 0
    expires_at: float | None = None


class ChildAsk(Record):
    """An open ask of a sub-agent's, at any depth."""

    ask: StoredAsk
    workflow: str
    agent: str
    goal: str = ""


class WorkspaceItem(Record):
    """A workspace item."""

    result: ToolResult
    version: int


class Cost(Record):
    calls: int = 0
    usage: Usage = Usage(usd=0)


class RunOutcome(Record):
    status: Literal["ok", "stopped", "failed"]
    reason: str | None = None
    detail: str = ""
    answer: Json = None


class Claim(Record):
    """The workflow that holds a `once=` key for a write."""

    workflow: str
    execution: str = ""


class EarlierWrite(Record):
    """The write that a call would make a second time."""

    run: str
    call: str
    unconfirmed: bool = False
    """It failed, but part of it may have been made."""


class BaseEntry(Record):
    at: float = 0
    seconds: float | None = None
    """How long the work behind this entry took."""


class CallEntry(BaseEntry):
    call: str


class SignalEntry(BaseEntry):
    by: str | None = None
    token: str | None = None
    """The sender's mark, by which it finds what became of its signal."""


class Requested(BaseEntry):
    type: Literal["requested"] = "requested"
    run: str
    agent: str
    request: Request


class Resumed(BaseEntry):
    """The first entry of a later workflow of the same run."""

    type: Literal["resumed"] = "resumed"
    checkpoint: dict[str, Json]


class SpecAccepted(BaseEntry):
    type: Literal["contracted"] = "contracted"
    agent_spec: Annotated[AgentSpec, stored_as("contract")]
    nonce: str


class ContextRequested(BaseEntry):
    """The engine's own calls to the agent's context providers."""

    type: Literal["prepared"] = "prepared"
    calls: list[Proposal]


class Recalled(BaseEntry):
    type: Literal["recalled"] = "recalled"
    memories: list[Memory]
    call: str | None = None
    """The call that read them. With none, they are for the packet."""


class Expired(BaseEntry):
    type: Literal["expired"] = "expired"
    calls: list[str]


class Compacted(BaseEntry):
    """The steps up to `through` leave the packet. With no summary, the older one stays."""

    type: Literal["compacted"] = "compacted"
    through: int
    window: int
    summary: str | None = None
    usage: Usage | None = None


class Withheld(BaseEntry):
    """A provider's content filter refused the packet. What was new in it is left out of later packets."""

    type: Literal["withheld"] = "withheld"


class Routed(BaseEntry):
    """Another model decides from now on: until that time, or until it is routed again. None is the agent's own."""

    type: Literal["routed"] = "routed"
    model: str | None
    reason: str
    until: float | None = None
    usage: Usage | None = None


class Messaged(SignalEntry):
    type: Literal["messaged"] = "messaged"
    text: str
    inherited: bool = False
    """It was sent to the run that this one was forked from."""


class Delivered(BaseEntry):
    """The messages so far go into the packet. One that came during a decision was not seen by it."""

    type: Literal["delivered"] = "delivered"


class Continued(BaseEntry):
    """A run that had concluded takes up its conversation again, with a fresh budget."""

    type: Literal["continued"] = "continued"


class Noted(CallEntry):
    type: Literal["noted"] = "noted"
    note: TakeNote


class Planned(CallEntry):
    type: Literal["planned"] = "planned"
    subtasks: list[Subtask]


class Reread(CallEntry):
    """Evidence for this write has expired, and the engine reads it again."""

    type: Literal["reread"] = "reread"
    evidence: str
    by: Proposal


class ChildStarted(CallEntry):
    type: Literal["spawned"] = "spawned"
    run: str


class ChildAsksChanged(BaseEntry):
    """The asks that are now open in a child and below it."""

    type: Literal["relayed"] = "relayed"
    run: str
    asks: list[ChildAsk]


class ChildEnded(CallEntry):
    type: Literal["joined"] = "joined"
    run: str
    status: Status
    standing: bool
    spent: Cost
    requesters: list[str] = []


class ItemShared(CallEntry):
    type: Literal["shared"] = "shared"
    name: str
    result: ToolResult


class ToolsFound(CallEntry):
    """Tools that the model searched for, and is shown from now on."""

    type: Literal["found"] = "found"
    tools: list[str]


class Slept(CallEntry):
    type: Literal["slept"] = "slept"
    until: float


class Decided(BaseEntry):
    type: Literal["decided"] = "decided"
    decision: Decision


class Corrected(BaseEntry):
    type: Literal["corrected"] = "corrected"
    text: str


class Admitted(CallEntry):
    """The call passed the gate, with these arguments: valid, and with defaults filled in."""

    type: Literal["admitted"] = "admitted"
    arguments: Arguments
    writes: bool
    risk: Risk
    tool_digest: Annotated[str, stored_as("card")]
    rests_on: list[str] = []
    version: str | None = None
    """The tool's `version=`."""
    identity: str | None = None
    """Of a write: a digest that is the same for equal arguments, however they are spelt."""


class RepeatFound(CallEntry):
    """The call is the same as an earlier write."""

    type: Literal["repeated"] = "repeated"
    earlier: EarlierWrite


class ModelUnavailable(BaseEntry):
    """The model gave no decision, and the run waits before it tries again."""

    type: Literal["model_unavailable"] = "model_unavailable"
    reason: str
    gives_up_at: float


class Validated(BaseEntry):
    type: Literal["validated"] = "validated"
    what: Literal["arguments", "defaults", "check", "evidence", "result", "verify", "answer"]
    call: str | None = None
    problem: str | None = None


class Asked(BaseEntry):
    type: Literal["asked"] = "asked"
    ask: StoredAsk


class AnswerValidating(BaseEntry):
    """An answer with an edit or a result is being checked. The ask is open, but waits for nobody."""

    type: Literal["vetting"] = "vetting"
    ask: str
    signal: str
    done: bool = False


class Answered(SignalEntry):
    type: Literal["answered"] = "answered"
    ask: str
    verdict: Verdict
    sent_at: float | None = None
    text: str = ""
    """The reason, or the answer to a question."""
    arguments: Arguments | None = None
    result: ToolResult | None = None


class SignalIgnored(SignalEntry):
    type: Literal["ignored"] = "ignored"
    signal: str
    reason: str
    ask: str | None = None


class Claimed(CallEntry):
    type: Literal["claimed"] = "claimed"
    claim: Claim | None
    """None when it is released."""


class Attempted(CallEntry):
    """Journalled before the attempt is scheduled."""

    type: Literal["attempted"] = "attempted"
    action: Action = "do"
    stood_in: bool = False
    """Nothing is scheduled: a stub, or the original's result, follows."""
    would_ask: bool = False
    """Had it been real, it would have needed approval."""


class OutcomeUnknown(CallEntry):
    """The attempt may or may not have changed something, and could still do so until `settles_at`."""

    type: Literal["doubted"] = "doubted"
    action: Action
    failure: Failure
    settles_at: float
    still_running: Annotated[bool, stored_as("alive")] = False


class NotApplied(CallEntry):
    """No attempt so far has changed anything."""

    type: Literal["missed"] = "missed"
    action: Action
    failure: Failure
    resolved_before_settle: Annotated[bool, stored_as("hasty")] = False
    """It rests on a person's word, given while an attempt could still land."""
    unconfirmed: bool = False
    """Only an HTTP status says so. An earlier request of the same attempt may have changed something."""


class Returned(CallEntry):
    type: Literal["returned"] = "returned"
    result: ToolResult
    source: ResultSource = "tool"
    expires_at: float | None = None


class Failed(CallEntry):
    """The call is over and has no result: it was refused, or it ran and failed."""

    type: Literal["failed"] = "failed"
    failure: Failure


class FellBack(CallEntry):
    type: Literal["fell_back"] = "fell_back"
    to: Proposal


class Undone(CallEntry):
    type: Literal["undone"] = "undone"
    source: ResultSource = "tool"


class UndoFailed(CallEntry):
    type: Literal["undo_failed"] = "undo_failed"
    failure: Failure


class Concluded(SignalEntry):
    """No more decisions will be made. Effects in flight are still seen through."""

    type: Literal["concluded"] = "concluded"
    outcome: RunOutcome


class RollbackAsked(SignalEntry):
    type: Literal["rollback_asked"] = "rollback_asked"
    to: str | None = None


class RollbackEnded(BaseEntry):
    type: Literal["rollback_ended"] = "rollback_ended"
    standing: list[str] = []
    """The calls whose effects it should have undone, and did not."""
    halted: bool = False
    """A person stopped it at a failed undo."""


class Closed(BaseEntry):
    type: Literal["closed"] = "closed"


Entry: TypeAlias = Annotated[
    Requested
    | Resumed
    | SpecAccepted
    | ContextRequested
    | Recalled
    | Expired
    | Withheld
    | Compacted
    | Routed
    | Messaged
    | Delivered
    | Continued
    | Noted
    | Planned
    | Reread
    | ChildStarted
    | ChildAsksChanged
    | ChildEnded
    | ItemShared
    | ToolsFound
    | Slept
    | Decided
    | Corrected
    | Admitted
    | RepeatFound
    | ModelUnavailable
    | Validated
    | Asked
    | AnswerValidating
    | Answered
    | SignalIgnored
    | Claimed
    | Attempted
    | OutcomeUnknown
    | NotApplied
    | Returned
    | Failed
    | FellBack
    | Undone
    | UndoFailed
    | Concluded
    | RollbackAsked
    | RollbackEnded
    | Closed,
    Field(discriminator="type"),
]
