"""`incident`: finds the cause of an outage, and lets an operator restart the service."""

from surefoot.agents.incident.definition import agent

__all__ = ["agent"]
