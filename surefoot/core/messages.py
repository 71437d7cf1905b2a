"""What the workflow and its activities send each other. Activities are called by these names."""

import hashlib
from typing import Annotated, Literal, TypeAlias

from surefoot.core.agent_spec import AgentSpec, HookName
from surefoot.core.base import Arguments, Json, Record, stored_as
from surefoot.core.entries import (
    ChildAsk,
    Cost,
    Decision,
    EffectState,
    Entry,
    Failure,
    Status,
    ToolResult,
    WorkspaceItem,
)
from surefoot.core.memory import Memory
from surefoot.core.model import Usage
from surefoot.core.request import Request

INTAKE = "surefoot.intake"
DECIDE = "surefoot.decide"
VALIDATE_ARGUMENTS = "surefoot.validate_arguments"
VALIDATE_RESULT = "surefoot.validate_result"
VALIDATE_ANSWER = "surefoot.validate_answer"
CHECK_ANSWER = "surefoot.check_answer"
SUMMARISE = "surefoot.summarise"
ROUTE = "surefoot.route"
READ_MORE = "surefoot.read_more"
RECALL = "surefoot.recall"
REMEMBER = "surefoot.remember"
LIST_ITEMS = "surefoot.list_items"
ROLL_BACK_CHILD = "surefoot.roll_back_child"
INSPECT_CHILDREN = "surefoot.inspect_children"
READ_CLAIM = "surefoot.read_claim"
WAIT_FOR_PERMIT = "surefoot.wait_in_line"
RELEASE_PERMIT = "surefoot.leave_line"

JOURNAL_QUERY = "journal"
PAGE_BYTES = 200_000

RELAY_SIGNAL = "surefoot.relay"

CLAIM_WORKFLOW = "SurefootClaim"
CLAIM_SIGNAL = "report"

# The type of the error with which an activity gives way when its worker stops.
WORKER_STOPPED = "WorkerStopped"
# And that of one which changed nothing, since its worker lacks a key, cannot reach the store, or is too old.
WORKER_NOT_READY = "held_up"
# The type of the error with which one that has not begun gives way to a limit.
RATE_LIMITED = "NoTurn"

Part: TypeAlias = Literal["call"] | HookName


def activity_for(part: Part) -> str:
    return f"surefoot.{part}"


def chain_digest(previous: str, entry: bytes) -> str:
    """The digest of a journal that has grown by one entry."""
    return hashlib.sha256(previous.encode() + entry).hexdigest()[:32]


class JournalTail(Record):
    """A journal, by reference: the digest of its first `start` entries, and the entries from there on."""

    start: int
    digest: str
    entries: list[Entry] = []


class JournalPage(Record):
    entries: list[Entry]
    length: int
    """Of the whole journal."""


class Compaction(Record):
    """How to make the packet fit: drop the steps up to `through`, and go by this window from now on."""

    through: int
    window: int


class DecideRequest(Record):
    tail: JournalTail
    model: str


class DecideResult(Record):
    """A decision, or else the cut that must come first."""

    decision: Decision | None = None
    cut: Compaction | None = None
    overflow: str | None = None
    """What the server said, if it was the server that found the packet too long."""


class BuiltinRequest(Record):
    """Work on the run's own state: a built-in action, a summary, or the check of an answer."""

    tail: JournalTail
    arguments: Arguments = {}
    call: str = ""


class TextReply(Record):
    """What a model said outside a decision. None if it was not whole."""

    text: str | None
    usage: Usage


class IntakeRequest(Record):
    request: Request
    refresh: bool = False
    id_checked: bool = False
    """Whoever started the run made sure that no earlier run has its id."""


class IntakeResult(Record):
    agent_spec: Annotated[AgentSpec, stored_as("contract")]
    nonce: str


class Effect(Record):
    """A write that this run has attempted."""

    call: str
    tool: str
    arguments: Arguments
    state: EffectState
    result: Json = None
    verified: bool | None = None
    unconfirmed: bool = False
    """It failed with an HTTP status, and an earlier request of the same tool may have changed something."""


