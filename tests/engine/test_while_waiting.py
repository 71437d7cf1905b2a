"""`while_waiting="reply"`: the model answers a message while its calls wait, and can withdraw them."""

import asyncio
import json

import pytest

from surefoot import Agent, Budget, SurefootError, tool
from surefoot.models import ModelError, Reply
from surefoot.testing import ScriptedModel, call
from surefoot.workflows.guard import reply_wait
from tests.chat.support import collect, on_screen
from tests.engine.support import Bank, shown, states, until

CANCEL = "Cancel that, I found the parcel"
PAY = call("pay", amount=5)


def withdraw(name="c1"):
    return call("withdraw_call", call=name, reason="The parcel was found.")


def said(run):
    return [message.content for message in run.conversation]


def outage(packet):
    raise ModelError("The model is down.", kind="fatal")


class Gated(ScriptedModel):
    """Thinks about each of the steps `slow` until the test releases it."""

    def __init__(self, *lines, slow=(2,)):
        super().__init__(*lines)
        self.thinking = {step: asyncio.Event() for step in slow}
        self.release = {step: asyncio.Event() for step in slow}

    async def complete(self, packet):
        if packet.step in self.thinking:
            self.thinking[packet.step].set()
            await self.release[packet.step].wait()
        return await super().complete(packet)


async def assert_replays(client, run):
    """This also builds each packet again, and compares it with the one that the model saw."""
    assert (await client.replay(run)).problems == []


async def test_customer_gets_replies_and_cancels_her_refund_through_chat(harness):
    bank, client = Bank(), harness.client
    hasty = Reply(text="Cancelled!", calls=[withdraw()])
    model = ScriptedModel(PAY, "It waits for approval.", call("pay", amount=9), hasty, "I have cancelled it.")
    await harness.serve(bank.agent(while_waiting="reply"), model)

    async def turn(text):
        events = await collect(client.chat("bank", text, id=name))
        return on_screen(events), events[-1].type

    name = f"chat-{id(bank)}"
    assert await turn("Refund me") == ([], "waiting")
    assert await turn("Any news?") == (["It waits for approval."], "waiting")
    (ask,) = (await client.show(name)).pending
    told = model.packets[-1]
    assert [each.name for each in told.tools] == ["withdraw_call"]
    assert "waits for a person's approval" in json.loads(told.turns[0].calls[0].content)["status"]

    assert await turn(CANCEL) == (["I have cancelled it."], "done")
    run = await client.wait(name)
    assert said(run) == ["Refund me", "Any news?", "It waits for approval.", CANCEL, "I have cancelled it."]
    assert ([each.error for each in run.calls], bank.paid, run.usage.steps) == (["withdrawn", "forbidden", None], [], 5)
    assert "been withdrawn" in (await client.approve(run, ask)).reason
    (answered,) = [event for event in await client.trace(run) if event["event"] == "answered"]
    assert (answered["verdict"], answered["text"]) == ("withdrawn", "The parcel was found.")
    assert "withdraw_call" not in [each.name for each in model.packets[-1].tools]
    assert (await client.costs(agent="bank"))[0].tokens == run.usage.tokens
    await assert_replays(client, run)
    with pytest.raises(SurefootError, match="Fork at 1"):
        await client.fork(run, 2)


@pytest.mark.parametrize("wanted", [False, True])
async def test_approval_during_a_reply_waits_for_every_message_and_survives_a_restart(harness, wanted):
    bank, client = Bank(once=lambda amount: "key"), harness.client
    model = Gated(PAY, "Hello.", "You are welcome." if wanted else withdraw(), "Over.", slow=(2, 3))
    agent = bank.agent(while_waiting="reply")
    run = await harness.run(agent, "Refund me", model=model)
    await client.send(run, "Hello?")
    await model.thinking[2].wait()
    await client.approve(run, run.pending[0], seen=1)
    await client.send(run, "Thanks" if wanted else CANCEL)
    model.release[2].set()
    await model.thinking[3].wait()
    await harness.stop()
    model.release[3].set()
    assert bank.paid == []
    await harness.serve(agent, model)
    run = await harness.wait(run)
    assert (run.status, len(bank.paid), said(run)[-1]) == ("ok", int(wanted), "Over.")
    last = model.packets[-1].turns[-1]
    assert ("do not repeat them" in last.correction, last.messages) == (wanted, [])
    await assert_replays(client, run)
    if not wanted:  # The withdrawn call has given up its `once` key.
        other = await harness.run(agent, "Refund me", model=ScriptedModel(PAY, "Paid."))
        assert states(await harness.approve(other)) == ["done"]


@pytest.mark.parametrize(("seen", "paid"), [(None, 0), (1, 1)])
async def test_with_no_reply_only_an_approver_who_saw_the_message_lets_the_write_run(harness, seen, paid):
    bank, client = Bank(), harness.client
    model = ScriptedModel(PAY, lambda packet: outage(packet) if len(packet.tools) == 1 else "Over.")
    run = await harness.send(await harness.run(bank.agent(while_waiting="reply"), "Refund me", model=model), CANCEL)
    assert (run.status, said(run)) == ("needs_human", ["Refund me", CANCEL])
    await client.approve(run, run.pending[0], seen=seen)
    run = await harness.wait(run)
    assert (run.answer, len(bank.paid), run.calls[0].error) == ("Over.", paid, None if paid else "unanswered")
    assert model.packets[-1].turns[-1].messages == [CANCEL]


