"""A chat whose worker is another process: the time of the first token, the history of a turn, and a step's time."""

import argparse
import asyncio
import sys
import time
from pathlib import Path

from benchmarks import histories
from benchmarks.arena import ROOT, Arena, Broken, kill, opened
from benchmarks.results import OURS, Results, Target

FIRST_TOKEN = "ms from the model's first token to the client's"
EVENTS, STEP = "History events of a turn", "ms a step"
PLAIN = "not a chat"
_STEPS = 50

TARGETS = [
    Target(FIRST_TOKEN, lambda r: r.median(FIRST_TOKEN), "<", 100),
    Target(f"{EVENTS}, over an unstreamed turn's", lambda r: r.median(EVENTS) / r.median(EVENTS, PLAIN), "<=", 1),
    Target(
        "Time for a step, over that of a run that is no chat",
        lambda r: r.median(STEP) / r.median(STEP, PLAIN),
        "<=",
        1.15,
    ),
]


async def _tokens(arena: Arena, results: Results, options: argparse.Namespace) -> None:
    """The model's first token is the time at which it was written. The first turn warms both processes up."""
    worker, chat, plain = await arena.serve("talker"), arena.job(OURS, 0).run, arena.job(OURS, 0).run
    for turn in range(options.turns + 1):
        events = [(time.time(), event) async for event in arena.client.chat("talker", f"Turn {turn}", id=chat)]
        (arrived, first), (_, last) = events[0], events[-1]
        if last.status != "ok" or first.text == last.text:
            raise Broken(f"Turn {turn} was not streamed: {events}")
        if turn:
            results.add(FIRST_TOKEN, OURS, 1000 * (arrived - float(first.text.split()[0])))
        await arena.client.wait(chat)
    # A request with any field that 0.1 lacked, such as a chat's key or a tenant, adds one patch marker to its run.
    await arena.client.wait(await arena.client.start("talker", "Turn 0", id=plain, tenant="shop"))
    for who, run in ((OURS, chat), (PLAIN, plain)):
        results.add(EVENTS, who, len([event async for event in histories.events(arena.temporal, run)]))
    await kill(worker)


async def _steps(arena: Arena, results: Results, options: argparse.Namespace) -> None:
    """The time is the run's own, by the server's clock, so it leaves out the client's last read."""
    worker = await arena.serve("desk")
    for who in (PLAIN, OURS) * options.rounds:
        run = arena.job(OURS, 0).run
        order = {"run": run, "steps": _STEPS}
        if who == OURS:
            async for _ in arena.client.chat("desk", "Read", id=run, input=order):
                pass
        else:
            await arena.client.start("desk", "Read", id=run, input=order)
        handle = arena.temporal.get_workflow_handle(run)
        if (ending := await handle.result())["status"] != "ok":
            raise Broken(f"{run} ended with {ending}")
        described = await handle.describe()
        assert described.close_time
        results.add(STEP, who, 1000 * (described.close_time - described.start_time).total_seconds() / _STEPS)
    await kill(worker)


async def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.ArgumentDefaultsHelpFormatter)
    parser.add_argument("--turns", type=int, default=30, metavar="N", help="turns that are timed")
    parser.add_argument("--rounds", type=int, default=5, metavar="N", help=f"runs of {_STEPS} steps, of each kind")
    parser.add_argument("--out", type=Path, default=ROOT / "build/bench", help="folder for results and logs")
    options = parser.parse_args()
    results = Results(options.out / "chat.json", TARGETS, vars(options))
    async with opened(options.out) as arena:
        for name, row in {"tokens": _tokens, "steps": _steps}.items():
            with results.attempting(name):
                await row(arena, results, options)
    return results.finish()


if __name__ == "__main__":
    sys.exit(asyncio.run(main()))
