"""Several approvers, escalation, previews, and one ask for all the writes of a decision."""

import pytest

from surefoot import Agent, Change, DefinitionError, Guard, tool
from surefoot.client.client import internals
from surefoot.testing import ScriptedModel, call
from tests.engine.support import Bank, heard, shown


async def waiting(harness, bank, *script, **options):
    model = ScriptedModel(*(script or [call("pay", amount=5)]), "Paid")
    return await harness.run(bank.agent(**options), "Pay", model=model), model


async def approve_as(harness, run, by, *roles, **changes):
    """What the HTTP API sends for a caller who holds those roles."""
    ask = (await harness.client.show(run)).pending[0]
    return await internals(harness.client).send(run.id, "approve", ask=ask.id, by=by, roles=list(roles), **changes)


async def test_each_role_needs_a_different_person(harness):
    bank = Bank(approver=["hr", "security"])
    run, _ = await waiting(harness, bank)
    [ask] = run.pending
    assert (ask.approvers, ask.waiting_for) == (["hr", "security"], ["hr", "security"])
    assert "needs a name" in (await harness.client.approve(run, ask)).reason
    first = await harness.client.approve(run, ask, by="ann")
    assert (first.status, first.reason) == ("accepted", "Another person must also approve.")
    assert "someone else" in (await harness.client.approve(run, ask, by=" Ann")).reason
    assert (await harness.wait(run)).pending[0].approved_by == ["ann"]
    assert bank.paid == []
    await harness.client.approve(run, ask, by="bo")
    assert (await harness.wait(run)).status == "ok"
    assert [row.all_approved_by async for row in harness.client.audit()] == [["ann", "bo"]]


async def test_an_edit_starts_the_count_again_and_one_rejection_ends_it(harness):
    bank = Bank(approver=["hr", "security"])
    run, model = await waiting(harness, bank)
    await approve_as(harness, run, "ann", "hr")
    assert "security" in (await approve_as(harness, run, "cy", "hr")).reason
    assert "in a new ask" in (await approve_as(harness, run, "bo", "security", arguments={"amount": 500})).reason
    [ask] = (await harness.wait(run)).pending
    assert f"a newer ask, {ask.id}" in (await harness.client.approve(run, run.pending[0], by="ann")).reason
    assert (ask.arguments["amount"], ask.approved_by, ask.waiting_for) == ("500", ["bo"], ["hr"])
    await harness.client.reject(run, ask, by="ann", reason="Too much")
    assert (await harness.wait(run)).status == "ok"
    assert (bank.paid, heard(model)["error"]["code"]) == ([], "rejected")


@pytest.mark.parametrize("approval", [True, lambda amount: amount < 100])
async def test_an_edit_can_be_made_to_need_another_person(harness, approval):
    bank = Bank(approve_own_edit=False, approval=approval)
    run, _ = await waiting(harness, bank)
    await harness.client.approve(run, run.pending[0], arguments={"amount": 500}, by="ann")
    [ask] = (await harness.wait(run)).pending
    assert "edited it" in (await harness.client.approve(run, ask, by="ann")).reason
    await harness.client.approve(run, ask, by="bo")
    await harness.wait(run)
    assert bank.paid == [("A", 500)]


async def test_with_no_worker_up_each_receipt_says_whether_the_answer_will_count(harness):
    bank = Bank(approver=["hr", "security"])
    run, model = await waiting(harness, bank)
    await harness.stop()
    client, [ask] = harness.client, run.pending
    receipts = [await client.approve(run, ask, by=name) for name in ("ann", "ann", "bo", "cy")]
    assert [each.status for each in receipts] == ["queued", "ignored", "queued", "ignored"]
    assert ("someone else" in receipts[1].reason, "by bo" in receipts[3].reason) == (True, True)
    await harness.serve(bank.agent(), model)
    assert ((await client.wait(run, asks=False)).status, len(bank.paid)) == ("ok", 1)


@pytest.mark.parametrize("rule", ["self_approval", "approve_own_edit"])
async def test_a_deploy_that_bars_an_approver_holds_for_an_ask_that_is_partly_approved(harness, rule):
    old, new = Bank(approver=["hr", "hr"]), Bank(approver=["hr", "hr"], **{rule: False})
    model = ScriptedModel(call("pay", amount=5), "Paid")
    run = await harness.run(old.agent(), "Pay", model=model, by="ann")
    await harness.client.approve(run, run.pending[0], arguments={"amount": 500}, by="ann")
    run = await harness.wait(run)
    await harness.serve(new.agent(), model)
    await harness.client.approve(run, run.pending[0], by="bo")
    [ask] = (await harness.wait(run)).pending
    assert (ask.not_by, new.paid) == (["ann"], [])
    for name in ("bo", "cy"):
        await harness.client.approve(run, ask, by=name)
    assert ((await harness.wait(run)).status, new.paid) == ("ok", [("A", 500)])


