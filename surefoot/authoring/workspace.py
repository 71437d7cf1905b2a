"""`ctx.workspace`: the named, versioned items that a run shares with its sub-agents."""

import re
from collections.abc import Callable, Collection, Mapping
from typing import Any

from surefoot.authoring.outcomes import ToolError
from surefoot.core.entries import ToolResult, WorkspaceItem
from surefoot.core.errors import DefinitionError

ITEM_NAME = re.compile(r"\w[\w.-]{0,63}")
MAX_ITEMS = 32


class Workspace:
    """What a tool puts is kept only if its call succeeds. Values are stored as JSON."""

    def __init__(
        self,
        items: Mapping[str, WorkspaceItem] | None = None,
        load: Callable[[ToolResult], Any] = lambda result: result.value,
        writable: Collection[str] | None = None,
    ) -> None:
        self._items = items or {}
        self._load = load
        self._writable = writable
        self._put: dict[str, object] = {}

    def __contains__(self, name: str) -> bool:
        return name in self._put or name in self._items

    def get(self, name: str) -> Any:
        if name in self._put:
            return self._put[name]
        if name not in self._items:
            held = ", ".join(self._items) or "nothing"
            raise ToolError(f"The workspace has no item {name!r} for this agent. It has {held}.", kind="not_found")
        return self._load(self._items[name].result)

    def version(self, name: str) -> int:
        """0 for an item that is not there."""
        return (self._items[name].version if name in self._items else 0) + (name in self._put)

    def put(self, name: str, value: object) -> None:
        if not ITEM_NAME.fullmatch(name) or len({*self._items, *self._put, name}) > MAX_ITEMS:
            raise DefinitionError(f"A workspace holds {MAX_ITEMS} items, named with letters, digits, '_', '.' and '-'.")
        if self._writable is not None and name not in self._writable:
            raise DefinitionError(f"This sub-agent may not write the item {name!r}. List it in as_tool(writes=).")
        self._put[name] = value
