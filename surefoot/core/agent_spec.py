"""An agent as plain data. A worker sends this to the run at its start, so the workflow imports no user code."""

from typing import Annotated, Literal, TypeAlias

from surefoot.core.base import Json, Record, Risk, digest, stored_as

HookName: TypeAlias = Literal["approval", "once", "check", "preview", "reconcile", "verify", "undo", "undo_reconcile"]

_NEWER_OPTIONS = (
    "approval_reads",
    "approvers",
    "capped",
    "edit_needs_another",
    "escalation",
    "repeat",
    "sources",
    "standing_approval",
    "untrusted",
    "version",
)
"""The fields of `ToolDefinition` that 0.1 did not have."""

RepeatPolicy: TypeAlias = Literal["allow", "ask", "refuse"]

ToolSelection: TypeAlias = Literal["fill", "shortlist"]

FieldPath: TypeAlias = list[str]
"""The keys that lead to a field inside a JSON value. "*" matches any item or key."""

MAX_BACKOFF = 60.0
MAX_SHOWN = 15
"""An agent with at most this many tools always shows all of them to its model."""


class Timing(Record):
    """One activity's timeout and finite retry policy, in seconds."""

    timeout: float
    attempts: int
    backoff: float

    def delay_after(self, attempt: int) -> float:
        """The wait after this attempt. It doubles each time, up to a minute or to `backoff`, whichever is longer."""
        return min(self.backoff * 2.0 ** min(attempt - 1, 30), max(self.backoff, MAX_BACKOFF))


class HookDefinition(Record):
    timing: Timing
    needs_result: bool = False
    idempotent: bool = False
    waits: int = 0
    """How many times the hook may answer `NotYet` and be run again."""


class SubAgentSpec(Record):
    """The settings of a tool that runs another agent."""

    agent: str
    share: float  # The fraction of the parent's remaining budget that the sub-agent may spend.
    reads: list[str] = []  # `reads` and `writes` name workspace items.
    writes: list[str] = []
    each: str | None = None
    """Set for a batch, which starts one run for each item. It is the goal of each of those runs."""
    at_once: int = 1


def roles_of(approver: str | None, approvers: list[str]) -> list[str]:
    """The role of each person who must approve. 0.1 stored only `approver`, and a single role is still stored so."""
    return approvers or ([approver] if approver else [])


class ToolDefinition(Record):
    """A tool as data: what the model reads about it, and its policy. Most fields are the options of `@tool`."""

    name: str
    description: str
    parameters: dict[str, Json]
    returns: str | None = None
    """A short description of the result's type, for the model."""
    writes: bool
    risk: Risk
    timing: Timing
    approval: bool | None = None
    approver: str | None = None
    approvers: list[str] = []
    """Set if the tool needs several people. `approver` is then the first of these roles."""
    escalation: list[tuple[float, str]] = []
    edit_needs_another: bool = False
    untrusted: bool = False
    sources: dict[str, list[str]] = {}
    approval_reads: list[str] = []
    """The arguments that the `approval` hook takes. Set only if the tool has `sources`."""
    self_approval: bool = True
    standing_approval: bool = False
    idempotent: bool = False
    settle: float = 0
    once_for: float | None = None
    fresh_for: float | None = None
    cache_for: float | None = None
    fallback: str | None = None
    requires: list[str] = []
    needed: bool = True
    roles: list[str] | None = None
    environments: list[str] | None = None
    advice: dict[str, str] = {}
    child: SubAgentSpec | None = None
    secret_arguments: list[FieldPath] = []
    secret_results: list[FieldPath] = []
    hooks: dict[HookName, HookDefinition] = {}
    offered: bool = True
    """False for a tool that only the engine calls: a context provider, or the fallback of another tool."""
    limited: bool = False
    """The tool has a rate or concurrency limit. Only the worker knows the numbers."""
    capped: bool = False
    """The tool has a cap. Only the worker knows the numbers, so a changed cap applies to open runs too."""
    single_request: bool = False
    repeat: RepeatPolicy | None = None
    """None means the default, which depends on the risk."""
    version: str | None = None
    digest: str = ""

    @property
    def approver_roles(self) -> list[str]:
        return roles_of(self.approver, self.approvers)

    def policy_digest(self) -> str:
        """A changed digest makes the guard check each waiting call again, so an unused option must not change it."""
        unused = {name for name in _NEWER_OPTIONS if not getattr(self, name)}
        # These three fields change nothing that a person approved, so they are not part of the digest.
        return digest(self.model_dump(exclude={"limited", "single_request", "returns", *unused}))


class BudgetLimits(Record):
    steps: int
    calls: int | None = None
    tokens: int | None = None
    usd: float | None = None
    seconds: float | None = None


class AgentSpec(Record):
    agent: str
    instructions: str
    model: str
    tools: Annotated[dict[str, ToolDefinition], stored_as("cards")]
    budget: BudgetLimits
    deciding: Timing
    validating: Timing
    heartbeat: float
    """If an activity sends no heartbeat for this many seconds, its worker counts as lost."""
    output: dict[str, Json] | None = None
    on_failure: Literal["keep", "rollback", "ask"] = "keep"
    after_failed_write: Literal["skip", "continue"] = "skip"
    approve: Literal["each", "together"] = "each"
    while_waiting: Literal["queue", "reply"] = "queue"
    waits_out_outage: bool | None = None
    """Whether the run waits for a model that is down. None in a run that 0.1 started, which did not record this."""
    ask_timeout: float | None = None
    scope: str = ""
    window: int = 32_000
    """The most tokens that a packet may hold."""
    tool_selection: ToolSelection = "shortlist"
    """How a packet's tools are chosen when the agent has many. The default is the behaviour of 0.1."""
    short_prompt: bool = False
    """False in a run that 0.1 started. Such a run keeps the old prompt, so that its packet digests still match."""
    context: list[str] = []
    requires: list[str] = []
    evidence: bool = False
    validators: bool = False
    notes: bool = False
    plan: bool = False
    memory: bool = False
    small_model: str | None = None
    fallback_model: str | None = None
    route: bool = False
    longest_wait: float | None = None
    environment: str | None = None
    secret_input: list[FieldPath] = []
    has_secrets: bool = False
    """Whether the input, or any tool, has a field that is marked secret."""
    indexed: bool = False
    """Whether the Temporal namespace has the `SurefootStatus` search attribute."""
    notices: dict[str, Json] | None = None
    """A `NotifySettings` as JSON, or None if no notification channel is configured."""
    rollover: int | None = None
    """Continue as new after this many history events, unless Temporal suggests it sooner."""
    idle_timeout: float = 0
    """For a guard: the seconds with no open call after which its run closes."""
    version: str | None = None
    """The agent's `version=`."""

    def version_label(self) -> str:
        """`version`, or else a digest of the instructions, the tools and the model."""
        if self.version:
            return self.version
        tools = {name: (tool.description, tool.digest) for name, tool in self.tools.items()}
        return digest(self.instructions, tools, self.model)[:8]
