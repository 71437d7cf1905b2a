"""`surefoot gateway`: a guard, served as an MCP server. Start at `protocol.py`."""
