"""The settings of an MCP server and its tools, in Python or YAML. The docstrings go into agent.schema.json."""

import re
from collections.abc import Callable
from datetime import timedelta
from typing import Annotated, Any, Literal

from pydantic import (
    BaseModel,
    BeforeValidator,
    ConfigDict,
    Field,
    InstanceOf,
    StrictBool,
    ValidationError,
    WithJsonSchema,
)
from pydantic.json_schema import SkipJsonSchema

from surefoot.authoring.caps import Cap
from surefoot.authoring.outcomes import Kind
from surefoot.core.base import Risk

_UNITS = {"ms": 0.001, "s": 1, "m": 60, "h": 3600, "d": 86400}
DURATION = rf"^(\d+(?:\.\d+)?) ?({'|'.join(_UNITS)})$"


def as_seconds(value: object) -> object:
    if isinstance(value, timedelta):
        return value.total_seconds()
    if isinstance(value, str) and (match := re.match(DURATION, value)):
        return float(match[1]) * _UNITS[match[2]]
    if isinstance(value, str | bool):
        raise ValueError("Give a number of seconds, or a number and a unit, as in 90s, 5m, 2h or 3d")
    return value


Seconds = Annotated[
    float,
    BeforeValidator(as_seconds),
    WithJsonSchema({"anyOf": [{"type": "number", "minimum": 0}, {"type": "string", "pattern": DURATION}]}),
]
Count = Annotated[int, Field(ge=1, strict=True)]
Names = Annotated[list[str], Field(min_length=1)]
Function = SkipJsonSchema[Callable[..., Any]]


class Settings(BaseModel):
    model_config = ConfigDict(
        extra="forbid", frozen=True, defer_build=True, use_attribute_docstrings=True, hide_input_in_errors=True
    )

    def given(self, kind: "type[Settings] | None" = None) -> dict[str, Any]:
        """The fields that were set to a value. With `kind`, only the fields that `kind` also has."""
        wanted = self.model_fields_set & (kind or type(self)).model_fields.keys()
        return {name: value for name, value in self if name in wanted and value is not None}


class Retries(Settings):
    timeout: Seconds | None = None
    """Of one attempt."""
    attempts: Count | None = None
    """How many attempts are made at most."""
    backoff: Seconds | None = None
    """The first wait between attempts, which then doubles."""


class Access(Settings):
    name: str | None = None
    """What the model calls it."""
    risk: Risk | None = None
    """Reads and low-risk writes need no approval."""
    approval: StrictBool | Function | None = None
    """Overrides what the risk implies."""
    approver: str | Names | None = None
    """The role that must approve it. In a list, each role needs a different person."""
    escalate: dict[str, str] | None = None
    """After each time, that role is notified, and may approve too: {1h: director}."""
    approve_own_edit: StrictBool | None = None
    """False where an approver's edit needs another person's approval."""
    sources: dict[str, str | Names] | None = None
    """Where each argument's value must come from, such as {account: get_order.account}. Any other needs a person."""
    untrusted: StrictBool | None = None
    """Its result holds text that outsiders wrote."""
    self_approval: StrictBool | None = None
    """False where whoever asked for the run must not approve it."""
    roles: Names | None = None
    """Only runs with one of these roles can use it."""
    environments: Names | None = None
    """Only runs in one of these environments can use it."""
    requires: list[str] | None = None
    """Tools that must have given a fresh result first."""
    needed: StrictBool | None = None
    """False for a read that an answer can do without."""
    repeat: Literal["allow", "ask", "refuse"] | None = None
    """What happens to a write that repeats one still in effect in the run."""
    version: str | int | None = None
    """Change it when the tool changes. Calls that were already approved then need a new approval."""


class CapSettings(Settings):
    limit: Annotated[float, Field(ge=0, strict=True)]
    """The most that the total may be, across all runs."""
    of: str | None = None
    """For a tool, the argument to sum. For an agent, usd or tokens. With none, calls are counted."""
    per: str | int
    """The length of the rolling window, such as 1d."""
    by: Literal["user", "tenant"] | None = None
    """Each gets a total of its own."""
    over: Literal["ask", "refuse"] = "refuse"
    """What happens to a call that does not fit."""


CapsOption = CapSettings | list[CapSettings] | SkipJsonSchema[InstanceOf[Cap] | list[InstanceOf[Cap]]] | None


def caps_from(option: Any) -> list[Cap]:
    """The caps of a `CapsOption`, or of the data that it was validated from."""
    listed = option if isinstance(option, list) else [option] if option else []
    return [each if isinstance(each, Cap) else Cap(**dict(each)) for each in listed]


