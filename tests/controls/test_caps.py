"""Caps hold across runs, for agents and for guards."""

import asyncio
import time

from surefoot import NOT_HAPPENED, Agent, Cap, Guard, ToolError, tool
from surefoot.client.client import internals
from surefoot.core.model import Reply, Usage
from surefoot.core.request import Request
from surefoot.runtime.worker import serve
from surefoot.server.connection import connect_to
from surefoot.storage.controls.caps import CapTable
from surefoot.storage.database.engine import DatabaseUnavailable
from surefoot.testing import ScriptedModel, call
from tests.engine.support import QUICKLY_SETTLED, Bank, heard, shown, start, states, until


def pays(amount):
    return ScriptedModel(call("pay", amount=amount), "Done")


def priced(usd, *calls):
    return Reply(text="" if calls else "Done", calls=list(calls), usage=Usage(usd=usd))


async def dry_run(harness, name):
    request = Request(goal="Pay", stubs={"pay": None})
    return await harness.wait(await internals(harness.client).start(f"{harness._scope}-{name}", "bank", request))


async def totals(harness, **whose):
    return [sorted(use.used for use in cap.uses) for cap in await harness.client.caps(**whose)]


async def test_racing_calls_on_two_workers_stop_at_the_cap_of_each_user_and_tenant(harness, surefoot_server):
    bank = Bank(risk="low", cap=Cap(10, of="amount", per="1d", by="user"))
    guard, shared = Guard("bank", tools=[bank.pay]), internals(harness.client)

    def pay(**whose):
        return harness.client.call("bank", "pay", {"amount": 4}, **whose)

    await harness.serve(guard)
    second = await connect_to(surefoot_server, harness._home)
    async with serve(second.temporal, [guard], scope=shared.scope, home=harness._home):
        outcomes = await asyncio.gather(*(pay(user="ana", tenant="acme") for _ in range(5)))
        others = await asyncio.gather(pay(user="ben", tenant="acme"), pay(user="ana", tenant="other"))
    assert sorted(outcome.status for outcome in outcomes) == ["done"] * 2 + ["refused"] * 3
    assert [outcome.status for outcome in outcomes if outcome] == ["done"] * 2
    assert {(outcome.code, outcome.error) for outcome in outcomes if outcome.error} == {
        ("over_cap", "This exceeds pay's cap of 10 amount per 1d by user: 8 is used, and this call adds 4.")
    }
    assert ([outcome.status for outcome in others], len(bank.paid)) == (["done", "done"], 4)
    assert await totals(harness) == [[4, 4, 8]]
    assert await totals(harness, tenant="acme", user="ana") == [[8]]


async def test_a_failed_or_undone_write_gives_its_share_back_and_an_unknown_one_keeps_it(harness):
    @tool(risk="low", cap=Cap(100, of="amount", per="1d"), **QUICKLY_SETTLED)
    def pay(amount: int) -> None:
        if amount == 1:
            raise ToolError("No such account.", kind="not_found")
        if amount == 20:
            raise ConnectionResetError

    pay.undo(lambda: None)
    agent = Agent("bank", tools=[pay])
    done = await harness.run(agent, "Pay", model=ScriptedModel([call(pay, amount=70)], call(pay, amount=1), "Done"))
    assert (states(done), await totals(harness)) == (["done", "failed"], [[70]])
    unknown = await harness.run(agent, "Pay", model=pays(20))
    assert (states(unknown), await totals(harness)) == (["unknown"], [[90]])
    await harness.resolve(unknown, happened=False)
    assert await totals(harness) == [[70]]
    await harness.rollback(done)
    assert await totals(harness) == [[]]


