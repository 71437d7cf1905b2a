"""The invoice agent, judged by the payments service's own ledger."""

import pytest

from surefoot import SurefootError, ToolContext, ToolError
from surefoot.agents.invoice import InvoiceRequest, agent, tools
from surefoot.agents.invoice.records import Outcome
from surefoot.agents.invoice.tools import Settings, open_settings
from surefoot.agents.payments.client import INSUFFICIENT_BALANCE
from surefoot.core.messages import Effect
from tests.agents.helpers import decide

ACCOUNTS = {
    "tool": "get_accounts",
    "result": {"main": {"id": "main", "balance": "5.00"}, "backup": {"id": "backup", "balance": "900.00"}},
}


async def test_short_balance_leads_to_the_backup_with_the_edit_and_rollback_voids_that_once(service, harness):
    before = await service.get("/accounts")
    run = await harness.approve(await harness.run(agent, "Invoice customer-17 for $900"), amount="800")
    assert await service.ledger() == []
    run = await harness.approve(run)
    assert (run.status, run.answer["outcome"], run.answer["invoice_id"]) == ("ok", "issued", "inv-1")
    assert ([effect.state for effect in run.effects], run.effects[1].verified) == (["failed", "done"], True)
    events = await harness.client.trace(run)
    assert sum(event["event"] == "attempted" and event["tool"] == "issue_invoice" for event in events) == 2

    await service.fault("void", "drop_reply")
    assert (await harness.rollback(run)).effects[1].state == "undone"
    assert await service.ledger() == [("invoice", "backup", "800.00"), ("void", "inv-1", "800.00")]
    assert await service.get("/accounts") == before


async def test_timeout_is_reconciled_and_the_request_is_never_issued_twice(service, harness, monkeypatch):
    monkeypatch.setenv("SUREFOOT_INVOICE_TIMEOUT", "2")
    await service.fault("invoice", "delay_after", seconds=600)
    request = InvoiceRequest(id="r-1", customer="customer-17", amount=120)
    run = await harness.approve(await harness.run(agent, "Issue this", input=request))
    assert run.answer["outcome"] == "issued"
    assert "reconcile" in [event.get("source") for event in await harness.client.trace(run)]
    again = await harness.run(agent, "Issue this", input=request)
    assert (again.answer["outcome"], again.calls[-1].error) == ("not_issued", "already_done")
    assert await service.ledger() == [("invoice", "main", "120.00")]


@pytest.mark.parametrize(
    ("account", "customer", "earlier", "refusal"),
    [
        ("payroll", "customer-17", "failed", "only from main and backup"),
        ("main", "customer-23", "failed", "is for customer-17"),
        ("backup", "customer-17", "done", "already issued"),
    ],
)
def test_check_holds_the_invoice_to_the_request(account, customer, earlier, refusal):
    ctx = ToolContext(
        deps=Settings(None, "main", "backup"),
        input=InvoiceRequest(customer="customer-17", amount=1),
        effects=[Effect(call="c1", tool="issue_invoice", arguments={}, state=earlier)],
    )
    with pytest.raises(ToolError, match=refusal):
        tools.as_requested(account, customer, ctx)


@pytest.mark.parametrize(
    ("error", "then"), [("not_happened", "give_up"), ("unavailable", "give_up"), ("rejected", "final_answer")]
)
def test_rules_turn_to_the_backup_for_no_other_error(error, then):
    failed = {"tool": "issue_invoice", "error": error, "message": "No."}
    assert decide(agent, "Invoice customer-17 for $10", ACCOUNTS, failed)[0].tool == then


def test_rules_try_the_main_account_if_a_person_chose_the_backup_first():
    sent = {"account": "backup", "customer": "customer-17", "amount": "10.00", "description": ""}
    refused = {"tool": "issue_invoice", "error": "refused", "message": INSUFFICIENT_BALANCE, "final_arguments": sent}
    assert decide(agent, "Invoice customer-17 for $10", ACCOUNTS, refused)[0].arguments["account"] == "main"


def test_rules_report_an_invoice_whose_approval_outlasted_the_balances():
    expired = {"tool": "get_accounts", "error": "stale"}
    assert decide(agent, "Invoice customer-17 for $10", expired)[0].tool == "get_accounts"
    (final,) = decide(agent, "Invoice customer-17 for $10", expired, {"tool": "issue_invoice"})
    assert final.arguments["answer"]["outcome"] == "issued"


@pytest.mark.parametrize("outcome", ["issued", "escalated"])
def test_outcome_without_its_effect_is_refused(outcome):
    with pytest.raises(ValueError, match="needs a successful call"):
        tools.matches_the_effects(Outcome(outcome=outcome, message=""), ToolContext())


def test_rules_ask_for_what_is_missing():
    calls = []
    for text in ("customer-23", "75"):
        (asked,) = decide(agent, "Send an invoice", *calls)
        calls.append({"tool": asked.tool, "arguments": asked.arguments, "result": text})
    (proposed,) = decide(agent, "Send an invoice", *calls, ACCOUNTS)
    assert [proposed.arguments[name] for name in ("account", "customer", "amount")] == ["main", "customer-23", "75"]


@pytest.mark.parametrize(("name", "value"), [("ACCOUNT", "a/b"), ("BACKUP_ACCOUNT", "main")])
async def test_bad_setting_is_named(monkeypatch, name, value):
    monkeypatch.setenv(f"SUREFOOT_INVOICE_{name}", value)
    with pytest.raises(SurefootError, match=f"SUREFOOT_INVOICE_{name}"):
        async with open_settings():
            pass
