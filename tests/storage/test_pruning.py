import asyncio
import json
import os
from datetime import timedelta

import pytest

from surefoot import Agent, Client, tool
from surefoot.core.errors import SurefootError
from surefoot.runtime.backups import prune
from surefoot.storage import payloads
from surefoot.testing import ScriptedModel, call
from tests.storage.support import KEYS, NEW, OLD, command, connected, id_of, listed, new_namespace, sql

HOUR = timedelta(hours=1)


@pytest.fixture(params=["files", "postgres"])
def url(request):
    return request.getfixturevalue("postgres").create_database() if request.param == "postgres" else ""


def names(store):
    return {kept.name for kept in (store.rows.scan(store.namespace) if store.rows else store.files.scan())}


def age(store, url):
    if url:
        sql(url, "UPDATE surefoot_results SET put_at = 0")
    for path in store.files.folder.glob("??/*"):
        os.utime(path, (0, 0))


async def test_prune_deletes_only_what_is_old_and_nothing_refers_to(surefoot_server, url, monkeypatch, capsys):
    monkeypatch.setattr(payloads, "_ASIDE_BYTES", 3000)
    settings = {"TEMPORAL_NAMESPACE": await new_namespace(surefoot_server), "SUREFOOT_DATABASE_URL": url, KEYS: OLD}
    connection = await connected(surefoot_server, **settings)
    client, store = Client(connection), payloads.store_of(connection.temporal)

    @tool(effect="read")
    def parcels() -> list[str]:
        return [f"parcel-{n}" for n in range(5000)]

    # The run's report of this result is itself stored aside, so only a stored payload names it.
    agent = Agent("depot", tools=[parcels], model=ScriptedModel(call(parcels), "Done."))
    async with client.serving(agent):
        run = await client.wait(await client.start(agent, "List them"), timeout=60)
    await listed(client, run)
    used = set(json.loads(await client.export(run))["stored"])
    # The input of a local activity is stored aside too, and no history has it.
    spare = len(names(store) - used)
    orphan, revived, overtaken = (store.put(data) for data in (b'"orphan"', b'"revived"', b'"overtaken"'))
    age(store, url)
    young = store.put(b'"young"')
    store.put(b'"revived"')

    with pytest.raises(SurefootError, match=f"Nothing was deleted, since the history of {run.id} .*{id_of(OLD)}"):
        await prune.prune(await connected(surefoot_server, **settings | {KEYS: NEW}), HOUR, dry_run=False)
    with monkeypatch.context() as patch:
        for name, value in (settings | {"TEMPORAL_ADDRESS": surefoot_server.address}).items():
            patch.setenv(name, value)
        said = await asyncio.to_thread(command, capsys, "prune", "--dry-run")
    assert said.out.startswith(f"Would delete {spare + 2} stored results")

    # Another namespace, with the same home or database, sees no run that refers to any of them.
    stranger = await prune.prune(
        await connected(surefoot_server, **settings | {"TEMPORAL_NAMESPACE": await new_namespace(surefoot_server)}),
        HOUR,
        dry_run=False,
    )
    assert (stranger.deleted, len(stranger.notes)) == (0, 0 if url else 1)
    assert store.get(orphan) == b'"orphan"'

    sweep = prune._sweep

    def put_again_and_sweep(*arguments):
        store.put(b'"overtaken"')
        sweep(*arguments)

    monkeypatch.setattr(prune, "_sweep", put_again_and_sweep)
    assert (await prune.prune(connection, HOUR, dry_run=False)).deleted == spare + 1
    assert names(store) == used | {young, revived, overtaken}
    played = await client.replay(run)
    assert (len(used) > 1, played.ok, played.missing) == (True, True, [])


@pytest.mark.parametrize("grace", ["0s", "59m", "soon", "9999999w"])
def test_grace_that_could_lose_a_result_on_its_way_is_refused(grace, capsys):
    assert "from 1h to 3650d" in command(capsys, "prune", "--grace", grace, code=2).err
