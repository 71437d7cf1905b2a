"""`erase`, on real servers and databases."""

import asyncio
import json
import subprocess
import threading

import pytest
from sqlalchemy import inspect, text
from temporalio.api.workflowservice.v1 import DeleteWorkflowExecutionRequest

from surefoot import Agent, Cap, Client, Guard, RunIdTaken, RunNotFound, SurefootError, ToolContext, WriteInDoubt, tool
from surefoot.client.chain import describe
from surefoot.client.erasure import eraser
from surefoot.server import embedded
from surefoot.server.connection import connect_to
from surefoot.storage.payloads import store_of
from surefoot.testing import Harness, ScriptedModel, call
from surefoot.toolkits import files
from tests.engine.support import QUICKLY_SETTLED, Bank, heard, raw, start, states, until
from tests.notify.receiver import SECRET, Receiver
from tests.postgres import postgres  # noqa: F401
from tests.record.conftest import database_url, on_each_database  # noqa: F401
from tests.record.support import recorded

CANARY, NEIGHBOUR = "canary7qx", "neighbour3zk"
USER = f"{CANARY}@example.com"


@pytest.fixture(scope="module")
def surefoot_server(tmp_path_factory):
    """An erasure reads every history of its namespace, and the shared server has those of all the earlier tests."""
    folder = tmp_path_factory.mktemp("erasure")
    try:
        yield embedded.up(folder, scratch=True)
    finally:
        embedded.down(folder)


@pytest.fixture
async def home(tmp_path, monkeypatch):
    """A harness whose server, database and files are all in one folder of its own."""
    folder = tmp_path / "home"
    monkeypatch.setenv("SUREFOOT_HOME", str(folder))
    try:
        harness = Harness(await connect_to(await asyncio.to_thread(embedded.up, folder, scratch=True), folder), folder)
        harness._scope, harness.client = "", Client(harness._connection)
        yield harness
        await harness.stop()
    finally:
        embedded.down(folder)


def files_with(word, folder):
    """Read in another process, because closing a file here would drop this process's locks on a SQLite file."""
    found = subprocess.run(["grep", "-rlaF", word, "."], cwd=folder, capture_output=True, text=True)
    return {line.removeprefix("./") for line in found.stdout.splitlines()}


def shop(tmp_path, word):
    """An agent that leaves `word` in a claim, a memory, a stored result, a file's undo copy and a sub-agent."""
    bank = Bank(once=lambda to: to, cap=Cap(9, per="1d", by="user"))

    @tool(effect="read")
    def statement(ctx: ToolContext) -> str:
        """Read a long statement."""
        ctx.memory.remember("address", f"Lives at {word} street")
        return f"{word} " * 5000

    (tmp_path / "work").mkdir(exist_ok=True)
    (tmp_path / "work/note.txt").write_text(f"Before {word}")
    helper = Agent("helper", model=ScriptedModel(f"Helped {word}."))
    script = [call("statement"), call("helper", goal=word), call("write_file", path="note.txt", text="After")]
    model = ScriptedModel(*script, call("pay", amount=5, to=word), f"Paid {word}.", f"Goodbye {word}.")
    tools = [statement, bank.pay, helper, *files(writable=tmp_path / "work")]
    return Agent("shop", tools=tools, model=model, memory=True), bank


async def finished(harness, agent, goal, **request):
    run = await harness.run(agent, goal, **request)
    while run.pending:
        run = await harness.approve(run)
    assert states(run) == ["done", "done"], run
    return run


