"""Works out which writes `surefoot undo` would take back. Making a plan changes nothing."""

import asyncio
from datetime import UTC, datetime
from itertools import islice
from typing import Literal

from surefoot.client.descendants import is_child
from surefoot.client.filter_warnings import unknown_names
from surefoot.client.internals import ClientInternals
from surefoot.client.later_writes import Write, WriteId, next_writes
from surefoot.client.matching_writes import matching_writes
from surefoot.client.reader import RunHistory
from surefoot.client.requests import refuse_empty
from surefoot.client.run_views import effect_view
from surefoot.client.views import utc_time
from surefoot.core.base import Record, digest
from surefoot.core.bulk_undo import UNDO_HOOKS_QUERY
from surefoot.core.calls import EffectState
from surefoot.core.errors import NoRecord, SurefootError
from surefoot.core.filters import Filters
from surefoot.core.names import scope_of

MAX_WRITES = 10_000
_READ_AT_ONCE = 8


class PlannedUndo(Write):
    state: EffectState
    obstacle: Literal["no_hook", "unconfirmed", "overwritten"] | None
    """Why the write will not be undone, or None if it will."""
    later: WriteId | None = None
    """The next write to the same thing. A scoped client is told only of a write that is in the plan."""


class UndoPlan(Record):
    """The matching writes that are in effect, newest first."""

    id: str
    """A digest of the writes. It is also the id of the undo that carries this plan out."""
    filters: Filters
    """The filters with `until` filled in, so that they do not match writes that are made after the plan."""
    effects: list[PlannedUndo]
    complete: bool
    """False if the plan leaves out writes that may match. `warnings` then says which."""
    warnings: list[str]


def plan_id(shared: ClientInternals, effects: list[PlannedUndo]) -> str:
    writes = [(each.run, each.call, each.obstacle) for each in effects]
    return f"undo-{digest(shared.scope, str(shared.restriction), writes)[:16]}"


