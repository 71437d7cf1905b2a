"""A guard as tools of the OpenAI Agents SDK: `Agent(name, tools=tools(guard))`."""

import copy
import json
import uuid
from typing import Any, Unpack

from surefoot.authoring.guard import Guard
from surefoot.core.base import Arguments
from surefoot.environment import extras
from surefoot.integrations.bridge import (
    Bridge,
    EncodedFile,
    GuardCall,
    Options,
    approval_of,
    as_text,
    check_same_caller,
    encoded_files,
    key_for,
    log,
)
from surefoot.runtime.background import background

extras.require("openai-agents", __name__)

from agents import (  # noqa: E402
    AgentsException,
    FunctionTool,
    RunContextWrapper,
    Tool,
    ToolApprovalItem,
    ToolOutputFileContent,
    ToolOutputImage,
    ToolOutputText,
    get_current_trace,
)
from agents.tool_context import ToolContext  # noqa: E402

__all__ = ["tools"]


def tools(guard: Guard, **options: Unpack[Options]) -> list[Tool]:
    """The guard's tools, for `Agent(tools=...)`. An option that is a function is given the `RunContextWrapper`.

    Args:
        pause: A call that needs approval ends the agent's run with `interruptions`. By default the call waits.
        wait: Seconds to wait for a call, before the model is told that it is pending. By default there is no limit.
        run: The id of Surefoot's run. By default it is made from the guard's name and the `group_id`.
        user: Whom the call is for.
        role: That user's role.
        tenant: That user's tenant.
        by: Who called `approve` or `reject` on the state.
    """
    bridge = Bridge("tools()", guard, options)
    made: list[Tool] = []
    for tool in bridge.definitions():
        hooks = _Hooks(bridge, tool.name)
        made.append(
            FunctionTool(
                name=tool.name,
                description=tool.description,
                params_json_schema=copy.deepcopy(tool.parameters),
                strict_json_schema=False,
                on_invoke_tool=hooks.invoke,
                needs_approval=hooks.needs_approval if bridge.pauses else False,
                is_enabled=hooks.before_each_turn,
            )
        )
    return made


class _Hooks:
    def __init__(self, bridge: Bridge, tool: str) -> None:
        self._bridge = bridge
        self._tool = tool

    async def needs_approval(self, ctx: RunContextWrapper[Any], arguments: Arguments, call_id: str) -> bool:
        """Only the guard knows the answer, so send the call now. `invoke` gets its outcome by the same key."""
        sent = self._sent(ctx).setdefault(call_id, {"key": key_for(call_id, uuid.uuid4()), "arguments": arguments})
        ask = approval_of(await background().submit(self._bridge.outcome(self._call(ctx, sent))))
        sent["ask"] = ask and ask.id
        return ask is not None

    async def invoke(self, ctx: ToolContext[Any], text: str) -> object:
        try:
            arguments = json.loads(text or "{}")
        except (ValueError, RecursionError):
            arguments = None
        if not isinstance(arguments, dict):
            return "This call was refused (invalid_arguments). The arguments must be a JSON object."
        bridge, call_id = self._bridge, ctx.tool_call_id
        sent = self._sent(ctx).get(call_id) or {"key": key_for(call_id, uuid.uuid4()), "arguments": arguments}
        call, problem = self._call(ctx, sent), ""
        if sent.get("ask") and ctx.is_tool_approved(self._tool, call_id):
            problem = await background().submit(bridge.approve(call.run, sent["ask"], bridge.option("by", ctx)))
        outcome = await background().submit(bridge.outcome(call))
        self._sent(ctx).pop(call_id, None)
        if bridge.pauses and (ask := approval_of(outcome)):
            log.warning("The SDK cannot pause again for the ask %s of the run %s. %s", ask.id, ask.run, problem)
        files = [*map(_output, encoded_files(outcome))]
        return [ToolOutputText(text=as_text(outcome)), *files] if files else as_text(outcome)

    async def before_each_turn(self, ctx: RunContextWrapper[Any], agent: Any) -> bool:
        """The SDK tells no tool of a rejection, so look for one whenever it asks whether the tool is enabled."""
        bridge, calls = self._bridge, self._sent(ctx)
        for call_id in [each for each in calls if ctx.is_tool_approved(self._tool, each) is False]:
            if (sent := calls.pop(call_id, None)) and sent.get("ask"):
                call, reason = self._call(ctx, sent), ctx.get_rejection_message(self._tool, call_id)
                if await background().submit(bridge.reject(call.run, sent["ask"], bridge.option("by", ctx), reason)):
                    # Someone answered first, in the inbox. The model must not be told that a write was rejected.
                    text = as_text(await background().submit(bridge.outcome(call)))
                    _replace_rejection(ctx, agent, call, call_id, text)
        return True

    def _call(self, ctx: RunContextWrapper[Any], sent: dict[str, Any]) -> GuardCall:
        config = ctx.run_config if isinstance(ctx, ToolContext) else None
        group = (config and config.group_id) or getattr(get_current_trace(), "group_id", None)
        conversation = _notes(ctx).setdefault("conversation", group or uuid.uuid4().hex)
        call = self._bridge.call(ctx, conversation, sent["key"], self._tool, sent["arguments"])
        check_same_caller(call, sent.setdefault("who", call.who))
        return call

    def _sent(self, ctx: RunContextWrapper[Any]) -> dict[str, Any]:
        calls: dict[str, Any] = _notes(ctx).setdefault(f"{self._bridge.guard.name}/{self._tool}", {})
        return calls


def _replace_rejection(ctx: RunContextWrapper[Any], agent: Any, call: GuardCall, call_id: str, text: str) -> None:
    """Have the SDK give the model this text in place of the rejection's message."""
    item = {"type": "function_call", "call_id": call_id, "name": call.tool, "arguments": json.dumps(call.arguments)}
    try:
        ctx.reject_tool(ToolApprovalItem(agent, item), rejection_message=text)
    except AgentsException as error:
        log.warning("The model is told of a rejection that did not count in the run %s. %s", call.run, error)


def _output(file: EncodedFile) -> ToolOutputImage | ToolOutputFileContent:
    url = f"data:{file.media_type};base64,{file.base64}"
    return ToolOutputImage(image_url=url) if file.is_image else ToolOutputFileContent(file_data=url, filename=file.name)


def _notes(ctx: RunContextWrapper[Any]) -> dict[str, Any]:
    """`tool_input` is the one field of a `RunState` that takes any JSON, and that is not the user's own context."""
    if ctx.tool_input is None:
        ctx.tool_input = {}
    notes: dict[str, Any] = ctx.tool_input.setdefault("surefoot", {})
    return notes
