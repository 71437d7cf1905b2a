import asyncio
import time
from datetime import UTC, datetime

import pytest
from temporalio.api.common.v1 import Payload
from temporalio.common import RawValue

from surefoot import Agent, Budget, ToolError, tool
from surefoot.testing import ScriptedModel, call
from tests.engine.support import Bank, heard, raw, shown, start, states, until


async def test_write_waits_for_approval_and_then_runs_once(harness):
    bank = Bank()
    run = await harness.run(bank.agent(), "Pay", model=ScriptedModel(call("balance"), call("pay", amount=10), "Paid."))
    (ask,) = run.pending
    assert (run.status, ask.kind, ask.tool, ask.arguments) == (
        "needs_human",
        "approval",
        "pay",
        {"amount": "10", "to": "A"},
    )
    assert (bank.paid, run.effects, run.usage.steps, run.usage.calls) == ([], [], 2, 1)
    assert await until(lambda: harness.client.pending()) == [ask]

    assert (await harness.client.approve(run, ask, by="approver-1")).status == "accepted"
    run = await harness.wait(run)
    assert (run.status, run.answer, bank.paid) == ("ok", "Paid.", [("A", 10)])
    assert [(effect.state, effect.approved_by) for effect in run.effects] == [("done", "approver-1")]


async def test_answer_sent_the_moment_the_ask_opens_counts(harness):
    bank = Bank()
    run = await start(harness, bank.agent(), ScriptedModel(call("pay", amount=1), "Paid."))
    async for event in harness.client.watch(run):
        if event["event"] == "asked":
            await raw(harness, run).signal("approve", {"ask": event["ask"]})
    assert (event["status"], bank.paid) == ("ok", [("A", 1)])


async def test_first_answer_wins_and_never_spills_onto_the_next_ask(harness):
    bank = Bank()
    model = ScriptedModel(call("pay", amount=1), call("pay", amount=2, to="B"), "Done.")
    run = await harness.run(bank.agent(), "Pay", model=model)
    first = run.pending[0].id
    for name, ask in [("approve", first), ("approve", first), ("reject", first), ("approve", "c2-00000000")]:
        await raw(harness, run).signal(name, {"ask": ask})
    run = await shown(harness, run, lambda run: len(run.ignored) == 3 and run.pending)
    assert (bank.paid, run.pending[0].arguments["to"]) == ([("A", 1)], "B")
    receipt = await harness.client.reject(run, first)
    assert (receipt.status, "already answered: approved" in receipt.reason) == ("ignored", True)


async def test_answers_with_no_worker_are_queued_and_the_first_wins(harness):
    bank, model = Bank(), ScriptedModel(call("pay", amount=10), "Paid.")
    run = await harness.run(bank.agent(), "Pay", model=model)
    await harness.stop()
    assert (await harness.client.approve(run, run.pending[0])).status == "queued"
    assert (await harness.client.reject(run, run.pending[0])).status == "ignored"
    assert (await harness.client.show(run)).pending[0].queued == "approve"

    other = ScriptedModel(call("pay", amount=99), "Paid.")
    await harness.serve(bank.agent(), other)
    assert ((await harness.wait(run)).status, bank.paid) == ("ok", [("A", 10)])
    assert [packet.step for packet in model.packets + other.packets] == [1, 2]


async def test_expiry_counts_as_a_rejection(harness):
    bank, model = Bank(), ScriptedModel(call("pay", amount=1), "Not paid.")
    run = await start(harness, bank.agent(ask_timeout=0.3), model)
    run = await harness.client.wait(run, asks=False)
    assert (bank.paid, heard(model)["error"]["code"]) == ([], "rejected")
    assert "Nobody answered in time" in heard(model)["error"]["description"]


@pytest.mark.parametrize("in_time", [True, False])
async def test_with_no_worker_expiry_goes_by_when_the_answer_was_sent(harness, in_time):
    bank, model = Bank(), ScriptedModel(call("pay", amount=1), "Done.")
    run = await harness.run(bank.agent(ask_timeout=5), "Pay", model=model)
    await harness.stop()
    (ask,) = run.pending
    await until(lambda: datetime.now(UTC) > ask.expires_at)
    await raw(harness, run).signal("approve", {"ask": ask.id} | ({"at": ask.opened_at.isoformat()} if in_time else {}))
    await harness.serve(bank.agent(ask_timeout=5), model)
    run = await harness.client.wait(run, asks=False)
    assert (len(bank.paid), [signal.reason for signal in run.ignored]) == (
        (1, []) if in_time else (0, ["The ask had expired."])
    )


