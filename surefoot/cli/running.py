"""The work of `start` and `run`."""

import asyncio
import contextlib
import sys
from typing import Any, TypeAlias

from temporalio.service import RPCError

from surefoot.agents import READY_MADE
from surefoot.authoring.agent import Agent
from surefoot.cli.attending import Attendant
from surefoot.cli.options import UsageError
from surefoot.cli.report import show_ending
from surefoot.cli.screen import Screen
from surefoot.cli.stopping import stoppable
from surefoot.cli.text import command
from surefoot.client.client import Client
from surefoot.client.views import Run
from surefoot.errors import SurefootError
from surefoot.server.connection import connect
from surefoot.serving import serve

Request: TypeAlias = dict[str, Any]
"""The keywords of `Client.start` that were given."""

EXIT_CODES = {"ok": 0, "stopped": 1, "failed": 1, "needs_human": 3, "running": 3}
_INTAKE_SECONDS = 10


async def hand_over(spec: str, agent: str | Agent, goal: str, request: Request, out: Screen) -> int:
    client, err = await Client.connect(), Screen(sys.stderr)
    run = await _start(client, agent, goal, request)
    out.verbatim(run.id)
    if run.model is None and not run.closed_at:
        if not await client.picked_up(run):
            err.say(f"No worker serves {run.agent!r}. The run waits until one does:")
            known = isinstance(agent, Agent) or spec in READY_MADE
            err.verbatim(command("worker", spec if known else "FILE.py"), indent=2)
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
    with stoppable(lambda notice: err.say(f"\n{notice}")) as stop:
        async with serve(connection.temporal, [agent]):
            run = await (_known(client, agent, request["id"]) if goal is None else _start(client, agent, goal, request))
            err.verbatim(("Run ", "dim"), (run.id, "bold"))
            await stop.interrupts(Attendant(client, run.id, err, approve_as="--yes" if yes else None).attend())
    run = await client.show(run)
    report = err if as_json else out
    show_ending(report, run)
    if run.status in ("running", "needs_human"):
        report.verbatim()
        report.say("The run is kept on the server, and needs a worker to go on. To pick it up again:")
        report.verbatim((command("run", spec, options=["--id", run.id, *(["--yes"] * yes)]), "bold"), indent=2)
    if as_json:
        out.json(run.model_dump(mode="json"))
    return stop.code if stop.code and not run.closed_at else EXIT_CODES[run.status]


async def _start(client: Client, agent: str | Agent, goal: str, request: Request) -> Run:
    try:
        return await client.start(agent, goal, **request)
    except SurefootError as error:
        if isinstance(error.__cause__, RPCError):
            raise
        raise UsageError(str(error)) from None


async def _known(client: Client, agent: Agent, id: str) -> Run:
    try:
        run = await client.show(id)
    except SurefootError as error:
        if isinstance(error.__cause__, RPCError):
            raise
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
