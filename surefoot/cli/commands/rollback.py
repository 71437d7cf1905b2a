import asyncio
import contextlib
import time
from typing import TYPE_CHECKING, Annotated, NamedTuple

from typer import Option

from surefoot.cli import values
from surefoot.cli.interrupts import finishes
from surefoot.cli.keyboard import Keyboard, at_terminal
from surefoot.cli.options import AGENT_HELP, RunId, UsageError, sender_name
from surefoot.cli.screen import Screen, stderr, stdout
from surefoot.cli.text import counted, tally
from surefoot.core.errors import SurefootError

if TYPE_CHECKING:
    from surefoot import Agent, Client, Effect, Run


WORKER_WAIT_SECONDS = 15.0
_MAX_LISTED = 20


class _SubEffect(NamedTuple):
    """A write that is still in effect in a sub-agent's run."""

    run: str
    effect: "Effect"


def rollback(
    run: RunId,
    to: Annotated[
        str | None, Option("--to", metavar="CALL", help="Keep this call's effect, and those before it.")
    ] = None,
    yes: Annotated[bool, Option("--yes", help="Do not ask first.")] = False,
    agent: Annotated[
        str | None, Option("--agent", metavar="AGENT", help=f"Serve the agent meanwhile. {AGENT_HELP}")
    ] = None,
) -> int:
    """Undo a run's effects, newest first.

    It shows its plan, asks, and waits for the undos. An open run is stopped. It exits with 1 if anything in the plan
    still stands.
    """
    from surefoot.cli import logs
    from surefoot.runtime import loading

    agents = [] if agent is None else loading.load_all(agent)
    return logs.execute(_roll_back(run, to, agent, agents, yes=yes))


async def _roll_back(id: str, to: str | None, spec: str | None, agents: list["Agent"], *, yes: bool) -> int:
    from surefoot.cli.report import print_asks, print_effects, worker_command
    from surefoot.cli.runs import agents_to_serve, local_worker
    from surefoot.client.client import Client, internals
    from surefoot.client.workers import no_worker

    client, out, err = await Client.connect(), stdout(), stderr()
    run = await client.show(id)
    own = agents_to_serve(run, agents)
    plan = await client.rollback_plan(run, to=to)
    keys = await internals(client).unused_once_keys(run.id) if run.closed_at else []
    if not plan and not keys and run.closed_at:
        out.say("There is nothing to undo.")
        return _report_unconfirmed(out, run, to)
    inside = await _child_effects(client, run, plan)
    restored = _restored_hooks(run, plan, own)
    plan = [effect.model_copy(update={"undoable": True}) if effect in restored else effect for effect in plan]
    _print_plan(out, run, plan, inside, keys, to)
    if not yes:
        if not at_terminal():
            raise UsageError("Nothing was undone: there is no terminal to confirm on. Pass --yes to go ahead.")
        if not out.terminal:
            _print_plan(err, run, plan, inside, keys, to)
        if not await Keyboard(err).confirm("Roll back?"):
            raise SurefootError("Nothing was undone.")
    seen, deadline = len(await client.trace(run)), time.monotonic() + WORKER_WAIT_SECONDS
    # Signal before the local worker starts, or an open run could make more writes in between.
    receipt = await client.rollback(run, to=to, by=sender_name())
    if receipt.status == "ignored":
        raise SurefootError(f"The rollback was ignored. {receipt.reason}")
    scope = await internals(client).scope_of_run(run.id)
    async with local_worker(client, own, scope) as (stop, _):
        if restored and (await client.show(run)).closed_at:
            # Only a worker can report an undo hook that was added after the run, and none was running before.
            while not stop.code and not await internals(client).has_pollers(run.agent, scope):
                await asyncio.sleep(0.05)
            receipt = await client.rollback(run, to=to, by=sender_name())
        seconds = WORKER_WAIT_SECONDS if own else deadline - time.monotonic()
        timeout = seconds if receipt.status == "queued" else None
        taken = asyncio.create_task(_wait_for_worker(client, run, seen, timeout))
        if not await stop.interrupts(taken) and taken.result():
            err.warn([each for each in (await client.show(run)).warnings if each not in run.warnings])
            await stop.interrupts(_wait_while_served(client, run))
    run, remaining = await client.show(run), await client.rollback_plan(run, to=to)
    print_effects(out, run)
    print_asks(out, run)
    out.verbatim()
    if missing := await internals(client).missing_workers(run.id):
        out.say("The rollback has not ended. ", " ".join(map(no_worker, missing)))
        return stop.code or 1
    if run.closed_at and not remaining:
        if _report_unconfirmed(out, run, to):
            return 1
        out.say(("The rollback is complete.", "bold green"))
        return 0
    if run.closed_at:
        calls = ", ".join(effect.call for effect in remaining)
        count = counted(len(remaining), "effect")
        out.say((f"The rollback is incomplete, with {count} not undone: {calls}.", "red"))
        return 1
    if not stop.code and not taken.result():
        out.say(f"The rollback is queued, because no worker for {run.agent!r} has begun it. Start a worker:")
    elif run.pending:
        out.say("The rollback waits for a person. After the answer, it continues when a worker runs:")
    else:
        out.say("The rollback has not ended. It continues when a worker for this agent runs:")
    out.verbatim((worker_command(run.agent, spec), "bold"), indent=2)
    return stop.code or 1


