"""A guard as LangChain tools: `create_agent(model, tools(guard))`, or LangGraph's `ToolNode(tools(guard))`."""

import asyncio
import threading
import uuid
from collections import Counter, OrderedDict
from collections.abc import Callable
from dataclasses import dataclass, field
from functools import partial
from typing import Any, TypeAlias, Unpack

from surefoot.authoring.guard import Guard
from surefoot.client.calls import Outcome
from surefoot.client.views import Ask
from surefoot.core.base import Arguments
from surefoot.environment import extras
from surefoot.integrations.bridge import (
    Bridge,
    GuardCall,
    Options,
    approval_of,
    as_text,
    encoded_files,
    in_words,
    key_for,
)
from surefoot.runtime.background import background

extras.require("langchain", __name__)

from langchain_core.runnables import RunnableConfig  # noqa: E402
from langchain_core.tools import BaseTool, ToolException  # noqa: E402
from langgraph.errors import GraphInterrupt  # noqa: E402
from langgraph.func import task  # noqa: E402
from langgraph.runtime import get_runtime  # noqa: E402
from langgraph.types import interrupt  # noqa: E402

__all__ = ["tools"]

_REMEMBERED_NODES = 10_000
_HOW_TO_ANSWER = 'Resume with {"decisions": [{"type": "approve"}]}. The type can also be "edit" or "reject".'
_NAME_THE_INTERRUPT = (
    "This answer equals an earlier one, which LangGraph may have given out again, so it did not count. "
    "Resume with Command(resume={interrupt.id: answer})."
)
# Where LangGraph keeps the mapping of `Command(resume={id: answer})`, for one invocation.
_RESUME_MAP = "__pregel_resume_map"


def tools(guard: Guard, **options: Unpack[Options]) -> list[BaseTool]:
    """The guard's tools, for LangChain or LangGraph. An option that is a function is given the `RunnableConfig`.

    Args:
        pause: A call that needs approval interrupts the graph, which needs a checkpointer. By default the call waits.
        wait: Seconds to wait for a call, before the model is told that it is pending. By default there is no limit.
        run: The id of Surefoot's run. By default it is made from the guard's name and the `thread_id`.
        user: Whom the call is for.
        role: That user's role.
        tenant: That user's tenant.
        by: Who gave the answer in `Command(resume=...)`.
    """
    bridge = Bridge("tools()", guard, options)
    return [
        _GuardTool(name=tool.name, description=tool.description, args_schema=tool.parameters, bridge=bridge)
        for tool in bridge.definitions()
    ]


@dataclass
class _NodeExecution:
    """What the calls of one execution of a node share. A `ToolNode` runs them at the same time."""

    calls: Counter[str] = field(default_factory=Counter)
    asking: threading.Lock = field(default_factory=threading.Lock)
    interrupt: GraphInterrupt | None = None
    answers: list[object] = field(default_factory=list)
    has_new_answer: bool = False


_Content: TypeAlias = str | list[dict[str, str]]
_nodes: OrderedDict[object, _NodeExecution] = OrderedDict()
_nodes_lock = threading.Lock()


class _GuardTool(BaseTool):
    bridge: Any
    handle_tool_error: bool = True

    def _to_args_and_kwargs(self, tool_input: Any, tool_call_id: str | None) -> tuple[Any, dict[str, Any]]:
        # By position, so that a tool can have an argument named `config`.
        return (tool_input, tool_call_id), {}

    def _run(self, arguments: Arguments, call_id: str | None, config: RunnableConfig) -> _Content:
        call, node = self._call(arguments, call_id, config)
        outcome = background().run(self.bridge.outcome(call))
        if node and self.bridge.pauses and approval_of(outcome):
            outcome = _pause(self.bridge, call, node, config)
        return _content(outcome)

    async def _arun(self, arguments: Arguments, call_id: str | None, config: RunnableConfig) -> _Content:
        call, node = self._call(arguments, call_id, config)
        outcome = await background().submit(self.bridge.outcome(call))
        if node and self.bridge.pauses and approval_of(outcome):
            outcome = await asyncio.to_thread(_pause, self.bridge, call, node, config)
        return _content(outcome)

    def _call(
        self, arguments: Arguments, call_id: str | None, config: RunnableConfig
    ) -> tuple[GuardCall, _NodeExecution | None]:
        configurable, node = config.get("configurable", {}), None
        key = key_for(call_id, uuid.uuid4())
        if "checkpoint_ns" in configurable and (info := get_runtime().execution_info):
            # A task's id is new at each step of the graph, and the same when its node runs again after a pause.
            same = key_for(call_id, info.task_id, self.name, arguments)
            execution = info.task_id, info.node_first_attempt_time, info.node_attempt
            with _nodes_lock:
                node = _nodes.setdefault(execution, _NodeExecution())
                node.calls[same] += 1
                key = f"{same}-{node.calls[same]}"
                if len(_nodes) > _REMEMBERED_NODES:
                    _nodes.popitem(last=False)
        conversation = configurable.get("thread_id")
        return self.bridge.call(config, key if conversation is None else conversation, key, self.name, arguments), node


