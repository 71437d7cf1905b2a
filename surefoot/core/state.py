"""The state of a run at one point in its journal. Only `fold.apply` changes it.

A checkpoint is this state as JSON, so a field keeps its stored name and its default for ever.
"""

from typing import Annotated

from pydantic import BaseModel, ConfigDict

from surefoot.core import entries as e
from surefoot.core.agent_spec import AgentSpec, ToolDefinition, roles_of
from surefoot.core.asks import ChildAsk, ComputedPreview, LateMessage, Origin, PersonApproval, ReplyStatus, StoredAsk
from surefoot.core.base import Arguments, Risk, digest, stored_as
from surefoot.core.built_ins import Subtask, TakeNote
from surefoot.core.calls import (
    Action,
    Claim,
    Decision,
    EarlierWrite,
    EffectState,
    Failure,
    OverCap,
    Proposal,
    ResultSource,
    ToolResult,
    WorkspaceItem,
)
from surefoot.core.memory import Memory
from surefoot.core.model import Attachment
from surefoot.core.request import InheritedWrite, Request
from surefoot.core.run_outcomes import RunOutcome, Status


class MutableRecord(BaseModel):
    model_config = ConfigDict(defer_build=True, validate_by_name=True, serialize_by_alias=True)


class GivenApproval(MutableRecord):
    """What a person approved. The approval is valid only while the call still matches these fields."""

    arguments: Arguments
    risk: Risk | None
    approver: str | None
    by: str | None
    by_another: bool = False
    """The ask did not allow the people who requested the run to approve."""
    edited: bool = False
    lapsed: bool = False
    """The approval is no longer valid, because the call's evidence or a default argument has changed."""
    at: float = 0
    version: str | None = None
    repeat_of: EarlierWrite | None = None
    """The earlier write that the approver was warned about."""
    caps: list[str] = []
    """The ids of the caps that the approver let the call exceed."""
    approvers: list[str] = []
    signatures: list[PersonApproval] | None = None
    """None if one approval was enough. After an edit, these may be too few."""
    barred_editors: list[str] = []
    """The people who edited a call of the ask while `approve_own_edit` was False. They may not approve."""
    edited_by: list[str] = []
    """Who edited this call. A deploy may bar them later. A checkpoint of 0.1 has only `edited`."""
    preview: str | None = None
    """The digest of the preview that the approver saw."""
    standing: str | None = None
    """The id of the standing approval, if that covered the call and nobody was asked."""
    standing_ended: str = ""
    """Why that standing approval no longer covers the call."""
    seen: int = 0
    """How many late messages the approver is known to have been shown."""

    @property
    def roles(self) -> list[str]:
        return roles_of(self.approver, self.approvers)

    @property
    def people(self) -> list[str]:
        return list(filter(None, [self.by] if self.signatures is None else [each.by for each in self.signatures]))