async def test_canary_is_in_no_history_table_or_file_after_erase(home, tmp_path, monkeypatch):
    client, folder, owner = home.client, tmp_path / "home", {"user": USER, "tenant": "acme"}
    with Receiver() as receiver:
        monkeypatch.setenv("SUREFOOT_NOTIFY_WEBHOOK", f"{receiver.url}/hook")
        monkeypatch.setenv("SUREFOOT_NOTIFY_WEBHOOK_SECRET", SECRET)
        theirs = await finished(home, shop(tmp_path, NEIGHBOUR)[0], NEIGHBOUR, user="bob", tenant="acme")
        agent, bank = shop(tmp_path, CANARY)
        run = await home.send(await finished(home, agent, f"Pay {CANARY}", **owner), f"Thanks, {CANARY}")
        undo = await client.undo(await client.undo_plan(user=USER, tool="write_file"))
        assert (await client.undo_status(undo, wait=None)).undone == 1
        fork = await home.wait(await client.fork(run, 5))
        await client.add_schedule(agent, f"Remind {CANARY}", every="300d", **owner)
        await client.remove_schedule(await client.add_schedule(agent, f"Old {CANARY}", every="300d", **owner))
        kept = await client.add_schedule(agent, NEIGHBOUR, every="300d", user="bob")
        till = Bank(standing_approval=True)
        await home.serve(Guard("till", tools=[till.pay]))
        paying = {"guard": "till", "tool": "pay", "arguments": {"amount": 1, "to": CANARY}, "run": "chat", **owner}
        ask = (await client.call(**paying, key="1", until_asked=True)).ask
        await client.approve("chat", ask, standing={"covers": "user"}, by="fay")
        assert (await client.call(**paying, key="1")).status == "done"
        waiting = await home.run(Bank().agent(), "Pay", model=ScriptedModel(call("pay", amount=1, to=CANARY)), **owner)
        assert waiting.pending
        places = {name.partition("/")[0].removesuffix("-wal") for name in files_with(CANARY, folder)}
        assert places == {"server", "surefoot.db", "results", "file-changes"}

        planned = await client.erase(USER, dry_run=True)
        assert (await client.show(waiting)).pending
        erased = await client.erase(USER, by="dpo")

        assert files_with(CANARY, folder) == set()
        assert erased.problems == [] and "Backups" in erased.not_reached[0]
        assert {run.id, fork.id, waiting.id, "chat"} < set(erased.runs) == set(planned.runs)
        assert (erased.tenants, erased.schedules, erased.results, erased.memories) == (["acme"], 1, 1, 1)
        with pytest.raises(RunNotFound):
            await client.show(run)
        assert (await client.erase(USER)).runs == []

        assert {name.partition("/")[0] for name in files_with(NEIGHBOUR, folder)} >= {"results", "file-changes"}
        assert (await client.show(theirs)).answer == theirs.answer
        assert [each.id for each in await client.schedules()] == [kept.id]
        lines = [line async for line in client.audit() if line.run == "(erased)"]
        assert sorted(
            (line.action, line.tool, line.outcome, line.asked_by) for line in lines if line.outcome == "done"
        ) == [
            ("do", "pay", "done", None),
            ("do", "pay", "done", None),
            ("do", "write_file", "done", None),
            ("erase", "", "done", "dpo"),
        ]
        assert [line async for line in client.scoped(tenant="globex").audit()] == []

        assert (await client.undo_status(undo.id)).undone == 1
        assert [(use.run, use.used) for cap in await client.caps(tenant="acme", user=USER) for use in cap.uses] == [
            ("(erased)", 1)
        ]

        model = ScriptedModel(call("pay", amount=5, to=CANARY), "It was paid.")
        await home.run(bank.agent(model=model), "Pay again", user="carol", tenant="acme")
        assert "has since been erased" in json.dumps(heard(model)) and len(bank.paid) == 1
        with pytest.raises(RunIdTaken, match="was erased"):
            await client.call(**paying, key="1")
        assert len(till.paid) == 1


async def test_erase_refuses_while_a_write_is_in_doubt(harness):
    @tool(risk="low", **QUICKLY_SETTLED)
    def pay() -> None:
        """Send money."""
        raise TimeoutError

    agent = Agent("payer", tools=[pay], model=ScriptedModel(call("pay"), "Paid."))
    run = await harness.run(agent, "Pay", user="ann")
    other = await harness.run(Bank().agent(), "Pay", model=ScriptedModel(call("pay", amount=1)), user="ann")
    for terminated in (False, True):
        if terminated:
            await raw(harness, run).terminate()
        with pytest.raises(WriteInDoubt, match=f"c1 pay in {run.id}"):
            await harness.client.erase("ann")
    assert (await harness.client.show(other)).pending
    await harness.resolve(await harness.client.show(run), happened=True)
    assert (await harness.client.erase("ann")).runs == sorted([run.id, other.id])


