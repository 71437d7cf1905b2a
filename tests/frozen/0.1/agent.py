"""The agent of the stored home, as a user would write it. Each release keeps a copy of its own."""

from datetime import timedelta
from decimal import Decimal

from surefoot import Agent, ToolContext, tool
from surefoot.testing import ScriptedModel, call

ledger = []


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
