"""One long conversation: what a late turn costs beside an early one."""

import asyncio
import time
from argparse import Namespace

from benchmarks import histories, targets
from benchmarks.arena import Arena, Broken, Worker, kill
from benchmarks.job import FINISHED, page
from benchmarks.results import OURS, Results

_MESSAGE_BYTES = 100
_SAMPLES = 5


async def measure(arena: Arena, results: Results, options: Namespace) -> None:
    worker, job = await Worker.start(arena, OURS, options.peers), arena.job(OURS, 0)
    try:
        await arena.check(job, await worker.play(job))
        for turn in range(2, options.turns + 1):
            seconds, size = await _turn(arena, job.run, turn)
            for last in {targets.EARLY_TURN, options.turns}:
                if last - _SAMPLES < turn <= last:
                    results.add(targets.SEND.format(last), OURS, 1000 * seconds)
                    results.add(targets.TURN_HISTORY.format(last), OURS, size / 1e3)
    finally:
        await kill(worker.process)


async def _turn(arena: Arena, run: str, turn: int) -> tuple[float, int]:
    """The seconds that `send` takes, and the bytes of the workflow that answers the message."""
    began, workflow = time.perf_counter(), f"{run}~{turn}"
    receipt = await arena.client.send(run, page(turn, _MESSAGE_BYTES))
    seconds = time.perf_counter() - began
    ending = await asyncio.wait_for(arena.temporal.get_workflow_handle(workflow).result(), 60)
    if (receipt.status, ending["answer"]) != ("accepted", FINISHED):
        raise Broken(f"Turn {turn} of {run} was {receipt.status}, and ended with {ending}")
    return seconds, sum([event.ByteSize() async for event in histories.events(arena.temporal, workflow)])
