"""Decides with no model: find the order, look it up, propose the refund, and report what came of it."""

import re

from surefoot.agents.common.replies import answers_to, ask_twice, give_up, one_call
from surefoot.agents.payments.client import amounts_in
from surefoot.agents.refund.records import ORDER_ID, Resolution, Ticket
from surefoot.models import Packet, Reply

_WHICH_ORDER = "Which one order is this about? Please give its number."
_HOW_MUCH = "Several amounts are mentioned. How much should be refunded?"


def rules(packet: Packet) -> Reply:
    ticket = Ticket.model_validate(packet.input or {})
    text = f"{packet.goal}\n{ticket.text}".strip()
    if any(call.error for call in packet.calls("ask_user")):
        return give_up("The user did not give a detail that the refund needs.")

    named = (re.findall(ORDER_ID, answer) for answer in answers_to(packet, _WHICH_ORDER))
    order_id = ticket.order(packet.goal) or next((ids[0] for ids in named if len(set(ids)) == 1), None)
    if order_id is None:
        return ask_twice(packet, _WHICH_ORDER, "The ticket does not name one order.")

    if packet.calls("refund_order"):
        return _report(packet, order_id)
    failed_at_intake = [case for case in packet.context if case.error and ticket.order(packet.goal)]
    lookup = next(reversed(failed_at_intake + packet.calls("get_order")), None)
    if lookup is None or lookup.error == "stale":
        return one_call("get_order", "A refund rests on the order as it is now.", order_id=order_id)
    if lookup.error == "not_found":
        return _finish(Resolution(outcome="rejected", order_id=order_id, message=lookup.message))
    if lookup.error:
        return give_up(f"Order {order_id} could not be looked up, so its status is unknown. {lookup.message}")

    order = lookup.result["order"]
    asked = [ticket.amount] if ticket.amount else amounts_in(text)
    if len(asked) > 1:
        asked = next((found for found in map(amounts_in, answers_to(packet, _HOW_MUCH)) if len(found) == 1), [])
        if not asked:
            return ask_twice(packet, _HOW_MUCH, "The ticket does not name one amount.")
    why = (
        f"Order {order_id} of {order['customer']} is {order['status']} and {order['age_days']} days old, "
        f"with a total of {order['total']}. Risk flags: {', '.join(order['risk_flags']) or 'none'}."
    )
    return one_call("refund_order", why, order_id=order_id, amount=str(asked[0] if asked else order["total"]))


def _report(packet: Packet, order_id: str) -> Reply:
    call = packet.calls("refund_order")[-1]
    if call.error in ("refused", "rejected", "already_done", "not_found"):
        return _finish(Resolution(outcome="rejected", order_id=order_id, message=call.message))
    if call.error:
        return give_up(f"The refund of order {order_id} did not go as it should. {call.message}")
    if call.result is None:
        order_id = call.final_arguments["order_id"]
        return _finish(Resolution(outcome="refunded", order_id=order_id, message="A person confirmed the refund."))
    # Report from the result, because the approver may have edited the arguments.
    refund = call.result
    message = f"Refunded {refund['amount']} on order {refund['order_id']}, as {refund['id']}."
    return _finish(Resolution(outcome="refunded", order_id=refund["order_id"], message=message))


def _finish(resolution: Resolution) -> Reply:
    return one_call("final_answer", "The ticket is settled.", answer=resolution.model_dump())
