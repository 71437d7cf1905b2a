"""An ask shows the messages that its model had not read, and an approval that missed one does not count."""

import asyncio

from pydantic import SecretStr

from surefoot import Agent, tool
from surefoot.testing import ScriptedModel, call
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
