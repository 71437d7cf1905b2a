"""The names of the activities, and the inputs and results that the workflow exchanges with them.

All of these are stored in histories: never change a name's value, and give every new field a default.
"""

import hashlib
from typing import Annotated, Literal, TypeAlias

from surefoot.core import entries as e
from surefoot.core.agent_spec import AgentSpec, HookName
from surefoot.core.asks import ChildAsk
from surefoot.core.base import Arguments, Json, Record, stored_as
from surefoot.core.calls import Decision, EffectState, Failure, OverCap, ToolResult, WorkspaceItem
from surefoot.core.controls import PausableWrite
from surefoot.core.memory import Memory
from surefoot.core.model import Usage
from surefoot.core.request import SentRequest
from surefoot.core.run_outcomes import Cost, Status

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
CHECK_SOURCES = "surefoot.check_sources"
LIST_ITEMS = "surefoot.list_items"
ROLL_BACK_CHILD = "surefoot.roll_back_child"
INSPECT_CHILDREN = "surefoot.inspect_children"
RESTORE_WRITES = "surefoot.restore_writes"
CALL_FOR_WORKFLOW = "surefoot.call_for_workflow"
ERASED = "(erased)"
"""In a claim, an audit record or a share of a cap, this replaces the id of a run that was erased."""
READ_CLAIM = "surefoot.read_claim"
WAIT_FOR_PERMIT = "surefoot.wait_in_line"
RELEASE_PERMIT = "surefoot.leave_line"
WAIT_WHILE_HELD = "surefoot.wait_while_held"
LOOK_AT_CAPS = "surefoot.look_at_caps"
RELEASE_SHARE = "surefoot.release_share"
GRANT_STANDING = "surefoot.grant_standing"
FIND_STANDING = "surefoot.find_standing"

RELEASE_WORKFLOW = "SurefootReleaseShare"
HELD_REJOIN_SECONDS = 30.0
"""The worker that should end a held write's wait may die. So the wait times out this often, and Temporal retries it."""

# Codes of a failure with which a write did not begin.
PAUSED = "paused"
OVER_CAP = "over_cap"
STANDING_ENDED = "standing_ended"

JOURNAL_QUERY = "journal"
PAGE_BYTES = 200_000

RELAY_SIGNAL = "surefoot.relay"
PARENT_MESSAGED_SIGNAL = "surefoot.parent_messaged"

CLAIM_WORKFLOW = "SurefootClaim"
CLAIM_SIGNAL = "report"

# Types of `ApplicationError` with which an activity returns its work, for the workflow to schedule again.
WORKER_STOPPED = "WorkerStopped"  # The worker is shutting down.
WORKER_NOT_READY = "held_up"  # The worker lacks a key, cannot reach the database or is too old. Nothing was changed.
RATE_LIMITED = "NoTurn"  # The activity did not start, because its tool or model is at a rate or concurrency limit.

Part: TypeAlias = Literal["call"] | HookName
"""Which function of a tool an activity runs: the tool itself ("call"), or one of its hooks."""


def activity_for(part: Part) -> str:
    return f"surefoot.{part}"


def chain_digest(previous: str, entry: bytes) -> str:
    """The digest of a journal, from its previous digest and its newest entry."""
    return hashlib.sha256(previous.encode() + entry).hexdigest()[:32]


class JournalTail(Record):
    """The entries from index `start` on, and the digest of the earlier entries.

    Sending only new entries keeps the history linear in size. A worker that lacks the earlier entries queries for them.
    """

    start: int
    digest: str
    entries: list[e.Entry] = []


class JournalPage(Record):
    entries: list[e.Entry]
    length: int
    """The number of entries in the whole journal."""


class Compaction(Record):
    """How to make the packet fit: drop the steps up to `through`, and use this window from now on."""

    through: int
    window: int


class DecideRequest(Record):
    tail: JournalTail
    model: str
    over_cap_approved: bool = False


class DecideResult(Record):
    """A decision, or the compaction that must be done before the model can be asked."""

    decision: Decision | None = None
    cut: Compaction | None = None
    overflow: str | None = None
    """The error of the model's server, if that server rejected the packet as too long."""
    over_cap: OverCap | None = None
    left_out: e.FilesLeftOut | None = None


class BuiltinRequest(Record):
    """The input of an activity that reads the run's state: a built-in action, a summary, or the check of an answer."""

    tail: JournalTail
    arguments: Arguments = {}
    call: str = ""


class TextReply(Record):
    """A model's reply to a request for a summary or a route. `text` is None if the reply was incomplete."""

    text: str | None
    usage: Usage


class IntakeRequest(Record):
    request: SentRequest
    refresh: bool = False  # The run has already started, and only wants the agent's current spec.
    id_checked: bool = False
    """The client that started the run has checked that no earlier run has the same id."""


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
    """The write failed with an HTTP status, and an earlier request of the same tool may have changed something."""


