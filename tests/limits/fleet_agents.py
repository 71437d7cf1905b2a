"""Two agents that share a tool and a model. Each start and end is a line in a file that outlives the workers."""

import asyncio
import os
import time
from pathlib import Path

from surefoot import Agent, tool
from surefoot.testing import ScriptedModel, call


def note(what: str, event: str) -> None:
    with Path("ledger").open("a") as ledger:
        ledger.write(f"{what} {event} {os.getpid()} {time.time()}\n")


@tool(risk="low", concurrency=2)
def pay() -> None:
    note("pay", "start")
    while not Path("open").exists():
        time.sleep(0.02)
    time.sleep(0.05)
    note("pay", "end")


@tool(effect="read", rate="2/s")
def look() -> None:
    note("look", "start")


@tool(effect="read", concurrency=1)
def hang() -> None:
    first = "hang" not in Path("ledger").read_text()
    note("hang", "start")
    while first:
        time.sleep(1)


class Single(ScriptedModel):
    concurrency = 1

    async def complete(self, packet):
        note("model", "start")
        await asyncio.sleep(0.02)
        note("model", "end")
        return await super().complete(packet)


model = Single(lambda packet: [call(name) for name in packet.goal.split()], "Done.")
east = Agent(f"east-{os.environ['FLEET']}", tools=[pay, look, hang], model=model)
west = Agent(f"west-{os.environ['FLEET']}", tools=[pay, look, hang], model=model)
