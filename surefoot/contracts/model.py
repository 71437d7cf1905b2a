"""What passes between the engine and a model: a packet goes in, a reply comes out."""

from typing import Literal, Protocol, runtime_checkable

from surefoot.contracts.base import Arguments, Json, Record

# Actions that the engine offers to the model beside the agent's tools.
ASK_USER = "ask_user"
FINAL_ANSWER = "final_answer"
GIVE_UP = "give_up"
BUILT_INS = (ASK_USER, FINAL_ANSWER, GIVE_UP)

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


class Packet(Record):
    """All that the model is shown for one decision."""

    instructions: str
    task: str
    """The first user message: the goal, with the input if there is one."""
    step: int = 1
    goal: str = ""
    input: Json = None
    tools: list[ToolSpec] = []
    turns: list[Turn] = []

    def calls(self, tool: str | None = None) -> list[Exchange]:
        """The calls so far, oldest first: all of them, or those of one tool."""
        return [call for turn in self.turns for call in turn.calls if tool in (None, call.tool)]


class ProposedCall(Record):
    tool: str
    arguments: Arguments = {}
    wire_id: str = ""
    problem: str | None = None
    """Why this call must not run, in words for the model: its arguments were cut off, or are not a JSON object."""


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

    `retry` is tried again by the agent's `decide` policy, after `retry_after` seconds if given. `blocked` waits for a
    person to put it right. `overflow` means that the packet does not fit the model's window. `fatal` fails the run.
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
