"""Calls to a guard from another process: their time beside a bare Update, and one run of very many calls."""

import argparse
import asyncio
import statistics
import sys
import time
from collections.abc import Awaitable
from pathlib import Path

import psutil
from temporalio.client import Client as Temporal

from benchmarks import histories
from benchmarks.arena import ROOT, Arena, Broken, kill, megabytes, opened
from benchmarks.contestants.floor_update import FloorUpdate
from benchmarks.job import page
from benchmarks.results import OURS, Results, Target

FLOOR = "floor"
CALL = "ms a {}, through a guard or a bare Update"
EARLY, LATE = "ms a {}, first tenth of the long run", "ms a {}, last tenth of the long run"
EARLY_MB, LATE_MB = "Worker MB, after the first tenth", "Worker MB, at the end"
CALLS = "Calls in the long run"
MOST_EVENTS = "Events of its largest workflow"
MOST_MB = "History MB of its largest workflow"

_TOOLS = ("read", "write")
_SIZE = 2000
_WARM_CALLS = 3


def _ratio(text: str, top: str, bottom: str, who: str = OURS) -> Target:
    return Target(text, lambda r: r.median(top) / r.median(bottom, who), "<=", 1.5)


CALL_TARGETS = [
    _ratio(f"Time for a guarded {t}, over a bare Update's", CALL.format(t), CALL.format(t), FLOOR) for t in _TOOLS
]
TARGETS = [
    *CALL_TARGETS,
    Target(CALLS, lambda r: r.median(CALLS), ">=", 10_000),
    *(_ratio(f"Time for a late {t}, over an early one's", LATE.format(t), EARLY.format(t)) for t in _TOOLS),
    _ratio("Worker memory at the end, over that after the first tenth", LATE_MB, EARLY_MB),
    # These are Temporal's own limits.
    Target(MOST_EVENTS, lambda r: r.median(MOST_EVENTS), "<", 51_200),
    Target(MOST_MB, lambda r: r.median(MOST_MB), "<", 50),
]


def _arguments(tool: str, run: str, number: int) -> dict[str, object]:
    return {**({"run": run} if tool == "write" else {}), "number": number, "size": _SIZE}


async def _guarded(arena: Arena, run: str, tool: str, number: int) -> object:
    outcome = await arena.client.call("ledger", tool, _arguments(tool, run, number), run=run, key=f"{tool}-{number}")
    return outcome.result if outcome.status == "done" else outcome


async def _milliseconds(call: Awaitable[object], number: int) -> float:
    began = time.perf_counter()
    result = await call
    spent = time.perf_counter() - began
    if result != page(number, _SIZE):
        raise Broken(f"Call {number} gave {result!r:.300}")
    return 1000 * spent


async def _check_ledger(arena: Arena, run: str, writes: int) -> None:
    if (made := list((await arena.tally(run))["writes"].values())) != [1] * writes:
        raise Broken(f"{run} should have made {writes} writes once each, and made {sum(made)}")


async def beside_the_floor(arena: Arena, results: Results, options: argparse.Namespace) -> None:
    """The guard and the floor take turns at each call, so that a slow moment of the machine's falls on both."""
    worker = await arena.serve("ledger")
    command = sys.executable, "-m", "benchmarks.contestants", "floor_update"
    floor = await arena.spawn(FLOOR, *command, BENCH_CONTESTANT=FLOOR)
    await arena.first_line(FLOOR, floor)
    temporal = await Temporal.connect(arena.temporal.service_client.config.target_host)
    for tool in _TOOLS * options.rounds:
        ours, theirs = arena.job(OURS, 0).run, arena.job(FLOOR, 0).run
        handle = await temporal.start_workflow(FloorUpdate.run, id=theirs, task_queue=FLOOR)
        times: dict[str, list[float]] = {OURS: [], FLOOR: []}
        for number in range(_WARM_CALLS + options.calls):
            times[OURS].append(await _milliseconds(_guarded(arena, ours, tool, number), number))
            update = handle.execute_update("call", args=[tool, list(_arguments(tool, theirs, number).values())])
            times[FLOOR].append(await _milliseconds(update, number))
        await handle.terminate()
        for who, run in ((OURS, ours), (FLOOR, theirs)):
            await _check_ledger(arena, run, len(times[who]) if tool == "write" else 0)
            results.add(CALL.format(tool), who, statistics.median(times[who][_WARM_CALLS:]))
    await kill(worker)
    await kill(floor)


async def _long_run(arena: Arena, results: Results, options: argparse.Namespace) -> None:
    """Reads and writes in turn, one call at a time."""
    worker, run = psutil.Process((await arena.serve("ledger")).pid), arena.job(OURS, 0).run
    pairs = options.long_calls // 2
    tenth, times = pairs // 10, {tool: list[float]() for tool in _TOOLS}
    for number in range(pairs):
        for tool in _TOOLS:
            times[tool].append(await _milliseconds(_guarded(arena, run, tool, number), number))
        if number + 1 == tenth:
            results.add(EARLY_MB, OURS, megabytes(worker))
        if (number + 1) % tenth == 0:
            results.say(f"{2 * (number + 1):,} calls, {megabytes(worker):.0f} MB")
    results.add(LATE_MB, OURS, megabytes(worker))
    for tool, spent in times.items():
        results.add(EARLY.format(tool), OURS, statistics.median(spent[:tenth]))
        results.add(LATE.format(tool), OURS, statistics.median(spent[-tenth:]))
    results.add("ms for its slowest call", OURS, max(max(spent) for spent in times.values()))
    await _record_history(arena, results, run)
    again = await _milliseconds(_guarded(arena, run, "write", 0), 0)
    results.add("ms for its first write's key, sent again at the end", OURS, again)
    await _check_ledger(arena, run, pairs)
    results.add(CALLS, OURS, 2 * pairs)


async def _record_history(arena: Arena, results: Results, run: str) -> None:
    workflows: list[list[int]] = []
    async for event in histories.events(arena.temporal, run):
        if event.event_id == 1:
            workflows.append([])
        workflows[-1].append(event.ByteSize())
    results.add("Its workflows, one for each rollover", OURS, len(workflows))
    results.add(MOST_EVENTS, OURS, max(map(len, workflows)))
    results.add(MOST_MB, OURS, max(map(sum, workflows)) / 1e6)
    results.add("History MB of all its workflows", OURS, sum(map(sum, workflows)) / 1e6)
    results.add("KB of its last workflow's input", OURS, workflows[-1][0] / 1e3)


async def main() -> int:
    rows = {"call": beside_the_floor, "long": _long_run}
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.ArgumentDefaultsHelpFormatter)
    parser.add_argument("--only", choices=rows, help="one row")
    parser.add_argument("--calls", type=int, default=100, metavar="N", help="call: calls in a round")
    parser.add_argument("--rounds", type=int, default=5, metavar="N", help="call: rounds")
    parser.add_argument("--long-calls", type=int, default=10_000, metavar="N", help="long: calls of the run")
    parser.add_argument("--out", type=Path, default=ROOT / "build/bench", help="folder for results and logs")
    options = parser.parse_args()
    if min(options.calls, options.rounds) < 1 or options.long_calls < 20:
        parser.error("Each size must be 1 or more, and --long-calls 20 or more.")
    results = Results(options.out / f"guard{f'-{options.only}' if options.only else ''}.json", TARGETS, vars(options))
    async with opened(options.out) as arena:
        for row in [options.only] if options.only else rows:
            with results.attempting(row):
                await rows[row](arena, results, options)
    return results.finish()


if __name__ == "__main__":
    sys.exit(asyncio.run(main()))
