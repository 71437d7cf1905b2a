"""The request that starts a run."""

from dataclasses import fields, is_dataclass
from typing import Annotated, Any, Self

from pydantic import (
    BaseModel,
    ConfigDict,
    Field,
    SecretBytes,
    SecretStr,
    SerializerFunctionWrapHandler,
    ValidationError,
    WrapSerializer,
    model_validator,
)

from surefoot.core.agent_spec import BudgetLimits
from surefoot.core.base import Arguments, Json, Record, explain_errors, json_problem
from surefoot.core.model import Files
from surefoot.core.model_inputs import input_json

MAX_REQUEST_BYTES = 1_000_000
MAX_SUBAGENT_DEPTH = 4

Name = Annotated[str, Field(min_length=1, max_length=500)]


class InheritedWrite(Record):
    """A write of the run that a fork comes from. The fork and its sub-agents never make this write again."""

    run: str
    result: dict[str, Json] | None = None
    """The write's `ToolResult`. If it is unknown or the fork already has it, this is None and the call is refused."""
    undone: bool = False
    edited: Arguments | None = None
    """The arguments after a person's edit, if there was an edit."""
    problem: str = ""
    """Why the write failed its verification, if it did."""
    shared: dict[str, Json] = {}
    """The workspace items that the write stored."""


class ParentInfo(Record):
    """What a parent run passes to the run of its sub-agent."""

    workflow: str
    depth: int
    budget: BudgetLimits
    items: dict[str, Json] = {}  # The workspace items that the sub-agent may read.
    writable: list[str] = []
    one_of_many: bool = False  # The run is one item of a batch.
    requesters: list[str] = []
    agents: list[str] = []
    """The agents above the run. Their pauses, and their caps on a model, apply to it too."""
    untrusted: list[str] = []
    made: dict[str, InheritedWrite] | None = None
    """Set if an ancestor of the run is a fork: the original run's writes, by fingerprint."""


class FirstRequest(Record):
    """The fields of a request that 0.1 accepted. Add a field to `Request`, and never here."""

    model_config = ConfigDict(extra="forbid")

    goal: str
    id: str | None = None
    input: Json = None
    user: Name | None = None
    role: Name | None = None
    by: Name | None = None
    """Who started the run."""
    allow: list[Name] | None = None
    forbid: list[Name] = []
    environment: Name | None = None
    model: Name | None = None
    stubs: dict[str, Json] | None = None
    """If set, no write runs. Each write counts as done, and returns the value given here for its tool, if any."""
    parent: ParentInfo | None = None


class Request(FirstRequest):
    """The input of an `AgentRun` workflow. The model can set none of it."""

    tenant: Name | None = None
    guard: bool = False
    """The run belongs to a guard: an outside caller sends its calls, and no model is asked."""
    chat: Name | None = None
    """Set if the goal is the first message of a chat. It is that message's token, as in `chat.MessageKey`."""
    files: Files = []
    """Only a client that has stored the files sets this. No route takes it from a caller."""

    @property
    def has_newer_fields(self) -> bool:
        return bool(self.model_fields_set - FirstRequest.model_fields.keys())

    @model_validator(mode="after")
    def _storable(self) -> Self:
        if not self.goal.strip():
            raise ValueError("the goal is empty; say what the agent should do")
        for name, value in self:
            if found := json_problem(value):
                raise ValueError(f"the {name} {found}")
        size = len(self.model_dump_json().encode())
        if size > MAX_REQUEST_BYTES:
            raise ValueError(
                f"it is {size:,} bytes and the limit is {MAX_REQUEST_BYTES:,}; pass a reference that a tool can fetch"
            )
        return self


def _without_unused_newer_fields(request: Request, usual: SerializerFunctionWrapHandler) -> dict[str, Json]:
    first = FirstRequest.model_fields
    return {name: value for name, value in usual(request).items() if name in first or value}


SentRequest = Annotated[Request, WrapSerializer(_without_unused_newer_fields)]
"""A request inside an activity's input or a journal. A worker of 0.1 cannot read one that names any newer field."""


def request_from(input: object, **rest: Any) -> Request:
    """Build a request from a caller's Python values. The message of a ValueError is written for that caller."""
    if _holds_a_secret(input):
        raise ValueError(
            "The input holds a SecretStr, which would be sent as asterisks. Pass its value in a dict, to be kept in "
            "history, or give it to the tools through the agent's lifespan."
        )
    try:
        return Request.model_validate(rest | {"input": input_json(input)})
    except ValidationError as error:
        raise ValueError(f"The request is not valid: {explain_errors(error)}.") from None
    except ValueError as error:
        raise ValueError(f"The input cannot be sent as JSON ({error}). Use plain values or a model.") from None


def _holds_a_secret(value: object) -> bool:
    unseen, seen = [value], set[int]()
    while unseen:
        item = unseen.pop()
        if isinstance(item, SecretStr | SecretBytes):
            return True
        if id(item) in seen:
            continue
        seen.add(id(item))
        if isinstance(item, BaseModel):
            unseen += vars(item).values()
        elif is_dataclass(item):
            unseen += (getattr(item, field.name, None) for field in fields(item))
        elif isinstance(item, dict):
            unseen += item.values()
        elif isinstance(item, list | tuple | set | frozenset):
            unseen += item
    return False