def _report_unconfirmed(out: Screen, run: "Run", to: str | None) -> int:
    """Name the failed writes that may have changed something, and return the exit code."""
    from surefoot.core.calls import UNCONFIRMED

    kept = [effect.call for effect in run.effects].index(to) + 1 if to else 0
    unconfirmed = [effect for effect in run.effects[kept:] if effect.unconfirmed]
    for effect in unconfirmed:
        out.say((f"{effect.call} {effect.tool} failed, and was not undone. {UNCONFIRMED} Check it by hand.", "red"))
    return int(bool(unconfirmed))


def _restored_hooks(run: "Run", plan: list["Effect"], served: list["Agent"]) -> list["Effect"]:
    """The effects whose tool had no undo hook during the run, but has one in the agent that `--agent` loaded."""
    from surefoot.authoring.family import family_of, tools_of

    agents = (each for agent in served for each in family_of(agent) if each.name == run.agent)
    tools = {name for agent in agents for name, tool in tools_of([agent]).items() if "undo" in tool.hooks}
    return [effect for effect in plan if not effect.undoable and effect.tool in tools]


async def _wait_while_served(client: "Client", run: "Run") -> None:
    """Wait until the run ends or needs a person, or until it waits for a sub-agent that has no worker."""
    from surefoot.client.client import internals
    from surefoot.client.workers import STALLED_SECONDS

    async def worker_is_missing() -> None:
        while not await internals(client).missing_workers(run.id):
            await asyncio.sleep(STALLED_SECONDS)

    await finishes(client.wait(run), before=worker_is_missing())


async def _child_effects(client: "Client", run: "Run", plan: list["Effect"]) -> dict[str, list[_SubEffect]]:
    """For each call of the plan that started sub-agents, their effects at any depth, newest first."""
    children = {call.id: call.children for call in run.calls}
    found: dict[str, list[_SubEffect]] = {effect.call: [] for effect in plan if children.get(effect.call)}
    for call, inner in found.items():
        for child in reversed(children[call]):
            try:
                remaining = await client.rollback_plan(child)
            except SurefootError as error:  # Retention may have deleted it, and the rest can still be undone.
                stderr().say((f"The plan leaves out {child}. {error}", "yellow"))
                continue
            if remaining and (view := await client.show(child)).parent == run.id and view.started_at >= run.started_at:
                deeper = await _child_effects(client, view, remaining)
                inner += [each for effect in remaining for each in deeper.get(effect.call, [_SubEffect(child, effect)])]
    return found


def _print_plan(
    screen: Screen,
    run: "Run",
    plan: list["Effect"],
    inside: dict[str, list[_SubEffect]],
    keys: list[str],
    to: str | None,
) -> None:
    screen.verbatim(("Plan for ", "bold"), (run.id, "bold"), ", newest first")
    if not run.closed_at:
        screen.say("The run is still open. Surefoot stops the run, and cancels any call that is waiting.", indent=2)
        screen.say("If the run makes another write before it stops, Surefoot undoes that write too.", indent=2)
        if not plan:
            screen.say("So far, there is no write to undo.", indent=2)
    for effect in plan:
        if effect.call not in inside:
            _print_effect(screen, effect.call, effect, indent=2)
            continue
        inner = inside[effect.call]
        said = ", in its sub-agents:" if inner else ": its sub-agents have no write in effect"
        screen.verbatim((f"{effect.call} ", "dim"), (effect.tool, "bold"), said, indent=2)
        for number, each in enumerate(inner):
            if number < _MAX_LISTED or not each.effect.undoable:
                _print_effect(screen, f"{each.run} {each.effect.call}", each.effect, indent=4)
        if more := [each.effect.tool for each in inner[_MAX_LISTED:] if each.effect.undoable]:
            screen.say(("undo ", "cyan"), f"{len(more):,} more: {tally(more)}", indent=4)
    for tool in keys:
        screen.say(
            f"The run holds a once key of {tool}, but has no such write in effect. Surefoot frees the key.", indent=2
        )
    if to:
        screen.say(f"Surefoot keeps {to}, and every write before it.", indent=2)


def _print_effect(screen: Screen, label: str, effect: "Effect", indent: int) -> None:
    verdict = ("undo ", "cyan") if effect.undoable else ("cannot be undone: ", "red")
    state = "" if effect.state == "done" else f" ({effect.state})"
    screen.verbatim((f"{label} ", "dim"), verdict, (effect.tool, "bold"), state, indent=indent)
    values.print_arguments(screen, effect.arguments, indent=indent + 3)


async def _wait_for_worker(client: "Client", run: "Run", seen: int, seconds: float | None) -> bool:
    """Return whether a worker reads the rollback signal in time. The first `seen` events came before it."""
    try:
        async with asyncio.timeout(seconds), contextlib.aclosing(client.watch(run)) as events:
            async for event in events:
                if event["seq"] > seen and event["event"] == "rollback_asked":
                    break
    except TimeoutError:
        return False
    return True
