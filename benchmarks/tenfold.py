"""Each input at its usual size and at ten times that. Time and memory must grow no faster than the job."""

import argparse
import asyncio
import sys
import time
from functools import partial
from pathlib import Path
from typing import Any

import psutil

from benchmarks import orders
from benchmarks.arena import ROOT, Arena, kill, megabytes, opened
from benchmarks.job import page
from benchmarks.results import Results, Target

USUAL = {
    "goal": 2000,
    "input": 100,
    "result": 100_000,
    "arguments": 4000,
    "tools": 20,
    "calls": 6,
    "effects": 20,
    "batch": 20,
}
"""Bytes for a goal, a result and arguments. For the rest, rows of input, tools, calls in a step, writes and items."""
SECONDS, MEMORY = "{}: seconds", "{}: worker MB more than when idle"

# Ten, with the same allowance of a fifth that history gets.
_LINEAR = 12
# An allocator takes memory in lumps, so smaller growth than this cannot be told from none.
_LEAST_MB = 2


def _growth(measure: str, least: float, results: Results) -> float:
    return results.median(measure, "tenfold") / max(results.median(measure, "usual"), least)


def _targets(name: str) -> list[Target]:
    return [
        Target(f"{name}: growth of time", partial(_growth, SECONDS.format(name), 0), "<=", _LINEAR),
        Target(f"{name}: growth of memory", partial(_growth, MEMORY.format(name), _LEAST_MB), "<=", _LINEAR),
    ]


def _order(name: str, size: int) -> tuple[dict[str, Any], int, int]:
    """What to start, and the calls and the writes that it must make."""
    cases: dict[str, tuple[dict[str, Any], int, int]] = {
        "goal": ({"goal": page(0, size)}, 1, 0),
        "input": ({"rows": [{"order": n, "note": "Left on time."} for n in range(size)]}, 1, 0),
        "result": ({"size": size}, 1, 0),
        "arguments": ({"tool": "write", "words": size}, 1, 1),
        "tools": ({}, 1, 0),
        "calls": ({"calls": size, "size": 500}, size, 0),
        "effects": ({"tool": "write", "steps": size, "size": 200}, size, size),
        "batch": ({"tool": "batch", "items": size}, 1, size),
    }
    return cases[name]


async def _measure(arena: Arena, results: Results, name: str, label: str, size: int, rounds: int) -> None:
    # A fresh worker, since a process does not give back the memory that an earlier case took.
    process = await arena.serve("desk", BENCH_TOOLS=str(size if name == "tools" else 4))
    try:
        worker = psutil.Process(process.pid)
        await orders.ended(arena, await orders.start(arena))
        idle = peak = megabytes(worker)
        order, calls, writes = _order(name, size)
        for _ in range(1 if name in ("effects", "batch") else rounds):
            began = time.perf_counter()
            run = await orders.start(arena, **order)
            ending = asyncio.create_task(orders.ended(arena, run))
            while not ending.done():
                await asyncio.wait([ending], timeout=0.02)
                peak = max(peak, megabytes(worker))
            seconds = time.perf_counter() - began
            ending.result()
            await orders.check(arena, run, calls=calls, writes=writes)
            results.add(SECONDS.format(name), label, seconds)
        results.add(MEMORY.format(name), label, peak - idle)
        results.add(f"{name}: worker MB when idle", label, idle)
    finally:
        # A killed worker's polls would take the next worker's first tasks.
        process.terminate()
        await asyncio.wait([asyncio.create_task(process.wait())], timeout=15)
        await kill(process)


async def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--only", type=lambda text: text.split(","), default=list(USUAL), help=",".join(USUAL))
    parser.add_argument("--rounds", type=int, default=3, help="of each case but effects and batch, which are long")
    parser.add_argument("--out", type=Path, default=ROOT / "build/bench")
    options = parser.parse_args()
    if unknown := set(options.only) - set(USUAL):
        parser.error(f"{unknown.pop()!r} is not one of {','.join(USUAL)}")
    results = Results(options.out / "tenfold.json", [t for name in options.only for t in _targets(name)], vars(options))
    async with opened(options.out) as arena:
        for name in options.only:
            for label, times in (("usual", 1), ("tenfold", 10)):
                with results.attempting(f"{name}, {label}"):
                    await _measure(arena, results, name, label, USUAL[name] * times, options.rounds)
    return results.finish()


if __name__ == "__main__":
    sys.exit(asyncio.run(main()))
