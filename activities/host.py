"""What the activities of one agent share on one worker: its tools, its models, its connections and its caches."""

from functools import partial
from typing import TYPE_CHECKING, Any

from surefoot.activities.dry_run_memory import DryRunMemory
from surefoot.activities.journal_cache import JournalCache
from surefoot.activities.models import Models
from surefoot.activities.supervision import in_thread, interruptible
from surefoot.activities.values.core_schemas import runs_user_code
from surefoot.activities.values.parsing import parse_again
from surefoot.activities.values.results import original_value
from surefoot.authoring.agent import Agent, config_of, spec_of
from surefoot.authoring.context import ActivityContext, TooManyEffects
from surefoot.authoring.guard import Guard
from surefoot.authoring.remembering import UserMemory
from surefoot.authoring.tool_implementation import ToolImplementation, ToolWrapper
from surefoot.authoring.workspace import Workspace
from surefoot.core.errors import DefinitionError
from surefoot.core.guard_calls import CALLER
from surefoot.core.memory import UNTRUSTED, MemoryStore, owner_for
from surefoot.core.messages import JournalTail, LimitKey, RunContext
from surefoot.core.model import Model
from surefoot.core.model_inputs import without_generated_lists
from surefoot.core.state import State
from surefoot.environment import settings
from surefoot.storage.store import Store

if TYPE_CHECKING:
    from surefoot.activities.controls.serving import WorkerControls
    from surefoot.storage.rate_limits.limit import Limit
    from surefoot.storage.rate_limits.rate_limiter import RateLimiter


class Host:
    def __init__(self, agent: Agent, model: str | Model | None, store: Store, scope: str) -> None:
        self.agent = agent
        self.store = store
        self.deps: Any = None
        self.memory_store: MemoryStore | None = None
        self.rate_limiter: RateLimiter | None = None
        self.controls: WorkerControls  # The worker sets it before any activity runs.
        self.models = Models(agent, model)
        self._tools = config_of(agent).toolset.tools
        self._journals = JournalCache()
        self.agent_spec = spec_of(
            agent, CALLER if isinstance(agent, Guard) else self.models.main, settings.heartbeat()
        ).model_copy(
            update={
                "scope": scope,
                "environment": settings.text("SUREFOOT_ENV"),
                "small_model": self.models.small,
                "fallback_model": self.models.fallback,
                "rollover": settings.rollover(),
            }
        )

    @property
    def memory(self) -> MemoryStore:
        if self.memory_store is None:
            raise DefinitionError(f"Agent {self.agent.name!r} has no memory on this worker. Pass memory=True.")
        return self.memory_store

    async def state(self, tail: JournalTail) -> State:
        if self._journals.is_ready(tail):
            return await self._journals.state(tail)
        return await interruptible(self._journals.state(tail), 120)

    def tool(self, name: str, digest: str | None) -> ToolImplementation | None:
        """None if this worker lacks the tool, or has another version than the one that the call was authorized for."""
        definition = self.agent_spec.tools.get(name)
        return self._tools[name] if definition and digest in (None, definition.digest) else None

    def wrap_tools(self, wrapper: ToolWrapper) -> None:
        """Wrap the function and the hooks of each tool, on this worker only. Evals inject their faults this way."""
        self._tools = {name: tool.wrapped(wrapper) for name, tool in self._tools.items()}

    async def fill_context(self, ctx: ActivityContext, background: RunContext, writer: str) -> None:
        # Copy it, so that a tool which mutates its context cannot corrupt the cached journal.
        background = background.model_copy(deep=True)
        ctx.goal, ctx.effects = background.goal, tuple(background.effects)
        if background.archived_effects:
            ctx.effects = TooManyEffects()
        ctx.input = without_generated_lists(background.input)
        if adapter := config_of(self.agent).input:
            typed = partial(parse_again, adapter, background.input, by_name=True)
            ctx.input = await in_thread(typed) if runs_user_code(adapter) else typed()
        ctx.environment = background.environment
        ctx.workspace = Workspace(
            background.workspace,
            lambda result: original_value(result, self.store),
            background.writable,
            ctx.pending_items,
            ctx.items_read,
        )
        owner = owner_for(self.agent.name, ctx.user, ctx.tenant)
        store = DryRunMemory(self.memory_store) if self.memory_store and background.stubbed else self.memory_store
        ctx.memory = UserMemory(store, owner, f"{ctx.run} {writer}", ctx.recalled, UNTRUSTED * background.untrusted)

    def limit(self, key: LimitKey) -> "Limit | None":
        """The limit comes from this worker and not from history, so that a changed limit applies to open runs too."""
        if key.kind == "model":
            return self.models.limit(key.name)
        return self._tools[key.name].limit if key.name in self._tools else None

    def has_limits(self) -> bool:
        return self.models.has_limits() or any(tool.limit for tool in self._tools.values())
