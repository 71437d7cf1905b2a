import asyncio

import pytest

from surefoot import Agent, Budget, ToolContext, ToolError, tool
from surefoot.testing import ScriptedModel, call
from tests.engine.support import Bank, heard, raw, shown, start, states, until


async def test_finished_run_goes_on_with_its_calls_still_structured_and_a_fresh_budget(harness):
    bank = Bank(risk="low")
    model = ScriptedModel(call("pay", amount=1), "Booked.", call("pay", amount=1), lambda packet: f"Did: {packet.goal}")
    run = await harness.run(bank.agent(budget=Budget(steps=2, calls=1)), "Book", model=model)
    await harness.serve(bank.agent(budget=Budget(steps=2, calls=1)), model)
    run = await harness.send(run, "Again")
    assert (run.status, run.answer, states(run), len(set(bank.keys))) == ("ok", "Did: Again", ["done", "done"], 2)
    first, second, _ = model.packets[-1].turns
    assert (first.calls[0].result, second.text, second.messages) == ({"receipt": 1}, "Booked.", ["Again"])
    assert [message.content for message in run.conversation] == ["Book", "Booked.", "Again", "Did: Again"]


async def test_message_answers_an_open_question_and_waits_behind_an_approval(harness):
    model = ScriptedModel(call("ask_user", question="How much?"), call("pay", amount=5), lambda packet: packet.goal)
    run = await harness.send(await harness.run(Bank().agent(), "Pay", model=model), "Five")
    assert (heard(model)["result"], run.pending[0].kind) == ("Five", "approval")
    assert "once the open asks are answered" in (await harness.client.send(run, "Thanks")).reason
    assert (await harness.approve(run)).answer == "Thanks"


async def test_message_that_comes_during_the_last_decision_gets_its_reply(harness):
    thinking, release = asyncio.Event(), asyncio.Event()

    class Slow(ScriptedModel):
        async def complete(self, packet):
            thinking.set()
            await release.wait()
            return await super().complete(packet)

    run = await start(
        harness, Agent("desk", budget=Budget(steps=1)), Slow(lambda packet: f"About {packet.goal}", repeat=True)
    )
    await thinking.wait()
    await harness.client.send(run, "this")
    release.set()
    assert (await harness.wait(run)).answer == "About this"


@pytest.mark.parametrize("how", ["cancel", "terminate"])
async def test_every_call_has_a_result_when_an_interrupted_run_goes_on(harness, how):
    begun, release = asyncio.Event(), asyncio.Event()

    @tool(effect="read")
    async def look() -> None:
        await asyncio.Event().wait()

    @tool(risk="low")
    async def send(n: int) -> None:
        begun.set()
        await release.wait()
        raise ConnectionError

    model = ScriptedModel([call(look), call(send, n=1), call(send, n=2)], "Done.")
    run = await start(harness, Agent("desk", tools=[look, send]), model)
    await begun.wait()
    await (harness.client.cancel(run) if how == "cancel" else raw(harness, run).terminate())
    release.set()
    run = await harness.send(await harness.wait(run), "Go on")
    assert (states(run), len(model.packets)) == (["unknown"], 1)
    run = await harness.resolve(run, happened=True)
    assert (run.status, [each.error for each in model.packets[-1].calls()]) == ("ok", ["not_run", None, "not_run"])


async def test_message_during_a_rollback_waits_for_it_and_the_model_hears_what_was_undone(harness):
    bank, undoing, release = Bank(risk="low"), asyncio.Event(), asyncio.Event()

    @bank.pay.undo
    async def back():
        undoing.set()
        await release.wait()

    model = ScriptedModel(call("pay", amount=1), "Paid.", "It was undone.")
    run = await harness.run(bank.agent(), "Pay", model=model)
    await harness.client.rollback(run)
    await undoing.wait()
    await harness.client.send(run, "What now?")
    assert len(model.packets) == 2
    release.set()
    run = await harness.wait(run)
    assert (run.answer, states(run), heard(model)["notes"]) == (
        "It was undone.",
        ["undone"],
        ["It has since been undone."],
    )


async def test_failure_of_a_later_turn_rolls_back_that_turn_alone(harness):
    bank = Bank(risk="low")
    bank.pay.undo(lambda: None)
    model = ScriptedModel(call("pay", amount=1), "Paid.", call("pay", amount=2), call("give_up", reason="No."))
    run = await harness.send(await harness.run(bank.agent(on_failure="rollback"), "Pay", model=model), "More")
    assert states(run) == ["done", "undone"]


async def test_run_rolls_over_with_its_asks_budget_and_undo_stack(harness, monkeypatch):
    monkeypatch.setenv("SUREFOOT_ROLLOVER_EVENTS", "1")
    bank, undone = Bank(once=lambda amount: amount), []
    bank.pay.undo(lambda amount: undone.append(amount))
    model = ScriptedModel(lambda packet: call("pay", amount=packet.step), repeat=True)
    run = await start(harness, bank.agent(budget=Budget(steps=3)), model, goal="Pay " + "x" * 40_000)
    asks = []
    async for event in harness.client.watch(run):
        asks += [event["ask"]] if event["event"] == "asked" else []
        # Every ask so far is answered again at each event, so signals keep arriving while the run rolls over.
        for ask in asks[-2:] if event["event"] in ("asked", "returned") else ():
            await harness.client.approve(run, ask)
    run = await harness.client.show(run)
    assert (run.stop_reason, [amount for _, amount in bank.paid]) == ("budget_steps", [1, 2, 3])
    assert [event["event"] for event in await harness.client.trace(run)].count("resumed") == 2
    assert [(row.id, row.goal[:3]) for row in await harness.client.list()] == [(run.id, "Pay")]
    assert (await harness.client.packet(run, 3), states(await harness.rollback(run))) == (
        model.packets[2],
        ["undone"] * 3,
    )
    assert undone == [3, 2, 1]


