"""The MCP server: it lists the guard's tools, and passes each call to `calls.py`."""

import asyncio
from collections.abc import Callable
from dataclasses import dataclass
from importlib.metadata import version
from typing import Any

from mcp import types
from mcp.server import Server, ServerRequestContext

from surefoot.activities.host import Host
from surefoot.authoring.agent import config_of
from surefoot.core.agent_spec import ToolDefinition
from surefoot.gateway.calls import Gateway, Identity
from surefoot.gateway.replies import INSTRUCTIONS
from surefoot.mcp.server import ListedSignature

Context = ServerRequestContext[Any, Any]


@dataclass(frozen=True)
class Origin:
    """What the transport knows of a request."""

    who: Identity
    inbox: str | None
    """The address of an inbox that the caller's user can open."""
    gave_up: Callable[[], bool] = lambda: False
    """Whether the client has cancelled the request, where the transport does not cancel the handler itself."""


def mcp_server(name: str, ready: "asyncio.Future[Gateway]", origin_of: Callable[[Context], Origin]) -> Server[Any]:
    """The handshake does not wait for `ready`, because the servers behind the gateway can take long to start."""

    async def list_tools(ctx: Context, params: types.PaginatedRequestParams | None) -> types.ListToolsResult:
        host, role = (await asyncio.shield(ready)).host, origin_of(ctx).who.role
        usable = (tool for tool in host.agent_spec.tools.values() if _is_usable(tool, role, host))
        return types.ListToolsResult(tools=[_listed(tool, host) for tool in usable])

    async def call_tool(ctx: Context, params: types.CallToolRequestParams) -> types.CallToolResult:
        gateway, origin = await asyncio.shield(ready), origin_of(ctx)
        return await gateway.call(origin.who, params.name, params.arguments or {}, origin.inbox, origin.gave_up)

    return Server(
        name, version=version("surefoot"), instructions=INSTRUCTIONS, on_list_tools=list_tools, on_call_tool=call_tool
    )


def _is_usable(tool: ToolDefinition, role: str | None, host: Host) -> bool:
    in_environment = tool.environments is None or host.agent_spec.environment in tool.environments
    return tool.offered and in_environment and (tool.roles is None or role in tool.roles)


def _listed(tool: ToolDefinition, host: Host) -> types.Tool:
    signature = config_of(host.agent).toolset.tools[tool.name].signature
    listed = dict(signature.listed) if isinstance(signature, ListedSignature) else {}
    if tool.writes:
        # A client refuses a result that does not fit this schema, and a write whose reply was lost has no result.
        listed.pop("outputSchema", None)
    listed["annotations"] = listed.get("annotations", {}) | {"readOnlyHint": not tool.writes}
    own = {"name": tool.name, "description": tool.description, "inputSchema": tool.parameters}
    return types.Tool.model_validate(listed | own)
