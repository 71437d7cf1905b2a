"""The record, with real workers and databases."""

import asyncio
import base64
import os
import time
from dataclasses import replace
from datetime import UTC, datetime, timedelta

import pytest

from surefoot import Agent, Client, NotPermitted, RunIdTaken, RunNotFound, SurefootError
from surefoot.client import replay
from surefoot.client.client import internals
from surefoot.client.record import writing
from surefoot.client.record.catch_up import CatchUp
from surefoot.client.record.depths import QUICK
from surefoot.client.record.space import Space
from surefoot.client.replay import close_terminated
from surefoot.core.executions import Execution
from surefoot.core.filters import Filters, RunFilters
from surefoot.server.connection import connect_to
from surefoot.storage.database.engine import Database, DatabaseUnavailable
from surefoot.testing import ScriptedModel, call
from surefoot.testing.harness import Harness
from tests.chaos.retention import delete_workflow
from tests.engine.support import raw, states, until
from tests.record.differences import differences
from tests.record.support import Shop, ids, priced, recorded


async def audit(client, **filters):
    return [record async for record in client.audit(**filters)]


def forbid_replay(monkeypatch):
    monkeypatch.setattr(replay, "journal_of", None)


async def test_workers_record_runs_and_filters_find_them(on_each_database, monkeypatch):
    monkeypatch.setenv("SUREFOOT_ROLLOVER_EVENTS", "10")
    harness, client, shop = on_each_database, on_each_database.client, Shop()
    old = await harness.run(shop.agent(version="v1"), "Refund the broken kettles", user="ann", tenant="acme")
    between = datetime.now(UTC)
    new = await harness.run(shop.agent(version="v2"), "请给张伟的订单退款", user="bo", tenant="beta")
    await harness.rollback(await harness.send(old, "Thanks, and a teapot"))
    boss = Agent("boss", tools=[shop.agent("helper")], model=priced(call("helper", goal="Do it"), "Done"))
    parent = await harness.run(boss, "Delegate", user="ann")
    (child,) = await client.children(parent)
    waiting = await harness.run(Shop(approval=True).agent("careful"), "Ask first", tenant="acme")
    for run in (old, new, parent, child, waiting):
        await recorded(client, run)
    forbid_replay(monkeypatch)

    assert ids(await client.list()) == ids([waiting, parent, child, old, new])
    for filters, expected in [
        ({"user": "bo"}, [new]),
        ({"tenant": "acme", "stop_reason": "rolled_back"}, [old]),
        ({"version": "v1"}, [old]),
        ({"version": parent.version}, [parent]),
        ({"tool": "helper"}, [parent]),
        ({"agent": "shop", "since": between}, [new]),
        ({"until": between}, [old]),
        ({"search": "kettle teapots"}, [old]),
        ({"search": "kettle delegate"}, []),
        ({"search": "张伟 退款"}, [new]),
        ({"search": "inv-1042", "agent": "helper"}, [child]),
        ({"stop_reason": "budget", "agent": "\0"}, []),
    ]:
        assert ids(await client.list(**filters)) == ids(expected), filters
    assert await client.pending() == waiting.pending
    assert states(await client.show(old)) == ["undone"]

    lines = await audit(client, user="ann", tool="refund", tenant="acme")
    assert [(each.action, each.outcome, each.version) for each in lines] == [
        ("do", "done", "v1"),
        ("undo", "undone", "v1"),
    ]
    standing = await internals(client).fleet.writes_in_effect(Filters(tool="refund"))
    assert [(each.run, each.call) for each in standing.items] == [(child.id, "c1"), (new.id, "c1")]

    by_agent = {row.agent: (row.runs, row.tokens, row.usd) for row in await client.costs(by="agent")}
    assert by_agent == {
        "boss": (1, 200, 0.5),
        "careful": (1, 100, 0.25),
        "helper": (1, 200, 0.5),
        "shop": (2, 500, 1.25),
    }
    (total,) = await client.costs()
    assert (total.runs, total.usd) == (5, 2.5)
    rows = await client.costs(by=["user", "tenant", "model"], version="v2")
    assert [(row.user, row.tenant, row.tokens) for row in rows] == [("ann", "acme", 100), ("bo", "beta", 200)]
    assert await client.costs(by="day", since=datetime.now(UTC) + timedelta(days=1)) == []

    beta = client.scoped(tenant="beta")
    assert ids(await beta.list(search="1042")) == [each.run for each in await audit(beta)] == [new.id]
    assert (await beta.pending(), [row.runs for row in await beta.costs()]) == ([], [1])
    with pytest.raises(NotPermitted):
        await beta.list(tenant="acme")

    found, cursor = [], None
    while cursor or not found:
        page = await internals(client).fleet.runs_page(RunFilters(), limit=2, cursor=cursor)
        found, cursor = found + page.items, page.cursor
    assert found == await client.list()

    assert (await client.reindex(rebuild=True)).model_dump() == {"added": 0, "rebuilt": 5, "unreadable": {}}
    assert (await client.list(), await client.costs()) == (found, [total])


