"""Surefoot: a durable engine for LLM agents that change things."""

from importlib import import_module
from pathlib import Path
from typing import TYPE_CHECKING

# In a checkout, `workflows/` and `activities/` stand beside this package, not in it.
_checkout = Path(__file__).parent.parent
if (_checkout / "starter.py").is_file() and (_checkout / "workflows").is_dir():
    __path__.append(str(_checkout))

if TYPE_CHECKING:
    from surefoot.authoring.agent import Agent
    from surefoot.authoring.context import ToolContext
    from surefoot.authoring.outcomes import NOT_HAPPENED, NotYet, ToolError
    from surefoot.authoring.policy import Budget, Policy
    from surefoot.authoring.tools import Tool, tool
    from surefoot.client.client import Client
    from surefoot.client.views import Receipt, Run
    from surefoot.errors import DefinitionError, SurefootError

__all__ = [
    "NOT_HAPPENED",
    "Agent",
    "Budget",
    "Client",
    "DefinitionError",
    "NotYet",
    "Policy",
    "Receipt",
    "Run",
    "SurefootError",
    "Tool",
    "ToolContext",
    "ToolError",
    "tool",
]

# Names load on first use, so that `surefoot --help` does not wait for Temporal and pydantic.
_MODULES = {
    "NOT_HAPPENED": "authoring.outcomes",
    "Agent": "authoring.agent",
    "Budget": "authoring.policy",
    "Client": "client.client",
    "DefinitionError": "errors",
    "NotYet": "authoring.outcomes",
    "Policy": "authoring.policy",
    "Receipt": "client.views",
    "Run": "client.views",
    "SurefootError": "errors",
    "Tool": "authoring.tools",
    "ToolContext": "authoring.context",
    "ToolError": "authoring.outcomes",
    "tool": "authoring.tools",
}

if not TYPE_CHECKING:

    def __getattr__(name: str) -> object:
        if name not in _MODULES:
            raise AttributeError(f"module 'surefoot' has no attribute {name!r}")
        return getattr(import_module(f"surefoot.{_MODULES[name]}"), name)
