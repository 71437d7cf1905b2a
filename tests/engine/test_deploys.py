"""A new version of the agent meets a run that is half way through something."""

import pytest

from surefoot import Agent, ToolError, tool
from surefoot.testing import ScriptedModel, call
from tests.engine.support import Bank, expired, shown, states
from tests.engine.test_teams import boss, undoable


async def test_calls_that_wait_on_a_check_go_on_when_a_deploy_removes_it(harness):
    before, after = Bank(risk="low"), Bank(risk="low")

    @before.pay.check
    def denied():
        raise ToolError("No access.", kind="permission")

    model = ScriptedModel([call("pay", amount=1), call("pay", amount=2)], "Done.")
    run = await harness.run(before.agent(), "Pay", model=model)
    await harness.serve(after.agent(), model)
    while run.pending:
        run = await harness.approve(run)
    assert (run.status, len(after.paid)) == ("ok", 2)


async def test_undo_goes_by_the_policy_that_its_worker_has(harness):
    before, after, tried = Bank(risk="low"), Bank(risk="low"), []
    before.pay.undo(idempotent=True)(lambda: None)

    @after.pay.undo
    def back():
        tried.append(1)
        raise ConnectionError

    model = ScriptedModel(call("pay", amount=1), "Done.")
    run = await harness.run(before.agent(), "Pay", model=model)
    await harness.serve(after.agent(), model)
    assert (states(await harness.rollback(run)), tried) == (["undoing"], [1])


async def test_read_that_a_deploy_makes_a_write_is_an_effect(harness):
    def work() -> None: ...

    model = ScriptedModel(call("work"), "Done.")
    run = await harness.run(Agent("desk", tools=[tool(effect="read", approval=True)(work)]), "Go", model=model)
    await harness.serve(Agent("desk", tools=[tool(risk="low")(work)]), model)
    assert states(await harness.approve(run)) == ["done"]


async def test_fallback_that_waits_goes_on_when_a_deploy_makes_it_a_write(harness):
    def agent(effect):
        @tool(effect=effect, approval=True)
        def second() -> None: ...

        @tool(effect=effect, attempts=1, fallback=second)
        def first() -> None:
            raise ToolError("Down", kind="unavailable")

        return Agent("desk", tools=[first])

    model = ScriptedModel(call("first"), "Done.")
    run = await harness.run(agent("read"), "Go", model=model)
    await harness.serve(agent("write"), model)
    while run.pending:
        run = await harness.approve(run)
    assert (run.status, states(run)) == ("ok", ["done"])


async def test_evidence_is_not_read_again_with_a_tool_that_a_deploy_makes_a_write(harness):
    looks, bank = [], Bank(requires=["quote"])

    def quote() -> int:
        looks.append(1)
        return 5

    model = ScriptedModel(call("quote"), call("pay", amount=5), "Done.", repeat=True)
    before = Agent("bank", tools=[tool(effect="read", fresh_for=4)(quote), bank.pay])
    run = await harness.run(before, "Pay", model=model)
    await harness.serve(Agent("bank", tools=[tool(quote), bank.pay]), model)
    run = await harness.approve(await expired(run))
    assert (looks, bank.paid, run.calls[1].error) == ([1], [], "stale_evidence")


async def test_rollback_names_a_sub_agent_with_no_worker_and_goes_on_when_one_starts(harness):
    bank = undoable(risk="low")
    child = bank.agent(model=ScriptedModel(call("pay", amount=5), "Paid."))
    run = await harness.run(boss(child), "Go")
    await harness.serve(boss())
    run = await harness.rollback(run)
    assert ("No worker serves the sub-agent 'bank'" in run.pending[0].prompt, len(bank.paid)) == (True, 1)
    await harness.serve(child)
    run = await harness.client.wait(run, asks=False, timeout=60)
    assert (states(run), bank.paid) == (["undone"], [])


async def test_parent_that_waits_for_a_sub_agent_with_no_worker_says_so(harness):
    run = await harness.run(boss(Bank().agent(model=ScriptedModel(call("pay", amount=5)))), "Go")
    await harness.serve(boss())
    await harness.client.cancel(run)
    assert "No worker serves the sub-agent 'bank'" in (await shown(harness, run, lambda run: run.warnings)).warnings[0]


@pytest.mark.parametrize("removed", ["tool", "hook"])
async def test_rollback_that_was_stopped_during_a_bad_deploy_works_after_it(harness, removed):
    bank, model = undoable(risk="low"), ScriptedModel(call("pay", amount=5), "Paid.")
    run = await harness.run(bank.agent(), "Pay", model=model)
    await harness.serve(Agent("bank") if removed == "tool" else Bank(risk="low").agent(), model)
    run = await harness.rollback(run)
    assert "The worker for 'bank' has no tool pay with an undo hook" in run.pending[0].prompt
    run = await harness.reject(run)
    await harness.serve(bank.agent(), model)
    assert [effect.undoable for effect in await harness.client.rollback_plan(run)] == [True]
    assert (states(await harness.rollback(run)), bank.paid) == (["undone"], [])


async def test_write_made_while_its_undo_hook_was_missing_is_undone_once_the_hook_is_back(harness):
    before, after, undone = Bank(risk="low"), Bank(risk="low"), []
    after.pay.undo(lambda amount: undone.append(amount))
    model = ScriptedModel(call("pay", amount=5), "Paid.")
    run = await harness.rollback(await harness.run(before.agent(), "Pay", model=model))
    assert (run.status, states(run)) == ("ok", ["done"])
    await harness.serve(after.agent(), model)
    assert (states(await harness.rollback(run)), undone) == (["undone"], [5])
