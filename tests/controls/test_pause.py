"""A pause holds writes on every worker, and never only appears to."""

import asyncio
import contextlib
import json
import time

import pytest
from structlog.testing import capture_logs
from temporalio import workflow
from temporalio.worker import UnsandboxedWorkflowRunner, Worker

from surefoot import Agent, Budget, Cap, Client, Guard, SurefootError, tool
from surefoot.cli.commands.pause import pause
from surefoot.cli.commands.pending import pending
from surefoot.cli.commands.unpause import unpause
from surefoot.client.client import internals
from surefoot.core.names import task_queue
from surefoot.runtime.worker import serve
from surefoot.server.connection import connect_to
from surefoot.storage.controls.pauses import PauseTable
from surefoot.storage.database.engine import Database, DatabaseUnavailable
from surefoot.testing import ScriptedModel, call
from tests.engine.support import Bank, raw, shown, start, states, until


@pytest.fixture(autouse=True)
def short_lease(monkeypatch):
    for module in ("client.controls", "activities.controls.pauses"):
        monkeypatch.setattr(f"surefoot.{module}.PAUSE_LEASE", 1.0)


def pays(amount=5):
    return ScriptedModel(call("pay", amount=amount), "Done")


async def held(harness, run, words="paused"):
    return await shown(harness, run, lambda view: words in (view.held or ""))


async def test_a_held_write_waits_visibly_spends_nothing_and_is_checked_again(harness):
    bank, checks = Bank(risk="low", attempts=1), []
    bank.pay.check(lambda amount: checks.append(amount))
    client, agent = harness.client, bank.agent(model=ScriptedModel(call("balance"), call("pay", amount=5), "Done"))
    await harness.serve(agent)
    await client.pause(tool="pay", reason="bad prompt", by="ana")
    run = await held(harness, await client.start(agent, "Pay"))
    assert (run.status, run.effects, run.usage.calls, bank.reads, bank.paid) == ("running", [], 1, ["main"], [])
    assert run.calls[-1].state == "waiting"
    assert run.calls[-1].held == "Writes of the tool 'pay' are paused by ana: bad prompt"
    assert run.warnings == [f"c2 is held. {run.held}"]
    assert {"event": "held", "call": "c2", "reason": run.held}.items() <= (await client.trace(run))[-1].items()
    assert [record async for record in client.audit()] == []
    [listed] = await until(lambda: internals(client).listing.held_runs(None))
    assert (listed.id, listed.held) == (run.id, run.held)

    # The wait moves to the next worker, and that adds nothing to history.
    length = (await raw(harness, run).describe()).history_length
    await harness.stop()
    await harness.serve(agent)
    assert await client.unpause() is None
    assert [each.tool for each in await client.pauses()] == ["pay"]
    assert (await raw(harness, run).describe()).history_length == length
    assert (await client.unpause(tool="pay")).reason == "bad prompt"
    run = await client.wait(run, timeout=20)
    assert (run.status, states(run), len(bank.paid), len(checks), run.warnings) == ("ok", ["done"], 1, 2, [])
    assert [record.outcome async for record in client.audit()] == ["done"]


async def test_the_model_withdraws_a_held_write_which_frees_its_key_and_is_not_told_why_it_was_held(harness):
    bank, client = Bank(risk="low", once=lambda amount: "key", cap=Cap(5, of="amount", per="1d")), harness.client
    model = ScriptedModel(call("pay", amount=5), call("withdraw_call", call="c1", reason="Not wanted."), "Done")
    agent = bank.agent(model=model, while_waiting="reply")
    await harness.serve(agent)
    await client.pause(tool="pay", reason="fraud")
    run = await harness.send(await held(harness, await client.start(agent, "Pay")), "Cancel that")
    assert (run.status, run.calls[0].error, run.held, bank.paid) == ("ok", "withdrawn", None, [])
    told = model.packets[1].calls()[0].content
    assert ("on hold" in told, "fraud" in told) == (True, False)
    await client.unpause(tool="pay")
    assert states(await harness.run(agent, "Pay", model=pays())) == ["done"]


