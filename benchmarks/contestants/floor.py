"""The floor: a model, a tool and a validation activity for each step. History holds only references."""

import contextlib
import json
from collections.abc import AsyncIterator
from typing import Any

import httpx
from temporalio import activity, workflow

from benchmarks import job
from benchmarks.contestants import on_temporal

_NUMBERS = {"type": "object", "properties": {"number": {"type": "integer"}, "size": {"type": "integer"}}}
_TOOLS = [{"type": "function", "function": {"name": "read", "description": "Read a page.", "parameters": _NUMBERS}}]


class Steps:
    """Conversations are kept in memory, by their goal, which is the cheapest store there can be."""

    def __init__(self, http: httpx.AsyncClient) -> None:
        self._http = http
        self._messages: dict[str, list[dict[str, Any]]] = {}

    @activity.defn
    async def model(self, goal: str) -> str | None:
        opening = [{"role": "system", "content": job.INSTRUCTIONS}, {"role": "user", "content": goal}]
        messages = self._messages.setdefault(goal, opening)
        response = await self._http.post(
            "/chat/completions", json={"model": "mock", "messages": messages, "tools": _TOOLS}
        )
        messages.append(response.json()["choices"][0]["message"])
        return None if "tool_calls" in messages[-1] else str(self._messages.pop(goal)[-1]["content"])

    @activity.defn
    async def tool(self, goal: str) -> None:
        [call] = self._messages[goal][-1]["tool_calls"]
        result = job.page(**json.loads(call["function"]["arguments"]))
        self._messages[goal].append({"role": "tool", "tool_call_id": call["id"], "content": result})

    @activity.defn
    async def validate(self, goal: str) -> bool:
        return isinstance(self._messages[goal][-1]["content"], str)


@workflow.defn
class Floor:
    @workflow.run
    async def run(self, goal: str) -> str:
        while (answer := await _do("model", goal)) is None:
            await _do("tool", goal)
            await _do("validate", goal)
        return str(answer)


async def _do(name: str, goal: str) -> Any:
    return await workflow.execute_activity(name, goal, start_to_close_timeout=on_temporal.TIMEOUT)


@contextlib.asynccontextmanager
async def serving() -> AsyncIterator[job.Play]:
    async with httpx.AsyncClient(base_url=job.model_url(), timeout=60) as http:
        steps = Steps(http)
        async with on_temporal.serve(Floor, [steps.model, steps.tool, steps.validate]) as play:
            yield play
