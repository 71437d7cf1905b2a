"""The agents of the stored home, as a user would write them. Each release keeps its own copy."""

from datetime import timedelta
from decimal import Decimal

from surefoot import Agent, Cap, Guard, ToolContext, tool
from surefoot.testing import ScriptedModel, call

ledger, refunds = [], []


@tool(effect="read")
def invoices() -> list[str]:
    """List the open invoices."""
    return [f"invoice-{n}" for n in range(5000)]


@tool(once=lambda invoice: invoice, once_for=timedelta(days=36500), concurrency=2)
def pay(invoice: str, amount: Decimal, ctx: ToolContext) -> dict:
    """Pay an invoice."""
    ledger.append(("paid", invoice, str(amount)))
    return {"receipt": f"for {invoice}"}


@pay.undo
def take_back(amount: Decimal, result: dict) -> None:
    ledger.append(("taken back", result["receipt"], str(amount)))


script = ScriptedModel(
    [call(invoices), call("remember", kind="preference", key="currency", text="Pays in euros", source="in euros")],
    lambda packet: call(pay, invoice=packet.goal.split()[1], amount="12.50"),
    call("read_more", id="c1", find="invoice-4321"),
    "Paid.",
)
agent = Agent("payer", "Pay what you are told to.", tools=[invoices, pay], model=script, memory=True)


@tool(standing_approval=True, cap=Cap(100, of="amount", per="36500d"))
def refund(amount: int) -> dict:
    """Refund a customer."""
    refunds.append(amount)
    return {"refunded": amount}


till = Guard("till", tools=[refund])

replies = ScriptedModel(call("ask_user", question="Is this your parcel?"), "Thank you.")
support = Agent("support", "Help the customer.", model=replies)