class Call(MutableRecord):
    """One use of a tool, from its proposal to its result. For a write, also its effect and its undo."""

    proposal: Proposal
    step: int
    arguments: Arguments
    tool_digest: Annotated[str | None, stored_as("card")] = None
    """The digest of the tool definition that the call was checked against. None until its arguments are valid."""
    version: str | None = None
    identity: str | None = None
    repeat_of: EarlierWrite | None = None
    writes: bool = False
    risk: Risk = "low"
    preview: ComputedPreview | None = None
    after_untrusted: bool = False
    """The run had read untrusted text before this call was proposed."""
    untrusted: bool = False
    """The call's result may hold untrusted text."""
    unbound: list[str] = []
    """The arguments whose values did not come from where the tool's `sources` say."""
    origins: list[Origin] = []
    approval: GivenApproval | None = None
    rejected_at: float | None = None
    """When an approver struck the call out of an ask for several."""
    withdrawn: str = ""
    """Why the call was withdrawn. It must not begin after that."""
    fallback: str | None = None
    """The id of the fallback call that replaced this call. `fallback_for` points the other way."""
    fallback_for: str | None = None
    reread_of: str | None = None
    """The id of the read whose expired result this call reads again."""
    by_engine: bool = False
    """The engine made this call, not the model: it runs a context provider, or reads expired evidence again."""
    rests_on: list[str] = []  # The ids of the results that this write depends on.
    reread: list[str] = []  # The ids of the calls that read its expired evidence again.

    held: str | None = None
    """Why the write waits, while something other than an ask holds it."""
    over_cap: OverCap | None = None
    has_share: bool = False
    """An attempt may have reserved a share of the tool's caps."""
    attempts: int = 0
    started_at: float | None = None
    finished_at: float | None = None
    result: ToolResult | None = None
    source: ResultSource | None = None
    expires_at: float | None = None
    stale: bool = False
    failure: Failure | None = None
    remark: str = ""
    """A note that the model is shown with the result."""
    repeats: int = 0
    """The number of steps in which the same call had the same outcome. The loop detector reads it."""

    effect: EffectState | None = None  # None for a read, and for a write that has not been attempted.
    inherited: bool = False
    """The run that this run was forked from made the write, and only that run can undo it."""
    in_flight: bool = False
    unknown_cause: Annotated[Failure | None, stored_as("doubt")] = None
    """Why the outcome of the write, or of its undo, is not known."""
    settles_at: float = 0  # The last time at which an attempt with an unknown outcome could take effect.
    still_running: Annotated[bool, stored_as("alive")] = False
    resolved_before_settle: Annotated[bool, stored_as("hasty")] = False
    unconfirmed: bool = False
    """The write failed with an HTTP status, and nothing has confirmed that its earlier requests changed nothing."""
    verified: bool | None = None
    unverifiable: bool = False
    """A hook needs the write's lost result, and the person who was asked could not supply it."""
    accepted: bool = False  # A person accepted the write although it failed its verification.
    note: str = ""
    """Why the write failed its verification, or why its undo failed."""
    claim: Claim | None = None
    children: dict[str, bool] = {}
    """The id of each sub-agent run that the call started, and whether that run may have writes in effect."""

    @property
    def id(self) -> str:
        return self.proposal.id

    @property
    def tool(self) -> str:
        return self.proposal.tool

    @property
    def admitted(self) -> bool:
        return self.tool_digest is not None

    @property
    def finished(self) -> bool:
        return self.finished_at is not None

    @property
    def fingerprint(self) -> str:
        """Equal for all calls that have the same tool and the same arguments."""
        return digest(self.tool, self.arguments)

    @property
    def in_effect(self) -> bool:
        """Whether the write has been applied, or may have been, and has not been undone."""
        return self.effect not in (None, "failed", "undone")

    @property
    def own(self) -> bool:
        """Whether this run really made the call. False if the result is a stub, or comes from a fork's original run."""
        return not self.inherited and self.source not in ("stub", "original")


class StepState(MutableRecord):
    number: int
    decision: Decision
    calls: list[str]
    correction: str = ""
    notice: str = ""  # What the engine tells the model after this step, other than a mistake of the model's.
    messages: list[str] = []
    memories: list[Memory] = []
    """The memories that were recalled for `messages`."""
    files: list[Attachment] = []
    """The files that came with `messages`."""
    while_waiting: bool = False


class PlanTask(MutableRecord):
    subtask: Subtask
    shown_by: str | None = None  # The id of the result that verifies the subtask.


class ForkOrigin(MutableRecord):
    """What a fork knows about the run that it was forked from, its original."""

    run: str
    step: int
    instructions: str | None = None
    made: dict[str, InheritedWrite] = {}
    """Every write of the original and of its sub-agents, by fingerprint."""
    messages: list[str] = []
    """The messages that the original received after the fork point, and that the fork has not received yet."""
    files: list[list[Attachment]] = []
    """The files of each of those messages. Empty if none has any."""
    answers: dict[str, str] = {}
    """The answer to each question that the original asked after the fork point."""
    contracted: bool = False  # A worker has accepted the fork.


