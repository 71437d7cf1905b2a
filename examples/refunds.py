"""A small agent with all four hooks, and a client that approves it. Try: python examples/refunds.py

It runs on its own rules. With SUREFOOT_MODEL set, that model decides instead.
"""

import asyncio
import sqlite3
from collections.abc import Iterator
from contextlib import closing

from pydantic import BaseModel

from surefoot import NOT_HAPPENED, Agent, Client, ToolContext, ToolError, tool
from surefoot.models import Packet, Reply, propose


class Refund(BaseModel):
    reference: str
    cents: int


def database() -> Iterator[sqlite3.Connection]:
    with closing(sqlite3.connect(":memory:", isolation_level=None, check_same_thread=False)) as db:
        db.executescript(
            "CREATE TABLE orders (id TEXT, cents INT); INSERT INTO orders VALUES ('7', 4200);"
            "CREATE TABLE refunds (reference TEXT, order_id TEXT, cents INT)"
        )
        yield db


@tool(effect="read", fresh_for=300)
def get_order(order_id: str, ctx: ToolContext) -> dict[str, int]:
    """Look up what was paid for an order, in cents."""
    if row := ctx.deps.execute("SELECT cents FROM orders WHERE id = ?", [order_id]).fetchone():
        return {"cents": row[0]}
    raise ToolError(f"There is no order {order_id}.", kind="not_found")


@tool(risk="high", requires=[get_order])
def refund(order_id: str, cents: int, ctx: ToolContext) -> Refund:
    """Send money back to the customer. Not for store credit."""
    ctx.deps.execute("INSERT INTO refunds VALUES (?, ?, ?)", [ctx.idempotency_key, order_id, cents])
    return Refund(reference=ctx.idempotency_key, cents=cents)


@refund.check
def within_the_total(order_id: str, cents: int, ctx: ToolContext) -> None:
    if not 0 < cents <= get_order(order_id, ctx)["cents"]:
        raise ToolError("That is not between one cent and the order's total.")


@refund.reconcile
def find_refund(ctx: ToolContext) -> object:
    row = ctx.deps.execute("SELECT cents FROM refunds WHERE reference = ?", [ctx.idempotency_key]).fetchone()
    return Refund(reference=ctx.idempotency_key, cents=row[0]) if row else NOT_HAPPENED


@refund.verify
def recorded(result: Refund, ctx: ToolContext) -> bool:
    return find_refund(ctx) == result


@refund.undo(idempotent=True)
def reverse(result: Refund, ctx: ToolContext) -> None:
    ctx.deps.execute("DELETE FROM refunds WHERE reference = ?", [result.reference])


def rules(packet: Packet) -> Reply:
    order_id, calls = packet.goal.split()[-1], packet.calls()
    if not calls:
        return Reply(calls=[propose("get_order", "See what was paid.", order_id=order_id)])
    if calls[-1].error:
        return Reply(calls=[propose("give_up", "That failed.", reason=calls[-1].message)])
    if calls[-1].tool == "get_order":
        return Reply(calls=[propose("refund", "The whole order is owed.", order_id=order_id, **calls[-1].result)])
    return Reply(text=f"Refunded {calls[-1].result['cents']} cents.")


agent = Agent("shop", "Refund orders that are owed.", tools=[get_order, refund], lifespan=database, rules=rules)


async def main() -> None:
    client = await Client.connect()
    async with client.serving(agent):
        run = await client.wait(await client.start(agent, "Refund order 7"))
        for ask in run.pending:
            print(ask.prompt)
            await client.approve(run, ask, arguments={"cents": 4000}, by="example")
        run = await client.wait(run)
        print(run.status, run.answer, run.link)


if __name__ == "__main__":
    asyncio.run(main())
