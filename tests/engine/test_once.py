import asyncio

from surefoot import Agent, ToolError, tool
from surefoot.activities.tools import return_values
from surefoot.testing import ScriptedModel, call
from tests.engine.support import Bank, heard, raw, shown, start, states, until


def paying():
    return ScriptedModel(call("pay", amount=5), "Done.")


async def test_racing_runs_write_once_and_the_others_are_told_of_the_first(harness):
    bank = Bank(risk="low", once=lambda to: to)
    agent = bank.agent(model=paying())
    await harness.serve(agent)
    runs = await asyncio.gather(*(harness.run(agent, "Pay") for _ in range(4)))
    (winner,) = [run for run in runs if run.effects]
    assert bank.paid == [("A", 5)]
    assert [run.calls[0].error for run in runs if winner.id in run.calls[0].message] == ["already_done"] * 3


async def test_later_run_hears_the_result_and_the_key_can_hold_a_tenant(harness):
    bank, model = Bank(risk="low", once=lambda to, ctx: (ctx.user, to)), paying()
    agent = bank.agent(model=model)
    await harness.run(agent, "Pay", user="tenant-1")
    await harness.run(agent, "Pay", user="tenant-1")
    assert 'Its result was {"receipt":1}' in heard(model)["error"]["description"]
    await harness.run(agent, "Pay", user="tenant-2")
    assert len(bank.paid) == 2


async def test_key_is_free_again_after_an_undo_and_after_once_for(harness):
    bank = Bank(risk="low", once=lambda to: to)
    bank.pay.undo(lambda: None)
    agent = bank.agent(model=paying())
    await harness.rollback(await harness.run(agent, "Pay"))
    assert states(await harness.run(agent, "Pay")) == ["done"]

    brief = Bank(risk="low", once=lambda: "brief", once_for=0.2).agent(model=paying())

    async def written():
        return (await harness.run(brief, "Pay")).effects

    assert await written()
    assert await until(written)


async def test_key_is_released_when_the_write_fails_and_never_while_it_is_unknown(harness):
    fates = [ToolError("No."), ConnectionError()]

    @tool(risk="low", once=lambda: "key")
    def pay(amount: int) -> None:
        raise fates.pop(0)

    agent = Agent("bank", tools=[pay], model=paying())
    assert states(await harness.run(agent, "Pay")) == ["failed"]
    assert states(await harness.run(agent, "Pay")) == ["unknown"]
    assert "not yet known" in (await harness.run(agent, "Pay")).calls[0].message


async def test_key_is_released_when_the_check_refuses_after_the_wait(harness):
    bank, checks = Bank(once=lambda to: to), []
    bank.pay.check(lambda: checks.append(1) or len(checks) != 2)
    agent = bank.agent(model=paying())
    for expected in [], ["done"]:
        assert states(await harness.approve(await harness.wait(await start(harness, agent)))) == expected


async def test_early_word_that_it_did_not_happen_does_not_free_the_key(harness):
    @tool(risk="low", once=lambda: "key", timeout=2, settle=0)
    def pay(amount: int) -> None:
        raise ConnectionError

    run = await harness.run(Agent("bank", tools=[pay], model=paying()), "Pay")
    early = {"ask": run.pending[0].id, "happened": False, "at": run.started_at.isoformat()}
    await raw(harness, run).signal("resolve", early)
    run = await shown(harness, run, lambda now: now.pending and now.pending[0].id != early["ask"])
    assert (states(run), run.pending[0].kind) == (["unknown"], "resolution")
    assert states(await harness.resolve(run, happened=False)) == ["failed"]


async def test_fallback_takes_the_key_of_the_write_that_it_stands_in_for(harness):
    backup, up = Bank(risk="low", name="backup"), []

    @tool(risk="low", attempts=1, once=lambda amount: amount, fallback=backup.pay)
    def pay(amount: int) -> None:
        if not up:
            raise ToolError("Down.", kind="unavailable")

    agent = Agent("bank", tools=[pay], model=paying())
    assert states(await harness.run(agent, "Pay")) == ["failed", "done"]
    up.append(True)
    assert (await harness.run(agent, "Pay")).calls[0].error == "already_done"


async def test_nobody_is_asked_about_a_write_whose_key_is_taken(harness):
    """A run that waits for approval holds no key, so a later run can take the key first."""
    agent = Bank(once=lambda to: to).agent(model=paying())
    first, second = await harness.run(agent, "Pay"), await harness.run(agent, "Pay")
    assert (states(await harness.approve(second)), states(await harness.approve(first))) == (["done"], [])
    run = await harness.run(agent, "Pay")
    assert (run.status, run.calls[0].error) == ("ok", "already_done")


async def test_equal_keys_in_other_spellings_are_one_key(harness):
    bank = Bank(risk="low", once=lambda to, amount: (to, amount))
    agent = bank.agent(model=ScriptedModel(lambda packet: call("pay", **packet.input), "Done."))
    for amount in "10.00", 10, "10.0":
        await harness.run(agent, "Pay", input={"amount": amount})
    assert len(bank.paid) == 1


async def test_claim_that_was_taken_under_the_keys_own_spelling_still_holds(harness, monkeypatch):
    bank, model = Bank(risk="low", once=lambda amount: amount), ScriptedModel(call("pay", amount="10.00"), "Done.")
    with monkeypatch.context() as as_in_0_1:
        as_in_0_1.setattr(return_values, "canonical", lambda key: key)
        await harness.run(bank.agent(), "Pay", model=model)
    assert (await harness.run(bank.agent(), "Pay", model=model)).calls[0].error == "already_done"