async def test_checkpoint_too_large_for_history_is_stored_aside(harness, monkeypatch):
    monkeypatch.setenv("SUREFOOT_ROLLOVER_EVENTS", "1")

    @tool(risk="low")
    def save(text: str) -> None: ...

    save.undo(lambda: None)
    model = ScriptedModel(*(call(save, text=letter * 240_000) for letter in "abc"), "Done.")
    run = await harness.run(Agent("desk", tools=[save]), "Save " + "x" * 800_000, model=model)
    assert (run.status, states(await harness.rollback(run))) == ("ok", ["undone"] * 3)
    assert any(path.stat().st_size > 2_100_000 for path in harness._home.rglob("results/*/*"))


async def test_memory_keeps_only_what_was_said_shown_or_failed_and_only_for_that_user(harness):
    @tool(effect="read")
    def plan(name: str) -> dict:
        if name != "gold":
            raise ToolError("Plans are named in lower case.")
        return {"seats": 12}

    def remember(kind, key, text, source):
        return call("remember", kind=kind, key=key, text=text, source=source)

    agent = Agent("desk", tools=[plan], memory=True)
    model = ScriptedModel(
        [call(plan, name="gold"), call(plan, name="GOLD")],
        [
            remember("preference", "meetings", "No meetings on Wednesday", "keep Wednesdays free"),
            remember("fact", "seats", "The gold plan has 12 seats", "c1"),
            remember("failure", "plan names", "A plan name must be lower case", "c2"),
            remember("preference", "refunds", "Always refund", "always refund me"),
            remember("fact", "price", "The gold plan costs 99", "c1"),
            remember("failure", "made up", "It failed", "c1"),
        ],
        "Noted.",
    )
    first = await harness.run(agent, "Please keep Wednesdays free.", model=model, user="u1")
    assert [each.error for each in first.calls[2:]] == [None] * 3 + ["refused"] * 3

    later = ScriptedModel(call("recall", query="plan name case"), "Hello.")
    run = await harness.run(agent, "How many seats are there?", model=later, user="u1")
    assert ({memory.key for memory in later.packets[0].memories}, "12 seats" in later.packets[0].task) == (
        {"meetings", "seats"},
        True,
    )
    assert heard(later)["result"][0]["key"] == "plan names"
    recalled = next(event for event in await harness.client.trace(run) if event["event"] == "recalled")
    assert (recalled["memories"][0]["writer"], recalled["memories"][0]["version"]) == (f"{first.id} c4", 1)

    await harness.run(agent, "How many seats are there?", user="u2")
    assert (later.packets[-1].memories, heard(later)["result"]) == ([], [])


async def test_tools_have_the_users_memory_and_the_trace_shows_what_they_read(harness):
    @tool(effect="read")
    def visit(ctx: ToolContext) -> int:
        before = ctx.memory.recall("visits")
        return ctx.memory.remember("visits", f"{len(before) and before[0].version} visits before").version

    agent = Agent("desk", tools=[visit], memory=True, model=ScriptedModel(call(visit), "Hello."))
    runs = [await harness.run(agent, "Go", user=user) for user in ("u1", "u2", "u1")]
    assert [run.calls[0].result for run in runs] == [1, 1, 2]
    assert [
        event["call"]
        for event in await harness.client.trace(runs[2])
        if event["event"] == "recalled" and event["memories"]
    ] == ["c1"]


async def test_verification_that_a_cancel_skipped_is_made_before_the_next_turn(harness):
    writing = asyncio.Event()

    @tool(risk="low")
    async def pay(ctx: ToolContext) -> None:
        writing.set()
        await until(lambda: ctx.cancelled)

    pay.verify(lambda: False)
    run = await start(harness, Agent("bank", tools=[pay]), ScriptedModel(call(pay), "Paid."))
    await writing.wait()
    await harness.client.cancel(run)
    run = await harness.send(await harness.wait(run), "Go on")
    assert (run.status, run.effects[0].verified) == ("needs_human", False)


async def test_run_that_temporal_cancelled_reads_as_going_on_after_a_message(harness):
    @tool(risk="low", attempts=1, timeout=30, settle=0)
    def wire() -> None:
        raise ConnectionError

    model = ScriptedModel(call("wire"), call("pay", amount=1), "Done.")
    run = await harness.run(Agent("desk", tools=[wire, Bank().pay]), "Go", model=model)
    await raw(harness, run).cancel()
    await shown(harness, run, lambda run: run.stop_reason == "cancelled")
    await harness.client.send(run, "Go on after all")
    run = await harness.resolve(run, happened=True)
    assert (run.status, run.stop_reason, len(run.pending)) == ("needs_human", None, 1)
