"""`invoice`: issues one invoice through an HTTP API, and tells a refusal from a fault."""

from surefoot.agents.invoice.definition import agent
from surefoot.agents.invoice.records import InvoiceRequest

__all__ = ["InvoiceRequest", "agent"]