class UndoPlanner:
    def __init__(self, shared: ClientInternals) -> None:
        self._shared = shared
        self._reader = shared.reader
        self._warnings: list[str] = []
        self._gaps: list[str] = []
        self._hooks: dict[str, asyncio.Future[dict[str, list[str]] | None]] = {}

    async def plan(self, filters: Filters, run: str | None, call: str | None, *, force: bool) -> UndoPlan:
        _check(filters, run, call)
        is_filtered = filters != Filters()
        if is_filtered and filters.until is None:
            filters = filters.model_copy(update={"until": datetime.now(UTC)})
        with self._shared.rpc_errors():
            named = await self._named(run, call) if run else None
            wanted = await self._matching(filters) if is_filtered else named or {}
            if named is not None:
                wanted = {name: calls & wanted[name] for name, calls in named.items() if name in wanted}
            effects, runs = [], iter(wanted.items())
            while some := list(islice(runs, _READ_AT_ONCE)):
                for found in await asyncio.gather(*(self._in_effect(*each) for each in some)):
                    effects += found
            # The sort is stable, so a run's writes that have the same time stay newest first.
            effects.sort(key=lambda effect: (effect.time, effect.run), reverse=True)
            effects = self._limited(effects if force else await self._with_later_writes(effects, is_filtered))
        if not effects:
            self._warnings += await unknown_names(self._shared, filters)
        return UndoPlan(
            id=plan_id(self._shared, effects),
            filters=filters,
            effects=effects,
            complete=not self._gaps,
            warnings=self._gaps + self._warnings,
        )

    async def _matching(self, filters: Filters) -> dict[str, set[str]]:
        found, unreadable = await matching_writes(self._shared, filters)
        self._gaps += [f"The plan leaves out the run {run!r}. {reason}" for run, reason in unreadable.items()]
        return found

    async def _named(self, run: str, call: str | None, parent: RunHistory | None = None) -> dict[str, set[str]]:
        """The run's writes, or that one write. A call to a sub-agent stands for the sub-agent's writes."""
        history = await self._reader.read(run)
        state = history.state
        if parent and not is_child(state, parent.state.run, parent.state.started_at):
            return {}
        if scope_of(history.queue) != self._shared.scope:
            raise SurefootError(f"The run {run!r} belongs to a test, a demo or a fork with stubs. Use `rollback`.")
        if call is not None and call not in state.effects:
            choices = f" Name one of its writes: {', '.join(state.effects[-20:])}." if state.effects else ""
            raise SurefootError(f"The run {run!r} has made no write with the id {call!r}.{choices}")
        calls = [each for each in history.calls.values() if call in (None, each.id)]
        found = {state.run: {each.id for each in calls}}
        for child in {child for each in calls for child in each.children}:
            try:
                found |= await self._named(child, None, history)
            except SurefootError as error:
                self._gaps.append(f"The plan leaves out the sub-agent's run {child!r}. {error}")
        return found

    async def _in_effect(self, run: str, names: set[str]) -> list[PlannedUndo]:
        try:
            history = await self._reader.read(run)
        except SurefootError as error:
            self._gaps.append(f"The plan leaves out the run {run!r}. {error}")
            return []
        state, mask, planned = history.state, history.mask(), []
        for call in reversed(state.written()):
            tool = state.definition(call)
            # A sub-agent's writes are listed under its own run, and not as the call that started it.
            if call.id not in names or not call.own or tool.child or not (call.in_effect or call.unconfirmed):
                continue
            hooks = await self._hooks_on_worker(history)
            # With no workflow left to query, only an attempt can find a newer hook.
            has_hook = "undo" in tool.hooks or history.outlived if hooks is None else call.tool in hooks
            planned.append(
                PlannedUndo(
                    **effect_view(state, call, mask).model_dump(include={"call", "tool", "arguments", "state"}),
                    run=run,
                    agent=state.agent,
                    tenant=state.request.tenant,
                    time=utc_time(call.started_at or 0),
                    obstacle="unconfirmed" if not call.in_effect else None if has_hook else "no_hook",
                )
            )
        return planned

    async def _hooks_on_worker(self, history: RunHistory) -> dict[str, list[str]] | None:
        """A hook may be newer than the run. Only a worker knows that, and one is asked once for each agent."""

        async def ask() -> dict[str, list[str]] | None:
            hooks: dict[str, list[str]] | None = await self._reader.ask_worker(history, UNDO_HOOKS_QUERY)
            if hooks is None and not history.outlived:
                self._warnings.append(
                    f"No worker for {agent!r} answered, so this plan uses the undo hooks that existed when each "
                    "write was made. If you have added a hook since, run `surefoot worker FILE` and plan again."
                )
            return hooks

        if (agent := history.state.agent) not in self._hooks:
            self._hooks[agent] = asyncio.ensure_future(ask())
        return await self._hooks[agent]

    async def _with_later_writes(self, effects: list[PlannedUndo], has_caught_up: bool) -> list[PlannedUndo]:
        """An undo hook cannot tell two writes apart if they agree in every argument that it takes.

        Where those arguments are not known, the tool's first argument usually names the thing that it changes.
        """
        planned = {(each.run, each.call): each for each in effects if not each.obstacle}
        naming: dict[str, list[str]] = {}
        guessed = set()
        for effect in planned.values():
            taken = (self._hooks[effect.agent].result() or {}).get(effect.tool)
            naming[effect.tool] = taken or list(effect.arguments)[:1]
            if taken == []:
                guessed.add(effect.tool)
        if not planned:
            return effects
        try:
            since = min(each.time for each in planned.values())
            # On a busy fleet each catch-up replays every working run, so a plan catches up only once.
            if not has_caught_up:
                await self._shared.fleet.catch_up()
            found = await self._shared.fleet.everyones_writes(list(naming), since)
        except NoRecord as error:
            raise NoRecord(f"The plan cannot look for later writes, which `--force` would skip. {error}") from None
        others = [
            Write.model_validate(each, from_attributes=True)
            for each in found
            if each.outcome != "failed" and (each.run, each.call) not in planned
        ]
        writes = sorted([*planned.values(), *others], key=lambda write: (write.time, write.run), reverse=True)
        uncertain: dict[str, PlannedUndo] = {}
        for key, later in next_writes(writes, naming).items():
            if key not in planned:
                continue
            effect, in_plan = planned[key], planned.get((later.run, later.call))
            stays = in_plan is None or in_plan.obstacle is not None
            if effect.tool not in guessed:
                shown = WriteId(run=later.run, call=later.call) if in_plan or not self._shared.restriction else None
                planned[key] = effect.model_copy(update={"later": shown, "obstacle": "overwritten" if stays else None})
            elif stays:
                uncertain.setdefault(effect.tool, effect)
        self._warnings += [
            f"Later writes of {tool} stay, and may have changed the same things, as after {effect.run} {effect.call}. "
            "If its undo hook puts back an earlier value, make the hook take the argument that names the thing."
            for tool, effect in uncertain.items()
        ]
        return [planned.get((each.run, each.call), each) for each in effects]

    def _limited(self, effects: list[PlannedUndo]) -> list[PlannedUndo]:
        if len(effects) > MAX_WRITES:
            self._gaps.append(
                f"{len(effects):,} writes match, and the plan has the newest {MAX_WRITES:,}. Undo again for the rest."
            )
        return effects[:MAX_WRITES]


def _check(filters: Filters, run: str | None, call: str | None) -> None:
    refuse_empty(dict(filters) | {"run": run, "call": call})
    if call is not None and run is None:
        raise SurefootError(f"Every run can have a call {call!r}. Name its run too.")
    if run is None and filters == Filters():
        listed = ", ".join(Filters.model_fields)
        raise SurefootError(f"With no filter, this would undo every write. Give a run, or one of: {listed}.")
    if filters.since and filters.until and filters.since >= filters.until:
        raise SurefootError(f"`since` ({filters.since}) is not before `until` ({filters.until}). Swap them.")
