"""The tools and built-in actions that a step is shown."""

import functools
import inspect

from pydantic import TypeAdapter

from surefoot.contracts.base import RISKS, Json
from surefoot.contracts.built_ins import BuiltIn, FinalAnswer, SearchTools, built_ins
from surefoot.contracts.contract import Contract
from surefoot.contracts.model import DECISION_FIELD, ToolSpec
from surefoot.contracts.relevance import MAX_SHOWN
from surefoot.contracts.schemas import schema_of
from surefoot.contracts.state import State

_REMARKS = {
    "type": "object",
    "properties": {
        "reason": {"type": "string"},
        "evidence": {"type": "array", "items": {"type": "string"}, "description": "Ids of the results it rests on"},
        "risk": {"type": "string", "enum": list(RISKS)},
        "confirm": {"type": "boolean", "description": "Have a person approve it first"},
    },
}


def offer(state: State) -> list[ToolSpec]:
    contract, tools, offered = state.contract, [], state.offered()
    many = len(offered) > MAX_SHOWN
    for name in [name for name in offered if name in state.shown] if many else offered:
        card = contract.cards[name]
        parameters = card.parameters | {
            "properties": card.parameters.get("properties", {}) | {DECISION_FIELD: _REMARKS}
        }
        tools.append(ToolSpec(name=name, description=card.description, parameters=parameters))
    unlisted = (FinalAnswer,) if many else (FinalAnswer, SearchTools)
    tools += [_spec(action) for action in built_ins(contract).values() if action not in unlisted]
    return [*tools, _final_answer(contract)] if wants_final_answer(contract) else tools


def wants_final_answer(contract: Contract) -> bool:
    return contract.output is not None or contract.evidence


@functools.cache
def _spec(action: type[BuiltIn]) -> ToolSpec:
    parameters = schema_of(TypeAdapter(action))
    del parameters["description"]
    return ToolSpec(
        name=action.name, description=" ".join((inspect.getdoc(action) or "").split()), parameters=parameters
    )


def _final_answer(contract: Contract) -> ToolSpec:
    spec = _spec(FinalAnswer)
    output = contract.output or {"type": "string"}
    properties: dict[str, Json] = {"answer": {key: value for key, value in output.items() if key != "$defs"}}
    if contract.evidence:
        derived = spec.parameters["properties"]["derived"] | {"items": spec.parameters["$defs"]["Derived"]}
        properties = spec.parameters["properties"] | properties | {"derived": derived}
    parameters = {"type": "object", "properties": properties, "required": ["answer"], "additionalProperties": False}
    return spec.model_copy(
        update={"parameters": parameters | ({"$defs": output["$defs"]} if "$defs" in output else {})}
    )