async def test_write_in_progress_finishes_and_its_key_holds(harness):
    began, paid = threading.Event(), []

    @tool(risk="low", once=lambda: "invoice-1")
    async def pay(ctx: ToolContext) -> None:
        """Send money, and end only once the run has been cancelled."""
        began.set()
        await until(lambda: is_cancelled(ctx.run))
        paid.append(ctx.user)

    async def is_cancelled(run):
        events = (await raw(harness, run).fetch_history()).events
        return any(event.workflow_execution_signaled_event_attributes.signal_name == "cancel" for event in events)

    agent = Agent("bank", tools=[pay], model=ScriptedModel(call("pay"), "Paid."))
    run = await start(harness, agent, user="ann")
    await until(began.is_set)
    assert (await harness.client.erase("ann")).runs == [run.id]
    assert (await harness.run(agent, "Pay", user="bob")).effects == [] and paid == ["ann"]


async def test_interrupted_erasure_is_finished_by_the_next_and_keeps_what_others_need(harness, monkeypatch):
    @tool(effect="read")
    def read(name: str) -> str:
        """Read a long document."""
        return name * 20_000

    async def run(tenant, *names):
        model = ScriptedModel(*(call("read", name=name) for name in names), "Read.")
        return await harness.run(Agent("reader", tools=[read], model=model), "Read", user="ann", tenant=tenant)

    async def interrupted(*_):
        raise ConnectionResetError

    ours, namesake = await run("acme", "own", "shared"), await run("globex", "shared")
    store = store_of(harness.client._temporal)
    with monkeypatch.context() as patch, pytest.raises(ConnectionResetError):
        patch.setattr(eraser, "remove_results", interrupted)
        await harness.client.erase("ann", tenant="acme")
    assert len(store.names()) == 2
    erased = await harness.client.scoped(tenant="acme").erase("ann")
    assert erased.runs == [ours.id] and "may need too: 1" in " ".join(erased.not_reached)
    assert [store.get(name)[:7] for name in store.names()] == [b'"shared']
    assert [each.id for each in await harness.client.list()] == [namesake.id]
    assert [line.action async for line in harness.client.audit()] == ["erase"]


async def test_erase_refuses_a_blank_name_and_a_database_that_the_workers_do_not_use(
    harness, surefoot_server, tmp_path
):
    run = await harness.run(Bank().agent(), "Hello", model=ScriptedModel("Hello."), user="ann")
    for user, tenant in (("", None), (None, None), ("ann", ""), ("ann\0", None)):
        with pytest.raises(SurefootError, match="to erase is"):
            await harness.client.erase(user, tenant=tenant)
    elsewhere = Client(await connect_to(surefoot_server, tmp_path / "laptop"), harness._scope)
    with pytest.raises(SurefootError, match="the workers do not use the database"):
        await elsewhere.erase("ann")
    assert (await harness.client.show(run)).answer == "Hello."


async def test_run_that_only_the_record_has_is_erased_from_every_table(on_each_database):  # noqa: F811
    harness, bank = on_each_database, Bank(risk="low", once=lambda to: to)
    client, database = harness.client, store_of(harness.client._temporal).database

    @tool(effect="read")
    def statement(ctx: ToolContext) -> str:
        """Read a long statement."""
        ctx.memory.remember("address", CANARY)
        return f"{CANARY} " * 5000

    def tables_with_canary():
        with database.reading() as connection:
            rows = {
                name: connection.execute(text(f"SELECT * FROM {name}"))
                for name in inspect(connection).get_table_names()
            }
            return {name for name in rows if CANARY in repr(rows[name].all())}

    model = ScriptedModel(call("statement"), call("pay", amount=5, to=CANARY), "Paid.")
    run = await harness.run(Agent("shop", tools=[statement, bank.pay], model=model, memory=True), CANARY, user=USER)
    await recorded(client, run)
    temporal = client._temporal
    (claim,) = [each async for each in temporal.list_workflows(f"ParentWorkflowId = '{run.id}'")]
    as_retention_does = DeleteWorkflowExecutionRequest(namespace="default", workflow_execution={"workflow_id": run.id})
    await temporal.workflow_service.delete_workflow_execution(as_retention_does)

    async def is_deleted():
        return await describe(temporal, run.id) is None

    await until(is_deleted)
    assert {"surefoot_entries", "surefoot_memories", "surefoot_runs"} <= tables_with_canary()

    erased = await client.erase(USER)

    assert (erased.runs, erased.results, erased.problems) == ([run.id], 1, [])
    assert tables_with_canary() == set() and store_of(temporal).names() == set()
    assert await describe(temporal, claim.id, claim.run_id) is None and await describe(temporal, claim.id)
