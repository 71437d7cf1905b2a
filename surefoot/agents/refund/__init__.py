"""`refund`: handles a support ticket. The policy is code, a person confirms, and an order is refunded once."""

from surefoot.agents.refund.definition import agent
from surefoot.agents.refund.records import Ticket

__all__ = ["Ticket", "agent"]
