"""`research`: answers from given URLs and files, with a source for each claim, or says what evidence is missing."""

from surefoot.agents.research.definition import agent
from surefoot.agents.research.records import Brief

__all__ = ["Brief", "agent"]