async def test_an_escalation_lets_another_role_approve(harness):
    bank = Bank(approver="clerk", escalate={0.2: "manager", "1h": "director"})
    run, _ = await waiting(harness, bank)
    assert [each.role for each in run.pending[0].escalation] == ["manager", "director"]
    async for event in harness.client.watch(run):
        if event["event"] == "escalated":
            break
    assert (await approve_as(harness, run, "dee", "director")).status == "ignored"
    await approve_as(harness, run, "max", "manager")
    assert (await harness.wait(run)).effects[0].approved_by == "max"


@pytest.mark.parametrize("options", [{"escalate": {"1 hour": "x"}}, {"escalate": {"1h": ""}}, {"approver": []}])
def test_a_wrong_option_is_refused(options):
    with pytest.raises(DefinitionError, match=next(iter(options))):
        Bank(**options)


async def test_an_approval_does_not_stand_if_the_preview_has_changed(harness):
    bank, balance = Bank(), [100]
    bank.pay.preview(lambda amount: Change(before={"balance": balance[0]}, after={"balance": balance[0] - int(amount)}))
    run, _ = await waiting(harness, bank)
    assert run.pending[0].preview.diff == ["-balance: 100", "+balance: 95"]
    balance[0] = 6
    run = await harness.approve(run)
    assert (bank.paid, run.pending[0].preview.after) == ([], {"balance": 1})
    assert "no longer what was approved" in run.pending[0].prompt
    # An edit changes the preview too, and its editor is not asked again for that.
    assert (await harness.approve(run, amount=2)).status == "ok"
    assert bank.paid == [("A", 2)]


async def test_a_guards_call_waits_for_both_people(harness):
    bank = Bank(approver=["hr", "security"])
    bank.pay.preview(lambda amount: f"Pays {amount}")
    await harness.serve(Guard("till", tools=[bank.pay]))
    outcome = await harness.client.call("till", "pay", {"amount": 5}, run=f"till-{id(bank)}", key="k", wait=0)
    run = await shown(harness, outcome.run, lambda run: run.pending)
    assert run.pending[0].preview.text == "Pays 5"
    for name in ("ann", "bo"):
        assert bank.paid == []
        await harness.client.approve(run, run.pending[0], by=name)
    assert (await harness.client.call("till", "pay", {"amount": 5}, run=run.id, key="k")).status == "done"


class Offboarding:
    def __init__(self, **options):
        self.done = []

        def write(name, **rules):
            def function(employee: str) -> None:
                self.done.append(f"{name} {employee}")

            return tool(function, name=name, **rules)

        tools = [write("note", risk="low"), write("lock"), write("wipe", approver=["hr", "security"], risk="high")]
        self.agent = Agent("offboarding", tools=tools, approve="together", **options)

    async def start(self, harness, *names):
        self.model = ScriptedModel([call(name, employee="eve") for name in names], "Done")
        return await harness.run(self.agent, "Offboard eve", model=self.model)


async def test_one_ask_covers_the_writes_of_a_decision_under_the_strictest_rule(harness):
    team = Offboarding()
    run = await team.start(harness, "note", "lock", "wipe")
    [ask] = run.pending
    assert [each.tool for each in ask.calls] == ["note", "lock", "wipe"]
    assert (ask.subject, ask.risk, ask.approvers) == ("calls", "high", ["hr", "security"])
    assert "belongs together" in team.model.packets[0].instructions
    await approve_as(harness, run, "ann", "hr")
    assert team.done == []
    await approve_as(harness, run, "bo", "security")
    assert (await harness.wait(run)).status == "ok"
    assert team.done == ["note eve", "lock eve", "wipe eve"]
    assert [row.all_approved_by async for row in harness.client.audit()] == [["ann", "bo"]] * 3


async def test_a_call_can_be_struck_out_or_edited(harness):
    team = Offboarding()
    run = await team.start(harness, "lock", "note", "wipe")
    assert "no call 'c9'" in (await approve_as(harness, run, "ann", "hr", strike=["c9"])).reason
    assert "refused" in (await approve_as(harness, run, "ann", "hr", edits={"c2": {"who": "x"}})).reason
    await approve_as(harness, run, "ann", "hr")
    await approve_as(harness, run, "bo", "security", strike=["c1"], edits={"c2": {"employee": "ev"}})
    [ask] = (await harness.wait(run)).pending
    assert ([each.call for each in ask.calls], ask.approved_by, team.done) == (["c2", "c3"], ["bo"], [])
    await approve_as(harness, run, "ann", "hr")
    assert (await harness.wait(run)).status == "ok"
    assert team.done == ["note ev", "wipe eve"]
    rows = {row.call: row async for row in harness.client.audit()}
    assert (rows["c1"].declined_by, rows["c2"].edited_from) == ("bo", {"employee": "eve"})


async def test_a_rejection_of_the_ask_runs_none_of_its_calls(harness):
    team = Offboarding()
    run = await harness.reject(await team.start(harness, "note", "lock"))
    assert (team.done, [each.error for each in run.calls]) == ([], ["rejected"] * 2)
