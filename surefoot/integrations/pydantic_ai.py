"""A guard as a pydantic-ai toolset: `Agent(model, toolsets=[toolset(guard)])`."""

import asyncio
import uuid
from typing import Any, Unpack

from pydantic_core import SchemaValidator, core_schema

from surefoot.authoring.guard import Guard
from surefoot.core.file_formats import media_type_of
from surefoot.environment import extras
from surefoot.integrations.bridge import (
    Bridge,
    GuardCall,
    Options,
    approval_of,
    as_text,
    check_same_caller,
    in_words,
    key_for,
)
from surefoot.runtime.background import background

extras.require("pydantic-ai", __name__)

from pydantic_ai import (  # noqa: E402
    AbstractToolset,
    ApprovalRequired,
    BinaryContent,
    ModelResponse,
    RunContext,
    ToolDefinition,
    ToolFailed,
    ToolReturn,
    ToolReturnPart,
    ToolsetTool,
)

__all__ = ["toolset"]

# The guard validates the arguments, and records the refusal.
_ANY_OBJECT = SchemaValidator(core_schema.dict_schema())


def toolset(guard: Guard, **options: Unpack[Options]) -> AbstractToolset[Any]:
    """The guard's tools, for `Agent(toolsets=[...])`. An option that is a function is given the `RunContext`.

    Args:
        pause: A call that needs approval ends the agent's run with `DeferredToolRequests`. By default the call waits.
        wait: Seconds to wait for a call, before the model is told that it is pending. By default there is no limit.
        run: The id of Surefoot's run. By default it is made from the guard's name and the `conversation_id`.
        user: Whom the call is for. By default, the `user_id` of the agent's run.
        role: That user's role.
        tenant: That user's tenant.
        by: Who gave the answers in `deferred_tool_results`.
    """
    options.setdefault("user", lambda ctx: ctx.user_id)
    return _GuardToolset(Bridge("toolset()", guard, options))


class _GuardToolset(AbstractToolset[Any]):
    def __init__(self, bridge: Bridge) -> None:
        self._bridge = bridge
        self._definitions: list[ToolDefinition] | None = None

    @property
    def id(self) -> str:
        return f"surefoot-{self._bridge.guard.name}"

    async def get_tools(self, ctx: RunContext[Any]) -> dict[str, ToolsetTool[Any]]:
        if self._definitions is None:
            self._definitions = [
                ToolDefinition(name=tool.name, description=tool.description, parameters_json_schema=tool.parameters)
                for tool in await asyncio.to_thread(self._bridge.definitions)
            ]
        await self._pass_on_denials(ctx)
        return {
            tool.name: ToolsetTool(toolset=self, tool_def=tool, max_retries=ctx.max_retries, args_validator=_ANY_OBJECT)
            for tool in self._definitions
        }

    async def call_tool(
        self, name: str, tool_args: dict[str, Any], ctx: RunContext[Any], tool: ToolsetTool[Any]
    ) -> Any:
        bridge, response, call_id = self._bridge, _newest_response(ctx), ctx.tool_call_id or ""
        problem = ""
        if paused := self._paused(response).get(call_id):
            call = self._call(ctx, paused)
            if ctx.tool_call_approved:
                by = bridge.option("by", ctx)
                approval = bridge.approve_edit(call.run, paused["ask"], by, name, call.arguments, tool_args)
                problem = await background().submit(approval)
        else:
            # The timestamp tells this response from the others, and is kept when the messages are stored.
            is_unique = response and [each.tool_call_id for each in response.tool_calls].count(call_id) == 1
            position = response.timestamp.timestamp() if response and is_unique else uuid.uuid4()
            call = bridge.call(ctx, ctx.conversation_id, key_for(call_id, position, name), name, tool_args)
        outcome = await background().submit(bridge.outcome(call))
        if bridge.pauses and response and (ask := approval_of(outcome)):
            # The messages are all that reaches the process that resumes. An answer counts only for this ask.
            paused = {"key": call.key, "tool": name, "arguments": call.arguments, "who": call.who, "ask": ask.id}
            response.metadata = {**(response.metadata or {}), self.id: self._paused(response) | {call_id: paused}}
            raise ApprovalRequired({"ask": ask.model_dump(mode="json"), "problem": problem})
        if in_words(outcome):
            raise ToolFailed(as_text(outcome))
        result = outcome.result if outcome.edited is None else as_text(outcome)
        files = [BinaryContent(file.data, media_type=media_type_of(file.data) or "") for file in outcome.files]
        return ToolReturn(result, content=files) if files else result

    async def _pass_on_denials(self, ctx: RunContext[Any]) -> None:
        """pydantic-ai tells no toolset of a denial. It is found in the request that is about to go to the model."""
        bridge, paused = self._bridge, self._paused(_newest_response(ctx))
        for part in ctx.messages[-1].parts if paused else ():
            if isinstance(part, ToolReturnPart) and part.outcome == "denied" and part.tool_call_id in paused:
                call, ask = self._call(ctx, paused[part.tool_call_id]), paused[part.tool_call_id]["ask"]
                if await background().submit(bridge.reject(call.run, ask, bridge.option("by", ctx), str(part.content))):
                    # Someone answered first, in the inbox. The model must not be told that a write was denied.
                    outcome = await background().submit(bridge.outcome(call))
                    if outcome.status != "refused":
                        part.content, part.outcome = as_text(outcome), "failed" if in_words(outcome) else "success"

    def _paused(self, response: ModelResponse | None) -> dict[str, Any]:
        return dict((response.metadata or {}).get(self.id, {})) if response else {}

    def _call(self, ctx: RunContext[Any], paused: dict[str, Any]) -> GuardCall:
        call = self._bridge.call(ctx, ctx.conversation_id, paused["key"], paused["tool"], paused["arguments"])
        check_same_caller(call, paused["who"])
        return call


def _newest_response(ctx: RunContext[Any]) -> ModelResponse | None:
    return next((message for message in reversed(ctx.messages) if isinstance(message, ModelResponse)), None)
