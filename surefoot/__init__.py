"""Surefoot: a durable engine for LLM agents that change things."""

from pathlib import Path
from typing import TYPE_CHECKING

from surefoot.core.lazy import lazy_exports

# In a checkout, `workflows/` and `activities/` stand beside this package, not in it.
_checkout = Path(__file__).parent.parent
if (_checkout / "starter.py").is_file() and (_checkout / "workflows").is_dir():
    __path__.append(str(_checkout))

if TYPE_CHECKING:
    from surefoot.activities.agent.grounding import find_unsupported
    from surefoot.authoring.agent import Agent
    from surefoot.authoring.context import ToolContext
    from surefoot.authoring.outcomes import NOT_HAPPENED, NotYet, ToolError
    from surefoot.authoring.policy import Budget, Policy
    from surefoot.authoring.tools import Tool, tool
    from surefoot.client.audit import AuditRecord
    from surefoot.client.client import Client
    from surefoot.client.comparison import Comparison
    from surefoot.client.details import Child, Step
    from surefoot.client.schedules import Schedule
    from surefoot.client.step_replay import Replay
    from surefoot.client.views import Ask, Effect, Receipt, Run, RunSummary
    from surefoot.core.errors import DefinitionError, RunIdTaken, RunNotFound, SurefootError, TemporalUnavailable
    from surefoot.environment.redaction import redact
    from surefoot.runtime.loading import load_agent
else:
    __getattr__ = lazy_exports(
        __name__,
        {
            "activities.agent.grounding": ["find_unsupported"],
            "authoring.agent": ["Agent"],
            "authoring.context": ["ToolContext"],
            "authoring.outcomes": ["NOT_HAPPENED", "NotYet", "ToolError"],
            "authoring.policy": ["Budget", "Policy"],
            "authoring.tools": ["Tool", "tool"],
            "client.audit": ["AuditRecord"],
            "client.client": ["Client"],
            "client.comparison": ["Comparison"],
            "client.details": ["Child", "Step"],
            "client.step_replay": ["Replay"],
            "client.schedules": ["Schedule"],
            "client.views": ["Ask", "Effect", "Receipt", "Run", "RunSummary"],
            "core.errors": ["DefinitionError", "RunIdTaken", "RunNotFound", "SurefootError", "TemporalUnavailable"],
            "environment.redaction": ["redact"],
            "runtime.loading": ["load_agent"],
        },
    )

__all__ = [
    "NOT_HAPPENED",
    "Agent",
    "Ask",
    "AuditRecord",
    "Budget",
    "Child",
    "Client",
    "Comparison",
    "DefinitionError",
    "Effect",
    "NotYet",
    "Policy",
    "Receipt",
    "Replay",
    "Run",
    "RunIdTaken",
    "RunNotFound",
    "RunSummary",
    "Schedule",
    "Step",
    "SurefootError",
    "TemporalUnavailable",
    "Tool",
    "ToolContext",
    "ToolError",
    "find_unsupported",
    "load_agent",
    "redact",
    "tool",
]
