"""A new version of the agent meets a run that is half way through something."""

from surefoot import Agent, ToolError, tool
from surefoot.testing import ScriptedModel, call
from tests.engine.support import Bank, expired, states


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
