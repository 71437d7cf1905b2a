"""Surefoot as it comes: every guard on, its own HTTP adapter, and the logs of `surefoot worker`."""

import contextlib
from collections.abc import AsyncIterator

from benchmarks import job
from surefoot import NOT_HAPPENED, Agent, Budget, Client, tool
from surefoot.cli import gc_tuning, logs
from surefoot.client.client import internals
from surefoot.models import OpenAIChat


@tool(effect="read")
async def read(number: int, size: int) -> str:
    """Read a page."""
    return job.page(number, size)


@tool(risk="low")
async def write(run: str, number: int, size: int) -> str:
    """Write an entry in the ledger."""
    return await job.post(run, number, size)


@write.reconcile
async def look(run: str, number: int, size: int) -> object:
    tally = await job.ask_mock(job.mock_address(), f"/tally/{run}")
    return job.page(number, size) if tally["writes"].get(str(number)) else NOT_HAPPENED


@write.undo
async def erase(run: str, number: int) -> None:
    await job.ask_mock(job.mock_address(), f"/undo/{run}/{number}")


@tool(risk="low")
async def write_other(run: str, number: int, size: int) -> str:
    """Write an entry in the other ledger."""
    return await job.post(run, number, size)


@contextlib.asynccontextmanager
async def serving() -> AsyncIterator[job.Play]:
    logs.install_runtime()
    model = OpenAIChat("mock", base_url=job.model_url(), api_key="")
    agent = Agent("bench", job.INSTRUCTIONS, tools=[read, write, write_other], model=model, budget=Budget(steps=10**6))
    client = await Client.connect()

    async def play(run: str, goal: str | None) -> str:
        if goal is None:
            ended = await client.wait(run)
            return str(ended.answer if ended.status == "ok" else ended.status)
        await client.start(agent, goal, id=run)
        if (work := job.Job.within(goal.encode())) and work.watched:
            events = [event["event"] async for event in client.watch(run)]
            if events.count("returned") != work.steps:
                return f"The watcher saw {events}"[:200]
        # `wait` would replay the run to build its view. That is a reader's work, and must not count as the worker's.
        outcome = await internals(client).temporal.get_workflow_handle(run).result()
        return str(outcome["answer"] if outcome["status"] == "ok" else outcome)[:200]

    with logs.to_stderr(logs.FULL):
        async with client.serving(agent):
            gc_tuning.tune_for_serving()
            yield play
