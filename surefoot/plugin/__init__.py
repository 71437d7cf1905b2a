"""Surefoot in a Temporal worker of your own, and agents as children of your workflows.

See docs/guides/own-worker.md.
"""

from surefoot.plugin.calls import call_tool
from surefoot.plugin.child import Ending, run_agent
from surefoot.plugin.worker import SurefootPlugin

__all__ = ["Ending", "SurefootPlugin", "call_tool", "run_agent"]
