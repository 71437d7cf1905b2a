"""The tools that one task queue serves. Nothing here knows of a model."""

from collections import Counter
from collections.abc import Callable, Collection, Iterable, Mapping, Sequence
from contextlib import AbstractAsyncContextManager
from dataclasses import dataclass, replace
from typing import Any, Protocol, Self, runtime_checkable

from surefoot.authoring.tool_implementation import ToolImplementation
from surefoot.authoring.tools import Tool, implementation_of
from surefoot.core.agent_spec import ToolDefinition
from surefoot.core.errors import DefinitionError
from surefoot.core.sources import problem_with_sources, with_tools_renamed


@dataclass(frozen=True, eq=False)
class DeferredTools:
    """Tools that are known only once a worker starts. Each worker calls `open`, and stays in it while it serves."""

    name: str
    may_write: bool
    open: Callable[[], AbstractAsyncContextManager[Sequence[Tool[..., Any]]]]
    open_for_gateway: Callable[[], AbstractAsyncContextManager[Sequence[Tool[..., Any]]]] | None = None
    """Like `open`, but each result also holds the server's own reply, which the gateway passes on."""


@runtime_checkable
class ToolSource(Protocol):
    """An entry of `tools=[...]` that stands for several tools, such as an MCP server."""

    name: str
    __surefoot_source__: DeferredTools


@dataclass(frozen=True)
class Toolset:
    owner: str
    """Whose tools they are, as errors say it."""
    tools: Mapping[str, ToolImplementation]
    """By name. It includes the tools that only the engine calls, such as fallbacks."""
    deferred: tuple[DeferredTools, ...]
    """The MCP servers and the like that have not been opened yet."""
    opened_names: tuple[str, ...] = ()

    @classmethod
    def of(cls, owner: str, listed: Sequence[object]) -> Self:
        for item in listed:
            if not isinstance(item, Tool | ToolSource):
                what = getattr(item, "__name__", None) or getattr(item, "name", item)
                raise DefinitionError(
                    f"{owner} lists {what!r}, which is not a tool. Decorate it with @tool, above any other decorator."
                )
            if listed.count(item) > 1:
                raise DefinitionError(f"{owner} lists the tool {item.name!r} twice. Remove one.")
        deferred = tuple(item.__surefoot_source__ for item in listed if isinstance(item, ToolSource))
        return cls(owner, {}, deferred).adding(implementation_of(item) for item in listed if isinstance(item, Tool))

    @property
    def may_write(self) -> bool:
        return any(tool.policy.writes for tool in self.tools.values()) or any(each.may_write for each in self.deferred)

    def definitions(self, listed: Iterable[Tool[..., Any]]) -> dict[str, ToolDefinition]:
        """A caller is offered the `listed` tools and the opened tools. Only the engine calls the others."""
        offered = {*(implementation_of(tool).name for tool in listed), *self.opened_names}
        return {
            name: tool.definition().model_copy(update={"offered": name in offered}) for name, tool in self.tools.items()
        }

    def adding(self, added: Iterable[ToolImplementation]) -> Self:
        """A copy that also has these tools and their fallbacks."""
        tools = dict(self.tools)
        tool: ToolImplementation | None
        for tool in added:
            while tool:
                if tools.setdefault(tool.name, tool) is not tool:
                    raise DefinitionError(f"{self.owner} has two tools named {tool.name!r}. Give one another name=.")
                tool = tool.fallback
        return replace(self, tools=tools)

    def with_opened(self, opened: Mapping[DeferredTools, Sequence[Tool[..., Any]]], reserved: Collection[str]) -> Self:
        """A copy that has the sources' tools. A name that is reserved or used twice gets its source's name in front."""
        uses = Counter([*self.tools, *reserved, *(tool.name for source in self.deferred for tool in opened[source])])
        found = []
        for source in self.deferred:
            names = {tool.name: f"{source.name}_{tool.name}" for tool in opened[source] if uses[tool.name] > 1}
            found += [_renamed(implementation_of(tool), names) for tool in opened[source]]
        return replace(self.adding(found), deferred=(), opened_names=tuple(tool.name for tool in found))

    def check_requires(self, required: Iterable[str]) -> None:
        """Each name in `required`, `requires` or `sources` must be a tool. This waits until MCP servers are opened."""
        wanted = {*required, *(name for tool in self.tools.values() for name in tool.policy.requires)}
        for name in () if self.deferred else wanted - self.tools.keys():
            raise DefinitionError(f"{self.owner} requires {name!r}, or a tool of its does. Add that to its tools.")
        definitions = {name: tool.policy for name, tool in self.tools.items()}
        outputs = {name: tool.signature.returned for name, tool in self.tools.items()}
        for tool in () if self.deferred else definitions.values():
            if problem := problem_with_sources(tool, definitions, outputs):
                raise DefinitionError(f"In {self.owner}, tool {tool.name!r} {problem}")


def _renamed(tool: ToolImplementation, names: Mapping[str, str]) -> ToolImplementation:
    # Return a copy, because another agent may share the source and have no clash.
    requires = [names.get(name, name) for name in tool.policy.requires]
    changes = {"requires": requires, "sources": with_tools_renamed(tool.policy.sources, names)}
    return replace(tool, policy=tool.policy.model_copy(update={"name": names.get(tool.name, tool.name), **changes}))
