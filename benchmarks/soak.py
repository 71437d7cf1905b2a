"""Mixed runs at a steady rate on one worker, whose memory, threads and file handles must stay flat."""

import argparse
import asyncio
import itertools
import statistics
import sys
import time
from collections.abc import Sequence
from pathlib import Path

import psutil

from benchmarks import orders
from benchmarks.arena import ROOT, Arena, Broken, megabytes, opened
from benchmarks.results import OURS, Results, Target

MEMORY, THREADS, HANDLES, MINUTES = "Worker MB", "Threads", "File handles", "Minutes"
GOOD, BAD = "Runs checked", "Runs that went wrong"
KINDS = ("reads", "writes", "ask", "rollback", "children", "long result")


def levels(samples: Sequence[float]) -> tuple[float, float]:
    """The medians of the second fifth and of the last. The first is left for caches and pools to fill."""
    if not (fifth := len(samples) // 5):
        raise KeyError("too few samples")
    return statistics.median(samples[fifth : 2 * fifth]), statistics.median(samples[-fifth:])


def _growth(measure: str, results: Results, *, percent: bool = False) -> float:
    early, late = levels(results.figures[measure][OURS])
    return (late - early) * (100 / early if percent else 1)


TARGETS = [
    Target(MINUTES, lambda r: r.median(MINUTES), ">=", 30),
    Target("Growth of memory, in percent", lambda r: _growth(MEMORY, r, percent=True), "<=", 5),
    Target("Growth of threads", lambda r: _growth(THREADS, r), "<=", 3),
    Target("Growth of file handles", lambda r: _growth(HANDLES, r), "<=", 3),
    Target(BAD, lambda r: r.median(BAD), "<=", 0),
]


async def _play(arena: Arena, kind: str) -> None:
    tool, calls, writes, more = {
        "reads": ("read", 4, 0, {"steps": 2, "calls": 2}),
        "writes": ("write", 2, 2, {"steps": 2}),
        "ask": ("pay", 1, 1, {}),
        "rollback": ("write", 1, 1, {}),
        "children": ("batch", 1, 2, {"items": 2}),
        "long result": ("read", 1, 0, {"size": 100_000 + time.time_ns() % 10_000}),
    }[kind]
    run = await orders.start(arena, "Do the work.", tool=tool, **more)
    if kind == "ask":
        await arena.client.approve(run, (await arena.client.wait(run, timeout=120)).pending[0], by="finance-lead")
    await orders.ended(arena, run, 120)
    await orders.check(arena, run, calls=calls, writes=writes)
    if kind == "rollback":
        await arena.client.rollback(run)
        await arena.client.wait(run, timeout=120)
        if any((await arena.tally(run.id))["writes"].values()):
            raise Broken(f"The write of {run.id} still stands")


async def _soak(arena: Arena, results: Results, minutes: float, every: float) -> None:
    worker = psutil.Process((await arena.serve("desk")).pid)
    await _play(arena, KINDS[0])
    began, cpu, good, started = time.monotonic(), sum(worker.cpu_times()[:2]), 0, 0

    async def play(kind: str) -> None:
        nonlocal good
        with results.attempting(kind):
            await _play(arena, kind)
            good += 1

    async with asyncio.TaskGroup() as playing:
        for kind in itertools.cycle(KINDS):
            if time.monotonic() - began >= 60 * minutes:
                break
            playing.create_task(play(kind))
            started += 1
            await asyncio.sleep(began + started * every - time.monotonic())
            # Always at the same point of the mix, so that samples are alike.
            if kind == KINDS[-1]:
                results.add(MEMORY, OURS, megabytes(worker))
                results.add(THREADS, OURS, worker.num_threads())
                results.add(HANDLES, OURS, worker.num_fds())
    seconds = time.monotonic() - began
    results.add(MINUTES, OURS, seconds / 60)
    results.add("Worker's share of a core", OURS, (sum(worker.cpu_times()[:2]) - cpu) / seconds)
    results.add(GOOD, OURS, good)
    results.add(BAD, OURS, started - good)


async def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--minutes", type=float, default=30)
    parser.add_argument("--every", type=float, default=2, help="seconds between the starts of two runs")
    parser.add_argument("--out", type=Path, default=ROOT / "build/bench")
    options = parser.parse_args()
    results = Results(options.out / "soak.json", TARGETS, vars(options))
    async with opened(options.out) as arena:
        with results.attempting("soak"):
            await _soak(arena, results, options.minutes, options.every)
    return results.finish()


if __name__ == "__main__":
    sys.exit(asyncio.run(main()))
