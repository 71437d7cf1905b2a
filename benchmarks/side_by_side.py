"""Surefoot, the floor and the peers, on one server with one model mock.

docs/concepts/performance.md gives the method.
"""

import argparse
import asyncio
import sys
from collections.abc import Awaitable, Callable, Sequence
from pathlib import Path

from benchmarks import actions, chart, first_read, guard, install, kills, long_runs, speed, targets, turns
from benchmarks.arena import MODULES, ROOT, Arena, opened
from benchmarks.results import OURS, Results


async def _help(arena: Arena, results: Results, _: argparse.Namespace) -> None:
    await arena.command("--help")
    for _round in range(5):
        results.add(targets.HELP, OURS, (await arena.command("--help"))[0])


_Part = Callable[[Arena, Results, argparse.Namespace], Awaitable[None]]
_TIMED: dict[tuple[str, ...], _Part] = {
    ("help",): _help,
    ("memory", "step", "write", "load"): speed.measure,
    ("call",): guard.beside_the_floor,
    ("turns",): turns.measure,
    ("read",): first_read.measure,
    ("kill",): kills.measure,
}
# These only count, so they run at the same time.
_COUNTED: dict[tuple[str, ...], _Part] = {
    ("long", "heavy"): long_runs.measure,
    ("actions",): actions.measure,
    ("install",): install.measure,
}
ROWS = [row for rows in (*_TIMED, *_COUNTED) for row in rows]
_SIZES = {
    "steps": (20, "step, write: steps of a run"),
    "rounds": (5, "step, call: rounds"),
    "write-rounds": (3, "write: rounds"),
    "load-runs": (50, "load: runs at once"),
    "load-steps": (20, "load: steps of a run"),
    "load-rounds": (2, "load: rounds"),
    "calls": (30, "call: calls in a round"),
    "turns": (300, "turns: turns of the conversation"),
    "read-steps": (300, "read: steps of the run"),
    "think": (20, "actions: seconds of the model call"),
    "kills": (20, "kill: runs caught after a write, for each setting"),
    "long-steps": (5000, "long: steps, with 2 KB results"),
    "heavy-steps": (200, "heavy: steps, with 100 KB results"),
    "patience": (50, "long: seconds that a peer gets; thrice this to reach the last mark, and half for heavy"),
}


def _some_of(known: Sequence[str]) -> Callable[[str], list[str]]:
    def chosen(text: str) -> list[str]:
        if unknown := set(text.split(",")) - set(known):
            raise argparse.ArgumentTypeError(f"{unknown.pop()!r} is not one of {','.join(known)}")
        return [name for name in known if name in text.split(",")]

    return chosen


def _numbers(text: str) -> list[int]:
    return sorted(map(int, text.split(",")))


def _options() -> argparse.Namespace:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.ArgumentDefaultsHelpFormatter)
    parser.add_argument("--only", type=_some_of(ROWS), default=",".join(ROWS), help="rows")
    parser.add_argument("--contestants", type=_some_of(list(MODULES)), default=",".join(MODULES), help="who runs")
    for name, (default, meaning) in _SIZES.items():
        parser.add_argument(f"--{name}", type=int, default=default, metavar="N", help=meaning)
    parser.add_argument("--marks", type=_numbers, default="50,200,500", help="long: steps at which to count bytes")
    parser.add_argument(
        "--profile", choices=["py-spy", "cprofile"], help="of Surefoot's worker, in step, write and load"
    )
    parser.add_argument("--peers", type=Path, default=ROOT / "benchmarks/.venv", help="the peers' environment")
    parser.add_argument("--out", type=Path, default=ROOT / "build/bench", help="folder for results, profiles and logs")
    parser.add_argument("--keep", action="store_true", help="keep the saved figures that are not measured again")
    options = parser.parse_args()
    if options.steps < 2 or any(getattr(options, name.replace("-", "_")) < 1 for name in _SIZES):
        parser.error("Each size must be 1 or more, and --steps 2 or more.")
    if set(options.contestants) & set(targets.PEERS) and not (options.peers / "bin/python").exists():
        parser.error(f"There is no environment at {options.peers}. `make bench` makes it.")
    return options


async def main(options: argparse.Namespace) -> int:
    results = Results(options.out / "performance.json", targets.TARGETS, vars(options))
    if options.keep and results.path.exists():
        results.keep_earlier()

    async def run(rows: Sequence[str], part: _Part) -> None:
        if chosen := [row for row in rows if row in options.only]:
            with results.attempting(", ".join(chosen)):
                await part(arena, results, options)

    try:
        async with opened(options.out) as arena:
            for rows, part in _TIMED.items():
                await run(rows, part)
            async with asyncio.TaskGroup() as together:
                for rows, part in _COUNTED.items():
                    together.create_task(run(rows, part))
    finally:
        results.path.with_suffix(".svg").write_text(chart.draw(results))
    return results.finish()


if __name__ == "__main__":
    sys.exit(asyncio.run(main(_options())))
