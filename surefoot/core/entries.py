"""The entries of a run's journal. The values that they hold are in `calls.py`, `asks.py` and `run_outcomes.py`.

The workflow records an entry for each event, and `fold.py` applies the entry to the state. The `type` of an entry is
stored in histories, so it keeps its first spelling when the class is renamed. Times are seconds since the epoch.
"""

from typing import Annotated, Literal, TypeAlias

from pydantic import Field

from surefoot.core.agent_spec import AgentSpec
from surefoot.core.asks import ChildAsk, ComputedPreview, LateMessage, Origin, ReplyStatus, StoredAsk, Verdict
from surefoot.core.base import Arguments, Json, Record, Risk, stored_as
from surefoot.core.built_ins import Subtask, TakeNote
from surefoot.core.calls import (
    Action,
    Claim,
    Decision,
    EarlierWrite,
    Failure,
    OverCap,
    Proposal,
    ResultSource,
    ToolResult,
)
from surefoot.core.memory import Memory
from surefoot.core.model import Attachment, Files, Usage
from surefoot.core.request import SentRequest
from surefoot.core.run_outcomes import Cost, RunOutcome, Status
from surefoot.core.standing import StandingTerms

BY_POLICY = "on_failure"
"""The `by` of a rollback that the agent's `on_failure` policy asked for."""


class BaseEntry(Record):
    at: float = 0
    seconds: float | None = None
    """How long the work that this entry reports took."""


class CallEntry(BaseEntry):
    call: str


class SignalEntry(BaseEntry):
    by: str | None = None
    """Who sent the signal, if the sender gave a name."""
    token: str | None = None
    """A value that the sender chose, so that it can find the entry that its signal caused."""


class Requested(BaseEntry):
    """The first entry of a run."""

    type: Literal["requested"] = "requested"
    run: str
    agent: str
    request: SentRequest


class Resumed(BaseEntry):
    """The first entry of a workflow that continues a run from a checkpoint: a rollover, a reopening or a fork."""

    type: Literal["resumed"] = "resumed"
    checkpoint: dict[str, Json]


class SpecAccepted(BaseEntry):
    """A worker accepted the run, or the run read the agent's spec again and found it changed."""

    type: Literal["contracted"] = "contracted"
    agent_spec: Annotated[AgentSpec, stored_as("contract")]
    nonce: str  # A random value that makes this run's idempotency keys and ask ids unique.


class ContextRequested(BaseEntry):
    """The engine calls the agent's context providers. The model did not propose these calls."""

    type: Literal["prepared"] = "prepared"
    calls: list[Proposal]


class Recalled(BaseEntry):
    """Long-term memories were read, for the packet or by a call."""

    type: Literal["recalled"] = "recalled"
    memories: list[Memory]
    call: str | None = None
    """The call that recalled the memories, or None if the engine recalled them for the packet."""


class Expired(BaseEntry):
    """The results of these calls are older than their tool's `fresh_for`, so they are no longer evidence."""

    type: Literal["expired"] = "expired"
    calls: list[str]


class Compacted(BaseEntry):
    """The steps up to `through` are dropped from the packet. If `summary` is None, the previous summary stays."""

    type: Literal["compacted"] = "compacted"
    through: int
    window: int
    """The packet's budget in tokens."""
    summary: str | None = None
    usage: Usage | None = None
    """What the summary cost."""


class Withheld(BaseEntry):
    """A provider's content filter refused the packet. Later packets leave out the text that was new in it."""

    type: Literal["withheld"] = "withheld"


class Attached(BaseEntry):
    """Files came with the next message, or in the result of `call`.

    The message or the result lists them too. This entry stops a 0.1 worker, which would ignore that field.
    """

    type: Literal["attached"] = "attached"
    files: list[Attachment]
    call: str | None = None


class FilesLeftOut(BaseEntry):
    """The model could not be given the files with these ids. Later packets have the reason in their place."""

    type: Literal["files_left_out"] = "files_left_out"
    files: list[str]
    reason: str


class Routed(BaseEntry):
    """`model` makes the decisions until the time `until`, or the next `Routed`. None means the agent's own model."""

    type: Literal["routed"] = "routed"
    model: str | None
    reason: str
    until: float | None = None
    usage: Usage | None = None


class Messaged(SignalEntry):
    """A user sent the run a message. The model sees it after the next `delivered` event."""

    type: Literal["messaged"] = "messaged"
    text: str
    inherited: bool = False
    """The message was sent to the run that this run was forked from."""
    files: Files = []


class ParentMessaged(BaseEntry):
    """A run above this sub-agent has new late messages, which the sub-agent's approvers must see."""

    type: Literal["parent_messaged"] = "parent_messaged"
    messages: list[LateMessage]
    reply: ReplyStatus = None
    withdrawn: str = ""
    """Why a model above withdrew the call that started this sub-agent. The sub-agent then stops."""
    chat: bool = False
    """A run above this sub-agent is a chat."""


