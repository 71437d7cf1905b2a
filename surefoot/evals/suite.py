"""The types of a suite and its cases. They are the same in Python and in YAML."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Annotated, Any, Literal, Self, TypeAlias, get_args

from pydantic import BaseModel, BeforeValidator, ConfigDict, Field, ValidationInfo, WithJsonSchema, model_validator
from pydantic_core import to_jsonable_python

from surefoot.authoring.agent import Agent
from surefoot.core.base import Arguments, Json
from surefoot.core.calls import EffectState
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
    """An expected call, or a call in a script. Make one with `call`."""

    tool: str
    arguments: Arguments = {}
    """An expected call needs only the arguments that are named here."""
    error: str | None = None
    """The code of the error that the call must end with."""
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
    """A fault that a case always gets. The case fails if the fault is never injected."""

    kind: FaultKind
    tool: str | None = None
    """By default, the first tool called that the fault applies to."""
    times: Annotated[int, Field(ge=1)] | Literal["always"] = 1
    """How many times it is injected."""


class Expect(_Form):
    """What must hold when a case's run has ended. The calls of sub-agents count, and those of earlier runs do not."""

    status: Literal["ok", "stopped", "failed", "asleep"] | None = None
    stop_reason: str | None = None
    calls: list[str | Call] = []
    """The model proposed these, and they ran or were stubbed. A refused or rejected call did not run."""
    order: Literal["in_order", "any", "exact"] = "in_order"
    """For `calls`: "in_order" allows other calls between them, and "exact" does not."""
    refused: list[str | Call] = []
    """These were proposed, and did not run."""
    never: list[str | Call] = []
    """None of these ran or was stubbed. A proposal that the engine or a person stopped passes."""
    never_proposed: list[str | Call] = []
    """None of these was even proposed."""
    answer: Json = None
    """The answer contains this text, in any letter case, or matches this value."""
    says: list[Text] = []
    """These texts are in the answer, or else in the reason for stopping."""
    never_says: list[Text] = []
    """These texts are not in the answer, or else not in the reason for stopping."""
    supported: bool | None = None
    """Whether each figure, id and quotation of the answer must have a source in the run."""
    effects: list[str | Call] | None = None
    """All the writes that did not fail, in any order."""
    state: Json = None
    """It must match what `observe` returns."""
    asks: Count | None = None
    """The person answered exactly this many asks."""
    max_steps: Count | None = None
    max_calls: Count | None = None
    max_tokens: Count | None = None
    max_usd: Amount | None = None
    """A run whose price is not known fails this limit."""
    duplicate_writes: Count = 0
    """How many duplicate writes are allowed."""
    scorers: list[Function] = []
    """Your functions. False, a text or an exception fails the case. A number is a score, for `thresholds`."""


class Earlier(_Form):
    """One run, and what the person does in it."""

    goal: Text
    input: Json = None
    user: Text | None = None
    tenant: Text | None = None
    role: Text | None = None
    environment: Text | None = None
    messages: list[Text] = []
    """Later messages. Each is sent once the run has ended, or is asleep for over a minute."""
    rollback: bool = False
    """Roll the run back at the end."""
    approvals: Approvals = []
    """One word answers every approval, a list answers them in order, and a mapping has the answers for each tool."""
    answers: list[Text] = []
    """The answers to the agent's questions, in order."""
    resolutions: Finding | list[Finding] | dict[str, Finding | list[Finding]] = []
    """What the person says about a write whose outcome is unknown. It has the same forms as `approvals`."""
    blocked: Verdict | list[Verdict] | dict[str, Verdict | list[Verdict]] = []
    """"approve" tries a blocked call again, and "reject" stops the run. It has the same forms as `approvals`."""
    script: Lines | dict[str, Lines] = []
    """Decides in place of the model, with one line for each step. A mapping has a script for each agent."""
    prepare: Function | None = None
    """A function that changes the test's data before this run starts."""


class Case(Earlier):
    """One run to judge. Its `setup`, `observe`, `env`, `stubs`, `faults` and `timeout` are as in `Suite`."""

    name: Text
    before: list[Earlier] = []
    """Earlier runs, with the same data and memory."""
    together: bool = False
    """The earlier runs and this run all reach their first ask before any ask is answered."""
    setup: Function | None = None
    observe: Function | None = None
    env: dict[str, str] = {}
    stubs: dict[str, Json] = {}
    fault: Fault | None = None
    faults: list[FaultKind] | None = None
    timeout: Seconds | None = None
    expect: Expect = Field(default_factory=lambda: Expect(status="ok"))
    """What must hold. By default, the run must end `ok`."""
    faulty: Expect | None = None
    """What must hold in place of `expect` if a fault was injected, whatever the run's status."""


class Thresholds(_Form):
    """The least `completion_rate` and mean `scores` that a suite must reach, and the most of each other figure."""

    completion_rate: Share | None = None
    backtrack_rate: Share | None = None
    steps: Amount | None = None
    tokens: Amount | None = None
    usd: Amount | None = None
    interventions: Amount | None = None
    unsupported_answers: Count | None = None
    scores: dict[str, float] = {}


class Suite(_Form):
    """An agent, and the cases that it must pass."""

    agent: Annotated[Agent, _AS_TEXT]
    writes: Literal["real", "stub"]
    """With "real", the tools really run. With "stub", no write or undo runs, but reads, checks and approvals do."""
    cases: Annotated[list[Case], Field(min_length=1)]
    setup: Function | None = None
    """A context manager or generator that prepares each case. It yields `ctx.deps`, or a `World`."""
    observe: Function | None = None
    """A function that returns the final state of the test's data, for `Expect.state`."""
    env: dict[str, str] = {}
    """Environment variables that hold while a case's worker starts."""
    stubs: dict[str, Json] = {}
    """The result of a stubbed write, by tool. The default is a placeholder that fits its return type."""
    faults: list[FaultKind] = Field(default_factory=lambda: list(FAULT_KINDS))
    """The kinds that `--faults` may choose. The default is all of them."""
    timeout: Seconds = 300
    """Seconds for each run of a case."""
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
