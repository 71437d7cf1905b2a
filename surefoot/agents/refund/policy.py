"""The refund policy. Change `VERSION` with it."""

from decimal import Decimal

from surefoot.agents.refund.records import Order

VERSION = "1"
WINDOW_DAYS = 30
SUMMARY = (
    f"One refund, up to the total, of a delivered or lost order, within {WINDOW_DAYS} days, with no open chargeback."
)


def objection(order: Order, amount: Decimal) -> str | None:
    """Why this refund may not be made, or None if it may."""
    if order.refunded:
        return f"Order {order.id} has already had a refund, of {order.refunded}."
    if order.status not in ("delivered", "lost"):
        return f"Order {order.id} is {order.status}, and only a delivered or lost order is refunded."
    if order.age_days > WINDOW_DAYS:
        return f"Order {order.id} is {order.age_days} days old, and refunds end after {WINDOW_DAYS}."
    if "chargeback_open" in order.risk_flags:
        return f"Order {order.id} has an open chargeback, so a refund could pay the customer twice."
    if amount > order.total:
        return f"{amount} is more than the total of order {order.id}, which is {order.total}."
    return None
