"""`report`: three sub-agents fetch this week's data, find its anomalies and write a report, which is then emailed."""

from surefoot.agents.report.definition import agent

__all__ = ["agent"]
