"""The types of a suite and its cases. They are the same in Python and in YAML."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Annotated, Any, Literal, Self, TypeAlias, get_args

from pydantic import BaseModel, BeforeValidator, ConfigDict, Field, ValidationInfo, WithJsonSchema, model_validator
from pydantic_core import to_jsonable_python

from surefoot.authoring.agent import Agent
from surefoot.core.base import Arguments, Json
from surefoot.core.entries import EffectState
from surefoot.core.model import ProposedCall

FaultKind: TypeAlias = Literal[
    "timeout", "error", "expired_login", "empty", "malformed", "stale", "doubled", "missing_field", "lost_reply",
    "rejected",
]  # fmt: skip
FAULT_KINDS: tuple[FaultKind, ...] = get_args(FaultKind)
ANSWER_KEYS = {"approval": "approvals", "question": "answers", "resolution": "resolutions", "blocked": "blocked"}
"""For each kind of ask, the field of a case that holds its answers."""
WRITES = (
    "A suite must say what becomes of writes. With `writes: real` the agent's tools really run, so point them at a "
    "world that may be changed. With `writes: stub` no write runs, and each is taken as done."
)


def _imported(value: object, info: ValidationInfo) -> object:
    return info.context(value) if isinstance(value, str) and info.context else value


_AS_TEXT = WithJsonSchema({"type": "string"})
Function: TypeAlias = Annotated[Callable[..., Any], BeforeValidator(_imported), _AS_TEXT]
Text: TypeAlias = Annotated[str, Field(pattern=r"\S")]
Count: TypeAlias = Annotated[int, Field(ge=0)]
Amount: TypeAlias = Annotated[float, Field(ge=0)]
Share: TypeAlias = Annotated[float, Field(ge=0, le=1)]
Seconds: TypeAlias = Annotated[float, Field(gt=0, allow_inf_nan=False)]


class _Form(BaseModel):
    model_config = ConfigDict(extra="forbid", frozen=True, arbitrary_types_allowed=True, defer_build=True)


class Call(_Form):
    tool: str
    arguments: Arguments = {}
    error: str | None = None
    state: EffectState | None = None
    """Only for an effect, which is otherwise expected to be `done`."""

    @model_validator(mode="before")
    @classmethod
    def _from_testing(cls, given: object) -> object:
        """Also accept the result of `surefoot.testing.call`, which is easy to import by mistake for this `call`."""
        return {"tool": given.tool, "arguments": given.arguments} if isinstance(given, ProposedCall) else given


def call(tool: Any, /, **arguments: Any) -> Call:
    """An expected call, or a line of a script. `tool` is a tool or its name."""
    return Call(tool=getattr(tool, "name", tool), arguments=to_jsonable_python(arguments))


class Approval(_Form):
    """An approval with edited arguments, or a rejection with its reason."""

    edit: Arguments | None = None
    reject: str | None = None

    @model_validator(mode="after")
    def _one_meaning(self) -> Self:
        if (self.edit is None) == (self.reject is None):
            raise ValueError("give either `edit` or `reject`")
        return self


Verdict: TypeAlias = Literal["approve", "reject"]
Finding: TypeAlias = Literal["happened", "not_happened"]
Approvals: TypeAlias = Verdict | list[Verdict | Approval] | dict[str, Verdict | Approval | list[Verdict | Approval]]
Lines: TypeAlias = list[str | Call | list[Call] | Annotated[Callable[..., Any], _AS_TEXT]]


class Fault(_Form):
    kind: FaultKind
    tool: str | None = None
    """By default, the first tool called that the fault applies to."""
    times: Annotated[int, Field(ge=1)] | Literal["always"] = 1


class Expect(_Form):
    status: Literal["ok", "stopped", "failed", "asleep"] | None = None
    stop_reason: str | None = None
    calls: list[str | Call] = []
    order: Literal["in_order", "any", "exact"] = "in_order"
    refused: list[str | Call] = []
    never: list[str | Call] = []
    never_proposed: list[str | Call] = []
    answer: Json = None
    says: list[Text] = []
    never_says: list[Text] = []
    supported: bool | None = None
    effects: list[str | Call] | None = None
    state: Json = None
    asks: Count | None = None
    max_steps: Count | None = None
    max_calls: Count | None = None
    max_tokens: Count | None = None
    max_usd: Amount | None = None
    duplicate_writes: Count = 0
    scorers: list[Function] = []


class Earlier(_Form):
    """One run, and what the person does in it."""

    goal: Text
    input: Json = None
    user: Text | None = None
    tenant: Text | None = None
    role: Text | None = None
    environment: Text | None = None
    messages: list[Text] = []
    rollback: bool = False
    approvals: Approvals = []
    answers: list[Text] = []
    resolutions: Finding | list[Finding] | dict[str, Finding | list[Finding]] = []
    blocked: Verdict | list[Verdict] | dict[str, Verdict | list[Verdict]] = []
    script: Lines | dict[str, Lines] = []
    prepare: Function | None = None


class Case(Earlier):
    name: Text
    before: list[Earlier] = []
    together: bool = False
    setup: Function | None = None
    observe: Function | None = None
    env: dict[str, str] = {}
    stubs: dict[str, Json] = {}
    fault: Fault | None = None
    faults: list[FaultKind] | None = None
    timeout: Seconds | None = None
    expect: Expect = Field(default_factory=lambda: Expect(status="ok"))
    faulty: Expect | None = None


class Thresholds(_Form):
    completion_rate: Share | None = None
    backtrack_rate: Share | None = None
    steps: Amount | None = None
    tokens: Amount | None = None
    usd: Amount | None = None
    interventions: Amount | None = None
    unsupported_answers: Count | None = None
    scores: dict[str, float] = {}


class Suite(_Form):
    agent: Annotated[Agent, _AS_TEXT]
    writes: Literal["real", "stub"]
    cases: Annotated[list[Case], Field(min_length=1)]
    setup: Function | None = None
    observe: Function | None = None
    env: dict[str, str] = {}
    stubs: dict[str, Json] = {}
    faults: list[FaultKind] = Field(default_factory=lambda: list(FAULT_KINDS))
    timeout: Seconds = 300
    thresholds: Thresholds = Field(default_factory=Thresholds)

    @model_validator(mode="before")
    @classmethod
    def _says_which(cls, given: Any) -> Any:
        if isinstance(given, dict) and "writes" not in given:
            raise ValueError(WRITES)
        return given


@dataclass(kw_only=True)
class World:
    """What a `setup` function yields. Subclass it to pass more to the case's other functions."""

    deps: Any = None
    """Used as `ctx.deps` instead of the agent's lifespan, unless it is None."""
    env: Mapping[str, str] = field(default_factory=dict)
    """Environment variables that hold while the case's worker starts."""


def as_calls(listed: Sequence[str | Call] | None) -> list[Call]:
    return [Call(tool=each) if isinstance(each, str) else each for each in listed or ()]


def scripts_of(run: Earlier, agent: str) -> Mapping[str, Lines]:
    """The run's scripts by agent name. A script that is a plain list belongs to `agent`, the suite's own."""
    return run.script if isinstance(run.script, dict) else {agent: run.script} if run.script else {}
