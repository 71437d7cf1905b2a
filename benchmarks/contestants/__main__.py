"""A contestant's worker process. It takes a line of JSON for each run, answers with one, and ends with its input."""

import asyncio
import json
import os
import site
import sys
from importlib import import_module
from typing import TextIO

from benchmarks.job import Play, is_guarded


async def _answer(play: Play, run: str, goal: str | None, answers: TextIO) -> None:
    try:
        answer = await play(run, goal)
    except Exception as error:
        answer = f"{type(error).__name__}: {error.__cause__ or error}"[:200]
    print(json.dumps([run, answer]), file=answers, flush=True)


async def main(module: str, answers: TextIO) -> None:
    orders = asyncio.StreamReader()
    await asyncio.get_running_loop().connect_read_pipe(lambda: asyncio.StreamReaderProtocol(orders), sys.stdin)
    if is_guarded():
        # Surefoot is not installed with the peers, as its dependencies would raise their memory.
        site.addsitedir(os.environ["BENCH_SUREFOOT"])
        await import_module("benchmarks.contestants.guarded").serve()
    async with import_module(f"benchmarks.contestants.{module}").serving() as play:
        print(os.getpid(), file=answers, flush=True)
        playing: set[asyncio.Task[None]] = set()
        async for line in orders:
            run, goal = json.loads(line)
            task = asyncio.create_task(_answer(play, run, goal, answers))
            playing.add(task)
            task.add_done_callback(playing.discard)


if __name__ == "__main__":
    # Whatever a library prints must not be taken for an answer.
    with os.fdopen(os.dup(1), "w") as private:
        os.dup2(2, 1)
        asyncio.run(main(sys.argv[1], private))