class UserStatement(MutableRecord):
    """A message, an answer or a reason for a rejection. The state card repeats these, so they survive compaction."""

    occasion: str
    words: str


class RejectedCall(MutableRecord):
    call: str
    told: str  # The message that the model was given.
    was_undone: bool = False


class Spent(MutableRecord):
    steps: int = 0
    calls: int = 0
    tokens: int = 0
    usd: float | None = 0
    """None once any decision had no known price."""
    estimated: bool = False
    seconds: float = 0
    """The working time before `State.working_since`. `State.worked` adds the time since then."""


class Archive(MutableRecord):
    """What a guard's checkpoint keeps of the calls that it leaves out. See `archive.py`."""

    keys: list[str] = []
    """Short digests of their callers' keys."""
    writes: dict[str, str] = {}
    """For the short digest of each write that is in effect, the id of its call."""
    effects: list[str] = []


class GuardState(MutableRecord):
    """The part of a run's state that the guard reads: calls, effects and asks. It holds nothing about a model."""

    run: str = ""
    agent: str = ""
    request: Request = Request.model_construct(goal="")
    nonce: str = ""
    accepted_spec: Annotated[AgentSpec | None, stored_as("fixed")] = None
    """None until a worker has accepted the run."""
    started_at: float = 0

    calls: dict[str, Call] = {}
    """The calls of the recent steps, every write, and a bounded number of older reads."""
    batch: list[str] = []
    """The ids of the calls of the current decision."""
    effects: list[str] = []
    """The ids of the writes that were attempted, oldest first."""
    spent: Spent = Spent()
    earlier: Spent = Spent()
    """What had been spent when the current turn of the conversation began. Budgets apply to each turn separately."""
    on_replies: Spent = Spent()
    """What this turn has spent on replies while its calls waited. Each reply has a budget of its own."""
    kept: str | None = None
    """The last write of the earlier turns. `on_failure` undoes only the writes after it."""
    cache: dict[str, str] = {}
    """For each fingerprint, the id of the newest read since the last write."""
    wrote_at: float = 0
    keys: dict[str, str] = {}
    """In a guard's run: the id of the call that each caller's key names."""
    open_calls: list[str] = []
    """In a guard's run: the calls that have not ended. They run concurrently, and `batch` stays empty."""
    archive: Archive = Archive()
    untrusted: list[str] = []
    """Where the run has read untrusted text from. Nothing clears this, because a summary may repeat that text."""
    files: list[Attachment] = []
    """The newest files from the user and from tools, also those that are no longer in the packet."""

    requesters: list[str] = []
    """The people who started the run, whom it acts for, or who sent it a message or an answer."""
    asks: dict[str, StoredAsk] = {}
    """The open asks."""
    validating_answers: Annotated[dict[str, str], stored_as("vetting")] = {}
    """For each ask whose answer is being validated, the name of that signal."""
    child_asks: Annotated[dict[str, list[ChildAsk]], stored_as("relayed")] = {}
    """The open asks of the sub-agents, by the id of the sub-agent's run."""
    holds: dict[str, str] = {}
    """Why writes are held, by the id of the call, or of the sub-agent's run."""
    asked: int = 0  # How many asks have been opened.
    answers: dict[str, e.Answered] = {}
    declined: dict[str, RejectedCall] = {}
    """The calls that a person rejected since the user's last message, by fingerprint."""

    chat_keys: dict[str, str] = {}
    """The newest messages that came from `Client.chat`, as in `chat.MessageKey`. A run that has any is a chat."""
    chat_above: bool = False  # Set with `messages_above`, if a run above this sub-agent is a chat.
    late_messages: list[LateMessage] = []
    """The messages that the current decision did not take into account. Its asks show them."""
    messages_above: list[LateMessage] = []
    """In a sub-agent: the late messages of the runs above it."""
    replied_to: int = 0  # How many of `late_messages` have had their reply.
    reply_failed: bool = False
    reply_above: ReplyStatus = None
    withdrawn_above: str = ""

    outcome: RunOutcome | None = None
    rollbacks: list[str | None] = []
    """For each rollback in progress, the last write that it keeps, or None if it keeps no write."""
    undos: list[str] = []
    """The writes that `undo` signals have named, until the run has dealt with all of them."""
    unseen_undos: list[str] = []
    """The named writes that the model has not been told of. Until it has been, its decision is out of date."""
    closed_at: float | None = None

    @property
    def agent_spec(self) -> AgentSpec:
        assert self.accepted_spec is not None, "intake has not run"
        return self.accepted_spec

    @property
    def is_accepted(self) -> bool:
        """Whether a worker has accepted the run and sent it the agent's spec."""
        return self.accepted_spec is not None

    @property
    def serves_chat(self) -> bool:
        return bool(self.chat_keys) or self.chat_above

    @property
    def status(self) -> Status:
        if self.asks or self.child_asks:
            return "needs_human"
        return self.outcome.status if self.outcome and self.closed_at is not None else "running"

    @property
    def environment(self) -> str | None:
        return self.request.environment or self.agent_spec.environment

    @property
    def agents(self) -> list[str]:
        """The agents above this run, and then its own."""
        return [*(self.request.parent.agents if self.request.parent else ()), self.agent]

    def not_counted(self) -> Spent:
        """The part of `spent` that does not count towards the budget of the current turn."""
        earlier, replies = self.earlier, self.on_replies
        added = {"steps": earlier.steps + replies.steps, "tokens": earlier.tokens + replies.tokens}
        return earlier.model_copy(update=added | {"usd": (earlier.usd or 0) + (replies.usd or 0)})

    def written(self) -> list[Call]:
        return [self.calls[call] for call in self.effects]

    def definition(self, call: Call) -> ToolDefinition:
        return self.agent_spec.tools[call.tool]

    def with_fallbacks(self, names: list[str]) -> list[Call]:
        """These calls in order, each followed by its fallbacks."""
        calls = []
        for first in names:
            name: str | None = first
            while name:
                calls.append(self.calls[name])
                name = calls[-1].fallback
        return calls

    def current_call(self, name: str) -> Call:
        """The call with this id or, if fallbacks have replaced it, the last of those."""
        return self.with_fallbacks([name])[-1]

    def replaced_by(self, call: Call) -> list[Call]:
        """The failed calls that this call is a fallback for, nearest first."""
        earlier = self.calls.get(call.fallback_for or "")
        return [earlier, *self.replaced_by(earlier)] if earlier else []

    def is_capped(self, call: Call) -> bool:
        tools = (self.agent_spec.tools.get(each.tool) for each in (call, *self.replaced_by(call)))
        return any(tool and tool.capped for tool in tools)

    def ask_about(self, call: Call) -> StoredAsk | None:
        """The open ask about this one call. An ask for several calls does not count."""
        return next((ask for ask in self.asks.values() if ask.call == call.id), None)

    def key(self, call: Call, action: Action) -> str:
        """The idempotency key. It leaves out Temporal's run id, because a reset changes that id."""
        return digest(self.nonce, call.id, call.tool, call.arguments, action)

    def permits(self, tool: str) -> bool:
        allow = self.request.allow
        return self.reaches(tool) and tool not in self.request.forbid and (allow is None or tool in allow)

    def reaches(self, tool: str) -> bool:
        """Whether the run has the role and the environment that the tool requires, if it requires any."""
        definition = self.agent_spec.tools[tool]
        in_role = definition.roles is None or self.request.role in definition.roles
        return in_role and (definition.environments is None or self.environment in definition.environments)

    def offered(self) -> list[str]:
        """The tools that a decision may name."""
        return [name for name, tool in self.agent_spec.tools.items() if tool.offered and self.permits(name)]

    def all_asks(self, workflow: str, goal: str = "") -> list[ChildAsk]:
        own = [ChildAsk(ask=ask, workflow=workflow, agent=self.agent, goal=goal) for ask in self.asks.values()]
        return own + [each for asks in self.child_asks.values() for each in asks]