async def test_reading_and_rollback_outlive_retention(harness):
    shop, client = Shop(), harness.client
    run = await harness.send(await harness.run(shop.agent(), "Refund", user="ann", tenant="acme"), "Thanks")
    await recorded(client, run)
    trace, lines = await client.trace(run), await audit(client)
    for workflow in (run.id, run.workflow):
        await delete_workflow(client._temporal, workflow)

    client = harness.client = Client(harness._connection, harness._scope)
    assert (await client.show(run), await client.trace(run), await audit(client)) == (run, trace, lines)
    assert ids(await client.list()) == [run.id]
    with pytest.raises(RunIdTaken):
        await client.start("shop", "Another goal", id=run.id)
    with pytest.raises(RunNotFound):
        await client.scoped(tenant="beta").rollback(run)
    undone = await harness.rollback(run)
    assert (states(undone), shop.refunded, undone.conversation) == (["undone"], [], run.conversation)
    assert [line.outcome for line in await audit(client)] == ["done", "undone"]

    await delete_workflow(client._temporal, undone.workflow)
    costs = await client.costs(by="tenant")
    assert (await client.erase("ann")).runs == [run.id]
    assert (await client.list(), await client.costs(by="tenant")) == ([], costs)
    assert [(line.run, line.action) for line in await audit(client)] == [
        ("(erased)", each) for each in ("do", "undo", "erase")
    ]
    assert [row.user for row in await client.costs(by="user")] == [None]
    with pytest.raises(RunNotFound):
        await client.show(run)


async def test_an_outage_delays_only_the_record(harness, monkeypatch, caplog):
    shop, client = Shop(), harness.client
    agent = shop.agent()
    await harness.serve(agent)

    def down(self):
        raise DatabaseUnavailable("The database is down.")

    with monkeypatch.context() as outage:
        outage.setattr(Database, "open", down)
        lost = await harness.run(agent, "Refund")
        await harness.stop()
        assert (lost.status, shop.refunded) == ("ok", ["INV-1042"])
        assert ids(await until(client.list)) == [lost.id]
        assert "only the runs that Temporal still keeps" in caplog.text
        with pytest.raises(SurefootError, match="is down"):
            await client.costs()
    assert await differences(client, lost.id) == [f"The record does not have {lost.id}."]

    unserved = await client.start("nobody", "Wait for a worker")
    assert [(run.id, run.status) for run in await client.list()] == [(unserved.id, "running"), (lost.id, "ok")]
    await raw(harness, unserved).terminate()
    assert ids(await until(lambda: client.list(stop_reason="terminated"))) == [unserved.id]
    for run in (lost, unserved):
        assert await differences(client, run.id) == []


