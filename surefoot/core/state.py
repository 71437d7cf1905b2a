"""What is true of a run at one point in its journal. Only `fold.apply` changes it."""

from typing import Annotated

from pydantic import BaseModel, ConfigDict

from surefoot.core.agent_spec import AgentSpec, ToolDefinition
from surefoot.core.base import Arguments, Risk, digest, stored_as
from surefoot.core.built_ins import Subtask, TakeNote
from surefoot.core.entries import (
    Action,
    Answered,
    ChildAsk,
    Claim,
    Decision,
    EarlierWrite,
    EffectState,
    Failure,
    ModelUnavailable,
    Proposal,
    ResultSource,
    Routed,
    RunOutcome,
    Status,
    StoredAsk,
    ToolResult,
    WorkspaceItem,
)
from surefoot.core.memory import Memory
from surefoot.core.request import InheritedWrite, Request


class MutableRecord(BaseModel):
    model_config = ConfigDict(defer_build=True, validate_by_name=True, serialize_by_alias=True)


class GivenApproval(MutableRecord):
    """What a person agreed to. It covers the call only while the call still matches it."""

    arguments: Arguments
    risk: Risk | None
    approver: str | None
    by: str | None
    by_another: bool = False
    """The ask barred whoever had asked for the run."""
    edited: bool = False
    lapsed: bool = False
    """The evidence that it rested on, or a default that it relied on, has changed."""
    at: float = 0
    version: str | None = None
    repeat_of: EarlierWrite | None = None
    """The earlier write that the approver was told of."""


class Call(MutableRecord):
    proposal: Proposal
    step: int
    arguments: Arguments
    tool_digest: Annotated[str | None, stored_as("card")] = None
    """The digest of the card that it was admitted under."""
    version: str | None = None
    identity: str | None = None
    repeat_of: EarlierWrite | None = None
    writes: bool = False
    risk: Risk = "low"
    approval: GivenApproval | None = None
    fallback: str | None = None
    """The call that took this one's place."""
    fallback_for: str | None = None
    reread_of: str | None = None
    """The read whose expired evidence this call reads again."""
    by_engine: bool = False
    """A context provider, or evidence read again."""
    rests_on: list[str] = []
    reread: list[str] = []

    attempts: int = 0
    started_at: float | None = None
    finished_at: float | None = None
    result: ToolResult | None = None
    source: ResultSource | None = None
    expires_at: float | None = None
    stale: bool = False
    failure: Failure | None = None
    remark: str = ""
    """Something more for the model to hear with the outcome."""
    repeats: int = 0
    """In how many steps this call has had this outcome."""

    effect: EffectState | None = None
    inherited: bool = False
    """Made by the run that this one was forked from, which alone can undo it."""
    in_flight: bool = False
    unknown_cause: Annotated[Failure | None, stored_as("doubt")] = None
    """Why the outcome of the write, or of its undo, is not known."""
    settles_at: float = 0
    still_running: Annotated[bool, stored_as("alive")] = False
    resolved_before_settle: Annotated[bool, stored_as("hasty")] = False
    unconfirmed: bool = False
    """It failed with an HTTP status, and nothing has confirmed that its earlier requests changed nothing."""
    verified: bool | None = None
    unverifiable: bool = False
    """A person was asked for the result that its hooks need, and had none."""
    accepted: bool = False
    note: str = ""
    """Why it failed verification, or why its undo failed."""
    claim: Claim | None = None
    children: dict[str, bool] = {}
    """Its sub-agents' runs, and whether each may have effects standing."""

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
        return digest(self.tool, self.arguments)

    @property
    def in_effect(self) -> bool:
        """Whether its effect is, or may be, in the world."""
        return self.effect not in (None, "failed", "undone")

    @property
    def own(self) -> bool:
        """Whether this run really made it."""
        return not self.inherited and self.source not in ("stub", "original")


class StepState(MutableRecord):
    number: int
    decision: Decision
    calls: list[str]
    correction: str = ""
    messages: list[str] = []
    memories: list[Memory] = []
    """Those that were recalled for its messages."""


class PlanTask(MutableRecord):
    subtask: Subtask
    shown_by: str | None = None


class ForkOrigin(MutableRecord):
    """Where a fork comes from."""

    run: str
    step: int
    instructions: str | None = None
    made: dict[str, InheritedWrite] = {}
    """Every write of the original and of its sub-agents, by fingerprint."""
    messages: list[str] = []
    """The original's later messages that the fork has yet to be given."""
    answers: dict[str, str] = {}
    """What the original's later questions were answered."""
    contracted: bool = False


class UserStatement(MutableRecord):
    occasion: str
    words: str


class RejectedCall(MutableRecord):
    call: str
    told: str


