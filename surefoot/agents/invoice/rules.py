"""Decides with no model: the main account, then the backup, then the administrator."""

import re

from surefoot.agents.common.replies import answers_to, ask_twice, give_up, one_call
from surefoot.agents.invoice.records import InvoiceRequest, Outcome
from surefoot.agents.payments.client import INSUFFICIENT_BALANCE, amounts_in
from surefoot.models import Packet, Reply

_CUSTOMER = re.compile(r"\bcustomer[-_][A-Za-z0-9_-]+|(?<=\bcustomer )(?=[A-Za-z_-]*\d)[A-Za-z0-9_-]+", re.IGNORECASE)
_WHO = "Which one customer is the invoice for? Please give the id alone, such as customer-17."
_HOW_MUCH = "What is the invoice's amount? Please give it alone, such as 120.00."


def rules(packet: Packet) -> Reply:
    if any(call.error for call in packet.calls("ask_user")):
        return give_up("The user did not give a detail that the invoice needs.")
    if packet.input is not None:
        request = InvoiceRequest.model_validate(packet.input)
        return _issue(packet, request.customer, str(request.amount), request.description or packet.goal)
    customers = [_CUSTOMER.findall(packet.goal), *(_CUSTOMER.findall(a) or a.split() for a in answers_to(packet, _WHO))]
    customer = next((found[0] for found in customers if len(set(found)) == 1), None)
    if customer is None:
        return ask_twice(packet, _WHO, "The goal does not name one customer.")
    amounts = map(amounts_in, [packet.goal, *answers_to(packet, _HOW_MUCH)])
    amount = next((found[0] for found in amounts if len(found) == 1), None)
    if amount is None:
        return ask_twice(packet, _HOW_MUCH, "The goal does not name one amount.")
    return _issue(packet, customer, str(amount), packet.goal)


def _issue(packet: Packet, customer: str, amount: str, description: str) -> Reply:
    attempts = packet.calls("issue_invoice")
    if attempts and not (attempts[-1].error == "refused" and attempts[-1].message.startswith(INSUFFICIENT_BALANCE)):
        return _report(packet)
    lookup = next(reversed(packet.calls("get_accounts")), None)
    if lookup is None or lookup.error == "stale":
        return one_call("get_accounts", "See which accounts the invoice can be issued from.")
    if lookup.error:
        return give_up(f"The accounts could not be read, so nothing was issued. {lookup.message}")
    # Use the arguments that were really sent, because the approver may have edited them, including the account.
    sent = [attempt.final_arguments for attempt in attempts]
    untried = [name for name in ("main", "backup") if all(lookup.result[name]["id"] != s["account"] for s in sent)]
    if not untried or len(attempts) > 2:
        return _escalate(packet)
    # Try the main account even if its balance looks too low, because only the service knows what it will accept.
    account = lookup.result[untried[0]]
    why = f"The {untried[0]} account has a balance of {account['balance'] or 'unknown size'}."
    invoice = sent[-1] if sent else {"customer": customer, "amount": amount, "description": description[:200]}
    why = f"{attempts[-1].message} {why}" if attempts else why
    return one_call("issue_invoice", why, **invoice | {"account": account["id"]})


def _report(packet: Packet) -> Reply:
    call = packet.calls("issue_invoice")[-1]
    if call.error in ("refused", "rejected", "already_done", "not_found"):
        return _finish(Outcome(outcome="not_issued", message=call.message))
    if call.error:
        return give_up(f"The invoice did not go as it should. {call.message}")
    if call.result is None:
        return _finish(Outcome(outcome="issued", message="A person confirmed that it was issued."))
    # Report from the result, because the approver may have edited the arguments.
    invoice = call.result
    message = f"Issued {invoice['id']} to {invoice['customer']} for {invoice['amount']}, from {invoice['account']}."
    return _finish(Outcome(outcome="issued", invoice_id=invoice["id"], message=message))


def _escalate(packet: Packet) -> Reply:
    message = " ".join(["An invoice could not be issued.", *(call.message for call in packet.calls("issue_invoice"))])
    if not packet.calls("tell_administrator"):
        return one_call("tell_administrator", "Neither account covers the invoice.", message=message)
    notice = packet.calls("tell_administrator")[-1]
    if notice.error:
        return give_up(f"{message} The administrator could not be told: {notice.message}")
    return _finish(Outcome(outcome="escalated", message=f"{message} The administrator has been told."))


def _finish(outcome: Outcome) -> Reply:
    return one_call("final_answer", "There is nothing more to try.", answer=outcome.model_dump())
