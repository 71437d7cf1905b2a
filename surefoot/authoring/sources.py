"""Tools that are known only once a worker starts, such as an MCP server's."""

import copy
from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from contextlib import AbstractAsyncContextManager
from typing import Any, Protocol, runtime_checkable

from surefoot.authoring.tools import Tool


@runtime_checkable
class ToolSource(Protocol):
    """An entry of `Agent(tools=[...])` that each worker opens, and keeps open while it serves."""

    name: str
    _may_write: bool

    def _open(self) -> AbstractAsyncContextManager[Sequence[Tool[..., Any]]]: ...


def uniquely_named(
    found: Mapping[ToolSource, Sequence[Tool[..., Any]]], taken: Iterable[str]
) -> tuple[Tool[..., Any], ...]:
    """The sources' tools. One whose name is taken, or is in another source too, becomes SOURCE_NAME."""
    uses = Counter([*taken, *(tool.name for tools in found.values() for tool in tools)])
    named: list[Tool[..., Any]] = []
    for source, tools in found.items():
        names = {tool.name: f"{source.name}_{tool.name}" for tool in tools if uses[tool.name] > 1}
        named += [_renamed(tool, names) for tool in tools]
    return tuple(named)


def _renamed(tool: Tool[..., Any], names: dict[str, str]) -> Tool[..., Any]:
    # A copy: in another agent that shares the source, the name may be free.
    tool = copy.copy(tool)
    tool.name = names.get(tool.name, tool.name)
    requires = [names.get(name, name) for name in tool._policy.requires]
    tool._policy = tool._policy.model_copy(update={"name": tool.name, "requires": requires})
    return tool
