"""The floor of a guarded call: an Update that runs one activity."""

from contextlib import AbstractAsyncContextManager
from typing import Any

from temporalio import activity, workflow

from benchmarks import job
from benchmarks.contestants import on_temporal


@workflow.defn
class FloorUpdate:
    @workflow.run
    async def run(self) -> None:
        await workflow.wait_condition(lambda: False)

    @workflow.update
    async def call(self, tool: str, arguments: list[Any]) -> Any:
        return await workflow.execute_activity(tool, args=arguments, start_to_close_timeout=on_temporal.TIMEOUT)


def serving() -> AbstractAsyncContextManager[job.Play]:
    return on_temporal.serve(FloorUpdate, [activity.defn(on_temporal.read), activity.defn(on_temporal.write)])
