"""The look-up and the refund, with its guards."""

from decimal import Decimal

from surefoot import NOT_HAPPENED, Change, NotYet, ToolContext, ToolError, tool
from surefoot.agents.payments.client import LONGEST_TIMEOUT, Amount, Id
from surefoot.agents.refund import policy
from surefoot.agents.refund.records import Case, Order, Refund, Resolution, Ticket


@tool(effect="read", fresh_for=300, timeout=LONGEST_TIMEOUT + 5, backoff=0.5)
async def ticket_case(ctx: ToolContext) -> Case:
    """The user, the policy, and the order that the ticket names, if it names one."""
    order_id = (ctx.input or Ticket()).order(ctx.goal)
    return _case(await _own_order(order_id, ctx) if order_id else None, ctx)


@tool(effect="read", fresh_for=300, timeout=LONGEST_TIMEOUT + 5, backoff=0.5)
async def get_order(order_id: Id, ctx: ToolContext) -> Case:
    """Look up one order, with its status, its risk flags and the refund policy.

    It cannot search: ask the user if you have no id. `not_found` means that this user has no such order. After any
    other error, the order's status is unknown.
    """
    return _case(await _own_order(order_id, ctx), ctx)


@tool(
    risk="high",
    timeout=LONGEST_TIMEOUT + 5,
    requires=[get_order],
    once=lambda order_id, ctx: ctx.deps.once_key(order_id),
)
async def refund_order(order_id: Id, amount: Amount, ctx: ToolContext) -> Refund:
    """Send money back to the customer, once a person has confirmed it.

    An order is refunded only once, so do not split a refund. `refused` gives the rule of the policy that forbids it,
    and `already_done` means that another ticket has the refund. Do not try again after either.
    """
    made = await ctx.deps.post("/refunds", order_id=order_id, amount=str(amount), reference=ctx.idempotency_key)
    return Refund.model_validate(made)


@refund_order.check
async def within_policy(order_id: str, amount: Decimal, ctx: ToolContext) -> None:
    if ctx.input and ctx.input.order_id not in (None, order_id):
        raise ToolError(f"The ticket is about order {ctx.input.order_id}, not {order_id}.")
    if objection := policy.objection(await _own_order(order_id, ctx), amount):
        raise ToolError(f"{objection} (Refund policy, version {policy.VERSION}.)")


@refund_order.preview
async def what_is_paid(order_id: str, amount: Decimal, ctx: ToolContext) -> Change:
    """This leaves out the order's age, which changes overnight."""
    order = await _own_order(order_id, ctx)
    facts = {"customer": order.customer, "total": str(order.total)}
    return Change(before=facts | {"refunded": "0.00"}, after=facts | {"refunded": f"{amount:.2f}"})


@refund_order.reconcile
async def find_refund(ctx: ToolContext) -> object:
    found = await ctx.deps.find("/refunds", ctx.idempotency_key)
    return Refund.model_validate(found) if found else NOT_HAPPENED


@refund_order.verify
async def settled(order_id: str, amount: Decimal, ctx: ToolContext) -> None:
    refund = await _recorded(ctx.idempotency_key, ctx)
    if refund.state == "pending":
        raise NotYet(f"Refund {refund.id} is pending.")
    if (refund.state, refund.order_id, refund.amount) != ("settled", order_id, amount):
        raise ToolError(f"Refund {refund.id} is {refund.state}, and for {refund.amount} on order {refund.order_id}.")


@refund_order.undo
async def reverse(result: Refund, ctx: ToolContext) -> None:
    # If somebody has already reversed the refund, reversing it again would take the money back twice.
    if (await _recorded(result.reference, ctx)).state != "reversed":
        await ctx.deps.post(f"/refunds/{result.id}/reverse", reference=ctx.idempotency_key)


@reverse.reconcile
async def find_reversal(result: Refund, ctx: ToolContext) -> object:
    return (await _recorded(result.reference, ctx)).state == "reversed" or NOT_HAPPENED


def matches_the_effects(answer: Resolution, ctx: ToolContext) -> None:
    refunded = [effect.arguments["order_id"] for effect in ctx.effects if effect.state == "done"]
    if answer.outcome == "refunded" and answer.order_id not in refunded:
        raise ValueError(f"This run has not refunded order {answer.order_id}.")


def _case(order: Order | None, ctx: ToolContext) -> Case:
    return Case(user=ctx.user, order=order, policy_version=policy.VERSION, policy=policy.SUMMARY)


async def _recorded(reference: str, ctx: ToolContext) -> Refund:
    found = await ctx.deps.find("/refunds", reference)
    if found is None:
        raise ToolError("The payments service has no record of the refund.", kind="not_found")
    return Refund.model_validate(found)


async def _own_order(order_id: str, ctx: ToolContext) -> Order:
    """Look up an order of the run's user. A run with no user is a staff run, and may read any order."""
    try:
        order = Order.model_validate(await ctx.deps.get(f"/orders/{order_id}"))
    except ToolError as error:
        if error.kind != "not_found":
            raise
    else:
        # Require the exact id. If the service also accepted "01001", that order would get a second `once` key.
        if order.id == order_id and ctx.user in (None, order.customer):
            return order
    # A missing order and another customer's order get the same error, so nobody can learn which orders exist.
    raise ToolError(f"There is no order {order_id}{' for this customer' if ctx.user else ''}.", kind="not_found")
