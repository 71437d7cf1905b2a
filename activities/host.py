"""An agent on one worker: its code, its connections, its models, and what it remembers of journals."""

import traceback
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Any

from surefoot.activities.dry_run_memory import DryRunMemory
from surefoot.activities.journal_cache import JournalCache
from surefoot.activities.supervision import in_thread, interruptible
from surefoot.activities.user_call import call
from surefoot.activities.values.core_schemas import runs_user_code
from surefoot.activities.values.parsing import parse_again
from surefoot.activities.values.results import original_value
from surefoot.authoring.agent import RULES, Agent
from surefoot.authoring.context import ToolContext
from surefoot.authoring.remembering import UserMemory
from surefoot.authoring.tools import Tool
from surefoot.authoring.workspace import Workspace
from surefoot.core.errors import DefinitionError
from surefoot.core.memory import MemoryStore, Owner
from surefoot.core.messages import JournalTail, LimitKey, RunContext
from surefoot.core.model import Model, ModelError, Packet, Reply, Usage
from surefoot.core.model_inputs import without_generated_lists
from surefoot.core.state import State
from surefoot.environment import settings
from surefoot.models.options import limit_for
from surefoot.models.providers import from_spec
from surefoot.storage.store import Store

if TYPE_CHECKING:
    from surefoot.storage.rate_limits.limit import Limit
    from surefoot.storage.rate_limits.rate_limiter import RateLimiter

NO_MODEL = "(no model)"


class Rules:
    """An agent's `rules` in the place of a model. They cost nothing, and write no summaries."""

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
            # The same packet would fail in the same way, so this is not retried as an outage is.
            where = traceback.extract_tb(error.__traceback__)[-1]
            place = f"{Path(where.filename).name}, line {where.lineno}"
            raise ModelError(f"The agent's rules raised {error!r} in {place}.", kind="fatal") from None
        if not isinstance(reply, Reply):
            raise ModelError(f"The agent's rules gave a {type(reply).__name__}. Return a Reply.", kind="fatal")
        return reply.model_copy(update={"usage": Usage(usd=0)})


class Host:
    def __init__(self, agent: Agent, model: str | Model | None, store: Store, scope: str) -> None:
        self.agent = agent
        self.store = store
        self.deps: Any = None
        self.remembering: MemoryStore | None = None
        self.turnstile: RateLimiter | None = None
        self._journals = JournalCache()
        self._models: dict[str, Model] = {RULES: Rules(agent)} if agent.rules else {}
        main = self._named(model or agent.model or settings.default_model()) or (RULES if agent.rules else NO_MODEL)
        self._named(agent.model)  # Runs that began under it go on with it.
        self.agent_spec = agent._agent_spec(main, settings.heartbeat()).model_copy(
            update={
                "scope": scope,
                "environment": settings.text("SUREFOOT_ENV"),
                "small_model": self._named(agent.small_model or settings.text("SUREFOOT_SMALL_MODEL")),
                "fallback_model": self._named(agent.fallback_model or settings.text("SUREFOOT_FALLBACK_MODEL")),
                "rollover": settings.rollover(),
            }
        )

    @property
    def memory(self) -> MemoryStore:
        if self.remembering is None:
            raise DefinitionError(f"Agent {self.agent.name!r} has no memory on this worker. Pass memory=True.")
        return self.remembering

    async def state(self, tail: JournalTail) -> State:
        if self._journals.follows(tail):
            return await self._journals.state(tail)
        return await interruptible(self._journals.state(tail), 120)

    def tool(self, name: str, card: str | None) -> Tool[..., Any] | None:
        """The tool, unless this worker lacks it, or has another version than the call was gated under."""
        mine = self.agent_spec.tools.get(name)
        return self.agent._registry[name] if mine and card in (None, mine.digest) else None

    async def furnish(self, ctx: ToolContext, background: RunContext, writer: str) -> None:
        # A copy, so that a tool which changes what it was given changes nothing in the cached journal.
        background = background.model_copy(deep=True)
        ctx.goal, ctx.effects = background.goal, tuple(background.effects)
        ctx.input = without_generated_lists(background.input)
        if adapter := self.agent._input:
            typed = partial(parse_again, adapter, background.input, by_name=True)
            ctx.input = await in_thread(typed) if runs_user_code(adapter) else typed()
        ctx.environment = background.environment
        ctx.workspace = Workspace(
            background.workspace, lambda result: original_value(result, self.store), background.writable
        )
        owner = Owner(agent=self.agent.name, user=ctx.user or "")
        store = DryRunMemory(self.remembering) if self.remembering and background.stubbed else self.remembering
        ctx.memory = UserMemory(store, owner, f"{ctx.run} {writer}")

    def model(self, name: str) -> Model:
        if name == NO_MODEL:
            raise DefinitionError(
                f"Agent {self.agent.name!r} has no model. Start its worker with --model, or set SUREFOOT_MODEL."
            )
        if name not in self._models:
            self.agent._check_spec(name)
            self._models[name] = from_spec(name)
        return self._models[name]

    def limit(self, line: LimitKey) -> "Limit | None":
        """This worker's own, so that a change holds for open runs too."""
        if line.kind == "tool":
            tool = self.agent._registry.get(line.name)
            return tool._limit if tool else None
        return None if line.name == RULES else limit_for(self.model(line.name))

    def has_limits(self) -> bool:
        # A run can name a model that no agent has, and the settings apply to that too.
        models = [limit_for(model) for model in (None, *self._models.values())]
        return any(models) or any(tool._limit for tool in self.agent._registry.values())

    def window(self, name: str) -> int | None:
        """What the model can be sent, with room left for its reply. This may load a table of models."""
        try:
            window = getattr(self.model(name), "window", None)
        except Exception:  # The first decision will say what is wrong with the model.
            return None
        return window - min(window // 4, 4000) if isinstance(window, int) else None

    async def aclose(self) -> None:
        for model in self._models.values():
            if close := getattr(model, "aclose", None):
                await close()

    def _named(self, model: str | Model | None) -> str | None:
        if model is None:
            return None
        if isinstance(model, str):
            self.model(model)
            return model
        # Two models can share a name, such as one model behind two addresses.
        name = model.name
        while self._models.setdefault(name, model) is not model:
            name += "'"
        return name