class State(GuardState):
    """A run's whole state: the guard's part, and the fields that the model's loop needs."""

    origin: ForkOrigin | None = None
    working_since: float | None = None
    steps: list[StepState] = []
    """The steps that have not been compacted."""
    proposed: int = 0  # How many calls the model has proposed. New call ids continue from this number.

    window: int | None = None  # Set by compaction. It can be smaller than the agent's window.
    compacted: int = 0  # The number of the last step that compaction dropped.
    summary: str = ""
    card: str = ""
    """The state card in the packet. It is updated rarely, because each update invalidates the prompt cache."""
    withheld: list[str] = []
    """Digests of the texts that a content filter may have refused. See `prompt/withholding.py`."""
    refusals: int = 0
    """How many packets a content filter has refused since the model last replied."""
    context: dict[str, str] = {}  # The id of each context provider's newest call.
    prepared: int = 0  # How many calls to context providers have been made.
    memories: list[Memory] = []
    notes: dict[str, TakeNote] = {}
    plan: list[PlanTask] = []
    workspace: dict[str, WorkspaceItem] = {}
    shown: list[str] = []
    """If the agent has many tools, the tools to show the model. See `prompt/tool_selection.py`."""
    routed: e.Routed | None = None
    outage: e.ModelUnavailable | None = None
    failed_reads: Annotated[dict[str, str], stored_as("gaps")] = {}
    """The failed look-ups that no later result has replaced. An answer is refused while there are any."""
    refused_answers: int = 0
    read_outcomes: dict[str, tuple[int, int]] = {}
    """To detect loops. For each call with its outcome: in how many steps it occurred, and the last of those steps."""
    write_outcomes: dict[str, tuple[int, int]] = {}
    asleep_until: float | None = None

    inbox: list[str] = []  # Messages that are not in the packet yet.
    replying: dict[str, str] | None = None
    """While the model is asked for a reply: the status of each call that was open when it was asked."""
    wake: bool = False
    """The run has concluded, but a message is waiting, so the run must start another turn."""
    resuming: bool = False
    """`wake` was set by a `resume` signal."""
    rolled_back_by_person: bool = False  # In this turn.
    opening: list[str] = []
    """The messages that arrived before the first step."""
    inbox_files: list[Attachment] = []
    opening_files: list[Attachment] = []
    """The files of the request and of `opening`."""
    left_out: dict[str, str] = {}
    """Why the model is not shown a file, by the file's id."""
    latest_message: str | None = None
    said: list[UserStatement] = []

    @property
    def is_accepted(self) -> bool:
        # A fork starts with the spec of its original run, but a worker must still accept the fork itself.
        return self.origin.contracted if self.origin else self.accepted_spec is not None

    @property
    def inherited_writes(self) -> dict[str, InheritedWrite] | None:
        """In a fork and its sub-agents, the writes that must not be made again. In any other run, None."""
        parent = self.request.parent
        return self.origin.made if self.origin else parent.made if parent else None

    @property
    def waiting(self) -> bool:
        """Whether the run waits for a person, sleeps or is held. None of these counts towards the budget of seconds."""
        return bool(self.asks or self.child_asks or self.asleep_until or self.holds)

    @property
    def room(self) -> int:
        """The most bytes that a packet may hold, at three bytes a token as in `estimate_tokens`."""
        return 3 * min(self.window or self.agent_spec.window, self.agent_spec.window)

    def model(self, now: float) -> str:
        routed = self.routed
        if routed and routed.model and (routed.until is None or now < routed.until):
            return routed.model
        return self.agent_spec.model

    def worked(self, now: float) -> float:
        """The seconds that the run has worked so far, without the time that it spent waiting."""
        return self.spent.seconds + (0 if self.working_since is None else now - self.working_since)

    def recalled(self) -> list[Memory]:
        return [*self.memories, *(memory for step in self.steps for memory in step.memories)]