class RunContext(Record):
    """The parts of `ctx` that can be large."""

    goal: str
    """It has no default, or a `Tail` that this release cannot read would pass for an empty background."""
    input: Json = None
    environment: str | None = None
    effects: list[Effect] = []
    workspace: dict[str, WorkspaceItem] = {}
    writable: list[str] | None = None
    stubbed: bool = False


class Invocation(Record):
    """One use of a tool's function, or of one of its hooks."""

    run: str
    step: int
    call: str
    tool: str
    arguments: Arguments
    key: str
    timeout: float
    background: RunContext | JournalTail
    """Small ones travel whole. Large ones are read from the journal, so that history stays linear."""
    tool_digest: Annotated[str | None, stored_as("card")] = None
    """The digest of the card that the call was gated under. If the worker's differs, nothing runs."""
    settle: float | None = None
    """Set for a write or an undo, which are never abandoned."""
    result: ToolResult | None = None
    user: str | None = None
    role: str | None = None
    omitted: list[str] = []
    """The arguments that the model left out. Validation or an approver filled them in."""


class LimitKey(Record):
    """The tool or model whose limit a run must wait under, and for which of its calls."""

    kind: Literal["tool", "model"]
    name: str
    call: str = ""


class RateLimited(Record):
    line: LimitKey
    failures: int
    """The attempts that this activity had really made."""


class PermitRequest(Record):
    line: LimitKey
    since: float
    keep: float
    """How many seconds its turn is kept for it."""


class Heartbeat(Record):
    """A heartbeat's details."""

    call: str | None = None
    deadline: float | None = None
    progress: str | None = None


class Report(Record):
    """How an activity ended: with a result, or with a failure."""

    result: ToolResult = ToolResult()
    failure: Failure | None = None
    seconds: float | None = None
    deadline: float | None = None
    still_running: Annotated[bool, stored_as("alive")] = False
    """The function was still running when the activity gave up on it."""
    identity: str | None = None
    """A digest that is the same for equal arguments of a write, or for equal `once` keys, however they are spelt."""
    recalled: list[Memory] = []
    shared: dict[str, ToolResult] = {}
    typed: bool = False
    """The function returned an instance of the very class that it declares."""


class ValidationRequest(Record):
    """Something to validate against one tool's types, or against the agent's output."""

    result: ToolResult
    tool: str = ""
    tool_digest: Annotated[str | None, stored_as("card")] = None
    typed: bool = False


class Ending(Record):
    """An `AgentRun` workflow's result, and the details of its failure."""

    status: Literal["ok", "stopped", "failed"]
    stop_reason: str | None = None
    stop_detail: str | None = None
    answer: Json = None
    standing: bool = False
    """Whether any of its effects is still in the world."""
    spent: Cost = Cost()
    items: dict[str, ToolResult] = {}
    requesters: list[str] = []
    """Who told a sub-agent anything, other than those that its parent knew of."""


class ChildRollbackRequest(Record):
    run: str
    parent: str
    since: float | None = None
    """If set, ask the child to roll back, unless that has been asked since then."""
    known: list[str] = []
    until_served: bool = False
    """Only wait until the child's agent has a worker."""


class ChildRollbackStatus(Record):
    """A child's rollback: the asks that hold it up or, once it is over, what it left."""

    asks: list[ChildAsk] = []
    standing: list[str] = []
    halted: bool = False
    no_worker: bool = False
    """The rollback cannot go on, because no worker serves the child's agent. `standing` says which agent."""


class ChildrenQuery(Record):
    parent: str
    parent_started_at: float
    runs: list[str]
    undone: list[str] = []
    """Those of the runs that the parent has rolled back before."""


class ChildrenReport(Record):
    need_rollback: dict[str, Status] = {}
    """The runs that are open, or have writes in effect at any depth."""
    clean: dict[str, Status] = {}


class ClaimStatus(Record):
    """What a claim says of the write that holds it."""

    run: str
    call: str
    keep: float
    state: Literal["running", "unknown", "done", "unconfirmed", "released"] = "running"
    execution: str = ""
    """Set by whoever reads the claim."""
    arguments: Json = None
    result: Json = None
