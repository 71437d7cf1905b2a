"""Reserves a write's share of its caps, gives it back, and counts what a model costs."""

import asyncio
from collections.abc import Awaitable, Callable
from typing import TypeVar

from temporalio import activity

from surefoot.activities.controls.charges import CappedCall, Unmeasurable, model_charge, over_cap, tool_charge
from surefoot.activities.controls.pauses import Pauses, unavailable_as_not_ready
from surefoot.activities.failures import failure, retryable
from surefoot.activities.supervision import in_thread
from surefoot.core import messages as m
from surefoot.core.calls import OverCap
from surefoot.core.controls import CapRule
from surefoot.core.model import Usage
from surefoot.core.state import State
from surefoot.storage import WorkerNotReady
from surefoot.storage.controls.caps import CapTable, Charge

T = TypeVar("T")

_DATABASE_SECONDS = 4.0
_RETRY_SECONDS = 5.0


class ModelOverCap(Exception):
    def __init__(self, over_cap: OverCap) -> None:
        self.over_cap = over_cap


class Caps:
    """Its methods raise `WorkerNotReady` if this worker cannot use the database that holds the caps."""

    def __init__(self, table: CapTable, pauses: Pauses, model_rules: dict[str, list[CapRule]]) -> None:
        self._table = table
        self._pauses = pauses
        self._model_rules = model_rules
        self._unsaved: set[asyncio.Task[None]] = set()

    async def admit(self, capped: list[CappedCall], call: m.Invocation, *, reserve: bool) -> OverCap | None:
        """Returns why the call does not fit. Without `reserve`, this only looks."""
        try:
            charges = [await tool_charge(cap, each) for each in capped for cap in each.caps]
        except Unmeasurable as error:
            return error.over_cap
        table = self._table
        if reserve:
            return over_cap(await self._use(lambda: table.reserve(call.key, charges, call.approved_caps)))
        return over_cap(await self._use(lambda: table.exceeded(call.key, charges)))

    @activity.defn(name=m.RELEASE_SHARE)
    async def release_share(self, key: str) -> None:
        try:
            await self._use(lambda: self._table.release(key))
        except WorkerNotReady as error:
            raise retryable(failure("unavailable", str(error))) from None

    async def ask_model(
        self, state: State, ask: Callable[[], Awaitable[tuple[T, Usage | None]]], *, enforce: bool
    ) -> T:
        """Call a model, and count its cost against the caps of its agent and of the agents above it."""
        if state.request.stubs is not None or not (rules := await self._rules_for(state.agents)):
            return (await ask())[0]
        info, usage = activity.info(), None
        key, charges = f"{info.workflow_run_id}~{info.activity_id}", [model_charge(r, state, Usage()) for r in rules]
        # An approval waives only the caps with over="ask".
        if binding := [each for each in charges if enforce or each.rule.over == "refuse"]:
            await self._open(key, binding, state.agent_spec.deciding.timeout)
        try:
            reply, usage = await ask()
        finally:
            paid = [model_charge(rule, state, usage or Usage()) for rule in rules]
            saving = asyncio.create_task(self._close(key, paid, usage is not None))
            self._unsaved.add(saving)
            saving.add_done_callback(self._unsaved.discard)
            await asyncio.wait([saving], timeout=_DATABASE_SECONDS)
        if usage and usage.usd is None and (rule := next((rule for rule in rules if rule.of == "usd"), None)):
            problem = "the model's price is not known. Give the model a price, or cap its tokens."
            raise ModelOverCap(Unmeasurable(rule, problem).over_cap)
        return reply

    async def _rules_for(self, agents: list[str]) -> list[CapRule]:
        rules = self._model_rules
        # Another worker may serve an agent above. That worker has stored the agent's caps, and registered the database.
        if not rules.keys() >= set(agents) and await self._pauses.is_registered():
            rules = await self._use(self._table.declared) | rules
        return [rule for agent in dict.fromkeys(agents) for rule in rules.get(agent, ()) if rule.kind == "model"]

    async def _open(self, key: str, charges: list[Charge], seconds: float) -> None:
        exceeded = await self._use(lambda: self._table.open_model_call(key, charges, seconds))
        if exceeded is None:
            raise WorkerNotReady("The model calls in progress may use what is left of the agent's cap.")
        if found := over_cap(exceeded):
            raise ModelOverCap(found)

    async def _close(self, key: str, charges: list[Charge], paid: bool) -> None:
        """The money is spent, so an outage of the database must neither lose the reply nor lose the cost."""
        while True:
            try:
                return await self._use(lambda: self._table.close_model_call(key, charges, paid), seconds=None)
            except WorkerNotReady:
                await asyncio.sleep(_RETRY_SECONDS)

    async def _use(self, work: Callable[[], T], seconds: float | None = _DATABASE_SECONDS) -> T:
        await self._pauses.require_registered()
        with unavailable_as_not_ready():
            async with asyncio.timeout(seconds):
                return await in_thread(work)
