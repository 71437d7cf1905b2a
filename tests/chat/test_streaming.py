"""Tokens on their way from a model to a client, through the database."""

import asyncio
import contextlib
import logging
import threading
from datetime import UTC, datetime, timedelta

import pytest
from pydantic import BaseModel, SecretStr
from sqlalchemy import select

from surefoot import Agent, Client, Policy, tool
from surefoot.activities.agent.streaming import read_stream
from surefoot.client.client import internals
from surefoot.core.chat import Draft
from surefoot.models import ModelError, OpenAIChat, Reply
from surefoot.runtime.backups.prune import prune
from surefoot.server.connection import connect_to
from surefoot.storage import drafts
from surefoot.storage.database import tables
from surefoot.storage.database.engine import Database
from surefoot.storage.keys import Keys
from surefoot.storage.payloads import store_of
from surefoot.testing import ScriptedModel, call
from surefoot.testing.harness import Harness
from tests.chat.support import collect, on_screen, read_until
from tests.cli.conftest import own_server  # noqa: F401
from tests.engine.support import Bank, raw, until
from tests.models.events import chunk
from tests.models.mock import MockServer, Say, Stream
from tests.postgres import postgres  # noqa: F401
from tests.processes import ENGINE, Commands


class Dictated:
    """Streams what the test puts in `pieces`: text, a reply, or an error to raise."""

    name = "dictated"

    def __init__(self, *pieces):
        self.pieces = asyncio.Queue()
        self.say(*pieces)

    def say(self, *pieces):
        for piece in pieces:
            self.pieces.put_nowait(piece)

    async def complete(self, packet):
        return Reply(text="Not streamed.")

    async def complete_streaming(self, packet):
        while not isinstance(piece := await self.pieces.get(), Exception):
            yield piece
        raise piece


def rows(database):
    with database.reading() as connection:
        return connection.execute(select(tables.drafts)).all()


async def test_reply_while_an_approval_waits_is_streamed_and_a_claim_made_before_a_withdrawal_is_taken_back(harness):
    bank, model = Bank(), Dictated(Reply(calls=[call("pay", amount=5)]))
    await harness.serve(bank.agent(while_waiting="reply"), model)

    def turn(text):
        return harness.client.chat("bank", text, id=harness._scope)

    assert (await collect(turn("Refund me")))[-1].type == "waiting"
    model.say("It still ")
    seen = await read_until(events := turn("Any news?"), "It still")
    model.say("waits.", Reply(text="It still waits."))
    seen += await collect(events)
    assert (on_screen(seen), seen[-1].reason) == (["It still waits."], "approval")

    model.say("Done!")
    seen = await read_until(events := turn("Cancel that, I found the parcel"), "Done!")
    model.say(Reply(text="Done!", calls=[call("withdraw_call", call="c1", reason="Found.")]), Reply(text="Cancelled."))
    seen += await collect(events)
    assert (on_screen(seen), seen[-1].status, bank.paid) == (["Cancelled."], "ok", [])


async def test_text_arrives_while_the_model_writes_and_what_fails_is_taken_back(harness):
    model = Dictated("Draft-one ", "of it")
    agent = Agent("support", decide=Policy(backoff=0.01), validators=[lambda answer: "999" not in answer])
    await harness.serve(agent, model)
    events = harness.client.chat("support", "How much?", id="chat-stream")
    seen = await read_until(events, "Draft-one of it")
    model.say(ModelError("The connection was lost."))
    assert (await anext(events)).type == "reset"
    model.say("It is 999")
    await read_until(events, "It is 999")
    model.say(Reply(text="It is 999"))
    assert (await anext(events)).type == "reset"
    model.say("It is")
    seen = await read_until(events, "It is")
    await events.aclose()

    model.say(" 5.", Reply(text="It is 5."))
    rest = await collect(harness.client.chat("support", id="chat-stream", after=seen[-1].id))
    assert [(event.type, event.text) for event in rest] == [("text", " 5."), ("done", "It is 5.")]
    assert b"Draft-one" not in b"".join(
        event.SerializeToString() for event in (await raw(harness, "chat-stream").fetch_history()).events
    )
    database = store_of(internals(harness.client).temporal).database
    await until(lambda: not rows(database))

    with database.writing() as connection:
        tables.drafts.drop(connection)
    model.say("No ", "drafts.", Reply(text="No drafts."))
    whole = await collect(harness.client.chat("support", "And now?", id="chat-stream"))
    assert [(event.type, event.text) for event in whole] == [("text", "No drafts."), ("done", "No drafts.")]
    assert (await harness.run(agent, "Not a chat")).answer == "Not streamed."


