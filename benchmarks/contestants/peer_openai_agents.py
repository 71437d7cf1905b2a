# mypy: disable-error-code="import-not-found, import-untyped"
"""The OpenAI Agents SDK on Temporal. Tracing is off, as it would call OpenAI."""

from contextlib import AbstractAsyncContextManager
from typing import Any

from agents import Agent, OpenAIProvider, RunConfig, Runner, function_tool, set_trace_processors, set_tracing_disabled
from openai import AsyncOpenAI
from temporalio import activity, workflow
from temporalio.openai_agents import ModelActivityParameters, OpenAIAgentsPlugin
from temporalio.openai_agents.workflow import activity_as_tool

from benchmarks import job
from benchmarks.contestants.on_temporal import AT_MOST_ONCE, HEARTBEAT, TIMEOUT, read, serve, write, write_other

_activities = [activity.defn(read), activity.defn(write), activity.defn(write_other)]
_tools = [
    activity_as_tool(each, start_to_close_timeout=TIMEOUT, heartbeat_timeout=HEARTBEAT, retry_policy=retries)
    for each, retries in zip(_activities, (None, None, AT_MOST_ONCE), strict=True)
]
if job.is_guarded():
    from benchmarks.contestants import guarded

    _tools[1] = function_tool(guarded.write)
agent = Agent(name="bench", instructions=job.INSTRUCTIONS, model="mock", tools=_tools)


@workflow.defn
class OpenAIAgents:
    @workflow.run
    async def run(self, goal: str) -> str:
        # In these versions a plain string does not survive the plugin's payload converter, on its way to this API.
        opening: list[Any] = [{"role": "user", "content": [{"type": "input_text", "text": goal}]}]
        result = await Runner.run(agent, opening, max_turns=10**6, run_config=RunConfig(tracing_disabled=True))
        return str(result.final_output)


def serving() -> AbstractAsyncContextManager[job.Play]:
    set_tracing_disabled(True)
    set_trace_processors([])
    client = AsyncOpenAI(base_url=job.model_url(), api_key="none", max_retries=0)
    plugin = OpenAIAgentsPlugin(
        model_params=ModelActivityParameters(start_to_close_timeout=TIMEOUT, heartbeat_timeout=HEARTBEAT),
        model_provider=OpenAIProvider(openai_client=client, use_responses=False),
        add_temporal_spans=False,
    )
    return serve(OpenAIAgents, _activities, [plugin])
