"""Ready-made tools, narrow by default. Each factory takes plain data and returns a list of tools."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from surefoot.toolkits.command_tools import commands
    from surefoot.toolkits.email_tools import email
    from surefoot.toolkits.file_tools import files
    from surefoot.toolkits.http_tools import http
    from surefoot.toolkits.sql_tools import sql

__all__ = ["commands", "email", "files", "http", "sql"]

_MODULES = {
    "commands": "command_tools",
    "email": "email_tools",
    "files": "file_tools",
    "http": "http_tools",
    "sql": "sql_tools",
}


def __getattr__(name: str) -> Any:
    """Import a toolkit on first use, so that one does not pay for the libraries of the others."""
    if name not in _MODULES:
        raise AttributeError(f"There is no toolkit '{name}'. The toolkits are {', '.join(__all__)}.")
    return getattr(import_module(f"{__name__}.{_MODULES[name]}"), name)
