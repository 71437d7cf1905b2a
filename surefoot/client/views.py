"""A run as its users see it. `model_dump(mode="json")` of a `Run` is what `show --json` prints."""

from datetime import UTC, datetime
from typing import Literal, TypeAlias

from surefoot.core import messages
from surefoot.core.asks import AskedCall, AskKind, Origin, Preview, Subject
from surefoot.core.base import Arguments, Json, Record, Risk
from surefoot.core.model import Attachment
from surefoot.core.run_outcomes import Status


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
    kind: AskKind
    subject: Subject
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
    preview: Preview | None = None
    """What the write would change, from its tool's `preview` hook."""
    origins: list[Origin] = []
    """Where the run has seen each value of the call."""
    calls: list[AskedCall] = []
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
    state: Literal["waiting", "running", "ok", "failed", "refused", "withdrawn"]
    """A `refused` or `withdrawn` call never began. The model withdraws a call that its user no longer wants."""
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
    status: Status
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
    """Why the signal was ignored, or what must still happen."""


def utc_time(at: float) -> datetime:
    return datetime.fromtimestamp(at, UTC)
