"""An agent as plain data. Intake hands it to the run, so the workflow needs none of the user's code."""

from typing import Annotated, Literal, TypeAlias

from surefoot.core.base import Json, Record, Risk, digest, stored_as

HookName: TypeAlias = Literal["approval", "once", "check", "reconcile", "verify", "undo", "undo_reconcile"]

RepeatPolicy: TypeAlias = Literal["allow", "ask", "refuse"]

ToolSelection: TypeAlias = Literal["fill", "shortlist"]

FieldPath: TypeAlias = list[str]
"""The keys that lead to a field. "*" is any item."""

MAX_BACKOFF = 60.0
MAX_SHOWN = 15
"""An agent with at most this many tools always shows all of them to its model."""


class Timing(Record):
    """One activity's timeout and finite retry policy, in seconds."""

    timeout: float
    attempts: int
    backoff: float

    def pause(self, attempt: int) -> float:
        """The wait after that attempt: it doubles, up to a minute or the backoff itself."""
        return min(self.backoff * 2.0 ** min(attempt - 1, 30), max(self.backoff, MAX_BACKOFF))


class HookDefinition(Record):
    timing: Timing
    needs_result: bool = False
    idempotent: bool = False
    waits: int = 0
    """How often it may say `NotYet`."""


class SubAgentSpec(Record):
    """What makes a tool a sub-agent."""

    agent: str
    share: float
    reads: list[str] = []
    writes: list[str] = []
    each: str | None = None
    """For a batch: the goal of each item's run."""
    at_once: int = 1


class ToolDefinition(Record):
    """A tool: what the model reads about it, and the policy that the engine holds it to."""

    name: str
    description: str
    parameters: dict[str, Json]
    returns: str | None = None
    """The shape of its result, in a few words. No part of the digest."""
    writes: bool
    risk: Risk
    timing: Timing
    approval: bool | None = None
    approver: str | None = None
    self_approval: bool = True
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
    """False for a tool that only the engine calls: a context provider, or another's fallback."""
    limited: bool = False
    """It has a rate or a concurrency. The figures stay on the worker, and this is no part of the digest."""
    single_request: bool = False
    repeat: RepeatPolicy | None = None
    """None stands for the default, which depends on the risk."""
    version: str | None = None
    digest: str = ""

    def policy_digest(self) -> str:
        """A new digest sends waiting calls through the gate again, so an option that is not used must not change it."""
        unused = {name for name in ("repeat", "version") if not getattr(self, name)}
        # A rate limit, and what a status proves, change nothing that a person approved.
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
    """Seconds of silence after which a worker counts as lost."""
    output: dict[str, Json] | None = None
    on_failure: Literal["keep", "rollback", "ask"] = "keep"
    after_failed_write: Literal["skip", "continue"] = "skip"
    waits_out_outage: bool | None = None
    """None in a run that 0.1 began, whose contract does not say whether its `decide` policy is the default."""
    ask_timeout: float | None = None
    scope: str = ""
    window: int = 32_000
    """The packet's budget, in tokens."""
    tool_selection: ToolSelection = "shortlist"
    """How the tools of a packet are chosen where there are many. The default is what 0.1 did."""
    short_prompt: bool = False
    """False in a run of 0.1, whose packets must keep their digests."""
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
    """Whether the namespace has our search attribute."""
    notices: dict[str, Json] | None = None
    """How the run tells people of asks and halts. None where no channel is set."""
    rollover: int | None = None
    """Continue as new after this many events, where Temporal has not suggested it sooner."""
