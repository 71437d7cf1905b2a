"""The copy of an agent that one case runs, the scripts that decide for it, and the results of its stubbed writes."""

from collections.abc import Mapping, Sequence
from typing import Any, cast

from pydantic import ValidationError
from temporalio import activity

from surefoot.activities.host import Host
from surefoot.authoring.agent import RULES, Agent, config_of
from surefoot.authoring.family import copy_agent, tools_of
from surefoot.core.base import Json, compact_json
from surefoot.core.model import Model, Packet, Reply, Usage
from surefoot.core.schema_refs import resolve_ref
from surefoot.environment import settings
from surefoot.evals.suite import Lines
from surefoot.testing.scripted import ScriptedModel

SCRIPTED = "scripted"
_FORMATS = {
    "date": "2000-01-01",
    "date-time": "2000-01-01T00:00:00Z",
    "time": "00:00:00",
    "duration": "PT1S",
    "uuid": "00000000-0000-4000-8000-000000000000",
    "uri": "https://stub.invalid/",
    "email": "stub@example.com",
}


def model_name(agent: Agent, chosen: str | None) -> str | None:
    model = chosen or agent.model or settings.default_model() or (RULES if agent.rules else None)
    return model if isinstance(model, str | None) else model.name


def copy_for_eval(agent: Agent, chosen: str | None, deps: Any, timeout: float | None) -> Agent:
    """A copy of the agent and its sub-agents for one case, so that the user's objects are never changed."""
    copies: dict[Agent, Agent] = {}

    def copy_of(original: Agent, model: str | Model | None) -> Agent:
        if original not in copies:
            fields = dict(config_of(original).spec_fields)
            if timeout and timeout > fields["deciding"].timeout:
                fields["deciding"] = fields["deciding"].model_copy(update={"timeout": timeout})
            copies[original] = new = copy_agent(
                original, lambda sub: copy_of(sub, sub.model or model), spec_fields=fields
            )
            new.model = _unclosable(model) or settings.default_model() or (RULES if new.rules else ScriptedModel())
            new.small_model, new.fallback_model = _unclosable(new.small_model), _unclosable(new.fallback_model)
            new.memory = new.memory is not False  # Use the case's own database, and never the user's store.
            new.lifespan = new.lifespan if deps is None else None
        return copies[original]

    return copy_of(agent, chosen or agent.model)


def use_scripts(host: Host, scripts: Mapping[str, Lines]) -> None:
    """Let scripts decide for the host's agent. The keys are run ids, and other runs keep the agent's model."""
    name = host.agent_spec.model
    host.models.replace(name, _ScriptedByRun(host.models.get(name), scripts))


class _Unclosable:
    """A model without its `aclose`. A worker closes its models when it stops, but later cases still need this one."""

    def __init__(self, model: Model) -> None:
        self._model = model
        self.name = model.name

    @property
    def window(self) -> int | None:
        return getattr(self._model, "window", None)

    async def complete(self, packet: Packet) -> Reply:
        return await self._model.complete(packet)


class _ScriptedByRun(_Unclosable):
    def __init__(self, model: Model, scripts: Mapping[str, Lines]) -> None:
        super().__init__(model)
        self._scripts = {run: ScriptedModel(*cast(Any, lines), repeat=True) for run, lines in scripts.items()}

    async def complete(self, packet: Packet) -> Reply:
        for run, script in self._scripts.items():
            if (activity.info().workflow_id or "").startswith(run):
                return (await script.complete(packet)).model_copy(update={"usage": Usage(usd=0)})
        return await super().complete(packet)


def _unclosable(model: str | Model | None) -> str | Model | None:
    return model if isinstance(model, str | None) else _Unclosable(model)


def stubs_for(family: Sequence[Agent]) -> dict[str, Json]:
    """A sample result for each write. If no sample fits its type, the engine reports the result as not known."""
    stubs = {}
    for name, tool in (item for agent in family for item in tools_of([agent]).items()):
        signature = tool.signature
        for text in ("stub", "1") if tool.policy.writes else ():
            value = _sample(signature.output, signature.output, text, 0) if signature.output else None
            try:
                if signature.result:
                    signature.result.validate_json(compact_json(value), by_name=True)
            except ValidationError:
                continue
            stubs[name] = value
            break
    return stubs


def _sample(schema: Json, root: Json, text: str, depth: int) -> Json:
    if not isinstance(schema, dict) or depth > 12:
        return None
    if "$ref" in schema:
        return _sample(resolve_ref(root, schema["$ref"]), root, text, depth + 1)
    if "const" in schema or "enum" in schema:
        return schema["const"] if "const" in schema else schema["enum"][0]
    if options := schema.get("anyOf") or schema.get("oneOf"):
        return _sample(options[0], root, text, depth + 1)
    match schema.get("type"):
        case "object":
            fields = schema.get("properties", {})
            return {
                name: field["default"] if "default" in field else _sample(field, root, text, depth + 1)
                for name, field in fields.items()
            }
        case "array":
            items = schema.get("prefixItems") or [schema.get("items")] * schema.get("minItems", 0)
            return [_sample(item, root, text, depth + 1) for item in items]
        case "string":
            return _FORMATS.get(schema.get("format", ""), text.ljust(schema.get("minLength", 0), "0"))
        case "integer" | "number":
            return schema.get("minimum", schema.get("exclusiveMinimum", 0) + 1)
        case "boolean":
            return True
    return None