class RunContext(Record):
    """The parts of a tool's `ctx` that can be large."""

    goal: str
    """Must have no default. Otherwise a `JournalTail` that cannot be parsed would be read as an empty `RunContext`."""
    input: Json = None
    environment: str | None = None
    effects: list[Effect] = []
    workspace: dict[str, WorkspaceItem] = {}
    writable: list[str] | None = None
    stubbed: bool = False
    untrusted: bool = False
    archived_effects: int = 0
    """How many older writes of a guard's run are missing from `effects`."""


class Invocation(Record):
    """The input of an activity that runs a tool's function or one of its hooks."""

    run: str
    step: int
    call: str
    tool: str
    arguments: Arguments
    key: str  # The idempotency key.
    timeout: float
    background: RunContext | JournalTail
    """A small context is sent whole. A large context is computed from the journal, to keep the history small."""
    tool_digest: Annotated[str | None, stored_as("card")] = None
    """The digest of the tool definition that the call was checked against. If the worker's differs, nothing runs."""
    settle: float | None = None
    """The tool's `settle` time. Set only for a write or an undo, which a worker never abandons."""
    result: ToolResult | None = None
    user: str | None = None
    tenant: str | None = None
    role: str | None = None
    omitted: list[str] = []
    """The arguments that the model left out, and that a default or an approver supplied."""
    standing_approval: str | None = None
    """The standing approval that the write relies on. The worker must count a use of it before the write begins."""
    agents_above: list[str] = []
    replaces: dict[str, Arguments] = {}
    """For a fallback: the tools that it replaces, with their arguments. Their pauses and caps apply to it too."""
    approved_caps: list[str] = []
    """The ids of the caps that a person let this call exceed."""


class HeldWrite(Record):
    write: PausableWrite
    reason: str


class LimitKey(Record):
    """The tool or model whose rate or concurrency limit applies, and the call that waits for a permit."""

    kind: Literal["tool", "model"]
    name: str
    call: str = ""


class RateLimited(Record):
    line: LimitKey
    failures: int
    """How many real attempts the activity had made before it was rate limited."""


class PermitRequest(Record):
    line: LimitKey
    since: float  # When the run began to wait, which gives its place in the queue.
    keep: float
    """How many seconds a granted permit stays reserved."""


class Heartbeat(Record):
    """The details of an activity's heartbeat. If the worker is lost, `deadline` says when its attempt had to end."""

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
    """The function was still running when the activity timed out."""
    identity: str | None = None
    """A digest that is equal for equal write arguments or equal `once` keys, even if their JSON differs."""
    recalled: list[Memory] = []
    shared: dict[str, ToolResult] = {}
    read_untrusted: bool = False
    """The tool read a workspace item or a memory that came from untrusted text."""
    typed: bool = False
    """The function returned an instance of exactly its declared return type."""
    held: Failure | None = None
    """The write did not begin, because of a pause, or because the worker cannot tell whether there is one."""
    over_cap: OverCap | None = None
    standing_ended: str | None = None
    """Why the standing approval no longer covers the write, which did not begin."""


class ValidationRequest(Record):
    """A value to validate: a tool's arguments, a tool's result, or the agent's answer."""

    result: ToolResult
    tool: str = ""
    tool_digest: Annotated[str | None, stored_as("card")] = None
    typed: bool = False


class Ending(Record):
    """The result of an `AgentRun` workflow, or the details of its error if the run failed."""

    status: Literal["ok", "stopped", "failed"]
    stop_reason: str | None = None
    stop_detail: str | None = None
    answer: Json = None
    standing: bool = False
    """Whether any write of the run may still be in effect."""
    spent: Cost = Cost()
    items: dict[str, ToolResult] = {}
    requesters: list[str] = []
    """The people who sent this sub-agent a message or an answer, and whom its parent does not know of yet."""
    untrusted: list[str] = []


class ChildRollbackRequest(Record):
    run: str
    parent: str
    since: float | None = None
    """If set, ask the child to roll back, unless it has already been asked to since this time."""
    known: list[str] = []  # The ids of the child's asks that the parent already shows.
    until_served: bool = False
    """Do not roll back. Only wait until the child's agent has a worker."""


class ChildRollbackStatus(Record):
    """The state of a child's rollback: the asks that it waits for or, once it has ended, the writes still in effect."""

    asks: list[ChildAsk] = []
    standing: list[str] = []
    halted: bool = False
    no_worker: bool = False
    """The rollback cannot continue, because no worker serves the child's agent. `standing` names that agent."""


class ChildrenQuery(Record):
    parent: str
    parent_started_at: float
    runs: list[str]
    undone: list[str] = []
    """The ids in `runs` that the parent has already rolled back once."""


class ChildrenReport(Record):
    need_rollback: dict[str, Status] = {}
    """The runs that are open, or have writes in effect at any depth."""
    clean: dict[str, Status] = {}


class ClaimStatus(Record):
    """The status of the write that holds a `once` key."""

    run: str
    call: str
    keep: float  # How many seconds the key stays taken after the write.
    state: Literal["running", "unknown", "done", "unconfirmed", "released"] = "running"
    execution: str = ""
    """The Temporal run id of the claim's workflow. The activity that reads the claim sets it."""
    arguments: Json = None
    result: Json = None