async def test_a_person_may_allow_one_call_over_a_cap_that_asks(harness):
    bank = Bank(risk="low", cap=Cap(10, of="amount", per="1d", over="ask"))
    agent = bank.agent(model=pays(11))
    run = await harness.run(agent, "Pay")
    assert (run.pending[0].over_cap, run.effects, await totals(harness)) == (True, [], [[]])
    assert "0 is used, and this call adds 11." in run.pending[0].prompt
    assert states(await harness.approve(run)) == ["done"]
    run = await harness.reject(await harness.run(agent, "Pay"))
    assert (run.calls[0].error, len(bank.paid), await totals(harness)) == ("rejected", 1, [[11]])


async def test_an_ordinary_approval_does_not_lift_a_cap_and_nobody_is_asked_in_vain(harness):
    caps = [Cap(10, of="amount", per="1d", over="ask"), Cap(2, per="1d")]
    bank, model = Bank(risk="high", cap=caps), pays(6)
    agent = bank.agent(model=model)
    first, second = await harness.run(agent, "Pay"), await harness.run(agent, "Pay")
    assert states(await harness.approve(first)) == ["done"]
    assert not second.pending[0].over_cap
    second = await harness.approve(second)
    assert (second.pending[0].over_cap, len(bank.paid)) == (True, 1)
    assert states(await harness.approve(second)) == ["done"]
    third = await harness.run(agent, "Pay")
    assert (third.pending, third.calls[0].error) == ([], "over_cap")
    assert "cap of 2 calls per 1d" in str(heard(model))


async def test_a_joint_ask_says_that_one_of_its_calls_is_over_a_cap(harness):
    bank = Bank(risk="high", cap=Cap(10, of="amount", per="1d", over="ask"))
    model = ScriptedModel([call("pay", amount=1), call("pay", amount=11)], "Done")
    run = await harness.run(bank.agent(model=model, approve="together"), "Pay")
    [ask] = run.pending
    assert (ask.over_cap, "this call adds 11" in ask.model_dump_json()) == (True, True)
    assert states(await harness.approve(run)) == ["done", "done"]


async def test_a_fallback_obeys_the_caps_and_pauses_of_the_tool_that_it_replaces_and_a_dry_run_does_not(harness):
    sent = []

    @tool(risk="low", cap=Cap(5, per="1d"))
    def wire(to: str) -> None:
        sent.append(to)

    @tool(risk="low", attempts=1, fallback=wire, cap=Cap(10, of="amount", per="1d", by=lambda to: to))
    async def pay(amount: int, to: str = "A") -> None:
        await harness.client.pause(tool="pay")
        raise ToolError("Down.", kind="unavailable")

    agent = Agent("bank", tools=[pay], model=pays(6))
    run = await shown(harness, await start(harness, agent), lambda view: "paused" in (view.held or ""))
    assert (run.calls[-1].tool, sent) == ("wire", [])
    assert (await dry_run(harness, "paused")).status == "ok"
    await harness.client.unpause(tool="pay")
    assert (states(await harness.wait(run)), sorted(await totals(harness))) == (["failed", "done"], [[1], [6]])
    assert ((await harness.run(agent, "Pay")).calls[0].error, sent) == ("over_cap", ["A"])
    assert (await dry_run(harness, "full")).calls[0].error is None


async def test_a_database_that_is_down_or_slow_delays_a_write_and_nothing_else(harness, monkeypatch):
    def down(*_):
        raise DatabaseUnavailable("The database is down.")

    def lose_the_reply(*arguments):
        reserve(*arguments)
        down()

    def slow(*arguments):
        time.sleep(0.6)
        return reserve(*arguments)

    reserve, release, paid = CapTable.reserve, CapTable.release, []
    faults = [lose_the_reply, slow]
    monkeypatch.setattr(CapTable, "reserve", lambda *arguments: (faults.pop(0) if faults else reserve)(*arguments))

    @tool(risk="low", attempts=1, timeout=2.5, cap=Cap(1, per="1d"))
    def pay(amount: int) -> None:
        paid.append(amount)

    pay.reconcile(lambda: NOT_HAPPENED)
    pay.undo(lambda: None)
    run = await harness.run(Agent("bank", tools=[pay], model=pays(1)), "Pay")
    reasons = [event["reason"] for event in await harness.client.trace(run) if event["event"] == "held"]
    assert ("is down" in reasons[0], "too much of the tool's timeout" in reasons[1]) == (True, True)
    assert (run.status, states(run), paid, await totals(harness)) == ("ok", ["done"], [1], [[1]])

    monkeypatch.setattr(CapTable, "release", down)
    assert states(await harness.rollback(run)) == ["undone"]
    monkeypatch.setattr(CapTable, "release", release)

    async def given_back():
        return await totals(harness) == [[]]

    await until(given_back)


