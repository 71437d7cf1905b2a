"""The work of `rollback`."""

import asyncio
import contextlib
import sys
import time
from typing import NamedTuple

from surefoot.authoring.agent import Agent
from surefoot.authoring.family import family_of, tools_of
from surefoot.cli import cards
from surefoot.cli.keyboard import Keyboard, at_terminal
from surefoot.cli.options import UsageError, signer
from surefoot.cli.report import show_asks, show_effects, worker_command
from surefoot.cli.running import agents_of
from surefoot.cli.screen import Screen
from surefoot.cli.stopping import finishes, stoppable
from surefoot.cli.text import counted, tally
from surefoot.client.client import Client
from surefoot.client.views import Effect, Run
from surefoot.client.workers import STALLED_SECONDS, no_worker, pollers
from surefoot.core.entries import UNCONFIRMED
from surefoot.core.errors import SurefootError
from surefoot.core.request import task_queue
from surefoot.runtime.worker import serve
from surefoot.server.connection import connect

PATIENCE = 15.0
_SPELLED_OUT = 20


class _Inner(NamedTuple):
    """An effect that stands in a sub-agent's run."""

    run: str
    effect: Effect


async def roll_back(id: str, to: str | None, spec: str | None, agents: list[Agent], *, yes: bool) -> int:
    connection, out, err = await connect(), Screen(sys.stdout), Screen(sys.stderr)
    client = Client(connection)
    run = await client.show(id)
    own = agents_of(run, agents)
    plan = await client.rollback_plan(run, to=to)
    keys = await client._idle_claims(run) if run.closed_at else []
    if not plan and not keys and run.closed_at:
        out.say("There is nothing to undo.")
        return _report_unconfirmed(out, run, to)
    inside = await _inside(client, run, plan)
    restored = _restored_hooks(run, plan, own)
    plan = [effect.model_copy(update={"undoable": True}) if effect in restored else effect for effect in plan]
    _show_plan(out, run, plan, inside, keys, to)
    if not yes:
        if not at_terminal():
            raise UsageError("Nothing was undone: there is no terminal to confirm on. Pass --yes to go ahead.")
        if not out.terminal:
            _show_plan(err, run, plan, inside, keys, to)
        if not await Keyboard(err).confirm("Roll back?"):
            raise SurefootError("Nothing was undone.")
    seen, deadline = len(await client.trace(run)), time.monotonic() + PATIENCE
    # Before any worker of ours starts: an open run would use the gap to make more writes.
    receipt = await client.rollback(run, to=to, by=signer())
    if receipt.status == "ignored":
        raise SurefootError(f"The rollback was ignored. {receipt.reason}")
    scope = await client._scope_of(run)
    with stoppable(lambda notice: err.say(f"\n{notice}" if own else "")) as stop:
        async with serve(connection.temporal, own, scope=scope) if own else contextlib.nullcontext():
            if restored and (await client.show(run)).closed_at:
                # Only a worker can tell the client of a hook that the run does not know, and none was up before.
                await stop.interrupts(_until_polled(client, run))
                receipt = await client.rollback(run, to=to, by=signer())
            seconds = PATIENCE if own else deadline - time.monotonic()
            taken = asyncio.create_task(_taken_up(client, run, seen, seconds if receipt.status == "queued" else None))
            if not await stop.interrupts(taken) and taken.result():
                await stop.interrupts(_wait_while_served(client, run))
    run, standing = await client.show(run), await client.rollback_plan(run, to=to)
    show_effects(out, run)
    show_asks(out, run)
    out.verbatim()
    if missing := await client._missing_workers(run):
        out.say("The rollback has not ended. ", " ".join(map(no_worker, missing)))
        return stop.code or 1
    if run.closed_at and not standing:
        if _report_unconfirmed(out, run, to):
            return 1
        out.say(("The rollback is complete.", "bold green"))
        return 0
    if run.closed_at:
        calls = ", ".join(effect.call for effect in standing)
        out.say((f"The rollback is incomplete, with {counted(len(standing), 'effect')} left standing: {calls}.", "red"))
        return 1
    if not stop.code and not taken.result():
        out.say(f"The rollback is queued: no worker for {run.agent!r} has taken it up. It goes ahead once one does:")
    elif run.pending:
        out.say("The rollback waits for a person. Once answered, it goes on wherever the agent is served:")
    else:
        out.say("The rollback has not ended. It goes on wherever the agent is served:")
    out.verbatim((worker_command(run.agent, spec), "bold"), indent=2)
    return stop.code or 1


