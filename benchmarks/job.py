"""The work that every contestant is given. The peers import this, so it uses only the standard library."""

import asyncio
import json
import os
import re
from collections.abc import Awaitable, Callable
from typing import Any, NamedTuple, Self

INSTRUCTIONS = "Do each step of the job with your tools, then say that you have finished."
FINISHED = "Finished."

_GOAL = re.compile(rb"job\(([\w-]+) (\d+) (\d+) (\d+) (\w+) (\w+) (\d+) (\w+)\)")
_PROSE = "The parcel left the warehouse on time, and the customer was sent a note of its route. "

Play = Callable[[str, str | None], Awaitable[str]]
"""Given a run's id and goal, starts it and gives its answer. With no goal, takes up a run whose worker died."""


class Job(NamedTuple):
    """It travels as the run's goal, which is how the mock knows what to propose."""

    run: str
    steps: int
    size: int = 2000
    writes: int = 0
    """How many of the first steps write. The rest read."""
    writer: str = "write"
    hold: str = "nothing"
    """What the mock never answers, the first time: the "write", or the "model" after the first step."""
    think: int = 0
    """The seconds that the model takes after the first step."""
    watched: bool = False

    @property
    def goal(self) -> str:
        return f"job({' '.join(map(str, self))})"

    @classmethod
    def within(cls, request: bytes) -> Self | None:
        if found := _GOAL.search(request):
            run, steps, size, writes, writer, hold, think, watched = (part.decode() for part in found.groups())
            return cls(run, int(steps), int(size), int(writes), writer, hold, int(think), watched == "True")
        return None


def proof(number: int) -> str:
    """A step counts as done when the model is shown this."""
    return f"Result {number} follows. "


def page(number: int, size: int) -> str:
    return (proof(number) + _PROSE * (size // len(_PROSE) + 1))[:size]


async def post(run: str, number: int, size: int) -> str:
    """Write to the ledger, which outlives the worker and knows no idempotency keys."""
    await ask_mock(mock_address(), f"/write/{run}/{number}")
    return page(number, size)


def is_guarded() -> bool:
    """Whether a peer's `write` goes through a guard."""
    return "BENCH_SUREFOOT" in os.environ


def mock_address() -> str:
    return os.environ["BENCH_MOCK"]


def model_url() -> str:
    return f"http://{mock_address()}/{os.environ['BENCH_CONTESTANT']}/v1"


async def ask_mock(address: str, path: str) -> Any:
    host, port = address.split(":")
    reader, writer = await asyncio.open_connection(host, port)
    try:
        writer.write(f"POST {path} HTTP/1.1\r\nconnection: close\r\n\r\n".encode())
        return json.loads((await reader.read()).partition(b"\r\n\r\n")[2])
    finally:
        writer.close()
