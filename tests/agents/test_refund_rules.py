from decimal import Decimal

import pytest

from surefoot.agents.refund import agent, policy
from surefoot.agents.refund.records import Order
from tests.agents.helpers import decide

ORDER = {
    "id": "7",
    "customer": "customer-17",
    "status": "delivered",
    "total": "40.00",
    "refunded": "0.00",
    "age_days": 30,
    "risk_flags": [],
}
FOUND = {"tool": "get_order", "result": {"order": ORDER}}


def answered(asked, text):
    return {"tool": "ask_user", "arguments": asked.arguments, "result": text}


@pytest.mark.parametrize(
    ("changed", "amount", "objection"),
    [
        ({}, "40.01", "more than the total"),
        ({"age_days": 31}, "1", "31 days old"),
        ({"status": "shipped"}, "1", "only a delivered or lost"),
        ({"refunded": "0.01"}, "1", "already had a refund"),
        ({"risk_flags": ["chargeback_open"]}, "1", "chargeback"),
    ],
)
def test_policy_allows_up_to_its_limits_and_no_further(changed, amount, objection):
    assert policy.objection(Order(**ORDER), Decimal(40)) is None
    assert objection in policy.objection(Order(**ORDER | changed), Decimal(amount))


@pytest.mark.parametrize(
    ("goal", "ticket", "amount"),
    [
        ("Refund order 7", None, "40.00"),
        ("Refund $12.50 of order #7", None, "12.50"),
        ("Handle this", {"text": "Order no. 7 cost $40", "amount": "5"}, "5.00"),
    ],
)
def test_amount_is_what_was_asked_for_or_else_the_total(goal, ticket, amount):
    (proposed,) = decide(agent, goal, FOUND, input=ticket)
    assert (proposed.tool, proposed.arguments["order_id"], proposed.arguments["amount"]) == (
        "refund_order",
        "7",
        amount,
    )


def test_it_asks_which_of_two_amounts():
    goal = "Order 7 cost $40 and the $9 part broke"
    (asked,) = decide(agent, goal, FOUND)
    assert decide(agent, goal, FOUND, answered(asked, "9"))[0].arguments["amount"] == "9"


def test_it_asks_twice_for_the_order_and_then_gives_up():
    goal = "Refund order 7 or order 8"
    (asked,) = decide(agent, goal)
    assert decide(agent, goal, answered(asked, "no idea"))[0].tool == "ask_user"
    assert decide(agent, goal, answered(asked, "no idea"), answered(asked, "either"))[0].tool == "give_up"


def test_refusal_becomes_the_reason_and_a_failed_verification_is_no_refund():
    (final,) = decide(agent, "Refund order 7", FOUND, {"tool": "refund_order", "error": "refused", "message": "Old."})
    assert final.arguments["answer"] == {"outcome": "rejected", "order_id": "7", "message": "Old."}
    unverified = {"tool": "refund_order", "error": "verification_failed", "result": {}}
    assert decide(agent, "Refund order 7", FOUND, unverified)[0].tool == "give_up"


def test_look_up_that_has_expired_is_made_again_unless_the_refund_is_made():
    expired = {"tool": "get_order", "error": "stale"}
    assert decide(agent, "Refund order 7", expired)[0].tool == "get_order"
    made = {"tool": "refund_order", "result": {"id": "re-1", "order_id": "7", "amount": "40.00"}}
    assert decide(agent, "Refund order 7", expired, made)[0].arguments["answer"]["outcome"] == "refunded"
