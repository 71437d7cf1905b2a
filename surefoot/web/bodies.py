"""Request bodies, and the response bodies that are not among the client's views."""

from typing import Annotated, ClassVar, Self

from pydantic import BaseModel, ConfigDict, Field, StrictBool, model_validator

from surefoot.client.views import Receipt
from surefoot.core.base import Arguments, Json
from surefoot.core.files import MAX_MESSAGE_FILES, File
from surefoot.core.names import MAX_ID_LENGTH
from surefoot.core.request import Name
from surefoot.core.signals import Short
from surefoot.core.standing import StandingTerms
from surefoot.web.callers import Right

Text = Annotated[str, Field(pattern=r"\S")]


class Body(BaseModel):
    # Refuse unknown fields: a misspelt "arguments" must not approve the call without its edit.
    model_config = ConfigDict(extra="forbid", frozen=True, use_attribute_docstrings=True)


class WithFiles(Body):
    """A body with text from the user, files, or both. Its route must be in `request_limits.TAKES_FILES`."""

    text_field: ClassVar[str] = "text"

    files: Annotated[list[File], Field(max_length=MAX_MESSAGE_FILES)] = []
    """Images and PDFs for the model."""

    @model_validator(mode="after")
    def _says_something(self) -> Self:
        if not (self.files or getattr(self, self.text_field).strip()):
            raise ValueError(f"{self.text_field}: it is empty, and there are no files")
        return self


class Start(WithFiles):
    text_field = "goal"

    agent: Annotated[str, Field(min_length=1, max_length=100, examples=["refund"])]
    """The agent's name."""
    goal: str = ""
    """What the agent should do. It may be empty if there are `files`."""
    id: Annotated[str, Field(min_length=1, max_length=MAX_ID_LENGTH)] | None = None
    """The same request under a known id gives that run again, so it is safe to repeat."""
    input: Json = None
    """Data for the run, which must fit the agent's `input` type."""
    user: Name | None = None
    """Whom the run acts for: the token's own name, or one of its `users`."""
    tenant: Name | None = None
    """A token that is bound to one tenant may leave it out."""
    role: Name | None = None
    """The run's role, which must be one of the token's `roles`."""
    allow: list[Name] | None = None
    """The run may use only these tools."""
    forbid: list[Name] = []
    """The run may not use these tools."""
    environment: Name | None = None
    """The run's environment, which must be one of the token's `environments`."""
    model: Name | None = None
    """A spec such as `anthropic:NAME`, in place of the agent's model."""


class Approve(Body):
    arguments: Arguments | None = None
    """Edits the call: those that are named are replaced, and the rest stay."""
    edits: dict[Short, Arguments] = {}
    """In an ask for several calls: such arguments, by the id of the call."""
    strike: list[Short] = []
    """In an ask for several calls: the ids of the calls to leave out."""
    standing: StandingTerms | None = None
    """Also approves later calls of the tool, if the ask has `allows_standing`."""
    seen: Annotated[int, Field(ge=0)] | None = None
    """How many of the ask's `messages` the approver was shown. If there are more, the reply is 409."""
    reason: str | None = None
    """Why the person approves. The audit has it as `comment`."""


class Reject(Body):
    reason: str | None = None
    """Why the person rejects it. The model is told."""


class Say(Body):
    text: Text


class Message(WithFiles):
    text: str = ""


class Resolve(Body):
    happened: StrictBool
    """Whether the write, or the undo, happened."""
    result: Json = None
    """The write's result, if it happened and the result is known."""
    reason: str | None = None


class Cancel(Body):
    reason: Short | None = None


class Rollback(Body):
    to: Short | None = None
    """Keep this effect and those before it."""


class Ignored(Receipt):
    detail: str


class Me(BaseModel):
    name: str
    rights: list[Right]
    roles: list[str]
    tenants: list[str] | None = None
    """Left out if the caller is not bound to tenants."""
    own_runs: bool = False


class TraceEvent(BaseModel):
    """Every event has these fields, and then the fields of its type."""

    model_config = ConfigDict(extra="allow")

    run: str
    """The run's id."""
    seq: int
    """The event's place in the trace, from 1."""
    step: int
    """How many decisions the run has made so far."""
    context: str | None
    """The digest of the packet that the model saw for the latest decision."""
    event: str
    """The event's type."""
    status: str
    """The run's status after this event."""
    time: str
    """When it happened, in ISO 8601 and UTC."""
    duration: float | None
    """How many seconds the work took, if the event reports work."""
