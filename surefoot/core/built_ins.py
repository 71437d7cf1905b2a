"""The actions that the engine offers to the model, in addition to the agent's tools.

The docstrings of these classes are sent to the model, so changing or adding one changes the packet.
"""

import contextlib
from typing import Annotated, ClassVar, Literal

from pydantic import BeforeValidator, ConfigDict, Field
from pydantic_core import from_json

from surefoot.core.agent_spec import MAX_SHOWN, AgentSpec
from surefoot.core.base import Json, Record
from surefoot.core.memory import MAX_MEMORY_CHARACTERS, MemoryKind


def _parse_json_string(value: Json) -> Json:
    """Models often send a list or an object as a string that holds its JSON."""
    if isinstance(value, str):
        with contextlib.suppress(ValueError):
            return from_json(value, allow_inf_nan=False)
    return value


FromJsonString = BeforeValidator(_parse_json_string)
ShortText = Annotated[str, Field(min_length=1, max_length=500)]


class Form(Record):
    model_config = ConfigDict(extra="forbid", str_strip_whitespace=True)


class BuiltIn(Form):
    name: ClassVar[str]
    brief: ClassVar[str] = ""
    """A shorter description, for an action that is in every request. Runs that 0.1 started send the docstring."""


class AskUser(BuiltIn):
    """Ask the user for something that no tool can tell you."""

    name = "ask_user"
    brief = "Ask what only the user knows."

    question: Annotated[str, Field(min_length=1)]


class GiveUp(BuiltIn):
    """Stop, because the job cannot be done. Say why, and list in `missing` any evidence that you lack."""

    name = "give_up"
    brief = "Stop if the job cannot be done. List any missing evidence."

    reason: str
    missing: Annotated[list[str], FromJsonString] = []


class Derived(Form):
    figure: Annotated[str, Field(coerce_numbers_to_str=True)]
    formula: Annotated[str, Field(description="Arithmetic on figures from the evidence, as in (120 - 100) / 100")]


class FinalAnswer(BuiltIn):
    """Finish, with the answer."""

    name = "final_answer"

    answer: Json
    evidence: Annotated[list[str], FromJsonString, Field(description="Ids of the results that it rests on")] = []
    derived: Annotated[list[Derived], FromJsonString, Field(description="Each figure that you worked out")] = []


class ReadMore(BuiltIn):
    """Read on in something that was cut short, by its id: from `offset`, or from the next place that has `find`."""

    name = "read_more"

    id: str
    offset: Annotated[int, Field(ge=0)] = 0
    find: str = ""


class TakeNote(BuiltIn):
    """Note an assumption, an open question or a finding, which outlasts old steps. `replaces` drops an older note."""

    name = "take_note"

    kind: Literal["assumption", "question", "finding"]
    text: ShortText
    replaces: str = ""


class Verification(Form):
    tool: Annotated[ShortText, Field(description="The tool whose result shows that the subtask is done")]
    field: Annotated[str, Field(description="A field of that result, such as order.status")] = ""
    equals: Annotated[str | float | bool | None, Field(description="The value that the field must have")] = None


class Subtask(Form):
    goal: ShortText
    precondition: ShortText
    action: ShortText
    verification: Annotated[Verification, FromJsonString]
    fallback: ShortText


class UpdatePlan(BuiltIn):
    """Set or revise the whole plan, done subtasks included. The engine marks one done when its verification holds."""

    name = "update_plan"

    subtasks: Annotated[list[Subtask], FromJsonString, Field(min_length=3, max_length=5)]


class Remember(BuiltIn):
    """Keep something for later runs with this user. The same `key` replaces what was there.

    A fact names as `source` the id of the result that shows it; a failure, the id of the call that failed; a
    preference, the user's exact words.
    """

    name = "remember"

    kind: MemoryKind
    key: Annotated[str, Field(min_length=1, max_length=100)]
    text: Annotated[str, Field(min_length=1, max_length=MAX_MEMORY_CHARACTERS)]
    source: ShortText


class Recall(BuiltIn):
    """Search what earlier runs with this user remembered."""

    name = "recall"

    query: ShortText


class SearchTools(BuiltIn):
    """You are shown only some of your tools. Search the rest by keywords, and those that match are shown too."""

    name = "search_tools"

    query: ShortText


class Wait(BuiltIn):
    """Sleep, and then go on, as to follow something up in three days. A message from the user wakes you."""

    name = "wait"

    days: Annotated[float, Field(ge=0)] = 0
    hours: Annotated[float, Field(ge=0)] = 0
    seconds: Annotated[float, Field(ge=0)] = 0


class Withdraw(BuiltIn):
    """Withdraw a call of yours that still waits, so that it never runs. Its approver reads your reason."""

    name = "withdraw_call"

    call: Annotated[ShortText, Field(description="The id in the call's status, such as c2")]
    reason: ShortText


def built_ins(agent_spec: AgentSpec) -> dict[str, type[BuiltIn]]:
    """The built-in actions that this agent has, by name."""
    used: list[type[BuiltIn]] = [AskUser, GiveUp, FinalAnswer, ReadMore]
    used += [TakeNote] * agent_spec.notes + [UpdatePlan] * agent_spec.plan + [Remember, Recall] * agent_spec.memory
    used += [SearchTools] * (len(agent_spec.tools) > MAX_SHOWN) + [Wait] * (agent_spec.longest_wait is not None)
    used += [Withdraw] * (agent_spec.while_waiting == "reply")
    return {action.name: action for action in used}
