"""Stored results in a real PostgreSQL."""

import shutil
import uuid
from pathlib import Path

import psycopg
import pytest

from surefoot import Agent, Client, tool
from surefoot.core.errors import SurefootError
from surefoot.storage.store import Store
from surefoot.testing import ScriptedModel, call
from tests.engine.support import states, until
from tests.processes import ENGINE, Commands
from tests.storage.support import KEYS, NEW, connected, sql

PARCELS = [f"parcel-{n}" for n in range(5000)]


@pytest.fixture
def url(postgres):
    return postgres.create_database()


@pytest.fixture
def outage(postgres, url):
    def switch(on):
        name = url.rpartition("/")[2]
        postgres.execute(f"ALTER DATABASE {name} ALLOW_CONNECTIONS {not on}")
        if on:
            postgres.execute(f"SELECT pg_terminate_backend(pid, 5000) FROM pg_stat_activity WHERE datname = '{name}'")

    return switch


async def test_workers_and_readers_share_nothing_but_temporal_and_the_database(surefoot_server, url, tmp_path):
    shutil.copy(Path(__file__).with_name("depot.py"), tmp_path)
    shared = {"SUREFOOT_DATABASE_URL": url, KEYS: NEW}
    client = Client(await connected(surefoot_server, SUREFOOT_HOME=tmp_path / "third", **shared))
    with Commands(surefoot_server, tmp_path, ENGINE) as surefoot:
        first = surefoot.worker("depot.py", SUREFOOT_HOME=str(tmp_path / "first"), **shared)
        run = await client.wait(await client.start("depot", "Ship them"), timeout=60)
        first.kill()
        surefoot.worker("depot.py", SUREFOOT_HOME=str(tmp_path / "second"), **shared)
        await client.approve(run, run.pending[0])
        run = await client.wait(run, timeout=60)
        assert (run.status, "parcel-4321" in run.calls[-1].result["text"]) == ("ok", True)
        await client.rollback(run)
        assert states(await client.wait(run, timeout=60)) == ["undone", "undone"]
    assert (tmp_path / "ledger.txt").read_text().splitlines() == [
        "shipped on first",
        "billed on second",
        "credited on second",
        "recalled 5000 on second",
    ]
    played = await client.replay(run)
    assert (played.ok, played.missing) == (True, [])
    assert PARCELS in [event.get("result") for event in played.runs[0].steps[0].events]
    assert not list(tmp_path.glob("*/results"))
    ((data,),) = sql(url, "SELECT data FROM surefoot_results")
    assert b"parcel" not in data


async def test_outage_neither_repeats_nor_fails_a_write_and_its_undo_waits(surefoot_server, url, outage, tmp_path):
    done = []

    @tool(risk="low", idempotent=True, backoff=0.01)
    def ship() -> list[str]:
        done.append("ship")
        outage(True)
        return PARCELS

    @ship.verify
    def counted(result) -> bool:
        done.append("verify")
        return result == PARCELS

    @ship.undo(attempts=1)
    def recall(result) -> None:
        done.append(f"recall {len(result)}")

    agent = Agent(f"a{uuid.uuid4().hex[:8]}", tools=[ship], model=ScriptedModel(call(ship), "Done."))
    first, second = [
        Client(await connected(surefoot_server, SUREFOOT_HOME=tmp_path / home, SUREFOOT_DATABASE_URL=url))
        for home in ("first", "second")
    ]
    async with first.serving(agent):
        run = await first.wait(await first.start(agent, "Ship them"), timeout=60)
        assert (run.status, states(run), done) == ("ok", ["done"], ["ship", "verify"])
        outage(False)
        await until(lambda: sql(url, "SELECT name FROM surefoot_results"))

    async with second.serving(agent):
        outage(True)
        await second.rollback(run)
        reopened = second._temporal.get_workflow_handle((await second._reader.chain(run.id))[-1].id)

        async def held_up_twice():
            events = (await reopened.fetch_history()).events
            return sum(event.HasField("activity_task_failed_event_attributes") for event in events) >= 2

        await until(held_up_twice)
        outage(False)
        assert (states(await second.wait(run, timeout=60)), done) == (["undone"], ["ship", "verify", "recall 5000"])


async def test_database_that_hangs_does_not_time_out_a_write_that_has_returned(surefoot_server, url):
    shipped = []

    @tool(risk="low", idempotent=True, timeout=1.5, settle=0)
    async def ship() -> list[str]:
        shipped.append(1)
        return PARCELS

    agent = Agent(f"a{uuid.uuid4().hex[:8]}", tools=[ship], model=ScriptedModel(call(ship), "Done."))
    client = Client(await connected(surefoot_server, SUREFOOT_DATABASE_URL=url))
    async with client.serving(agent):
        with psycopg.connect(url) as holder:
            holder.execute("LOCK surefoot_results")
            run = await client.wait(await client.start(agent, "Ship them"), timeout=60)
        assert (run.status, states(run), shipped) == ("ok", ["done"], [1])
        await until(lambda: sql(url, "SELECT name FROM surefoot_results"))


async def test_result_that_cannot_be_read_back_does_not_put_its_write_in_doubt(harness, monkeypatch):
    shipped = []

    @tool(risk="low", idempotent=True, backoff=0.01)
    def ship() -> list[str]:
        shipped.append(1)
        return PARCELS

    # As when the next step falls to another machine, and the result still waits in the first one's home.
    monkeypatch.setattr("surefoot.storage.files.ResultFiles.get", lambda self, name: None)
    run = await harness.run(Agent("depot", tools=[ship]), "Ship them", model=ScriptedModel(call(ship), "Done."))
    assert (run.status, states(run), shipped) == ("ok", ["done"], [1])


async def test_files_from_before_the_database_still_open_and_a_worker_copies_them(url, tmp_path):
    name = Store(tmp_path / "old").put(b'"from before"')
    switched, elsewhere = Store(tmp_path / "old", url), Store(tmp_path / "elsewhere", url)
    assert switched.get(name) == b'"from before"'
    with pytest.raises(SurefootError, match="start that worker with SUREFOOT_DATABASE_URL"):
        elsewhere.get(name)
    switched.open()
    await until(lambda: sql(url, "SELECT name FROM surefoot_results"))
    assert elsewhere.get(name) == b'"from before"'


@pytest.fixture
def users_database(url, monkeypatch):
    monkeypatch.setenv("SUREFOOT_DATABASE_URL", url)
    return url


async def test_harness_keeps_out_of_the_users_database(users_database, harness, tmp_path):
    @tool(effect="read")
    def parcels() -> list[str]:
        return PARCELS

    await harness.run(Agent("depot", tools=[parcels]), "List them", model=ScriptedModel(call(parcels), "Done."))
    assert len(list(Store(tmp_path / "surefoot-home").files.scan())) == 1
    assert sql(users_database, "SELECT tablename FROM pg_tables WHERE schemaname = 'public'") == []
