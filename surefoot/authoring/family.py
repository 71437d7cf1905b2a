"""An agent's family: the agent itself, and its sub-agents at any depth."""

import contextlib
import copy
import functools
from collections.abc import Callable, Iterable, Sequence
from dataclasses import replace
from typing import Any

from pydantic import ValidationError

from surefoot.authoring.agent import Agent, check_model, check_tool_names, config_of, spec_of
from surefoot.authoring.guard import Guard
from surefoot.authoring.tool_implementation import ToolImplementation
from surefoot.core.base import compact_json, explain_errors
from surefoot.core.built_ins import built_ins
from surefoot.core.errors import DefinitionError
from surefoot.core.model_inputs import without_generated_lists
from surefoot.core.request import Request


def family_of(agent: Agent) -> list[Agent]:
    """The agent first, and then each sub-agent once."""
    below = (family_of(tool.sub_agent) for tool in tools_of([agent]).values() if tool.sub_agent)
    return list(dict.fromkeys([agent, *(member for family in below for member in family)]))


def tools_of(agents: Iterable[Agent]) -> dict[str, ToolImplementation]:
    return {name: tool for agent in agents for name, tool in config_of(agent).toolset.tools.items()}


def has_deferred_tools(agents: Iterable[Agent]) -> bool:
    """Whether some of their tools will be known only when a worker starts."""
    return any(config_of(agent).toolset.deferred for agent in agents)


def copy_agent(agent: Agent, copy_sub_agent: Callable[[Agent], Agent], **changes: Any) -> Agent:
    """A copy with those changes to its `AgentConfig`. Workers and evals must not change the user's own objects."""
    config = replace(config_of(agent), **changes)
    tools = {
        name: replace(tool, sub_agent=copy_sub_agent(tool.sub_agent)) if tool.sub_agent else tool
        for name, tool in config.toolset.tools.items()
    }
    copied = copy.copy(agent)
    copied.__surefoot__ = replace(config, toolset=replace(config.toolset, tools=tools))
    return copied


async def with_deferred_tools(agents: Sequence[Agent], stack: contextlib.AsyncExitStack) -> list[Agent]:
    """Open each source once, and return the agents. An agent with deferred tools is replaced by a copy."""
    sources = (source for agent in agents for each in family_of(agent) for source in config_of(each).toolset.deferred)
    opened = {source: await stack.enter_async_context(source.open()) for source in dict.fromkeys(sources)}

    @functools.cache
    def completed(agent: Agent) -> Agent:
        if not has_deferred_tools(family_of(agent)):
            return agent
        toolset = config_of(agent).toolset.with_opened(opened, reserved=built_ins(spec_of(agent)))
        copied = copy_agent(agent, completed, toolset=toolset)
        check_tool_names(copied)
        return copied

    return [completed(agent) for agent in agents]


def request_problem(agent: Agent, request: Request) -> str | None:
    """Why the agent cannot take the request, or None if it can."""
    if isinstance(agent, Guard) and not request.guard:
        return f"{agent.name!r} is a guard, and has no model to take a goal. Use `client.call` or `surefoot call`."
    if request.guard and not isinstance(agent, Guard):
        return f"{agent.name!r} is an agent, and takes no calls from outside. Give its tools to a Guard."
    family = family_of(agent)
    known = tools_of(family)
    # A misspelt name in `forbid` would forbid nothing. With deferred tools, the worker checks it later.
    for name in () if request.parent or has_deferred_tools(family) else [*(request.allow or ()), *request.forbid]:
        if name not in known:
            return f"Agent {agent.name!r} has no tool {name!r} to allow or forbid. It has: {', '.join(known)}."
    try:
        if adapter := config_of(agent).input:
            adapter.validate_json(compact_json(without_generated_lists(request.input)), by_name=True)
        if request.model and not (request.parent and agent.model):
            check_model(agent, request.model)
    except ValidationError as error:
        if request.input is None:
            return f"Agent {agent.name!r} needs an input ({explain_errors(error)}). Start the run with one."
        return f"The input does not fit agent {agent.name!r}: {explain_errors(error)}."
    except DefinitionError as error:
        return str(error)
    return None
