"""The copy of an agent that one case runs, and the scripts that can decide for it."""

from collections.abc import Mapping
from typing import Any, cast

from temporalio import activity

from surefoot.activities.host import Host
from surefoot.authoring.agent import RULES, Agent, config_of
from surefoot.authoring.family import copy_agent
from surefoot.core.model import Model, Packet, Reply, Usage
from surefoot.environment import settings
from surefoot.evals.suite import Lines
from surefoot.testing.scripted import ScriptedModel

SCRIPTED = "scripted"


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
