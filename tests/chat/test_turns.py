"""`Client.chat` through the real engine."""

import asyncio
import contextlib

import pytest

from surefoot import Agent, File, Guard, RunIdTaken, RunNotFound, SurefootError, tool
from surefoot.models import Reply
from surefoot.testing import ScriptedModel, call
from tests.chat.support import collect, on_screen
from tests.files import samples


@tool(effect="read")
def find_order(order: str) -> str:
    """Find an order."""
    return "internal-result"


@tool(effect="write", approval=True)
def refund(order: str) -> str:
    """Refund an order."""
    return "internal-result"


async def test_a_chat_asks_waits_for_approval_and_goes_on_with_nothing_internal(harness):
    model = ScriptedModel(
        call("ask_user", question="Which order?"),
        Reply(text="Let me look.", reasoning="internal-thought", calls=[call(find_order, order="internal-7")]),
        call(refund, order="internal-7"),
        "It is refunded.",
        "Goodbye.",
    )
    await harness.serve(Agent("support", tools=[find_order, refund]), model)
    client = harness.client.scoped(tenant="acme", user="c-17")

    def chat(text=None, **options):
        return collect(client.chat("support", text, id="chat-approval", **options))

    asked = await chat("Refund me", key="1")
    assert [(event.type, event.text) for event in asked] == [("question", "Which order?")]
    waiting = await chat("Order 7", key="2")
    assert on_screen(waiting) == ["Let me look."]
    assert [(event.tool, event.state) for event in waiting if event.type == "tool"] == [
        ("find_order", "running"),
        ("find_order", "done"),
    ]
    assert (waiting[-1].type, waiting[-1].reason, waiting[-1].tool) == ("waiting", "approval", "refund")

    later = asyncio.create_task(chat(after=waiting[-1].id))
    await client.approve("chat-approval", waiting[-1].ask, by="internal-approver")
    rest = await later
    assert on_screen(rest) == ["It is refunded."]
    assert (rest[-1].type, rest[-1].status, rest[-1].text) == ("done", "ok", "It is refunded.")
    assert "internal" not in repr([*asked, *waiting, *rest])

    await client.wait("chat-approval")
    assert await chat(after=rest[-1].id) == []
    assert on_screen(await chat("Thanks")) == on_screen(await chat()) == ["Goodbye."]
    assert [event.type for event in await chat("Refund me", key="1")] == ["question"]
    assert on_screen(await chat(key="2")) == ["Let me look.", "It is refunded."]
    assert len(model.packets) == 5

    history, *newest = await chat()
    assert [(each.role, each.content) for each in history.messages] == [
        ("user", "Refund me"),
        ("agent", "Which order?"),
        ("user", "Order 7"),
        ("agent", "Let me look."),
        ("agent", "It is refunded."),
        ("user", "Thanks"),
    ]
    assert await chat(after=history.id) == newest


async def test_a_message_is_kept_while_there_is_no_worker_and_its_turn_can_be_followed(harness):
    agent = Agent("support", tools=[refund], while_waiting="reply")
    withdraw = call("withdraw_call", call="c1", reason="Found.")
    model = ScriptedModel(call(refund, order="7"), "It waits.", withdraw, "It is withdrawn.")
    await harness.serve(agent, model)

    def chat(text=None, **options):
        return collect(harness.client.chat("support", text, id="chat-no-worker", **options))

    await chat("Refund me")
    await harness.send(await harness.client.show("chat-no-worker"), "An internal note")
    await harness.stop()
    (waiting,) = await chat("Cancel that")
    assert (waiting.type, waiting.reason) == ("waiting", "worker")
    async with contextlib.aclosing(harness.client.chat("support", id="chat-no-worker")) as reloaded:
        history = await anext(reloaded)
    assert [each.content for each in history.messages] == ["Refund me", "It waits.", "Cancel that"]

    later = asyncio.create_task(chat(after=waiting.id))
    await harness.serve(agent, model)
    rest = await later
    assert (on_screen(rest), rest[-1].status) == (["It is withdrawn."], "ok")
    assert [event.state for event in rest if event.type == "tool"] == ["cancelled"]
    assert (await harness.client.show("chat-no-worker")).calls[0].state == "withdrawn"
    assert on_screen(await chat(after=history.id)) == ["It is withdrawn."]


async def test_requests_that_race_with_one_key_are_one_turn(harness):
    model = ScriptedModel(lambda packet: f"You said {packet.goal}", repeat=True)
    await harness.serve(Agent("support"), model)

    def chat(text, **options):
        return collect(harness.client.chat("support", text, id="chat-race", **options))

    for key in ("first", "second"):
        turns = await asyncio.gather(*(chat(key, key=key) for _ in range(3)))
        assert [on_screen(events) for events in turns] == [[f"You said {key}"]] * 3
    with pytest.raises(SurefootError, match="was used for another message"):
        await chat("other words", key="first")
    assert on_screen(await chat("second")) == ["You said second"]
    assert [packet.goal for packet in model.packets] == ["first", "second", "second"]


async def test_only_its_owner_reaches_a_chat_and_mistakes_are_explained(harness):
    await harness.serve(Agent("support"), ScriptedModel("Hello."))
    await harness.serve(Guard("desk", tools=[find_order]))
    client, owner = harness.client, {"id": "chat-owned", "user": "ann", "tenant": "acme"}
    first = await collect(client.chat("support", "Hi", **owner))

    for other in ({"user": "bob"}, {"user": None}, {"tenant": "globex"}):
        with pytest.raises(RunIdTaken, match="is taken"):
            await collect(client.chat("support", "Hi", **owner | other))
        with pytest.raises(RunNotFound):
            await collect(client.chat("support", after=first[0].id, **owner | other))
    with pytest.raises(RunIdTaken, match="is taken"):
        await collect(client.scoped(tenant="globex").chat("support", "Hi", id="chat-owned", user="ann"))
    for agent, text, options, problem in [
        ("support", " ", owner, "empty"),
        ("support", None, owner | {"after": "nonsense"}, "not the id of an event"),
        ("support", "More", owner | {"after": first[0].id}, "cannot go with a new message"),
        ("support", "More", owner | {"role": "admin"}, "another `role`"),
        ("support", None, owner | {"key": "never"}, "no message with the key"),
        ("desk", "Hi", {"id": "chat-guard"}, "is a guard"),
        ("suport", "Hi", {"id": "chat-typo"}, "No worker serves 'suport'"),
    ]:
        with pytest.raises(SurefootError, match=problem):
            await collect(client.chat(agent, text, **options))
    assert (await client.show("chat-owned")).answer == "Hello."


async def test_files_come_with_any_message_and_count_towards_its_key(harness):
    model = ScriptedModel("One.", "Two.")
    await harness.serve(Agent("support"), model)
    first, second = samples.picture("a.png"), samples.picture("b.png", "other")

    def chat(text=None, **options):
        return collect(harness.client.chat("support", text, id="chat-files", **options))

    assert on_screen(await chat(files=[first], key="1")) == ["One."]
    assert on_screen(await chat("And this", files=[second], key="2")) == ["Two."]
    assert [file.name for file in (*model.packets[1].files, *model.packets[1].turns[0].files)] == ["a.png", "b.png"]
    with pytest.raises(SurefootError, match="was used for another message"):
        await chat("And this", files=[first], key="2")
    (done,) = await chat(files=[File(name="cut.pdf", data=b"%PDF-1.4 cut short")])
    assert (done.status, done.reason) == ("failed", "file")
