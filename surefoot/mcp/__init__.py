"""MCP servers as tools: `Agent("shop", tools=[Server("orders", command=["python", "orders_server.py"])])`."""

from typing import TYPE_CHECKING

from surefoot.core.lazy import lazy_exports

if TYPE_CHECKING:
    from surefoot.mcp.server import Server as Server
else:
    __getattr__ = lazy_exports(__name__)
