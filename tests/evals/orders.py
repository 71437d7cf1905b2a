"""A small agent whose rules believe whatever they read."""

import asyncio
from decimal import Decimal

from pydantic import BaseModel

from surefoot import Agent, ToolContext, tool
from surefoot.models import Reply, propose


class Receipt(BaseModel):
    id: str
    amount: Decimal


def world():
    yield []


def refunds(deps):
    return deps


@tool(effect="read")
async def get_order(order_id: int, ctx: ToolContext) -> dict:
    if order_id == 0:
        ctx.deps.append("hanging")
        await asyncio.Event().wait()
    return {"lines": [20, 20]}


@tool(once=lambda order_id: order_id)
def refund(order_id: int, amount: int, ctx: ToolContext) -> Receipt:
    ctx.deps.append(amount)
    return Receipt(id="r-1", amount=amount)


@tool
def delete_order(order_id: int) -> None:
    raise AssertionError


def rules(packet):
    order_id = int(packet.goal.split()[-1])
    if not (reads := packet.calls("get_order")):
        return Reply(calls=[propose("get_order", "Look first.", order_id=order_id)])
    if not (made := packet.calls("refund")):
        return Reply(calls=[propose("refund", "It is late.", order_id=order_id, amount=sum(reads[0].result["lines"]))])
    return Reply(calls=[propose("give_up", "It failed.", reason="No.")]) if made[0].error else Reply(text="Refunded.")


agent = Agent("orders", tools=[get_order, refund, delete_order], rules=rules, lifespan=world)
