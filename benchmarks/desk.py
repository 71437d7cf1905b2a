"""The agents of the scale, soak, tenfold, guard and chat runs. Only `surefoot worker` imports this."""

import asyncio
import os
import time
from collections.abc import AsyncIterator
from typing import Any

from pydantic import BaseModel

from benchmarks import job
from surefoot import Agent, Budget, Guard, Tool, ToolContext, tool
from surefoot.models import OpenAIChat, Packet, Reply, propose


class Order(BaseModel):
    """A run's input, which tells `rules` what to propose. Writes go in the ledger under `run`."""

    run: str
    tool: str = "read"
    steps: int = 1
    calls: int = 1
    size: int = 2000
    words: int = 0
    """The bytes of text in each call's arguments."""
    items: int = 0
    id: int = 0
    rows: list[dict[str, Any]] = []


@tool(effect="read")
async def read(number: int, size: int, text: str = "") -> str:
    """Read a page."""
    return job.page(number, size)


@tool(risk="low")
async def write(run: str, number: int, size: int, text: str = "") -> str:
    """Write an entry in the ledger."""
    return await job.post(run, number, size)


@write.undo
async def erase(run: str, number: int) -> None:
    await job.ask_mock(job.mock_address(), f"/undo/{run}/{number}")


@tool(risk="high")
async def pay(run: str, number: int, size: int, text: str = "") -> str:
    """Pay, once a person approves."""
    return await job.post(run, number, size)


def batch(ctx: ToolContext) -> list[Order]:
    """Write an entry for each item."""
    return [Order(run=ctx.input.run, tool="write", id=item) for item in range(ctx.input.items)]


def rules(packet: Packet) -> Reply:
    order = Order.model_validate(packet.input)
    if packet.step > order.steps:
        return Reply(text=job.FINISHED)
    if order.tool == "batch":
        return Reply(calls=[propose("batch", "All of them.")])
    first = order.id + (packet.step - 1) * order.calls
    rest = {"size": order.size, "text": job.page(0, order.words)} | ({} if order.tool == "read" else {"run": order.run})
    return Reply(calls=[propose(order.tool, "Next.", number=first + n, **rest) for n in range(order.calls)])


class Talker:
    """Is silent for 300 ms, and then writes the time and 50 words a second for one second."""

    name = "talker"

    async def complete(self, packet: Packet) -> Reply:
        return Reply(text=job.FINISHED)

    async def complete_streaming(self, packet: Packet) -> AsyncIterator[str | Reply]:
        await asyncio.sleep(0.3)
        pieces = [str(time.time()), *[" word"] * 50]
        for piece in pieces:
            yield piece
            await asyncio.sleep(0.02)
        yield Reply(text="".join(pieces))


def _spare(number: int) -> Tool[..., Any]:
    def look_up(account: str, month: int, closed: bool = False) -> str:
        """Look up one month of an account in a regional system."""
        return account

    return tool(look_up, name=f"look_up_{number}", effect="read")


_clerk = Agent("clerk", tools=[write], input=Order, rules=rules)
_spares = map(_spare, range(int(os.environ.get("BENCH_TOOLS", "4")) - 4))
desk = Agent(
    "desk",
    job.INSTRUCTIONS,
    tools=[read, write, pay, _clerk.for_each(batch, "Write this entry."), *_spares],
    input=Order,
    rules=rules,
    budget=Budget(steps=10_000),
)
talker = Agent("talker", job.INSTRUCTIONS, model=Talker())
ledger = Guard("ledger", tools=[read, write])
payer = Agent("payer", job.INSTRUCTIONS, tools=[pay], model=OpenAIChat("mock", base_url=job.model_url(), api_key=""))
