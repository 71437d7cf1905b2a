"""The shop's support agent. Serve it with: surefoot worker examples/shop/support.py

With SUREFOOT_MODEL set, that model decides. Otherwise `Imitation` does.
"""

import os
import sqlite3
from collections.abc import Iterator
from contextlib import closing

from imitation import Imitation

from surefoot import NOT_HAPPENED, Agent, ToolContext, ToolError, tool

ORDERS = {
    ("kettles", "ann", "1001"): {"item": "a steel kettle", "cents": 4200},
    ("lamps", "bo", "2001"): {"item": "a desk lamp", "cents": 6500},
}
"""By tenant, customer and order."""


def database() -> Iterator[sqlite3.Connection]:
    with closing(sqlite3.connect("shop.db", isolation_level=None, check_same_thread=False)) as db:
        db.execute("CREATE TABLE IF NOT EXISTS refunds (reference TEXT PRIMARY KEY, tenant TEXT, order_id TEXT)")
        yield db


@tool(effect="read")
def get_order(order_id: str, ctx: ToolContext) -> dict[str, object]:
    """Look up one of the customer's orders."""
    # The tenant and the user come from the application. The model cannot choose them.
    if order := ORDERS.get((ctx.tenant or "", ctx.user or "", order_id)):
        return order
    raise ToolError(f"The customer has no order {order_id}.", kind="not_found")


@tool(risk="high", requires=[get_order], once=lambda order_id: order_id)
def refund(order_id: str, ctx: ToolContext) -> str:
    """Give the customer all of an order's money back."""
    ctx.deps.execute("INSERT INTO refunds VALUES (?, ?, ?)", [ctx.idempotency_key, ctx.tenant, order_id])
    return "refunded"


@refund.check
def is_the_customers(order_id: str, ctx: ToolContext) -> None:
    get_order(order_id, ctx)


@refund.reconcile
def find_refund(ctx: ToolContext) -> object:
    found = ctx.deps.execute("SELECT 1 FROM refunds WHERE reference = ?", [ctx.idempotency_key]).fetchone()
    return "refunded" if found else NOT_HAPPENED


@refund.undo
def cancel_refund(order_id: str, ctx: ToolContext) -> None:
    ctx.deps.execute("DELETE FROM refunds WHERE tenant = ? AND order_id = ?", [ctx.tenant, order_id])


agent = Agent(
    "support",
    instructions="You are a shop's support agent. Look an order up before you refund it. Keep your replies short.",
    tools=[get_order, refund],
    model=os.environ.get("SUREFOOT_MODEL") or Imitation(),
    while_waiting="reply",
    lifespan=database,
)
