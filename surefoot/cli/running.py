"""The work of `start` and `run`."""

import asyncio
import contextlib
import sys
from collections.abc import Iterator
from typing import Any, TypeAlias

from surefoot.authoring.agent import Agent
from surefoot.authoring.family import family_of
from surefoot.cli.attending import Attendant
from surefoot.cli.options import UsageError, signer
from surefoot.cli.report import show_ending, worker_command
from surefoot.cli.screen import Screen
from surefoot.cli.stopping import Stop, stoppable
from surefoot.cli.text import command
from surefoot.client.client import Client
from surefoot.client.views import Run
from surefoot.core.errors import RunNotFound, SurefootError, TemporalUnavailable
from surefoot.runtime.worker import serve
from surefoot.server.connection import connect

Request: TypeAlias = dict[str, Any]
"""The keywords of `Client.start` that were given."""

EXIT_CODES = {"ok": 0, "stopped": 1, "failed": 1, "needs_human": 3, "running": 3}
_INTAKE_SECONDS = 10


async def hand_over(spec: str | None, agent: str | Agent, goal: str, request: Request, out: Screen) -> int:
    client = await Client.connect()
    return await see_off(client, await _start(client, agent, goal, request), spec, out)


async def see_off(client: Client, run: Run, spec: str | None, out: Screen) -> int:
    """Print a new run's id, and say so if no worker takes it, or one refuses it."""
    err = Screen(sys.stderr)
    out.verbatim(run.id)
    if run.model is None and not run.closed_at:
        if not await client._picked_up(run):
            err.say(f"No worker serves {run.agent!r}. The run waits until one does:")
            err.verbatim(worker_command(run.agent, spec), indent=2)
            return 0
        run = await _taken_in(client, run)
    if run.stop_reason in ("invalid_request", "intake_failed"):
        raise SurefootError(f"The run failed at intake. {run.stop_detail}")
    return 0


async def run_here(
    spec: str, agent: Agent, goal: str | None, request: Request, out: Screen, *, as_json: bool, yes: bool
) -> int:
    connection, err = await connect(), Screen(sys.stderr)
    client = Client(connection)
    known = await _known(client, agent, request["id"]) if goal is None else None
    with stoppable(lambda notice: err.say(f"\n{notice}")) as stop:
        async with serve(connection.temporal, [agent], scope=await client._scope_of(known) if known else ""):
            run = known or await _start(client, agent, goal or "", request)
            err.verbatim(("Run ", "dim"), (run.id, "bold"))
            await stop.interrupts(Attendant(client, run.id, err, approve_as="--yes" if yes else None).attend())
    return part_with(await client.show(run), spec, stop, out, as_json=as_json, yes=yes)


def part_with(run: Run, spec: str | None, stop: Stop, out: Screen, *, as_json: bool, yes: bool) -> int:
    """Say how the run stands and how to go on, and give the exit code. `spec` is the agent that was served here."""
    report = Screen(sys.stderr) if as_json else out
    show_ending(report, run)
    next_message = command("send", run.id, "YOUR MESSAGE", options=["--agent", spec] if spec else ["--wait"])
    hints = {}
    if run.status in ("running", "needs_human"):
        if spec:
            again = command("run", spec, options=["--id", run.id, *(["--yes"] * yes)])
            hints["The run is kept on the server, and needs a worker to go on. To pick it up again:"] = again
        if not (spec and run.pending):
            hints["It goes on by itself wherever its agent is served:"] = worker_command(run.agent, spec)
        if run.asleep_until:
            hints["A message wakes it now:"] = next_message
    elif report.terminal and run.model:
        hints["To continue the conversation:"] = next_message
    for hint, line in hints.items():
        report.verbatim()
        report.say(hint)
        report.verbatim((line, "bold"), indent=2)
    if as_json:
        out.json(run.model_dump(mode="json"))
    return stop.code if stop.code and not run.closed_at else EXIT_CODES[run.status]


def agents_of(run: Run, agents: list[Agent]) -> list[Agent]:
    """Which of those that `--agent` gave must be served for this run: its own, or one that has it as a sub-agent."""
    own = [agent for agent in agents if agent.name == run.agent]
    own = own or [agent for agent in agents if any(below.name == run.agent for below in family_of(agent))][:1]
    if agents and not own:
        raise UsageError(f"The run belongs to the agent {run.agent!r}, not {agents[0].name!r}. Give that agent.")
    return own


@contextlib.contextmanager
def as_usage() -> Iterator[None]:
    """A request that the client refuses is a mistake in the command. Trouble with the server is not."""
    try:
        yield
    except TemporalUnavailable:
        raise
    except SurefootError as error:
        raise UsageError(str(error)) from None


async def _start(client: Client, agent: str | Agent, goal: str, request: Request) -> Run:
    with as_usage():
        return await client.start(agent, goal, **request, by=signer())


async def _known(client: Client, agent: Agent, id: str) -> Run:
    try:
        run = await client.show(id)
    except RunNotFound as error:
        raise UsageError(f"{error} To start a new one, give a GOAL.") from None
    if run.agent != agent.name:
        raise UsageError(f"The run {id!r} belongs to the agent {run.agent!r}, not {agent.name!r}. Give that agent.")
    return run


async def _taken_in(client: Client, run: Run) -> Run:
    with contextlib.suppress(TimeoutError):
        async with asyncio.timeout(_INTAKE_SECONDS), contextlib.aclosing(client.watch(run)) as events:
            async for event in events:
                if event["event"] == "contracted":
                    return run
    return await client.show(run)
