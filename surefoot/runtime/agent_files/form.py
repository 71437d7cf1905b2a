"""The keys of an agent file. The published JSON Schema is made from these."""

import functools
from typing import Annotated, Any, Literal

from pydantic import Field, TypeAdapter

from surefoot.core.base import Json
from surefoot.core.schemas import schema_of
from surefoot.mcp.settings import Access, CapsOption, Count, Policy, Retries, Seconds, ServerSettings, Settings
from surefoot.runtime.agent_files.kits import TOOLKITS, toolkit_schema


class Limits(Settings):
    steps: Count | None = None
    calls: Count | None = None
    tokens: Count | None = None
    usd: Annotated[float, Field(ge=0)] | None = None
    seconds: Seconds | None = None


class PlainFunction(Policy):
    use: str
    """MODULE:FUNCTION, for a function that has no @tool."""


class Batch(Settings):
    items: str
    """MODULE:FUNCTION that lists the items."""
    goal: str
    """What to do with each."""
    at_once: Count | None = None
    """How many of the runs work at once. The default is 10."""


class Child(Access):
    file: str
    """Another agent file."""
    description: str | None = None
    """What the calling model reads."""
    share: float | None = None
    """The part of the parent's remaining budget that it may spend."""
    reads: list[str] | None = None
    """The workspace items that it is given."""
    writes: list[str] | None = None
    """The workspace items that it may hand back."""
    for_each: Batch | None = None
    """Run it once for each item of a list."""


class AgentFile(Settings):
    """A Surefoot agent. Paths and modules are relative to the file. Values may hold ${NAME} or ${NAME:-default}."""

    name: str
    """Runs are started by this name."""
    instructions: str | None = None
    """The job, for the model."""
    model: str | None = None
    """Such as anthropic:NAME, openai:NAME or ollama:NAME."""
    small_model: str | None = None
    """A cheaper model, for summaries and routing."""
    fallback_model: str | None = None
    """Decides when the main model is down."""
    guard: bool | None = None
    """Makes this a guard: tools with no model, which other code calls."""
    idle_timeout: Seconds | None = None
    """For a guard: how long a run stays open with no call."""
    tools: list[str | PlainFunction] = []
    """Each as MODULE:NAME."""
    mcp: dict[str, ServerSettings] = {}
    """MCP servers, by names of your choosing."""
    toolkits: dict[str, Any] = {}
    agents: list[str | Child] = []
    """Other agent files, as sub-agents."""
    version: str | None = None
    """A label for its runs. The default is a digest of the instructions, tools and model."""
    budget: Limits | None = None
    """What one run may spend."""
    cap: CapsOption = None
    """What the model may cost, across all runs."""
    on_failure: Literal["keep", "rollback", "ask"] | None = None
    """What becomes of the effects of a run that does not end ok."""
    after_failed_write: Literal["skip", "continue"] | None = None
    """Whether a decision's later medium- and high-risk writes run after one of its writes has failed."""
    approve: Literal["each", "together"] | None = None
    """With together, one ask covers all the writes of a decision."""
    while_waiting: Literal["queue", "reply"] | None = None
    """With reply, the model answers a message while its calls wait, and can withdraw them."""
    ask_timeout: Seconds | None = None
    """How long an ask waits before it counts as rejected."""
    longest_wait: Seconds | None = None
    """Lets the model sleep on a durable timer, for up to this long at a time."""
    decide: Retries | None = None
    """The timeout and retries of a model call."""
    validation: Retries | None = Field(None, alias="validate")
    """The timeout and retries of a schema validation."""
    window: Count | None = None
    """The packet's budget in tokens."""
    tool_selection: Literal["fill", "shortlist"] | None = None
    """With over 15 tools: show all that fit a third of the window, or at most the 12 that share words with the goal."""
    evidence: bool | None = None
    """Each figure, id and quotation of the answer must be in the run's results."""
    requires: list[str] | None = None
    """Tools that must have succeeded before the run can be ok."""
    stream: bool | None = None
    """In a chat, show text as the model writes it. With false, an answer waits until it has passed its checks."""
    notes: bool | None = None
    """The model can note assumptions and open questions."""
    plan: bool | None = None
    """The model plans before it writes."""
    memory: bool | None = None
    """Long-term memory for each user."""
    route: bool | None = None
    """The small model takes the tasks that it finds simple."""
    input: str | None = None
    """MODULE:TYPE of a run's input."""
    output: str | None = None
    """MODULE:TYPE of a run's answer."""
    lifespan: str | None = None
    """MODULE:FUNCTION. What it yields on the worker is ctx.deps."""
    context: list[str] | None = None
    """Each as MODULE:FUNCTION, called before the first decision."""
    validators: list[str] | None = None
    """Each as MODULE:FUNCTION, which can refuse the answer."""
    rules: str | None = None
    """MODULE:FUNCTION that decides in place of a model."""


@functools.cache
def reading_schema() -> dict[str, Json]:
    """The schema without the toolkits' options, which would require importing every toolkit."""
    return _with_toolkits({name: {} for name in TOOLKITS})


def published_schema() -> dict[str, Json]:
    schema = _with_toolkits({name: toolkit_schema(name) for name in TOOLKITS})
    heading = {"$schema": "https://json-schema.org/draft/2020-12/schema", "title": "Surefoot agent"}
    return heading | {key: _with_variables(part) for key, part in schema.items()}


def _with_toolkits(schemas: dict[str, Json]) -> dict[str, Json]:
    schema = schema_of(TypeAdapter(AgentFile))
    schema["properties"]["toolkits"] = {"type": "object", "properties": schemas, "additionalProperties": False}
    return schema


def _with_variables(part: Json) -> Json:
    """Lets numbers and booleans be ${NAME}, because an editor checks the file before variables are filled in."""
    if isinstance(part, list):
        return [_with_variables(item) for item in part]
    if not isinstance(part, dict):
        return part
    if part.get("type") in ("integer", "number", "boolean") and part.keys() <= {"type", "minimum"}:
        return part | {"type": [part["type"], "string"], "pattern": r"\$\{"}
    return {key: _with_variables(item) for key, item in part.items() if (key, item) != ("default", None)}