class Policy(Retries, Access):
    """The options of `@tool` that are plain data."""

    standing_approval: StrictBool | None = None
    """An approver may also approve its later calls, within bounds and for a time."""
    effect: Literal["read", "write"] | None = None
    """A write, unless this says otherwise."""
    idempotent: StrictBool | None = None
    """A write whose outcome was lost may be sent again."""
    single_request: StrictBool | None = None
    """The tool makes one request, so an HTTP 4xx status proves that nothing was changed."""
    settle: Seconds | None = None
    """How long after its deadline an attempt could still take effect."""
    fresh_for: Seconds | None = None
    """How long a read's result stays good as evidence."""
    cache_for: Seconds | None = None
    """How long a read's result is reused within a run."""
    rate: str | None = None
    """How often it may start, across all workers, such as 10/s."""
    concurrency: Count | None = None
    """How many of its calls may run at once, across all workers."""
    cap: CapsOption = None
    """The most that this write may add up to, across all runs."""
    advice: dict[str, str] | None = None
    """What the model is told to do after each kind of failure."""
    detect_errors: StrictBool | None = None
    """False where a result with an `error` field is data."""


class Condition(Settings):
    """What a reply looks like. All that is given must hold."""

    fields: Annotated[dict[str, Any], Field(min_length=1)] | None = None
    """These fields have these values. A dot goes one level down."""
    equals: Any = None
    """The whole reply is this."""
    contains: Annotated[str, Field(min_length=1)] | None = None
    """The reply holds this text, as whole words."""
    error: Annotated[str, Field(min_length=1)] | None = None
    """The tool reported an error that holds this text."""


class HookCall(Retries):
    tool: str
    """A tool of the same server, by the server's name for it."""
    arguments: dict[str, Any] | None = None
    """Values may use $arguments.NAME, $result.FIELD and $key. By default, the call's arguments of the same names."""


class Verify(HookCall):
    expect: Condition
    """What the reply must look like for the write to count as verified."""


class Reconcile(HookCall):
    happened: Condition
    """What the reply looks like if the write happened."""
    not_happened: Condition | None = None
    """If neither holds, a person decides."""
    result: Any = None
    """What stands for the write's lost result, such as $reply or $reply.FIELD."""


class Undo(HookCall):
    idempotent: StrictBool = False
    """An undo whose outcome was lost may be sent again."""
    reconcile: Reconcile | None = None
    """Finds out what became of an undo whose outcome was lost."""


class ToolSettings(Policy):
    description: str | None = None
    """What the model reads, in place of the server's text."""
    arguments: dict[str, Any] = {}
    """Arguments that are fixed, and hidden from the model. $key is the idempotency key."""
    errors: dict[str, Kind] = {}
    """The kind of failure that an error with this text means. "*" stands for any that the tool itself reports."""
    once: Names | None = None
    """Across all runs, the write is made once for each value of these arguments."""
    once_for: Seconds | None = None
    """How long the `once` key is held after the write. The default is a year."""
    check: str | Function | None = None
    """MODULE:FUNCTION, run before anyone is asked."""
    preview: str | Function | None = None
    """MODULE:FUNCTION that says what the write would change."""
    verify: Verify | str | Function | None = None
    """Checks that the write had its effect: another tool, or MODULE:FUNCTION."""
    reconcile: Reconcile | str | Function | None = None
    """Finds out what became of a write whose outcome was lost: another tool, or MODULE:FUNCTION."""
    undo: Undo | str | Function | None = None
    """Takes the write back: another tool, its bare name, or MODULE:FUNCTION."""


class ServerSettings(Settings):
    command: Names | None = None
    """The program and its arguments, for a server on stdio."""
    env: dict[str, str] = {}
    """The command's environment, beyond HOME, PATH and a few more."""
    cwd: str | None = None
    """The folder that the command runs in."""
    url: str | None = None
    """The address of a server on streamable HTTP."""
    headers: dict[str, str] = {}
    """The HTTP headers for `url`."""
    tools: dict[str, ToolSettings] = {}
    """Settings by the server's name for each tool. A tool with none is a write that needs approval."""
    only: Names | None = None
    """Offer the model only these tools."""
    start_timeout: Seconds = 60
    """For starting or connecting, and listing the tools."""
    stateless: StrictBool = False
    """The server keeps nothing between calls, so a run need not be told that it restarted."""


def first_problem(error: ValidationError, data: Any) -> tuple[tuple[str | int, ...], str]:
    """The path and the message of the most deeply nested error. The value is left out, since it may be a secret."""
    problem = max(error.errors(), key=lambda item: (len(item["loc"]), item["type"] == "extra_forbidden"))
    plain = {"extra_forbidden": "There is no such setting", "missing": f"It needs {problem['loc'][-1]}"}
    return path_in(data, problem["loc"]), plain.get(problem["type"], problem["msg"].removeprefix("Value error, ")) + "."


def path_in(data: Any, location: tuple[str | int, ...]) -> tuple[str | int, ...]:
    """The location of a pydantic error, without the names of union members, which are not keys in the data."""
    keys: list[str | int] = []
    for key in location:
        if key in (data if isinstance(data, dict) else range(len(data)) if isinstance(data, list) else ()):
            keys, data = [*keys, key], data[key]
    return tuple(keys)
