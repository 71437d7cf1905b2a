"""The work of `rollback`."""

import asyncio
import contextlib
import sys
import time

from surefoot.agents import READY_MADE
from surefoot.authoring.agent import Agent
from surefoot.cli import cards
from surefoot.cli.keyboard import Keyboard, at_terminal
from surefoot.cli.options import UsageError, signer
from surefoot.cli.report import show_asks, show_effects
from surefoot.cli.screen import Screen
from surefoot.cli.stopping import stoppable
from surefoot.cli.text import command, counted
from surefoot.client.client import Client
from surefoot.client.views import Effect, Run
from surefoot.errors import SurefootError
from surefoot.server.connection import connect
from surefoot.serving import serve

PATIENCE = 15.0


async def roll_back(id: str, to: str | None, spec: str | None, agents: list[Agent], *, yes: bool) -> int:
    connection, out, err = await connect(), Screen(sys.stdout), Screen(sys.stderr)
    client = Client(connection)
    run = await client.show(id)
    own = [agent for agent in agents if agent.name == run.agent]
    if agents and not own:
        raise UsageError(f"The run belongs to the agent {run.agent!r}, not {agents[0].name!r}. Give that agent.")
    plan = await client.rollback_plan(run, to=to)
    if not plan and run.closed_at:
        out.say("There is nothing to undo.")
        return 0
    _show_plan(out, run, plan, to)
    if not yes:
        if not at_terminal():
            raise UsageError("Nothing was undone: there is no terminal to confirm on. Pass --yes to go ahead.")
        if not out.terminal:
            _show_plan(err, run, plan, to)
        if not await Keyboard(err).confirm("Roll back?"):
            raise SurefootError("Nothing was undone.")
    seen, deadline = len(await client.trace(run)), time.monotonic() + PATIENCE
    # Before any worker of ours starts: an open run would use the gap to make more writes.
    receipt = await client.rollback(run, to=to, by=signer())
    if receipt.status == "ignored":
        raise SurefootError(f"The rollback was ignored. {receipt.reason}")
    with stoppable(lambda notice: err.say(f"\n{notice}" if own else "")) as stop:
        async with serve(connection.temporal, own) if own else contextlib.nullcontext():
            seconds = PATIENCE if own else deadline - time.monotonic()
            taken = asyncio.create_task(_taken_up(client, run, seen, seconds if receipt.status == "queued" else None))
            if not await stop.interrupts(taken) and taken.result():
                await stop.interrupts(client.wait(run))
    run, standing = await client.show(run), await client.rollback_plan(run, to=to)
    show_effects(out, run.effects)
    show_asks(out, run)
    out.verbatim()
    if run.closed_at and not standing:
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
    out.verbatim((command("worker", spec or (run.agent if run.agent in READY_MADE else "FILE.py")), "bold"), indent=2)
    return stop.code or 1


def _show_plan(screen: Screen, run: Run, plan: list[Effect], to: str | None) -> None:
    screen.verbatim(("Plan for ", "bold"), (run.id, "bold"), ", newest first")
    if not run.closed_at:
        screen.say("Stop the run, which is still open, and undo any write that it makes until then.", indent=2)
    for effect in plan:
        verdict = ("undo ", "cyan") if effect.undoable else ("cannot be undone: ", "red")
        state = "" if effect.state == "done" else f" ({effect.state})"
        screen.verbatim((f"{effect.call} ", "dim"), verdict, (effect.tool, "bold"), state, indent=2)
        cards.arguments(screen, effect.arguments, indent=5)
    if to:
        screen.say(f"Keep {to}, and everything before it.", indent=2)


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