class Delivered(BaseEntry):
    """The waiting messages enter the packet. A message that arrives during a decision waits for the next decision."""

    type: Literal["delivered"] = "delivered"


class ReplyStarted(BaseEntry):
    """The model is asked to reply to the user while calls are open. Its packet shows the calls as they are now."""

    type: Literal["reply_started"] = "reply_started"


class Replied(BaseEntry):
    """The user is given this text while calls are open."""

    type: Literal["replied"] = "replied"
    text: str


class NotReplied(BaseEntry):
    """The messages get no reply until the calls have ended, or another message arrives."""

    type: Literal["not_replied"] = "not_replied"
    reason: str


class Withdrawn(CallEntry):
    """The model withdrew this call, which will not begin. A call to sub-agents cancels them."""

    type: Literal["withdrawn"] = "withdrawn"
    reason: str


class WaitEnded(BaseEntry):
    """The calls have ended, after the model was asked for a reply while they were open."""

    type: Literal["wait_ended"] = "wait_ended"


class Continued(BaseEntry):
    """A message or a `resume` arrived after the run had concluded, so the run goes on, with a new budget."""

    type: Literal["continued"] = "continued"


class Noted(CallEntry):
    """The model wrote a note on its state card."""

    type: Literal["noted"] = "noted"
    note: TakeNote


class Planned(CallEntry):
    """The model set or revised its plan."""

    type: Literal["planned"] = "planned"
    subtasks: list[Subtask]


class Reread(CallEntry):
    """The result `evidence`, which this write depends on, has expired. The engine reads it again with the call `by`."""

    type: Literal["reread"] = "reread"
    evidence: str
    by: Proposal


class ChildStarted(CallEntry):
    """The call started a sub-agent's run."""

    type: Literal["spawned"] = "spawned"
    run: str


class ChildAsksChanged(BaseEntry):
    """Replaces the list of the asks that are open in one sub-agent and in its own sub-agents."""

    type: Literal["relayed"] = "relayed"
    run: str
    asks: list[ChildAsk]
    held: str | None = None
    """Why a write of that sub-agent is held, if one is."""


class ChildEnded(CallEntry):
    """A sub-agent's run has ended."""

    type: Literal["joined"] = "joined"
    run: str
    status: Status
    standing: bool
    """Whether any write of the sub-agent may still be in effect."""
    spent: Cost
    """What the sub-agent used. The parent pays for it."""
    requesters: list[str] = []
    untrusted: list[str] = []


class ItemShared(CallEntry):
    """The call put an item in the workspace."""

    type: Literal["shared"] = "shared"
    name: str
    result: ToolResult


class ToolsFound(CallEntry):
    """The model searched for tools and found these. Later packets include them."""

    type: Literal["found"] = "found"
    tools: list[str]


class Slept(CallEntry):
    """The model put the run to sleep on a durable timer. A message wakes the run sooner."""

    type: Literal["slept"] = "slept"
    until: float


class Decided(BaseEntry):
    """The model replied, with calls or with an answer. This begins a step."""

    type: Literal["decided"] = "decided"
    decision: Decision
    while_waiting: bool = False
    """The calls of an earlier decision are still open. This decision can only reply, or withdraw them."""


class Corrected(BaseEntry):
    """The model's reply could not be used. `text` tells the model why."""

    type: Literal["corrected"] = "corrected"
    text: str


class Admitted(CallEntry):
    """The call's arguments are valid. `arguments` has them with their defaults filled in."""

    type: Literal["admitted"] = "admitted"
    arguments: Arguments
    writes: bool
    """Whether the call is a write."""
    risk: Risk
    tool_digest: Annotated[str, stored_as("card")]
    """The digest of the tool's definition. If a deploy changes it, the call is checked again."""
    rests_on: list[str] = []
    """The ids of the results that a write depends on."""
    version: str | None = None
    """The tool's `version=`."""
    identity: str | None = None
    """For a write: a digest that is equal for equal argument values, even if their JSON differs."""


class RepeatFound(CallEntry):
    """The call would repeat an earlier write."""

    type: Literal["repeated"] = "repeated"
    earlier: EarlierWrite


class ModelUnavailable(BaseEntry):
    """The model gave no decision, and the run waits before it tries again."""

    type: Literal["model_unavailable"] = "model_unavailable"
    reason: str
    gives_up_at: float
    """When the run stops trying."""


class Validated(BaseEntry):
    """One check has finished. It passed if `problem` is None."""

    type: Literal["validated"] = "validated"
    what: Literal["arguments", "defaults", "check", "evidence", "result", "verify", "answer"]
    """Which check this was."""
    call: str | None = None
    problem: str | None = None