async def test_asks_of_one_decision_open_together_and_results_keep_their_order(harness):
    bank = Bank()

    @bank.pay.check
    async def slow_for_b(to):
        await asyncio.sleep(0.3 if to == "B" else 0)

    model = ScriptedModel([call("balance"), call("pay", amount=1), call("pay", amount=2, to="B")], "Done.")
    run = await harness.run(bank.agent(), "Pay", model=model)
    a, b = sorted(run.pending, key=lambda ask: ask.call)
    await harness.client.reject(run, b, reason="Not B")
    await harness.stop()
    await harness.serve(bank.agent(), model)
    await harness.client.approve(run, a)
    assert (await harness.wait(run)).status == "ok"
    assert (bank.reads, bank.paid) == (["main"], [("A", 1)])
    assert [(each.tool, each.error) for each in model.packets[-1].calls()] == [
        ("balance", None),
        ("pay", None),
        ("pay", "rejected"),
    ]


async def test_writes_keep_their_order_whichever_is_approved_first(harness):
    bank = Bank()
    model = ScriptedModel([call("pay", amount=1), call("pay", amount=2, to="B")], "Done.")
    run = await harness.run(bank.agent(), "Pay", model=model)
    for ask in sorted(run.pending, key=lambda ask: ask.call, reverse=True):
        assert bank.paid == []
        await harness.client.approve(run, ask)
    await harness.wait(run)
    assert bank.paid == [("A", 1), ("B", 2)]


async def test_rejected_call_is_never_asked_about_again_and_the_run_stops(harness):
    bank, model = Bank(), ScriptedModel(call("pay", amount=10), call("pay", amount="10", to="A"), repeat=True)
    run = await harness.reject(await harness.run(bank.agent(), "Pay", model=model), "Too much")
    assert (run.status, run.stop_reason, bank.paid) == ("stopped", "repeated_call", [])
    assert "declined: Too much" in heard(model)["error"]["description"]
    assert [event["event"] for event in await harness.client.trace(run)].count("asked") == 1


async def test_edit_is_validated_checked_run_and_told_to_the_model(harness):
    bank, model = Bank(), ScriptedModel(call("pay", amount=100, to="B"), "Done.")

    @bank.pay.check
    def ceiling(amount):
        if amount > 500:
            raise ToolError("Over the ceiling.")

    run = await harness.run(bank.agent(), "Pay", model=model)
    for edit, cause in [
        ({"amount": "lots"}, "amount"),
        ({"amuont": 40}, "no such field"),
        ({"amount": 900}, "ceiling"),
    ]:
        receipt = await harness.client.approve(run, run.pending[0], arguments=edit)
        assert (receipt.status, cause in receipt.reason) == ("ignored", True)
    (ask,) = (await harness.client.show(run)).pending
    assert [each.arguments for each in ask.ignored] == [{"amount": "lots"}, {"amuont": 40}, {"amount": 900}]
    assert ([ask.model_copy(update={"ignored": []})], bank.paid) == (run.pending, [])

    run = await harness.approve(run, amount=40)
    assert (bank.paid, run.effects[0].arguments) == ([("B", 40)], {"amount": "40", "to": "B"})
    assert '"amount":"40"' in heard(model)["notes"][0]


async def test_later_answer_does_not_overtake_an_edit_that_is_being_vetted(harness):
    bank, vetting = Bank(), asyncio.Event()
    release = asyncio.Event()

    @bank.pay.check
    async def slow(amount):
        if amount == 40:
            vetting.set()
            await release.wait()

    run = await harness.run(bank.agent(), "Pay", model=ScriptedModel(call("pay", amount=100), "Done."))
    await raw(harness, run).signal("approve", {"ask": run.pending[0].id, "arguments": {"amount": 40}})
    await vetting.wait()
    assert (await harness.client.show(run)).pending[0].queued == "approve"
    await raw(harness, run).signal("approve", {"ask": run.pending[0].id})
    release.set()
    await harness.wait(run)
    assert bank.paid == [("A", 40)]


async def test_nobody_is_asked_about_an_invalid_call(harness):
    bank, model = Bank(), ScriptedModel(call("pay", amount="lots"), "Sorry.")
    run = await harness.run(bank.agent(), "Pay", model=model)
    assert (run.status, run.effects, heard(model)["error"]["code"]) == ("ok", [], "invalid_arguments")


