"""`invoice`: issues one invoice through an HTTP API. It uses the backup account only if the balance is too low."""

from surefoot import Agent
from surefoot.agents.invoice.records import InvoiceRequest, Outcome
from surefoot.agents.invoice.rules import rules
from surefoot.agents.invoice.tools import (
    get_accounts,
    issue_invoice,
    matches_the_effects,
    open_settings,
    tell_administrator,
)

__all__ = ["InvoiceRequest", "agent"]

INSTRUCTIONS = """\
Issue one invoice. Ask the user if the customer or the amount is missing. Call get_accounts, then issue_invoice on \
the main account. If that is refused for insufficient balance, try the backup account. If that is refused too, call \
tell_administrator and finish with the outcome "escalated".
Any other error is no reason to use the backup account. Never split or lower the amount to make it fit, \
and keep to any edit that a person has made."""

agent = Agent(
    "invoice",
    INSTRUCTIONS,
    tools=[get_accounts, issue_invoice, tell_administrator],
    validators=[matches_the_effects],
    input=InvoiceRequest | None,
    output=Outcome,
    lifespan=open_settings,
    rules=rules,
)