class Spent(MutableRecord):
    steps: int = 0
    calls: int = 0
    tokens: int = 0
    usd: float | None = 0
    """None once any decision had no known price."""
    estimated: bool = False
    seconds: float = 0
    """Up to `State.working_since`."""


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
    """The calls of the current decision."""
    effects: list[str] = []
    """The writes that were attempted, oldest first."""
    spent: Spent = Spent()
    earlier: Spent = Spent()
    """What had been spent when the current turn of the conversation began. Budgets count from there."""
    kept: str | None = None
    """The last effect of the earlier turns. `on_failure` does not undo it, or any effect before it."""
    cache: dict[str, str] = {}
    """The latest read with each fingerprint, since the last write."""
    wrote_at: float = 0

    requesters: list[str] = []
    """Who started the run, whom it acts for, and who has sent it a message or an answer."""
    asks: dict[str, StoredAsk] = {}
    """The open asks."""
    vetting: dict[str, str] = {}
    """For each ask whose answer is being validated, the name of that signal."""
    relayed: dict[str, list[ChildAsk]] = {}
    """The open asks of each sub-agent that has any."""
    asked: int = 0
    answers: dict[str, Answered] = {}
    declined: dict[str, RejectedCall] = {}
    """The calls that a person rejected since the user's last message, by fingerprint."""

    outcome: RunOutcome | None = None
    rollbacks: list[str | None] = []
    """For each rollback that is under way, the last call that it keeps."""
    closed_at: float | None = None

    @property
    def agent_spec(self) -> AgentSpec:
        assert self.accepted_spec is not None, "intake has not run"
        return self.accepted_spec

    @property
    def is_accepted(self) -> bool:
        """Whether intake has run."""
        return self.accepted_spec is not None

    @property
    def status(self) -> Status:
        if self.asks or self.relayed:
            return "needs_human"
        return self.outcome.status if self.outcome and self.closed_at is not None else "running"

    @property
    def environment(self) -> str | None:
        return self.request.environment or self.agent_spec.environment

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
        return own + [each for asks in self.relayed.values() for each in asks]


class State(GuardState):
    """A run's whole state: the guard's part, and what the model's loop adds. A checkpoint is this, as JSON."""

    origin: ForkOrigin | None = None
    working_since: float | None = None
    steps: list[StepState] = []
    """The steps that have not been compacted."""
    proposed: int = 0

    window: int | None = None
    compacted: int = 0
    summary: str = ""
    card: str = ""
    """The state card as it was when the start of the packet last changed. This keeps prompt caches valid."""
    withheld: list[str] = []
    """Digests of the texts that a content filter may have refused. See `prompt/withholding.py`."""
    refusals: int = 0
    """How many packets a content filter has refused since the model last replied."""
    context: dict[str, str] = {}
    prepared: int = 0
    memories: list[Memory] = []
    notes: dict[str, TakeNote] = {}
    plan: list[PlanTask] = []
    workspace: dict[str, WorkspaceItem] = {}
    shown: list[str] = []
    """If the agent has many tools, those that the model is shown."""
    routed: Routed | None = None
    outage: ModelUnavailable | None = None
    gaps: dict[str, str] = {}
    """Look-ups that failed, and that no later result has replaced."""
    refused_answers: int = 0
    read_outcomes: dict[str, tuple[int, int]] = {}
    """For each call and outcome: the number of steps in which it was seen, and the last of those steps."""
    write_outcomes: dict[str, tuple[int, int]] = {}
    asleep_until: float | None = None

    inbox: list[str] = []
    wake: bool = False
    """A message has come since the run concluded."""
    opening: list[str] = []
    """Messages that came before the first step."""
    latest_message: str | None = None
    said: list[UserStatement] = []

    @property
    def is_accepted(self) -> bool:
        # A fork starts with the spec of the original run, and still needs an intake of its own.
        return self.origin.contracted if self.origin else self.accepted_spec is not None

    @property
    def inherited_writes(self) -> dict[str, InheritedWrite] | None:
        """In a fork and its sub-agents, the writes that must not be made again. In any other run, None."""
        parent = self.request.parent
        return self.origin.made if self.origin else parent.made if parent else None

    @property
    def waiting(self) -> bool:
        """Whether the run waits for a person or sleeps. Neither counts towards the budget of seconds."""
        return bool(self.asks or self.relayed or self.asleep_until)

    @property
    def room(self) -> int:
        """The packet's budget in bytes, by the same measure as `estimate_tokens`."""
        return 3 * min(self.window or self.agent_spec.window, self.agent_spec.window)

    def model(self, now: float) -> str:
        routed = self.routed
        if routed and routed.model and (routed.until is None or now < routed.until):
            return routed.model
        return self.agent_spec.model

    def worked(self, now: float) -> float:
        """The seconds spent so far, without those in which the run was waiting."""
        return self.spent.seconds + (0 if self.working_since is None else now - self.working_since)

    def recalled(self) -> list[Memory]:
        return [*self.memories, *(memory for step in self.steps for memory in step.memories)]

    def show(self, tools: list[str]) -> None:
        """Add these tools, and those that they require, to `shown`. The tools that were added first drop out."""
        wanted = [name for tool in tools for name in (*self.agent_spec.tools[tool].requires, tool)]
        self.shown = [*(name for name in self.shown if name not in wanted), *dict.fromkeys(wanted)][-25:]
