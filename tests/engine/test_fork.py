"""A fork can neither repeat nor undo what its original did."""

import pytest

from surefoot import Agent, SurefootError, ToolError, tool
from surefoot.testing import ScriptedModel, call
from tests.engine.support import QUICKLY_SETTLED, Bank, heard

GIVE_UP = call("give_up", reason="No.")
BOTH = ("stub", "real")


def pay(amount, **more):
    return call("pay", amount=amount, **more)


def undoable(**options):
    bank = Bank(**options)
    bank.pay.undo(lambda amount, to: bank.paid.remove((to, amount)))
    return bank


async def fork(harness, run, at, agent=None, *lines, **options):
    if agent:
        await harness.serve(agent, ScriptedModel(*lines) if lines else None)
    return await harness.wait(await harness.client.fork(run, at, **options))


def amounts(bank):
    return [int(amount) for _, amount in bank.paid]


def origins(run):
    return [effect.origin for effect in run.effects]


async def test_writes_before_and_after_the_point_are_neither_repeated_nor_undone(harness):
    bank = undoable(risk="low")
    agent = bank.agent(on_failure="rollback")
    run = await harness.run(agent, "Pay", model=ScriptedModel(pay(1), pay(2), "Paid."))
    await harness.serve(agent, ScriptedModel("", [pay(1), pay(2), pay(3)], GIVE_UP))
    for writes in BOTH:
        forked = await fork(harness, run, 2, writes=writes)
        told = [(each.error, each.result) for each in forked.calls[1:3]]
        assert told == [("already_done", None), (None, {"receipt": 2})]
        assert origins(forked) == ["inherited", "inherited", "own" if writes == "real" else "stub"]
        assert (len(bank.keys), amounts(bank), forked.forked_from) == (2 + (writes == "real"), [1, 2], run.id)
        await harness.rollback(forked)
        assert amounts(bank) == [1, 2]

        compared = await harness.client.compare(forked)
        assert (compared.parting.step, len(compared.parting.fork.calls), compared.original.status) == (2, 3, "ok")
        assert (await harness.client.replay(forked)).problems == []
    assert (await harness.rollback(run)).status == "stopped"
    assert amounts(bank) == []


async def test_stub_asks_nobody_claims_nothing_and_remembers_nothing(harness):
    bank = Bank(once=lambda to: to, risk="high")
    agent = bank.agent(memory=True)
    run = await harness.approve(await harness.run(agent, "Pay in euros", model=ScriptedModel(pay(1), "Paid.")))
    remember = call("remember", kind="preference", key="money", text="Pay in euros", source="Pay in euros")
    model = ScriptedModel([pay(7, to="B"), remember], "Paid.")
    await harness.serve(agent, model)
    forked = await fork(harness, run, 1, instructions="Pay B.")
    assert (forked.status, [each.origin for each in forked.calls], amounts(bank)) == ("ok", ["stub", "stub"], [1])
    assert (heard(model, 0)["result"], model.packets[0].instructions.endswith("Pay B.")) == ({"receipt": 1}, True)
    assert any(event.get("would_ask") for event in await harness.client.trace(forked))

    model = ScriptedModel(pay(7, to="B"), "Paid.")
    await harness.approve(await harness.run(agent, "Pay in euros", model=model))
    assert (amounts(bank), model.packets[0].memories) == ([1, 7], [])


async def test_edited_fallen_back_and_unknown_writes_are_not_made_again(harness):
    bank, ran, down = Bank(risk="high"), [], [True]

    @tool(risk="low")
    def post(to: str) -> str:
        ran.append("post")
        return "posted"

    @tool(risk="low", attempts=1, fallback=post)
    def mail(to: str) -> str:
        if down:
            raise ToolError("Down.", kind="unavailable")
        ran.append("mail")
        return "mailed"

    @tool(risk="low", attempts=1, **QUICKLY_SETTLED)
    def wire() -> None:
        ran.append("wire")
        raise ConnectionError

    model = ScriptedModel(pay(100), call(mail, to="B"), call(wire), "Done.")
    run = await harness.run(Agent("bank", tools=[bank.pay, mail, post, wire]), "Go", model=model)
    run = await harness.approve(run, amount=40)
    with pytest.raises(SurefootError, match="still open"):
        await harness.client.fork(run, 1, writes="real")
    await harness.client._temporal.get_workflow_handle(run.id).terminate()
    down.clear()
    for writes in BOTH:
        forked = await fork(harness, run, 1, writes=writes)
        assert [each.result or each.error for each in forked.calls] == [{"receipt": 1}, "posted", "already_done"]
        assert (forked.status, amounts(bank), ran) == ("ok", [40], ["post", "wire"])
        assert "A person edited" in model.packets[-1].calls()[0].content