async def test_a_client_without_the_database_says_what_it_cannot_do(harness, surefoot_server, tmp_path, monkeypatch):
    run = await harness.run(Shop().agent(), "Refund", user="ann")
    home = tmp_path / "laptop"
    client = Client(replace(await connect_to(surefoot_server, home), embedded=False), harness._scope)
    assert ids(await until(lambda: client.list(status="ok"))) == [run.id]
    assert (len(await audit(client, user="ann")), await audit(client, user="bo")) == (1, [])
    for question in (client.costs(), client.list(user="ann")):
        with pytest.raises(SurefootError, match="SUREFOOT_DATABASE_URL"):
            await question
    assert not (home / "surefoot.db").exists()

    assert (await client.reindex()).added == 1
    assert ids(await client.list(user="ann")) == [run.id]
    await harness.run(Shop().agent(), "Refund")
    monkeypatch.setitem(vars(QUICK), "most", 0)
    with pytest.raises(SurefootError, match="surefoot reindex"):
        await client.costs()


async def test_the_record_is_encrypted_and_a_key_can_be_retired(surefoot_server, tmp_path, monkeypatch):
    first, second = (base64.b64encode(os.urandom(32)).decode() for _ in range(2))

    async def connected(keys):
        monkeypatch.setenv("SUREFOOT_ENCRYPTION_KEYS", keys)
        return await connect_to(surefoot_server, tmp_path)

    harness = Harness(await connected(first), tmp_path)
    run = await harness.run(Shop().agent(), "Refund the canary", user="canary", tenant="canary")
    await harness.stop()
    await recorded(harness.client, run)
    stored = b"".join(file.read_bytes() for file in tmp_path.glob("surefoot.db*"))
    assert run.id.encode() in stored
    assert b"canary" not in stored and b"INV-1042" not in stored

    both, new = [Client(await connected(keys), harness._scope) for keys in (f"{second},{first}", second)]
    assert ids(await both.list(search="canary", user="canary")) == [run.id]
    with pytest.raises(SurefootError, match="which this process lacks"):
        await new.list(user="canary")
    await both.reindex(rebuild=True)
    assert ids(await new.list(search="canary", tenant="canary")) == [run.id]
    assert [line.arguments for line in await audit(new)] == [{"order": "INV-1042"}]
    # Other tests read every history on this server, and do not have the key.
    await delete_workflow(new._temporal, run.id)


async def test_history_wins_over_a_record_that_is_ahead_of_it(harness):
    """A backup copies the history first, so the record can have entries that the restored history lacks."""
    client, agent = harness.client, Shop(approval=True).agent()
    run = await harness.run(agent, "Refund")
    await recorded(client, run)
    history, space = await internals(client).read(run.id), await Space.of(client._temporal, harness._scope)
    entries = [*history.entries, *close_terminated(history.state, history.entries[-1].at + 0.001, "lost")]
    ended = {"ended_at": entries[-1].at, "ending": "closed", "events": 999}
    ahead = Execution(id=history.execution, workflow=run.id, queue=history.queue, length=len(entries), **ended)

    await space.write(lambda db: writing.add(db, space, ahead, entries))
    assert await differences(client, run.id)
    assert await client.pending() == run.pending

    await space.write(lambda db: writing.add(db, space, ahead, entries))
    # Two endings within a second count as the same. A real restore takes longer than that.
    await until(lambda: time.time() > ahead.ended_at + 1.1)
    assert (await harness.approve(run)).status == "ok"
    await recorded(client, run)


async def test_queries_that_arrive_together_share_a_catch_up(harness, monkeypatch):
    await harness.run(Agent("a", model=ScriptedModel("Done")), "Go")
    await harness.client.list()
    usual, runs = CatchUp.run, []

    async def counted(self, *arguments):
        runs.append(arguments)
        return await usual(self, *arguments)

    monkeypatch.setattr(CatchUp, "run", counted)
    lists = await asyncio.gather(*(harness.client.list() for _ in range(10)))
    assert ({len(each) for each in lists}, len(runs)) == ({1}, 2)


async def test_search_finds_an_argument_both_as_proposed_and_as_edited(harness):
    run = await harness.run(Shop(approval=True).agent(), "Refund it")
    await harness.client.approve(run, run.pending[0], arguments={"order": "INV-2077"})
    await recorded(harness.client, await harness.wait(run))
    assert [ids(await harness.client.list(search=word)) for word in ("1042", "2077")] == [[run.id], [run.id]]
