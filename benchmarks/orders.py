"""Runs of the agent in desk.py, each checked against the ledger."""

import asyncio
from typing import Any

from benchmarks.arena import Arena, Broken
from benchmarks.job import FINISHED
from surefoot import Run


async def start(arena: Arena, goal: str = "Read a page, or write an entry.", **order: Any) -> Run:
    run = arena.job("desk", 0).run
    return await arena.client.start("desk", goal, id=run, input=order | {"run": run})


async def ended(arena: Arena, run: Run, seconds: float = 600) -> None:
    """Unlike `Client.wait`, this replays nothing, so the time that it takes is the run's own."""
    await asyncio.wait_for(arena.temporal.get_workflow_handle(run.id).result(), seconds)


async def check(arena: Arena, run: Run, *, calls: int, writes: int = 0) -> None:
    run = await arena.client.show(run)
    good = sum(call.state == "ok" for call in run.calls)
    ledger = list((await arena.tally(run.id))["writes"].values())
    if (run.status, run.answer, ledger) != ("ok", FINISHED, [1] * writes) or good != calls:
        raise Broken(f"{run.id} is {run.status} ({run.stop_detail}), with {good} good calls and {sum(ledger)} writes")
