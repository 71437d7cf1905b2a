"""The first read of a long run, by a client that has never seen it."""

import time
from argparse import Namespace

from benchmarks import targets
from benchmarks.arena import Arena, Broken, Worker
from benchmarks.results import OURS, Results


async def measure(arena: Arena, results: Results, options: Namespace) -> None:
    worker, job = await Worker.start(arena, OURS, options.peers), arena.job(OURS, options.read_steps)
    try:
        await arena.check(job, await worker.play(job))
    finally:
        await worker.stop()  # A worker that stops gracefully has finished its record.
    began = time.perf_counter()
    run = await arena.client.show(job.run)
    seconds = time.perf_counter() - began
    if len(run.calls) != job.steps:
        raise Broken(f"{job.run} was read with {len(run.calls)} calls")
    results.add(targets.FIRST_READ.format(job.steps), OURS, seconds)
