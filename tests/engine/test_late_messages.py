"""An ask shows the messages that its model had not read, and an approval that missed one does not count."""

import asyncio

import pytest
from pydantic import SecretStr

from surefoot import Agent, tool
from surefoot.testing import ScriptedModel, call
from tests.chat.support import collect
from tests.engine.support import Bank, raw, shown, start, until

CANCEL = "Cancel that, I found the parcel"


def texts(ask):
    return [message.text for message in ask.messages]


async def listed(client, expected):
    async def look():
        asks = await client.pending()
        return asks if [texts(ask) for ask in asks] == [expected] else None

    return (await until(look))[0]


async def test_ask_shows_unread_messages_masked_and_an_approval_must_have_seen_them_all(harness):
    thinking, release, paid, client = asyncio.Event(), asyncio.Event(), [], harness.client

    @tool(approver=["support", "finance"])
    def refund(code: SecretStr) -> None:
        paid.append(code)

    class Slow(ScriptedModel):
        async def complete(self, packet):
            thinking.set()
            await release.wait()
            return await super().complete(packet)

    agent = Agent("desk", tools=[refund], model=Slow(call(refund, code="tulip-77"), "Done."))
    run = await start(harness, agent)
    await thinking.wait()
    await client.send(run, "It is tulip-77", by="eve")
    release.set()
    ask = await listed(client, ["It is [hidden]"])
    assert (await client.approve(run, ask, by="ann", seen=1)).status == "accepted"

    await harness.stop()
    await client.send(run, CANCEL)
    ask = await listed(client, ["It is [hidden]", CANCEL])
    assert ([message.by for message in ask.messages], ask.approved_before_message) == (["eve", None], ["ann"])
    assert "you were not shown" in (await client.approve(run, ask, by="bob", seen=1)).reason
    # The run checks too, for a sender that is not Surefoot's client.
    await raw(harness, run).signal("approve", {"ask": ask.id, "by": "bob", "seen": 1})
    await harness.serve(agent)
    run = await shown(harness, run, lambda view: view.ignored)
    assert ("you were not shown" in run.pending[0].ignored[0].reason, paid) == (True, [])

    await client.approve(run, ask, by="bob", seen=2)
    assert ((await harness.wait(run)).status, len(paid)) == ("ok", 1)


async def test_sub_agents_ask_shows_what_was_written_to_the_top_run_even_if_that_has_no_worker(harness):
    bank, client = Bank(), harness.client
    inner = bank.agent(model=ScriptedModel(call("pay", amount=5), "Paid."))
    middle = Agent("middle", tools=[inner], model=ScriptedModel(call("bank", goal="Pay"), "Passed on."))
    top = Agent("top", tools=[middle], model=ScriptedModel(call("middle", goal="Pay"), "Done."))
    run = await harness.run(top, "Refund me")
    await client.send(run, "Hello?")
    ask = await listed(client, ["Hello?"])
    assert ask.run == f"{run.id}/c1/c1"

    await harness.stop()
    await client.send(run, CANCEL)
    assert [texts((await client.show(each)).pending[0]) for each in (run, ask.run)] == [["Hello?", CANCEL]] * 2
    assert "you were not shown" in (await client.approve(ask.run, ask, seen=1)).reason
    await harness.serve(top)
    await listed(client, ["Hello?", CANCEL])
    await client.approve(ask.run, ask, seen=2)
    assert ((await harness.wait(run)).status, bank.paid) == ("ok", [("A", 5)])


@pytest.mark.parametrize("is_sub_agent", [False, True])
async def test_in_a_chat_an_approval_with_no_count_has_seen_no_message(harness, is_sub_agent):
    bank, client = Bank(), harness.client
    agent = bank.agent(model=ScriptedModel(call("pay", amount=5), "Paid."))
    if is_sub_agent:
        agent = Agent("top", tools=[agent], model=ScriptedModel(call("bank", goal="Pay"), "Done."))
    await harness.serve(agent)
    name = f"chat-unseen-{is_sub_agent}"
    await collect(client.chat(agent, "Refund me", id=name))
    (before,) = (await client.show(name)).pending
    await collect(client.chat(agent, CANCEL, id=name))
    assert "approve with `seen`" in (await client.approve(name, before.id)).reason
    assert "you were not shown" in (await client.approve(name, before)).reason

    async def has(event):
        return event in [each["event"] for each in await client.trace(before.run)]

    await until(lambda: has("parent_messaged" if is_sub_agent else "messaged"))
    await raw(harness, before.workflow).signal("approve", {"ask": before.id})
    await until(lambda: has("ignored"))
    assert bank.paid == []
    assert (await harness.approve(await client.show(name))).status == "ok"
    assert len(bank.paid) == 1


async def test_outside_a_chat_such_an_approval_counts_and_its_receipt_warns(harness):
    run = await harness.run(Bank().agent(), "Refund me", model=ScriptedModel(call("pay", amount=5), "Paid."))
    await harness.send(run, CANCEL)
    receipt = await harness.client.approve(run, run.pending[0])
    assert (receipt.status, "The user has written" in receipt.reason) == ("accepted", True)
