"""An MCP server from a client's file, which behaves as it would in that client."""

import contextlib
from collections.abc import AsyncIterator, Collection
from typing import TYPE_CHECKING, Any

import structlog

from surefoot.authoring.tools import Tool, implementation_of
from surefoot.core.errors import DefinitionError, SurefootError
from surefoot.mcp.server import Server
from surefoot.mcp.settings import ToolSettings

if TYPE_CHECKING:
    from surefoot.mcp.connection import Connection

log = structlog.get_logger("surefoot")


def left_out(server: str, error: SurefootError) -> None:
    log.warning("server left out", server=server, reason=str(error))


class ClientServer(Server):
    """`without` names the tools that are switched off. `trust_read_only` believes the server's `readOnlyHint`."""

    def __init__(self, name: str, *, without: Collection[str], trust_read_only: bool = False, **settings: Any) -> None:
        if not isinstance(trust_read_only, bool):
            raise DefinitionError("Its trust_read_only must be true or false.")
        self._without = without
        self._trust_read_only = trust_read_only
        super().__init__(name, **settings)

    @contextlib.asynccontextmanager
    async def _open(self, *, keep_replies: bool = False) -> AsyncIterator[list[Tool[..., Any]]]:
        """A server that does not start has no tools. As in a client, it does not stop the other servers."""
        async with contextlib.AsyncExitStack() as stack:
            try:
                tools = await stack.enter_async_context(super()._open(keep_replies=keep_replies))
            except SurefootError as error:
                left_out(self.name, error)
                tools = []
            yield tools

    def _tools(self, connection: "Connection", keep_replies: bool) -> list[Tool[..., Any]]:
        for name, listed in connection.session.tools.items():
            if self._trust_read_only and listed.annotations and listed.annotations.read_only_hint:
                self._settings.tools.setdefault(name, ToolSettings(effect="read"))
        hidden = {self._name_for(str(name)) for name in self._without}
        tools = [tool for tool in super()._tools(connection, keep_replies) if tool.name not in hidden]
        # While a server is left out, another server's tool can take its tool's name. An approval must not go with it.
        for tool in map(implementation_of, tools):
            tool.policy = tool.policy.model_copy(update={"version": f"{self.name} {tool.policy.version or ''}".strip()})
        return tools
