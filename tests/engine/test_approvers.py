"""Who must approve, and who may not."""

import pytest

from surefoot import Agent, DefinitionError, tool
from surefoot.testing import ScriptedModel, call
from tests.engine.support import Bank, shown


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


async def test_whoever_forks_a_run_or_answered_the_original_cannot_approve_the_forks_write(harness):
    bank = Bank(self_approval=False)
    model = ScriptedModel(call("ask_user", question="How much?"), call("pay", amount=5), "Paid")
    run = await harness.run(bank.agent(), "Pay", model=model, by="clerk")
    await harness.client.answer(run, run.pending[0], "5", by="buyer")
    await harness.reject(await harness.wait(run))
    fork = await harness.wait(await harness.client.fork(run, 1, writes="real", by="engineer"))
    assert (fork.started_by, fork.pending[0].not_by[:3]) == ("engineer", ["clerk", "buyer", "engineer"])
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


async def test_the_tools_approver_stands_unless_its_hook_names_another(harness):
    hooks = [None, lambda amount: True, lambda amount: "board", broken]
    tools = [Bank(name=f"pay{n}", approver="finance", approval=hook, risk="low").pay for n, hook in enumerate(hooks)]
    model = ScriptedModel([call(each, amount=5) for each in tools])
    run = await harness.run(Agent("bank", tools=tools), "Pay", model=model)
    asks = sorted((await shown(harness, run, lambda run: len(run.pending) == 4)).pending, key=lambda ask: ask.call)
    assert [(ask.approver, ask.not_by) for ask in asks] == [
        (role, []) for role in ("finance", "finance", "board", "finance")
    ]


@pytest.mark.parametrize(
    "options",
    [{"approver": "finance", "approval": False}, {"self_approval": False, "approval": False}, {"approver": 3}],
)
def test_an_approver_that_could_mean_nothing_is_refused(options):
    with pytest.raises(DefinitionError, match="approv"):
        tool(name="pay", **options)(lambda: None)


async def test_whoever_answered_a_sub_agent_cannot_approve_its_parents_write(harness):
    bank = Bank(self_approval=False)
    clerk = Agent("clerk", tools=[bank.balance], model=ScriptedModel(call("ask_user", question="Whom?"), "B"))
    model = ScriptedModel(call("clerk", goal="Find out"), call("pay", amount=5, to="B"), "Done.")
    run = await harness.run(Agent("desk", tools=[clerk, bank.pay]), "Pay", model=model, by="manager")
    await harness.client.answer(run, run.pending[0], "Me", by="buyer")
    run = await shown(harness, run, lambda run: [ask.kind for ask in run.pending] == ["approval"])
    assert run.pending[0].not_by == ["manager", "buyer"]


async def test_deploy_that_forbids_self_approval_holds_for_an_ask_that_is_open(harness):
    run = await waiting(harness, Bank(), by="clerk")
    bank = Bank(self_approval=False)
    await harness.serve(bank.agent(), ScriptedModel("", "Paid"))
    await harness.client.approve(run, run.pending[0], by="clerk")
    run = await harness.wait(run)
    assert (bank.paid, run.pending[0].not_by) == ([], ["clerk"])
    await harness.client.approve(run, run.pending[0], by="controller")
    assert (await harness.wait(run)).effects[0].approved_by == "controller"


async def test_limit_on_a_total_holds_for_writes_of_one_decision(harness):
    bank = Bank(approval=lambda amount, ctx: amount + sum(int(each.arguments["amount"]) for each in ctx.effects) > 100)
    model = ScriptedModel([call("pay", amount=60, to=name) for name in "AB"], "Paid")
    run = await harness.run(bank.agent(), "Pay", model=model)
    assert (bank.paid, [ask.call for ask in run.pending]) == ([("A", 60)], ["c2"])
    assert ((await harness.approve(run)).status, len(bank.paid)) == ("ok", 2)
