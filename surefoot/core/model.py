"""What passes between the engine and a model: a packet goes in, a reply comes out."""

from typing import Literal, Protocol, runtime_checkable

from surefoot.core.base import Arguments, Json, Record
from surefoot.core.memory import Memory

# The optional field that each tool gains on the wire: reason, evidence, risk and confirm.
DECISION_FIELD = "_decision"


class ToolSpec(Record):
    """A tool as the model is shown it."""

    name: str
    description: str
    parameters: dict[str, Json]


class Native(Record):
    """Parts of a reply that only their endpoint understands, such as signed thinking. Stored and returned unchanged."""

    endpoint: str
    data: Json


class Exchange(Record):
    """An earlier call and what came of it."""

    id: str
    """Ours: unique in the run, and made of letters and digits."""
    wire_id: str = ""
    """The model's own, which may be blank or repeated."""
    tool: str
    """As the model spelled it, so it may name no tool."""
    arguments: Arguments
    """As the model proposed them; empty if they could not be read."""
    final_arguments: Arguments = {}
    """After validation and any edit by a person."""
    content: str
    """What to show the model: JSON with the result or the error, and any notes."""
    result: Json = None
    error: str | None = None
    """The error's code, if the call has no result."""
    message: str = ""
    """The error's description."""


class Turn(Record):
    """An earlier step: what the model said, its calls with their results, and then what the engine said back."""

    text: str = ""
    calls: list[Exchange] = []
    native: Native | None = None
    correction: str = ""
    messages: list[str] = []
    """What the user said next."""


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

    def calls(self, tool: str | None = None, *, since_message: bool = False) -> list[Exchange]:
        """The calls that are still shown, oldest first: all or one tool's, and all or those since the user spoke."""
        spoke = max((n for n, turn in enumerate(self.turns, 1) if turn.messages and since_message), default=0)
        return [call for turn in self.turns[spoke:] for call in turn.calls if tool in (None, call.tool)]


class ProposedCall(Record):
    tool: str
    arguments: Arguments = {}
    wire_id: str = ""
    problem: str | None = None
    """Why this call must not run, in words for the model: its arguments were cut off, or are not a JSON object."""


def propose(tool: str, reason: str, /, **arguments: Json) -> ProposedCall:
    """A call with its reason, for an agent's `rules` or a model of your own."""
    return ProposedCall(tool=tool, arguments=arguments | {DECISION_FIELD: {"reason": reason}})


class Usage(Record):
    input_tokens: int = 0
    """Cached ones included."""
    output_tokens: int = 0
    cached_tokens: int = 0
    usd: float | None = None
    """None where the price is unknown, which never counts as free."""
    estimated: bool = False


class Reply(Record):
    """A model's proposal. Text with no calls is its answer."""

    text: str = ""
    calls: list[ProposedCall] = []
    reasoning: str = ""
    native: Native | None = None
    usage: Usage | None = None
    problem: str | None = None
    """Why the text is no answer, in words for the model: it was cut off, refused or malformed."""


class ModelError(Exception):
    """A model gave no reply. The message goes into history, so it must hold no secret.

    `retry` is for a failure that passes by itself. It is tried again, after `retry_after` seconds if given. `blocked`
    waits for a person to put it right. `overflow` means that the packet does not fit the model's window. `fatal` fails
    the run.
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


@runtime_checkable
class Model(Protocol):
    """Anything that can turn a packet into a reply. It makes one attempt: the engine owns deadlines and retries.

    If it has an `async def aclose()`, the worker calls that when it stops.
    """

    @property
    def name(self) -> str: ...

    async def complete(self, packet: Packet) -> Reply: ...


def estimate_tokens(text: str) -> int:
    """A count for when the server gives none. It leans high, so that budgets still hold."""
    return -(-len(text.encode(errors="replace")) // 3)
