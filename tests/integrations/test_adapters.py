"""A guard inside each real framework, served by the worker that the adapter starts in this process."""

import asyncio
import base64
import contextlib
import os
import sys
import uuid

import pytest
import structlog

from surefoot import Agent, Client, DefinitionError, File, Guard, ToolContext, tool
from surefoot.mcp import Server
from surefoot.runtime import background
from tests.engine.support import Bank, until
from tests.files.samples import picture
from tests.integrations.frameworks import FRAMEWORKS, LangChain, LangGraph, OpenAIAgents, PydanticAI

each_framework = pytest.mark.parametrize("framework", FRAMEWORKS)


@pytest.fixture
async def client(surefoot_server, tmp_path, monkeypatch):
    for name in [name for name in os.environ if name.startswith(("SUREFOOT_", "TEMPORAL_", "LANGSMITH_"))]:
        monkeypatch.delenv(name)
    monkeypatch.setenv("TEMPORAL_ADDRESS", surefoot_server.address)
    monkeypatch.setenv("SUREFOOT_HOME", str(tmp_path))
    background._background_of.cache_clear()
    yield await Client.connect()
    await asyncio.to_thread(background.background().stop)
    structlog.reset_defaults()
    background._background_of.cache_clear()


def guard_of(*tools, **options):
    return Guard(f"bank-{uuid.uuid4().hex[:8]}", tools=tools, **options)


def pay(amount, id="call_1"):
    return id, "pay", {"amount": amount}


def amounts(bank):
    return [int(amount) for _, amount in bank.paid]


async def open_ask(client, guard):
    return (await client.show(f"{guard.name}-chat")).pending[0]


@each_framework
async def test_a_call_waits_for_approval_and_says_where_to_give_it(framework, client, caplog):
    bank = Bank()
    guard = guard_of(bank.balance, bank.pay)
    running = asyncio.create_task(framework(guard).start([pay(5), ("b", "balance", {})], [pay("much", "c")]))
    await until(lambda: running.done() or "surefoot approve" in caplog.text)
    ask = await open_ask(client, guard)
    assert f"surefoot approve {ask.run} {ask.id}" in caplog.text
    await client.approve(ask.run, ask)
    paid, balance, invalid = await running
    assert ("receipt" in paid, "1000" in balance, "refused (invalid_arguments)" in invalid) == (True, True, True)
    assert amounts(bank) == [5]


@each_framework
async def test_a_reused_call_id_never_gets_an_earlier_outcome(framework, client):
    bank = Bank(risk="low")
    agent = framework(guard_of(bank.pay), "a~b " * 100)
    # The OpenAI SDK itself drops an id that repeats in a run, and pydantic-ai refuses one that repeats in a turn.
    scripts = {OpenAIAgents: [[pay(5, "é\n" * 400)]], PydanticAI: [[pay(5)], [pay(5)], [pay(5, "")]]}
    script = scripts.get(framework, [[pay(5)], [pay(5)], [pay(5, ""), pay(5, "")]])
    heard = [*await agent.start(*script), *await agent.start(*script)]
    assert len(set(heard)) == len(bank.paid) == 2 * sum(map(len, script))


@each_framework
async def test_answers_of_the_framework_and_the_inbox_reach_the_ask_and_another_users_resume_raises(framework, client):
    bank = Bank()
    guard = guard_of(bank.pay)
    agent = framework(guard, pause=True, by="ann", user="c-17")
    await agent.start([pay(1, "a")], [pay(2, "b")], [pay(3, "c")], [pay(4, "d")])
    assert (len(agent.paused), bank.paid) == (1, [])
    assert "receipt" in (await agent.resume("approve"))[-1]
    agent.options["user"] = "c-18"
    with pytest.raises(Exception, match="another user"):
        await agent.resume("approve")
    agent.options["user"] = "c-17"
    assert "Too much." in (await agent.resume("reject", "Too much."))[-1]
    ask = await open_ask(client, guard)
    await client.approve(ask.run, ask, arguments={"amount": 30}, by="bo")
    first, *_, edited = await agent.resume("inbox")
    assert ("receipt" in edited, 'They became {"amount":"30"' in edited, "edited" in first) == (True, True, False)
    ask = await open_ask(client, guard)
    await client.reject(ask.run, ask, reason="Fraud.")
    assert "Fraud." in (await agent.resume("approve"))[-1]
    run = await client.show(ask.run)
    assert (amounts(bank), run.pending, [effect.approved_by for effect in run.effects]) == ([1, 30], [], ["ann", "bo"])


