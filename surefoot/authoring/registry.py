"""An agent's tools: what it lists, what the engine calls besides, and what its sources add on a worker."""

import contextlib
import copy
from collections.abc import Callable, Iterable, Sequence
from typing import TYPE_CHECKING, Any

from surefoot.authoring.sources import ToolSource, uniquely_named
from surefoot.authoring.subagents import SubAgent
from surefoot.authoring.tools import Tool
from surefoot.core.built_ins import built_ins
from surefoot.core.errors import DefinitionError

if TYPE_CHECKING:
    from surefoot.authoring.agent import Agent


def sort_out(owner: str, listed: Sequence[object]) -> tuple[tuple[Tool[..., Any], ...], tuple[ToolSource, ...]]:
    for item in listed:
        if not isinstance(item, Tool | ToolSource):
            what = getattr(item, "__name__", item)
            raise DefinitionError(
                f"{owner} lists {what!r}, which is not a tool. Decorate it with @tool, above any other decorator."
            )
        if listed.count(item) > 1:
            raise DefinitionError(f"{owner} lists the tool {item.name!r} twice. Remove one.")
    tools = tuple(item for item in listed if isinstance(item, Tool))
    return tools, tuple(item for item in listed if isinstance(item, ToolSource))


def provider(owner: str, function: Callable[..., Any]) -> Tool[..., Any]:
    made = function if isinstance(function, Tool) else Tool(function, {"effect": "read"})
    if made._policy.writes or made._signature.required:
        raise DefinitionError(
            f"{owner} has the context provider {made.name!r}, which writes or needs arguments. "
            "Make it a read that takes only `ctx`."
        )
    return made


def with_fallbacks(owner: str, tools: Iterable[Tool[..., Any]]) -> dict[str, Tool[..., Any]]:
    registry: dict[str, Tool[..., Any]] = {}
    for listed in tools:
        item: Tool[..., Any] | None = listed
        while item:
            if registry.setdefault(item.name, item) is not item:
                raise DefinitionError(f"{owner} has two tools named {item.name!r}. Give one another name=.")
            item = item._fallback
    return registry


async def with_source_tools(agents: Sequence["Agent"], stack: contextlib.AsyncExitStack) -> list["Agent"]:
    """The agents as one worker serves them: where a family has sources, copies that hold the sources' tools."""
    opened: dict[ToolSource, Sequence[Tool[..., Any]]] = {}
    made: dict[Agent, Agent] = {}

    def adopt(tool: Tool[..., Any]) -> Tool[..., Any]:
        if isinstance(tool, SubAgent):
            tool = copy.copy(tool)
            tool.agent = equip(tool.agent)
        return tool

    def equip(agent: "Agent") -> "Agent":
        if not any(member._sources for member in agent._family()):
            return agent
        if agent not in made:
            taken = [*agent._registry, *built_ins(agent._agent_spec("", 0))]
            found = uniquely_named({source: opened[source] for source in agent._sources}, taken)
            made[agent] = complete = copy.copy(agent)
            complete.tools, complete._sources = (*map(adopt, agent.tools), *found), ()
            complete._registry = with_fallbacks(agent._owner, (*complete.tools, *agent._providers))
            complete._check_names()
        return made[agent]

    for source in dict.fromkeys(source for agent in agents for each in agent._family() for source in each._sources):
        opened[source] = await stack.enter_async_context(source._open())
    return [equip(agent) for agent in agents]
