"""MCP servers as tools: `Agent("shop", tools=[Server("orders", command=["python", "orders_server.py"])])`."""

from surefoot.mcp.server import Server

__all__ = ["Server"]
