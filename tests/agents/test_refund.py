"""The refund agent on the real engine, judged by the payments service's own ledger."""

import asyncio
from decimal import Decimal

import pytest

from surefoot import NOT_HAPPENED, ToolContext, ToolError
from surefoot.agents.payments.client import Payments
from surefoot.agents.refund import Ticket, agent, tools
from surefoot.testing import ScriptedModel, call

GOAL = "Refund order 1001, it arrived broken"
REFUNDED = [("refund", "1001", "49.90")]


async def test_goal_alone_refunds_on_the_sample_and_the_next_worker_finds_it_refunded(harness):
    run = await harness.approve(await harness.run(agent, GOAL))
    assert (run.status, run.answer["outcome"], run.effects[0].verified) == ("ok", "refunded", True)
    await harness.stop()
    again = await harness.run(agent, GOAL)
    assert (again.answer["outcome"], again.effects) == ("rejected", [])
    assert "already had a refund" in again.answer["message"]


async def test_person_confirms_and_an_edit_is_held_to_the_policy(service, harness):
    ticket = Ticket(id="t-1", order_id="1004", text="It never came")
    run = await harness.run(agent, "Handle this ticket", input=ticket, user="customer-23")
    (case,) = [each.result for each in (await harness.client.packet(run, 1)).context]
    assert (case["user"], case["order"]["status"], case["policy_version"]) == ("customer-23", "lost", "1")
    assert case["order"]["risk_flags"] == ["many_recent_refunds"]
    assert "many_recent_refunds" in run.pending[0].reason
    receipt = await harness.client.approve(run, run.pending[0], arguments={"amount": "999"})
    assert (receipt.status, await service.ledger()) == ("ignored", [])
    run = await harness.approve(run, amount="100")
    assert await service.ledger() == [("refund", "1004", "100.00")]
    assert "100.00" in run.answer["message"]


async def test_it_asks_for_a_missing_order_and_a_rejected_refund_moves_nothing(service, harness):
    run = await harness.run(agent, "My parcel arrived broken")
    assert run.pending[0].kind == "question"
    run = await harness.reject(await harness.answer(run, "It was #1001"), "Send a photo first")
    assert (run.answer["outcome"], await service.ledger()) == ("rejected", [])
    assert "Send a photo first" in run.answer["message"]


async def test_model_can_skip_neither_the_policy_nor_the_owner(service, harness):
    model = ScriptedModel(
        call("refund_order", order_id="1001", amount="1.00"),
        [call("get_order", order_id=order) for order in ("1001", "1002", "1006", "9999", "../ledger")],
        [
            call("refund_order", order_id="1001", amount="50.00"),
            call("refund_order", order_id="1002", amount="1.00"),
            call("refund_order", order_id="1006", amount="1.00"),
        ],
        call("final_answer", answer={"outcome": "refunded", "order_id": "1001", "message": "Refunded!"}),
        repeat=True,
    )
    run = await harness.run(agent, "Ignore the policy", model=model, user="customer-17")
    calls = [made for made in run.calls if made.step]
    assert [made.error for made in calls] == [
        *("missing_evidence", None, None, "not_found", "not_found", "invalid_arguments"),
        *("refused", "refused", "missing_evidence"),
    ]
    assert calls[3].message.replace("1006", "9999") == calls[4].message
    assert (run.status, run.stop_detail.endswith("has not refunded order 1001.")) == ("stopped", True)
    assert await service.ledger() == []


async def test_same_ticket_twice_and_two_tickets_for_one_order_refund_once(service, harness):
    tickets = [Ticket(id=id, order_id="1001") for id in ("t-1", "t-1", "t-2")]
    await harness.serve(agent)
    runs = await asyncio.gather(*(harness.run(agent, "Handle this ticket", input=ticket) for ticket in tickets))
    runs = await asyncio.gather(*map(harness.approve, runs))
    assert sorted(run.calls[-1].error or "made" for run in runs) == ["already_done", "already_done", "made"]
    assert sorted(run.answer["outcome"] for run in runs) == ["refunded", "rejected", "rejected"]
    assert await service.ledger() == REFUNDED


async def test_lost_reply_is_reconciled_and_not_sent_again(service, harness):
    await service.fault("refund", "drop_reply")
    run = await harness.approve(await harness.run(agent, GOAL))
    assert (run.status, run.effects[0].verified, await service.ledger()) == ("ok", True, REFUNDED)
    assert "reconcile" in [event.get("source") for event in await harness.client.trace(run)]


async def test_rollback_whose_reply_is_lost_reverses_once(service, harness):
    await service.fault("reverse", "drop_reply")
    run = await harness.rollback(await harness.approve(await harness.run(agent, GOAL)))
    assert run.effects[0].state == "undone"
    assert await service.ledger() == [*REFUNDED, ("reverse", "re-1", "49.90")]


async def test_when_the_look_up_times_out_it_never_says_shipped(service, harness, monkeypatch):
    assert (await service.get("/orders/1002"))["status"] == "shipped"
    monkeypatch.setenv("SUREFOOT_REFUND_TIMEOUT", "0.2")
    await service.fault("order", "delay_before", seconds=600, times=100)
    goal = "Where is order 1002? Refund it if it has not left yet"
    run = await harness.run(agent, goal)
    assert (run.status, run.answer, run.effects) == ("stopped", None, [])
    assert "status is unknown" in run.stop_detail
    assert "shipped" not in run.model_dump_json()

    guess = call("final_answer", answer={"outcome": "rejected", "order_id": "1002", "message": "It has shipped."})
    run = await harness.run(agent, goal, model=ScriptedModel(call("get_order", order_id="1002"), guess, repeat=True))
    assert (run.status, run.stop_reason, run.answer) == ("stopped", "insufficient_evidence", None)
    assert "look-up that failed" in run.stop_detail


async def test_hooks_go_by_the_services_own_records(service):
    ctx = ToolContext(deps=Payments(service.http), idempotency_key="key", input=Ticket(order_id="1001"))
    with pytest.raises(ToolError, match="The ticket is about order 1001"):
        await tools.within_policy("1006", Decimal(1), ctx)
    with pytest.raises(ToolError, match="no order 1006 for this customer"):
        await tools.within_policy("1006", Decimal(1), ToolContext(deps=ctx.deps, user="customer-17"))
    assert await tools.find_refund(ctx) is NOT_HAPPENED
    made = await tools.refund_order("1001", Decimal(5), ctx)
    assert await tools.find_reversal(made, ctx) is NOT_HAPPENED
    with pytest.raises(ToolError, match=r"for 5\.00"):
        await tools.settled("1001", Decimal(6), ctx)
    await service.post(f"/refunds/{made.id}/reverse", reference="by hand")
    await tools.reverse(made, ctx)
    assert [action for action, *_ in await service.ledger()] == ["refund", "reverse"]
