"""The interface between the engine and a model: the engine sends a `Packet`, and the model returns a `Reply`."""

from collections.abc import AsyncIterator
from typing import Annotated, Literal, Protocol, runtime_checkable

from pydantic import Field

from surefoot.core.base import Arguments, Json, Record
from surefoot.core.memory import Memory

# An optional argument that is added to every tool. The model puts its reason, evidence, risk and confirm there.
DECISION_FIELD = "_decision"


class ToolSpec(Record):
    """A tool as the model is shown it."""

    name: str
    description: str
    parameters: dict[str, Json]


class Native(Record):
    """Parts of a reply that only the same endpoint understands, such as signed thinking. They go back unchanged."""

    endpoint: str
    data: Json


class Attachment(Record):
    """An image or a PDF that the user sent or that a tool returned."""

    name: str
    media_type: str
    """`image/jpeg`, `image/png`, `image/gif`, `image/webp` or `application/pdf`."""
    id: str = ""
    """Names the file within its run. It is a digest of the content."""
    size: int = 0
    tokens: int = 0
    """An estimate of how much of the window the file takes."""
    stored: str = ""
    """The name of the content in the store."""
    data: bytes = Field(default=b"", exclude=True, repr=False)
    """The file's content. Only the packet that a model is given has it, because history holds a reference."""


Files = Annotated[list[Attachment], Field(exclude_if=lambda files: not files)]
"""An empty list is left out of the JSON, so that a packet with no files keeps the digest that 0.1 recorded."""


class Exchange(Record):
    """An earlier call, with its result or error."""

    id: str
    """The id that the engine gave the call. It is unique in the run, and has only letters and digits."""
    wire_id: str = ""
    """The id that the model gave the call, which may be empty or repeated."""
    tool: str
    """The name as the model wrote it, so there may be no such tool."""
    arguments: Arguments
    """The arguments as the model proposed them. Empty if they could not be parsed."""
    final_arguments: Arguments = {}
    """The arguments after validation and any edit by a person."""
    content: str
    """What to show the model: JSON with the result or the error, and any notes."""
    result: Json = None
    error: str | None = None
    """The error's code, if the call has no result. It is "waiting" for a call that is still open during a reply."""
    message: str = ""
    """The error's description."""
    files: Files = []
    """The files in the result."""


class Turn(Record):
    """An earlier step: the model's text, its calls with their results, and any correction from the engine."""

    text: str = ""
    calls: list[Exchange] = []
    native: Native | None = None
    correction: str = ""
    messages: list[str] = []
    """The messages that the user sent after this step."""
    files: Files = []
    """The files that came with those messages."""


class Packet(Record):
    """All that the model is shown for one decision."""

    instructions: str
    task: str
    """The first user message: goal, input, context, memories, state card and summary."""
    purpose: Literal["decide", "summarise", "route"] = "decide"
    step: int = 1
    goal: str = ""
    """What the user said last: the run's goal, or the newest message of its conversation."""
    input: Json = None
    context: list[Exchange] = []
    memories: list[Memory] = []
    tools: list[ToolSpec] = []
    turns: list[Turn] = []
    files: Files = []
    """The files that belong with `task`."""

    def calls(self, tool: str | None = None, *, since_message: bool = False) -> list[Exchange]:
        """The calls in the packet, oldest first. With `since_message`, only those after the user's last message."""
        spoke = max((n for n, turn in enumerate(self.turns, 1) if turn.messages and since_message), default=0)
        return [call for turn in self.turns[spoke:] for call in turn.calls if tool in (None, call.tool)]


class ProposedCall(Record):
    """One call in a model's reply. Make it with `propose` to give it a reason."""

    tool: str
    arguments: Arguments = {}
    wire_id: str = ""
    problem: str | None = None
    """If set, the call must not run, and the model is told this text. For example, its arguments were cut off."""


def propose(tool: str, reason: str, /, **arguments: Json) -> ProposedCall:
    """A call with its reason, for an agent's `rules` or a model of your own."""
    return ProposedCall(tool=tool, arguments=arguments | {DECISION_FIELD: {"reason": reason}})


class Usage(Record):
    """The tokens and the cost of a model's reply."""

    input_tokens: int = 0
    """Includes the cached tokens."""
    output_tokens: int = 0
    cached_tokens: int = 0
    usd: float | None = None
    """None if the price is unknown. An unknown price never counts as free."""
    estimated: bool = False
    """The server gave no counts, so they are estimated from the size of the text."""


class Reply(Record):
    """A model's proposal. Text with no calls is its answer."""

    text: str = ""
    calls: list[ProposedCall] = []
    reasoning: str = ""
    native: Native | None = None
    usage: Usage | None = None
    problem: str | None = None
    """If set, `text` is not an answer, and the model is told this. For example, the reply was cut off or malformed."""


class ModelError(Exception):
    """A model gave no reply. The message is stored in the history, so it must not contain a secret.

    `kind` tells the engine what to do. `retry`: try again, after `retry_after` seconds if given. `blocked`: wait for a
    person to fix the cause. `overflow`: shorten the packet, which does not fit the window. `fatal`: fail the run.
    """

    def __init__(
        self,
        message: str,
        *,
        kind: Literal["retry", "blocked", "overflow", "fatal"] = "retry",
        retry_after: float | None = None,
    ) -> None:
        super().__init__(message)
        self.kind = kind
        self.retry_after = retry_after


class PromptRefused(ModelError):
    """The provider's content filter refused the request. The turn fails, and later turns leave out the new text."""

    def __init__(self, message: str) -> None:
        super().__init__(message, kind="fatal")


class FilesRefused(PromptRefused):
    """The model cannot take a file of the packet. Later packets leave out the file, and keep the text."""


@runtime_checkable
class Model(Protocol):
    """Anything that can turn a packet into a reply. It makes one attempt: the engine owns deadlines and retries.

    If it has an `async def aclose()`, the worker calls that when it stops.
    """

    @property
    def name(self) -> str: ...

    async def complete(self, packet: Packet) -> Reply:
        """Return the model's reply to the packet, or raise `ModelError`."""


@runtime_checkable
class StreamingModel(Model, Protocol):
    """A model that can give its reply's text as it is written. The engine uses this only while somebody reads it."""

    def complete_streaming(self, packet: Packet) -> AsyncIterator[str | Reply]:
        """Yield each piece of the text, and then the whole `Reply`.

        Yield "" when something else arrives, such as reasoning, so that the engine does not time the model out.
        """
        ...


def estimate_tokens(text: str) -> int:
    """An estimate for when the server reports no count. It is deliberately high, so that budgets are not exceeded."""
    return -(-len(text.encode(errors="replace")) // 3)