@pytest.mark.parametrize("framework", [PydanticAI, LangChain, LangGraph])
async def test_an_edit_is_checked_and_a_late_rejection_hides_no_write(framework, client):
    bank = Bank()
    guard = guard_of(bank.pay)
    agent = framework(guard, pause=True)
    await agent.start([("call_1", "pay", {"amount": 9, "to": "B"})], [pay(2)])
    await agent.resume("edit", {"amount": "much", "to": "B"})
    assert (len(agent.paused), bank.paid) == (1, [])
    await agent.resume("edit", {"amount": 8})  # The framework takes this to remove `to`, so B must not be paid.
    assert (len(agent.paused), bank.paid) == (1, [])
    await agent.resume("edit", {"amount": 8, "to": "A"})
    ask = await open_ask(client, guard)
    await client.approve(ask.run, ask)
    assert "receipt" in (await agent.resume("reject", "No."))[-1]
    assert bank.paid == [("A", 8), ("A", 2)]


async def test_openai_agents_model_is_told_of_a_write_that_was_approved_before_its_rejection(client):
    @tool
    def pay(amount: float, to: str) -> str:
        return "Paid."

    guard = guard_of(pay)
    agent = OpenAIAgents(guard, pause=True)
    await agent.start([("call_1", "pay", '{ "to":"Zoë",\n "amount": 9.50 }')])
    ask = await open_ask(client, guard)
    await client.approve(ask.run, ask)
    assert await agent.resume("reject", "No.") == ["Paid."]


@each_framework
async def test_model_is_told_that_a_write_with_no_result_or_a_failed_verification_was_made(framework, client):
    @tool(risk="low")
    def restart(host: str) -> None: ...

    @restart.verify
    def is_up(host: str) -> bool:
        return host == "good"

    script = [("a", "restart", {"host": "good"})], [("b", "restart", {"host": "bad"})]
    done, unverified = await framework(guard_of(restart)).start(*script)
    assert done == "Done."
    assert unverified.startswith("It was made, but failed its verification: Its verify hook returned false.\n")


@each_framework
async def test_an_answer_counts_only_for_the_ask_that_was_shown(framework, client):
    bank = Bank()
    guard = guard_of(bank.pay)
    await framework(guard, pause=True).start([pay(5)])
    again = framework(guard, pause=True)
    await again.start([pay(5)])
    first = await open_ask(client, guard)
    await client.approve(first.run, first)

    async def asks_about_the_repeat():
        return any("repeats" in ask.prompt for ask in (await client.show(first.run)).pending)

    await until(asks_about_the_repeat)
    heard = await again.resume("approve")
    assert again.paused or "has not ended" in heard[-1]
    assert (amounts(bank), await asks_about_the_repeat()) == ([5], True)


@pytest.mark.parametrize("framework", [LangChain, LangGraph])
async def test_an_earlier_answer_is_not_given_again_in_the_next_persons_name(framework, client):
    bank = Bank(approver=["finance", "finance"])
    agent = framework(guard_of(bank.pay), pause=True)
    await agent.start([pay(5)], [pay(6)])
    for by, verdict in [("ann", "approve"), ("bo", "inbox"), ("bo", "reject"), ("ann", "approve"), ("bo", "approve")]:
        assert (len(agent.paused), bank.paid) == (1, [])
        agent.options["by"] = by
        await agent.resume(verdict, "No.")
    assert (amounts(bank), "No." in agent.heard[0]) == ([6], True)