class Asked(BaseEntry):
    """An ask opened, and waits for a person."""

    type: Literal["asked"] = "asked"
    ask: StoredAsk


class AnswerValidating(BaseEntry):
    """A person's edit or result is being validated. The ask stays open, but it is not waiting for a person."""

    type: Literal["vetting"] = "vetting"
    ask: str
    signal: str
    done: bool = False


class Answered(SignalEntry):
    """An ask closed: a person answered it, it expired, or the engine withdrew it."""

    type: Literal["answered"] = "answered"
    ask: str
    """The ask's id."""
    verdict: Verdict
    sent_at: float | None = None
    text: str = ""
    """The person's reason, or their answer to a question."""
    arguments: Arguments | None = None
    """The edited arguments, if the event is not about one call."""
    result: ToolResult | None = None
    roles: list[str] | None = None
    seen: int | None = None
    """How many late messages the approver was shown, if the approval said so."""
    edits: dict[str, Arguments] = {}
    """In an ask for several calls: the new arguments of each call that was edited."""
    struck: list[str] = []
    """In an ask for several calls: the ids of the calls that the person left out."""
    previews: dict[str, ComputedPreview] = {}
    """The preview of each call that was edited."""
    standing_approval: str | None = None
    """The id of the standing approval that the person granted, with the terms `standing`."""
    standing: StandingTerms | None = None
    files: Files = []


class PartlyApproved(SignalEntry):
    """One approval of an ask that needs more. The ask stays open."""

    type: Literal["partly_approved"] = "partly_approved"
    ask: str
    roles: list[str] | None = None
    text: str = ""


class Escalated(BaseEntry):
    """The ask has been open for a time that `escalate` names, so this role is notified and may approve too."""

    type: Literal["escalated"] = "escalated"
    ask: str
    role: str


class StandingApplied(CallEntry):
    """A standing approval covers the call, so nobody is asked."""

    type: Literal["standing_applied"] = "standing_applied"
    id: str
    """The standing approval's id."""
    by: str
    """Who granted it."""
    role: str | None = None


class StandingEnded(CallEntry):
    """An attempt found that the standing approval no longer covers the call. That attempt does not count."""

    type: Literal["standing_ended"] = "standing_ended"
    reason: str


class Previewed(CallEntry):
    """The tool's `preview` hook said what the write would change."""

    type: Literal["previewed"] = "previewed"
    preview: ComputedPreview


class SourcesChecked(CallEntry):
    """The write's arguments were compared with the tool's `sources`."""

    type: Literal["sources_checked"] = "sources_checked"
    unbound: list[str] = []
    """The arguments whose values did not come from their sources."""
    evidence: list[str] = []
    """The ids of the results that hold the bound values. The write depends on them."""
    origins: list[Origin] = []
    """Set only if an untrusted result is too long for history, so that the workflow cannot search it."""


class UntrustedRead(CallEntry):
    """A trusted tool read a workspace item or a memory that came from untrusted text."""

    type: Literal["untrusted_read"] = "untrusted_read"


class SignalIgnored(SignalEntry):
    """A signal changed nothing, for this reason."""

    type: Literal["ignored"] = "ignored"
    signal: str
    reason: str
    ask: str | None = None


class Claimed(CallEntry):
    """The write claimed its `once=` key, or released it."""

    type: Literal["claimed"] = "claimed"
    claim: Claim | None
    """None when the claim is released."""


class Attempted(CallEntry):
    """Recorded before the attempt is scheduled, so that no write can happen without an entry in the journal."""

    type: Literal["attempted"] = "attempted"
    action: Action = "do"
    """Whether this is an attempt at the write, or at its undo."""
    stood_in: bool = False
    """The tool does not run. The result comes from a stub, or from the run that this run was forked from."""
    would_ask: bool = False
    """The call would have needed approval if the tool had really run."""


class Held(CallEntry):
    """The worker did not begin the attempt, so the attempt does not count. The write waits, for this reason."""

    type: Literal["held"] = "held"
    reason: str


class HoldEnded(CallEntry):
    """The write is no longer held."""

    type: Literal["hold_ended"] = "hold_ended"


class CapExceeded(CallEntry):
    """The call does not fit a cap. If an attempt found this, the tool did not begin and the attempt does not count."""

    type: Literal["over_cap"] = "over_cap"
    over_cap: OverCap


class ShareReleased(CallEntry):
    """The write is not in effect, so it no longer counts against its caps."""

    type: Literal["share_released"] = "share_released"


