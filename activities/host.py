"""An agent on one worker: its code, its connections, its models, and what it remembers of journals."""

from typing import Any

from surefoot import settings
from surefoot.activities.journals import Journals
from surefoot.activities.models.specs import from_spec
from surefoot.authoring.agent import RULES, Agent
from surefoot.authoring.tools import Tool
from surefoot.contracts.model import Model, Packet, Reply, Usage
from surefoot.errors import DefinitionError
from surefoot.store import Store

NO_MODEL = "(no model)"


class Rules:
    """An agent's `rules` in the place of a model. They cost nothing."""

    name = RULES

    def __init__(self, agent: Agent) -> None:
        self._agent = agent

    async def complete(self, packet: Packet) -> Reply:
        assert self._agent.rules is not None
        return self._agent.rules(packet).model_copy(update={"usage": Usage(usd=0)})


class Host:
    def __init__(self, agent: Agent, model: str | Model | None, store: Store, scope: str) -> None:
        self.agent = agent
        self.store = store
        self.journals = Journals()
        self.deps: Any = None
        self._models: dict[str, Model] = {RULES: Rules(agent)} if agent.rules else {}
        chosen = model or agent.model or settings.default_model() or (RULES if agent.rules else NO_MODEL)
        for given in (agent.model, chosen):
            if given is not None and not isinstance(given, str):
                self._models[given.name] = given
        name = chosen if isinstance(chosen, str) else chosen.name
        self.contract = agent._contract(name, settings.heartbeat(), scope)
        if name != NO_MODEL:
            self.model(name)

    def tool(self, name: str, card: str | None) -> Tool[..., Any] | None:
        """The tool, unless this worker lacks it, or has another version than the call was gated under."""
        mine = self.contract.cards.get(name)
        return self.agent._registry[name] if mine and card in (None, mine.digest) else None

    def model(self, name: str) -> Model:
        if name == NO_MODEL:
            raise DefinitionError(
                f"Agent {self.agent.name!r} has no model. Start its worker with --model, or set SUREFOOT_MODEL."
            )
        if name not in self._models:
            self.agent._check_spec(name)
            self._models[name] = from_spec(name)
        return self._models[name]

    async def aclose(self) -> None:
        for model in self._models.values():
            if close := getattr(model, "aclose", None):
                await close()
