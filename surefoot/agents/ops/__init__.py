"""`ops`: diagnoses the host that its worker runs on and, with approval, rotates logs and restarts services."""

from surefoot.agents.ops.definition import agent
from surefoot.agents.ops.demo import DEMO_GOAL, demo_agent

__all__ = ["DEMO_GOAL", "agent", "demo_agent"]