async def test_a_pause_covers_only_what_it_names_and_undos_and_cancels_go_on(harness):
    bank, undone = Bank(risk="low"), []
    bank.pay.undo(lambda amount: undone.append(amount))
    agent = bank.agent(model=pays())
    before = await harness.run(agent, "Pay", tenant="acme")
    await harness.client.pause(agent="bank", tenant="acme")
    waiting = await held(harness, await harness.client.start(agent, "Pay", tenant="acme"))
    assert (await harness.run(agent, "Pay", tenant="other")).status == "ok"
    assert states(await harness.rollback(before)) == ["undone"]
    await harness.client.cancel(waiting)
    ended = await harness.wait(waiting)
    assert (ended.stop_reason, ended.effects, ended.calls[0].error) == ("cancelled", [], "not_run")
    assert (len(bank.paid), len(undone)) == (2, 1)


async def test_an_unknown_write_is_reconciled_during_a_pause_and_not_sent_again(harness):
    sent = []

    @tool(risk="low", idempotent=True, timeout=30, settle=0.1, backoff=0.01)
    async def pay(amount: int) -> str:
        sent.append(amount)
        await harness.client.pause()
        raise ConnectionResetError

    pay.reconcile(lambda: "receipt")
    run = await harness.run(Agent("bank", tools=[pay], model=pays()), "Pay")
    assert (run.status, states(run), sent) == ("ok", ["done"], [5])


async def test_a_pause_of_an_agent_holds_its_sub_agents_and_stops_its_clock(harness):
    bank = Bank(risk="low")
    model = ScriptedModel(call("bank", goal="Pay"), "Done")
    boss = Agent("boss", tools=[bank.agent(model=pays())], model=model, budget=Budget(seconds=600))
    await harness.serve(boss)
    await harness.client.pause(agent="boss")
    run = await held(harness, await harness.client.start(boss, "Go"))
    assert (await internals(harness.client).read(run.id)).state.working_since is None
    assert bank.paid == []
    await harness.client.unpause(agent="boss")
    assert ((await harness.wait(run)).status, len(bank.paid)) == ("ok", 1)


async def test_no_write_of_a_guard_begins_after_pause_returns(harness, monkeypatch):
    monkeypatch.setenv("SUREFOOT_ROLLOVER_EVENTS", "20")
    began = []

    @tool(risk="low", once=lambda number: number)
    def note(number: int) -> None:
        began.append(time.monotonic())

    def send(number, **options):
        run = f"{harness._scope}-{number // 1000}"
        return harness.client.call("notes", "note", {"number": number}, run=run, key=str(number), **options)

    async def keep_calling(first):
        for number in range(first, first + 1000):
            while (outcome := await send(number, wait=0.3)).status == "pending":
                if outcome.error == "All writes are paused.":
                    return number
        raise AssertionError("No call was held.")

    await harness.serve(Guard("notes", tools=[note]))
    callers = asyncio.gather(keep_calling(0), keep_calling(1000))
    await until(lambda: began)
    await harness.client.pause()
    paused_at, waiting = time.monotonic(), await callers
    assert max(began) < paused_at
    await harness.client.unpause()
    assert [(await send(number)).status for number in waiting] == ["done", "done"]
    assert len(began) == sum(number % 1000 + 1 for number in waiting)


async def test_the_commands_show_what_is_held_and_how_to_end_the_pause(harness, monkeypatch, capsys):
    async def connect():
        return harness.client

    async def printed(command):
        capsys.readouterr()
        await command
        return capsys.readouterr().out

    # A pause outside the harness's scope would hold the writes of every test that shares the server.
    monkeypatch.setattr(Client, "connect", connect)
    assert "No worker serves an agent named 'bnak'" in await printed(pause(agent="bnak"))
    assert json.loads(await printed(pause(tool="pay", reason="Audit\x1b[2J", as_json=True)))["tool"] == "pay"
    run = await start(harness, Bank(risk="low").agent(model=pays()))
    await until(lambda: internals(harness.client).listing.held_runs(None))
    listed = await printed(pending())
    assert run.id in listed and "Held: Writes of the tool 'pay' are paused" in listed and "\x1b" not in listed
    await harness.stop()
    assert "No pause has exactly" in await printed(unpause())
    assert await unpause(tool="pya") == 1 and "Still paused" in capsys.readouterr().out
    result = json.loads(await printed(unpause(tool="pay", as_json=True)))
    assert (result["ended"]["tool"], [each["agent"] for each in result["remaining"]]) == ("pay", ["bnak"])


