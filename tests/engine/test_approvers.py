"""Who must approve, and who may not."""

import pytest

from surefoot import Agent, DefinitionError, tool
from surefoot.testing import ScriptedModel, call
from tests.engine.support import Bank


async def waiting(harness, bank, **request):
    return await harness.run(bank.agent(), "Pay", model=ScriptedModel(call("pay", amount=5), "Paid"), **request)


async def test_nobody_who_asked_for_the_run_can_approve_it(harness):
    bank = Bank(self_approval=False, risk="low")
    run = await waiting(harness, bank, by="clerk", user="customer-7")
    [ask] = run.pending
    assert (run.started_by, ask.not_by) == ("clerk", ["clerk", "customer-7"])
    for name in ("clerk", " Clerk ", "customer-7", None):
        receipt = await harness.client.approve(run, ask, by=name)
        assert receipt.status == "ignored"
        assert "someone other than clerk, customer-7" in receipt.reason
    assert bank.paid == []
    assert (await harness.client.approve(run, ask, by="controller")).status == "accepted"
    assert (await harness.wait(run)).effects[0].approved_by == "controller"


async def test_whoever_forks_a_run_cannot_approve_the_forks_write(harness):
    bank = Bank(self_approval=False)
    run = await waiting(harness, bank, by="clerk")
    await harness.client.reject(run, run.pending[0], by="controller")
    await harness.wait(run)
    fork = await harness.wait(await harness.client.fork(run, 1, writes="real", by="engineer"))
    assert (fork.started_by, fork.pending[0].not_by) == ("engineer", ["clerk", "engineer"])
    assert (await harness.client.approve(fork, fork.pending[0], by="engineer")).status == "ignored"
    assert bank.paid == []


async def test_the_requester_can_still_reject(harness):
    bank = Bank(self_approval=False)
    run = await waiting(harness, bank, by="clerk")
    assert (await harness.client.reject(run, run.pending[0], by="clerk")).status == "accepted"


async def test_whoever_told_the_parent_anything_cannot_approve_its_sub_agents_write(harness):
    bank = Bank(self_approval=False)
    below = bank.agent(model=ScriptedModel(call("pay", amount=5), "Paid"))
    script = [call("ask_user", question="How much?"), "Noted", call("bank", goal="Pay 5"), "Done"]
    run = await harness.run(Agent("desk", tools=[below]), "Pay", model=ScriptedModel(*script), by="clerk")
    await harness.client.answer(run, run.pending[0], "5", by="buyer")
    await harness.wait(run)
    await harness.client.send(run, "Go on", by="manager")
    [ask] = (await harness.wait(run)).pending
    assert ask.not_by == ["clerk", "buyer", "manager"]
    assert (await harness.client.approve(run, ask, by="manager")).status == "ignored"


def broken(amount):
    raise RuntimeError("no rules today")


@pytest.mark.parametrize(
    ("approval", "role"),
    [(None, "finance"), (lambda amount: True, "finance"), (lambda amount: "board", "board"), (broken, "finance")],
)
async def test_the_tools_approver_stands_unless_its_hook_names_another(harness, approval, role):
    run = await waiting(harness, Bank(approver="finance", approval=approval, risk="low"))
    assert [(ask.approver, ask.not_by) for ask in run.pending] == [(role, [])]


@pytest.mark.parametrize(
    "options",
    [{"approver": "finance", "approval": False}, {"self_approval": False, "approval": False}, {"approver": 3}],
)
def test_an_approver_that_could_mean_nothing_is_refused(options):
    with pytest.raises(DefinitionError, match="approv"):
        tool(name="pay", **options)(lambda: None)
