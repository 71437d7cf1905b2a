# mypy: disable-error-code="import-not-found"
"""pydantic-ai on Temporal, with or without its continue-as-new."""

import os
from contextlib import AbstractAsyncContextManager

from pydantic_ai import Agent, ModelMessage, RunContext, RunUsage, Tool, UsageLimits
from pydantic_ai.durable_exec.temporal import PydanticAIPlugin, TemporalDurability
from pydantic_ai.models.openai import OpenAIChatModel
from pydantic_ai.providers.openai import OpenAIProvider
from temporalio import workflow

from benchmarks import job
from benchmarks.contestants.on_temporal import AT_MOST_ONCE, HEARTBEAT, TIMEOUT, read, serve, write, write_other


def _roll_over(ctx: RunContext[None]) -> None:
    workflow.continue_as_new(args=[None, ctx.messages, ctx.usage])


_timing: workflow.ActivityConfig = {"start_to_close_timeout": TIMEOUT, "heartbeat_timeout": HEARTBEAT}
_durability = TemporalDurability(
    activity_config=_timing,
    model_activity_config=_timing,
    continue_as_new=_roll_over if os.environ["BENCH_CONTESTANT"].endswith("-can") else None,
)
_write = Tool(write)
if job.is_guarded():
    from benchmarks.contestants import guarded

    _write = Tool(guarded.write, metadata={"temporal": False})
agent = Agent(
    OpenAIChatModel("mock", provider=OpenAIProvider(base_url=job.model_url(), api_key="none")),
    name="bench",
    instructions=job.INSTRUCTIONS,
    tools=[read, _write, Tool(write_other, metadata={"temporal": {"retry_policy": AT_MOST_ONCE}})],
    capabilities=[_durability],
)


@workflow.defn
class PydanticAI:
    __pydantic_ai_agents__ = [agent]

    @workflow.run
    async def run(
        self, goal: str | None, messages: list[ModelMessage] | None = None, usage: RunUsage | None = None
    ) -> str:
        limits = UsageLimits(request_limit=None)
        return str((await agent.run(goal, message_history=messages, usage=usage, usage_limits=limits)).output)


def serving() -> AbstractAsyncContextManager[job.Play]:
    return serve(PydanticAI, plugins=[PydanticAIPlugin()])
