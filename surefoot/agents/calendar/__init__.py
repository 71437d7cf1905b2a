"""`calendar`: queries and edits one .ics file, keeps the user's standing commitments free, and sends reminders."""

from surefoot.agents.calendar.definition import agent

__all__ = ["agent"]
