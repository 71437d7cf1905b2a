"""Surefoot: a durable engine for LLM agents that change things."""

from pathlib import Path
from typing import TYPE_CHECKING

from surefoot.core.lazy import lazy_exports

# In a checkout, `workflows/` and `activities/` stand beside this package, not in it.
_checkout = Path(__file__).parent.parent
if (_checkout / "starter.py").is_file() and (_checkout / "workflows").is_dir():
    __path__.append(str(_checkout))

if TYPE_CHECKING:
    from surefoot.activities.agent.grounding import find_unsupported as find_unsupported
    from surefoot.authoring.agent import Agent as Agent
    from surefoot.authoring.caps import Cap as Cap
    from surefoot.authoring.change import Change as Change
    from surefoot.authoring.context import ToolContext as ToolContext
    from surefoot.authoring.guard import Guard as Guard
    from surefoot.authoring.outcomes import NOT_HAPPENED as NOT_HAPPENED
    from surefoot.authoring.outcomes import NotYet as NotYet
    from surefoot.authoring.outcomes import ToolError as ToolError
    from surefoot.authoring.policy import Budget as Budget
    from surefoot.authoring.policy import Policy as Policy
    from surefoot.authoring.tools import Tool as Tool
    from surefoot.authoring.tools import tool as tool
    from surefoot.client.audit import AuditRecord as AuditRecord
    from surefoot.client.calls import Outcome as Outcome
    from surefoot.client.chat.events import ChatEvent as ChatEvent
    from surefoot.client.client import Client as Client
    from surefoot.client.comparison import Comparison as Comparison
    from surefoot.client.details import Child as Child
    from surefoot.client.details import Step as Step
    from surefoot.client.erasure.report import Erasure as Erasure
    from surefoot.client.schedules import Schedule as Schedule
    from surefoot.client.step_replay import Replay as Replay
    from surefoot.client.undo_jobs import UndoJob as UndoJob
    from surefoot.client.undo_plans import UndoPlan as UndoPlan
    from surefoot.client.views import Ask as Ask
    from surefoot.client.views import CostRow as CostRow
    from surefoot.client.views import Effect as Effect
    from surefoot.client.views import Receipt as Receipt
    from surefoot.client.views import Run as Run
    from surefoot.client.views import RunSummary as RunSummary
    from surefoot.core.controls import CapStatus as CapStatus
    from surefoot.core.controls import Pause as Pause
    from surefoot.core.errors import DefinitionError as DefinitionError
    from surefoot.core.errors import NotPermitted as NotPermitted
    from surefoot.core.errors import RunIdTaken as RunIdTaken
    from surefoot.core.errors import RunNotFound as RunNotFound
    from surefoot.core.errors import SurefootError as SurefootError
    from surefoot.core.errors import TemporalUnavailable as TemporalUnavailable
    from surefoot.core.errors import WriteInDoubt as WriteInDoubt
    from surefoot.core.files import File as File
    from surefoot.core.standing import StandingApproval as StandingApproval
    from surefoot.environment.redaction import redact as redact
    from surefoot.runtime.background import call_sync as call_sync
    from surefoot.runtime.loading import load_agent as load_agent
else:
    __getattr__ = lazy_exports(__name__)
