"""The actions that Temporal Cloud would bill, from the `action` metric of a server that does nothing else meanwhile."""

import asyncio
import re
from argparse import Namespace
from collections import Counter

import httpx
from prometheus_client.parser import text_string_to_metric_families

from benchmarks import targets
from benchmarks.arena import Arena, Broken, Worker, kill, opened
from benchmarks.job import Job
from benchmarks.results import OURS, Results

# The server adds to its metrics once a second.
_REPORT_SECONDS = 2.5


async def measure(_: Arena, results: Results, options: Namespace) -> None:
    async with opened(options.out / "actions") as arena:
        for name in (name for name in options.contestants if name in (OURS, "pydantic-ai", "openai-agents")):
            with results.attempting(f"actions of {name}"):
                worker = await Worker.start(arena, name, options.peers)
                await _count(arena, results, name, worker, options.think)
                await kill(worker.process)


async def _count(arena: Arena, results: Results, name: str, worker: Worker, think: int) -> None:
    """A step's actions are those that it adds to a shorter run."""
    for writes, measure in ((0, targets.ACTIONS), (1, targets.WRITE_ACTIONS)):
        short = await _actions_of(arena, worker, arena.job(name, 1, writes=writes))
        longer = await _actions_of(arena, worker, arena.job(name, 2, writes=2 * writes, think=think))
        _add(results, measure.format(think), name, longer - short)
    _add(results, targets.RUN_ACTIONS, name, await _actions_of(arena, worker, arena.job(name, 0)))


def _add(results: Results, measure: str, name: str, actions: Counter[str]) -> None:
    if not actions:
        raise Broken("The server counted no actions")
    results.add(measure, name, actions.total(), ", ".join(f"{n} {kind}" for kind, n in sorted(actions.items())))


async def _actions_of(arena: Arena, worker: Worker, job: Job) -> Counter[str]:
    before = await _totals(arena)
    await arena.check(job, await asyncio.wait_for(worker.play(job), 60 + job.think))
    await asyncio.sleep(_REPORT_SECONDS)
    return await _totals(arena) - before


async def _totals(arena: Arena) -> Counter[str]:
    url = re.findall(r"Metrics: +(\S+)", (arena.home / "server/server.log").read_text())[-1]
    async with httpx.AsyncClient(trust_env=False) as http:
        lines = (await http.get(url)).raise_for_status().text.splitlines()
    totals = Counter[str]()
    for family in text_string_to_metric_families("\n".join(line for line in lines if line.startswith("action{"))):
        for sample in family.samples:
            if sample.labels["namespace"] == arena.temporal.namespace:
                totals[sample.labels["action_type"].removeprefix("command_").removeprefix("grpc_")] += int(sample.value)
    return totals
