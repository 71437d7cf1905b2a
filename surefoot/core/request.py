"""How a run is asked for, and the names that it goes by in Temporal."""

import re
from dataclasses import fields, is_dataclass
from typing import Annotated, Any, Self

from pydantic import BaseModel, ConfigDict, Field, SecretBytes, SecretStr, ValidationError, model_validator

from surefoot.core.agent_spec import BudgetLimits
from surefoot.core.base import Arguments, Json, Record, explain_errors, json_problem
from surefoot.core.model_inputs import input_json

WORKFLOW = "AgentRun"
STATUS_ATTRIBUTE = "SurefootStatus"
ID_CHECKED = "surefoot-id-checked"
"""A memo key. Whoever started the workflow made sure that no part of an earlier run has its id."""
CHILDREN_CANCELLED_AT = "surefoot-children-cancelled-at"
"""A memo key. The run has cancelled every sub-agent that it started before this time."""
UNDOABLE_TOOLS_QUERY = "undoable_tools"
MAX_REQUEST_BYTES = 1_000_000
MAX_ID_LENGTH = 200
MAX_SUBAGENT_DEPTH = 4
REOPENED = "~"
AGENT_NAME = re.compile(r"\w[\w.-]{0,99}")
AGENT_FILES = (".py", ".yaml", ".yml")

Name = Annotated[str, Field(min_length=1, max_length=500)]


class InheritedWrite(Record):
    """A write of a run that was forked. The fork, and its sub-agents, get this result in its place, or a refusal."""

    run: str
    result: dict[str, Json] | None = None
    """A `Result`. None where the fork has seen it already, or the outcome is not known."""
    undone: bool = False
    edited: Arguments | None = None
    """What a person changed the arguments to."""
    problem: str = ""
    """Why it failed its verification."""
    shared: dict[str, Json] = {}
    """The workspace items that it wrote."""


class ParentInfo(Record):
    """What a run that is a sub-agent is given by the run that started it."""

    workflow: str
    depth: int
    budget: BudgetLimits
    items: dict[str, Json] = {}
    writable: list[str] = []
    one_of_many: bool = False
    requesters: list[str] = []
    made: dict[str, InheritedWrite] | None = None
    """Set below a fork."""


class Request(Record):
    """The input of an `AgentRun` workflow. The model can set none of it."""

    model_config = ConfigDict(extra="forbid")

    goal: str
    id: str | None = None
    input: Json = None
    user: Name | None = None
    role: Name | None = None
    by: Name | None = None
    """Who started it."""
    allow: list[Name] | None = None
    forbid: list[Name] = []
    environment: Name | None = None
    model: Name | None = None
    stubs: dict[str, Json] | None = None
    """If set, no write runs. Each is taken as done, with the result given here for its tool, if any."""
    parent: ParentInfo | None = None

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


def request_from(input: object, **rest: Any) -> Request:
    """From a caller's Python values. Raises a ValueError whose text is meant for that caller."""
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


def id_problem(run: str) -> str | None:
    if not run.strip() or run != run.strip() or not run.isprintable():
        return f"The run id {run!r} is blank, or has spaces at its ends or control characters. Choose another."
    if REOPENED in run:
        return f"The run id {run!r} holds '{REOPENED}', which marks a reopened run. Choose another."
    if len(run.encode()) > MAX_ID_LENGTH:
        return f"The run id is longer than {MAX_ID_LENGTH} bytes. Choose a shorter one."
    return None


def run_of(workflow_id: str) -> str:
    return workflow_id.partition(REOPENED)[0]


def next_workflow(workflow_id: str) -> str:
    """The id under which this workflow's run is reopened: RUN~2, then RUN~3."""
    run, _, number = workflow_id.partition(REOPENED)
    return f"{run}{REOPENED}{int(number or 1) + 1}"


def task_queue(agent: str, scope: str = "") -> str:
    """A scope gives tests and demos queues and claims that never mix with real runs."""
    return f"surefoot.{agent}/{scope}" if scope else f"surefoot.{agent}"


def agent_of(queue: str) -> str:
    return queue.removeprefix("surefoot.").partition("/")[0]


def scope_of(queue: str) -> str:
    return queue.partition("/")[2]