class Total(BaseModel):
    amount: int


@tool(effect="read")
def log_in(password: SecretStr) -> str:
    """Log in."""
    return "ok"


async def test_text_that_could_be_wrong_for_a_customer_is_never_written_as_a_draft(harness, monkeypatch):
    monkeypatch.setattr("surefoot.storage.draft_writer.DraftWriter.changed", lambda *_: pytest.fail("It streamed"))
    logging_in = Reply(text="Trying hunter22.", calls=[call(log_in, password="hunter22")])
    for agent, lines, shown, answer in [
        (
            Agent("held", stream=False, validators=[lambda text: text == "Right."]),
            ["Wrong.", "Right."],
            ["Right."],
            None,
        ),
        (Agent("typed", output=Total), [call("final_answer", answer={"amount": 5})], [], {"amount": 5}),
        (Agent("secret", tools=[log_in]), [logging_in, "In."], ["Trying [hidden].", "In."], None),
    ]:
        await harness.serve(agent, ScriptedModel(*lines))
        events = await collect(harness.client.chat(agent, "Go", id=f"chat-{agent.name}"))
        assert [event.text for event in events if event.type in ("text", "reset")] == shown
        assert (events[-1].status, events[-1].answer) == ("ok", answer)


async def test_a_client_with_a_broken_database_gets_whole_replies_across_rollovers(
    harness, surefoot_server, tmp_path, monkeypatch
):
    monkeypatch.setenv("SUREFOOT_ROLLOVER_EVENTS", "10")
    looks = [Reply(text=f"Step {n}.", calls=[call(log_in, password=f"pass{n}")]) for n in (1, 2)]
    await harness.serve(Agent("support", tools=[log_in]), ScriptedModel(*looks, "All done."))
    (tmp_path / "other").mkdir()
    (tmp_path / "other" / "surefoot.db").write_text("This is not a database.")
    client = Client(await connect_to(surefoot_server, tmp_path / "other"), internals(harness.client).scope)
    events = await collect(client.chat("support", "Go", id="chat-apart"))
    assert on_screen(events) == ["Step 1.", "Step 2.", "All done."]
    assert len({event.id.partition(".")[0] for event in events}) > 1
    assert await collect(client.chat("support", id="chat-apart", after=events[0].id)) == events[1:]


async def test_a_stream_is_timed_out_only_when_it_is_silent_and_needs_its_reply():
    class Slow:
        async def complete_streaming(self, packet):
            for _ in range(30):
                yield await asyncio.sleep(0.05, "")
            yield Reply(text="Late.")

    class CutOff:
        async def complete_streaming(self, packet):
            yield "Half"

    assert (await read_stream(Slow(), None, 1, str)).text == "Late."
    with pytest.raises(ModelError, match="sent nothing for"):
        await read_stream(Dictated("Half"), None, 0.01, str)
    with pytest.raises(ModelError, match="ended before its reply"):
        await read_stream(CutOff(), None, 1, str)


async def test_prune_and_erase_remove_the_drafts_that_a_killed_worker_left(own_server, tmp_path):  # noqa: F811
    """`prune` reads every history on its server, and could not read those that other tests encrypt."""
    connection, now = await connect_to(own_server, tmp_path), datetime.now(UTC)
    harness, store = Harness(connection, tmp_path), store_of(connection.temporal)
    try:
        await harness.serve(Agent("support"), ScriptedModel("Hello."))
        await collect(harness.client.chat("support", "Hi", id="chat-erased", user="drafty"))
        await until(lambda: not rows(store.database))
        name, left = drafts.name_of(store.namespace, "chat-erased"), Draft(step=2, said=0, text="Left")
        with store.database.writing() as database:
            drafts.claim(database, store.keys, name, now, now + timedelta(hours=1), left)
            drafts.claim(database, store.keys, "expired", now, now, left)
        await prune(connection, timedelta(days=1), dry_run=False)
        assert [row.name for row in rows(store.database)] == [name]
        await harness.client.erase("drafty")
        assert rows(store.database) == []
    finally:
        await harness.stop()