def _report_unconfirmed(out: Screen, run: Run, to: str | None) -> int:
    """Name the failed writes that may have changed something, and return the exit code."""
    kept = [effect.call for effect in run.effects].index(to) + 1 if to else 0
    unconfirmed = [effect for effect in run.effects[kept:] if effect.unconfirmed]
    for effect in unconfirmed:
        out.say((f"{effect.call} {effect.tool} failed, and was not undone. {UNCONFIRMED} Check it by hand.", "red"))
    return int(bool(unconfirmed))


def _restored_hooks(run: Run, plan: list[Effect], served: list[Agent]) -> list[Effect]:
    """The effects that have no undo as far as the run knows, but have one in the agent that `--agent` gave."""
    agents = (each for agent in served for each in family_of(agent) if each.name == run.agent)
    tools = {name for agent in agents for name, tool in tools_of([agent]).items() if "undo" in tool.hooks}
    return [effect for effect in plan if not effect.undoable and effect.tool in tools]


async def _until_polled(client: Client, run: Run) -> None:
    queue = task_queue(run.agent, await client._scope_of(run))
    while not await pollers(client._temporal, queue):
        await asyncio.sleep(0.05)


async def _wait_while_served(client: Client, run: Run) -> None:
    """Wait until the run ends or needs a person, or until it waits for a sub-agent that has no worker."""

    async def worker_is_missing() -> None:
        while not await client._missing_workers(run):
            await asyncio.sleep(STALLED_SECONDS)

    await finishes(client.wait(run), before=worker_is_missing())


async def _inside(client: Client, run: Run, plan: list[Effect]) -> dict[str, list[_Inner]]:
    """For each effect of the plan that started sub-agents, what stands in them at any depth, newest first."""
    children = {call.id: call.children for call in run.calls}
    found: dict[str, list[_Inner]] = {effect.call: [] for effect in plan if children.get(effect.call)}
    for call, inner in found.items():
        for child in reversed(children[call]):
            try:
                standing = await client.rollback_plan(child)
            except SurefootError as error:  # Retention may have deleted it, and the rest can still be undone.
                Screen(sys.stderr).say((f"The plan leaves out {child}. {error}", "yellow"))
                continue
            if standing and (view := await client.show(child)).parent == run.id and view.started_at >= run.started_at:
                deeper = await _inside(client, view, standing)
                inner += [each for effect in standing for each in deeper.get(effect.call, [_Inner(child, effect)])]
    return found


def _show_plan(
    screen: Screen, run: Run, plan: list[Effect], inside: dict[str, list[_Inner]], keys: list[str], to: str | None
) -> None:
    screen.verbatim(("Plan for ", "bold"), (run.id, "bold"), ", newest first")
    if not run.closed_at:
        screen.say("Stop the run, which is still open, and undo any write that it makes until then.", indent=2)
    for effect in plan:
        if effect.call not in inside:
            _show_effect(screen, effect.call, effect, indent=2)
            continue
        inner = inside[effect.call]
        said = ", in its sub-agents:" if inner else ": nothing stands in its sub-agents"
        screen.verbatim((f"{effect.call} ", "dim"), (effect.tool, "bold"), said, indent=2)
        for number, each in enumerate(inner):
            if number < _SPELLED_OUT or not each.effect.undoable:
                _show_effect(screen, f"{each.run} {each.effect.call}", each.effect, indent=4)
        if more := [each.effect.tool for each in inner[_SPELLED_OUT:] if each.effect.undoable]:
            screen.say(("undo ", "cyan"), f"{len(more):,} more: {tally(more)}", indent=4)
    for tool in keys:
        screen.say(f"Free the once key of {tool}, which the run holds though no write of it is in effect.", indent=2)
    if to:
        screen.say(f"Keep {to}, and everything before it.", indent=2)


def _show_effect(screen: Screen, label: str, effect: Effect, indent: int) -> None:
    verdict = ("undo ", "cyan") if effect.undoable else ("cannot be undone: ", "red")
    state = "" if effect.state == "done" else f" ({effect.state})"
    screen.verbatim((f"{label} ", "dim"), verdict, (effect.tool, "bold"), state, indent=indent)
    cards.arguments(screen, effect.arguments, indent=indent + 3)


async def _taken_up(client: Client, run: Run, seen: int, seconds: float | None) -> bool:
    """Whether a worker reads the signal in time."""
    try:
        async with asyncio.timeout(seconds), contextlib.aclosing(client.watch(run)) as events:
            async for event in events:
                if event["seq"] > seen and event["event"] == "rollback_asked":
                    break
    except TimeoutError:
        return False
    return True
