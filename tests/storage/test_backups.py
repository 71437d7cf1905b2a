import asyncio
import contextlib
import json
import shutil
import sqlite3
import stat
import zipfile

import pytest

from surefoot import Agent, Client, tool
from surefoot.runtime.backups.backup import HISTORY, MANIFEST
from surefoot.server import embedded
from surefoot.server.connection import connect_to
from surefoot.testing import ScriptedModel, call
from tests.engine.support import states, until
from tests.storage.support import command, listed


@contextlib.asynccontextmanager
async def client_of(home):
    try:
        yield Client(await connect_to(await asyncio.to_thread(embedded.up, home, scratch=True)))
    finally:
        await asyncio.to_thread(embedded.down, home)


async def test_runs_that_were_waiting_in_a_backup_finish_in_an_empty_home(tmp_path, monkeypatch, capsys):
    paid = []

    @tool(effect="read")
    def invoices() -> list[str]:
        return [f"invoice-{n}" for n in range(5000)]

    @tool(risk="high")
    def pay(ctx) -> None:
        paid.append(ctx.run)

    script = ScriptedModel(call(invoices), call(pay), call("read_more", id="c1", find="invoice-4321"), "Paid.")
    agent, first, second = Agent("payer", tools=[invoices, pay], model=script), tmp_path / "a ?#%", tmp_path / "b"
    monkeypatch.setenv("SUREFOOT_HOME", str(first))
    async with client_of(first) as client, client.serving(agent):
        runs = [await client.start(agent, "Pay", id=name) for name in ("kept", "overtaken", "closed")]
        kept, overtaken, closed = [await client.wait(run, timeout=60) for run in runs]
        await client.cancel(closed)
        await client.wait(closed, timeout=60, asks=False)
        await listed(client, *runs)

        async def seen_closed():
            return not (await client._temporal.count_workflows("WorkflowId='closed' AND CloseTime IS NULL")).count

        await until(seen_closed)
        for _ in range(2):
            await asyncio.to_thread(command, capsys, "backup", first / "home.zip")
        await client.approve(overtaken, overtaken.pending[0])
        await client.wait(overtaken, timeout=60)
        assert "is not empty" in command(capsys, "restore", first / "home.zip", code=1).err
    assert stat.S_IMODE((first / "home.zip").stat().st_mode) == 0o600
    shutil.move(first / "home.zip", tmp_path)
    shutil.rmtree(first)

    monkeypatch.setenv("SUREFOOT_HOME", str(second))
    said = command(capsys, "restore", tmp_path / "home.zip").out
    assert "Writes can happen twice." in said
    assert "2 runs open then:\n  kept\n  overtaken\n" in said
    assert sorted(path.name for path in second.iterdir()) == ["results", "server", "surefoot.db"]
    async with client_of(second) as client:
        await client.cancel(overtaken)
        async with client.serving(agent):
            await client.approve(kept, kept.pending[0])
            kept, overtaken = [await client.wait(run, timeout=60, asks=False) for run in (kept, overtaken)]
    assert (kept.status, states(kept), "invoice-4321" in kept.calls[-1].result["text"]) == ("ok", ["done"], True)
    assert (overtaken.status, paid) == ("stopped", ["overtaken", "kept"])


@pytest.fixture
def saved(tmp_path, capsys):
    """The backup of a small home, which is then gone."""
    home = tmp_path / "home"
    (home / HISTORY).parent.mkdir(parents=True)
    with contextlib.closing(sqlite3.connect(home / HISTORY)) as history:
        history.execute("CREATE TABLE executions_visibility (workflow_id, workflow_type_name, status)")
    (home / "link").symlink_to(tmp_path)
    (tmp_path / "notes.txt").write_text("Mine")
    assert "is not a backup" in command(capsys, "backup", tmp_path / "notes.txt", code=1).err
    assert "folder exists" in command(capsys, "backup", tmp_path / "no" / "such.zip", code=1).err
    with contextlib.closing(sqlite3.connect(home / "surefoot.db", isolation_level=None)) as memory:
        memory.executescript("PRAGMA journal_mode = WAL; CREATE TABLE only_in_the_log (a)")
        assert "Left out: link" in command(capsys, "backup", tmp_path / "home.zip").err
    shutil.rmtree(home)
    assert "no embedded server" in command(capsys, "backup", tmp_path / "other.zip", code=1).err
    return tmp_path / "home.zip"


def test_backup_has_what_an_open_database_has_only_logged(saved, tmp_path, capsys):
    command(capsys, "restore", saved)
    assert sorted(path.name for path in (tmp_path / "home").iterdir()) == ["server", "surefoot.db"]
    with contextlib.closing(sqlite3.connect(tmp_path / "home" / "surefoot.db")) as memory:
        assert memory.execute("SELECT name FROM sqlite_master").fetchall() == [("only_in_the_log",)]


def test_damaged_or_hostile_backup_is_refused_and_leaves_nothing(saved, tmp_path, capsys):
    bad, whole = tmp_path / "bad.zip", saved.read_bytes()
    with zipfile.ZipFile(saved) as archive:
        parts = {name: archive.read(name) for name in archive.namelist()}

    def refused(said):
        assert said in command(capsys, "restore", bad, code=1).err
        assert not list((tmp_path / "home").glob("*"))

    refused("No such file")
    for data in (b"", whole[: len(whole) // 2], whole[:-10], whole[:90] + bytes(20) + whole[110:]):
        bad.write_bytes(data)
        refused("damaged, cut short, or not a backup")

    link = zipfile.ZipInfo("results")
    link.external_attr = (stat.S_IFLNK | 0o777) << 16
    strangers = ["../escaped", str(tmp_path / "escaped"), "a/../../escaped", "server/ports.json", link]
    changes = [({name: b".."}, "which no backup does") for name in strangers] + [
        ({MANIFEST: json.dumps(json.loads(parts[MANIFEST]) | {"version": 2})}, "format version 2"),
        ({MANIFEST: "[" * 9000}, "damaged"),
        ({HISTORY: b"Not a database, though its checksum is right"}, "damaged"),
        ({"surefoot.db": None}, "damaged"),
    ]
    for change, said in changes:
        with zipfile.ZipFile(bad, "w") as archive:
            for name, data in (parts | change).items():
                if data is not None:
                    archive.writestr(name, data)
        refused(said)
    assert not (tmp_path / "escaped").exists()
