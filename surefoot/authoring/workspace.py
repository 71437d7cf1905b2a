"""`ctx.workspace`: the named, versioned items that a run shares with its sub-agents."""

import re
from collections.abc import Callable, Collection, Mapping, Sequence
from typing import Any

from surefoot.authoring.outcomes import ToolError
from surefoot.core.calls import ToolResult, WorkspaceItem
from surefoot.core.errors import DefinitionError

_ITEM_NAME = re.compile(r"\w[\w.-]{0,63}")
MAX_ITEMS = 32


def item_names(owner: str, names: Sequence[str]) -> list[str]:
    if isinstance(names, str) or not all(isinstance(name, str) and _ITEM_NAME.fullmatch(name) for name in names):
        raise DefinitionError(f"{owner} has the workspace items {names!r}. Pass a list of plain names.")
    return list(names)


class Workspace:
    """`ctx.workspace`. What a tool puts is kept only if its call succeeds. Values are stored as JSON."""

    def __init__(
        self,
        items: Mapping[str, WorkspaceItem] | None = None,
        load: Callable[[ToolResult], Any] = lambda result: result.value,
        writable: Collection[str] | None = None,
        pending: dict[str, object] | None = None,
        read: list[WorkspaceItem] | None = None,
    ) -> None:
        """`put` adds to `pending`, which the engine saves after the call. `get` adds to `read`."""
        self._read = [] if read is None else read
        self._items = items or {}
        self._load = load
        self._writable = writable
        self._pending = {} if pending is None else pending

    def __contains__(self, name: str) -> bool:
        return name in self._pending or name in self._items

    def get(self, name: str) -> Any:
        """The item's value. Raises a `ToolError` of the kind `not_found` if this agent has no such item."""
        if name in self._pending:
            return self._pending[name]
        if name not in self._items:
            held = ", ".join(self._items) or "nothing"
            raise ToolError(f"The workspace has no item {name!r} for this agent. It has {held}.", kind="not_found")
        self._read.append(self._items[name])
        return self._load(self._items[name].result)

    def version(self, name: str) -> int:
        """0 for an item that is not there."""
        return (self._items[name].version if name in self._items else 0) + (name in self._pending)

    def put(self, name: str, value: object) -> None:
        """Store a new version of the item. A sub-agent may put only the items in its `writes=`."""
        if not _ITEM_NAME.fullmatch(name) or len({*self._items, *self._pending, name}) > MAX_ITEMS:
            raise DefinitionError(f"A workspace holds {MAX_ITEMS} items, named with letters, digits, '_', '.' and '-'.")
        if self._writable is not None and name not in self._writable:
            raise DefinitionError(f"This sub-agent may not write the item {name!r}. List it in as_tool(writes=).")
        self._pending[name] = value
