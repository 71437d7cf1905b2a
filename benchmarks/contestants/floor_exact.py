"""The second floor: Surefoot's four activities, with their options and payload sizes, and none of Surefoot's code.

Each payload is one string, so it costs as little to encode as a payload of its size can.
"""

import contextlib
from collections.abc import AsyncIterator
from datetime import timedelta
from typing import Any

import httpx
from temporalio import activity, workflow
from temporalio.common import RetryPolicy

from benchmarks import job
from benchmarks.contestants import on_temporal
from benchmarks.contestants.floor import Steps

# The bytes of each activity's input and output in a Surefoot step with a 2 KB result. The benchmark prints the bytes of
# history for a step of each, which shows when these are out of date.
_BYTES = {
    "decide": (3_500, 500),
    "validate_arguments": (230, 380),
    "call": (530, 2_370),
    "validate_result": (2_200, 360),
}
_OPTIONS: dict[str, Any] = {
    "start_to_close_timeout": on_temporal.TIMEOUT,
    "retry_policy": RetryPolicy(maximum_attempts=3),
    "summary": "c1: read(number=1, size=2000)",
}


class SizedSteps:
    def __init__(self, steps: Steps) -> None:
        self._steps = steps

    @activity.defn
    async def decide(self, goal: str) -> str:
        return (await self._steps.model(goal.rstrip()) or "").ljust(_BYTES["decide"][1])

    @activity.defn
    async def validate_arguments(self, goal: str) -> str:
        return " " * _BYTES["validate_arguments"][1]

    @activity.defn
    async def call(self, goal: str) -> str:
        await self._steps.tool(goal.rstrip())
        return " " * _BYTES["call"][1]

    @activity.defn
    async def validate_result(self, goal: str) -> str:
        return " " * _BYTES["validate_result"][1]


@workflow.defn
class FloorExact:
    @workflow.run
    async def run(self, goal: str) -> str:
        while not (answer := (await _do("decide", goal)).rstrip()):
            for name in ("validate_arguments", "call", "validate_result"):
                await _do(name, goal)
        return str(answer)


async def _do(name: str, goal: str) -> Any:
    padded = goal.ljust(_BYTES[name][0])
    if name.startswith("validate"):
        return await workflow.execute_local_activity(name, padded, **_OPTIONS)
    return await workflow.execute_activity(name, padded, heartbeat_timeout=timedelta(seconds=8), **_OPTIONS)


@contextlib.asynccontextmanager
async def serving() -> AsyncIterator[job.Play]:
    async with httpx.AsyncClient(base_url=job.model_url(), timeout=60) as http:
        steps = SizedSteps(Steps(http))
        activities = [steps.decide, steps.validate_arguments, steps.call, steps.validate_result]
        # As in Surefoot's worker, debug mode runs workflow code on the event loop, which saves a thread's hand-over.
        async with on_temporal.serve(FloorExact, activities, debug_mode=True) as play:
            yield play