async def test_write_that_was_undone_is_not_made_again_and_real_writes_do_not_build_on_it(harness):
    bank = undoable(risk="low")
    run = await harness.run(bank.agent(on_failure="rollback"), "Pay", model=ScriptedModel(pay(1), GIVE_UP))
    for writes, error in (("stub", None), ("real", "already_done")):
        forked = await fork(harness, run, 1, writes=writes)
        assert (forked.calls[0].error, len(bank.keys), bank.paid) == (error, 1, [])
    for each in (run, await fork(harness, run, 2)):
        with pytest.raises(SurefootError, match="c1 pay has since been undone"):
            await harness.client.fork(each, 2, writes="real")


async def test_writes_inside_sub_agents_are_neither_repeated_nor_undone(harness):
    bank = undoable(risk="low")
    inner = ScriptedModel(lambda packet: [pay(amount) for amount in packet.goal.split()], "Paid.")
    boss = Agent("boss", tools=[bank.agent(model=inner), bank.pay], on_failure="rollback")
    run = await harness.run(boss, "Go", model=ScriptedModel(call("bank", goal="1"), call("bank", goal="2"), "Done."))
    lines = ["", [call("bank", goal="2"), call("bank", goal="1 2 3"), pay(1), pay(2)], GIVE_UP]
    await harness.serve(boss, ScriptedModel(*lines))
    for writes in BOTH:
        forked = await fork(harness, run, 2, writes=writes)
        (child,) = await harness.client.children(forked)
        calls = (await harness.client.show(child.id)).calls
        new = "own" if writes == "real" else "stub"
        assert [each.error or each.origin for each in calls] == ["already_done", "inherited", new]
        await harness.rollback(forked)
        assert (len(bank.keys), amounts(bank)) == (2 + (writes == "real"), [1, 2])


async def test_fork_of_a_fork_knows_the_writes_of_both(harness):
    bank = undoable(risk="low")
    agent = bank.agent()
    run = await harness.run(agent, "Pay", model=ScriptedModel(pay(1), pay(2), "Paid."))
    first = await fork(harness, run, 2, agent, "", pay(3), "Paid.", writes="real")
    second = await fork(harness, first, 2, agent, "", [pay(1), pay(2), pay(3), pay(4)], "Paid.", writes="real")
    assert amounts(bank) == [1, 2, 3, 4]
    await harness.rollback(second)
    assert amounts(bank) == [1, 2, 3]

    stubbed = await fork(harness, run, 2, agent, "", pay(5), "Paid.", id=f"{run.id}-again")
    assert (await harness.client.fork(run, 2, id=stubbed.id)).closed_at == stubbed.closed_at
    for source, at, options, said in [
        (stubbed, 3, {"writes": "real"}, "without running it"),
        (first, 1, {}, f"fork its original, {run.id}"),
        (run, 4, {}, "no step 4. Its steps are 1 to 3"),
        (run, 1, {"id": stubbed.id}, "not this same fork"),
        (run, 1, {"writes": "yes"}, "'stub' or 'real'"),
    ]:
        with pytest.raises(SurefootError, match=said):
            await harness.client.fork(source, at, **options)


async def test_fork_after_rollover_and_compaction(harness, monkeypatch):
    monkeypatch.setenv("SUREFOOT_ROLLOVER_EVENTS", "60")
    bank = Bank(risk="low")
    lines = [pay(1), *(call("balance", account=str(n) * 700) for n in range(5)), pay(2), "Paid."]
    agent = bank.agent(window=3000)
    run = await harness.run(agent, "Pay", model=ScriptedModel(*lines))
    played = await harness.client.replay(run)
    assert (played.problems, played.runs[0].executions > 1) == ([], True)
    assert len(played.runs[0].steps[6].packet.turns) < 6
    forked = await fork(harness, run, 7, agent, *lines[:6], [pay(1), pay(2)], "Paid.", writes="real")
    assert (forked.status, origins(forked), amounts(bank)) == ("ok", ["inherited"] * 2, [1, 2])


async def test_later_messages_and_answers_are_given_in_turn(harness):
    model = ScriptedModel("One.", call("ask_user", question="Which?"), "Two.", lambda packet: f"{packet.goal}!")
    run = await harness.send(await harness.run(Bank().agent(), "First", model=model), "Second")
    run = await harness.send(await harness.answer(run, "Blue"), "Third")
    forked = await fork(harness, run, 1)
    assert [each.content for each in forked.conversation] == [each.content for each in run.conversation[1:]]
    assert (forked.answer, (await harness.client.compare(forked)).parting) == ("Third!", None)
    assert (await harness.client.replay(run)).problems == []