async def test_reply_that_never_comes_does_not_hold_a_write_for_ever(harness, monkeypatch):
    monkeypatch.setattr(reply_wait, "LONGEST_WAIT_SECONDS", 0.2)
    bank, client, model = Bank(), harness.client, Gated(PAY, "It still waits.", "Over.")
    run = await harness.run(bank.agent(while_waiting="reply"), "Refund me", model=model)
    await client.send(run, CANCEL)
    await client.approve(run, run.pending[0])
    await shown(harness, run, lambda view: view.calls[0].error == "unanswered")
    model.release[2].set()
    # That reply is no longer true, so the next decision answers the message.
    assert (said(await harness.wait(run)), bank.paid) == (["Refund me", CANCEL, "Over."], [])
    assert "has had no reply" in model.packets[-1].turns[-1].correction


async def test_each_reply_has_its_own_budget_and_the_waiting_event_says_when_none_came(harness):
    bank, client = Bank(), harness.client
    model = ScriptedModel(PAY, "I promise.", "Soon.", "Later.", *["I promise."] * 2, withdraw(), "Withdrawn.")
    validators = [lambda text: "promise" not in text]
    await harness.serve(bank.agent(while_waiting="reply", budget=Budget(steps=2), validators=validators), model)

    async def turn(text):
        events = await collect(client.chat("bank", text, id="chat-budgets"))
        return on_screen(events), events[-1].unanswered

    assert await turn("Refund me") == ([], False)
    assert await turn("When?") == (["Soon."], False)
    assert await turn("Well?") == (["Later."], False)
    assert await turn("Do you promise?") == ([], True)
    assert (await turn(CANCEL), bank.paid) == ((["Withdrawn."], False), [])


async def test_withdrawal_is_too_late_for_a_write_that_may_have_happened(harness):
    @tool(risk="low", settle=0)
    def pay() -> None:
        raise ConnectionError

    model = ScriptedModel(call(pay), withdraw(), "It may have been paid.", "It was paid.")
    run = await harness.run(Agent("desk", tools=[pay], while_waiting="reply"), "Refund me", model=model)
    run = await harness.send(run, CANCEL)
    assert model.packets[-1].calls()[-1].message.startswith("It is too late. It was attempted, and nobody knows")
    assert (said(run)[-1], run.pending[0].kind) == ("It may have been paid.", "resolution")
    assert states(await harness.resolve(run, happened=True)) == ["done"]


async def test_one_call_withdraws_a_joint_ask_and_a_cancel_ends_a_reply(harness):
    bank, client = Bank(), harness.client
    model = Gated([PAY, call("pay", amount=6)], withdraw("c2"), PAY, "Over.", slow=(4,))
    run = await harness.run(bank.agent(while_waiting="reply", approve="together"), "Refund both", model=model)
    run = await harness.send(run, "Only the first")
    assert [each.error for each in run.calls] == ["withdrawn", "withdrawn", None, None]
    assert (run.pending[0].call, run.pending[0].messages) == ("c4", [])

    await client.send(run, "Hello?")
    await model.thinking[4].wait()
    await client.approve(run, run.pending[0], seen=1)
    await client.cancel(run)
    assert ((await harness.wait(run)).stop_reason, bank.paid) == ("cancelled", [])
    model.release[4].set()
    assert (await harness.send(run, "Go on")).answer == "Over."
    await assert_replays(client, run)


@pytest.mark.parametrize("wanted", [False, True])
async def test_sub_agents_approved_write_waits_for_its_parents_reply(harness, wanted):
    bank, client = Bank(), harness.client
    inner = bank.agent(model=ScriptedModel(PAY, "Paid."))
    middle = Agent("middle", tools=[inner], model=ScriptedModel(call("bank", goal="Pay"), "Passed on."))
    model = Gated(call("middle", goal="Pay"), "Soon." if wanted else withdraw(), "Over.")
    run = await harness.run(Agent("top", tools=[middle], model=model, while_waiting="reply"), "Refund me")
    (ask,) = run.pending
    await client.send(run, "When?" if wanted else CANCEL)

    async def is_told():
        return "parent_messaged" in [event["event"] for event in await client.trace(ask.run)]

    await until(is_told)
    assert (await client.approve(run, ask, seen=1)).status == "accepted"
    await shown(harness, run, lambda view: not view.pending)
    assert bank.paid == []
    model.release[2].set()
    run = await harness.wait(run)
    assert (run.answer, len(bank.paid), run.calls[0].error) == ("Over.", int(wanted), None if wanted else "withdrawn")


async def test_reply_compacts_only_the_steps_before_the_open_calls_and_the_run_then_rolls_over(harness, monkeypatch):
    monkeypatch.setenv("SUREFOOT_ROLLOVER_EVENTS", "1")
    bank = Bank()
    wordy = [Reply(text="x " * 350, calls=[call("balance", account=name)]) for name in "abcd"]
    model = ScriptedModel(*wordy, PAY, "Soon.", "Soon.", "Soon.", "Paid.")
    run = await harness.run(bank.agent(while_waiting="reply", window=2200), "Refund me", model=model)
    for _ in range(3):
        run = await harness.send(run, "When? " * 120)
    run = await harness.approve(run)
    events = [event["event"] for event in await harness.client.trace(run)]
    assert "compacted" in events[events.index("reply_started") : events.index("wait_ended")]
    assert "resumed" in events[events.index("wait_ended") :]
    assert (said(run).count("Soon."), run.answer, len(bank.paid)) == (3, "Paid.", 1)
    await assert_replays(harness.client, run)
