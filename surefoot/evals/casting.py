"""Who decides in a case: the agent's own model, or a script."""

import copy
from collections.abc import Mapping
from typing import Any, cast

from temporalio import activity

from surefoot.activities.host import Host
from surefoot.authoring.agent import RULES, Agent
from surefoot.authoring.registry import with_fallbacks
from surefoot.authoring.subagents import SubAgent
from surefoot.authoring.tools import Tool
from surefoot.core.model import Model, Packet, Reply, Usage
from surefoot.environment import settings
from surefoot.evals.suite import Lines
from surefoot.testing.scripted import ScriptedModel

SCRIPTED = "scripted"


def model_name(agent: Agent, chosen: str | None) -> str | None:
    model = chosen or agent.model or settings.default_model() or (RULES if agent.rules else None)
    return model if isinstance(model, str | None) else model.name


def understudy(agent: Agent, chosen: str | None, deps: Any, patience: float | None) -> Agent:
    """A copy of the agent and its sub-agents for one case, so that the user's objects are never changed."""
    made: dict[Agent, Agent] = {}

    def adopt(tool: Tool[..., Any], model: str | Model | None) -> Tool[..., Any]:
        if isinstance(tool, SubAgent):
            tool = copy.copy(tool)
            tool.agent = double(tool.agent, tool.agent.model or model)
        return tool

    def double(original: Agent, model: str | Model | None) -> Agent:
        if original not in made:
            made[original] = twin = copy.copy(original)
            twin.tools = tuple(adopt(tool, model) for tool in original.tools)
            twin._registry = with_fallbacks(twin._owner, (*twin.tools, *twin._providers))
            twin.model = _lent(model) or settings.default_model() or (RULES if twin.rules else ScriptedModel())
            twin.small_model, twin.fallback_model = _lent(twin.small_model), _lent(twin.fallback_model)
            twin.memory = twin.memory is not False
            twin.lifespan = twin.lifespan if deps is None else None
            if patience and patience > twin._deciding.timeout:
                twin._deciding = twin._deciding.model_copy(update={"timeout": patience})
        return made[original]

    return double(agent, chosen or agent.model)


def direct(host: Host, scripts: Mapping[str, Lines]) -> None:
    """Have these scripts decide for the host's agent, each in the run that it is listed under."""
    name = host.agent_spec.model
    ordinary = host._models[f"{name} unscripted"] = host.model(name)
    host._models[name] = _Directed(ordinary, scripts)


class _Lent:
    """A model object without its `aclose`: it must outlast one case's worker."""

    def __init__(self, model: Model) -> None:
        self._model = model
        self.name = model.name

    @property
    def window(self) -> int | None:
        return getattr(self._model, "window", None)

    async def complete(self, packet: Packet) -> Reply:
        return await self._model.complete(packet)


class _Directed(_Lent):
    def __init__(self, model: Model, scripts: Mapping[str, Lines]) -> None:
        super().__init__(model)
        self._scripts = {run: ScriptedModel(*cast(Any, lines), repeat=True) for run, lines in scripts.items()}

    async def complete(self, packet: Packet) -> Reply:
        for run, script in self._scripts.items():
            if (activity.info().workflow_id or "").startswith(run):
                return (await script.complete(packet)).model_copy(update={"usage": Usage(usd=0)})
        return await super().complete(packet)


def _lent(model: str | Model | None) -> str | Model | None:
    return model if isinstance(model, str | None) else _Lent(model)