class OutcomeUnknown(CallEntry):
    """The attempt may or may not have changed something, and it could still take effect until `settles_at`."""

    type: Literal["doubted"] = "doubted"
    action: Action
    failure: Failure
    settles_at: float
    still_running: Annotated[bool, stored_as("alive")] = False
    """The tool's function was still running when the worker stopped waiting for it."""


class NotApplied(CallEntry):
    """No attempt at this write or undo has changed anything so far."""

    type: Literal["missed"] = "missed"
    action: Action
    failure: Failure
    resolved_before_settle: Annotated[bool, stored_as("hasty")] = False
    """A person said so before `settles_at`, when an attempt could still have taken effect."""
    unconfirmed: bool = False
    """The only proof is an HTTP status. An earlier request of the same attempt may have changed something."""


class Returned(CallEntry):
    """The call has a result. A `validated` event may still find a problem with it."""

    type: Literal["returned"] = "returned"
    result: ToolResult
    source: ResultSource = "tool"
    """Where the result came from. "tool" means that the tool ran and returned it."""
    expires_at: float | None = None
    """When the result stops counting as evidence, if its tool has `fresh_for`."""


class Failed(CallEntry):
    """The call has ended with no result: the guard refused it, or the tool ran and failed."""

    type: Literal["failed"] = "failed"
    failure: Failure


class CallEnded(CallEntry):
    """In a guard's run: the call has its final outcome, after any fallback and verification."""

    type: Literal["call_ended"] = "call_ended"


class Restored(BaseEntry):
    """Writes that a guard's checkpoint left out, and that a rollback needs again."""

    type: Literal["restored"] = "restored"
    calls: list[dict[str, Json]]
    order: list[str]
    """The ids of all the run's writes, oldest first."""


class FellBack(CallEntry):
    """The call failed, so the engine calls the tool's fallback instead."""

    type: Literal["fell_back"] = "fell_back"
    to: Proposal


class Undone(CallEntry):
    """The write was undone."""

    type: Literal["undone"] = "undone"
    source: ResultSource = "tool"


class UndoFailed(CallEntry):
    """The undo failed, so the write is still in effect."""

    type: Literal["undo_failed"] = "undo_failed"
    failure: Failure


class Concluded(SignalEntry):
    """The run makes no more decisions in this turn. It still waits for the writes that are in progress."""

    type: Literal["concluded"] = "concluded"
    outcome: RunOutcome


class RollbackAsked(SignalEntry):
    """A rollback was requested, by a signal or by the agent's `on_failure`."""

    type: Literal["rollback_asked"] = "rollback_asked"
    to: str | None = None
    """The last write to keep. None undoes every write."""


class RollbackEnded(BaseEntry):
    """The rollback has ended. It is complete if `standing` is empty."""

    type: Literal["rollback_ended"] = "rollback_ended"
    standing: list[str] = []
    """The writes that the rollback should have undone and did not."""
    halted: bool = False
    """A person stopped the rollback after an undo failed."""


class UndoAsked(SignalEntry):
    """The run must undo these writes and no others. Unlike a rollback, this does not stop the run."""

    type: Literal["undo_asked"] = "undo_asked"
    calls: list[str]


class UndoEnded(BaseEntry):
    """The run has dealt with every write that it was asked to undo. Each write's effect says with what result."""

    type: Literal["undo_ended"] = "undo_ended"


class UndosShown(BaseEntry):
    """The packet tells the model which writes were undone since its last decision."""

    type: Literal["undos_shown"] = "undos_shown"


class ResumeAsked(SignalEntry):
    """The run failed or used its budget, and must go on with the same turn."""

    type: Literal["resume_asked"] = "resume_asked"


class Closed(BaseEntry):
    """The workflow has finished. A later message or rollback reopens the run in a new workflow."""

    type: Literal["closed"] = "closed"


Entry: TypeAlias = Annotated[
    Requested
    | Resumed
    | SpecAccepted
    | ContextRequested
    | Recalled
    | Expired
    | Withheld
    | Attached
    | FilesLeftOut
    | Compacted
    | Routed
    | Messaged
    | ParentMessaged
    | Delivered
    | ReplyStarted
    | Replied
    | NotReplied
    | Withdrawn
    | WaitEnded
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
    | PartlyApproved
    | Escalated
    | StandingApplied
    | StandingEnded
    | Previewed
    | SourcesChecked
    | UntrustedRead
    | SignalIgnored
    | Claimed
    | Attempted
    | Held
    | HoldEnded
    | CapExceeded
    | ShareReleased
    | OutcomeUnknown
    | NotApplied
    | Returned
    | Failed
    | CallEnded
    | Restored
    | FellBack
    | Undone
    | UndoFailed
    | Concluded
    | RollbackAsked
    | RollbackEnded
    | UndoAsked
    | UndoEnded
    | UndosShown
    | ResumeAsked
    | Closed,
    Field(discriminator="type"),
]
