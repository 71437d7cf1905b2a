"""The timed rows. Contestants take turns in each round, so that a slow minute of the machine's falls on all of them."""

import asyncio
import time
from argparse import Namespace
from collections.abc import Iterator

from benchmarks import histories, targets
from benchmarks.arena import Arena, Worker, kill, megabytes
from benchmarks.job import Job
from benchmarks.results import OURS, Results

_WARM_STEPS = 3


async def measure(arena: Arena, results: Results, options: Namespace) -> None:
    workers: dict[str, Worker] = {}
    # Until a run is long, continue-as-new changes nothing.
    for name in (name for name in options.contestants if name != "pydantic-ai-can"):
        with results.attempting(f"warming up {name}"):
            worker = await Worker.start(arena, name, options.peers, options.profile if name == OURS else None)
            await _timed(arena, worker, [arena.job(name, _WARM_STEPS)])
            if "memory" in options.only:
                results.add(targets.IDLE, name, megabytes(worker.usage))
            await _timed(arena, worker, [arena.job(name, _WARM_STEPS) for _ in range(5)])
            workers[name] = worker
    for row in ("step", "write"):
        entrants = [name for name in workers if row in options.only and (row == "step" or name not in targets.FLOORS)]
        for turn, name in _turns(entrants, options.rounds if row == "step" else options.write_rounds):
            with results.attempting(f"{row} of {name}"):
                await _step(arena, results, name, workers[name], options.steps, row == "write", count=turn == 0)
                if (row, name) == ("step", OURS):
                    await _watched_step(arena, results, workers[name], options.steps, warm_up=turn == 0)
    for _, name in _turns(list(workers), options.load_rounds if "load" in options.only else 0):
        with results.attempting(f"load of {name}"):
            jobs = [arena.job(name, options.load_steps) for _ in range(options.load_runs)]
            seconds, cpu = await _timed(arena, workers[name], jobs)
            results.add(targets.RATE, name, len(jobs) * options.load_steps / seconds)
            results.add(targets.CPU, name, 1000 * cpu / len(jobs) / options.load_steps)
    for name, worker in workers.items():
        await (worker.stop() if name == OURS and options.profile else kill(worker.process))


async def _step(
    arena: Arena, results: Results, name: str, worker: Worker, steps: int, writes: bool, count: bool
) -> None:
    short, job = arena.job(name, 1, writes=int(writes)), arena.job(name, steps, writes=steps * writes)
    if count:
        await _timed(arena, worker, [short])
    seconds, cpu = await _timed(arena, worker, [job])
    results.add(targets.WRITE_STEP if writes else targets.STEP, name, 1000 * seconds / steps)
    results.add(targets.WRITE_CPU if writes else targets.LONE_CPU, name, 1000 * cpu / steps)
    if count and name != "langgraph":
        # The difference leaves out what a run costs to begin and to end.
        few, many = [[e.ByteSize() async for e in histories.events(arena.temporal, each.run)] for each in (short, job)]
        results.add(targets.WRITE_EVENTS if writes else targets.EVENTS, name, (len(many) - len(few)) / (steps - 1))
        if not writes:
            results.add(targets.STEP_HISTORY, name, (sum(many) - sum(few)) / (steps - 1) / 1e3)


async def _watched_step(arena: Arena, results: Results, worker: Worker, steps: int, warm_up: bool) -> None:
    """As under `surefoot run`, the watcher is in the worker's process."""
    if warm_up:
        await _timed(arena, worker, [arena.job(OURS, _WARM_STEPS, watched=True)])
    seconds, cpu = await _timed(arena, worker, [arena.job(OURS, steps, watched=True)])
    results.add(targets.WATCHED_STEP, OURS, 1000 * seconds / steps)
    results.add(targets.WATCHED_CPU, OURS, 1000 * cpu / steps)


async def _timed(arena: Arena, worker: Worker, jobs: list[Job]) -> tuple[float, float]:
    """Seconds, on the clock and of the worker's CPU, from starting all of the jobs to the last answer."""
    began, cpu = time.perf_counter(), worker.cpu()
    async with asyncio.timeout(60 + sum(job.steps for job in jobs) / 4):
        answers = await asyncio.gather(*map(worker.play, jobs))
    spent = time.perf_counter() - began, worker.cpu() - cpu
    for job, answer in zip(jobs, answers, strict=True):
        await arena.check(job, answer)
    return spent


def _turns(names: list[str], rounds: int) -> Iterator[tuple[int, str]]:
    for turn in range(rounds):
        for place in range(len(names)):
            yield turn, names[(turn + place) % len(names)]