async def test_malformed_signals_are_recorded_with_the_reason(harness):
    bank = Bank()
    run = await harness.run(bank.agent(), "Pay", model=ScriptedModel(call("pay", amount=1), "Done."))
    ask = run.pending[0].id
    broken = RawValue(Payload(metadata={"encoding": b"json/plain"}, data=b'{"ask": "\\ud83d'))
    signals = [
        ("approve", [], "no payload"),
        ("approve", [ask], "not one object"),
        ("approve", [{"ask": ask}, {}], "not one object"),
        ("approve", [broken], "not JSON"),
        ("approve", [{"ask": 7}], "ask: Input should be a valid string"),
        ("approve", [{"ask": ask, "argument": {"amount": 0}}], "argument: there is no such field"),
        ("approve", [{"ask": ask, "at": "yesterday"}], "at: "),
        ("answer", [{"ask": ask, "text": "yes"}], "approve or reject"),
        ("aprove", [{"ask": ask}], "The signals are approve,"),
    ]
    for name, args, _ in signals:
        await raw(harness, run).signal(name, args=args)
    run = await shown(harness, run, lambda run: len(run.ignored) == len(signals))
    for ignored, (_, _, cause) in zip(run.ignored, signals, strict=True):
        assert cause in ignored.reason
    assert (run.status, bank.paid) == ("needs_human", [])


async def test_approval_hook_decides_who_is_asked_and_an_edit_can_need_another_role(harness):
    bank = Bank(approval=lambda amount: "manager" if amount > 1000 else amount > 10)
    run = await harness.run(
        bank.agent(), "Pay", model=ScriptedModel(call("pay", amount=5), call("pay", amount=50), "Done.")
    )
    assert (bank.paid, run.pending[0].approver) == ([("A", 5)], None)
    run = await harness.approve(run, amount=5000)
    assert (len(bank.paid), run.pending[0].approver, run.pending[0].arguments["amount"]) == (1, "manager", "5000")
    assert ((await harness.approve(run)).status, bank.paid[1]) == ("ok", ("A", 5000))


async def test_approval_hook_that_gives_no_verdict_asks_a_person(harness):
    bank = Bank(approval=lambda: None)
    run = await harness.run(bank.agent(), "Pay", model=ScriptedModel(call("pay", amount=5)))
    assert (bank.paid, "approval hook failed" in run.pending[0].prompt) == ([], True)


async def test_model_can_raise_caution_and_never_lower_it(harness):
    cases = [
        ({"risk": "low"}, {}),
        ({"risk": "low"}, {"risk": "high"}),
        ({"risk": "high"}, {"risk": "low", "confirm": False}),
        ({"approval": False}, {"confirm": True}),
    ]
    tools = [Bank(name=f"pay{n}", **options).pay for n, (options, _) in enumerate(cases)]
    free, *cautious = [call(f"pay{n}", amount=1, _decision=remarks) for n, (_, remarks) in enumerate(cases)]
    run = await harness.run(Agent("bank", tools=tools), "Pay", model=ScriptedModel(free, cautious))
    run = await shown(harness, run, lambda run: len(run.pending) == 3)
    assert {ask.tool: ask.risk for ask in run.pending} == {"pay1": "high", "pay2": "high", "pay3": "medium"}


async def test_question_gets_its_answer_and_waiting_costs_no_time(harness):
    model = ScriptedModel(call("ask_user", question="Which order?"), lambda packet: packet.calls()[0].result)
    run = await harness.run(Agent("clerk", budget=Budget(seconds=4)), "Help", model=model)
    assert (run.pending[0].kind, run.pending[0].prompt) == ("question", "Which order?")
    await until(lambda: time.time() > run.pending[0].opened_at.timestamp() + 4)
    run = await harness.answer(run, "Order 7")
    assert (run.status, run.answer) == ("ok", "Order 7")


@pytest.mark.parametrize("native", [False, True])
async def test_cancel_withdraws_the_ask(harness, native):
    bank = Bank()
    run = await harness.run(bank.agent(), "Pay", model=ScriptedModel(call("pay", amount=1)))
    await (raw(harness, run).cancel() if native else harness.client.cancel(run))
    ended = await harness.client.wait(run, asks=False)
    assert (ended.status, ended.stop_reason, ended.pending, states(ended)) == ("stopped", "cancelled", [], [])
    assert ((await harness.client.approve(run, run.pending[0])).status, bank.paid) == ("ignored", [])


async def test_cancel_interrupts_a_read_and_can_precede_intake(harness):
    reading = asyncio.Event()

    @tool(effect="read")
    async def hang() -> str:
        reading.set()
        await asyncio.Event().wait()

    early = await harness.client.start("slow", "Wait")
    await raw(harness, early).signal("cancel")
    run = await start(harness, Agent("slow", tools=[hang]), ScriptedModel(call(hang)))
    await reading.wait()
    await harness.client.cancel(run)
    assert [(await harness.wait(each)).stop_reason for each in (early, run)] == ["cancelled"] * 2