def _content(outcome: Outcome) -> _Content:
    if in_words(outcome):
        raise ToolException(as_text(outcome))
    blocks = [
        {"type": "image" if file.is_image else "file", "base64": file.base64, "mime_type": file.media_type}
        | ({} if file.is_image else {"filename": file.name})
        for file in encoded_files(outcome)
    ]
    return [{"type": "text", "text": as_text(outcome)}, *blocks] if blocks else as_text(outcome)


@task
def surefoot_ask(request: dict[str, Any]) -> dict[str, Any]:
    """When a node runs again, its Nth task returns what it returned the first time."""
    return request


@task
def surefoot_answer(pass_on: Callable[[], str]) -> str:
    """A task, so that an answer is passed on only once. A later resume would give it again in another person's name."""
    return pass_on()


def _pause(bridge: Bridge, call: GuardCall, node: _NodeExecution, config: RunnableConfig) -> Outcome:
    """LangGraph gives a node's Nth answer to its Nth `interrupt`, whichever call makes that.

    So the Nth request is checkpointed too, and the answer goes to the ask that the person saw.
    """
    with node.asking:
        problem = ""
        while ask := approval_of(outcome := background().run(bridge.outcome(call))):
            if node.interrupt:
                raise node.interrupt
            request = surefoot_ask(_request(ask, problem)).result()
            try:
                answer = interrupt(request)
            except GraphInterrupt as raised:
                node.interrupt = raised
                raise
            problem = surefoot_answer(partial(_pass_on_if_new, bridge, request["ask"], answer, node, config)).result()
            node.answers.append(answer)
    return outcome


def _pass_on_if_new(
    bridge: Bridge, ask: dict[str, Any], answer: object, node: _NodeExecution, config: RunnableConfig
) -> str:
    """An answer that names no interrupt stays in the checkpoint, and a later invocation gives it to the next one."""
    named = config.get("configurable", {}).get(_RESUME_MAP) or {}
    is_named = not node.has_new_answer and any(answer is each for each in named.values())
    node.has_new_answer = True
    if answer in node.answers and not is_named:
        return _NAME_THE_INTERRUPT
    return background().run(_pass_on(bridge, ask, answer, bridge.option("by", config)))


def _request(ask: Ask, problem: str) -> dict[str, Any]:
    """The form that LangChain's `HumanInTheLoopMiddleware` uses, so that the same user interfaces can show it."""
    return {
        "action_requests": [{"name": ask.tool, "args": ask.arguments, "description": ask.prompt}],
        "review_configs": [{"action_name": ask.tool, "allowed_decisions": ["approve", "edit", "reject"]}],
        "ask": ask.model_dump(mode="json"),
        "problem": problem,
    }


async def _pass_on(bridge: Bridge, ask: dict[str, Any], answer: object, by: str | None) -> str:
    """Returns why the answer did not count. It must not raise: LangGraph would replay the answer for ever."""
    match answer:
        case {"decisions": [decision]}:
            answer = decision
    match answer:
        case True | {"type": "approve"}:
            return await bridge.approve(ask["run"], ask["id"], by)
        case {"type": "edit", "edited_action": {"name": name, "args": dict(edited)}} if name == ask["tool"]:
            return await bridge.approve_edit(ask["run"], ask["id"], by, name, ask["arguments"], edited)
        case False:
            return await bridge.reject(ask["run"], ask["id"], by, None)
        case {"type": "reject", **rest}:
            return await bridge.reject(ask["run"], ask["id"], by, str(rest.get("message") or "") or None)
    return _HOW_TO_ANSWER