@pytest.mark.parametrize("kind", ["sqlite", "postgres"])
def test_only_the_newest_attempt_writes_the_draft_and_it_is_encrypted(kind, request, tmp_path):
    database = Database(request.getfixturevalue("postgres").create_database() if kind == "postgres" else None, tmp_path)
    keys, now = Keys([b"k" * 32]), datetime.now(UTC)
    old, new, later = now, now + timedelta(seconds=1), now + timedelta(hours=1)
    frozen, right = Draft(step=1, said=0, text="frozen"), Draft(step=1, said=0, text="right")
    with database.writing() as connection:
        drafts.claim(connection, keys, "left", old, now - timedelta(seconds=1), frozen)
        drafts.claim(connection, keys, "chat", old, later, frozen)
        drafts.claim(connection, keys, "chat", new, later, right)
        drafts.claim(connection, keys, "chat", old, later, frozen)
        drafts.write(connection, keys, "chat", old, frozen)
        drafts.write(connection, keys, "chat", old, None)
        assert [draft for _, draft in drafts.load(connection, keys, ["chat", "left"]).values()] == [right]
    assert b"right" not in rows(database)[0].data
    with database.writing() as connection:
        drafts.write(connection, keys, "chat", new, None)
        drafts.write(connection, keys, "chat", old, frozen)
    assert rows(database) == []
    database.close()


async def test_a_worker_that_is_killed_in_mid_sentence_is_replaced(surefoot_server, tmp_path):
    (tmp_path / "killed.yaml").write_text("name: killed\ninstructions: Help.\nmodel: openai-chat:m\nstream: true")
    never = threading.Event()
    with MockServer() as server, Commands(surefoot_server, tmp_path, ENGINE) as surefoot:
        server.script(Stream([chunk(content="Your parcel is"), never]), Say("It left today."))
        settings = server.env | {"SUREFOOT_HEARTBEAT": "3"}
        worker = await asyncio.to_thread(surefoot.worker, "killed.yaml", **settings)
        client = Client(await connect_to(surefoot_server, tmp_path / "home"))
        events = client.chat("killed", "Where is it?", id="chat-killed")
        seen = await read_until(events, "Your parcel is")
        worker.kill()
        never.set()
        (waiting,) = await collect(events)
        assert (waiting.type, waiting.reason) == ("waiting", "worker")
        await asyncio.to_thread(surefoot.worker, "killed.yaml", **settings)
        rest = await collect(client.chat("killed", id="chat-killed", after=waiting.id))
    assert (rest[0].type, on_screen([*seen, *rest]), rest[-1].status) == ("reset", ["It left today."], "ok")


async def test_a_missing_import_in_a_built_in_adapter_blocks_at_once(harness, monkeypatch):
    attempts = []

    async def complete(self, packet):
        attempts.append(packet)
        raise ModuleNotFoundError("No module named 'httpx_sse'")

    monkeypatch.setattr(OpenAIChat, "complete", complete)
    run = await harness.run(Agent("support"), "Hello", model=OpenAIChat("m", api_key="key"))
    assert (len(attempts), run.pending[0].kind, "httpx_sse" in run.pending[0].prompt) == (1, "blocked", True)


async def test_a_run_that_ends_in_mid_sentence_logs_no_traceback(harness, caplog):
    caplog.set_level(logging.DEBUG, "temporalio.activity")

    class Endless(ScriptedModel):
        async def complete_streaming(self, packet):
            yield "One"
            await asyncio.Event().wait()

    await harness.serve(Agent("support"), Endless())
    async with contextlib.aclosing(harness.client.chat("support", "Hello", id="chat-ended")) as events:
        await read_until(events, "One")
    await raw(harness, "chat-ended").terminate()

    async def logged():
        return [record.levelname for record in caplog.records if "Completing activity as failed" in record.message]

    assert await until(logged) == ["DEBUG"]
