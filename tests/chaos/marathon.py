"""Many long runs lose their one worker near their end, so that the next must replay all their histories at once."""

import asyncio
import os
from pathlib import Path

from surefoot import Agent, Budget, Client, Policy, ToolContext, tool
from surefoot.server.connection import connect_to
from surefoot.testing.scripted import ScriptedModel, call
from tests.chaos.plans import HEARTBEAT
from tests.processes import Commands

_PATIENCE = 500
_DEADLOCK = ("deadlock", "tmprl1101")


@tool(effect="read", timeout=_PATIENCE, attempts=50, backoff=0.05)
async def count(number: int, ctx: ToolContext) -> int:
    if number == ctx.input - 1 and (folder := os.environ.get("HOLD_IN")):
        Path(folder, ctx.run).touch()
        await asyncio.Event().wait()
    return number


def propose(packet):
    return call(count, number=packet.step) if packet.step < packet.input else "Done."


agent = Agent(
    "marathon",
    tools=[count],
    model=ScriptedModel(propose, repeat=True),
    budget=Budget(steps=1000),
    decide=Policy(attempts=50, backoff=0.05),
)


def play(server, folder, *, runs, steps):
    """What went wrong: runs that did not end well, and lines of the workers' logs that tell of a deadlock."""
    held = folder / "held"
    held.mkdir()

    async def race(surefoot):
        client = Client(await connect_to(server))
        first = surefoot.worker(__file__, HOLD_IN=str(held))
        started = [await client.start(agent.name, "Count.", input=steps) for _ in range(runs)]
        async with asyncio.timeout(_PATIENCE):
            while len(list(held.iterdir())) < runs:
                assert first.popen.poll() is None, first.err
                await asyncio.sleep(0.1)
            first.kill()
            second = surefoot.worker(__file__)
            ended = [await client.wait(run) for run in started]
        lines = (first.err + second.err).splitlines()
        return [line for line in lines if any(word in line.lower() for word in _DEADLOCK)] + [
            f"{run.id} is {run.status} after {run.usage.steps} steps: {run.stop_detail}"
            for run in ended
            if (run.status, run.usage.steps) != ("ok", steps)
        ]

    with Commands(server, folder) as surefoot:
        surefoot.env |= {"SUREFOOT_HEARTBEAT": str(HEARTBEAT), "PYTHONPATH": str(Path(__file__).parents[2])}
        return asyncio.run(race(surefoot))