async def test_a_worker_with_another_database_cannot_spend_the_cap_again(harness, tmp_path):
    bank, shared = Bank(risk="low", cap=Cap(1, per="1d")), internals(harness.client)
    agent = bank.agent(model=pays(1))
    await harness.run(agent, "Pay")
    await harness.stop()
    async with serve(shared.temporal, [agent], scope=shared.scope, home=tmp_path / "elsewhere"):
        run = await harness.client.start(agent, "Pay")
        await shown(harness, run, lambda view: "this worker has the database" in (view.held or ""))
        assert "holds all its writes" in (await harness.client.caps())[0].warnings[0]
    assert len(bank.paid) == 1


async def test_an_agents_cap_counts_its_sub_agents_and_stops_later_runs(harness):
    helper = Agent("helper", model=ScriptedModel(priced(0.5)))
    model = ScriptedModel(priced(0.25, call("helper", goal="Think")), priced(0.25))
    agent = Agent("boss", tools=[helper], model=model, cap=Cap(1, of="usd", per="1d", by="tenant"))
    assert (await harness.run(agent, "Go", tenant="acme")).status == "ok"
    run = await harness.run(agent, "Go", tenant="acme")
    assert (run.status, run.stop_reason, len(model.packets)) == ("stopped", "over_cap", 2)
    assert run.stop_detail == "This exceeds boss's cap of 1 usd per 1d by tenant: 1 is used."
    assert (await harness.run(agent, "Go", tenant="other")).status == "ok"
    assert await totals(harness) == [[1, 1]]
    await harness.serve(Agent("boss", tools=[helper], model=model, cap=Cap(5, of="usd", per="1d", by="tenant")))
    await harness.client.resume(run)
    assert ((await harness.wait(run)).status, await totals(harness)) == ("ok", [[1, 2]])


async def test_a_sub_agents_own_worker_obeys_the_cap_of_the_agent_above(harness, monkeypatch):
    from surefoot.activities.controls import serving

    class WithoutTheBoss(serving.Caps):
        def __init__(self, table, pauses, model_rules):
            super().__init__(table, pauses, {"helper": model_rules["helper"]})

    monkeypatch.setattr(serving, "Caps", WithoutTheBoss)
    helper = Agent("helper", model=ScriptedModel(priced(2)))
    model = ScriptedModel(priced(0, call("helper", goal="Think")), priced(0))
    agent = Agent("boss", tools=[helper], model=model, cap=Cap(1, of="usd", per="1d"))
    await harness.serve(agent)
    await harness.client.pause(tool="another")
    assert ((await harness.run(agent, "Go")).stop_reason, await totals(harness)) == ("over_cap", [[2]])


async def test_a_person_may_let_a_run_go_on_over_its_agents_cap_and_an_unknown_price_stops_it(harness):
    model = ScriptedModel(priced(2, call("balance")), priced(2, call("balance", account="B")), priced(2))
    run = await harness.run(Bank().agent(model=model, cap=Cap(1, of="usd", per="1d", over="ask")), "Go")
    assert (run.pending[0].kind, len(model.packets)) == ("blocked", 1)
    assert ((await harness.approve(run)).status, await totals(harness)) == ("ok", [[6]])

    run = await harness.run(Agent("free", model=ScriptedModel("Done"), cap=Cap(1, of="usd", per="1d")), "Go")
    assert (run.stop_reason, "price is not known" in run.stop_detail) == ("over_cap", True)
