"""Many runs wait for approval, and then all are approved."""

import argparse
import asyncio
import sys
import time
from collections.abc import Awaitable, Callable, Sequence
from pathlib import Path
from typing import TypeVar

import psutil

from benchmarks.arena import ROOT, Arena, Broken, megabytes, opened, until
from benchmarks.job import Job, ask_mock
from benchmarks.results import OURS, Results, Target
from surefoot.client.client import internals
from surefoot.client.views import Ask

T = TypeVar("T")

WAITING = "Runs waiting"
MEMORY = "Worker MB, with all waiting"
PAGE = "Seconds for the first page of asks"
COMMAND = "Seconds for `surefoot pending`"
WRONG = "Runs that did not write once and finish"
TARGETS = [
    Target(WAITING, lambda r: r.median(WAITING), ">=", 10_000),
    Target(MEMORY, lambda r: r.median(MEMORY), "<", 250),
    Target(PAGE, lambda r: r.median(PAGE), "<", 1),
    Target(COMMAND, lambda r: r.median(COMMAND), "<", 1),
    Target(WRONG, lambda r: r.median(WRONG), "<=", 0),
]

_AT_ONCE, _AHEAD = 25, 100


async def _paced(
    arena: Arena, results: Results, items: Sequence[T], send: Callable[[T], Awaitable[object]], total: str
) -> None:
    """In parallel, and only a little ahead of the worker, so that progress shows and a stall is noticed."""
    for sent in range(0, len(items), _AT_ONCE):

        async def caught_up(least: int = sent - _AHEAD) -> bool:
            return bool((await ask_mock(arena.mock, "/totals"))[total] >= least)

        await until(f"runs to have {total}", 120, caught_up)
        await asyncio.gather(*map(send, items[sent : sent + _AT_ONCE]))
        if sent % 500 == 0:
            results.say(f"{total}: about {sent:,} of {len(items):,}")


async def _all_asks(arena: Arena, expected: int) -> list[Ask]:
    asks: list[Ask] = []

    async def listed() -> bool:
        page = await internals(arena.client).listing.asks_page(limit=1000)
        asks[:] = page.items
        while page.cursor:
            page = await internals(arena.client).listing.asks_page(limit=1000, cursor=page.cursor)
            asks.extend(page.items)
        return len({ask.run for ask in asks}) == expected

    await until("every run's ask to be listed", 180, listed, pause=3)
    return asks


async def _time_pending(arena: Arena, results: Results, expected: int) -> None:
    for _ in range(5):
        began = time.perf_counter()
        page = await internals(arena.client).listing.asks_page(limit=50)
        if len(page.items) != min(50, expected):
            raise Broken(f"The first page has {len(page.items)} asks")
        results.add(PAGE, OURS, time.perf_counter() - began)
    for _ in range(3):
        seconds, printed = await arena.command("pending")
        if b"payer-" not in printed:
            raise Broken("`surefoot pending` showed no run")
        results.add(COMMAND, OURS, seconds)


async def _measure(arena: Arena, results: Results, runs: int) -> None:
    worker = psutil.Process((await arena.serve("payer")).pid)
    jobs = [arena.job("payer", 1, writes=1, writer="pay") for _ in range(runs)]

    async def start(job: Job) -> None:
        await arena.client.start("payer", job.goal, id=job.run)

    async def approve(ask: Ask) -> None:
        await arena.temporal.get_workflow_handle(ask.workflow).signal("approve", {"ask": ask.id, "by": "finance-lead"})

    async def closed() -> bool:
        return not (
            await arena.temporal.count_workflows("WorkflowType = 'AgentRun' AND ExecutionStatus = 'Running'")
        ).count

    began = time.monotonic()
    await _paced(arena, results, jobs, start, "begun")
    asks = await _all_asks(arena, runs)
    results.add("Seconds to start them all", OURS, time.monotonic() - began)
    results.add(WAITING, OURS, len(asks))
    results.add(MEMORY, OURS, megabytes(worker))
    if early := (await ask_mock(arena.mock, "/totals"))["written"]:
        raise Broken(f"{early} runs wrote before they were approved")
    with results.attempting("pending"):
        await _time_pending(arena, results, runs)
    began = time.monotonic()
    await _paced(arena, results, asks, approve, "written")
    await until("every run to close", 180, closed, pause=1)
    results.add("Seconds to approve and finish them all", OURS, time.monotonic() - began)
    results.add("Worker MB, afterwards", OURS, megabytes(worker))
    ok = {run.id for run in await arena.client.list(status="ok", limit=None)}
    wrong = [job.run not in ok or (await arena.tally(job.run))["writes"] != {"1": 1} for job in jobs]
    results.add(WRONG, OURS, sum(wrong))


async def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--runs", type=int, default=10_000)
    parser.add_argument("--out", type=Path, default=ROOT / "build/bench")
    options = parser.parse_args()
    results = Results(options.out / "scale.json", TARGETS, vars(options))
    async with opened(options.out) as arena:
        with results.attempting("scale"):
            await _measure(arena, results, options.runs)
    return results.finish()


if __name__ == "__main__":
    sys.exit(asyncio.run(main()))