async def test_a_worker_that_started_during_an_outage_obeys_a_pause_and_does_not_prevent_it(harness, monkeypatch):
    def fail(_):
        raise DatabaseUnavailable("It is down.")

    bank = Bank(risk="low")
    agent = bank.agent(model=pays())
    with monkeypatch.context() as outage:
        outage.setattr(Database, "identity", fail)
        await harness.run(agent, "Pay")
    # Nothing shows yet that the client has the workers' database.
    with pytest.raises(SurefootError, match=r"Nothing was paused.*could not open its database"):
        await harness.client.pause()

    await harness.run(Agent("other", model=ScriptedModel("Done")), "Go")
    await harness.client.pause()
    await held(harness, await harness.client.start(agent, "Pay"), "paused")
    assert len(bank.paid) == 1


@workflow.defn
class Older:
    @workflow.run
    async def run(self) -> None: ...


async def test_a_pause_is_refused_while_a_worker_would_not_see_it(harness, tmp_path, surefoot_server):
    bank, shared = Bank(risk="low"), internals(harness.client)
    agent = bank.agent(model=pays())
    elsewhere = lambda home: serve(shared.temporal, [agent], scope=shared.scope, home=tmp_path / home)  # noqa: E731
    async with elsewhere("second"):
        await harness.wait(await harness.client.start(agent, "Pay"))
        with pytest.raises(SurefootError, match=r"Nothing was paused.*lacks the database.*SUREFOOT_DATABASE_URL"):
            await harness.client.pause()
    assert await harness.client.pauses() == []

    # A worker that starts later holds even the writes that no pause covers, because it cannot tell.
    await harness.client.pause(tool="another")
    async with elsewhere("third"):
        run = await held(harness, await harness.client.start(agent, "Pay"), "this worker has the database")
        assert "holds all its writes" in (await shared.controls.problems())[0]
    assert len(bank.paid) == 1
    await harness.serve(agent)
    assert (await harness.wait(run)).status == "ok"

    await harness.stop()
    queue = task_queue("archive", shared.scope)
    await harness.client.start("archive", "Wait for a worker")
    async with Worker(
        shared.temporal, task_queue=queue, workflows=[Older], workflow_runner=UnsandboxedWorkflowRunner()
    ):
        assert "Surefoot 0.1" in (await until(shared.controls.problems))[0]
        assert "Surefoot 0.1" in (await harness.client.pauses())[0].warnings[0]
        with pytest.raises(SurefootError, match="Upgrade it"):
            await harness.client.pause()
        second = await connect_to(surefoot_server, harness._home)
        capped = Agent("archive", model=pays(), cap=Cap(1, per="1d"))
        with capture_logs() as logs:
            async with serve(second.temporal, [capped], scope=shared.scope, home=harness._home):
                assert "Surefoot 0.1" in (await harness.client.caps())[0].warnings[0]
        assert any("obey no cap" in line["event"] for line in logs)


async def test_writes_wait_for_the_database_only_once_a_pause_has_been_used(harness, monkeypatch):
    @contextlib.contextmanager
    def outage():
        def fail(_):
            raise DatabaseUnavailable("The database is down.")

        with monkeypatch.context() as patch:
            patch.setattr(PauseTable, "all", fail)
            yield

    bank = Bank(risk="low", attempts=1)
    agent = bank.agent(model=pays())
    with outage():
        assert (await harness.run(agent, "Pay")).status == "ok"
    await harness.client.pause(tool="another")
    await harness.stop()
    with outage():
        run = await held(harness, await start(harness, agent), "The database is down")
        assert len(bank.paid) == 1
    assert states(await harness.wait(run)) == ["done"]
