"""The models of one agent on one worker."""

import traceback
from pathlib import Path
from typing import TYPE_CHECKING

from surefoot.activities.user_call import call
from surefoot.authoring.agent import RULES, Agent, check_model
from surefoot.core.errors import DefinitionError
from surefoot.core.model import Model, ModelError, Packet, Reply, Usage
from surefoot.environment import settings
from surefoot.models.options import limit_for
from surefoot.models.providers import from_spec

if TYPE_CHECKING:
    from surefoot.storage.rate_limits.limit import Limit

NO_MODEL = "(no model)"


class Models:
    """A history refers to a model by name. This finds the model for a name, and makes it on first use."""

    def __init__(self, agent: Agent, override: str | Model | None) -> None:
        self._agent = agent
        self._by_name: dict[str, Model] = {RULES: _RulesModel(agent)} if agent.rules else {}
        self._replaced: list[Model] = []
        main = self._register(override or agent.model or settings.default_model())
        self.main = main or (RULES if agent.rules else NO_MODEL)
        self._register(agent.model)  # Runs that began before the override still use this model.
        self.small = self._register(agent.small_model or settings.text("SUREFOOT_SMALL_MODEL"))
        self.fallback = self._register(agent.fallback_model or settings.text("SUREFOOT_FALLBACK_MODEL"))

    def get(self, name: str) -> Model:
        if name == NO_MODEL:
            raise DefinitionError(
                f"Agent {self._agent.name!r} has no model. Start its worker with --model, or set SUREFOOT_MODEL."
            )
        if name not in self._by_name:
            check_model(self._agent, name)
            self._by_name[name] = from_spec(name)
        return self._by_name[name]

    def replace(self, name: str, model: Model) -> None:
        """Use another model under this name. `aclose` still closes the earlier model."""
        self._replaced.append(self.get(name))
        self._by_name[name] = model

    def limit(self, name: str) -> "Limit | None":
        return None if name == RULES else limit_for(self.get(name))

    def has_limits(self) -> bool:
        # None stands for a model that only a run's request names. The limits in the settings apply to it too.
        limits = [limit_for(model) for model in (None, *self._by_name.values())]  # Raises if any is malformed.
        return any(limits)

    def window(self, name: str) -> int | None:
        """The tokens that the model can be sent, less room for its reply. It can block, to load a table of models."""
        try:
            window = getattr(self.get(name), "window", None)
        except Exception:  # The first decision will report what is wrong with the model.
            return None
        return window - min(window // 4, 4000) if isinstance(window, int) else None

    async def aclose(self) -> None:
        for model in (*self._by_name.values(), *self._replaced):
            if close := getattr(model, "aclose", None):
                await close()

    def _register(self, model: str | Model | None) -> str | None:
        if model is None:
            return None
        if isinstance(model, str):
            self.get(model)
            return model
        # Two models can share a name, such as one model behind two addresses. The second gets a ' after its name.
        name = model.name
        while self._by_name.setdefault(name, model) is not model:
            name += "'"
        return name


class _RulesModel:
    """Calls an agent's `rules` function as if it were a model. It costs nothing, and writes no summaries."""

    name = RULES

    def __init__(self, agent: Agent) -> None:
        self._agent = agent

    async def complete(self, packet: Packet) -> Reply:
        assert self._agent.rules is not None
        try:
            reply = await call(self._agent.rules, packet) if packet.purpose == "decide" else Reply()
        except ModelError:
            raise
        except Exception as error:
            # The error is fatal, because a retry with the same packet would fail in the same way.
            where = traceback.extract_tb(error.__traceback__)[-1]
            place = f"{Path(where.filename).name}, line {where.lineno}"
            raise ModelError(f"The agent's rules raised {error!r} in {place}.", kind="fatal") from None
        if not isinstance(reply, Reply):
            raise ModelError(f"The agent's rules gave a {type(reply).__name__}. Return a Reply.", kind="fatal")
        return reply.model_copy(update={"usage": Usage(usd=0)})