async def test_an_answer_that_named_no_interrupt_never_approves_a_later_call(client):
    bank = Bank()
    agent = LangGraph(guard_of(bank.pay), pause=True)
    await agent.start([pay(1, "a"), pay(2, "b"), pay(3, "c")])
    for names_interrupt, verdict, paid in [(False, "approve", 1), (False, "inbox", 1), (True, "approve", 2)]:
        agent.names_interrupt = names_interrupt
        await agent.resume(verdict)
        assert (len(agent.paused), len(bank.paid)) == (1, paid)
    await agent.resume("approve")
    assert (agent.paused, len(bank.paid)) == ([], 3)


@pytest.mark.parametrize("framework", [LangChain, LangGraph])
async def test_calls_of_one_turn_each_get_their_own_answer_and_run_once(framework, client):
    bank = Bank()
    agent = framework(guard_of(bank.pay, bank.balance), pause=True)
    await agent.start([pay(1, "a"), ("r", "balance", {}), pay(2, "b"), pay(3, "c")])
    for _ in range(3):
        amount = int(agent.paused[0].value["action_requests"][0]["args"]["amount"])
        await agent.resume("reject" if amount == 2 else "approve")
    assert (sorted(amounts(bank)), len(bank.reads), agent.paused) == ([1, 3], 1, [])


@pytest.mark.parametrize("framework", [PydanticAI, LangChain, OpenAIAgents])
async def test_a_call_that_outlasts_the_wait_is_pending_in_words_and_goes_on(framework, client):
    bank, users = Bank(), iter(["c-17"])
    guard = guard_of(bank.pay)
    (heard,) = await framework(guard, wait=0, user=lambda _: next(users), tenant="acme").start([pay(5)])
    assert "do not make it again" in heard
    run = await client.wait(f"{guard.name}-acme-chat")
    assert (run.user, run.tenant) == ("c-17", "acme")
    await client.approve(run, run.pending[0])
    await until(lambda: bank.paid)


@pytest.mark.parametrize("framework", [PydanticAI, LangChain])
async def test_a_guard_has_its_lifespan_and_its_mcp_servers(framework, client):
    @tool(effect="read")
    def describe(config: str, ctx: ToolContext) -> str:
        return f"{ctx.deps} {config}"

    reads = {"get_current_time": {"effect": "read"}}
    clock = Server("clock", command=[sys.executable, "-m", "mcp_server_time"], tools=reads)
    guard = guard_of(describe, clock, lifespan=lambda: contextlib.nullcontext("pool"))
    calls = [("a", "describe", {"config": "x"}), ("b", "get_current_time", {"timezone": "Asia/Tokyo"})]
    described, time = await framework(guard).start(calls)
    assert (described, "+09:00" in time) == ("pool x", True)


def test_a_mistake_in_the_options_is_named():
    from surefoot.integrations.langchain import tools

    for guard, options, said in [
        (Agent("a"), {}, "Pass a Guard"),
        (guard_of(), {"users": "a"}, "no option 'users'"),
        (guard_of(), {"wait": -1}, "number of seconds"),
        (guard_of(), {"user": 7}, "a function that returns text"),
    ]:
        with pytest.raises(DefinitionError, match=said):
            tools(guard, **options)


@pytest.mark.parametrize("framework", [PydanticAI, LangChain, OpenAIAgents])
async def test_a_file_reaches_the_frameworks_model_as_an_image(framework, client):
    @tool(effect="read")
    def photo() -> File:
        """Look at the parcel."""
        return picture()

    agent, encoded = framework(guard_of(photo)), base64.b64encode(picture().data).decode()
    (heard,) = await agent.start([("a", "photo", {})])
    if framework is PydanticAI:
        assert agent.prompts[-1][-1].data == picture().data
    else:
        assert ("image" in heard[1]["type"], encoded in str(heard[1])) == (True, True)
        heard = heard[0]["text"]
    assert ("parcel.png" in heard, encoded in heard) == (True, False)
