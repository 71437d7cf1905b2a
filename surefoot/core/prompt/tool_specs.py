"""The names, descriptions and schemas of the tools and built-in actions in a packet."""

import functools
import inspect

from pydantic import TypeAdapter

from surefoot.core.agent_spec import MAX_SHOWN, AgentSpec, ToolDefinition
from surefoot.core.base import RISKS, Json, compact_json
from surefoot.core.built_ins import BuiltIn, FinalAnswer, SearchTools, Withdraw, built_ins
from surefoot.core.model import DECISION_FIELD, ToolSpec
from surefoot.core.prompt.tool_selection import select_tools
from surefoot.core.schemas import schema_of, without
from surefoot.core.state import State

# The instructions list this object's fields once. Listing them in every tool would nearly double a small tool's size.
_DECISION = {"type": "object"}
_DECISION_0_1 = {
    "type": "object",
    "properties": {
        "reason": {"type": "string"},
        "evidence": {"type": "array", "items": {"type": "string"}, "description": "Ids of the results it rests on"},
        "risk": {"type": "string", "enum": list(RISKS)},
        "confirm": {"type": "boolean", "description": "Have a person approve it first"},
    },
}


def tool_specs(state: State) -> list[ToolSpec]:
    if state.replying is not None:
        return [_short_spec(Withdraw)]
    agent_spec = state.agent_spec
    shown = select_tools(state, lambda definition: tool_bytes(_tool_spec(agent_spec, definition)))
    tools = [_tool_spec(agent_spec, agent_spec.tools[name]) for name in shown]
    offered = len(state.offered())
    searchable = offered > MAX_SHOWN if agent_spec.tool_selection == "shortlist" else offered > len(shown)
    unlisted = (FinalAnswer, Withdraw) if searchable else (FinalAnswer, Withdraw, SearchTools)
    spec_of = _short_spec if agent_spec.short_prompt else _spec
    tools += [spec_of(action) for action in built_ins(agent_spec).values() if action not in unlisted]
    return [*tools, _final_answer(agent_spec)] if wants_final_answer(agent_spec) else tools


def _tool_spec(agent_spec: AgentSpec, definition: ToolDefinition) -> ToolSpec:
    decision = _DECISION if agent_spec.short_prompt else _DECISION_0_1
    properties = definition.parameters.get("properties", {}) | {DECISION_FIELD: decision}
    # An agent that plans must name result fields before it has any result. Other agents can read the result itself.
    output = f"\nOutput: {definition.returns}" if agent_spec.plan and definition.returns else ""
    return ToolSpec(
        name=definition.name,
        description=definition.description + output,
        parameters=definition.parameters | {"properties": properties},
    )


def tool_bytes(spec: ToolSpec) -> int:
    return len(f"{spec.name}{spec.description}{compact_json(spec.parameters)}".encode())


def wants_final_answer(agent_spec: AgentSpec) -> bool:
    return agent_spec.output is not None or agent_spec.evidence


@functools.cache
def _spec(action: type[BuiltIn]) -> ToolSpec:
    parameters = schema_of(TypeAdapter(action))
    del parameters["description"]
    return ToolSpec(
        name=action.name, description=" ".join((inspect.getdoc(action) or "").split()), parameters=parameters
    )


@functools.cache
def _short_spec(action: type[BuiltIn]) -> ToolSpec:
    """The spec without the keywords that do not help a model. The engine still validates against the full schema."""
    spec = _spec(action)
    properties = {name: without(part, "default", "minLength") for name, part in spec.parameters["properties"].items()}
    parameters = without(spec.parameters, "additionalProperties")
    return ToolSpec(
        name=spec.name, description=action.brief or spec.description, parameters=parameters | {"properties": properties}
    )


def _final_answer(agent_spec: AgentSpec) -> ToolSpec:
    spec = _spec(FinalAnswer)
    output = agent_spec.output or {"type": "string"}
    properties: dict[str, Json] = {"answer": without(output, "$defs")}
    if agent_spec.evidence:
        derived = spec.parameters["properties"]["derived"] | {"items": spec.parameters["$defs"]["Derived"]}
        properties = spec.parameters["properties"] | properties | {"derived": derived}
    parameters = {"type": "object", "properties": properties, "required": ["answer"], "additionalProperties": False}
    definitions = {"$defs": output["$defs"]} if "$defs" in output else {}
    return spec.model_copy(update={"parameters": parameters | definitions})
